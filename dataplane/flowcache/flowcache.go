// Package flowcache runs the eBPF flow cache, which repeats for a flow's packets what the slow path has
// done to one of them. The slow path is everything between two ends: OVS, conntrack, and the host's routing
// and tunnels. An end is a VM's tap, an uplink or OVS's Geneve device. Package loader/flowcache loads the
// programs.
//
// The programs notice by themselves when OVS or conntrack changes its mind about a flow, and they stop when
// anything else on the host changes. They cannot judge such a change. So a goroutine here, the guard, looks at
// the host again, leaves out the devices and paths on which a cached packet would skip something that must see
// it, and lets the programs go on. Start reading at guard.go.
//
// Nothing outlives the process.
package flowcache

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/task"
)

// Want says what the cache cannot find out from the kernel, as it does the taps and the Geneve device.
type Want struct {
	// Uplinks are the devices by which routed packets reach the fabric.
	Uplinks []state.Device
	// Crossed are the devices that routed packets cross between Open vSwitch and an uplink.
	Crossed []state.Device
	// TunnelPeers are remote ends of Geneve tunnels. The devices that lead to them are uplinks too.
	TunnelPeers []netip.Addr
	// SkipsFirewall is set while the fast path takes routed packets past the firewall anyway.
	SkipsFirewall bool
}

// Options are fixed for the life of a Cache.
type Options struct {
	Programs cacheloader.Options
	// Required is set if the operator has asked for the cache, so that its absence deserves a warning.
	Required bool
	Log      *slog.Logger
	// Changed is called when a required cache has become active, or has stopped being so.
	Changed func()
}

// Cache is a flow cache that runs whenever the host allows. Its methods are safe for any goroutine.
type Cache struct {
	opts Options
	stop func()
	// want is replaced only when it differs, so the guard can compare pointers.
	want atomic.Pointer[Want]

	mu sync.Mutex
	// programs is nil while none are loaded.
	programs *cacheloader.Programs
	status   state.FlowCacheStatus // Without the counts.
}

const reasonStarting = "it is starting"

// Start returns at once. The cache then waits for the kernel's OVS datapath, loads the programs and guards
// them. The caller must close the result.
func Start(opts Options, want Want) *Cache {
	c := &Cache{
		opts:   opts,
		status: state.FlowCacheStatus{Reason: reasonStarting},
	}
	c.want.Store(&want)
	c.stop = task.Start(c.run)
	return c
}

// Close detaches the programs, so that every packet takes the slow path again. It does not wait for programs
// that are being loaded.
func (c *Cache) Close() { c.stop() }

// Follow replaces the Want, and keeps its slices. The guard acts on it within a tick.
func (c *Cache) Follow(want Want) {
	if !want.equal(c.want.Load()) {
		c.want.Store(&want)
	}
}

// Status returns the guard's latest findings, with the programs' present counts.
func (c *Cache) Status() state.FlowCacheStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	if c.programs == nil {
		return status
	}

	counters := c.programs.Counters()
	status.Packets = map[string]uint64{
		"hit":     counters.Hit,
		"miss":    counters.Miss,
		"refused": counters.Refused,
		"unfit":   counters.Unfit,
	}
	status.Flows = c.opts.Programs.Flows
	status.Learned = counters.Learned
	status.NoRoom = counters.NoRoom
	status.Revoked = counters.Revoked
	status.NotRepeatable = counters.NotRepeatable
	status.Forged = counters.Forged
	return status
}

// run loads the programs anew for each datapath, because the module that they probe may have been replaced.
func (c *Cache) run(ctx context.Context) {
	// Loading is slow, and most of its failures last.
	pauses := task.Backoff(10*time.Second, time.Hour)
	for c.awaitDatapath(ctx) {
		err := c.loadAndGuard(ctx)
		if ctx.Err() != nil {
			return
		}
		c.publishDown(err)
		if !errors.Is(err, errDatapathGone) {
			task.Sleep(ctx, pauses.NextBackOff())
		}
	}
}

// loadAndGuard returns the reason why the cache cannot run, or cannot go on.
func (c *Cache) loadAndGuard(ctx context.Context) error {
	programs, err := loadUnlessCancelled(ctx, c.opts.Programs)
	if err != nil {
		return err
	}
	defer programs.Close()
	c.setPrograms(programs)
	defer c.setPrograms(nil)

	g, err := newGuard(programs, c.opts.Log)
	if err != nil {
		return err
	}
	defer g.close()
	return g.run(ctx, c.want.Load, c.publish)
}

func (c *Cache) setPrograms(programs *cacheloader.Programs) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.programs = programs
}

func (c *Cache) publishDown(reason error) {
	c.publish(state.FlowCacheStatus{Reason: reason.Error()})
}

// publish stores a status, and tells of it if the cache has come up or gone down.
func (c *Cache) publish(status state.FlowCacheStatus) {
	c.mu.Lock()
	before := c.status
	c.status = status
	c.mu.Unlock()
	if status.Active == before.Active && status.Reason == before.Reason {
		return
	}

	level := slog.LevelInfo
	if c.opts.Required {
		level = slog.LevelWarn
		c.opts.Changed()
	}
	if status.Active {
		c.opts.Log.Info("the flow cache is up")
	} else {
		c.opts.Log.Log(context.Background(), level, "going on without the flow cache", "reason", status.Reason)
	}
}

func (w Want) equal(other *Want) bool {
	return slices.Equal(w.Uplinks, other.Uplinks) &&
		slices.Equal(w.Crossed, other.Crossed) &&
		slices.Equal(w.TunnelPeers, other.TunnelPeers) &&
		w.SkipsFirewall == other.SkipsFirewall
}
