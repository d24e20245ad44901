package peering

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// This file notices drift: a change in the kernel after which the learned routes, those from the BGP
// peers, must be compared with the main table again.

// watcher notices when the table that was read from the kernel goes out of date. It follows
// the learned routes, the connected networks on which their gateways are, and the devices and
// source addresses that they use. Apply sets the atomic fields while the watcher's goroutine runs.
type watcher struct {
	// drifted is set by the watcher, and cleared by Apply before it reads the kernel again.
	drifted atomic.Bool
	// have is the table with which route events are compared. It is nil while the kernel is being read.
	have    atomic.Pointer[table]
	devices atomic.Pointer[map[state.Device]bool]
	sources atomic.Pointer[[]netip.Addr]

	changed func()
	stop    func()
}

// watch starts a watcher, which calls changed whenever it has set drifted.
func watch(changed func()) *watcher {
	w := &watcher{changed: changed}
	w.devices.Store(&map[state.Device]bool{})
	w.sources.Store(new([]netip.Addr))
	w.stop = task.Start(w.run)
	return w
}

func (w *watcher) run(ctx context.Context) {
	listen := func() (nlsock.Source, error) {
		return nlsock.Listen(nlsock.Routes | nlsock.Links | nlsock.Addresses)
	}
	nlsock.Follow(ctx, listen, w.markDrifted, func(event nlsock.Message) {
		if w.matters(event) {
			w.markDrifted()
		}
	})
}

func (w *watcher) markDrifted() {
	w.drifted.Store(true)
	w.changed()
}

// follow replaces the set of watched devices. A new set counts as drift, because a device
// may have changed between the time it was read and now.
func (w *watcher) follow(devices map[state.Device]bool) {
	before := w.devices.Swap(&devices)
	if !maps.Equal(*before, devices) {
		w.markDrifted()
	}
}

// follows reports whether all of the devices are watched.
func (w *watcher) follows(devices map[state.Device]bool) bool {
	watched := *w.devices.Load()
	for device := range devices {
		if !watched[device] {
			return false
		}
	}
	return true
}

// compareWith sets the table with which route events are compared. With nil, every event
// of a learned route counts as drift.
func (w *watcher) compareWith(have *table) { w.have.Store(have) }

// matters reports whether an event may have made the table out of date.
func (w *watcher) matters(event nlsock.Message) bool {
	switch event.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		name := event.Data.From(unix.SizeofIfInfomsg).Attr(unix.IFLA_IFNAME).String()
		watched := *w.devices.Load()
		return watched[state.Device(name)]
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		// When an address goes, the kernel deletes the IPv4 routes that have it as their
		// source, and takes the source off the IPv6 routes. It sends no event for either.
		address := nlsock.ParseAddress(event.Data).Addr()
		return slices.Contains(*w.sources.Load(), address)
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		route, ok := nlsock.ParseRoute(event.Data)
		return ok && w.routeMatters(route, event.Type == unix.RTM_DELROUTE)
	}
	return false
}

func (w *watcher) routeMatters(route nlsock.Route, deleted bool) bool {
	if route.Table != unix.RT_TABLE_MAIN {
		return false
	}
	if route.Metric != state.LearnedMetric && !isConnected(route) {
		return false
	}
	have := w.have.Load()
	return have == nil || !have.agrees(route, deleted)
}
