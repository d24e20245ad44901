package speaker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/status"
)

// PeerStatus describes one session.
type PeerStatus struct {
	Name string
	// Address is unset until an unnumbered peer has been heard on Interface.
	Address   netip.Addr
	Interface state.Device
	// State is the BGP state in lower case, such as "active".
	State       string
	Established bool
	// GracefulRestart is set if both ends have agreed on it.
	GracefulRestart bool
	// BFD is the state of its session, or empty for a peer without.
	BFD string
	// Advertised counts the routes sent over the present session.
	Advertised int
	// CarriesIPv4 and CarriesIPv6 are set once the session has been sent all the
	// routes of that family.
	CarriesIPv4, CarriesIPv6 bool
	// Learned counts the routes taken from the peer.
	Learned int
	// Problem says why the session is down, or why routes are held back from it.
	Problem string
}

// Peers returns the state of each session, in the configured order. It never
// waits for another method.
func (s *Embedded) Peers() []PeerStatus { return slices.Clone(*s.status.Load()) }

// Report implements Speaker.
func (s *Embedded) Report(state.Health) Report {
	r := Report{Speaker: status.Speaker{Kind: string(config.SpeakerGoBGP)}}
	var established bool
	var carried bgp.PerFamily[bool]
	for _, p := range s.Peers() {
		r.Peers = append(r.Peers, status.Peer{Name: p.Name, State: p.State, BFD: p.BFD, Sent: p.Advertised, Learned: p.Learned, Problem: p.Problem})
		established, carried.V4, carried.V6 = established || p.Established, carried.V4 || p.CarriesIPv4, carried.V6 || p.CarriesIPv6
	}
	r.Unsent = func(p state.VPNPrefix) string {
		switch {
		case *carried.Of(p.Prefix.Addr()):
			return ""
		case established:
			return "no BGP session carries its family"
		}
		return "no BGP session is established"
	}
	return r
}

// Trace implements Speaker.
func (s *Embedded) Trace(ctx context.Context, host Tracer, q state.TraceQuery) (state.Trace, error) {
	trace, err := host.Trace(ctx, q)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.sessions {
		trace.Peers = append(trace.Peers, state.PeerTrace{Name: c.peer.Name, State: c.state(), Sent: c.sent(q.Prefix)})
	}
	return trace, err
}

// publish chooses among the learned routes, and tells of whatever is new.
func (s *Embedded) publish() {
	rerouted := s.choose()
	now := make([]PeerStatus, len(s.sessions))
	for i, c := range s.sessions {
		if now[i] = c.status(); s.observed && !s.closed {
			now[i].Problem = c.problem(s.identity())
		}
		c.logChange(s.log, now[i])
	}
	if before := s.status.Swap(&now); before != nil && (rerouted || !slices.EqualFunc(*before, now, sameButCount)) && s.changed != nil {
		s.changed()
	}
}

func sameButCount(a, b PeerStatus) bool {
	a.Advertised = b.Advertised
	return a == b
}

func (c *session) state() string {
	switch {
	case c.established() != nil:
		return status.Established
	case c.conn != nil:
		return "openconfirm"
	case len(c.links) > 0:
		return "active"
	}
	return "idle"
}

func (c *session) status() PeerStatus {
	st := PeerStatus{
		Name: c.peer.Name, Address: cmp.Or(c.peer.Address.Addr(), c.found), Interface: c.peer.Interface,
		Learned: len(c.learned.all()), State: c.state(),
	}
	if c.peer.BFD != (config.BFD{}) {
		best := bfd.Down
		for _, l := range c.links {
			best = max(best, l.bfd)
		}
		st.BFD = best.String()
	}
	conn := c.established()
	if conn == nil {
		return st
	}
	done := conn.progress
	st.Address, st.Established, st.GracefulRestart, st.Advertised = conn.link.to.Addr(), true, conn.Peer.GracefulRestart, done.sent
	if done.offer != nil && done.offer.exposed != nil {
		st.CarriesIPv4, st.CarriesIPv6 = conn.Peer.Accepts.V4 && !done.heldBack.V4, conn.Peer.Accepts.V6 && !done.heldBack.V6
	}
	return st
}

// sent reports whether the present session has carried the prefix.
func (c *session) sent(prefix netip.Prefix) bool {
	conn := c.established()
	if conn == nil || conn.progress.offer == nil {
		return false
	}
	_, sendable := conn.progress.offer.route(prefix)
	return sendable && *conn.Peer.Accepts.Of(prefix.Addr())
}

func (c *session) problem(local identity) string {
	switch conn := c.established(); {
	case conn != nil && conn.progress.heldBack.V4:
		return fmt.Sprintf("IPv4 routes are held back: the device of %s has no IPv4 address to be their next hop, and the peer takes no IPv6 one", conn.link.from)
	case conn != nil && conn.progress.heldBack.V6:
		return fmt.Sprintf("IPv6 routes are held back: the device of %s has no global IPv6 address to be their next hop", conn.link.from)
	case conn != nil && c.shadowed:
		return "a route in its VRF, such as a default one, takes the packets for exposed addresses; remove it, or add a rule before the VRF's"
	case conn != nil:
		return c.unreachableNextHop()
	case c.unlocated != nil:
		return c.unlocated.Error()
	case len(c.places) == 0 && c.peer.Interface != "":
		return fmt.Sprintf("no router advertisement has come from the peer on %s", c.peer.Interface)
	case !local.routerID.IsValid():
		return "no router ID: set bgp_router_id, or wait for an IPv4 address on a host device or towards a peer"
	}
	var faults []string
	for _, l := range c.links {
		if err := cmp.Or(l.blocked, l.fault); os.IsTimeout(err) {
			faults = append(faults, err.Error()+"; the peer is unreachable, or differs in password or TTL")
		} else if err != nil {
			faults = append(faults, err.Error())
		}
	}
	return strings.Join(faults, "; ")
}

// logChange stays quiet while a peer keeps failing in the same way.
func (c *session) logChange(log *slog.Logger, now PeerStatus) {
	peer := []any{"peer", now.Name, "address", now.Address}
	if now.Interface != "" {
		peer = []any{"peer", now.Name, "interface", now.Interface}
	}
	switch {
	case now.Established && !c.logged.Established:
		log.Info("BGP session is up", append(peer, "graceful_restart", now.GracefulRestart)...)
	case !now.Established && c.logged.Established:
		log.Info("BGP session is down", peer...)
	}
	switch up := bfd.Up.String(); {
	case now.BFD == up && c.logged.BFD != up:
		log.Info("BFD session is up", peer...)
	case now.BFD != up && c.logged.BFD == up:
		log.Info("BFD session is down", peer...)
	}
	if now.Problem != "" && now.Problem != c.logged.Problem {
		log.Warn("BGP peer lacks routes", append(peer, "reason", now.Problem)...)
	}
	c.logged = now
}
