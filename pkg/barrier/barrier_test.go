package barrier

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

var addr = netip.MustParseAddr

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func on(device state.Device, texts ...string) (addresses []state.Address) {
	for _, p := range prefixes(texts...) {
		addresses = append(addresses, state.Address{Device: device, Prefix: p})
	}
	return addresses
}

func testNode() Node {
	return Node{
		Underlay: state.Underlay{
			Addresses: slices.Concat(
				on("lo", "127.0.0.1/8", "198.18.9.1/32"),
				on("eth0", "198.18.1.2/24", "2001:db8:ff00:1::2/64"),
				on("wide", "203.0.0.1/16"),
				on("br-ex", "192.0.2.250/24"),
				on("bond0.100", "198.51.100.250/24"),
				on("br-ex.50", "198.18.50.2/24")),
			VRFAddresses:    on("mgmt0", "198.18.60.2/24"),
			ConnectedRoutes: on("eth0", "2001:db8:ff00:2::/64"),
			LocalRoutes:     on("lo", "198.18.70.0/24"),
			Peers:           []netip.Addr{addr("192.0.2.254")},
		},
		Peers: []netip.Addr{addr("198.18.2.1")}, Databases: []netip.Addr{addr("2001:db8:ff00:3::1")}, Tunnels: []netip.Addr{addr("198.18.0.2")},
		Networks: []intent.Network{
			{Neutron: "flat", Bridge: "br-ex"},
			{Neutron: "tagged", Bridge: "br-ex", VLAN: 100, Subnets: prefixes("198.51.100.0/24")},
			{Neutron: "in a VNI", Bridge: "br-ex", VLAN: 200, EVPN: &intent.EVPN{}, Subnets: prefixes("198.18.1.0/24")},
		},
		ProviderSubnets: []intent.ProviderSubnet{
			{Network: "flat", Prefix: netip.MustParsePrefix("203.0.113.0/24")},
			{Network: "unserved", Prefix: netip.MustParsePrefix("203.0.114.0/24")},
		},
	}
}

// classesOf lists those of the barrier's lists that hold an address.
func classesOf(b state.Barrier, ip netip.Addr) string {
	var found []string
	for class, list := range map[string][]netip.Prefix{"closed": b.Closed, "denied": b.Denied, "opened": b.Opened, "link": b.OnLink} {
		if slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(ip) }) {
			found = append(found, class)
		}
	}
	return strings.Join(found, "+")
}

func TestWhatIsClosed(t *testing.T) {
	for _, tt := range []struct {
		name   string
		access config.VMAccess
		routed []netip.Prefix
		// want lists addresses by their class.
		want map[string]string
	}{
		{name: "by default", want: map[string]string{
			"closed": `127.0.0.5 198.18.9.1 198.18.1.2 198.18.1.77 2001:db8:ff00:1::77 198.18.50.7 198.18.60.2 198.18.60.7 2001:db8:ff00:2::7 198.18.70.7
				192.0.2.254 198.18.2.1 2001:db8:ff00:3::1 198.18.0.2 169.254.1.1 fd53:d91e:400:7f17::1:1 203.0.1.1 203.0.114.7`,
			"opened": "192.0.2.250 198.51.100.250",
			"link":   "255.255.255.255 224.0.0.1 0.0.0.0 fe80::1 ff02::1",
			"":       "169.254.169.254 192.0.2.7 198.51.100.7 203.0.113.7 198.18.2.2 198.18.9.2 2001:db8:ffff::2",
		}},
		{
			name:   "the operator opens exceptions",
			access: config.VMAccess{Allow: prefixes("198.18.9.1/32", "198.18.0.0/24", "224.0.0.18/32")},
			want:   map[string]string{"opened": "198.18.9.1 198.18.0.2", "": "198.18.0.3 224.0.0.18", "closed": "198.18.1.2"},
		},
		{
			name:   "the longer of two entries counts, and a denial at a tie",
			access: config.VMAccess{Deny: prefixes("198.19.0.0/16", "198.19.1.128/25", "198.19.2.0/24"), Allow: prefixes("198.19.1.0/24", "198.19.2.0/24")},
			want:   map[string]string{"denied": "198.19.0.1 198.19.1.129 198.19.2.1", "": "198.19.1.1"},
		},
		{
			name:   "denying everything leaves the link and the cloud's own addresses",
			access: config.VMAccess{Deny: prefixes("0.0.0.0/0", "::/0")},
			routed: prefixes("198.19.5.0/24"),
			want: map[string]string{
				"denied": "198.19.0.1 2001:db8:ffff::2 198.18.0.2", "link": "255.255.255.255 fe80::1",
				"": "203.0.113.7 198.51.100.7 198.19.5.7", "opened": "192.0.2.250",
			},
		},
		{name: "a routed address in a subnet of the node is open", routed: prefixes("203.0.5.5/32"), want: map[string]string{"": "203.0.5.5", "closed": "203.0.5.6"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			node := testNode()
			node.Access = tt.access
			var b state.Barrier
			Decide(node).Fill(&b, tt.routed)
			for want, addresses := range tt.want {
				for ip := range strings.FieldsSeq(addresses) {
					if got := classesOf(b, addr(ip)); got != want {
						t.Errorf("%s is %q, want %q", ip, got, want)
					}
				}
			}
		})
	}
}

// Only vm_allow_prefixes opens the infrastructure, and nothing opens its tunnel ports.
func TestNoListLosesSightOfTheInfrastructure(t *testing.T) {
	infrastructure := []netip.Addr{addr("198.18.0.2"), addr("198.18.1.2"), addr("198.18.2.1"), addr("2001:db8:ff00:3::1")}
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		around := func() (list []netip.Prefix) {
			for range r.IntN(4) {
				ip := infrastructure[r.IntN(len(infrastructure))]
				list = append(list, netip.PrefixFrom(ip, r.IntN(ip.BitLen()+1)).Masked())
			}
			return list
		}
		node := testNode()
		node.Access = config.VMAccess{Deny: around(), Allow: around()}
		node.Networks[0].Subnets = around()
		var b state.Barrier
		Decide(node).Fill(&b, nil)
		for _, ip := range infrastructure {
			allowed := slices.ContainsFunc(node.Access.Allow, func(p netip.Prefix) bool { return p.Contains(ip) })
			if got := classesOf(b, ip); got != "closed" && got != "denied" && (got != "opened" || !allowed) {
				t.Fatalf("seed %d: with %+v, %v is %q", seed, node.Access, ip, got)
			}
		}
	}
}
