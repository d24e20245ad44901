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

// This file reports the state of the sessions, in the status and in the log. A session (session.go) is
// one configured peer, and has a connector for each address at which that peer may be.

// PeerStatus describes the session with one peer.
type PeerStatus struct {
	Name string
	// Address is unset until an unnumbered peer has been discovered on Interface.
	Address   netip.Addr
	Interface state.Device
	// State is the name of the BGP state in lower case, such as "active".
	State       string
	Established bool
	// GracefulRestart is set if both ends have that capability.
	GracefulRestart bool
	// BFD is the state of the BFD session, or empty for a peer without BFD.
	BFD string
	// Advertised counts the routes that the peer holds from the present connection.
	Advertised int
	// CarriesIPv4 and CarriesIPv6 are set once the peer has been sent all routes of that family.
	CarriesIPv4, CarriesIPv6 bool
	// Learned counts the routes that have been imported from the peer.
	Learned int
	// Malformed counts the peer's UPDATE messages whose routes were treated as withdrawn.
	Malformed uint64
	// Problem says why the session is down, or why some routes are not sent or not used.
	Problem string

	// stalledAt is nil unless the peer has stopped reading. It then has the routes that the peer has taken.
	stalledAt *exportSet
	// outOfReach is set while a session goes on although the host has no way to the peer.
	outOfReach bool
}

// holds reports whether the peer has been sent a prefix that the speaker announces, and can use it.
func (p PeerStatus) holds(prefix netip.Prefix) bool {
	carries := bgp.PerFamily[bool]{V4: p.CarriesIPv4, V6: p.CarriesIPv6}
	return *carries.Of(prefix.Addr()) && !p.outOfReach && (p.stalledAt == nil || p.stalledAt.has(prefix))
}

// Peers returns the state of each session, in the configured order. It takes no lock.
func (s *Embedded) Peers() []PeerStatus { return slices.Clone(*s.peerStatus.Load()) }

// Report implements Speaker. A prefix counts as sent once any peer has it.
func (s *Embedded) Report(state.Health) Report {
	report := Report{Speaker: status.Speaker{Kind: string(config.SpeakerGoBGP)}}
	peers := s.Peers()
	for _, peer := range peers {
		report.Peers = append(report.Peers, status.Peer{
			Name:      peer.Name,
			State:     peer.State,
			BFD:       peer.BFD,
			Sent:      peer.Advertised,
			Learned:   peer.Learned,
			Malformed: peer.Malformed,
			Problem:   peer.Problem,
		})
	}
	report.Unsent = func(p state.VPNPrefix) string { return whyUnsent(peers, p.Prefix) }
	return report
}

// whyUnsent returns the reason why none of the peers has a prefix, or "" if one has it.
func whyUnsent(peers []PeerStatus, prefix netip.Prefix) string {
	switch {
	case slices.ContainsFunc(peers, func(p PeerStatus) bool { return p.holds(prefix) }):
		return ""
	case slices.ContainsFunc(peers, func(p PeerStatus) bool { return p.outOfReach }):
		return "the BGP peer is out of reach"
	case slices.ContainsFunc(peers, func(p PeerStatus) bool { return p.stalledAt != nil }):
		return "the BGP peer does not read what it is sent"
	case slices.ContainsFunc(peers, func(p PeerStatus) bool { return p.Established }):
		return "no BGP session carries its family"
	}
	return "no BGP session is established"
}

// Trace implements Speaker.
func (s *Embedded) Trace(ctx context.Context, host Tracer, q state.TraceQuery) (state.Trace, error) {
	trace, err := host.Trace(ctx, q)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sess := range s.sessions {
		trace.Peers = append(trace.Peers, state.PeerTrace{
			Name:  sess.peer.Name,
			State: sess.stateName(),
			Sent:  sess.hasSent(q.Prefix),
		})
	}
	return trace, err
}

// publish updates the best routes and the status of the peers. It logs what has changed, and calls
// Options.Changed.
func (s *Embedded) publish() {
	s.updateRoutes()

	peers := make([]PeerStatus, len(s.sessions))
	for i, sess := range s.sessions {
		peers[i] = sess.status()
		if s.started && !s.closed {
			peers[i].Problem = sess.problem(s.localSettings())
		}
		sess.logChange(s.log, peers[i])
	}

	previous := s.peerStatus.Swap(&peers) // This is nil during New.
	if previous == nil || s.changed == nil {
		return
	}
	if !slices.EqualFunc(*previous, peers, equalExceptCounters) {
		s.changed()
	}
}

func equalExceptCounters(a, b PeerStatus) bool {
	a.Advertised = b.Advertised
	a.Learned = b.Learned
	a.Malformed = b.Malformed
	return a == b
}

// stateName returns the session's state in the terms of RFC 4271. "active" also covers the states Connect
// and OpenSent.
func (sess *session) stateName() string {
	switch {
	case sess.established() != nil:
		return status.Established
	case sess.conn != nil:
		return "openconfirm"
	case len(sess.connectors) > 0:
		return "active"
	}
	return "idle"
}

// status returns all of a PeerStatus but its Problem.
func (sess *session) status() PeerStatus {
	st := PeerStatus{
		Name:      sess.peer.Name,
		Address:   cmp.Or(sess.peer.Address.Addr(), sess.discovered),
		Interface: sess.peer.Interface,
		State:     sess.stateName(),
		Malformed: sess.malformed,
		Learned:   sess.ribIn.count(),
	}
	if hasBFD(sess.peer) {
		best := bfd.Down
		for _, c := range sess.connectors {
			best = max(best, c.bfdState)
		}
		st.BFD = best.String()
	}

	conn := sess.established()
	if conn == nil {
		return st
	}
	sent := conn.sent()
	if conn.delivery.stalled {
		st.stalledAt = cmp.Or(sent.exports, noExports)
	}
	st.Address = conn.connector.remote.Addr()
	st.Established = true
	st.outOfReach = sess.locateErr != nil
	st.GracefulRestart = conn.Peer.GracefulRestart
	st.Advertised = sent.count
	if sent.exports != nil && sent.exports.isComplete() {
		st.CarriesIPv4 = conn.Peer.Accepts.V4 && !sent.heldBack.V4
		st.CarriesIPv6 = conn.Peer.Accepts.V6 && !sent.heldBack.V6
	}
	return st
}

// hasSent reports whether the peer holds a route to a prefix from the present connection.
func (sess *session) hasSent(prefix netip.Prefix) bool {
	conn := sess.established()
	if conn == nil {
		return false
	}
	return cmp.Or(conn.sent().exports, noExports).has(prefix) && *conn.Peer.Accepts.Of(prefix.Addr())
}

// problem returns the text of PeerStatus.Problem.
func (sess *session) problem(settings localSettings) string {
	if conn := sess.established(); conn != nil {
		return sess.routesProblem(conn)
	}
	switch {
	case sess.locateErr != nil:
		return sess.locateErr.Error()
	case len(sess.locations) == 0 && sess.peer.Interface != "":
		return fmt.Sprintf("no router advertisement has come from the peer on %s", sess.peer.Interface)
	case len(sess.locations) == 0:
		return "" // The peer has not been located yet.
	case !settings.routerID.IsValid():
		return "no router ID: set bgp_router_id, or wait for an IPv4 address on a host device or towards a peer"
	}

	var problems []string
	if sess.refusal != nil {
		problems = append(problems, sess.refusal.Error())
	}
	for _, c := range sess.connectors {
		err := cmp.Or(c.socketErr, c.connErr)
		if err == nil {
			continue
		}
		problem := err.Error()
		if os.IsTimeout(err) {
			// The peer's kernel silently drops a segment with the wrong MD5 key or TTL.
			problem += "; the peer is unreachable, or differs in password or TTL"
		}
		problems = append(problems, problem)
	}
	return strings.Join(problems, "; ")
}

// routesProblem says what is wrong with the routes of an established session, or returns "".
func (sess *session) routesProblem(conn *connection) string {
	local := conn.connector.local
	switch {
	case sess.locateErr != nil:
		return sess.locateErr.Error()
	case conn.delivery.stalled:
		return "the peer does not read what it is sent"
	case conn.advertised.heldBack.V4:
		return fmt.Sprintf("IPv4 routes are held back: the device of %s has no IPv4 address to be their next hop, "+
			"and the peer takes no IPv6 one", local)
	case conn.advertised.heldBack.V6:
		return fmt.Sprintf("IPv6 routes are held back: the device of %s has no global IPv6 address "+
			"to be their next hop", local)
	case sess.vrfShadowsExposed:
		return "a route in its VRF, such as a default one, takes the packets for exposed addresses; " +
			"remove it, or add a rule before the VRF's"
	}
	return sess.importProblem()
}

// logChange logs how a session's status differs from the last one. So a peer that keeps failing in the
// same way is logged only once.
func (sess *session) logChange(log *slog.Logger, now PeerStatus) {
	before := sess.logged
	sess.logged = now

	peer := []any{"peer", now.Name, "address", now.Address}
	if now.Interface != "" {
		peer = []any{"peer", now.Name, "interface", now.Interface}
	}

	switch {
	case now.Established && !before.Established:
		log.Info("BGP session is up", append(peer, "graceful_restart", now.GracefulRestart)...)
	case !now.Established && before.Established:
		log.Info("BGP session is down", peer...)
	}

	up := bfd.Up.String()
	switch {
	case now.BFD == up && before.BFD != up:
		log.Info("BFD session is up", peer...)
	case now.BFD != up && before.BFD == up:
		log.Info("BFD session is down", peer...)
	}

	if now.Problem != "" && now.Problem != before.Problem {
		log.Warn("BGP peer lacks routes", append(peer, "reason", now.Problem)...)
	}
}
