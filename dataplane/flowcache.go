package dataplane

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"ovn-bgp-agent/dataplane/flowcache"
	"ovn-bgp-agent/dataplane/flowcache/conntrack"
	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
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

// giveBackSysctls is the phase of a cleanup that undoes what an earlier release's flow cache has set.
func (p *pass) giveBackSysctls() {
	changes, err := p.writer.giveBackSysctls()
	p.addChanges(changes...)
	if err != nil {
		p.addFault(state.Fault{Object: "conntrack's sysctls", Cause: err.Error(), Minor: true})
	}
}

// flowCache starts and stops the flow cache, as each State asks. A pass waits for none of that.
type flowCache struct {
	log     *slog.Logger
	changed func()
	// asked is what the running cache was started for. Another size or mode starts a new one.
	asked state.FlowCacheWant
	// running is nil while the cache is not wanted. Other goroutines read it for the status.
	running atomic.Pointer[flowcache.Cache]
	// waiting is set while the cache is wanted, but the databases have not been read yet.
	waiting atomic.Bool

	// background holds the goroutines that close an old cache or give back the sysctls.
	background sync.WaitGroup
	// giveBackTried is set once the sysctls have been given back, or are being. After a failure, giveBackFailed
	// lets forget clear it.
	giveBackTried  bool
	giveBackFailed atomic.Bool
}

// forget makes the next sync give back the sysctls again, if that has failed.
func (f *flowCache) forget() {
	if f.giveBackFailed.Swap(false) {
		f.giveBackTried = false
	}
}

func (f *flowCache) sync(want *state.State, fast *fastPath) {
	if !f.giveBackTried {
		f.giveBackTried = true
		f.background.Go(f.giveBackSysctls)
	}

	wanted := want.FlowCache.Mode != state.FlowCacheOff
	running := f.running.Load()
	switch {
	case !wanted:
		f.replace(nil)
	case want.Partial:
		// A partial State lacks devices. And loading would take CPU time from the reading of the databases.
	case running != nil && f.asked == want.FlowCache:
		running.Follow(cacheWant(want, fast.settings, fast.status()))
	default:
		f.asked = want.FlowCache
		opts := flowcache.Options{
			Programs: cacheloader.Options{Flows: f.asked.Flows},
			Required: f.asked.Mode == state.FlowCacheOn,
			Log:      f.log,
			Changed:  f.changed,
		}
		f.replace(flowcache.Start(opts, cacheWant(want, fast.settings, fast.status())))
	}
	f.waiting.Store(wanted && want.Partial)
}

// giveBackSysctls may have to go through all of conntrack's table.
func (f *flowCache) giveBackSysctls() {
	const dryRun = false
	changes, err := conntrack.GiveBackSysctls(dryRun)
	for _, change := range changes {
		f.log.Info("gave back what an earlier flow cache had set", "object", change.Object)
	}
	if err != nil {
		f.log.Warn("cannot give back the sysctls of an earlier flow cache", "error", err)
		f.giveBackFailed.Store(true)
	}
}

// cacheWant sorts the host's devices for the cache. Its uplinks are those of the fast path or, with EVPN, the VXLAN
// devices. Packets cross the provider bridges, their VLAN devices and the other devices of the VNIs.
func cacheWant(want *state.State, settings state.Settings, fast state.FastPathStatus) flowcache.Want {
	cache := flowcache.Want{
		TunnelPeers: want.TunnelPeers,
		// While the fast path is down, the firewall acts on every packet, whatever the option says.
		SkipsFirewall: settings.BypassFirewall && fast.Active,
	}
	for _, h := range fast.Hooks {
		if h.Role == state.RoleUplink {
			cache.Uplinks = append(cache.Uplinks, h.Device)
		}
	}
	for _, b := range want.Bridges {
		cache.Crossed = append(cache.Crossed, b.Name)
	}
	for _, l := range want.Links {
		onlyAnnounces := l.Kind == state.KindDummy || (l.Kind == state.KindVRF && l.VNI == 0)
		switch {
		case l.Kind == state.KindVXLAN:
			cache.Uplinks = append(cache.Uplinks, l.Name)
		case l.Peer != "":
			cache.Crossed = append(cache.Crossed, l.Name, l.Peer)
		case !onlyAnnounces:
			cache.Crossed = append(cache.Crossed, l.Name)
		}
	}
	return cache
}

// replace puts next, which may be nil, in the place of the running cache. Detaching the old one takes some
// milliseconds for each tap.
func (f *flowCache) replace(next *flowcache.Cache) {
	if old := f.running.Swap(next); old != nil {
		f.background.Go(old.Close)
	}
}

func (f *flowCache) close() {
	f.replace(nil)
	f.background.Wait()
}

// status returns nil unless the cache is wanted.
func (f *flowCache) status() *state.FlowCacheStatus {
	waiting := f.waiting.Load()
	if running := f.running.Load(); running != nil {
		return new(running.Status())
	}
	if waiting {
		return &state.FlowCacheStatus{Reason: "it waits for the databases"}
	}
	return nil
}
