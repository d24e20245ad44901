package admission

import (
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// The networks of the tests. Each has the name of its Neutron network.
const (
	flat     = "flat"     // The operator's, with 192.0.2.0/24 and 2001:db8:100::/64.
	external = "external" // VLAN 100, with 203.0.113.0/24 and a router's gateway.
	private  = "private"  // VLAN 200, a project's.
	tenant   = "tenant"   // Behind the router.
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix

	gateways = map[state.Family]netip.Prefix{state.IPv4: prefix("192.0.2.2/24"), state.IPv6: prefix("2001:db8:100::2/64")}
)

func addrs(text string) (list []netip.Addr) {
	for word := range strings.FieldsSeq(text) {
		list = append(list, addr(word))
	}
	return list
}

func ranges(text string) (list []config.PrefixRange) {
	for word := range strings.FieldsSeq(text) {
		p, orLonger := strings.CutSuffix(word, "+")
		list = append(list, config.PrefixRange{Prefix: prefix(p), OrLonger: orLonger})
	}
	return list
}

// testNode has an uplink, an address in the flat network, and routes through both.
func testNode() Node {
	return NewNode(state.Underlay{
		Addresses: []state.Address{
			{Device: "br-ex", Prefix: prefix("192.0.2.250/24")},
			{Device: "eth0", Prefix: prefix("198.18.1.2/30")},
			{Device: "bond0.200", Prefix: prefix("198.18.200.2/24")},
			{Device: "eth1", Prefix: prefix("198.18.201.2/24")},
			{Device: "eth0", Prefix: prefix("2001:db8:ff00:1::2/64")},
		},
		Gateways: []state.Gateway{
			{IP: addr("192.0.2.2"), Device: "br-ex"},
			{IP: addr("192.0.2.254"), Device: "br-ex", Default: true},
			{IP: addr("198.18.5.1"), Device: "eth0"},
		},
		Peers: addrs("198.18.6.1"),
	}, []intent.Mapping{{Physnet: "public", Bridge: "br-ex"}}, Remotes{
		Peers: addrs("198.18.1.1 2001:db8:ff00:6::1"), Databases: addrs("198.18.7.1 2001:db8:ff00:7::1"),
		NameServers: addrs("198.18.8.1"), Tunnels: addrs("198.18.9.1"),
	})
}

// cloud builds an Intent. What is added belongs to its present project and VNI.
type cloud struct {
	intent.Intent
	project intent.Project
	vpn     intent.VPN
}

func newCloud() *cloud {
	c := &cloud{project: "red", Intent: intent.Intent{Networks: []intent.Network{
		{ID: external, Neutron: external, Physnet: "trunk", Bridge: "br-vlan", VLAN: 100},
		{ID: flat, Neutron: flat, Physnet: "public", Bridge: "br-ex"},
		{ID: private, Neutron: private, Physnet: "trunk", Bridge: "br-vlan", VLAN: 200},
	}}}
	return c.provider(flat, "192.0.2.0/24").provider(flat, "2001:db8:100::/64").provider(external, "203.0.113.0/24")
}

func (c *cloud) of(project intent.Project) *cloud { c.project = project; return c }
func (c *cloud) in(vni state.VNI) *cloud          { c.vpn.VNI = vni; return c }

func (c *cloud) provider(network intent.NeutronNetwork, subnet string) *cloud {
	c.ProviderSubnets = append(c.ProviderSubnets, intent.ProviderSubnet{Prefix: prefix(subnet), Network: network, Flat: network == flat, External: network == external})
	slices.SortStableFunc(c.ProviderSubnets, func(a, b intent.ProviderSubnet) int { return a.Prefix.Compare(b.Prefix) })
	return c
}

// add makes a second claim to an address a rival, as a driver does.
func (c *cloud) add(a intent.Address) {
	a.VPN, a.Origin.Project = c.vpn, c.project
	switch i := slices.IndexFunc(c.Addresses, func(b intent.Address) bool { return addressKey(&a) == addressKey(&b) }); {
	case i < 0:
		c.Addresses = append(c.Addresses, a)
	case c.Addresses[i].Network != a.Network || c.Addresses[i].Neutron != a.Neutron:
		c.Duplicates.Addresses = append(c.Duplicates.Addresses, a)
	}
}

func (c *cloud) ports(network intent.NetworkID, ips string) *cloud {
	for _, ip := range addrs(ips) {
		c.add(intent.Address{IP: ip, Kind: intent.KindPort, Network: network})
	}
	return c
}

// routed adds a subnet behind the router on the flat network. It is announced as a
// whole if no host is given.
func (c *cloud) routed(subnet string, hosts ...string) *cloud {
	p := prefix(subnet)
	gateway := gateways[state.FamilyOf(p.Addr())]
	c.add(intent.Address{IP: gateway.Addr(), Kind: intent.KindGateway, Network: flat})
	s := intent.Subnet{Prefix: p, Gateway: gateway, Network: flat, VPN: c.vpn, Announce: len(hosts) == 0, Neutron: tenant, Origin: intent.Origin{Project: c.project}}
	if !slices.ContainsFunc(c.Subnets, func(other intent.Subnet) bool { return subnetKey(&other) == subnetKey(&s) }) {
		c.Subnets = append(c.Subnets, s)
	}
	for _, host := range hosts {
		c.add(intent.Address{IP: addr(host), Kind: intent.KindTenantPort, Network: flat, TenantSubnet: p, Neutron: tenant})
	}
	return c
}

// admitted lists what a Result wires.
func admitted(r Result) (list []state.VPNPrefix) {
	for _, a := range r.Intent.Addresses {
		list = append(list, addressKey(&a))
	}
	for _, s := range r.Intent.Subnets {
		list = append(list, subnetKey(&s))
	}
	slices.SortFunc(list, state.VPNPrefix.Compare)
	return list
}

func announced(r Result) map[state.VPNPrefix]bool {
	set := map[state.VPNPrefix]bool{}
	for _, a := range r.Intent.Addresses {
		if !r.UnannouncedGateways[addressKey(&a)] {
			set[addressKey(&a)] = true
		}
	}
	for _, s := range r.Intent.Subnets {
		if s.Announce {
			set[subnetKey(&s)] = true
		}
	}
	return set
}
