package sb

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// distributedFIPs exposes the NAT addresses that follow a local port, whose own
// refusal is given.
func (p *pass) distributedFIPs(port *binding, refusal string) {
	p.floatingIPs(port, func(_ netip.Addr, router string) string {
		switch {
		case refusal != "":
			return "it follows port " + port.Name + ", which is " + refusal
		case driver.CutOff(&port.Port, port.datapath, p.interfacesOf(router)):
			return driver.CutOffReason
		}
		return ""
	})
}

// centralisedFIPs exposes those that follow a router's gateways. That includes
// the floating IPs of its load balancers, whose VIP ports are bound nowhere.
func (p *pass) centralisedFIPs(r *localRouter, balanced []netip.Prefix) {
	for _, gateway := range r.ports {
		p.floatingIPs(gateway, func(ip netip.Addr, router string) string {
			if driver.Holds(balanced, ip) {
				return ""
			}
			return p.targetRefusal(ip, router)
		})
	}
}

// targetsOf returns the ports on a router's networks that a floating IP may lead to.
// Only a port's neutron:port_fip ties the two together.
func (p *pass) targetsOf(ip netip.Addr, router string) (ports []*binding) {
	for _, fip := range p.portFIPsByAddress.All(ip.String()) {
		port := p.bindings.Get(fip.ID)
		if slices.ContainsFunc(p.interfacesOf(router), func(i driver.Interface) bool { return i.Segment == port.datapath }) {
			ports = append(ports, port)
		}
	}
	return ports
}

// targetRefusal says why a gateway cannot deliver to a floating IP's port, or "".
func (p *pass) targetRefusal(ip netip.Addr, router string) (why string) {
	for _, port := range p.targetsOf(ip, router) {
		if refusal := p.judge.RemoteRefusal(&port.Port, p.mapped[port.datapath]); refusal != "" {
			why = "its port " + port.Name + " is " + refusal
		} else if driver.CutOff(&port.Port, port.datapath, p.interfacesOf(router)) {
			why = driver.CutOffReason
		} else {
			return ""
		}
	}
	return why
}

// projectOf gives a floating IP the project of its port, or else of its router.
func (p *pass) projectOf(ip netip.Addr, resident *binding, router string) (project intent.Project) {
	if resident.Workload {
		project = resident.Project
	} else if targets := p.targetsOf(ip, router); len(targets) > 0 {
		project = targets[0].Project
	}
	if project == "" {
		project = driver.RouterProject(p.interfacesOf(router))
	}
	return project
}

// floatingIPs exposes the NAT addresses that follow a port of this chassis. It
// asks refusal about each, with the datapath of its router.
func (p *pass) floatingIPs(resident *binding, refusal func(ip netip.Addr, router string) string) {
	for _, t := range p.translationsByResident.All(resident.Name) {
		if t.fault != "" {
			p.out.Fault(t.Origin(t.fault + ", in the entry for " + resident.Name))
		}
		inside := p.byName.First(t.peer)
		if !p.out.Usable(&t.Row) || inside == nil {
			continue
		}
		network, provider := p.providers[t.datapath]
		doubt := p.doubtOf(inside.datapath)
		move := driver.MoveOfFloatingIP(resident.Move)
		origin := t.Origin(driver.Reason(move, "it follows port "+resident.Name+", which is bound to this chassis"))
		if resident.Workload {
			origin.Neutron = resident.Neutron
		}
		for _, e := range t.ips {
			var why string
			ip := e.CIDR.Addr()
			doubtful := doubt.Refusal(ip, inside.Addresses())
			switch {
			case inside.Holds(ip):
				continue // OVN lists the router's own addresses too, for its gratuitous ARP.
			case !provider:
				why = p.out.NotProvider(p.networkOf(t.datapath))
			case doubtful != "": // Neutron may have put it at another gateway than its own.
				p.out.Fault(t.Origin(fmt.Sprintf("%s is not exposed: %s", ip, doubtful)))
				continue
			case p.disabled(t.Name):
				why = gatewayDisabled
			default:
				why = refusal(ip, inside.datapath)
			}
			if why != "" {
				p.out.Miss(driver.Host(ip), t.Origin(why))
			} else {
				p.out.LimitSource(&resident.Port, network, ip, e.MAC)
				origin.Project = p.projectOf(ip, resident, inside.datapath)
				p.out.Expose(intent.Address{
					IP: ip, Kind: intent.KindFloatingIP, Network: network, Responder: e.MAC, Move: move, Unsteady: move == intent.Claiming, Origin: origin,
					Centralised: resident.kind == kindGateway,
				})
			}
		}
	}
}
