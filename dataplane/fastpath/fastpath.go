// Package fastpath runs the eBPF fast path. It decides what goes in the programs' maps and
// which devices get a program, and it runs the guard.
//
// The programs redirect packets past the kernel's policy rules, netfilter and IPsec. The
// guard keeps a snapshot of those parts of the host, and stands the programs down while
// anything there could act on a forwarded packet. The programs forward only under a lease,
// which the guard renews, so they also stop if the guard does. Programs and maps survive
// a restart, until the next agent replaces them or the lease ends.
//
// Two things drive the work: a pass calls [FastPath.Sync], and the guard runs in
// [FastPath.Run]. Both end in refresh, which reads the stale parts of the snapshot, makes
// a plan from the snapshot and the wanted entries, and writes the plan to the maps.
//
// Each function acts on the network namespace of the thread that calls it.
package fastpath

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

const (
	defaultLease = 3 * time.Second
	// mapCapacity is the most targets that the maps hold, and also the most routes.
	mapCapacity = 1 << 16
)

// Options configure the fast path.
type Options struct {
	// Uplinks names the uplinks. If it is empty, they are the devices on which the
	// main table has gateways.
	Uplinks []state.Device
	// BypassFirewall keeps the fast path up whatever rules netfilter has.
	BypassFirewall bool
	// Lease is how long the programs go on forwarding after the guard last found the
	// host in order. Zero means three seconds.
	Lease time.Duration
	Log   *slog.Logger
	// Changed is called when the status has changed in more than its counters. It must
	// not block, and may call no method but [FastPath.Status].
	Changed func()
}

// FastPath is a loaded fast path. Its methods may be called concurrently.
type FastPath struct {
	opts     Options
	capacity int
	programs *loader.Programs
	// limitation is what [FastPath.Limitation] returns.
	limitation string
	published  atomic.Pointer[publishedStatus]

	// guarding is held while the guard works or takes in an event. It is taken before mu. So the guard can let
	// go of mu while it dumps the main table, and still gets the events of that time only afterwards.
	guarding sync.Mutex

	// mu guards the remaining fields, and all writes to the programs.
	mu   sync.Mutex
	want state.FastPath
	// synced is set by the first Sync. Until then the guard writes nothing.
	synced bool
	// guarded is set while Run follows the host's events.
	guarded bool
	// watchErr is why Run cannot follow them.
	watchErr error

	snapshot snapshot
	// stale holds the parts that the guard has yet to read or to redo.
	stale part
	// routeEvents counts the events of the main and local tables since the last refresh.
	routeEvents int

	plan plan
	// writeErr is why the maps do not hold the plan.
	writeErr error
	// filterBlockers names the tc filters and programs of others that a redirect would skip.
	filterBlockers []string
	// attached holds, for the ifindex of each device that should have the agent's filter, the
	// result of attaching it.
	attached map[int]error
	// toDetach holds the ifindex of each device that may have the agent's filter and should not.
	toDetach map[int]bool
	// leaseEnd is zero while the programs stand down.
	leaseEnd time.Time
}

// Load loads the programs with new maps. It attaches nothing, so the filters of
// a previous agent go on running until the first [FastPath.Sync], or until
// [FastPath.DetachPredecessor] removes them.
func Load(opts Options) (*FastPath, error) { return load(opts, mapCapacity) }

func load(opts Options, capacity int) (*FastPath, error) {
	programs, err := loader.Load(capacity)
	if err != nil {
		return nil, err
	}
	opts.Lease = cmp.Or(opts.Lease, defaultLease)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	f := &FastPath{
		opts:       opts,
		capacity:   capacity,
		programs:   programs,
		limitation: probeLimitation(),
		stale:      allParts,
	}
	initial := state.FastPathStatus{Reason: "waiting for the first pass"}
	f.published.Store(&publishedStatus{status: initial})
	return f, nil
}

func probeLimitation() string {
	takesTableID, err := loader.LooksUpInTables()
	if err != nil || takesTableID {
		return ""
	}
	return "the kernel's FIB look-up takes no table ID, so it routes to tenant subnets and virtual ports itself"
}

// Limitation says which packets the programs cannot forward on this kernel. It is empty
// if the kernel has all that they use.
func (f *FastPath) Limitation() string { return f.limitation }

// Close releases the programs and detaches nothing. [FastPath.Run] must have returned.
func (f *FastPath) Close() error { return f.programs.Close() }

// Sync makes the programs forward for exactly the entries of want. The first call replaces
// the filters of a previous agent, and removes those that are no longer needed.
//
// Sync is meant for every pass. With an unchanged want it only compares, and if only entries
// have changed it reads nothing from the host. Following the host, and checking all of it
// now and then, is the guard's job.
//
// An error says that the maps could not be written. The fast path then stands down, and
// the guard tries again. Any other reason for standing down shows only in the status.
func (f *FastPath) Sync(want state.FastPath) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	sameBridges := reflect.DeepEqual(want.Bridges, f.want.Bridges)
	sameEntries := slices.Equal(want.Entries, f.want.Entries)
	if f.synced && sameBridges && sameEntries {
		return f.writeErr
	}
	f.setWant(want)

	parts := partPlan
	switch {
	case !f.synced:
		parts = allParts
	case !sameBridges:
		// The pass may have just created the devices, and their events may not be here yet.
		parts |= partLinks | partBridgeTables
	case f.plan.hasUnusableHook():
		// The device may have appeared. If the guard has yet to read it, do not wait for that.
		parts |= f.stale & partLinks
	}
	// Without the guard, the snapshot is current only right after all of it was read.
	snapshotIsCurrent := f.guarded || !f.synced
	f.refresh(parts, snapshotIsCurrent)
	f.synced = true
	return f.writeErr
}

// setWant keeps a copy of want, which stays the caller's.
func (f *FastPath) setWant(want state.FastPath) {
	f.want.Entries = append(f.want.Entries[:0], want.Entries...)
	f.want.Bridges = slices.Clone(want.Bridges)
	for i, bridge := range want.Bridges {
		f.want.Bridges[i].VLANs = slices.Clone(bridge.VLANs)
	}
}

// refresh reads some parts of the host, and then brings the maps, the lease and the filters
// in line, in an order in which the programs never forward by a wrong plan. Only a caller
// that knows the snapshot to be current may ask for the lease to be renewed.
func (f *FastPath) refresh(parts part, renewLease bool) {
	hostChanged, toRetry := f.snapshot.read(parts, f.opts, f.want.Bridges)
	f.stale &^= parts
	f.stale |= toRetry
	f.routeEvents = 0

	mustPlan := hostChanged || parts&planParts != 0 || f.writeErr != nil
	mustCheckFilters := parts&partFilters != 0
	if mustPlan {
		devicesChanged := f.replan()
		mustCheckFilters = mustCheckFilters || devicesChanged
	}
	if mustCheckFilters {
		f.filterBlockers = findFilterBlockers(f.plan)
	}

	// A plan with a blocker must never be in force, so the programs stop before it is written.
	if f.isBlocked() {
		f.standDown()
	}
	if mustPlan {
		f.writeErr = f.writeMaps()
	}
	// Writing the maps may have added a blocker, or removed one.
	if f.isBlocked() {
		f.standDown()
	} else if renewLease {
		f.renewLease()
	}

	if mustCheckFilters {
		f.placeFilters()
	}
	f.publish()
}

// replan replaces the plan. It reports whether the devices whose filters matter have changed.
func (f *FastPath) replan() (devicesChanged bool) {
	before := f.plan
	f.plan = makePlan(f.opts, f.want, &f.snapshot, before, f.capacity)
	f.stale &^= planParts

	// Which learned routes the snapshot must have depends on the plan's devices.
	s := &f.snapshot
	if s.checksSource != f.plan.checksSource() {
		s.checksSource = f.plan.checksSource()
		if s.mainTableThinned {
			_, toRetry := s.read(partMainTable, f.opts, f.want.Bridges)
			f.stale |= toRetry
			f.plan = makePlan(f.opts, f.want, s, f.plan, f.capacity)
		}
	}
	return !slices.Equal(f.plan.hooks, before.hooks) || !slices.Equal(f.plan.vlans, before.vlans)
}

func (f *FastPath) writeMaps() error {
	devicesErr := f.programs.SetDevices(f.plan.devices)
	routesErr := f.programs.SetRoutes(f.plan.routes)
	targetsErr := f.programs.SetTargets(f.plan.targets)
	return errors.Join(devicesErr, routesErr, targetsErr)
}

// blockers lists every reason for which the programs must stand down.
func (f *FastPath) blockers() []string {
	blockers := slices.Concat(f.plan.blockers, f.filterBlockers)
	if f.watchErr != nil {
		blockers = append(blockers, fmt.Sprintf("the host's changes cannot be followed: %v", f.watchErr))
	}
	if f.writeErr != nil {
		blockers = append(blockers, fmt.Sprintf("the maps cannot be written: %v", f.writeErr))
	}
	return blockers
}

func (f *FastPath) isBlocked() bool { return len(f.blockers()) > 0 }

// standDown makes the programs leave every packet to the kernel.
func (f *FastPath) standDown() {
	f.leaseEnd = time.Time{}
	err := f.programs.StandDown()
	if err != nil {
		f.writeErr = err
	}
}

// renewLease lets the programs forward for one lease from now.
func (f *FastPath) renewLease() {
	err := f.programs.Renew(f.opts.Lease)
	if err != nil {
		f.writeErr = err
		return
	}
	f.leaseEnd = time.Now().Add(f.opts.Lease)
}
