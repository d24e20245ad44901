package dataplane

import (
	"log/slog"
	"sync"

	"ovn-bgp-agent/dataplane/flowcache"
	"ovn-bgp-agent/dataplane/state"
)

// flowCache starts and stops the cache as a State asks.
type flowCache struct {
	log     *slog.Logger
	changed func()
	// tried keeps a cache that does not start from delaying every pass.
	tried bool

	mu      sync.Mutex
	running *flowcache.Cache
	// failure says why one that is wanted is not running.
	failure string
}

// forget has the next sync check the cache's settings, or try again to start it.
func (f *flowCache) forget() {
	f.tried = false
	if f.running != nil {
		f.running.Forget()
	}
}

func (f *flowCache) sync(want *state.State, fast *fastPath) (changes []state.Change, err error) {
	if !want.FlowCache {
		f.replace(nil, "")
		f.forget()
		return nil, nil
	}
	if f.running == nil && !f.tried {
		f.tried = true
		started, err := flowcache.Start(f.changed, f.changed)
		if err == nil {
			f.replace(started, "")
		} else if err.Error() != f.failure {
			f.log.Warn("going on without the flow cache", "reason", err)
			f.replace(nil, err.Error())
		}
	}
	if f.running == nil {
		return nil, nil
	}
	changes, err = f.running.Sync()
	f.running.Follow(cachedDevices(want, fast.status().Hooks))
	return changes, err
}

// cachedDevices takes the fast path's uplinks or, with EVPN, the tunnels.
func cachedDevices(want *state.State, hooks []state.Hook) (devices flowcache.Want) {
	for _, h := range hooks {
		if h.Role == state.RoleUplink {
			devices.Uplinks = append(devices.Uplinks, h.Device)
		}
	}
	for _, b := range want.Bridges {
		devices.Bridges = append(devices.Bridges, b.Name)
	}
	for _, l := range want.Links {
		if l.Kind == state.KindVXLAN {
			devices.Uplinks = append(devices.Uplinks, l.Name)
		} else {
			devices.Bridges = append(devices.Bridges, l.Name)
		}
	}
	return devices
}

func (f *flowCache) replace(next *flowcache.Cache, failure string) {
	f.mu.Lock()
	old := f.running
	f.running, f.failure = next, failure
	f.mu.Unlock()
	if old != nil {
		old.Close()
	}
}

// status is nil unless the cache is wanted.
func (f *flowCache) status() *state.FlowCacheStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.running != nil:
		return new(f.running.Status())
	case f.failure != "":
		return &state.FlowCacheStatus{Reason: f.failure}
	}
	return nil
}

func (p *pass) syncFlowCache() {
	changes, err := p.writer.syncFlowCache(p.want)
	if p.result.Changes = append(p.result.Changes, changes...); err != nil {
		p.fail(state.Fault{Object: "flow cache", Cause: err.Error(), Minor: true})
	}
}

func (c *checker) flowCache(s state.Settings) {
	if !c.want.FlowCache {
		return
	}
	level := state.Warning
	if s.Mode == state.ModeEBPF {
		level = state.Failure
	}
	if _, err := flowcache.Plan(); err != nil {
		c.add("flow cache", level, "it cannot run: "+err.Error(), "use Linux 6.6 or later with the openvswitch module, or unset fastpath_flow_cache")
	} else {
		c.add("flow cache", state.OK, "it loads", "")
	}
}
