// Package flowcache runs the eBPF flow cache, which repeats for a flow's packets what
// the whole slow path has just done to one of them.
//
// The programs cannot see a meter, a log or a new route. So they use an entry only
// while a guard here, which follows the host, keeps vouching for it. Nothing outlives
// the process but the conntrack settings.
package flowcache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/flowcache/datapath"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// Lifetime is the longest that the cache goes on with what the slow path no longer does.
const Lifetime = 100 * time.Millisecond

// Want names the devices that are not found by their kind.
type Want struct {
	Uplinks []state.Device
	// Bridges are on the way between taps and uplinks.
	Bridges []state.Device
}

// Cache is a running flow cache. Status may be called from any goroutine.
type Cache struct {
	programs *programs
	stop     func()
	want     atomic.Pointer[Want]
	changed  func()
	// conntrackTuned is set while there is no reason to read conntrack's settings again.
	conntrackTuned atomic.Bool

	mu     sync.Mutex
	status state.FlowCacheStatus
}

// Start loads the programs and starts the guard. It calls changed when the status,
// counts aside, has changed, and drifted when Sync has work.
func Start(changed, drifted func()) (*Cache, error) {
	p, err := load()
	if err != nil {
		return nil, err
	}
	c := &Cache{programs: p, changed: changed, status: state.FlowCacheStatus{Reason: "it is starting"}}
	c.want.Store(&Want{})
	conntrackDrifted := func() {
		c.Forget()
		drifted()
	}
	c.stop = task.Start(func(ctx context.Context) {
		for ctx.Err() == nil {
			if err := c.guard(ctx, conntrackDrifted); err != nil {
				c.publish(state.FlowCacheStatus{Reason: err.Error()})
				task.Sleep(ctx, pollEvery)
			}
		}
	})
	return c, nil
}

func load() (*programs, error) {
	if err := datapath.Probe(); err != nil {
		return nil, err
	}
	return loadPrograms(defaultTuning)
}

// Plan returns what Start and Sync would change, or why the cache cannot run.
func Plan() ([]state.Change, error) {
	p, err := load()
	if err != nil {
		return nil, err
	}
	changes, err := tuneConntrack(true)
	return changes, errors.Join(err, p.Close())
}

// Close leaves every packet to the slow path again.
func (c *Cache) Close() {
	c.stop()
	c.programs.Close()
}

// Follow hands the guard its devices.
func (c *Cache) Follow(want Want) {
	if !reflect.DeepEqual(want, *c.want.Load()) {
		c.want.Store(&want)
	}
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

// Status has the present counts.
func (c *Cache) Status() state.FlowCacheStatus {
	c.mu.Lock()
	s := c.status
	c.mu.Unlock()
	c.programs.readCounts(&s)
	return s
}

func (c *Cache) publish(s state.FlowCacheStatus) {
	c.mu.Lock()
	same := reflect.DeepEqual(s, c.status)
	c.status = s
	c.mu.Unlock()
	if !same {
		c.changed()
	}
}
