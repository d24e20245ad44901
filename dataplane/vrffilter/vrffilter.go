// Package vrffilter keeps packets from a VNI out of the host. It owns the nftables
// table "inet ovn-bgp-agent", which outlives the process.
//
// A VRF alone does not do that. The kernel looks at its table of local addresses
// before a VRF's, so every address of the host is also an address in every VNI.
package vrffilter

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/rtnl"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// Filter writes the table and watches it. Dropped is safe for any goroutine; the
// other methods are for one.
type Filter struct {
	drifted func()
	// stopWatching is nil until the table has been written.
	stopWatching func()
	// absent is set once the kernel is known to have no table. It spares a node
	// without VNIs any further request.
	absent atomic.Bool

	// mu keeps the watcher from comparing the table while it is being written.
	mu   sync.Mutex
	want []kernel.VRF
}

// New reads and writes nothing yet. The filter calls drifted when someone else has
// changed the table.
func New(drifted func()) *Filter { return &Filter{drifted: drifted} }

// Close stops watching, and leaves the table as it is.
func (f *Filter) Close() {
	if f.stopWatching != nil {
		f.stopWatching()
		f.stopWatching = nil
	}
}

// Plan returns what Sync would change, and writes nothing.
func Plan(vrfs []kernel.VRF) ([]state.Change, error) {
	d, err := compare(vrfs)
	return d.changes(), err
}

// Sync makes the table close exactly these VRFs, in one transaction. Without any it
// removes the table. Repeating it changes nothing.
func (f *Filter) Sync(vrfs []kernel.VRF) ([]state.Change, error) {
	if len(vrfs) == 0 && f.absent.Load() {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.want = vrfs
	f.absent.Store(false)
	d, err := compare(vrfs)
	if err != nil {
		return nil, err
	}
	err = d.write()
	if err != nil {
		return nil, err
	}
	f.absent.Store(len(vrfs) == 0)
	if len(vrfs) > 0 && f.stopWatching == nil {
		f.stopWatching = task.Start(f.watch)
	}
	return d.changes(), nil
}

// Dropped counts the packets that the table has dropped since it was made.
// It is zero without a table.
func (f *Filter) Dropped() (uint64, error) {
	if f.absent.Load() {
		return 0, nil
	}
	return readDropped()
}

// watch compares the table after each transaction that has touched it, and after
// events may have been lost. Our own transactions leave no difference.
func (f *Filter) watch(ctx context.Context) {
	touched := false
	rtnl.Follow(ctx, subscribe, func(bool) { f.check() }, func(event nlsock.Message) {
		endsTransaction := event.Type&0xff == unix.NFT_MSG_NEWGEN
		if !endsTransaction {
			touched = touched || concernsTable(event)
		} else if touched {
			touched = false
			f.check()
		}
	})
}

func (f *Filter) check() {
	f.mu.Lock()
	changes, err := Plan(f.want)
	f.mu.Unlock()
	if err != nil || len(changes) > 0 {
		f.absent.Store(false)
		f.drifted()
	}
}

// concernsTable relies on every kind of event naming its table in the first attribute.
func concernsTable(event nlsock.Message) bool {
	const headerSize = 4
	family := event.Data.Uint8At(0)
	name := event.Data.From(headerSize).Attr(unix.NFTA_TABLE_NAME).String()
	return family == unix.NFPROTO_INET && name == table.Name
}

func subscribe(events chan<- nlsock.Message, done <-chan struct{}) error {
	return nlsock.Stream(events, done, unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES)
}
