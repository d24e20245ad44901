package nb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// A floating IP is exposed where OVN translates it. A distributed floating IP is translated on the chassis of
// its port, and answers with a MAC of its own. A centralised floating IP is translated on the chassis of its
// router's gateway, and answers with the gateway's MAC.

// exposeDistributedFIP exposes a floating IP of a workload of this chassis, if OVN translates it here.
// whyInactive is the result of driver.PortRules.WhyInactive for that workload.
func (d *decider) exposeDistributedFIP(fip *nat, port *port, whyInactive string) {
	r := d.routerOfNAT(fip)
	if r == nil || !d.out.CheckRow(&fip.Row) {
		return
	}
	whyNot := d.whyNotTranslatedAtPort(r, fip, port, whyInactive)
	network, exposable := d.checkFIP(fip, whyNot)
	if !exposable {
		return
	}

	d.out.LimitSource(&port.Port, network, fip.externalIP, fip.externalMAC)
	d.exposeFIP(fip, network, fip.externalMAC, driver.MoveOfFloatingIP(port.Move), "its port is on this chassis")
}

// whyNotTranslatedAtPort says why the chassis of a port does not serve a floating IP of that port, or returns "".
func (d *decider) whyNotTranslatedAtPort(r *router, fip *nat, port *port, whyInactive string) string {
	switch {
	case r.pinned():
		return "its router is pinned to chassis " + r.pinnedTo
	case !fip.distributed():
		return "it has no external_mac, so it belongs to its router's gateway chassis"
	case whyInactive != "":
		return "its port is " + whyInactive
	case driver.BehindDisabledInterface(&port.Port, port.switchName, d.interfacesOf(r)):
		return driver.WhyInterfaceDisabled
	}

	// Even a distributed floating IP passes through the gateway port, on whichever chassis that is active.
	gateway := d.gatewayOfFIP(r, fip)
	if gateway == nil {
		return "its router has no gateway on " + fip.switchName
	}
	return d.whyGatewayInactive(r, gateway)
}

// exposeCentralisedFIPs exposes the floating IPs that a router translates at its gateways on this chassis.
// servedVIPs holds the addresses of the router's load balancers.
func (d *decider) exposeCentralisedFIPs(r *localRouter, servedVIPs []netip.Prefix) {
	for _, fip := range d.nats.atGateway(r.router, servedVIPs) {
		if fip.isFloatingIP && d.out.CheckRow(&fip.Row) {
			d.exposeCentralisedFIP(r, fip, driver.HasAddress(servedVIPs, fip.externalIP))
		}
	}
}

func (d *decider) exposeCentralisedFIP(r *localRouter, fip *nat, ofLoadBalancer bool) {
	gateway := slices.IndexFunc(r.gatewayPorts, fip.usesGateway)
	if gateway < 0 {
		d.out.SkipAddress(fip.externalIP, fip.Origin("the gateway for its network is not exposed on this chassis"))
		return
	}
	if fip.logicalPort != "" && d.portsByName.First(fip.logicalPort) == nil {
		d.out.AddFault(fip.Origin("logical_port: there is no port " + fip.logicalPort))
		return
	}

	// A load balancer serves its floating IP itself, so neither the NAT row nor the port has to work.
	var whyNot string
	if !ofLoadBalancer {
		if r.pinned() && fip.gatewayPort != "" {
			d.out.AddFault(fip.Origin("gateway_port: OVN ignores a NAT row that has one on a pinned router; " +
				"clear it, or upgrade Neutron"))
			return
		}
		whyNot = d.whyTargetUnreachable(r.router, fip)
	}

	network, exposable := d.checkFIP(fip, whyNot)
	if exposable {
		const why = "it is centralised, and its gateway is on this chassis"
		d.exposeFIP(fip, network, r.gatewayPorts[gateway].mac, intent.Staying, why)
	}
}

// whyTargetUnreachable says why a router cannot deliver to the port of a centralised floating IP. It returns
// "" if the router can, or if the port is not known.
func (d *decider) whyTargetUnreachable(r *router, fip *nat) string {
	port := d.portsByName.First(fip.targetPort)
	if port == nil {
		return ""
	}
	if why := d.rules.WhyUnreachable(&port.Port, d.bridged[port.switchName]); why != "" {
		return "its port is " + why
	}
	if driver.BehindDisabledInterface(&port.Port, port.switchName, d.interfacesOf(r)) {
		return driver.WhyInterfaceDisabled
	}
	return ""
}

// checkFIP returns the provider network of a floating IP. If this chassis has no such network, or the caller
// has found another reason whyNot, it skips the floating IP and reports false.
func (d *decider) checkFIP(fip *nat, whyNot string) (_ intent.NetworkID, exposable bool) {
	network, onProvider := d.providers[fip.switchName]
	if !onProvider {
		whyNot = d.whyNotProvider(fip.switchName)
	}
	if whyNot != "" {
		d.out.SkipAddress(fip.externalIP, fip.Origin(whyNot))
		return "", false
	}
	return network, true
}

// exposeFIP exposes a floating IP that has passed all checks. mac is the MAC that answers for it.
func (d *decider) exposeFIP(fip *nat, network intent.NetworkID, mac state.MAC, move intent.Move, why string) {
	d.out.Expose(intent.Address{
		IP:          fip.externalIP,
		Kind:        intent.KindFloatingIP,
		Network:     network,
		MAC:         mac,
		Centralised: mac != fip.externalMAC,
		Move:        move,
		MayFlap:     move == intent.Claiming,
		Origin:      fip.OriginInProject(d.projectOfFIP(fip), driver.WhyExposed(move, why)),
	})
}

// projectOfFIP returns the project of a floating IP's port, or else that of its router. A NAT row names none.
func (d *decider) projectOfFIP(fip *nat) intent.Project {
	if port := d.portsByName.First(fip.targetPort); port != nil && port.Project != "" {
		return port.Project
	}
	r := d.routerOfNAT(fip)
	return driver.RouterProject(d.interfacesOf(r))
}
