package peering

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/rtnl"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// watcher follows the learned routes, the connected networks on which their
// gateways are, and the devices and source addresses that they use.
type watcher struct {
	drifted atomic.Bool
	// have is nil while the kernel is being read.
	have    atomic.Pointer[table]
	devices atomic.Pointer[map[state.Device]bool]
	sources atomic.Pointer[[]netip.Addr]
	changed func()
	stop    func()
}

func watch(changed func()) *watcher {
	w := &watcher{changed: changed}
	w.devices.Store(&map[state.Device]bool{})
	w.sources.Store(new([]netip.Addr))
	w.stop = task.Start(follow(w, netlink.RouteSubscribe, w.routeMatters), follow(w, netlink.LinkSubscribe, w.linkMatters),
		follow(w, netlink.AddrSubscribe, w.addressMatters))
	return w
}

func (w *watcher) mark() {
	w.drifted.Store(true)
	w.changed()
}

// follow asks for another look if the devices are new, since one may have
// changed after it was read.
func (w *watcher) follow(devices map[state.Device]bool) {
	if before := w.devices.Swap(&devices); !maps.Equal(*before, devices) {
		w.mark()
	}
}

func (w *watcher) follows(devices map[state.Device]bool) bool {
	followed := *w.devices.Load()
	for device := range devices {
		if !followed[device] {
			return false
		}
	}
	return true
}

func (w *watcher) compareWith(have *table) { w.have.Store(have) }

func (w *watcher) linkMatters(u netlink.LinkUpdate) bool {
	return (*w.devices.Load())[state.Device(u.Attrs().Name)]
}

// addressMatters is for the kernel's habit of silently dropping an IPv4 route, and
// an IPv6 route's source, when that address goes.
func (w *watcher) addressMatters(u netlink.AddrUpdate) bool {
	addr, _ := netipx.FromStdIP(u.LinkAddress.IP)
	return slices.Contains(*w.sources.Load(), addr)
}

func (w *watcher) routeMatters(u netlink.RouteUpdate) bool {
	if u.Table != unix.RT_TABLE_MAIN || u.Priority != state.LearnedMetric && !isConnected(u.Route) {
		return false
	}
	have := w.have.Load()
	return have == nil || !have.agrees(u)
}

func follow[T any](w *watcher, subscribe func(chan<- T, <-chan struct{}) error, matters func(T) bool) func(context.Context) {
	return func(ctx context.Context) {
		rtnl.Follow(ctx, subscribe, func(bool) { w.mark() }, func(event T) {
			if matters(event) {
				w.mark()
			}
		})
	}
}
