package nb

import (
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// pass is one derivation of an Intent.
type pass struct {
	*view
	out     *driver.Builder
	chassis intent.Chassis
	policy  intent.Policy
	judge   driver.Ports
	// providers holds the provider networks by the name of their switch, and
	// bridged every switch with a mapped localnet port.
	providers map[string]intent.NetworkID
	bridged   map[string]bool
	// operators holds the names of all switches of the cloud that are the operator's.
	operators func() map[string]bool
	// interfaces holds the results of interfacesOf.
	interfaces map[*router][]driver.Interface
}

func (v *view) newPass(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) *pass {
	return &pass{
		view: v, out: b, chassis: chassis, policy: policy, judge: v.workloads(),
		providers: map[string]intent.NetworkID{}, bridged: map[string]bool{}, interfaces: map[*router][]driver.Interface{},
		operators: driver.KeysOf(func() []driver.Segment { return v.providerSegments(policy) }),
	}
}

func (v *view) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	p := v.newPass(b, chassis, policy)
	for _, m := range chassis.Mappings {
		p.providerNetworks(m)
	}
	p.expose()
	b.ProviderSubnets(v.subnets, v.providerSegments(policy))
}

// providerSegments lists those of the whole cloud.
func (v *view) providerSegments(policy intent.Policy) (segments []driver.Segment) {
	for _, port := range v.localnets.All(tablePort) {
		sw := v.switchOf(port)
		if sw == nil {
			continue
		}
		s := driver.Segment{Localnet: port.localnet, Key: sw.Name, Network: intent.NetworkOfSwitch(sw.Name)}
		if policy.Operator.Include(s.Network, s.Physnet, s.VLAN) {
			segments = append(segments, s)
		}
	}
	return segments
}

func (v *view) switchIDOf(localnet *port) string { return ovsdb.Value(v.owners.Get(localnet.ID)).Name }

func (v *view) switchOf(localnet *port) *driver.Row { return v.switches.Get(v.switchIDOf(localnet)) }

// expose decides on all that uses the provider networks, and returns the
// routers whose gateways are among it.
func (p *pass) expose() []*localRouter {
	ports, gateways := p.placedHere()
	for _, port := range ports {
		p.localPort(port)
	}
	for _, port := range gateways {
		r := ovsdb.Value(p.routerOf(port))
		p.out.Host(intent.Router{Neutron: r.Neutron, Row: port.Name, Pinned: r.pinned != ""})
	}
	routers := p.localRouters(gateways)
	if p.policy.Tenants != intent.TenantsNone {
		for _, r := range routers {
			p.tenantSubnets(r)
		}
		if !p.policy.AdvertiseSubnets {
			p.tenantPorts()
		}
	}
	for _, r := range routers {
		p.centralisedFIPs(r, p.loadBalancers(r))
	}
	return routers
}

// providerNetworks gives a switch with several mapped segments the first one.
func (p *pass) providerNetworks(m intent.Mapping) {
	for _, port := range p.localnetsByPhysnet.All(string(m.Physnet)) {
		if !p.out.Usable(&port.Row) {
			continue
		}
		sw := p.switchOf(port)
		network := driver.MappedNetwork(&port.Row, port.localnet, m, intent.NetworkOfSwitch(ovsdb.Value(sw).Name))
		isProvider := p.out.NetworkIfOperators(network, p.policy)
		if sw == nil || !p.out.Usable(sw) {
			continue
		}
		p.bridged[sw.Name] = true
		if isProvider && p.providers[sw.Name] == "" {
			p.providers[sw.Name] = network.ID
		}
	}
}

func (p *pass) localPort(port *port) {
	if !p.out.Usable(&port.Row) {
		return
	}
	refusal := p.judge.Refusal(&port.Port)
	switch network, provider := p.providers[port.network]; {
	case refusal != "":
		p.out.MissAll(port.Addresses(), port.Origin("the port is "+refusal))
	case !provider:
		p.out.MissAll(port.Addresses(), port.Origin(p.out.NotExposedHere(intent.NetworkOfSwitch(port.network), p.policy)))
	case port.bare:
		p.out.Fault(port.Origin("addresses: the column is empty"))
	case port.Migrating:
		p.judge.ExposeProvider(p.out, network, &port.Port, true, "the port is migrating from this chassis")
	default:
		p.judge.ExposeProvider(p.out, network, &port.Port, true, "the port is up on this chassis")
	}
	for _, fip := range p.fipsByPort.All(port.Name) {
		p.distributedFIP(fip, port, refusal)
	}
}

// notProvider takes the name of a switch.
func (p *pass) notProvider(network string) string {
	if network == "" {
		return "it has no neutron:network_name"
	}
	return strings.Replace(p.out.NotProvider(intent.NetworkOfSwitch(network)), "its network", "its network "+network, 1)
}
