package speaker

import (
	"iter"
	"net/netip"
	"reflect"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// routes is replaced, never modified, so that senders can read it without the lock.
type routes map[netip.Prefix]route

type route struct {
	// hop is unset for this host.
	hop        netip.Addr
	attributes *state.Attributes
}

// lowestOwn returns one address that is routed through this host, if there is any.
func (r routes) lowestOwn() (lowest netip.Addr) {
	for prefix, way := range r {
		if addr := prefix.Addr(); !way.hop.IsValid() && (!lowest.IsValid() || addr.Less(lowest)) {
			lowest = addr
		}
	}
	return lowest
}

// offer is all that one peer is to hold.
type offer struct {
	// own has the host's addresses. Exposed is nil until the first complete view.
	own, exposed routes
	// self has the next hops that stand for this host, where there is one that the peer takes.
	self bgp.PerFamily[netip.Addr]
	// tags go on every route.
	tags state.Attributes
}

func (o *offer) all() iter.Seq2[netip.Prefix, route] {
	return func(yield func(netip.Prefix, route) bool) {
		for _, table := range []routes{o.own, o.exposed} {
			for prefix := range table {
				if r, _ := o.route(prefix); !yield(prefix, r) {
					return
				}
			}
		}
	}
}

// route fills in the next hop, and reports whether the prefix can be sent.
func (o *offer) route(prefix netip.Prefix) (r route, sendable bool) {
	r, offered := o.own[prefix]
	if !offered {
		r, offered = o.exposed[prefix]
	}
	if !r.hop.IsValid() {
		r.hop = *o.self.Of(prefix.Addr())
	}
	return r, offered && r.hop.IsValid()
}

// progress says what a peer has been sent.
type progress struct {
	// offer is nil before the first.
	offer *offer
	sent  int
	// heldBack is set if routes of a family have no next hop.
	heldBack bgp.PerFamily[bool]
}

// ribOut is what has been sent over one connection.
type ribOut struct {
	conn  *bgp.Conn
	sent  map[netip.Prefix]route
	tags  state.Attributes
	ended bool
}

// follow sends the difference. Withdrawals come after announcements, so that a
// subnet is there before its hosts go. The end-of-RIB waits for a complete view,
// since the peer then drops all that it has kept from before a restart.
func (r *ribOut) follow(o *offer, resend bgp.PerFamily[bool]) (progress, error) {
	type group struct {
		route
		is4 bool
	}
	done, retag := progress{offer: o}, !reflect.DeepEqual(r.tags, o.tags)
	groups := map[group][]netip.Prefix{}
	for prefix, next := range o.all() {
		switch addr := prefix.Addr(); {
		case !*r.conn.Peer.Accepts.Of(addr):
		case !next.hop.IsValid():
			*done.heldBack.Of(addr) = true
		case r.sent[prefix] != next || retag || *resend.Of(addr):
			g := group{next, addr.Is4()}
			r.sent[prefix], groups[g] = next, append(groups[g], prefix)
		}
	}
	r.tags = o.tags
	for g, prefixes := range groups {
		attributes := o.tags
		if g.attributes != nil {
			attributes = attributes.With(*g.attributes)
		}
		slices.SortFunc(prefixes, netip.Prefix.Compare)
		if err := r.conn.Announce(prefixes, g.hop, attributes); err != nil {
			return done, err
		}
	}
	if err := r.withdrawSurplus(o); err != nil {
		return done, err
	}
	if done.sent = len(r.sent); r.ended || o.exposed == nil {
		return done, nil
	}
	r.ended = true
	for _, family := range bgp.Families {
		if *r.conn.Peer.Accepts.Of(family) {
			if err := r.conn.EndOfRIB(family); err != nil {
				return done, err
			}
		}
	}
	return done, nil
}

func (r *ribOut) withdrawSurplus(o *offer) error {
	var surplus bgp.PerFamily[[]netip.Prefix]
	for prefix := range r.sent {
		if _, stays := o.route(prefix); !stays {
			list := surplus.Of(prefix.Addr())
			*list = append(*list, prefix)
			delete(r.sent, prefix)
		}
	}
	if err := r.conn.Withdraw(surplus.V4); err != nil {
		return err
	}
	return r.conn.Withdraw(surplus.V6)
}
