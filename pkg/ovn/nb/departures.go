package nb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Departed implements driver.Departures. A distributed floating IP has left with its port, and a centralised one
// when its router no longer lists it.
func (t *tables) Departed(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) func(*intent.Address) bool {
	d := t.newDecider(b, chassis, policy)
	workloads, gateways := d.placedHere()
	mayBeHere := d.portsThatMayBeHere(workloads)
	hasGatewayHere := map[*router]bool{}
	for _, gateway := range gateways {
		hasGatewayHere[t.routerOf(gateway)] = true
	}

	return func(a *intent.Address) bool {
		fip := t.nats.Get(a.Origin.Row)
		if fip == nil {
			return a.Centralised && len(t.nats.routersOf[a.Origin.Row]) == 0
		}
		r := t.routerOfNAT(fip)
		followsPort := !a.Centralised && fip.distributed() && r != nil && !r.pinned()

		// The floating IP of a load balancer looks distributed too. Its port has no host.
		port := t.portsByName.First(fip.logicalPort)
		mayBeOfLoadBalancer := hasGatewayHere[r] && (port == nil || port.host() == "")
		return followsPort && !mayBeHere[fip.logicalPort] && !mayBeOfLoadBalancer
	}
}

// portsThatMayBeHere returns the names of the workloads of this chassis, and of those that missing rows may yet
// show to be here.
func (d *decider) portsThatMayBeHere(workloads []*port) map[string]bool {
	names := map[string]bool{}
	for _, port := range workloads {
		names[port.Name] = true
	}

	if d.chassis.Bound != nil {
		for _, binding := range d.chassis.Bound.Ports {
			names[binding.Port] = true
		}
		return names
	}
	for _, host := range d.hostNames() {
		for _, port := range d.portsByHost.All(host) {
			names[port.Name] = true
		}
	}
	return names
}
