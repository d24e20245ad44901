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
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/speaker/socket"
	"ovn-bgp-agent/pkg/task"
)

// Options configures the Embedded speaker.
type Options struct {
	AS uint32
	// RouterID, if unset, is an IPv4 address of the host devices, or else this host's
	// address towards its first IPv4 peer.
	RouterID netip.Addr
	Peers    []config.Peer
	// RestartTime is how long peers keep our routes without a session. Zero
	// turns graceful restart off.
	RestartTime time.Duration
	// ListenPort is zero if the speaker only dials.
	ListenPort uint16
	// HostDevices are those whose global addresses are announced from the start.
	HostDevices []state.Device
	RouteSource config.RouteSource
	Log         *slog.Logger
	// Changed, if set, is called whenever Peers or Need has a new answer, the
	// count of advertised routes aside. It must not block, and may call no method
	// but Peers.
	Changed func()
}

// ErrClosed is returned by a speaker that has been closed.
var ErrClosed = errors.New("the BGP speaker is closed")

// Embedded is the Speaker that holds the sessions itself, and chooses among the
// routes that its peers offer. It needs no privilege but that of a low ListenPort.
// Its methods are safe for concurrent use, and none waits for a peer but Close.
//
// With graceful restart, the peers keep the routes while the agent is stopped
// or dead, up to the restart time. They drop those that the next run's first
// Announce lacks. Likewise, learned routes stay until their peer has had its say.
type Embedded struct {
	log       *slog.Logger
	changed   func()
	wake      task.Signal
	stop      func()
	status    atomic.Pointer[[]PeerStatus]
	listeners socket.Listeners
	bfd       bfd.Sessions

	mu       sync.Mutex
	closed   bool
	opts     Options
	derived  netip.Addr // The router ID, once found, when none is configured.
	sessions []*session
	// stopping has a channel for each stopped link, which is closed when that has ended.
	stopping []chan struct{}
	// opening is when the sessions open at the latest, and located when the peers were
	// last looked for.
	opening, located time.Time
	// addresses are the host's, and own those of them that are announced.
	addresses []state.Address
	own       routes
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

// identity is what all sessions have in common at this end.
type identity struct {
	as          uint32
	routerID    netip.Addr
	restartTime time.Duration
	listenPort  uint16
}

func (s *Embedded) identity() identity {
	return identity{s.opts.AS, cmp.Or(s.opts.RouterID, s.derived), s.opts.RestartTime, s.opts.ListenPort}
}

// patience is how long learned routes wait for a peer after an interruption of
// our own making. Even without graceful restart they may be the way to OVN.
func (s *Embedded) patience() bgp.PerFamily[time.Duration] {
	d := cmp.Or(s.opts.RestartTime, 2*time.Minute)
	return bgp.PerFamily[time.Duration]{V4: d, V6: d}
}

// New returns a speaker that does nothing before the first Need.
func New(opts Options) (*Embedded, error) {
	s := &Embedded{
		log:     cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		changed: opts.Changed,
		wake:    task.NewSignal(),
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
		want[r.Prefix.Masked()] = route{r.NextHop, r.Attributes}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	if s.want == nil || !maps.Equal(s.want, want) {
		s.want = want
		s.offerAnew()
		s.wake.Send()
	}
	return errors.Join(errs...)
}

// Withdraw implements Speaker.
func (s *Embedded) Withdraw(keep []Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := make(routes, len(keep))
	for _, r := range keep {
		if old, announced := s.want[r.Prefix.Masked()]; announced {
			kept[r.Prefix.Masked()] = old
		}
	}
	if len(kept) < len(s.want) {
		s.want = kept
		s.offerAnew()
	}
}

// offerAnew has each sender look at what its peer is to hold.
func (s *Embedded) offerAnew() {
	for _, c := range s.sessions {
		if conn := c.established(); conn != nil {
			conn.work.Send()
		}
	}
}

func (s *Embedded) offerTo(conn *connection) *offer {
	c := conn.link.session
	return &offer{own: s.own, exposed: s.want, self: c.nextHops(conn), tags: c.tags()}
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
	was, old := s.identity(), s.sessions
	s.opts, s.sessions = opts, nil
	for _, peer := range opts.Peers {
		i := slices.IndexFunc(old, func(c *session) bool { return opts.AS == was.as && sameNeighbour(c.peer, peer) })
		if i < 0 {
			s.sessions = append(s.sessions, &session{peer: peer})
			continue
		}
		kept := old[i]
		old = slices.Delete(old, i, i+1)
		if same := sameConnection(kept.peer, peer); !kept.adopt(peer) || !same || was != s.identity() {
			s.suspend(kept)
		}
		s.sessions = append(s.sessions, kept)
	}
	for _, gone := range old {
		s.stopLinks(gone, bgp.Deconfigured, func(*link) bool { return true })
		s.undecided = slices.AppendSeq(append(s.undecided, gone.learned.changed...), maps.Keys(gone.learned.all()))
	}
	s.followAddresses()
	s.publish()
	return nil
}

// sameNeighbour reports whether the peer would take two sessions for the same.
func sameNeighbour(a, b config.Peer) bool {
	sameAS := a.RemoteAS == b.RemoteAS || a.RemoteAS == 0 || b.RemoteAS == 0
	return a.Address == b.Address && a.Interface == b.Interface && a.VRF == b.VRF && a.LocalAddress == b.LocalAddress && sameAS
}

func sameConnection(a, b config.Peer) bool {
	return a.RemoteAS == b.RemoteAS && a.Password == b.Password && a.TTLSecurity == b.TTLSecurity && a.Multihop == b.Multihop &&
		a.Passive == b.Passive && a.HoldTime == b.HoldTime && a.KeepaliveTime == b.KeepaliveTime && a.BFD == b.BFD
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
	case !o.RouterID.IsValid() && len(o.HostDevices) == 0 && !slices.ContainsFunc(o.Peers, overIPv4):
		return errors.New("the BGP speaker needs a router ID when no peer has an IPv4 address")
	}
	for i, p := range o.Peers {
		taken := slices.ContainsFunc(o.Peers[:i], func(q config.Peer) bool {
			return p.Address == q.Address && p.Interface == q.Interface && p.VRF == q.VRF
		})
		if !p.Address.IsValid() && p.Interface == "" || p.Address.Port() == 0 || taken {
			return fmt.Errorf("peer %s needs an interface or an address and port of its own", p.Name)
		}
	}
	return nil
}

func overIPv4(p config.Peer) bool { return p.Address.Addr().Is4() }

// Close ends the sessions so that the peers keep the routes. It may be called again.
func (s *Embedded) Close() error {
	s.stop()
	s.mu.Lock()
	s.closed = true
	for _, c := range s.sessions {
		s.suspend(c)
	}
	s.publish()
	ending := s.stillStopping()
	s.mu.Unlock()
	for _, done := range ending {
		<-done
	}
	return nil
}
