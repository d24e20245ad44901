package speaker

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/speaker/socket"
)

// This file says what becomes of a session when its link, or an address at either end, changes.
//
// As in FRR, a session that cannot use another link ends with its own. Any other session goes on while
// the peer is out of reach, until its hold time runs out or BFD fails.

// These end a connection without a NOTIFICATION.
var (
	errLinkFailed   = errors.New("the link has failed")
	errPeerReplaced = errors.New("the peer no longer answers, and another has advertised itself")
)

// sessionLink is what a session knows of the link to its peer.
type sessionLink struct {
	// name and index are those of the device on which the peer was last located. They are unset for a peer
	// behind a gateway. index is zero while no device has the name.
	name  state.Device
	index int
	// severed has the connections that the session has given up with its link. They are closed when the
	// link is back, so that the peer hears of it at once, and not with TCP's next retransmission.
	severed []*connection
	// disrupted is set from a failure of the link, or a change of its addresses, until the session is
	// established again. There is no graceful restart to protect meanwhile.
	disrupted bool
	// locatedFor is the connector that had the session's connection when the peer was last located, or nil.
	locatedFor *connector
}

// connectorInUse returns the connector that has the session's connection, or nil.
func (sess *session) connectorInUse() *connector {
	if sess.conn == nil {
		return nil
	}
	return sess.conn.connector
}

// isTiedToLink reports whether a session's packets cannot pass a router.
func (s *Embedded) isTiedToLink(sess *session) bool {
	opts := socketOptions(sess.peer, s.opts.AS)
	return sess.peer.Interface != "" || opts.TTL == 1 || opts.MinTTL == socket.MaxTTL
}

// locatePeer reads how a peer is reached, and has its session follow. failed has the devices that have
// stopped working since the last call, if only for a moment.
func (s *Embedded) locatePeer(sess *session, failed map[int]bool) {
	wasOutOfReach := sess.locateErr != nil
	oldWays := waysOf(sess.locations)
	sess.link.locatedFor = sess.connectorInUse()

	locations, err := s.host.locate(sess.peer, sess.discovered, sess.link.locatedFor)
	if err == nil && s.hasLeftItsLink(sess, locations) {
		err = fmt.Errorf("%s no longer has an address in the peer's subnet", sess.link.name)
	}
	if err == nil {
		s.setLocations(sess, locations)
	} else if isFailedRead(err) && len(sess.locations) > 0 {
		err = sess.locateErr
	}

	interrupted, linkErr := s.readLink(sess, failed)
	if interrupted && s.isTiedToLink(sess) {
		sess.sever()
	}
	sess.setLocateErr(cmp.Or(linkErr, err))
	sess.link.disrupted = sess.link.disrupted || interrupted || sess.locateErr != nil
	if sess.locateErr != nil {
		return
	}

	s.renewOutdatedConnection(sess)
	if wasOutOfReach || interrupted || !slices.Equal(oldWays, waysOf(sess.locations)) {
		sess.tryAtOnce()
		// A new connector opens its sockets now, and not at the next attempt of the old one.
		s.stopConnectors(sess, errSuspended, func(c *connector) bool {
			return c.socketErr != nil && c != sess.connectorInUse()
		})
	}
}

// isFailedRead reports whether the kernel could not be asked. Such an error says nothing about the peer.
func isFailedRead(err error) bool {
	causes := []error{
		nlsock.ErrInterrupted, os.ErrDeadlineExceeded, unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM,
	}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

func waysOf(locations []location) (ways []way) {
	for _, at := range locations {
		ways = append(ways, at.way)
	}
	return ways
}

// hasLeftItsLink reports whether a peer that was on a link, and cannot be behind a router, is now located
// behind one. The kernel has then fallen back on some wider route, such as another peer's default route.
func (s *Embedded) hasLeftItsLink(sess *session, locations []location) bool {
	if sess.link.name == "" || !s.isTiedToLink(sess) || len(locations) == 0 || locations[0].onLink {
		return false
	}
	// A policy rule can lead to a gateway on the same link, while the peer is still in the link's subnet.
	peer := sess.peer.Address.Addr()
	if locations[0].way.linkIndex == sess.link.index && isInSubnetOf(peer, sess.link.name) {
		return false
	}
	return !hasHostRoute(peer, locations[0].vrfIndex)
}

func (s *Embedded) setLocations(sess *session, locations []location) {
	if !slices.Equal(locations, sess.locations) {
		sess.locations = locations
		s.wakeSenders() // The next hops of our routes may have changed.
	}
	if sess.peer.Interface == "" {
		sess.link.name = locations[0].device
	}
	if !s.derivedRouterID.IsValid() && hasIPv4Address(sess.peer) {
		s.derivedRouterID = locations[0].local
	}
}

// readLink says why a session's link does not work, and whether the link has been interrupted since the
// last call. It drops the locations on a device that is gone.
func (s *Embedded) readLink(sess *session, failed map[int]bool) (interrupted bool, linkErr error) {
	oldIndex := sess.link.index
	interrupted = failed[oldIndex]
	sess.link.name = cmp.Or(sess.peer.Interface, sess.link.name)
	if sess.link.name == "" {
		sess.link.index = 0
		return interrupted, nil
	}

	link, err := s.host.deviceByName(sess.link.name)
	if isFailedRead(err) {
		return interrupted, nil
	}
	sess.link.index = link.Index
	if oldIndex != 0 && oldIndex != link.Index && sess.peer.Interface != "" {
		interrupted = true
	}
	sess.locations = slices.DeleteFunc(sess.locations, func(at location) bool { return at.linkIndex != link.Index })
	linkErr = cmp.Or(err, link.Check())
	return interrupted || linkErr != nil, linkErr
}

// sever takes the connections from a session whose link has failed, and drops all its routes.
func (sess *session) sever() {
	for _, conn := range []*connection{sess.conn, sess.challenger} {
		if conn != nil {
			sess.link.severed = append(sess.link.severed, conn)
		}
	}
	for _, c := range sess.connectors {
		for _, tcp := range c.awaitingOpen {
			tcp.Close()
		}
	}
	sess.conn = nil
	sess.challenger = nil
	sess.restart = restartState{ownOver: sess.restart.ownOver}
	sess.ribIn.markStale(time.Now(), noStaleTime)
}

// closeSevered closes the connections that sever has taken.
func (sess *session) closeSevered() {
	for _, conn := range sess.link.severed {
		conn.end(errLinkFailed)
	}
	sess.link.severed = nil
}

// setLocateErr records why the peer is out of reach, and keeps BFD silent for that time. Without a carrier,
// a packet would leave an unresolved neighbour behind, which the kernel takes up to a second to try again.
// From an IPv6 address that is gone, it would have the peer believe in a path that does not work.
func (sess *session) setLocateErr(err error) {
	changed := (err == nil) != (sess.locateErr == nil)
	sess.locateErr = err
	if changed {
		for _, c := range sess.connectors {
			c.tellBFD(err == nil)
		}
	}
}

// tellBFD replaces whatever BFD has not yet read of the link's state.
func (c *connector) tellBFD(linkUp bool) {
	select {
	case <-c.linkUp:
	default:
	}
	c.linkUp <- linkUp
}

// holdDialling keeps the connectors from dialling a peer that is out of reach. supervise calls it in each
// round, until tryAtOnce ends the pause.
func (sess *session) holdDialling(now time.Time) {
	for _, c := range sess.connectors {
		c.abortDial()
		c.schedule.due = now.Add(2 * relocateInterval)
	}
}

// tryAtOnce is called when the peer may have come within reach. A connection sends a KEEPALIVE, which
// also tells the peer of a new MAC, and is answered by a reset if the peer has given up meanwhile.
func (sess *session) tryAtOnce() {
	sess.closeSevered()
	sess.probe()
	for _, c := range sess.connectors {
		c.connErr = nil
		c.dialNow()
	}
}

func (sess *session) probe() {
	if conn := sess.established(); conn != nil {
		conn.wakeProbe.Send()
	}
}

// renewOutdatedConnection ends a connection whose local address or device has been replaced. A local
// address that is merely missing is waited for, since a tool that configures the network may put it back.
//
// The learned routes stay until the next connection has brought them anew. The peer is told to drop ours,
// if it can still be told, as their next hop is gone.
func (s *Embedded) renewOutdatedConnection(sess *session) {
	c := sess.connectorInUse()
	if c == nil {
		return
	}
	var outdated bool
	if at, found := sess.findLocation(c.endpoints); found {
		isBoundToLink := sess.peer.Interface != "" || hasBFD(sess.peer)
		outdated = at.vrfIndex != c.vrfIndex || (isBoundToLink && at.linkIndex != c.linkIndex)
	} else {
		hasLocal := slices.ContainsFunc(sess.locations, func(at location) bool { return at.local == c.local })
		hasReplacement := slices.ContainsFunc(sess.locations, func(at location) bool { return at.onLink == c.onLink })
		outdated = hasReplacement && !hasLocal
	}
	if outdated {
		sess.link.disrupted = true
		s.endConnections(sess, bgp.ConfigurationChange)
	}
}

// setDiscovered records from where the last router advertisement on an unnumbered peer's link has come.
func (s *Embedded) setDiscovered(sess *session, router netip.Addr) {
	if router != sess.discovered {
		sess.discovered = router
		s.locateSoon()
	}
}

// dropReplacedPeer ends the connection with an unnumbered peer whose place another has taken. An
// advertisement from another address is no proof of that, since any host on the link can send one. So the
// connection is probed meanwhile, and ends only if a probe goes unacknowledged.
func (sess *session) dropReplacedPeer() {
	conn := sess.established()
	if conn == nil || sess.peer.Address.IsValid() || !sess.discovered.IsValid() {
		return
	}
	remote := conn.connector.remote.Addr()
	if remote.Is4() || remote == sess.discovered {
		return
	}
	if !conn.delivery.stalled {
		sess.probe()
		return
	}
	conn.end(errPeerReplaced)
	sess.link.disrupted = true
	sess.sever()
	sess.tryAtOnce()
}
