// Package flowcache runs the eBPF flow cache, which repeats for a flow's packets what the slow
// path has just done to one of them. The slow path is everything between a VM's tap and an
// uplink: OVS, conntrack and the host's routing. Package loader/flowcache loads the programs.
//
// The programs see only how a packet's headers change. They cannot see that the packet was also
// metered or logged, or that a route has changed since. So a goroutine here, the guard, watches
// the host and OVS. It leaves out the devices that must not be cached, and invalidates the
// entries after a change. The programs stop using their entries if the guard stops checking.
//
// Nothing outlives the process but the conntrack sysctls.
package flowcache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"ovn-bgp-agent/dataplane/flowcache/datapath"
	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/task"
)

// Lifetime is the longest time for which the cache can go on doing what the slow path no longer
// does.
const Lifetime = cacheloader.Lifetime

// Want names the devices that the cache cannot find by itself, as it does the taps.
type Want struct {
	// Uplinks are the devices at the other end of the taps' flows.
	Uplinks []state.Device
	// Bridges are the devices that a packet crosses between a tap and an uplink. Cached packets
	// skip them, so the cache stops while one of them has a tc ingress filter.
	Bridges []state.Device
}

// Cache is a running flow cache. [Cache.Status] may be called from any goroutine.
type Cache struct {
	programs  *cacheloader.Programs
	stopGuard func()
	// want is replaced only when it differs, so the guard can compare pointers.
	want atomic.Pointer[Want]
	// conntrackTuned is set while there is no reason to read conntrack's sysctls again.
	conntrackTuned atomic.Bool

	statusChanged func()
	mu            sync.Mutex
	status        state.FlowCacheStatus // Without the counts.
}

// Start loads the programs and starts the guard. The guard calls changed when the status has
// changed in more than its counts, and drifted when [Cache.Sync] has work to do. The caller must
// close the result.
func Start(changed, drifted func()) (*Cache, error) {
	loaded, err := load()
	if err != nil {
		return nil, err
	}

	c := &Cache{
		programs:      loaded,
		statusChanged: changed,
		status:        state.FlowCacheStatus{Reason: "it is starting"},
	}
	c.want.Store(&Want{})
	c.stopGuard = task.Start(func(ctx context.Context) { c.keepGuarding(ctx, drifted) })
	return c, nil
}

// load loads the programs, unless the guard would be unable to watch OVS.
func load() (*cacheloader.Programs, error) {
	if err := datapath.Probe(); err != nil {
		return nil, err
	}
	return cacheloader.Load(cacheloader.Options{Flows: cacheloader.DefaultFlows})
}

// keepGuarding runs the guard until ctx ends, and starts it anew after each failure.
func (c *Cache) keepGuarding(ctx context.Context, drifted func()) {
	conntrackDrifted := func() {
		c.Forget()
		drifted()
	}
	for ctx.Err() == nil {
		if err := c.guard(ctx, conntrackDrifted); err != nil {
			c.publish(state.FlowCacheStatus{Reason: err.Error()})
			task.Sleep(ctx, pollInterval)
		}
	}
}

// Plan returns what [Start] and [Cache.Sync] would change, or why the cache cannot run.
func Plan() ([]state.Change, error) {
	loaded, err := load()
	if err != nil {
		return nil, err
	}
	changes, err := tuneConntrack(true)
	return changes, errors.Join(err, loaded.Close())
}

// Close stops the guard and detaches the programs, so that every packet takes the slow path again.
func (c *Cache) Close() {
	c.stopGuard()
	c.programs.Close()
}

// Follow tells the guard which devices are uplinks and bridges. The cache keeps the slices.
// Repeating the call with the same devices changes nothing.
func (c *Cache) Follow(want Want) {
	old := c.want.Load()
	if slices.Equal(want.Uplinks, old.Uplinks) && slices.Equal(want.Bridges, old.Bridges) {
		return
	}
	c.want.Store(&want)
}

// Sync sets the conntrack sysctls that the cache needs, and returns what it changed.
// After it has succeeded, Sync does nothing until the guard sees one of those sysctls
// drift, or until [Cache.Forget]. So it can be called in every pass.
func (c *Cache) Sync() ([]state.Change, error) {
	// The flag is set before the sysctls are read, so that drift during this call is not lost.
	alreadyTuned := c.conntrackTuned.Swap(true)
	if alreadyTuned {
		return nil, nil
	}

	changes, err := tuneConntrack(false)
	if err != nil {
		c.Forget()
		return changes, fmt.Errorf("tune conntrack: %w", err)
	}
	return changes, nil
}

// Forget makes the next [Cache.Sync] read the host again. Cached flows stay.
func (c *Cache) Forget() { c.conntrackTuned.Store(false) }

// Status returns the guard's latest findings, with the programs' present counts.
func (c *Cache) Status() state.FlowCacheStatus {
	c.mu.Lock()
	status := c.status
	c.mu.Unlock()

	counters := c.programs.Counters()
	status.Packets = map[string]uint64{
		"hit":     counters.Hit,
		"miss":    counters.Miss,
		"refused": counters.Refused,
		"unfit":   counters.Unfit,
	}
	status.Learned = counters.Learned
	status.NoRoom = counters.NoRoom
	return status
}

// publish stores the guard's findings, and tells the cache's owner if they have changed.
func (c *Cache) publish(status state.FlowCacheStatus) {
	c.mu.Lock()
	same := reflect.DeepEqual(status, c.status)
	c.status = status
	c.mu.Unlock()

	if !same {
		c.statusChanged()
	}
}
