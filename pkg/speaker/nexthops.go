package speaker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file decides which next hops the node can use, and resolves each to the hops that the kernel is given.
// Only the paths with such a next hop take part in the choice (bestroutes.go).

// maxNextHops limits how many next hops of one peer are in use at a time. It is the kernel's default limit
// on all neighbours of a host.
const maxNextHops = 1024

// nextHop is the next hop that a peer has given a route.
type nextHop struct {
	addr netip.Addr
	// linkLocal is set if the peer has added its link-local address to a global one.
	linkLocal netip.Addr
	// family is that of the route.
	family state.Family
}

// familyHop is a hop of the routes of one family.
type familyHop struct {
	state.Hop
	family state.Family
}

// resolution says how a next hop is reached.
type resolution struct {
	// hops is empty if the next hop is unusable.
	hops []state.Hop
	// problem says why it is unusable. It stays set while the kernel is given another try.
	problem error
}

// peerLink is what the resolution of next hops depends on, of the way to their peer.
type peerLink struct {
	// onLink is set if the peer is on the link with the index linkIndex. Its next hops must then be on a link too.
	onLink              bool
	linkIndex, vrfIndex int
}

// nextHopTable has the next hops of one peer's paths.
type nextHopTable struct {
	// link is that of the peer's latest connection.
	link        peerLink
	linkChanged bool
	// resolved has the next hops that are in use, up to maxNextHops of them.
	resolved map[nextHop]resolution
	// overLimit is one of those that are in use and found no room in resolved, if there are any.
	overLimit *nextHop
	// problem says which next hop is not used and why, or is empty.
	problem string
}

func (t *nextHopTable) setLink(ends endpoints) {
	link := peerLink{onLink: ends.onLink, linkIndex: ends.linkIndex, vrfIndex: ends.vrfIndex}
	t.linkChanged = t.linkChanged || link != t.link
	t.link = link
}

// hostChanged has every next hop resolved again.
func (s *Embedded) hostChanged() {
	s.nextHopsStale = true
	s.wake.Send()
	s.wakeInstaller.Send()
}

// resolveNextHops brings each session's next hops up to date, and collects in s.dirty the prefixes whose
// route may have changed.
func (s *Embedded) resolveNextHops() {
	if !s.view.isRead() {
		return
	}
	s.reviewInherited()

	// The peers on a link come first, since their routes lead to the next hops of the others.
	var onLink []*session
	stale := s.nextHopsStale
	onLinkChanged := false
	for _, sess := range s.sessions {
		if sess.nextHops.link.onLink {
			onLink = append(onLink, sess)
			onLinkChanged = s.updateNextHops(sess, stale, nil) || onLinkChanged
		}
	}
	for _, sess := range s.sessions {
		if !sess.nextHops.link.onLink {
			s.updateNextHops(sess, stale || onLinkChanged, onLink)
		}
	}
	s.nextHopsStale = false
}

// updateNextHops resolves the new next hops of a session, and the others too if they are stale. It reports
// whether any of the session's routes may have changed.
func (s *Embedded) updateNextHops(sess *session, stale bool, onLink []*session) (changed bool) {
	t := &sess.nextHops
	stale = stale || t.linkChanged
	t.linkChanged = false
	if !stale && sess.ribIn.dirty.isEmpty() {
		return false
	}
	s.dirty.takeFrom(&sess.ribIn.dirty)
	maps.DeleteFunc(t.resolved, func(hop nextHop, _ resolution) bool { return !sess.ribIn.uses(hop) })

	moved := false
	if stale {
		for hop, before := range t.resolved {
			t.resolved[hop] = s.resolve(hop, t.link, onLink)
			moved = moved || !slices.Equal(before.hops, t.resolved[hop].hops)
		}
	}

	// The paths of a new next hop are dirty already, unless it has been waiting for room.
	wasOverLimit := t.overLimit != nil
	added := t.addNew(&sess.ribIn, func(hop nextHop) resolution { return s.resolve(hop, t.link, onLink) })
	if moved || added && wasOverLimit {
		s.markAllDirty(sess)
	}
	t.problem = t.findProblem()
	return true
}

// addNew resolves the next hops that have come into use, while there is room. It reports whether there were any.
func (t *nextHopTable) addNew(rib *adjRIBIn, resolve func(nextHop) resolution) (added bool) {
	reported := t.overLimit
	t.overLimit = nil
	for hop := range rib.nextHops {
		if _, known := t.resolved[hop]; known {
			continue
		}
		if len(t.resolved) == maxNextHops {
			t.overLimit = &hop
			break
		}
		setEntry(&t.resolved, hop, resolve(hop))
		added = true
	}

	// The status goes on naming the same next hop for as long as that one waits.
	if reported != nil && rib.uses(*reported) {
		if _, known := t.resolved[*reported]; !known {
			t.overLimit = reported
		}
	}
	return added
}

// findProblem names the lowest of the next hops that are not used.
func (t *nextHopTable) findProblem() string {
	if t.overLimit != nil {
		return fmt.Sprintf("its routes through %s are not used: it has more than %d next hops",
			t.overLimit.addr, maxNextHops)
	}
	var unusable []nextHop
	for hop, r := range t.resolved {
		if r.problem != nil {
			unusable = append(unusable, hop)
		}
	}
	if len(unusable) == 0 {
		return ""
	}

	first := slices.MinFunc(unusable, func(a, b nextHop) int {
		return cmp.Or(a.addr.Compare(b.addr), cmp.Compare(a.family, b.family), a.linkLocal.Compare(b.linkLocal))
	})
	problem := fmt.Sprintf("its routes through %s are not used: %v", first.addr, t.resolved[first].problem)
	if len(unusable) > 1 {
		problem += fmt.Sprintf("; %d of its next hops are unusable", len(unusable))
	}
	return problem
}

// The reasons why a next hop is unusable, apart from those of its device.
var (
	errOwnAddress   = errors.New("that next hop is an address of this host")
	errNotUnicast   = errors.New("that next hop is not the address of a router")
	errWrongFamily  = errors.New("an IPv6 route cannot have an IPv4 next hop")
	errNotConnected = errors.New("that next hop is not on a connected network")
	errNoLink       = errors.New("that next hop is link-local, and the peer is not on a link of this host")
	errNoRoute      = errors.New("there is no route to that next hop")
	errDeviceGone   = errors.New("the device of that next hop no longer exists")
)

// resolve decides whether a next hop of a peer is usable. onLink has the sessions whose routes may lead to it.
func (s *Embedded) resolve(hop nextHop, link peerLink, onLink []*session) resolution {
	r := s.resolveAddress(hop.addr, hop.family, link, onLink)
	// As in FRR, the link-local address serves where the global one does not, unless that is our own.
	if len(r.hops) == 0 && hop.linkLocal.IsValid() && link.onLink && !errors.Is(r.problem, errOwnAddress) {
		if fallback := s.resolveAddress(hop.linkLocal, hop.family, link, nil); len(fallback.hops) > 0 {
			return fallback
		}
	}
	return r
}

func (s *Embedded) resolveAddress(addr netip.Addr, family state.Family, link peerLink, onLink []*session) resolution {
	var hops []state.Hop
	err := s.view.checkGateway(addr, family)
	switch {
	case err != nil:
	case isLinkLocal6(addr) && !link.onLink:
		err = errNoLink
	case isLinkLocal6(addr):
		hops, err = s.view.hopsOver(addr, []nlsock.Hop{{Device: link.linkIndex}})
	case link.onLink:
		hops, err = s.resolveOnLink(addr, link)
	default:
		hops, err = s.resolveRecursively(addr, link, onLink)
	}
	if err != nil {
		return resolution{problem: err}
	}
	return s.withoutRefused(hops, family)
}

// checkGateway refuses an address that cannot be a gateway for the routes of a family. An IPv4 route may
// have an IPv6 gateway, but not the other way round.
func (h *hostView) checkGateway(addr netip.Addr, family state.Family) error {
	isUnicast := addr.IsGlobalUnicast() || addr.IsLinkLocalUnicast()
	switch {
	case !isUnicast || addr.Is4In6():
		return errNotUnicast
	case addr.Is4() && family == state.IPv6:
		return errWrongFamily
	}
	for prefix := range covering(addr) {
		switch h.routes.local[prefix] {
		case unix.RTN_LOCAL, unix.RTN_ANYCAST:
			return errOwnAddress
		case unix.RTN_BROADCAST:
			return errNotUnicast
		}
	}
	return nil
}

// resolveOnLink finds a connected network that has an address: that of the peer's own link, or else the most
// specific one that works.
func (s *Embedded) resolveOnLink(addr netip.Addr, link peerLink) ([]state.Hop, error) {
	var networks []nlsock.Route
	for prefix := range covering(addr) {
		for _, r := range s.view.routes.to[destination{table: s.view.tableOf(link.linkIndex), prefix: prefix}] {
			if isConnected(r) && r.OnlyHop().Device == link.linkIndex {
				return s.view.hopsOver(addr, r.Hops)
			}
			if isConnected(r) {
				networks = append(networks, r)
			}
		}
	}

	var firstErr error
	for _, r := range networks {
		hops, err := s.hopsOfRoute(addr, r)
		if err == nil {
			return hops, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	// A device that is down has no routes.
	return nil, cmp.Or(firstErr, s.view.checkDevice(link.linkIndex), errNotConnected)
}

// resolveRecursively returns the hops of the most specific route that leads to a next hop of a multihop peer.
// That is a route of the host's own, or one of a peer on a link. The routes of multihop peers do not count,
// since such a route could keep itself alive.
func (s *Embedded) resolveRecursively(addr netip.Addr, link peerLink, onLink []*session) ([]state.Hop, error) {
	table := s.view.tableOf(link.vrfIndex)
	var firstErr error
	for prefix := range covering(addr) {
		learned := bestHops(onLink, prefix, nil)
		for _, r := range s.view.routes.to[destination{table: table, prefix: prefix}] {
			if len(learned) > 0 && r.Metric > state.LearnedMetric {
				break
			}
			if r.Type != unix.RTN_UNICAST {
				return nil, errNoRoute
			}
			hops, err := s.hopsOfRoute(addr, r)
			if err == nil || isConnected(r) {
				return hops, err // No other route leads to an address that is on a link.
			}
			firstErr = cmp.Or(firstErr, err)
		}
		if len(learned) > 0 {
			return learned, nil
		}
	}
	return nil, cmp.Or(firstErr, errNoRoute)
}

// hopsOfRoute returns the hops by which a route of the host's own leads to an address. An address on a provider
// network may be a VM's, and so is no gateway for the node.
func (s *Embedded) hopsOfRoute(addr netip.Addr, r nlsock.Route) ([]state.Hop, error) {
	d := s.view.devices[r.OnlyHop().Device]
	for _, name := range []state.Device{d.Name, s.view.devices[d.parent].Name} {
		if isConnected(r) && slices.Contains(s.providerBridges, name) {
			return nil, fmt.Errorf("that next hop is on the provider bridge %s", name)
		}
	}
	return s.view.hopsOver(addr, r.Hops)
}

// hopsOver returns those hops of a route to an address whose devices work. If there are none, it says why.
func (h *hostView) hopsOver(addr netip.Addr, routeHops []nlsock.Hop) (hops []state.Hop, err error) {
	for _, hop := range routeHops {
		// The kernel would go on sending into a link that has no carrier.
		deviceErr := h.checkDevice(hop.Device)
		if deviceErr == nil {
			// A route without a gateway says that the address is on the link.
			hops = append(hops, state.Hop{Gateway: cmp.Or(hop.Gateway, addr), Device: h.devices[hop.Device].Name})
		}
		err = cmp.Or(err, deviceErr)
	}
	if len(hops) > 0 {
		return hops, nil
	}
	return nil, cmp.Or(err, errNoRoute)
}

func (h *hostView) checkDevice(index int) error {
	d, exists := h.devices[index]
	if !exists {
		return errDeviceGone
	}
	return d.Check()
}

// canUseInherited reports whether a hop of the previous process is usable, as the next hop of a peer on its link.
func (s *Embedded) canUseInherited(hop familyHop) bool {
	link := peerLink{onLink: true, linkIndex: s.view.deviceNamed(hop.Device).Index}
	return slices.Contains(s.resolveAddress(hop.Gateway, hop.family, link, nil).hops, hop.Hop)
}
