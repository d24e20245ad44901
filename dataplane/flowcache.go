package dataplane

import (
	"log/slog"
	"sync"

	"ovn-bgp-agent/dataplane/flowcache"
	"ovn-bgp-agent/dataplane/state"
)

// syncFlowCache is the phase that starts or stops the flow cache, and tells it which devices to serve.
func (p *pass) syncFlowCache() {
	changes, err := p.writer.syncFlowCache(p.want)
	p.addChanges(changes...)
	if err != nil {
		// Open vSwitch still forwards.
		p.addFault(state.Fault{Object: "flow cache", Cause: err.Error(), Minor: true})
	}
}

// flowCache starts and stops the flow cache, as each State asks.
type flowCache struct {
	log     *slog.Logger
	changed func()
	// startTried is set after an attempt to start the cache. A failed attempt is slow, so it is
	// repeated only after forget, and not in every pass.
	startTried bool

	// mu guards the fields below against status, which other goroutines call.
	mu      sync.Mutex
	running *flowcache.Cache
	// failure says why the cache is not running although it is wanted.
	failure string
}

// forget makes the next sync check the cache's sysctls again, or try again to start the cache.
func (f *flowCache) forget() {
	f.startTried = false
	if f.running != nil {
		f.running.Forget()
	}
}

func (f *flowCache) sync(want *state.State, fast *fastPath) ([]state.Change, error) {
	if want.FlowCache.Mode != state.FlowCacheOn {
		f.replace(nil, "")
		f.forget()
		return nil, nil
	}
	if f.running == nil && !f.startTried {
		f.start()
	}
	if f.running == nil {
		return nil, nil
	}

	changes, err := f.running.Sync()
	devices := cachedDevices(want, fast.status().Hooks)
	f.running.Follow(devices)
	return changes, err
}

// start tries to start the cache. It logs a failure unless the previous attempt failed in the same way.
func (f *flowCache) start() {
	f.startTried = true
	started, err := flowcache.Start(f.changed, f.changed)
	if err == nil {
		f.replace(started, "")
	} else if err.Error() != f.failure {
		f.log.Warn("going on without the flow cache", "reason", err)
		f.replace(nil, err.Error())
	}
}

// cachedDevices sorts the host's devices for the cache. Its uplinks are those of the fast path or,
// with EVPN, the VXLAN devices. Its bridges are the provider bridges and the State's other devices.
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

// replace closes the running cache, if there is one, and puts next in its place. next may be nil.
func (f *flowCache) replace(next *flowcache.Cache, failure string) {
	f.mu.Lock()
	old := f.running
	f.running = next
	f.failure = failure
	f.mu.Unlock()
	if old != nil {
		old.Close()
	}
}

// status returns nil unless the cache is wanted.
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
