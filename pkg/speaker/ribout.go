package speaker

import (
	"iter"
	"net/netip"
	"reflect"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// This file sends our routes to a peer. A sender compares the latest routes with those that it has sent.
// There is no queue of changes, so a peer that stalls costs no memory.

// routeSet is a set of routes to announce. It is replaced as a whole and never modified, so that the
// senders can read it without the lock.
type routeSet map[netip.Prefix]route

type route struct {
	// nextHop is unset for a route via this host.
	nextHop    netip.Addr
	attributes *state.Attributes
}

// exportSet is a snapshot of all that one peer is to be sent.
type exportSet struct {
	// hostRoutes and exposed are those of Embedded. So exposed is nil until the first Announce.
	hostRoutes routeSet
	exposed    routeSet
	// ownNextHops has the next hops of the routes via this host. It is unset for a family in which this
	// host has no address that the peer accepts.
	ownNextHops bgp.PerFamily[netip.Addr]
	// communities are added to every route.
	communities state.Attributes
}

func (s *Embedded) exportsTo(conn *connection) *exportSet {
	sess := conn.connector.session
	return &exportSet{
		hostRoutes:  s.hostRoutes,
		exposed:     s.exposed,
		ownNextHops: sess.ownNextHops(conn),
		communities: sess.communities(),
	}
}

// isComplete reports whether the set includes the exposed routes.
func (e *exportSet) isComplete() bool { return e.exposed != nil }

// all yields each prefix with the route that lookup returns for it.
func (e *exportSet) all() iter.Seq2[netip.Prefix, route] {
	return func(yield func(netip.Prefix, route) bool) {
		for _, set := range []routeSet{e.hostRoutes, e.exposed} {
			for prefix := range set {
				r, _ := e.lookup(prefix)
				if !yield(prefix, r) {
					return
				}
			}
		}
	}
}

// lookup returns the route to a prefix, with this host's next hop filled in. The route can be sent only
// if the set has the prefix, and there is a next hop.
func (e *exportSet) lookup(prefix netip.Prefix) (r route, sendable bool) {
	r, found := e.hostRoutes[prefix]
	if !found {
		r, found = e.exposed[prefix]
	}
	if !r.nextHop.IsValid() {
		r.nextHop = *e.ownNextHops.Of(prefix.Addr())
	}
	return r, found && r.nextHop.IsValid()
}

// has reports whether the set has a route to a prefix that can be sent.
func (e *exportSet) has(prefix netip.Prefix) bool {
	_, sendable := e.lookup(prefix)
	return sendable
}

// noExports is what a peer holds before it has been sent anything.
var noExports = &exportSet{}

// advertised says what a peer has been sent, for the status.
type advertised struct {
	// exports is the last set that was sent in full, or nil before the first.
	exports *exportSet
	count   int
	// heldBack has the families in which routes could not be sent, for lack of a next hop.
	heldBack bgp.PerFamily[bool]
	// written is how many bytes had been written to the connection when the set was sent in full.
	written uint64
}

// adjRIBOut holds what has been sent over one connection. Only that connection's sender uses it.
type adjRIBOut struct {
	conn *bgp.Conn
	sent map[netip.Prefix]route
	// communities are the peer's communities with which the routes were sent.
	communities  state.Attributes
	sentEndOfRIB bool
}

// updateGroup is what the prefixes of one UPDATE message have in common.
type updateGroup struct {
	route
	isIPv4 bool
}

// sync sends the difference between exports and what has been sent. In the families of resend, it sends
// all routes again.
func (r *adjRIBOut) sync(exports *exportSet, resend bgp.PerFamily[bool]) (advertised, error) {
	// Announcements go before withdrawals, so that a subnet's route is there before its host routes go.
	heldBack, err := r.announceChanged(exports, resend)
	if err != nil {
		return advertised{}, err
	}
	if err := r.withdrawRemoved(exports); err != nil {
		return advertised{}, err
	}

	// The end-of-RIB marker waits for the exposed routes. On receiving it, the peer drops all the routes
	// that it has kept from before a restart and has not been sent again.
	if exports.isComplete() && !r.sentEndOfRIB {
		r.sentEndOfRIB = true
		err = r.sendEndOfRIB()
	}
	return advertised{exports: exports, count: len(r.sent), heldBack: heldBack}, err
}

// announceChanged sends the routes that are new or have changed.
func (r *adjRIBOut) announceChanged(
	exports *exportSet, resend bgp.PerFamily[bool],
) (heldBack bgp.PerFamily[bool], err error) {
	communitiesChanged := !reflect.DeepEqual(r.communities, exports.communities)
	r.communities = exports.communities

	groups := map[updateGroup][]netip.Prefix{}
	for prefix, next := range exports.all() {
		family := prefix.Addr()
		if !*r.conn.Peer.Accepts.Of(family) {
			continue
		}
		if !next.nextHop.IsValid() {
			*heldBack.Of(family) = true
			continue
		}
		if r.sent[prefix] != next || communitiesChanged || *resend.Of(family) {
			group := updateGroup{route: next, isIPv4: family.Is4()}
			groups[group] = append(groups[group], prefix)
			r.sent[prefix] = next
		}
	}

	for group, prefixes := range groups {
		attributes := exports.communities
		if group.attributes != nil {
			attributes = attributes.With(*group.attributes)
		}
		slices.SortFunc(prefixes, netip.Prefix.Compare)
		if err := r.conn.Announce(prefixes, group.nextHop, attributes); err != nil {
			return heldBack, err
		}
	}
	return heldBack, nil
}

// withdrawRemoved withdraws the sent routes that exports lacks, or that have lost their next hop.
func (r *adjRIBOut) withdrawRemoved(exports *exportSet) error {
	var removed bgp.PerFamily[[]netip.Prefix]
	for prefix := range r.sent {
		if !exports.has(prefix) {
			list := removed.Of(prefix.Addr())
			*list = append(*list, prefix)
			delete(r.sent, prefix)
		}
	}
	if err := r.conn.Withdraw(removed.V4); err != nil {
		return err
	}
	return r.conn.Withdraw(removed.V6)
}

func (r *adjRIBOut) sendEndOfRIB() error {
	for _, family := range bgp.Families {
		if !*r.conn.Peer.Accepts.Of(family) {
			continue
		}
		if err := r.conn.EndOfRIB(family); err != nil {
			return err
		}
	}
	return nil
}
