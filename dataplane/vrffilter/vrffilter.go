// Package vrffilter keeps packets from a VNI out of the host. It owns the nftables
// table "inet ovn-bgp-agent", which outlives the process.
//
// A VRF alone does not keep them out. The kernel consults the local routing table before
// a VRF's table, so every address of the host can also be reached from every VNI.
package vrffilter

import (
	"slices"
	"sync"
	"sync/atomic"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// Filter writes the table, and watches it for changes by others. Any goroutine may call
// Dropped. The other methods must all be called by the same one.
type Filter struct {
	drifted func()
	// stopWatching is nil until the table has been written.
	stopWatching func()
	// absent is set once the kernel is known not to have the table. It spares a node
	// without VNIs any further request.
	absent atomic.Bool
	// inSync is set while the table is known to match want.
	inSync atomic.Bool

	// mu keeps the watcher from comparing the table while Sync writes it.
	mu sync.Mutex
	// want is what Sync was last given. Only Sync changes it, and so may read it without mu.
	want []kernel.VRF
}

// New returns a Filter, and reads and writes nothing yet. The Filter calls drifted, from
// another goroutine, when someone else has changed the table.
func New(drifted func()) *Filter { return &Filter{drifted: drifted} }

// Close stops watching, and leaves the table as it is.
func (f *Filter) Close() {
	if f.stopWatching != nil {
		f.stopWatching()
		f.stopWatching = nil
	}
}

// Forget makes the next Sync compare the table, even if no event has told of a change. That
// is how a new net.ipv4.ip_local_port_range, which sends no event, gets into the rules.
func (f *Filter) Forget() { f.inSync.Store(false) }

// Plan returns what Sync would change, and writes nothing.
func Plan(vrfs []kernel.VRF) ([]state.Change, error) {
	diff, err := compare(vrfs)
	return diff.changes(), err
}

// Sync makes the table close the host to exactly these VRFs, in one transaction. Without any
// VRF it removes the table. A repeated call asks the kernel nothing, unless the table has
// drifted or Forget was called. The caller must not change vrfs afterwards.
func (f *Filter) Sync(vrfs []kernel.VRF) ([]state.Change, error) {
	if len(vrfs) == 0 && f.absent.Load() {
		return nil, nil
	}
	if f.inSync.Load() && slices.EqualFunc(vrfs, f.want, sameElements) {
		return nil, nil
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.want = vrfs
	f.absent.Store(false)
	f.inSync.Store(false)
	diff, err := compare(vrfs)
	if err != nil {
		return nil, err
	}
	err = diff.write()
	if err != nil {
		return nil, err
	}

	f.absent.Store(len(vrfs) == 0)
	f.inSync.Store(true)
	if len(vrfs) > 0 && f.stopWatching == nil {
		f.stopWatching = task.Start(f.watch)
	}
	return diff.changes(), nil
}

// Dropped counts the packets that the table has dropped since it was made.
// It is zero without a table.
func (f *Filter) Dropped() (uint64, error) {
	if f.absent.Load() {
		return 0, nil
	}
	return readDropped()
}
