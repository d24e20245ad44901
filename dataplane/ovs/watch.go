package ovs

import (
	"context"
	"maps"
	"sync"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// watchedBridge keeps a copy of the agent's flows on one bridge up to date.
type watchedBridge struct {
	name state.Device
	// stop ends the watching, and waits for its goroutines.
	stop func()
	// reread asks for the flows to be read again.
	reread task.Signal

	mu    sync.Mutex
	flows bridgeFlows
	// err is set while the flows are not known.
	err error
	// writes counts the agent's own writes. A read during which it changed is out of date.
	writes int
	// synced is the Want that the bridge is known to be equal to, or nil.
	synced *Want
}

// watchBridge reads the flows of a bridge. From then on it reads them in the background whenever
// they change, and calls drifted if they differ from the copy.
func watchBridge(ctx context.Context, name state.Device, drifted func()) *watchedBridge {
	b := &watchedBridge{name: name, reread: task.NewSignal()}
	b.flows, b.err = readFlows(ctx, name)
	b.stop = task.Start(
		func(ctx context.Context) { monitorFlows(ctx, name, b.reread.Send) },
		func(ctx context.Context) { b.rereadOnRequest(ctx, drifted) })
	return b
}

// rereadOnRequest reads the flows after each signal of reread, and after a failed read, until ctx ends.
func (b *watchedBridge) rereadOnRequest(ctx context.Context, drifted func()) {
	const retryDelay = time.Second
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.reread:
		case <-retry:
		}

		b.mu.Lock()
		writesBefore := b.writes
		b.mu.Unlock()

		flows, err := readFlows(ctx, b.name)
		if ctx.Err() != nil {
			return
		}
		retry = nil
		if err != nil {
			retry = time.After(retryDelay)
		}

		changed := b.store(flows, err, writesBefore)
		if changed {
			drifted()
		}
	}
}

// store takes the result of a read, and reports whether it differs from the copy. A read that
// overlapped a write of the agent's is discarded and repeated.
func (b *watchedBridge) store(flows bridgeFlows, err error, writesBefore int) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writes != writesBefore {
		b.reread.Send()
		return false
	}

	sameOutcome := (err == nil) == (b.err == nil)
	sameFlows := maps.Equal(flows.table, b.flows.table) && maps.Equal(flows.barrier, b.flows.barrier)
	b.flows = flows
	b.err = err
	if sameOutcome && sameFlows {
		return false
	}
	b.synced = nil
	return true
}

// forgetSynced has the next Sync compare everything.
func (b *watchedBridge) forgetSynced() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.synced = nil
}
