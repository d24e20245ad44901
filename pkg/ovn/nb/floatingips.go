package nb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// distributedFIP exposes a floating IP of a local port, if OVN translates it
// here. The port's own refusal is given.
func (p *pass) distributedFIP(fip *nat, port *port, refusal string) {
	r := p.routerOfNAT(fip)
	if r == nil || !p.out.Usable(&fip.Row) {
		return
	}
	var why string
	switch {
	case r.pinned != "":
		why = "its router is pinned to chassis " + r.pinned
	case !fip.distributed():
		why = "it has no external_mac, so it belongs to its router's gateway chassis"
	case refusal != "":
		why = "its port is " + refusal
	case driver.CutOff(&port.Port, port.network, p.interfacesOf(r)):
		why = driver.CutOffReason
	default:
		why = "its router has no gateway on " + fip.network
		if gateway := p.gatewayFor(r, fip); gateway != nil {
			why = p.gatewayRefusal(r, gateway)
		}
	}
	if network := p.providers[fip.network]; network != "" && why == "" {
		p.out.LimitSource(&port.Port, network, fip.ip, fip.mac)
	}
	p.floatingIP(fip, fip.mac, driver.MoveOfFloatingIP(port.Move), why, "its port is on this chassis")
}

// gatewayFor returns the router's port for a floating IP, or nil.
func (v *view) gatewayFor(r *router, fip *nat) *routerPort {
	if fip.gateway != "" {
		return v.routerPorts.Get(fip.gateway)
	}
	ports := v.portsOf(r)
	if i := slices.IndexFunc(ports, fip.uses); i >= 0 {
		return ports[i]
	}
	return nil
}

// centralisedFIPs exposes those that a local gateway serves.
func (p *pass) centralisedFIPs(r *localRouter, balanced []netip.Prefix) {
	for _, fip := range p.nats.atGateway(r.router, balanced) {
		if !fip.floating || !p.out.Usable(&fip.Row) {
			continue
		}
		const why = "it is centralised, and its gateway is on this chassis"
		switch i := slices.IndexFunc(r.ports, fip.uses); {
		case i < 0:
			p.out.Miss(driver.Host(fip.ip), fip.Origin("the gateway for its network is not exposed on this chassis"))
		case fip.port != "" && p.portsByName.First(fip.port) == nil:
			p.out.Fault(fip.Origin("logical_port: there is no port " + fip.port))
		case driver.Holds(balanced, fip.ip):
			p.floatingIP(fip, r.ports[i].mac, intent.Staying, "", why)
		case r.pinned != "" && fip.gateway != "":
			p.out.Fault(fip.Origin("gateway_port: OVN ignores a NAT row that has one on a pinned router; clear it, or upgrade Neutron"))
		default:
			p.floatingIP(fip, r.ports[i].mac, intent.Staying, p.targetRefusal(r.router, fip), why)
		}
	}
}

// targetRefusal says why a gateway cannot deliver to a floating IP's port, or "".
func (p *pass) targetRefusal(r *router, fip *nat) string {
	port := p.portsByName.First(fip.target)
	if port == nil {
		return ""
	}
	if refusal := p.judge.RemoteRefusal(&port.Port, p.bridged[port.network]); refusal != "" {
		return "its port is " + refusal
	}
	if driver.CutOff(&port.Port, port.network, p.interfacesOf(r)) {
		return driver.CutOffReason
	}
	return ""
}

// floatingIP exposes one for the reason why, unless there is a refusal.
func (p *pass) floatingIP(fip *nat, mac state.MAC, move intent.Move, refusal, why string) {
	network, mapped := p.providers[fip.network]
	if !mapped {
		refusal = p.notProvider(fip.network)
	}
	if refusal != "" {
		p.out.Miss(driver.Host(fip.ip), fip.Origin(refusal))
		return
	}
	project := ovsdb.Value(p.judge.Named(fip.target)).Project
	if project == "" {
		project = driver.RouterProject(p.interfacesOf(p.routerOfNAT(fip)))
	}
	p.out.Expose(intent.Address{
		IP: fip.ip, Kind: intent.KindFloatingIP, Network: network, MAC: mac, Move: move, Unsteady: move == intent.Claiming,
		Origin: fip.OriginFor(project, driver.Reason(move, why)),

		// A distributed one has a MAC of its own, and any other is given its gateway's.
		Centralised: mac != fip.mac,
	})
}
