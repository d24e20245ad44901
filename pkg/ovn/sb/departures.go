package sb

import (
	"net/netip"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Departed implements driver.Departures. One row lists all floating IPs of a gateway. So a floating IP has left
// if the driver has that row, and no port of this chassis has an entry with the address.
func (t *tables) Departed(_ *driver.Builder, chassis intent.Chassis, _ intent.Policy) func(*intent.Address) bool {
	residentHere := map[netip.Addr]bool{}
	for _, port := range t.residentPorts(chassis) {
		for _, entry := range t.natEntries.byResidentPort.All(port) {
			for _, e := range entry.endpoints {
				residentHere[e.CIDR.Addr()] = true
			}
		}
	}
	return func(a *intent.Address) bool {
		return !residentHere[a.IP] && t.bindingsByName.First(a.Origin.Row) != nil
	}
}

// residentPorts returns the names of the ports whose floating IPs a chassis may serve. A gateway may serve those
// of its router's other gateways too, for a load balancer.
func (t *tables) residentPorts(chassis intent.Chassis) (names []string) {
	self := t.chassisByName.First(chassis.ID)
	if self == nil {
		return nil
	}
	for _, port := range t.workloadsOf(self) {
		names = append(names, port.Name)
	}
	for _, gateway := range t.gatewaysByChassis.All(self.ID) {
		names = append(names, gateway.Name)
		for _, other := range t.gatewayLRPsByRouter.All(gateway.datapath) {
			names = append(names, redirectPrefix+other.Name)
		}
	}
	return names
}
