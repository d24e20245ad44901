package dataplane

import (
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"sync"

	"ovn-bgp-agent/dataplane/fastpath"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// fastPath loads, replaces or detaches the eBPF programs as the mode asks.
type fastPath struct {
	log      *slog.Logger
	changed  func()
	settings state.Settings
	// detached is set once no program of ours is known to be attached.
	detached bool

	mu      sync.Mutex
	running *fastpath.FastPath
	stop    func()
	// reason says why nothing is running.
	reason string
}

func (f *fastPath) configure(s state.Settings) error {
	s.FRRInterval = 0
	if reflect.DeepEqual(s, f.settings) {
		return nil
	}
	var loaded *fastpath.FastPath
	reason := "the dataplane is set to ovs"
	if s.Mode != state.ModeOVS {
		var err error
		loaded, err = fastpath.Load(fastpath.Options{
			Uplinks: s.Uplinks, BypassFirewall: s.BypassFirewall, Lease: s.Lease, Log: f.log, Changed: f.changed,
		})
		if err != nil && s.Mode == state.ModeEBPF {
			return fmt.Errorf("the dataplane is set to ebpf, but the fast path does not load: %w", err)
		}
		if err != nil {
			reason = "the fast path does not load: " + err.Error()
			f.log.Warn("using the classic path", "reason", reason)
		}
	}
	previous := f.running
	f.unload()
	f.settings, f.detached = s, false
	if loaded != nil && previous != nil {
		// After a failure the guard tries again, and the next pass reports it.
		_ = loaded.TakeOver(previous)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.running, f.reason = loaded, reason
	if loaded != nil {
		f.stop = task.Start(loaded.Run, loaded.DetachPredecessor)
	}
	return nil
}

// unload leaves the programs attached, for a successor to replace.
func (f *fastPath) unload() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running == nil {
		return
	}
	f.stop()
	if err := f.running.Close(); err != nil {
		f.log.Warn("cannot close the fast path", "error", err)
	}
	f.running = nil
}

// sync attaches nothing while want is partial. A predecessor's programs then stay at
// work, for one lease at most.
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

// lookup returns nil if the maps hold nothing for addr, or none are loaded.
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
