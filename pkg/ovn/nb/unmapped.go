package nb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// unmappedPorts returns the ports of this chassis whose provider network it does not map. segments are those
// of the operator's networks. The mapped networks must have been added before.
func (d *decider) unmappedPorts(segments []driver.Segment) (list []intent.UnmappedPort) {
	unmapped := driver.FindUnmappedSwitches(segments, d.chassis.Mappings, d.bridged)
	if len(unmapped) == 0 {
		return nil
	}

	workloads, gateways := d.placedHere()
	for _, port := range workloads {
		list = unmapped.AppendWorkload(list, port.switchName, &port.Port)
		for _, fip := range d.fipsByPort.All(port.Name) {
			if fip.distributed() {
				list = unmapped.AppendFloatingIP(list, fip.switchName, fip.externalIP, &port.Port)
			}
		}
	}
	for _, port := range gateways {
		r := d.routerOf(port)
		if r != nil && d.whyGatewayInactive(r, port) == "" {
			list = unmapped.Append(list, port.switchName, &port.Row)
		}
	}
	return list
}

// annotatedSegments lists the segments of the networks that have a VNI. In an EVPN, those are the operator's.
func (t *evpnTables) annotatedSegments() (segments []driver.Segment) {
	for _, localnet := range t.localnets.All(driver.AllRows) {
		sw := t.evpnSwitchOf(localnet)
		if sw != nil && sw.vni != 0 {
			segments = append(segments, driver.Segment{Localnet: localnet.localnet, SwitchKey: sw.Name})
		}
	}
	return segments
}
