package speaker

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file resolves the next hops of peers that are several hops away. The kernel
// takes only a gateway that is on a link.

// maxWays is the most next hops of one peer that are resolved.
const maxWays = 256

// way is how a next hop is reached.
type way struct {
	// static has the hops of the kernel's route, unless that is a learned one. Going by
	// that would let a route hold itself up.
	static []state.Hop
	// hops is what routes were last chosen with.
	hops []state.Hop
}

func (c *session) noteNextHop(p path, distant bool) {
	if gateway := p.hop.Gateway; distant && c.ways[gateway] == nil && len(c.ways) < maxWays {
		if c.ways == nil {
			c.ways = map[netip.Addr]*way{}
		}
		c.ways[gateway] = &way{static: staticHops(gateway, c.peer.VRF)}
	}
}

func (c *session) findWays() {
	if len(c.learned.fresh)+len(c.learned.stale) == 0 {
		c.ways = nil
	}
	for gateway, w := range c.ways {
		w.static = staticHops(gateway, c.peer.VRF)
	}
}

// hopsOf is empty if the path's next hop cannot be reached.
func (c *session) hopsOf(p path) []state.Hop {
	if w := c.ways[p.hop.Gateway]; w != nil {
		return w.hops
	}
	return []state.Hop{p.hop}
}

// resolve reopens the choice for all routes of a peer whose next hops have moved.
func (s *Embedded) resolve() {
	near := slices.DeleteFunc(slices.Clone(s.sessions), func(c *session) bool { return len(c.ways) > 0 })
	for _, c := range s.sessions {
		moved := false
		for gateway, w := range c.ways {
			hops := w.static
			for bits := gateway.BitLen(); len(hops) == 0 && bits >= 0; bits-- {
				hops = bestHops(near, netip.PrefixFrom(gateway, bits).Masked())
			}
			moved, w.hops = moved || !slices.Equal(hops, w.hops), hops
		}
		if moved {
			s.undecided = slices.AppendSeq(s.undecided, maps.Keys(c.learned.all()))
		}
	}
}

func (c *session) unreachableNextHop() string {
	for _, gateway := range slices.SortedFunc(maps.Keys(c.ways), netip.Addr.Compare) {
		if len(c.ways[gateway].hops) == 0 {
			return fmt.Sprintf("its routes through %s are not used: there is no route to that next hop", gateway)
		}
	}
	return ""
}
