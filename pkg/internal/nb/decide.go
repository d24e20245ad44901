package nb

import (
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/intent"
)

// pass is one derivation of an Intent.
type pass struct {
	*view
	out    *driver.Builder
	policy intent.Policy
	// providers holds the mapped provider networks by the name of their switch.
	providers map[string]intent.NetworkID
}

func (v *view) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	p := pass{view: v, out: b, policy: policy, providers: map[string]intent.NetworkID{}}
	for _, m := range chassis.Mappings {
		p.providerNetworks(m)
	}
	p.expose(chassis)
}

// expose decides on all that uses the provider networks, and returns the
// routers whose gateways are among it.
func (p *pass) expose(chassis intent.Chassis) []*router {
	p.portsByHost.Each(chassis.Hostname, p.localPort)
	routers := p.localRouters(chassis.ID)
	if p.policy.Tenants != intent.TenantsNone {
		for _, r := range routers {
			p.tenantSubnets(r)
		}
		if !p.policy.AdvertiseSubnets {
			p.tenantPorts()
		}
	}
	for _, r := range routers {
		p.loadBalancers(r)
	}
	// These come last: if a floating IP also has a MAC of its own, that one wins.
	for _, r := range routers {
		p.centralisedFIPs(r)
	}
	return routers
}

// providerNetworks gives a switch with several mapped segments the first one.
func (p *pass) providerNetworks(m intent.Mapping) {
	for _, localnet := range p.localnetsByPhysnet.All(string(m.Physnet)) {
		if !p.out.Usable(&localnet.Row) {
			continue
		}
		id := p.out.Network(&localnet.Row, m, localnet.vlan)
		sw := p.switches.Get(p.portsOfSwitch.Owner(localnet.ID))
		if sw != nil && p.out.Usable(sw) && p.providers[sw.Name] == "" {
			p.providers[sw.Name] = id
		}
	}
}

func (p *pass) localPort(port *port) {
	if !p.out.Usable(&port.Row) {
		return
	}
	switch network, provider := p.providers[port.network]; {
	case !port.active():
		p.out.MissAll(driver.CIDRsOf(port.endpoints), port.Origin("the port is down"))
	case !provider:
		p.out.MissAll(driver.CIDRsOf(port.endpoints), port.Origin(driver.NotProvider(p.policy)))
	case port.bare:
		p.out.Fault(port.Origin("addresses: the column is empty"))
	default:
		p.providerPort(port, network)
	}
	for _, fip := range p.fipsByPort.All(port.Name) {
		switch {
		case !p.out.Usable(&fip.Row):
		case !fip.distributed():
			p.out.Miss(driver.Host(fip.ip), fip.Origin("it has no external_mac, so it belongs to its router's gateway chassis"))
		case !port.active():
			p.out.Miss(driver.Host(fip.ip), fip.Origin("its port is down"))
		default:
			p.floatingIP(fip, fip.mac, "its port is on this chassis")
		}
	}
}

func (p *pass) providerPort(port *port, network intent.NetworkID) {
	kind, why := intent.KindPort, "the port is up on this chassis"
	if port.kind == portVirtual {
		kind = intent.KindVirtualPort
	}
	if len(port.hosts) > 1 {
		why = "the port is migrating to or from this chassis"
	}
	for _, e := range port.endpoints {
		ip := e.CIDR.Addr()
		p.out.Expose(intent.Address{
			IP: ip, Kind: kind, Network: network, MAC: e.MAC,
			Proxies: driver.Proxies(ip, port.cidrs), Origin: port.Origin(why),
		})
	}
}

func (p *pass) floatingIP(fip *nat, mac state.MAC, why string) {
	network, ok := p.providers[fip.network]
	if !ok {
		p.out.Miss(driver.Host(fip.ip), fip.Origin(notMapped(fip.network)))
		return
	}
	p.out.Expose(intent.Address{IP: fip.ip, Kind: intent.KindFloatingIP, Network: network, MAC: mac, Origin: fip.Origin(why)})
}

func notMapped(network string) string {
	if network == "" {
		return "it has no neutron:network_name"
	}
	return "its network " + network + " is not a provider network of this chassis"
}
