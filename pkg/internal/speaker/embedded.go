package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/internal/task"
	"ovn-bgp-agent/internal/wake"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/status"
)

// Options configures the Embedded speaker.
type Options struct {
	AS uint32
	// RouterID, if unset, is this host's address towards its first IPv4 peer.
	RouterID netip.Addr
	Peers    []config.Peer
	// RestartTime is how long peers keep our routes without a session. Zero
	// turns graceful restart off.
	RestartTime time.Duration
	Log         *slog.Logger
	// Changed, if set, is called whenever Peers or Need has a new answer, the
	// count of advertised routes aside. It must not block, and may call no method
	// but Peers.
	Changed func()
}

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

// ErrClosed is returned by a speaker that has been closed.
var ErrClosed = errors.New("the BGP speaker is closed")

// Embedded is the Speaker that holds the sessions itself, with GoBGP, and chooses
// among the routes that its peers offer. It only dials out, and needs no privilege.
// Its methods are safe for concurrent use.
//
// With graceful restart, the peers keep the routes while the agent is stopped
// or dead, up to the restart time. They drop those that the next run's first
// Announce lacks. Likewise, learned routes stay until their peer has had its say.
type Embedded struct {
	log     *slog.Logger
	changed func()
	wake    wake.Signal
	stop    func()
	status  atomic.Pointer[[]PeerStatus]

	mu       sync.Mutex
	closed   bool
	local    identity
	derived  netip.Addr // The router ID, once found, when none is configured.
	sessions []*session
	// want is nil until the first Announce.
	want routes
	// inherited is what remains in use of the last run's learned routes. It is
	// not known until Need has set observed.
	inherited map[netip.Prefix][]state.Hop
	observed  bool
	// chosen is sorted by prefix, and may be outdated for those in undecided.
	chosen    []state.LearnedRoute
	undecided []netip.Prefix
}

// identity is what this end says of itself in an OPEN message.
type identity struct {
	as          uint32
	routerID    netip.Addr
	restartTime time.Duration
}

// patience is how long learned routes wait for a peer after an interruption of
// our own making. Even without graceful restart they may be the way to OVN.
func (id identity) patience() time.Duration { return cmp.Or(id.restartTime, 2*time.Minute) }

// routes maps each prefix to its next hop.
type routes map[netip.Prefix]netip.Addr

// New returns a speaker that stays silent until the first Announce: a session
// that came up sooner would tell the peers that this host has no routes.
func New(opts Options) (*Embedded, error) {
	s := &Embedded{
		log:     cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		changed: opts.Changed,
		wake:    wake.New(),
	}
	if err := s.Reconfigure(opts); err != nil {
		return nil, err
	}
	s.stop = task.Start(s.supervise)
	return s, nil
}

// Announce makes the given routes the whole set, and sends only the difference.
// A bad route is reported and costs only itself. A peer that is down is no
// error: it gets the set when it is back.
func (s *Embedded) Announce(ctx context.Context, list []Route) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var errs []error
	want := make(routes, len(list))
	for _, r := range list {
		if !r.Prefix.IsValid() || r.NextHop.IsValid() && r.NextHop.Is4() != r.Prefix.Addr().Is4() {
			errs = append(errs, fmt.Errorf("announce %s via %s: not a prefix with a next hop of its family", r.Prefix, r.NextHop))
			continue
		}
		want[r.Prefix.Masked()] = r.NextHop
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	if s.want == nil {
		s.locate()
		s.wake.Send()
		patience := s.local.patience()
		for _, c := range s.sessions {
			c.learned.interrupt(time.Now(), perFamily[time.Duration]{patience, patience})
		}
	}
	if s.want == nil || !maps.Equal(s.want, want) {
		s.want = want
		for _, c := range s.sessions {
			c.current = false
		}
	}
	return errors.Join(append(errs, s.converge(ctx))...)
}

// Withdraw implements Speaker. It fails if a session still has a route that was to go.
func (s *Embedded) Withdraw(ctx context.Context, keep []Route) error {
	kept := make(map[netip.Prefix]bool, len(keep))
	for _, r := range keep {
		kept[r.Prefix.Masked()] = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := len(s.want)
	maps.DeleteFunc(s.want, func(prefix netip.Prefix, _ netip.Addr) bool { return !kept[prefix] })
	var errs []error
	for _, c := range s.sessions {
		c.current = c.current && len(s.want) == wanted
		errs = append(errs, c.unload(ctx, func(prefix netip.Prefix) bool { return !kept[prefix] }))
	}
	return errors.Join(errs...)
}

// Report implements Speaker.
func (s *Embedded) Report(state.Health) Report {
	r := Report{Speaker: status.Speaker{Kind: string(config.SpeakerGoBGP)}}
	var established bool
	var carried perFamily[bool]
	for _, p := range s.Peers() {
		r.Peers = append(r.Peers, status.Peer{Name: p.Name, State: p.State, Sent: p.Advertised, Learned: p.Learned, Problem: p.Problem})
		established, carried.v4, carried.v6 = established || p.Established, carried.v4 || p.CarriesIPv4, carried.v6 || p.CarriesIPv6
	}
	r.Unsent = func(p state.VPNPrefix) string {
		switch {
		case *carried.of(p.Prefix.Addr()):
			return ""
		case established:
			return "no BGP session carries its family"
		}
		return "no BGP session is established"
	}
	return r
}

// Peers returns the state of each session, in the configured order. It never
// waits for another method.
func (s *Embedded) Peers() []PeerStatus { return slices.Clone(*s.status.Load()) }

// Trace implements Speaker.
func (s *Embedded) Trace(ctx context.Context, host Tracer, q state.TraceQuery) (state.Trace, error) {
	trace, err := host.Trace(ctx, q)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.sessions {
		trace.Peers = append(trace.Peers, state.PeerTrace{Name: c.peer.Name, State: c.status(false).State, Sent: c.sent(q.Prefix)})
	}
	return trace, err
}

// Reconfigure applies new settings; Log and Changed stay as they were. Sessions
// whose settings are the same go on undisturbed, and a removed peer is told to
// drop our routes. After an error nothing has changed.
func (s *Embedded) Reconfigure(opts Options) error {
	if err := opts.check(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	local := identity{opts.AS, opts.RouterID, opts.RestartTime}
	old := s.sessions
	s.sessions = nil
	for _, peer := range opts.Peers {
		i := slices.IndexFunc(old, func(c *session) bool { return local.as == s.local.as && sameNeighbour(c.peer, peer) })
		if i < 0 {
			s.sessions = append(s.sessions, &session{peer: peer})
			continue
		}
		kept := old[i]
		old = slices.Delete(old, i, i+1)
		if local != s.local || !sameSession(kept.peer, peer) {
			s.warnOf(kept.suspend(local.patience()))
		}
		kept.adopt(peer)
		s.sessions = append(s.sessions, kept)
	}
	for _, gone := range old {
		s.warnOf(gone.end())
		s.undecided = slices.AppendSeq(append(s.undecided, gone.learned.changed...), maps.Keys(gone.learned.all()))
	}
	s.local = local
	s.publish()
	s.wake.Send()
	return nil
}

// sameNeighbour reports whether the peer would take two sessions for the same.
func sameNeighbour(a, b config.Peer) bool {
	return a.Address == b.Address && a.Interface == b.Interface && a.RemoteAS == b.RemoteAS && a.LocalAddress == b.LocalAddress
}

func sameSession(a, b config.Peer) bool {
	return a.Password == b.Password && a.TTLSecurity == b.TTLSecurity && a.HoldTime == b.HoldTime && a.KeepaliveTime == b.KeepaliveTime
}

func (o Options) check() error {
	const maxRestartTime = 4095 * time.Second
	switch {
	case o.AS == 0:
		return errors.New("the BGP speaker needs an AS number")
	case o.RestartTime < 0 || o.RestartTime > maxRestartTime:
		return fmt.Errorf("graceful restart time %v is not between 0 and %v", o.RestartTime, maxRestartTime)
	case o.RouterID.IsValid() && !o.RouterID.Is4():
		return fmt.Errorf("router ID %s is not an IPv4 address", o.RouterID)
	case !o.RouterID.IsValid() && !slices.ContainsFunc(o.Peers, overIPv4):
		return errors.New("the BGP speaker needs a router ID when no peer has an IPv4 address")
	}
	for i, p := range o.Peers {
		taken := slices.ContainsFunc(o.Peers[:i], func(q config.Peer) bool { return p.Address == q.Address && p.Interface == q.Interface })
		if !p.Address.IsValid() && p.Interface == "" || p.Address.Port() == 0 || p.RemoteAS == 0 || taken {
			return fmt.Errorf("peer %s needs an interface or an address and port of its own, and an AS number", p.Name)
		}
	}
	return nil
}

func overIPv4(p config.Peer) bool { return p.Address.Addr().Is4() }

// Close ends the sessions as a crash would, without a word, so that the peers
// keep the routes. It may be called again.
func (s *Embedded) Close() error {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	var errs []error
	for _, c := range s.sessions {
		errs = append(errs, c.suspend(s.local.patience()))
	}
	s.publish()
	return errors.Join(errs...)
}

func (s *Embedded) warnOf(err error) {
	if err != nil {
		s.log.Warn("BGP speaker fault", "error", err)
	}
}

// supervise follows the sessions and the host's addresses.
func (s *Embedded) supervise(ctx context.Context) {
	const unsettled, settled = 500 * time.Millisecond, 5 * time.Second
	var tick <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-tick:
		}
		s.mu.Lock()
		if s.want != nil {
			s.locate()
			_ = s.converge(ctx) // A failure shows in the peer's status, and is retried.
			pause := settled
			if slices.ContainsFunc(s.sessions, func(c *session) bool { return !c.seen.synced || c.learned.awaited != perFamily[time.Time]{} }) {
				pause = unsettled
			}
			tick = time.After(pause)
		}
		s.mu.Unlock()
	}
}

// locate finds this host's addresses towards each peer. Where it cannot, the
// last answer stands.
func (s *Embedded) locate() {
	for _, c := range s.sessions {
		at, err := findPlace(c.peer)
		if c.unlocated = err; err != nil {
			continue
		}
		if at != c.place && c.router != nil {
			c.router.inbox.filter(c.peer.Import) // Their next hops depend on the place.
		}
		c.place, c.current = at, c.current && at == c.place
		if !s.derived.IsValid() && overIPv4(c.peer) {
			s.derived = at.self.v4
		}
	}
}

func (s *Embedded) converge(ctx context.Context) error {
	local := s.local
	local.routerID = cmp.Or(local.routerID, s.derived)
	var errs []error
	for _, c := range s.sessions {
		if c.failure = c.converge(ctx, local, s.want, s.log, s.wake.Send); c.failure != nil {
			errs = append(errs, fmt.Errorf("peer %s: %w", c.peer.Name, c.failure))
		}
		c.learned.expire(time.Now())
	}
	s.publish()
	return errors.Join(errs...)
}

func (s *Embedded) publish() {
	now := make([]PeerStatus, len(s.sessions))
	for i, c := range s.sessions {
		now[i] = c.status(s.want != nil && !s.closed)
		c.logChange(s.log, now[i])
	}
	rerouted := s.choose()
	if before := s.status.Swap(&now); before != nil && (rerouted || !slices.EqualFunc(*before, now, sameButCount)) && s.changed != nil {
		s.changed()
	}
}

func sameButCount(a, b PeerStatus) bool {
	a.Advertised = b.Advertised
	return a == b
}
