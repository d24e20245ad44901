// Package frr keeps the agent's lines in FRR's running configuration, and checks that FRR passes the
// announced prefixes on to its peers.
//
// The lines are of one of two kinds. A leak imports the routes of one VRF into the default BGP
// instance (leak.go). EVPN gives each VNI a BGP instance of its own (evpn.go). Either may come with a
// route map that sets attributes (routemap.go), and with a graceful shutdown (shutdown.go).
//
// A watcher (watch.go) notices when FRR has changed, and has it checked at once.
//
// The package never saves FRR's configuration. It never touches peers or filters, which belong to the
// operator.
package frr

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"sync"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/task"
)

const (
	// checkDelay gives FRR time to learn of an announcement before the Keeper asks about it. It also
	// lets one check cover a burst of announcements.
	checkDelay = 500 * time.Millisecond

	// While a check finds something wrong, it is repeated at intervals that grow from minRetry to
	// maxRetry, since the watcher does not notice every event that can end a fault. While a prefix is
	// new, they grow only to arrivalRetry.
	minRetry     = 200 * time.Millisecond
	maxRetry     = 5 * time.Second
	arrivalRetry = time.Second

	// slowCheck is how long a check may take before the result of the last one counts as out of date.
	slowCheck = 10 * time.Second

	// ribTimeout is how long an announced prefix may be absent from FRR's RIB before it counts as missed
	// by zebra.
	ribTimeout = 10 * time.Second
)

// Keeper configures and checks FRR in a goroutine of its own, so that an FRR that hangs holds up
// nothing else.
type Keeper struct {
	log     *slog.Logger
	changed func()
	// checkNow has Run check at once, and checkSoon after checkDelay.
	checkNow  task.Signal
	checkSoon task.Signal
	watcher   *watcher
	// firstNeighbours guards the one time that Neighbours asks FRR itself.
	firstNeighbours sync.Once

	// checking is held from the moment that Run reads want until the end of that check.
	checking sync.Mutex
	// copiesClean is set if removeStaleCopies has succeeded since the last write. checking guards it.
	copiesClean bool
	// client reads the running configuration. checking guards it.
	client vty.Client

	// pruning is held while VRFs and interfaces are removed from FRR.
	pruning sync.Mutex

	// mu guards the fields below.
	mu               sync.Mutex
	want             Want
	status           state.FRRStatus
	neighbours       []netip.Addr
	neighbourDevices []state.Device
	loaded           LoadedClasses
	aggregates       aggregates
	// unreachable is set while a daemon does not answer the watcher.
	unreachable error
	// checkDue is set from the moment that Run wants a check until it has the result. delayed is set if
	// that takes too long. checkDuration is how long the last check took.
	checkDue      bool
	delayed       error
	checkDuration time.Duration
	// withdrawnAt is when a prefix was last withdrawn. For zebraLost, see setZebraLost.
	withdrawnAt time.Time
	zebraLost   time.Time
	// announcedAt has the prefixes that are newer than arrivalTime, and when each was announced.
	announcedAt map[state.VPNPrefix]time.Time
	// pruningPaused is set from PausePruning until the next Set.
	pruningPaused bool
	// absentSince has the announced prefixes that FRR's RIB lacks, and when that was first seen.
	absentSince map[state.VPNPrefix]time.Time
}

// New returns a Keeper, which does nothing until Run is called. The Keeper calls changed when Status,
// Loaded or Neighbours has a new answer, or when it has found a missed prefix.
func New(log *slog.Logger, changed func()) *Keeper {
	k := &Keeper{
		log:         log,
		changed:     changed,
		checkNow:    task.NewSignal(),
		checkSoon:   task.NewSignal(),
		announcedAt: map[state.VPNPrefix]time.Time{},
	}
	k.watcher = &watcher{keeper: k, processes: os.DirFS("/proc")}
	return k
}

// Set replaces what is wanted of FRR, and returns without waiting for FRR. The Keeper keeps the slices
// and the map of want, so the caller must not modify them.
func (k *Keeper) Set(want Want) {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.want
	k.want = want
	k.pruningPaused = false

	classesChanged := !want.sameClasses(old)
	if classesChanged {
		k.loaded = LoadedClasses{}
	}
	optionsChanged := want.KeepClasses != old.KeepClasses || want.Interval != old.Interval ||
		want.LeakHasVRF != old.LeakHasVRF
	prefixesChanged := want.usesFRR() && !maps.Equal(want.Announced, old.Announced)
	if prefixesChanged && old.Announced != nil {
		k.notePrefixChanges(old.Announced, want.Announced)
	}

	switch {
	case !want.sameSettings(old):
		k.status.Checked = false
		k.checkNow.Send()
	case !want.sameLines(old):
		k.checkNow.Send()
	case classesChanged && len(want.Config.Classes) > 0:
		k.checkNow.Send() // Announcements may be waiting for a new class.
	case classesChanged || optionsChanged || prefixesChanged:
		k.checkSoon.Send()
	}
}

func (k *Keeper) currentWant() Want {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.want
}

// LoadedClasses returns the classes that FRR's route map had at the last check.
func (k *Keeper) LoadedClasses() LoadedClasses {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.loaded
}

// overdue reports whether TakeMissed would return any prefix.
func (k *Keeper) overdue() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, since := range k.absentSince {
		if time.Since(since) > ribTimeout {
			return true
		}
	}
	return false
}

// TakeMissed returns the announced prefixes that have been absent from FRR's RIB for too long, so that
// the caller can add them again. It returns a prefix once, and again only after as long a time.
func (k *Keeper) TakeMissed() map[state.VPNPrefix]bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	missed := map[state.VPNPrefix]bool{}
	for prefix, since := range k.absentSince {
		if time.Since(since) > ribTimeout {
			missed[prefix] = true
			delete(k.absentSince, prefix)
		}
	}
	return missed
}

// Run checks FRR until ctx ends: after a change by Set, when the watcher asks, and periodically.
func (k *Keeper) Run(ctx context.Context) {
	defer k.closeSessions()
	var wg sync.WaitGroup
	defer wg.Wait()
	// FRR is watched only once something is wanted of FRR, since a node may have no FRR.
	startWatching := sync.OnceFunc(func() {
		wg.Go(func() { k.watcher.run(ctx) })
	})

	retries := task.Backoff(minRetry, maxRetry)
	var nextCheck <-chan time.Time
	delaying := false // Set while nextCheck is a checkDelay, which further signals must not prolong.
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.checkSoon:
			retries.Reset()
			if !delaying {
				nextCheck = time.After(checkDelay)
				delaying = true
			}
			continue
		case <-k.checkNow:
			retries.Reset()
		case <-nextCheck:
		}
		nextCheck = nil
		delaying = false

		want := k.currentWant()
		if !want.usesFRR() {
			continue
		}
		startWatching()
		ok := k.checkInTurn(ctx)

		switch {
		case ok:
			retries.Reset()
			nextCheck = time.After(want.Interval)
		case k.hasArrivals():
			nextCheck = time.After(min(retries.NextBackOff(), arrivalRetry))
		default:
			nextCheck = time.After(min(retries.NextBackOff(), want.Interval))
		}
	}
}

var errSlowCheck = fmt.Errorf("a check has had no result for over %s; see whether a vtysh holds FRR's lock", slowCheck)

// checkInTurn runs a check once the operator's own change to FRR has ended, and returns its result.
func (k *Keeper) checkInTurn(ctx context.Context) bool {
	k.mu.Lock()
	k.checkDue = true
	k.mu.Unlock()
	slow := time.AfterFunc(slowCheck, func() { k.setDelayed(errSlowCheck) })
	defer slow.Stop()

	k.awaitOperator(ctx, k.currentWant())

	k.checking.Lock()
	defer k.checking.Unlock()
	want := k.currentWant()
	return !want.usesFRR() || k.check(ctx, want)
}

func (k *Keeper) closeSessions() {
	k.watcher.close()
	k.checking.Lock()
	defer k.checking.Unlock()
	k.client.Close()
}
