package admission

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// protected holds the addresses that testNode must reach, or be reached at.
var protected = addrs(`192.0.2.250 192.0.2.254 198.18.1.1 198.18.1.2 198.18.5.1 198.18.6.1 198.18.7.1 198.18.8.1 198.18.9.1
	2001:db8:ff00:1::2 2001:db8:ff00:6::1 2001:db8:ff00:7::1`)

// dice aims at the protected addresses, and often misses them by a bit.
type dice struct{ *rand.Rand }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) addr() netip.Addr {
	bytes := pick(d, protected...).AsSlice()
	for range d.IntN(3) {
		bytes[d.IntN(len(bytes))] ^= 1 << d.IntN(8)
	}
	ip, _ := netip.AddrFromSlice(bytes)
	return ip
}

func (d dice) around(ip netip.Addr) netip.Prefix {
	return netip.PrefixFrom(ip, d.IntN(ip.BitLen()+1)).Masked()
}

func (d dice) grow(c *cloud) {
	for range 12 {
		c.of(pick[intent.Project](d, "red", "blue"))
		switch ip, network := d.addr(), pick(d, flat, external, private); d.IntN(3) {
		case 0:
			c.provider(intent.NeutronNetwork(network), d.around(ip).String()).ports(intent.NetworkID(network), ip.String())
		case 1:
			c.routed(d.around(ip).String())
		default:
			c.routed(d.around(ip).String(), ip.String())
		}
	}
}

// rules allows all that it can, some of it by name.
func (d dice) rules(c *cloud) (rules config.Admission) {
	if d.IntN(2) == 0 {
		rules = allow("0.0.0.0/0+ ::/0+")
		for _, s := range c.Subnets {
			rules.Allow.Prefixes = append(rules.Allow.Prefixes, config.PrefixRange{Prefix: s.Prefix, OrLonger: d.IntN(2) == 0})
		}
		rules.Allow.Networks = pick(d, nil, []string{flat, external, private, tenant})
	}
	return rules
}

// A rule or a route of the wiring changes the way to an address only if its prefix holds that.
func TestWhateverTheRowsTheNodeKeepsItsOwnTraffic(t *testing.T) {
	passed := 0
	for seed := range uint64(2000) {
		d, c, twin := dice{rand.New(rand.NewPCG(seed, 0))}, newCloud(), newCloud()
		d.grow(c)
		dice{rand.New(rand.NewPCG(seed, 0))}.grow(twin)
		for _, p := range admitted(Admit(c.Intent, testNode(), d.rules(c))) {
			if i := slices.IndexFunc(protected, p.Prefix.Contains); i >= 0 {
				t.Fatalf("seed %d: %v is admitted, and takes the way to %v", seed, p, protected[i])
			}
			passed++
		}
		if !reflect.DeepEqual(c, twin) {
			t.Fatalf("seed %d: the Intent was modified", seed)
		}
	}
	if passed < 10_000 {
		t.Errorf("only %d prefixes were admitted, which proves little", passed)
	}
}

func TestALimitHoldsAndDisplacesNothing(t *testing.T) {
	for seed := range uint64(500) {
		d, c, node := dice{rand.New(rand.NewPCG(seed, 0))}, newCloud(), testNode()
		rules := config.Admission{MaxPrefixes: 1 + d.IntN(20)}
		for range 3 {
			d.grow(c)
			now, unlimited := announced(Admit(c.Intent, node, rules)), announced(Admit(c.Intent, node, config.Admission{}))
			if len(now) > rules.MaxPrefixes {
				t.Fatalf("seed %d: %d prefixes pass a limit of %d", seed, len(now), rules.MaxPrefixes)
			}
			lost := maps.Clone(node.Announced)
			if maps.DeleteFunc(lost, func(p state.VPNPrefix, _ bool) bool { return now[p] || !unlimited[p] }); len(lost) > 0 {
				t.Fatalf("seed %d: the limit displaced %v", seed, lost)
			}
			node.Announced = now
		}
	}
}
