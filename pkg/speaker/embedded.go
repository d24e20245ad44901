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
	"ovn-bgp-agent/pkg/speaker/bfd"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/speaker/socket"
	"ovn-bgp-agent/pkg/task"
)

// ErrClosed is returned by a speaker that has been closed.
var ErrClosed = errors.New("the BGP speaker is closed")

// Embedded is the Speaker that holds the BGP sessions itself, and chooses among the routes that its
// peers announce. It needs no privilege, except to listen on a port below 1024. Its methods are safe
// for concurrent use, and only Close waits for a peer.
//
// With graceful restart (RFC 4724), the peers keep our routes while the agent is stopped or dead, for
// the restart time at most. They then drop the routes that the next process's first Announce lacks. In
// the same way, a learned route stays in the kernel until its peer has sent its end-of-RIB marker.
type Embedded struct {
	log     *slog.Logger
	changed func()
	// wake has the supervise goroutine run another round.
	wake            task.Signal
	stopSupervising func()
	// wakeInstaller tells Install that there may be work. routeWrites and routeFaults say how that has gone.
	wakeInstaller task.Signal
	routeWrites   atomic.Uint64
	routeFaults   atomic.Pointer[[]state.Fault]
	// peerStatus is replaced as a whole, so that Peers needs no lock.
	peerStatus atomic.Pointer[[]PeerStatus]
	listeners  socket.Listeners
	bfd        bfd.Sessions
	host       hostWatcher

	// mu guards the fields below, and the sessions with their connectors and connections. The unexported
	// methods of Embedded and of session expect it to be held, unless they say otherwise.
	mu   sync.Mutex
	opts Options
	// started is set by the first call of Peering, which brings the first knowledge of the host.
	started bool
	closed  bool
	// derivedRouterID is used when no router ID is configured. Once found, it does not change.
	derivedRouterID netip.Addr

	sessions []*session
	// stopping has the done channels of the connectors that were told to stop, and may not have ended.
	stopping []chan struct{}
	// connectDeadline is when the sessions are opened even if Announce has not been called.
	connectDeadline time.Time
	// inheritDeadline is when the last of the previous process's learned routes go.
	inheritDeadline time.Time
	// lastLocated is when locatePeers last ran.
	lastLocated time.Time

	// addresses has the addresses of all devices of the host.
	addresses []state.Address
	// hostRoutes has the routes to the addresses of Options.HostDevices.
	hostRoutes routeSet
	// exposed has the routes of the last Announce. It is nil until the first one.
	exposed routeSet
	// sample is an exposed prefix that stands for all in the check of the VRFs.
	sample netip.Prefix

	// view and providerBridges are what the next hops are judged by, and refused has the hops that the kernel
	// has not taken. nextHopsStale is set when any of the three has changed.
	view            hostView
	providerBridges []state.Device
	refused         map[familyHop]refusal
	nextHopsStale   bool
	// mayRetryRefused is set when the refused hops deserve another try.
	mayRetryRefused bool

	inherited inheritance
	// dirty has the prefixes whose route in the kernel may be out of date.
	dirty dirtySet
	// sources has the preferred source addresses of the learned routes.
	sources bgp.PerFamily[netip.Addr]
	// servers has the addresses of the databases.
	servers []netip.Addr
	// drift is the latest state.Observed.LearnedDrift.
	drift int64
	// lostAddress is set when an address has gone, with which the kernel may have removed learned routes. A pass
	// would report that as drift, but only after a delay.
	lostAddress bool
}

// New returns an embedded speaker. It does nothing before the first call of Peering.
func New(opts Options) (*Embedded, error) {
	s := &Embedded{
		log:     cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		changed: opts.Changed,
		wake:    task.NewSignal(),

		wakeInstaller: task.NewSignal(),
	}
	if err := s.Reconfigure(opts); err != nil {
		return nil, err
	}
	s.stopSupervising = task.Start(s.supervise)
	return s, nil
}

// Peering implements Speaker. It takes the host's addresses and those of the unnumbered peers from seen.
func (s *Embedded) Peering(seen state.Observed) state.Peering {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started {
		s.start()
	}
	if !slices.Equal(s.addresses, seen.Underlay.Addresses) {
		s.addresses = seen.Underlay.Addresses
		s.updateHostRoutes()
	}

	var unnumbered []state.Device
	for _, sess := range s.sessions {
		if sess.peer.Interface != "" {
			unnumbered = append(unnumbered, sess.peer.Interface)
		}
		s.setDiscovered(sess, seen.Routers[sess.peer.Interface])
	}

	s.observeForRoutes(seen)
	s.publish()
	return state.Peering{KeepRoutes: true, Unnumbered: unnumbered}
}

// start waits for each peer as after an interruption of its session. Meanwhile the learned routes of the
// previous process stay in use.
func (s *Embedded) start() {
	now := time.Now()
	s.started = true
	s.connectDeadline = now.Add(firstAnnounceTimeout)
	staleTime := s.localSettings().ownStaleTime()
	s.inheritDeadline = now.Add(staleTime.V4)
	for _, sess := range s.sessions {
		sess.ribIn.markStale(now, staleTime)
	}
	s.locateSoon()
}

// Announce makes the given routes the whole set that is announced. Only the difference is sent.
//
// An invalid route is left out and reported, and the others are announced. A peer that is down is no
// error: it is sent the set when it is back.
func (s *Embedded) Announce(ctx context.Context, routes []Route) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var errs []error
	exposed := make(routeSet, len(routes))
	for _, r := range routes {
		if err := r.check(); err != nil {
			errs = append(errs, err)
			continue
		}
		exposed[r.Prefix.Masked()] = route{nextHop: r.NextHop, attributes: r.Attributes}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	if s.exposed == nil || !maps.Equal(s.exposed, exposed) {
		s.exposed = exposed
		s.wakeSenders()
		s.wake.Send() // The first Announce opens the sessions.
	}
	return errors.Join(errs...)
}

func (r Route) check() error {
	familiesDiffer := r.NextHop.IsValid() && r.NextHop.Is4() != r.Prefix.Addr().Is4()
	if !r.Prefix.IsValid() || familiesDiffer {
		return fmt.Errorf("announce %s via %s: not a prefix with a next hop of its family", r.Prefix, r.NextHop)
	}
	return nil
}

// Withdraw implements Speaker. A route that is kept stays as it was announced.
func (s *Embedded) Withdraw(keep []Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := make(routeSet, len(keep))
	for _, r := range keep {
		prefix := r.Prefix.Masked()
		if old, announced := s.exposed[prefix]; announced {
			kept[prefix] = old
		}
	}
	if len(kept) < len(s.exposed) {
		s.exposed = kept
		s.wakeSenders()
	}
}

// wakeSenders has the sender of each established connection bring its peer up to date.
func (s *Embedded) wakeSenders() {
	for _, sess := range s.sessions {
		if conn := sess.established(); conn != nil {
			conn.wakeSender.Send()
		}
	}
}

// Close ends the sessions in such a way that the peers keep our routes. It may be called again.
func (s *Embedded) Close() error {
	s.stopSupervising()

	s.mu.Lock()
	s.closed = true
	for _, sess := range s.sessions {
		s.suspend(sess)
	}
	s.publish()
	stopping := s.stillStopping()
	s.mu.Unlock()

	for _, done := range stopping {
		<-done
	}
	return nil
}
