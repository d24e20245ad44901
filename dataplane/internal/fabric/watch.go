package fabric

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// watcher follows the learned routes, the connected networks on which their
// gateways are, and the devices that they use.
type watcher struct {
	drifted atomic.Bool
	devices atomic.Pointer[map[state.Device]bool]
	changed func()
	stop    func()
}

func watch(changed func()) *watcher {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	w := &watcher{changed: changed, stop: func() { cancel(); wg.Wait() }}
	w.devices.Store(&map[state.Device]bool{})
	wg.Go(func() { stream(ctx, w, netlink.RouteSubscribe, routeMatters) })
	wg.Go(func() { stream(ctx, w, netlink.LinkSubscribe, w.linkMatters) })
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

func (w *watcher) linkMatters(u netlink.LinkUpdate) bool {
	return (*w.devices.Load())[state.Device(u.Attrs().Name)]
}

func routeMatters(u netlink.RouteUpdate) bool {
	return u.Table == unix.RT_TABLE_MAIN && (u.Priority == state.LearnedMetric || isConnected(u.Route))
}

// stream subscribes again after an overrun, on which the library closes the channel.
func stream[T any](ctx context.Context, w *watcher, subscribe func(chan<- T, <-chan struct{}) error, matters func(T) bool) {
	const pause = 100 * time.Millisecond
	for ctx.Err() == nil {
		events := make(chan T, 64)
		subscription, cancel := context.WithCancel(ctx)
		if subscribe(events, subscription.Done()) == nil {
			w.mark()
			for event := range events {
				if matters(event) {
					w.mark()
				}
			}
		}
		cancel()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}
