package sb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// unmappedPorts returns the ports of this chassis whose provider network it does not map. segments are those
// of the operator's networks. The mapped networks must have been added before.
func (d *decider) unmappedPorts(
	segments []driver.Segment, mappings []intent.Mapping, self *chassis,
) (list []intent.UnmappedPort) {
	unmapped := driver.FindUnmappedSwitches(segments, mappings, d.bridged)
	if len(unmapped) == 0 {
		return nil
	}

	for _, port := range d.workloadsByChassis.All(self.ID) {
		list = unmapped.AppendWorkload(list, port.datapath, &port.Port)
		for _, entry := range d.natEntries.byResidentPort.All(port.Name) {
			for _, e := range entry.endpoints {
				list = unmapped.AppendFloatingIP(list, entry.datapath, e.CIDR.Addr(), &port.Port)
			}
		}
	}
	for _, gateway := range d.gatewaysByChassis.All(self.ID) {
		switchSide := d.switchSideOf(gateway)
		if switchSide != nil {
			list = unmapped.Append(list, switchSide.datapath, &gateway.Row)
		}
	}
	return list
}

// unmappedGateways returns those of some gateways that are in an EVPN, and whose network this chassis does
// not map. The mapped networks must have been added before.
func (d *evpnDecider) unmappedGateways(gateways []*binding, mappings []intent.Mapping) (list []intent.UnmappedPort) {
	var segments []driver.Segment
	for _, port := range d.localnets.All(driver.AllRows) {
		segments = append(segments, driver.Segment{Localnet: port.localnet, SwitchKey: port.datapath})
	}
	unmapped := driver.FindUnmappedSwitches(segments, mappings, d.bridged)

	for _, gateway := range gateways {
		switchSide := d.switchSideOf(gateway)
		if switchSide != nil && d.annotations.Get(switchSide.ID) != nil {
			list = unmapped.Append(list, switchSide.datapath, &gateway.Row)
		}
	}
	return list
}
