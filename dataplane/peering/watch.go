package peering

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file notices drift: a change of the learned routes in the kernel that the agent has not made.

// watcher follows the learned routes, and the devices and source addresses that they use. The kernel sends
// no event for the IPv4 routes that it deletes with a device or an address.
type watcher struct {
	// drift grows with each such change.
	drift   atomic.Int64
	changed func()
	running sync.WaitGroup

	mu sync.Mutex
	// listener is nil until the first start, and after it has failed.
	listener *nlsock.Listener
	closed   bool
	devices  map[int]bool
	sources  map[netip.Addr]bool
}

func newWatcher(changed func()) *watcher {
	w := &watcher{changed: changed, devices: map[int]bool{}, sources: map[netip.Addr]bool{}}
	// Counting from the time since the boot puts a new root helper ahead of the one that it replaces.
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Every kernel has this clock.
	w.drift.Store(now.Nano())
	return w
}

// start has the watcher run, unless it does already. It misses no event that follows the call.
func (w *watcher) start() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return errors.New("the dataplane is closed")
	}
	if w.listener != nil {
		return nil
	}
	listener, err := nlsock.Listen(nlsock.Routes | nlsock.Links | nlsock.Addresses)
	if err != nil {
		return err
	}
	w.listener = listener
	w.running.Go(func() { w.run(listener) })
	return nil
}

// run ends with the listener. That counts as drift, so the table is read again, which starts a new one.
func (w *watcher) run(listener *nlsock.Listener) {
	_ = listener.Forward(w.markDrifted, func(event nlsock.Message) {
		if w.matters(event) {
			w.markDrifted()
		}
	})
	listener.Close()
	w.mu.Lock()
	w.listener = nil
	w.mu.Unlock()
	w.markDrifted()
}

func (w *watcher) close() {
	w.mu.Lock()
	w.closed = true
	listener := w.listener
	w.mu.Unlock()
	if listener != nil {
		listener.Close()
	}
	w.running.Wait()
}

func (w *watcher) markDrifted() {
	w.drift.Add(1)
	w.changed()
}

// follow watches a device until it is deleted, and a source address.
func (w *watcher) follow(ifindex int, source netip.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.devices[ifindex] = true
	w.sources[source] = true
}

// matters reports whether an event may mean that a learned route has changed.
func (w *watcher) matters(event nlsock.Message) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch event.Type {
	case unix.RTM_NEWLINK:
		isDown := nlsock.LinkFlags(event.Data)&unix.IFF_UP == 0
		return isDown && w.devices[nlsock.Ifindex(event.Data)]
	case unix.RTM_DELLINK:
		ifindex := nlsock.Ifindex(event.Data)
		used := w.devices[ifindex]
		// A port that leaves a bridge has this event too, in the family of bridges.
		if event.Data.Uint8At(0) == unix.AF_UNSPEC {
			delete(w.devices, ifindex)
		}
		return used
	case unix.RTM_DELADDR:
		// IPv4 routes go with their source, and with the last address of their device. IPv6 routes lose the source.
		return w.devices[nlsock.Ifindex(event.Data)] || w.sources[nlsock.ParseAddress(event.Data).Addr()]
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		route, ok := nlsock.ParseRoute(event.Data)
		return ok && !event.IsOwn() && route.Table == unix.RT_TABLE_MAIN && route.Metric == state.LearnedMetric
	}
	return false
}
