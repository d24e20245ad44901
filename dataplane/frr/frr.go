// Package frr keeps the agent's lines in FRR's running configuration, and checks
// that FRR passes the announcements on. It never saves the configuration, and
// never touches peers or filters: those are the operator's.
package frr

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

const (
	// settle gives FRR time to learn of an announcement before it is asked, and
	// turns a burst of them into one question.
	settle = 500 * time.Millisecond
	// While something is amiss, FRR is asked again at growing intervals. Not only
	// a restart of bgpd, which is watched, can mend things.
	firstRetry, lastRetry = 200 * time.Millisecond, 5 * time.Second
	// patience is how long a prefix may be absent from the RIB before it counts
	// as missed by zebra.
	patience = 10 * time.Second
)

// Keeper works in a goroutine of its own, so that an FRR that hangs holds up
// nothing else.
type Keeper struct {
	log     *slog.Logger
	changed func()
	// now and soon wake the goroutine.
	now, soon task.Signal

	// checking is held from the reading of want to the end of its check.
	checking sync.Mutex
	// copiesClean is set while no daemon can have a stale copy of a route map. checking guards it.
	copiesClean bool
	looked      sync.Once

	mu         sync.Mutex
	want       Want
	status     state.FRRStatus
	neighbours []netip.Addr
	loaded     Loaded
	// absent holds since when each prefix has been missing from the RIB.
	absent map[state.VPNPrefix]time.Time
}

// New returns a Keeper that calls changed when its status has changed or it has
// found a missed prefix.
func New(log *slog.Logger, changed func()) *Keeper {
	return &Keeper{log: log, changed: changed, now: task.NewSignal(), soon: task.NewSignal()}
}

// Set replaces the work, keeps its slices and its map, and returns at once.
func (k *Keeper) Set(want Want) {
	k.mu.Lock()
	defer k.mu.Unlock()
	newClasses := !want.sameClasses(k.want)
	if newClasses {
		k.loaded = Loaded{}
	}
	switch {
	case !want.sameLines(k.want):
		k.status.Checked = false
		k.now.Send()
	case newClasses && len(want.Config.Classes) > 0:
		k.now.Send()
	case newClasses || want.KeepClasses != k.want.KeepClasses || want.Interval != k.want.Interval || want.Trace != k.want.Trace ||
		(want.Trace || want.EVPN.claimed) && !maps.Equal(want.Announced, k.want.Announced):
		k.soon.Send()
	}
	k.want = want
}

// Status returns what the last check found. The caller must not modify it.
func (k *Keeper) Status() state.FRRStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.status
}

// Loaded returns the classes that FRR had at the last check.
func (k *Keeper) Loaded() Loaded {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.loaded
}

// noteClasses returns why FRR cannot have them.
func (k *Keeper) noteClasses(want Want, running config) error {
	if len(want.Config.Classes) == 0 {
		return nil
	}
	loaded, err := running.outline().loaded(want.Config)
	k.mu.Lock()
	news := want.sameClasses(k.want) && !reflect.DeepEqual(loaded, k.loaded)
	if news {
		k.loaded = loaded
	}
	k.mu.Unlock()
	if news {
		k.changed()
	}
	return err
}

// overdue reports whether Missed would return anything.
func (k *Keeper) overdue() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, since := range k.absent {
		if time.Since(since) > patience {
			return true
		}
	}
	return false
}

// Missed returns the prefixes that FRR should have picked up long ago. Each is
// returned once, until it has been absent for as long again.
func (k *Keeper) Missed() map[state.VPNPrefix]bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	missed := map[state.VPNPrefix]bool{}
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
	watch := sync.OnceFunc(func() { wg.Go(func() { watchDaemon(ctx, k.now.Send) }) })
	var next <-chan time.Time
	delays, settling := task.Backoff(firstRetry, lastRetry), false
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.soon:
			if delays.Reset(); !settling {
				next, settling = time.After(settle), true
			}
			continue
		case <-k.now:
			delays.Reset()
		case <-next:
		}
		k.checking.Lock()
		k.mu.Lock()
		want := k.want
		k.mu.Unlock()
		if next, settling = nil, false; want.Config.AS == 0 && !want.EVPN.claimed {
			k.checking.Unlock()
			continue
		}
		watch()
		well := k.check(ctx, want)
		k.checking.Unlock()
		if well {
			delays.Reset()
			next = time.After(want.Interval)
		} else {
			next = time.After(min(delays.NextBackOff(), want.Interval))
		}
	}
}

// check configures and asks FRR, and reports whether all is well.
func (k *Keeper) check(ctx context.Context, want Want) bool {
	status := state.FRRStatus{Checked: true, Writes: k.Status().Writes}
	sent, running, err := want.sync(ctx)
	if len(sent) > 0 {
		status.Writes++
		k.copiesClean = false
	}
	synced := err == nil
	err = cmp.Or(err, k.noteClasses(want, running))
	var stages map[state.VPNPrefix]state.Advertised
	if err == nil {
		if len(sent) > 0 {
			k.log.Info("configured FRR", "lines", len(sent))
		}
		stages, status.Peers, err = want.follow(ctx, slices.SortedFunc(maps.Keys(want.Announced), state.VPNPrefix.Compare))
	}
	status.Advertised = stages
	if ctx.Err() != nil {
		return false
	}
	if running != nil && !want.EVPN.claimed && k.noteNeighbours(running, status.Peers) {
		k.changed()
	}
	well := err == nil
	if err != nil {
		status.Error = err.Error()
	}

	k.mu.Lock()
	absent := map[state.VPNPrefix]time.Time{}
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
	k.mu.Unlock()

	if news || k.overdue() {
		k.changed()
	}
	if synced && !k.copiesClean {
		k.cleanCopies(ctx)
	}
	return well && k.copiesClean
}

// cleanCopies removes stale copies of the agent's route maps. They affect no route, so a failure is
// only logged, and the next check tries again.
func (k *Keeper) cleanCopies(ctx context.Context) {
	removed, err := removeStaleCopies(ctx)
	k.copiesClean = err == nil
	if err != nil {
		k.log.Debug("cannot remove stale copies of route maps from FRR", "error", err)
	}
	if len(removed) > 0 {
		k.log.Info("removed stale copies of route maps from FRR", "lines", len(removed))
	}
}
