package wiring

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/intent"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// candidates has the subnets' gateway, and the only address of a subnet.
var candidates = []string{
	"192.0.2.5", "192.0.2.10", "192.0.2.11", "198.18.0.7", "198.18.0.8", "198.18.1.1",
	"2001:db8::a", "2001:db8::b", "2001:db8::c", "2001:db8::d",
}

func randomAddress(random *rand.Rand, ip string, subnets []intent.Subnet) intent.Address {
	a := intent.Address{
		IP: netip.MustParseAddr(ip), MAC: state.MAC{5: byte(random.IntN(3))},
		Network: pick[intent.NetworkID](random, "flat", "flat", "tagged", "unmapped"),
	}
	if a.IP.Is6() {
		a.Proxies = []netip.Addr{netip.MustParseAddr("2001:db8::")}
	}
	for _, s := range subnets {
		if s.Prefix.Contains(a.IP) && random.IntN(4) > 0 {
			a.Behind = s.Prefix
		}
	}
	return a
}

// replace returns a set without old, and with now.
func replace[T comparable](t *testing.T, set, old, now []T) []T {
	t.Helper()
	kept := slices.DeleteFunc(slices.Clone(set), func(item T) bool { return slices.Contains(old, item) })
	if len(kept)+len(old) != len(set) {
		t.Fatalf("not all of %v is in %v", old, set)
	}
	return append(kept, now...)
}

func TestAmendmentGivesWhatWireWould(t *testing.T) {
	describe := func(w *Wired) []string {
		lines := underlayLines(w)
		for _, a := range w.State.Announcements {
			lines = append(lines, fmt.Sprint(a))
		}
		for _, e := range w.Exposed {
			lines = append(lines, fmt.Sprint(e))
		}
		slices.Sort(lines)
		return lines
	}
	const rounds = 2000
	random, amended := rand.New(rand.NewPCG(1, 1)), 0
	for round := range rounds {
		h := newUnderlayHost()
		h.Scope, h.Embedded = pick(random, state.ScopeAddress, state.ScopeBridge), pick(random, false, true)
		h.local.Bridges[1].Ports[0].OFPort = pick(random, h.local.Bridges[1].Ports[0].OFPort, 0)
		h.addSubnet("198.18.0.0/24", pick(random, false, true))
		h.addSubnet("198.18.1.1/32", pick(random, false, true))
		var change intent.Amendment
		for _, ip := range candidates {
			had, changes := random.IntN(3) > 0, random.IntN(5) == 0
			if old := randomAddress(random, ip, h.in.Subnets); had {
				if h.in.Addresses = append(h.in.Addresses, old); changes {
					change.Old = append(change.Old, old)
				}
			}
			if changes && (!had || random.IntN(2) == 0) {
				change.New = append(change.New, randomAddress(random, ip, h.in.Subnets))
			}
		}
		got := h.wired()
		out, ok := h.Amend(h.in, change, h.local, h.seen)
		if !ok {
			continue
		}
		amended++
		s, old, now := &got.State, out.State.Old, out.State.New
		s.Routes, s.Rules = replace(t, s.Routes, old.Routes, now.Routes), replace(t, s.Rules, old.Rules, now.Rules)
		s.Neighbours = replace(t, s.Neighbours, old.Neighbours, now.Neighbours)
		s.Announcements = replace(t, s.Announcements, old.Announcements, now.Announcements)
		s.FastPath.Entries = replace(t, s.FastPath.Entries, old.FastEntries, now.FastEntries)
		got.Exposed = replace(t, got.Exposed, out.OldExposed, out.NewExposed)
		h.in.Amend(change)
		if diff := cmp.Diff(describe(h.wired()), describe(got)); diff != "" {
			t.Fatalf("round %d, %+v (-whole +amended):\n%s", round, change, diff)
		}
	}
	if amended < rounds/4 {
		t.Errorf("only %d of %d changes were amendments", amended, rounds)
	}
}
