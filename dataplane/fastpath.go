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
	// pending receives the programs that are being loaded in the background. It is nil if there are none.
	pending chan loadedFastPath

	// mu guards the fields below against lookup and status, which other goroutines call.
	mu sync.Mutex
	// running is nil while no programs are loaded, and reason then says why.
	running *fastpath.FastPath
	reason  string
	// loading is set from the start of a load in the background to the end of the sync that takes its result.
	loading bool
	// stop ends the goroutines of running.
	stop func()
}

// loadedFastPath holds new programs, or else the reason why the classic path is used.
type loadedFastPath struct {
	programs *fastpath.FastPath
	reason   string
}

// configure replaces the programs if the settings that concern them have changed. If it returns an
// error, the earlier programs and settings stay.
//
// The first programs are loaded in the background, so that no announcement waits for the kernel's verifier.
// That is not so if the settings insist on them, since the agent must then refuse to run without.
func (f *fastPath) configure(s state.Settings) error {
	// A change of these two must not reload the programs.
	s.FRRInterval = 0
	s.SwitchDatabase = state.SwitchDatabase{}
	if reflect.DeepEqual(s, f.settings) {
		return nil
	}
	f.awaitPending()
	if s.Mode == state.ModeAuto && f.running == nil {
		f.settings = s
		f.loadInBackground(s)
		return nil
	}

	loaded, err := f.load(s)
	if err != nil {
		return err
	}
	f.settings = s
	f.adopt(loaded)
	return nil
}

// loadInBackground calls changed when the programs are loaded, so that a pass takes them.
func (f *fastPath) loadInBackground(s state.Settings) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loading = true
	f.reason = "the programs are being loaded"

	pending := make(chan loadedFastPath, 1)
	f.pending = pending
	go func() {
		loaded, _ := f.load(s) // Only settings that insist on the fast path cause an error.
		pending <- loaded
		f.changed()
	}()
}

// awaitPending takes the programs that are being loaded in the background, if there are any.
func (f *fastPath) awaitPending() {
	if f.pending != nil {
		f.adopt(<-f.pending)
		f.pending = nil
	}
}

// adopt puts newly loaded programs in the place of the running ones.
func (f *fastPath) adopt(loaded loadedFastPath) {
	previous := f.running
	f.unload()
	f.detached = false
	if loaded.programs != nil && previous != nil {
		// If this fails, the fast path's guard tries again, and the next pass reports the fault.
		_ = loaded.programs.TakeOver(previous)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = loaded.programs
	f.reason = loaded.reason
	if f.running != nil {
		f.stop = task.Start(f.running.Run, f.running.DetachPredecessor)
	}
}

// load returns an error only if the settings insist on the fast path.
func (f *fastPath) load(s state.Settings) (loadedFastPath, error) {
	if s.Mode == state.ModeOVS {
		return loadedFastPath{reason: "the dataplane is set to ovs"}, nil
	}
	programs, err := fastpath.Load(fastpath.Options{
		Uplinks:        s.Uplinks,
		BypassFirewall: s.BypassFirewall,
		Lease:          s.Lease,
		Log:            f.log,
		Changed:        f.changed,
	})
	if err == nil {
		return loadedFastPath{programs: programs}, nil
	}
	if s.Mode == state.ModeEBPF {
		return loadedFastPath{}, fmt.Errorf("the dataplane is set to ebpf, but the fast path does not load: %w", err)
	}
	reason := "the fast path does not load: " + err.Error()
	f.log.Warn("using the classic path", "reason", reason)
	return loadedFastPath{reason: reason}, nil
}

// close lets go of all programs, also of those that are still being loaded.
func (f *fastPath) close() {
	f.awaitPending()
	f.unload()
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
// It attaches nothing while the State is partial, or the programs are being loaded. The programs of the
// previous agent then go on forwarding, for one lease at most.
func (f *fastPath) sync(want state.FastPath, partial bool) error {
	isStillLoading := f.pending != nil && len(f.pending) == 0
	if isStillLoading {
		return nil
	}
	f.awaitPending()
	defer f.endLoading()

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

func (f *fastPath) endLoading() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loading = false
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
	status := state.FastPathStatus{Reason: f.reason}
	if f.running != nil {
		status = f.running.Status()
	}
	status.Loading = f.loading
	return status
}
