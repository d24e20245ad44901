package dataplane

import (
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"ovn-bgp-agent/dataplane/fastpath"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// syncFastPath is the phase that fills the fast path's maps. The fast path must forward just as the
// classic path does, so it does not get the prefixes whose wiring has failed.
func (p *pass) syncFastPath() {
	want := p.want.FastPath
	if len(p.result.Faults) > 0 {
		want.Entries = p.wiredEntries(want)
	}
	err := p.writer.syncFastPath(want, p.want.Partial)
	if err != nil {
		// The classic path still forwards.
		p.addFault(state.Fault{Object: "fast path", Cause: err.Error(), Minor: true})
	}
}

// wiredEntries returns those of the fast path's entries that the classic path can serve.
func (p *pass) wiredEntries(want state.FastPath) []state.FastEntry {
	tables := map[state.Device]state.Table{}
	for _, bridge := range want.Bridges {
		tables[bridge.Name] = bridge.Table
	}
	return slices.DeleteFunc(slices.Clone(want.Entries), func(e state.FastEntry) bool {
		route := state.Route{Table: tables[e.Bridge], To: e.Prefix, Via: e.Via, Device: e.Device}
		return p.wiring.ofRoute(route) != nil
	})
}

// fastPath loads, replaces or detaches the fast path's eBPF programs, as the settings ask.
type fastPath struct {
	log      *slog.Logger
	changed  func()
	settings state.Settings
	// detached is set once it is known that no program of any agent is attached.
	detached bool

	// mu guards the fields below against lookup and status, which other goroutines call.
	mu sync.Mutex
	// running is nil while no programs are loaded, and reason then says why.
	running *fastpath.FastPath
	reason  string
	// stop ends the goroutines of running.
	stop func()
}

// configure replaces the programs if the settings that concern them have changed. If it returns an
// error, the earlier programs and settings stay.
func (f *fastPath) configure(s state.Settings) error {
	// A change of these two must not reload the programs.
	s.FRRInterval = 0
	s.SwitchDatabase = state.SwitchDatabase{}
	if reflect.DeepEqual(s, f.settings) {
		return nil
	}
	loaded, reason, err := f.load(s)
	if err != nil {
		return err
	}

	previous := f.running
	f.unload()
	f.settings = s
	f.detached = false
	if loaded != nil && previous != nil {
		// If this fails, the fast path's guard tries again, and the next pass reports the fault.
		_ = loaded.TakeOver(previous)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = loaded
	f.reason = reason
	if loaded != nil {
		f.stop = task.Start(loaded.Run, loaded.DetachPredecessor)
	}
	return nil
}

// load returns new programs, or else the reason why the classic path is used. It returns an error
// only if the settings insist on the fast path.
func (f *fastPath) load(s state.Settings) (loaded *fastpath.FastPath, reason string, err error) {
	if s.Mode == state.ModeOVS {
		return nil, "the dataplane is set to ovs", nil
	}
	loaded, err = fastpath.Load(fastpath.Options{
		Uplinks:        s.Uplinks,
		BypassFirewall: s.BypassFirewall,
		Lease:          s.Lease,
		Log:            f.log,
		Changed:        f.changed,
	})
	if err == nil {
		return loaded, "", nil
	}
	if s.Mode == state.ModeEBPF {
		return nil, "", fmt.Errorf("the dataplane is set to ebpf, but the fast path does not load: %w", err)
	}
	reason = "the fast path does not load: " + err.Error()
	f.log.Warn("using the classic path", "reason", reason)
	return nil, reason, nil
}

// unload lets go of the programs. They stay attached, so that the next programs can replace them
// without a gap.
func (f *fastPath) unload() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running == nil {
		return
	}
	f.stop()
	err := f.running.Close()
	if err != nil {
		f.log.Warn("cannot close the fast path", "error", err)
	}
	f.running = nil
}

// sync fills the maps and attaches the programs. If none are loaded, it detaches any that were left
// on the host.
//
// It attaches nothing while the State is partial. The programs of the previous agent then go on
// forwarding, for one lease at most.
func (f *fastPath) sync(want state.FastPath, partial bool) error {
	switch {
	case f.running != nil && !partial:
		return f.running.Sync(want)
	case f.running == nil && !f.detached:
		_, err := fastpath.Detach()
		f.detached = err == nil
		return err
	}
	return nil
}

// lookup returns what the maps hold for an address. It returns nil if they hold nothing, or if no
// programs are loaded.
func (f *fastPath) lookup(addr netip.Addr) (*state.FastMatch, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running == nil {
		return nil, nil
	}
	return f.running.Lookup(addr)
}

func (f *fastPath) status() state.FastPathStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running == nil {
		return state.FastPathStatus{Reason: f.reason}
	}
	return f.running.Status()
}
