package nb

import (
	"net/netip"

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
	gateway, whyNone := d.gatewayThatTranslates(d.gatewaysOf(r, nil), r, fip)
	if whyNone != "" {
		d.out.SkipForGateway(fip.externalIP, fip.Origin(whyNone))
		return
	}
	// Even a distributed floating IP passes through the gateway port, on whichever chassis that is active.
	if whyNot := d.whyGatewayInactive(r, gateway); whyNot != "" {
		d.out.SkipAddress(fip.externalIP, fip.Origin(whyNot))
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
	case d.gatewayOfFIP(r, fip) == nil:
		return "its router has no gateway on " + fip.switchName
	}
	return ""
}

// gatewayThatTranslates returns the gateway at which OVN's NAT rule makes a floating IP work, or says why there
// is none. gatewayOfFIP must have found a port.
func (d *decider) gatewayThatTranslates(gateways driver.Gateways, r *router, fip *nat) (_ *routerPort, whyNone string) {
	gateway := d.gatewayOfFIP(r, fip)
	if fip.gatewayPort == "" && gateways.Several() {
		name, whyNone := gateways.ForNAT(fip.externalIP)
		if whyNone != "" {
			return nil, whyNone
		}
		gateway = d.routerPortsByName.First(name)
	}
	if gateway.switchName != fip.switchName {
		return nil, driver.WhyOnOtherNetwork(gateway.Name)
	}
	return gateway, gateways.WhyRepliesMissNAT(fip.externalIP, gateway.Name)
}

// localGatewayOfFIP returns the gateway that serves a centralised floating IP, or says why this chassis has none.
func (d *decider) localGatewayOfFIP(
	gateways driver.LocalGateways, r *router, fip *nat, ofLoadBalancer bool,
) (_ driver.Gateway, whyNot string) {
	if ofLoadBalancer {
		return gateways.LocalForVIP(fip.externalIP, fip.switchName)
	}
	port, whyNone := d.gatewayThatTranslates(gateways.Gateways, r, fip)
	if whyNone != "" {
		return driver.Gateway{}, whyNone
	}
	gateway, exposed := gateways.LocalNamed(port.Name)
	if !exposed {
		return driver.Gateway{}, driver.WhyAtOtherGateway(port.Name)
	}
	return gateway, ""
}

// exposeCentralisedFIPs exposes the floating IPs that a router translates at its gateways on this chassis.
// servedVIPs holds the addresses of the router's load balancers.
func (d *decider) exposeCentralisedFIPs(r *localRouter, servedVIPs []netip.Prefix) {
	gateways := d.localGatewaysOf(r)
	for _, fip := range d.nats.atGateway(r.router, servedVIPs) {
		if fip.isFloatingIP && d.out.CheckRow(&fip.Row) {
			d.exposeCentralisedFIP(r, gateways, fip, driver.HasAddress(servedVIPs, fip.externalIP))
		}
	}
}

func (d *decider) exposeCentralisedFIP(r *localRouter, gateways driver.LocalGateways, fip *nat, ofLoadBalancer bool) {
	if d.gatewayOfFIP(r.router, fip) == nil {
		d.out.SkipAddress(fip.externalIP, fip.Origin("its router has no gateway on "+fip.switchName))
		return
	}
	gateway, whyNoGateway := d.localGatewayOfFIP(gateways, r.router, fip, ofLoadBalancer)
	if whyNoGateway != "" {
		d.out.SkipForGateway(fip.externalIP, fip.Origin(whyNoGateway))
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
		d.exposeFIP(fip, network, gateway.MAC, intent.Staying, why)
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
