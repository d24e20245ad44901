package speaker

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file resolves the next hops of multihop peers. Such a next hop is not on a link of this host,
// but the kernel takes only a gateway that is. So a route gets the hops that lead to its next hop.

// maxRecursiveNextHops limits how many next hops of one peer are resolved.
const maxRecursiveNextHops = 256

// recursiveNextHop says how a next hop of a multihop peer is reached.
type recursiveNextHop struct {
	// static has the hops of the kernel's route to the next hop, unless that is a learned route. A
	// learned route in the kernel could be the very route that is being resolved, and so keep itself alive.
	static []state.Hop
	// resolved has the hops with which the best routes were last chosen.
	resolved []state.Hop
}

// trackNextHop starts to resolve a next hop of a multihop peer, unless the peer has too many.
func (sess *session) trackNextHop(nextHop netip.Addr) {
	if sess.recursive[nextHop] != nil || len(sess.recursive) >= maxRecursiveNextHops {
		return
	}
	if sess.recursive == nil {
		sess.recursive = map[netip.Addr]*recursiveNextHop{}
	}
	sess.recursive[nextHop] = &recursiveNextHop{static: staticHops(nextHop, sess.peer.VRF)}
}

// refreshStaticHops asks the kernel again for its route to each tracked next hop. The next hops are
// forgotten once the peer has no routes left.
func (sess *session) refreshStaticHops() {
	if sess.ribIn.isEmpty() {
		sess.recursive = nil
	}
	for nextHop, r := range sess.recursive {
		r.static = staticHops(nextHop, sess.peer.VRF)
	}
}

// hopsOf returns the hops that the kernel is given for a path. There are none if the path's next hop
// cannot be reached.
func (sess *session) hopsOf(p path) []state.Hop {
	if r := sess.recursive[p.hop.Gateway]; r != nil {
		return r.resolved
	}
	return []state.Hop{p.hop}
}

// resolveRecursiveNextHops resolves each tracked next hop: by a static route, or else by a route of a
// directly connected peer. If a result has changed, all routes of that next hop's peer become dirty.
func (s *Embedded) resolveRecursiveNextHops() {
	connected := slices.DeleteFunc(slices.Clone(s.sessions), func(sess *session) bool {
		return len(sess.recursive) > 0
	})
	for _, sess := range s.sessions {
		changed := false
		for nextHop, r := range sess.recursive {
			hops := r.static
			if len(hops) == 0 {
				hops = longestMatch(connected, nextHop)
			}
			changed = changed || !slices.Equal(hops, r.resolved)
			r.resolved = hops
		}
		if changed {
			s.markAllDirty(sess)
		}
	}
}

// longestMatch returns the hops of the most specific route to an address that the sessions have.
func longestMatch(sessions []*session, addr netip.Addr) []state.Hop {
	for bits := addr.BitLen(); bits >= 0; bits-- {
		hops := bestHops(sessions, netip.PrefixFrom(addr, bits).Masked())
		if len(hops) > 0 {
			return hops
		}
	}
	return nil
}

// nextHopProblem names the first of the peer's next hops that cannot be resolved, or returns "".
func (sess *session) nextHopProblem() string {
	for _, nextHop := range slices.SortedFunc(maps.Keys(sess.recursive), netip.Addr.Compare) {
		if len(sess.recursive[nextHop].resolved) == 0 {
			return fmt.Sprintf("its routes through %s are not used: there is no route to that next hop", nextHop)
		}
	}
	return ""
}
