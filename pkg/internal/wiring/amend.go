package wiring

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/vswitch"
)

// Amendment is what an amendment of an Intent changes in a Wired.
type Amendment struct {
	State                  state.Amendment
	OldExposed, NewExposed []Exposed
}

// Amend tells how the result of Wire would change if in were amended. It fails
// if that would reach beyond the objects of the addresses themselves.
func (u Underlay) Amend(in intent.Intent, change intent.Amendment, local vswitch.Snapshot, seen state.Observed) (out Amendment, ok bool) {
	for _, a := range slices.Concat(change.Old, change.New) {
		if shapesSubnet(a.IP, in.Subnets) || !proxiesStay(a, in.Addresses, change.Old) {
			return out, false
		}
	}
	out.State.Old, out.OldExposed = u.wireAlone(in, change.Old, local, seen)
	out.State.New, out.NewExposed = u.wireAlone(in, change.New, local, seen)
	return out, true
}

// shapesSubnet reports whether the objects of a subnet depend on an address.
func shapesSubnet(ip netip.Addr, subnets []intent.Subnet) bool {
	return slices.ContainsFunc(subnets, func(s intent.Subnet) bool {
		return s.Gateway.Addr() == ip || s.Prefix == state.HostPrefix(ip)
	})
}

// proxiesStay reports whether each proxy entry of a is also that of an address
// which does not change.
func proxiesStay(a intent.Address, all, old []intent.Address) bool {
	for _, proxy := range a.Proxies {
		if !slices.ContainsFunc(all, func(other intent.Address) bool {
			return slices.Contains(other.Proxies, proxy) && other.Network == a.Network && !other.Behind.IsValid() &&
				!slices.ContainsFunc(old, func(o intent.Address) bool { return o.IP == other.IP })
		}) {
			return false
		}
	}
	return true
}

// wireAlone wires some addresses with only what they depend on, and returns
// what is theirs.
func (u Underlay) wireAlone(in intent.Intent, addresses []intent.Address, local vswitch.Snapshot, seen state.Observed) (state.Exposure, []Exposed) {
	if len(addresses) == 0 {
		return state.Exposure{}, nil
	}
	hosts, behind := map[netip.Prefix]bool{}, map[netip.Prefix]bool{}
	for _, a := range addresses {
		hosts[state.HostPrefix(a.IP)], behind[a.Behind] = true, true
	}
	w := u.Wire(intent.Intent{
		Networks:  in.Networks,
		Addresses: addresses,
		Subnets:   only(behind, in.Subnets, func(s intent.Subnet) netip.Prefix { return s.Prefix }),
	}, local, seen)
	return state.Exposure{
		Routes:        only(hosts, w.State.Routes, func(r state.Route) netip.Prefix { return r.To }),
		Neighbours:    only(hosts, w.State.Neighbours, func(n state.Neighbour) netip.Prefix { return state.HostPrefix(n.IP) }),
		Rules:         only(hosts, w.State.Rules, func(r state.Rule) netip.Prefix { return r.To }),
		Announcements: only(hosts, w.State.Announcements, func(a state.Announcement) netip.Prefix { return a.Prefix }),
		FastEntries:   only(hosts, w.State.FastPath.Entries, func(e state.FastEntry) netip.Prefix { return e.Prefix }),
	}, only(hosts, w.Exposed, func(e Exposed) netip.Prefix { return e.Prefix })
}

func only[T any](wanted map[netip.Prefix]bool, items []T, prefix func(T) netip.Prefix) (kept []T) {
	for _, item := range items {
		if wanted[prefix(item)] {
			kept = append(kept, item)
		}
	}
	return kept
}
