// Package fastpath runs the eBPF fast path: it decides what goes in the maps
// and which devices take a program, and guards the host.
//
// The programs skip the kernel's rules, netfilter and IPsec. So they forward
// only while the guard sees nothing there that would have acted, and only
// under a lease that the guard renews. Programs and maps survive a restart,
// until the next agent replaces them or the lease ends.
//
// Each function acts on the network namespace of the thread that calls it.
package fastpath

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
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
	// mapCapacity bounds the targets, and likewise the routes.
	mapCapacity = 1 << 16
)

// Options configure the fast path.
type Options struct {
	// Uplinks, if empty, are the devices that the main table's gateways are on.
	Uplinks []state.Device
	// BypassFirewall keeps the fast path up whatever netfilter holds.
	BypassFirewall bool
	// Lease is how long the programs forward after the guard last vouched for
	// the host. Zero is three seconds.
	Lease time.Duration
	Log   *slog.Logger
	// Changed is called when the status, counters aside, has changed. It must
	// not block, and may call only [FastPath.Status].
	Changed func()
}

// FastPath is a loaded fast path. Its methods may be called concurrently.
type FastPath struct {
	opts     Options
	capacity int
	programs *loader.Programs
	report   atomic.Pointer[report]
	// limitation is what this kernel keeps the programs from forwarding, if anything.
	limitation string

	mu       sync.Mutex
	want     state.FastPath
	synced   bool // want is set.
	guarded  bool // Run is following the host's events.
	watchErr error
	mirror   mirror
	stale    part
	plan     plan
	// applied counts the routes that events have put in the mirror since the last refresh.
	applied  int
	writeErr error // Why the maps do not hold the plan.
	skipped  []string
	// attached has the outcome for each device that should carry a program.
	attached map[int]error
	// leftovers are the devices that may carry a filter of ours and should not.
	leftovers map[int]bool
	leaseEnd  time.Time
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
	f := &FastPath{opts: opts, capacity: capacity, programs: programs, stale: allParts}
	if tables, err := loader.LooksUpInTables(); err == nil && !tables {
		f.limitation = "the kernel's FIB look-up takes no table ID, so it routes to tenant subnets and virtual ports itself"
	}
	f.report.Store(&report{FastPathStatus: state.FastPathStatus{Reason: "waiting for the first pass"}})
	return f, nil
}

// Limitation says what this kernel keeps the programs from forwarding, or is empty.
func (f *FastPath) Limitation() string { return f.limitation }

// Close releases the programs and detaches nothing. [FastPath.Run] must have returned.
func (f *FastPath) Close() error { return f.programs.Close() }

// Sync makes the programs know exactly want. The first call replaces the
// filters of a previous agent, and removes those that are no longer needed.
//
// An error says that the maps could not be written. The fast path then stands
// down, and the guard tries again. What else keeps it down is only in the status.
func (f *FastPath) Sync(want state.FastPath) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	sameBridges := reflect.DeepEqual(want.Bridges, f.want.Bridges)
	if f.synced && sameBridges && want.Scope == f.want.Scope && slices.Equal(want.Entries, f.want.Entries) {
		return f.writeErr
	}
	f.want = clone(want)
	return f.apply(sameBridges)
}

// apply brings the maps in line with a new f.want.
func (f *FastPath) apply(sameBridges bool) error {
	// The pass may be ahead of the events that tell of its devices.
	parts := partPlan
	switch {
	case !f.synced:
		parts = allParts
	case !sameBridges:
		parts |= partLinks | partTables
	case slices.ContainsFunc(f.plan.hooks, func(h hook) bool { return h.ifindex == 0 }):
		parts |= partLinks
	}
	f.refresh(parts, f.guarded || !f.synced)
	f.synced = true
	return f.writeErr
}

// Amend is Sync for a change of some entries, and must follow one.
func (f *FastPath) Amend(old, now []state.FastEntry) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(old)+len(now) == 0 {
		return f.writeErr
	}
	f.want.Entries = append(slices.DeleteFunc(f.want.Entries, func(e state.FastEntry) bool { return slices.Contains(old, e) }), now...)
	return f.apply(true)
}

func clone(want state.FastPath) state.FastPath {
	want.Entries, want.Bridges = slices.Clone(want.Entries), slices.Clone(want.Bridges)
	for i := range want.Bridges {
		want.Bridges[i].VLANs = slices.Clone(want.Bridges[i].VLANs)
	}
	return want
}

// refresh reads parts of the host and brings the maps, the lease and the
// filters in line, in the order that never forwards on a wrong view. Only a
// caller that knows the mirror to be current may renew the lease.
func (f *FastPath) refresh(parts part, renew bool) {
	changed, again := f.mirror.read(parts, f.opts, f.want.Bridges)
	f.stale, f.applied = f.stale&^parts|again, 0

	replan := changed || parts&(partPlan|partPlanSoon) != 0 || f.writeErr != nil
	recheck := parts&partFilters != 0
	if replan {
		f.stale &^= partPlan | partPlanSoon
		next := makePlan(f.opts, f.want, &f.mirror, f.plan, f.capacity)
		recheck = recheck || !slices.Equal(next.hooks, f.plan.hooks) || !slices.Equal(next.vlans, f.plan.vlans)
		f.plan = next
	}
	if recheck {
		f.skipped = filterBlockers(f.plan)
	}

	if len(f.blockers()) > 0 {
		f.standDown()
	}
	if replan {
		f.writeErr = errors.Join(
			f.programs.SetDevices(f.plan.devices),
			f.programs.SetRoutes(f.plan.routes),
			f.programs.SetTargets(f.plan.targets))
	}
	if len(f.blockers()) > 0 {
		f.standDown()
	} else if renew {
		f.renew()
	}
	if recheck {
		f.placeFilters()
	}
	f.publish()
}

func (f *FastPath) blockers() []string {
	blockers := slices.Concat(f.plan.blockers, f.skipped)
	if f.watchErr != nil {
		blockers = append(blockers, fmt.Sprintf("the host's changes cannot be followed: %v", f.watchErr))
	}
	if f.writeErr != nil {
		blockers = append(blockers, fmt.Sprintf("the maps cannot be written: %v", f.writeErr))
	}
	return blockers
}

func (f *FastPath) standDown() {
	f.leaseEnd = time.Time{}
	if err := f.programs.StandDown(); err != nil {
		f.writeErr = err
	}
}

func (f *FastPath) renew() {
	if err := f.programs.Renew(f.opts.Lease); err != nil {
		f.writeErr = err
		return
	}
	f.leaseEnd = time.Now().Add(f.opts.Lease)
}

// placeFilters attaches the wanted programs, and then removes the others.
func (f *FastPath) placeFilters() {
	// A previous agent's filter may be on any device.
	if f.leftovers == nil && f.mirror.complete&partLinks != 0 {
		f.leftovers = map[int]bool{}
		for ifindex := range f.mirror.links {
			f.leftovers[ifindex] = true
		}
	}
	for ifindex := range f.attached {
		f.leftovers[ifindex] = true
	}
	f.attached = map[int]error{}
	for _, h := range f.plan.hooks {
		if h.ifindex == 0 {
			continue
		}
		program := loader.BridgeHook
		if h.Role == state.RoleUplink {
			program = loader.UplinkHook
		}
		// A filter that could not be replaced must not go on with its old maps.
		if f.attached[h.ifindex] = f.programs.Attach(h.ifindex, program); f.attached[h.ifindex] == nil {
			delete(f.leftovers, h.ifindex)
		}
	}
	for ifindex := range f.leftovers {
		if _, err := loader.Detach(ifindex); err != nil {
			f.opts.Log.Warn("Cannot remove a fast-path filter", "device", f.mirror.links[ifindex].Name, "error", err)
			continue
		}
		delete(f.leftovers, ifindex)
	}
}

// Detach removes every filter of ours from every device, and nothing else. It
// returns, sorted, the devices that had one, and needs only CAP_NET_ADMIN.
func Detach() (detached []state.Device, err error) {
	var m mirror
	m.read(partLinks, Options{}, nil)
	errs := []error{m.failures[partLinks]}
	for _, link := range m.links {
		if removed, err := loader.Detach(link.Index); err != nil {
			errs = append(errs, fmt.Errorf("detach the fast path from %s: %w", link.Name, err))
		} else if removed {
			detached = append(detached, link.Name)
		}
	}
	slices.Sort(detached)
	return detached, errors.Join(errs...)
}

// Blockers names what would keep the fast path down, each with its remedy. It
// changes nothing, and does not try whether the programs load.
func Blockers(opts Options, want state.FastPath) ([]string, error) {
	var m mirror
	m.read(allParts, opts, want.Bridges)
	if len(m.failures) > 0 {
		return nil, errors.Join(slices.Collect(maps.Values(m.failures))...)
	}
	p := makePlan(opts, want, &m, plan{}, mapCapacity)
	return append(p.blockers, filterBlockers(p)...), nil
}
