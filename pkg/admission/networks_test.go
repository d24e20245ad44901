package admission

import (
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// tagged adds a subnet of a VLAN network, which is mapped if its name is one of the cloud's.
func (c *cloud) tagged(network intent.NeutronNetwork, tag state.VLAN, subnet string) *cloud {
	c.provider(network, subnet)
	for i, s := range c.ProviderSubnets {
		if s.Network == network {
			c.ProviderSubnets[i].Physnet, c.ProviderSubnets[i].VLAN, c.ProviderSubnets[i].VNI = "trunk", tag, c.vpn.VNI
		}
	}
	return c
}

func TestWhichNetworksAreServed(t *testing.T) {
	const shared = "198.19.7.0/24"
	deny := func(lists config.Lists) config.Admission { return config.Admission{Deny: lists} }
	for _, tt := range []struct {
		name     string
		cloud    *cloud
		rules    config.Admission
		unserved string
	}{
		{name: "all", cloud: newCloud()},
		{name: "a denied physnet", cloud: newCloud(), rules: deny(config.Lists{Physnets: []state.Physnet{"trunk"}}), unserved: "external=denied private=denied"},
		{name: "a denied network", cloud: newCloud(), rules: deny(config.Lists{Networks: []string{flat}}), unserved: "flat=denied"},
		{name: "a denied subnet", cloud: newCloud(), rules: deny(config.Lists{Prefixes: ranges("203.0.0.0/16+ 192.0.2.0/24+")}), unserved: "external=denied"},
		{name: "an allow list of prefixes", cloud: newCloud(), rules: allow("203.0.113.7/32"), unserved: "flat=not-allowed"},
		{
			name: "the way to an allowed subnet stays", cloud: newCloud().routed("198.51.100.0/24"),
			rules: config.Admission{Allow: config.Lists{Networks: []string{tenant}}}, unserved: "external=not-allowed private=not-allowed",
		},
		{name: "the higher rank wins", cloud: newCloud().tagged(private, 1, "192.0.2.128/25"), unserved: "private=provider-subnet"},
		{name: "then the lower tag, mapped here or not", cloud: newCloud().tagged(private, 200, shared).tagged("other", 150, "198.19.0.0/16"), unserved: "private=provider-subnet"},
		{name: "a higher tag loses", cloud: newCloud().tagged(private, 200, shared).tagged("other", 250, shared)},
		{
			name:  "a network that has lost displaces no other",
			cloud: newCloud().tagged(private, 200, shared).tagged("other", 150, shared).tagged("other", 150, "192.0.2.0/24"),
		},
		{
			name: "nor does one that is denied", cloud: newCloud().tagged(private, 200, shared).tagged("other", 150, shared),
			rules: deny(config.Lists{Networks: []string{"other"}}),
		},
		{name: "VNIs are apart", cloud: newCloud().in(1).tagged(private, 200, shared).in(2).tagged("other", 150, shared)},
		{name: "but not two networks of one VNI", cloud: newCloud().in(1).tagged(private, 200, shared).tagged("other", 150, shared), unserved: "private=provider-subnet"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := Admit(tt.cloud.Intent, testNode(), tt.rules)
			var got []string
			for _, n := range r.Unserved {
				got = append(got, fmt.Sprint(n.ID, "=", n.Reason))
			}
			if strings.Join(got, " ") != tt.unserved || len(r.Intent.Networks)+len(got) != len(tt.cloud.Networks) {
				t.Errorf("unserved: %q beside %d served, want %q", got, len(r.Intent.Networks), tt.unserved)
			}
		})
	}
}

func TestANetworkThatLosesOneSubnetLosesAllItsAddresses(t *testing.T) {
	lost := newCloud().tagged(private, 200, "203.0.113.0/24").tagged(private, 200, "2001:db8:7::/64").ports(private, "203.0.113.7 2001:db8:7::7")
	expectAdmissions(t, []admission{{name: "in both families", cloud: lost, refused: "203.0.113.7=provider-subnet 2001:db8:7::7=provider-subnet"}})
}

func TestASubnetTakesTheServedGateway(t *testing.T) {
	c := newCloud().routed("198.51.100.0/24", "198.51.100.5")
	second := prefix("203.0.113.2/24")
	c.add(intent.Address{IP: second.Addr(), Kind: intent.KindGateway, Network: external})
	c.Subnets[0].Alternatives = []intent.NextHop{{Gateway: second, Network: external}}
	r := Admit(c.Intent, testNode(), config.Admission{Deny: config.Lists{Physnets: []state.Physnet{"public"}}})
	if s := r.Intent.Subnets; len(s) != 1 || s[0].Gateway != second || s[0].Network != external || len(r.Intent.Addresses) != 2 {
		t.Fatalf("admitted %+v", r.Intent)
	}
	for _, a := range r.Intent.Addresses {
		if a.Network != external {
			t.Errorf("%v is reached through %s", a.IP, a.Network)
		}
	}
}
