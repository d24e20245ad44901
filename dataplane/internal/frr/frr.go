// Package frr keeps the agent's lines in FRR's running configuration, and checks
// that FRR passes the announcements on. It never saves the configuration, and
// never touches peers or filters: those are the operator's.
package frr

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

const (
	// settle gives FRR time to learn of an announcement before it is asked, and
	// turns a burst of them into one question.
	settle = 500 * time.Millisecond
	// firstRetry doubles, up to the interval, while something is amiss.
	firstRetry = 200 * time.Millisecond
	// patience is how long a prefix may be absent from the RIB before it counts
	// as missed by zebra.
	patience = 10 * time.Second
)

// Want is the work of a Keeper.
type Want struct {
	Config   state.FRR
	Interval time.Duration
	// Trace asks for Announced to be followed to the peers. It is sorted.
	Trace     bool
	Announced []netip.Prefix
	// Tunnelled holds what is announced in the VNIs of EVPN. It is always followed.
	EVPN      EVPN
	Tunnelled []Scoped
}

func (w Want) sameLines(other Want) bool {
	return reflect.DeepEqual(w.Config, other.Config) && reflect.DeepEqual(w.EVPN, other.EVPN)
}

// Keeper works in a goroutine of its own, so that a vtysh that hangs holds up
// nothing else.
type Keeper struct {
	log     *slog.Logger
	changed func()
	// now and soon wake the goroutine.
	now, soon chan struct{}

	// checking is held from the reading of want to the end of its check.
	checking sync.Mutex

	mu     sync.Mutex
	want   Want
	status state.FRRStatus
	// absent holds since when each prefix has been missing from the RIB.
	absent map[Scoped]time.Time
}

// New returns a Keeper that calls changed when its status has changed or it has
// found a missed prefix.
func New(log *slog.Logger, changed func()) *Keeper {
	return &Keeper{log: log, changed: changed, now: make(chan struct{}, 1), soon: make(chan struct{}, 1)}
}

func wake(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Set replaces the work, keeps its slices, and returns at once.
func (k *Keeper) Set(want Want) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case !want.sameLines(k.want):
		k.status.Checked = false
		wake(k.now)
	case want.Interval != k.want.Interval || want.Trace != k.want.Trace ||
		want.Trace && !slices.Equal(want.Announced, k.want.Announced) || !slices.Equal(want.Tunnelled, k.want.Tunnelled):
		wake(k.soon)
	}
	k.want = want
}

// Amend is Set for a change of a few announced prefixes.
func (k *Keeper) Amend(old, now []netip.Prefix) {
	if slices.Equal(old, now) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.want.Announced = slices.DeleteFunc(k.want.Announced, func(p netip.Prefix) bool { return slices.Contains(old, p) })
	for _, p := range now {
		at, _ := slices.BinarySearchFunc(k.want.Announced, p, netip.Prefix.Compare)
		k.want.Announced = slices.Insert(k.want.Announced, at, p)
	}
	if k.want.Trace {
		wake(k.soon)
	}
}

// Status returns what the last check found. The caller must not modify it.
func (k *Keeper) Status() state.FRRStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.status
}

// Overdue reports whether Missed would return anything.
func (k *Keeper) Overdue() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.overdue()
}

func (k *Keeper) overdue() bool {
	for _, since := range k.absent {
		if time.Since(since) > patience {
			return true
		}
	}
	return false
}

// Missed returns the prefixes that FRR should have picked up long ago. Each is
// returned once, until it has been absent for as long again.
func (k *Keeper) Missed() map[Scoped]bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	missed := map[Scoped]bool{}
	for p, since := range k.absent {
		if time.Since(since) > patience {
			missed[p] = true
			delete(k.absent, p)
		}
	}
	return missed
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	watch := sync.OnceFunc(func() { wg.Go(func() { watchDaemon(ctx, func() { wake(k.now) }) }) })
	var next <-chan time.Time
	retry, settling := firstRetry, false
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.soon:
			if retry = firstRetry; !settling {
				next, settling = time.After(settle), true
			}
			continue
		case <-k.now:
			retry = firstRetry
		case <-next:
		}
		k.checking.Lock()
		k.mu.Lock()
		want := k.want
		want.Announced = slices.Clone(want.Announced) // Amend changes it in place.
		k.mu.Unlock()
		if next, settling = nil, false; want.Config.AS == 0 && !want.EVPN.claimed {
			k.checking.Unlock()
			continue
		}
		watch()
		well := k.check(ctx, want)
		k.checking.Unlock()
		if well {
			next, retry = time.After(want.Interval), firstRetry
		} else {
			// Not only a restart of bgpd, which is watched, can mend things.
			const lastRetry = 5 * time.Second
			next, retry = time.After(min(retry, want.Interval)), min(2*retry, lastRetry)
		}
	}
}

// check configures and asks FRR, and reports whether all is well.
func (k *Keeper) check(ctx context.Context, want Want) bool {
	status := state.FRRStatus{Checked: true, Writes: k.Status().Writes}
	keep := k.keepLeak
	if want.EVPN.claimed {
		keep = k.keepEVPN
	}
	stages, err := keep(ctx, want, &status)
	if ctx.Err() != nil {
		return false
	}
	well := err == nil
	if err != nil {
		status.Error = err.Error()
	}

	k.mu.Lock()
	absent := map[Scoped]time.Time{}
	for p, stage := range stages {
		well = well && stage == state.Sent
		if stage == state.NotInRIB {
			if absent[p] = k.absent[p]; absent[p].IsZero() {
				absent[p] = time.Now()
			}
		}
	}
	status.Checked = want.sameLines(k.want)
	news := !reflect.DeepEqual(status, k.status)
	k.status, k.absent = status, absent
	overdue := k.overdue()
	k.mu.Unlock()

	if news || overdue {
		k.changed()
	}
	return well
}

func (k *Keeper) keepLeak(ctx context.Context, want Want, status *state.FRRStatus) (map[Scoped]state.Advertised, error) {
	wrote, err := k.configure(ctx, want.Config)
	if wrote {
		status.Writes++
	}
	if err == nil && want.Trace {
		status.Advertised, status.Peers, err = trace(ctx, want.Config.Leak.VRF, want.Announced)
	}
	stages := make(map[Scoped]state.Advertised, len(status.Advertised))
	for p, stage := range status.Advertised {
		stages[Scoped{Prefix: p}] = stage
	}
	return stages, err
}

func (k *Keeper) keepEVPN(ctx context.Context, want Want, status *state.FRRStatus) (stages map[Scoped]state.Advertised, err error) {
	sent, err := want.EVPN.Sync(ctx)
	if len(sent) > 0 {
		status.Writes++
	}
	if err != nil {
		return nil, err
	}
	if len(sent) > 0 {
		k.log.Info("configured FRR", "lines", len(sent))
	}
	stages, status.Peers, err = traceEVPN(ctx, want.Tunnelled)
	status.Advertised = leastAdvanced(stages)
	return stages, err
}

// missingLeak returns the lines of a leak that the running configuration lacks.
func missingLeak(ctx context.Context, want state.FRR) ([]line, error) {
	running, err := runningConfig(ctx)
	if err != nil {
		return nil, err
	}
	if err := running.checkAS(want.AS); err != nil {
		return nil, err
	}
	routerID := want.RouterID
	if !routerID.IsValid() {
		if routerID, err = defaultRouterID(ctx); err != nil {
			return nil, err
		}
	}
	return running.missing(render(want, routerID)), nil
}

// configure adds what is missing and reads it back, because vtysh can lose a
// line without saying so.
func (k *Keeper) configure(ctx context.Context, want state.FRR) (wrote bool, err error) {
	lines, err := missingLeak(ctx, want)
	if err != nil || len(lines) == 0 {
		return false, err
	}
	if err := configure(ctx, lines); err != nil {
		return true, fmt.Errorf("configure FRR: %w", err)
	}
	running, err := runningConfig(ctx)
	if err != nil {
		return true, err
	}
	if lost := running.missing(lines); len(lost) > 0 {
		return true, fmt.Errorf("FRR did not take the line %q", lost[0])
	}
	k.log.Info("configured FRR", "lines", len(lines))
	return true, nil
}
