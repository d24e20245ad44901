package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// A floating IP is exposed on the chassis of its resident port, which nat.go explains. Distributed and centralised
// floating IPs take the same steps, and differ only in how the port behind the address is checked.

// fipChecks holds the checks that differ between distributed and centralised floating IPs.
type fipChecks struct {
	// whyTargetUnreachable says why a router cannot deliver to the port behind a floating IP, or returns "".
	whyTargetUnreachable func(ip netip.Addr, router string) string
	// servedVIPs holds the addresses of the router's load balancers, for centralised floating IPs.
	servedVIPs []netip.Prefix
}

// exposeDistributedFIPs exposes the floating IPs that are resident on a workload of this chassis. whyInactive is
// the result of driver.PortRules.WhyInactive for that workload.
func (d *decider) exposeDistributedFIPs(port *binding, whyInactive string) {
	checkTarget := func(_ netip.Addr, router string) string {
		switch {
		case whyInactive != "":
			return "it follows port " + port.Name + ", which is " + whyInactive
		case driver.BehindDisabledInterface(&port.Port, port.datapath, d.interfacesOf(router)):
			return driver.WhyInterfaceDisabled
		}
		return ""
	}
	for _, entry := range d.natEntries.byResidentPort.All(port.Name) {
		d.exposeNATEntry(entry, port, fipChecks{whyTargetUnreachable: checkTarget})
	}
}

// exposeCentralisedFIPs exposes the floating IPs that are resident on a router's gateways on this chassis.
// servedVIPs holds the addresses of the router's load balancers.
func (d *decider) exposeCentralisedFIPs(r *localRouter, servedVIPs []netip.Prefix) {
	checks := fipChecks{whyTargetUnreachable: d.whyTargetUnreachable, servedVIPs: servedVIPs}
	for _, gateway := range r.gatewayPorts {
		for _, entry := range d.natEntries.byResidentPort.All(gateway.Name) {
			d.exposeNATEntry(entry, gateway, checks)
		}
		if len(servedVIPs) > 0 {
			d.exposeVIPsOfOtherGateways(r, gateway, checks)
		}
	}
}

// exposeVIPsOfOtherGateways exposes those floating IPs of load balancers that the router's other gateways on the
// same network list, if a local gateway serves them.
func (d *decider) exposeVIPsOfOtherGateways(r *localRouter, gateway *binding, checks fipChecks) {
	gateways := d.gatewaysOf(r.datapath, nil)
	own := gateways.Named(gateway.routerSideName())
	for _, other := range gateways.Ports {
		if other.Name == own.Name || other.SwitchKey != own.SwitchKey {
			continue
		}
		for _, entry := range d.natEntries.byResidentPort.All(redirectPrefix + other.Name) {
			asOwn := *entry
			asOwn.routerSide = own.Name
			asOwn.endpoints = nil
			for _, e := range entry.endpoints {
				if driver.HasAddress(checks.servedVIPs, e.CIDR.Addr()) {
					e.MAC = gateway.Endpoints[0].MAC
					asOwn.endpoints = append(asOwn.endpoints, e)
				}
			}
			d.exposeNATEntry(&asOwn, gateway, checks)
		}
	}
}

// exposeNATEntry exposes the floating IPs of one entry, whose resident port is on this chassis.
func (d *decider) exposeNATEntry(entry *natEntry, resident *binding, checks fipChecks) {
	if entry.entryFault != "" {
		d.out.AddFault(entry.Origin(entry.entryFault + ", in the entry for " + resident.Name))
	}
	routerSide := d.bindingsByName.First(entry.routerSide)
	if !d.out.CheckRow(&entry.Row) || routerSide == nil {
		return
	}

	router := routerSide.datapath
	ambiguity := d.ambiguityOf(router)
	var gateways driver.Gateways
	if len(d.gatewayLRPsByRouter.All(router)) > 1 {
		gateways = d.gatewaysOf(router, nil)
	}
	network, onProvider := d.providers[entry.datapath]
	template := fipTemplate(entry, resident, network)

	for _, e := range entry.endpoints {
		ip := e.CIDR.Addr()
		if routerSide.HasAddress(ip) || gateways.HasAddress(ip) {
			continue // The entry also lists the router's own addresses, for their gratuitous ARPs and for SNAT.
		}
		if !onProvider {
			why := d.out.WhyNotProvider(d.networkOf(entry.datapath))
			d.out.SkipAddress(ip, entry.Origin(why))
			continue
		}
		// The entry's gateway does not prove the address's network. Neutron may have attached the floating IP
		// to another of the router's gateways than the one on its own network.
		if fault := ambiguity.Fault(ip, routerSide.Addresses()); fault != "" {
			d.out.AddFault(entry.Origin(fault))
			continue
		}
		ofLoadBalancer := driver.HasAddress(checks.servedVIPs, ip)
		if whyNot := whyNotAtGateway(gateways, entry.routerSide, ip, ofLoadBalancer); whyNot != "" {
			d.out.SkipForGateway(ip, entry.Origin(whyNot))
			continue
		}
		if d.isDisabled(entry.Name) {
			d.out.SkipAddress(ip, entry.Origin(whyGatewayDisabled))
			continue
		}
		// A load balancer serves its floating IP, although its port is bound to no chassis.
		if whyNot := checks.whyTargetUnreachable(ip, router); whyNot != "" && !ofLoadBalancer {
			d.out.SkipAddress(ip, entry.Origin(whyNot))
			continue
		}

		fip := template
		fip.IP = ip
		fip.Responder = e.MAC
		if gateways.SharesNetwork(entry.routerSide) {
			fip.MAC = e.MAC
		}
		fip.Origin.Project = d.projectOfFIP(ip, resident, router)
		d.out.Expose(fip)
		d.out.LimitSource(&resident.Port, network, ip, e.MAC)
	}
}

// whyNotAtGateway says why the gateway with a name does not serve a floating IP that it lists, or returns "".
// A floating IP without gateway_port is listed by every gateway that has it in a subnet.
func whyNotAtGateway(gateways driver.Gateways, name string, ip netip.Addr, ofLoadBalancer bool) string {
	if !gateways.Several() {
		return ""
	}
	if gateways.InSubnetOfOtherNetwork(ip, name) {
		return driver.WhyOnOtherNetwork(name)
	}

	var serving, whyNone string
	switch {
	case ofLoadBalancer:
		serving, whyNone = gateways.ForVIP(ip, gateways.Named(name).SwitchKey)
	case gateways.Translates(name, ip) || !gateways.SharesNetwork(name):
		return gateways.WhyRepliesMissNAT(ip, name)
	default:
		serving, whyNone = gateways.ForNAT(ip)
	}
	if whyNone == "" && serving != name {
		return driver.WhyAtOtherGateway(serving)
	}
	return whyNone
}

// fipTemplate returns an Address with the fields that all floating IPs of an entry have in common.
func fipTemplate(entry *natEntry, resident *binding, network intent.NetworkID) intent.Address {
	move := driver.MoveOfFloatingIP(resident.Move)
	why := driver.WhyExposed(move, "it follows port "+resident.Name+", which is bound to this chassis")

	// The Southbound database has no ID for a floating IP, so a distributed one is shown with its port.
	origin := entry.Origin(why)
	if resident.Workload {
		origin.Neutron = resident.Neutron
	}

	return intent.Address{
		Kind:        intent.KindFloatingIP,
		Network:     network,
		Centralised: resident.kind == kindGateway,
		Move:        move,
		MayFlap:     move == intent.Claiming,
		Origin:      origin,
	}
}

// targetsOf returns the ports on a router's networks that a centralised floating IP may lead to. Only a port's
// neutron:port_fip ties the two together.
func (d *decider) targetsOf(ip netip.Addr, router string) (ports []*binding) {
	for _, fip := range d.portFIPsByAddress.All(ip.String()) {
		port := d.bindings.Get(fip.ID)
		onPortsSwitch := func(iface driver.Interface) bool { return iface.SwitchKey == port.datapath }
		if slices.ContainsFunc(d.interfacesOf(router), onPortsSwitch) {
			ports = append(ports, port)
		}
	}
	return ports
}

// whyTargetUnreachable says why a router cannot deliver to the port of a centralised floating IP. It returns "" if
// the router can reach any port that names the address, or if no port does.
func (d *decider) whyTargetUnreachable(ip netip.Addr, router string) (why string) {
	for _, port := range d.targetsOf(ip, router) {
		whyUnreachable := d.rules.WhyUnreachable(&port.Port, d.bridged[port.datapath])
		switch {
		case whyUnreachable != "":
			why = "its port " + port.Name + " is " + whyUnreachable
		case driver.BehindDisabledInterface(&port.Port, port.datapath, d.interfacesOf(router)):
			why = driver.WhyInterfaceDisabled
		default:
			return ""
		}
	}
	return why
}

// projectOfFIP returns the project of a floating IP's port, or else that of its router.
func (d *decider) projectOfFIP(ip netip.Addr, resident *binding, router string) (project intent.Project) {
	if resident.Workload {
		project = resident.Project
	} else if targets := d.targetsOf(ip, router); len(targets) > 0 {
		project = targets[0].Project
	}
	if project == "" {
		project = driver.RouterProject(d.interfacesOf(router))
	}
	return project
}
