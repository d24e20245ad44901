package kernel

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

const (
	// receiveBuffer holds the echo of some thousand writes of our own. An
	// overrun costs a new subscription and a read.
	receiveBuffer = 8 << 20
	// pollInterval is the time between two looks at the proxy entries and at
	// rt_tables, for which the kernel sends no notification.
	pollInterval     = 500 * time.Millisecond
	resubscribeDelay = 100 * time.Millisecond
)

// mayForceBuffer reports whether a buffer may exceed net.core.rmem_max, which by
// default holds only a few hundred notifications. In a user namespace it may not.
var mayForceBuffer = sync.OnceValue(func() bool {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, receiveBuffer) == nil
})

// Overruns counts the times that notifications were lost, and the kernel had to
// be read again. It is safe for any goroutine.
func (k *Kernel) Overruns() uint64 { return k.overruns.Load() }

// Watch calls drifted whenever the kernel may differ from the snapshot, until
// ctx ends. The echoes of our own writes agree with the snapshot and are ignored.
func (k *Kernel) Watch(ctx context.Context, drifted func()) {
	w := watcher{Kernel: k, drifted: drifted}
	var wg sync.WaitGroup
	wg.Go(func() { stream(ctx, w, subscribeLinks, w.linkDiffers) })
	wg.Go(func() { stream(ctx, w, subscribeAddresses, w.addressDiffers) })
	wg.Go(func() { stream(ctx, w, subscribeRoutes, w.routeDiffers) })
	wg.Go(func() { stream(ctx, w, subscribeNeighbours, w.neighbourDiffers) })
	wg.Go(func() { stream(ctx, w, subscribeRaw, w.rawDiffers) })
	defer wg.Wait()
	for tick := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			w.check(w.proxiesDiffer)
			w.check(w.tableNamesDiffer)
		}
	}
}

type watcher struct {
	*Kernel
	drifted func()
}

func (w watcher) check(differs func() bool) {
	w.mu.Lock()
	drift := differs()
	w.stale = w.stale || drift
	w.mu.Unlock()
	if drift {
		w.drifted()
	}
}

// stream follows one kind of notification. The library closes the channel on
// any error, an overrun included, and what happened meanwhile is unknown.
func stream[T any](ctx context.Context, w watcher, subscribe func(chan<- T, <-chan struct{}) error, differs func(T) bool) {
	for ctx.Err() == nil {
		events := make(chan T, 64)
		subscription, cancel := context.WithCancel(ctx)
		if subscribe(events, subscription.Done()) == nil {
			w.check(func() bool { return true })
			for event := range events {
				w.check(func() bool { return differs(event) })
			}
			if ctx.Err() == nil {
				w.overruns.Add(1)
			}
		}
		cancel()
		select {
		case <-ctx.Done():
		case <-time.After(resubscribeDelay):
		}
	}
}

func subscribeLinks(ch chan<- netlink.LinkUpdate, done <-chan struct{}) error {
	return netlink.LinkSubscribeWithOptions(ch, done, netlink.LinkSubscribeOptions{
		ReceiveBufferSize: receiveBuffer, ReceiveBufferForceSize: mayForceBuffer(),
	})
}

func subscribeAddresses(ch chan<- netlink.AddrUpdate, done <-chan struct{}) error {
	return netlink.AddrSubscribeWithOptions(ch, done, netlink.AddrSubscribeOptions{
		ReceiveBufferSize: receiveBuffer, ReceiveBufferForceSize: mayForceBuffer(),
	})
}

func subscribeRoutes(ch chan<- netlink.RouteUpdate, done <-chan struct{}) error {
	return netlink.RouteSubscribeWithOptions(ch, done, netlink.RouteSubscribeOptions{
		ReceiveBufferSize: receiveBuffer, ReceiveBufferForceSize: mayForceBuffer(),
	})
}

func subscribeNeighbours(ch chan<- netlink.NeighUpdate, done <-chan struct{}) error {
	return netlink.NeighSubscribeWithOptions(ch, done, netlink.NeighSubscribeOptions{
		ReceiveBufferSize: receiveBuffer, ReceiveBufferForceSize: mayForceBuffer(),
	})
}

// subscribeRaw follows rules and sysctls, for which the library has no subscription.
func subscribeRaw(ch chan<- syscall.NetlinkMessage, done <-chan struct{}) error {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE,
		unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_IPV4_NETCONF, unix.RTNLGRP_IPV6_NETCONF)
	if err != nil {
		return err
	}
	if err := socket.SetReceiveBufferSize(receiveBuffer, mayForceBuffer()); err != nil {
		socket.Close()
		return err
	}
	go func() {
		<-done
		socket.Close()
	}()
	go func() {
		defer close(ch)
		for {
			messages, _, err := socket.Receive()
			if err != nil && !errors.Is(err, unix.EAGAIN) {
				return
			}
			for _, m := range messages {
				ch <- m
			}
		}
	}()
	return nil
}

func (w watcher) watchesIndex(index int) bool { return w.watched[w.have.names[index]] }

func (w watcher) linkDiffers(u netlink.LinkUpdate) bool {
	got := w.have.linkFrom(u.Link)
	if !w.watched[got.Name] && !w.watchesIndex(got.index) {
		return false
	}
	if u.Family == unix.AF_BRIDGE { // It tells only of the device as a bridge's port.
		return w.have.suppressing[got.Name] && (u.Header.Type == unix.RTM_DELLINK || !isSuppressing(u.Link))
	}
	known := w.have.links[got.Name]
	got.noIPv6 = known.noIPv6
	return u.Header.Type == unix.RTM_DELLINK || got != known
}

func (w watcher) addressDiffers(u netlink.AddrUpdate) bool {
	if !w.watchesIndex(u.LinkIndex) {
		return false
	}
	a, ok := w.have.addressFrom(u.LinkIndex, &u.LinkAddress)
	if !ok { // A link-local address comes with IPv6 being enabled.
		return u.NewAddr == w.have.links[a.Device].noIPv6
	}
	return w.have.addresses[a] != u.NewAddr
}

func (w watcher) routeDiffers(u netlink.RouteUpdate) bool {
	r, ok := w.have.routeFrom(u.Route)
	if !ok || !w.watchedTables[r.Table] {
		return false
	}
	known, exists := w.have.routes[r.key()]
	if r.protocol == unix.RTPROT_BGP && (!exists || known.protocol == unix.RTPROT_BGP) {
		return false
	}
	if u.Type == unix.RTM_DELROUTE {
		return exists
	}
	return known != r
}

func (w watcher) neighbourDiffers(u netlink.NeighUpdate) bool {
	if !w.watchesIndex(u.LinkIndex) || u.Family != unix.AF_INET && u.Family != unix.AF_INET6 {
		return false
	}
	mac, exists := w.have.neighbours[neighbourKey{w.have.names[u.LinkIndex], addrFrom(u.IP)}]
	if u.Type == unix.RTM_NEWNEIGH && u.State&netlink.NUD_PERMANENT != 0 {
		return mac != macFrom(u.HardwareAddr)
	}
	return exists
}

func (w watcher) rawDiffers(m syscall.NetlinkMessage) bool {
	if m.Header.Type != unix.RTM_NEWRULE && m.Header.Type != unix.RTM_DELRULE {
		return m.Header.Type == unix.RTM_NEWNETCONF && w.sysctlsDiffer()
	}
	r, priority, err := parseRule(m.Data)
	if err != nil {
		return true
	}
	if priority != state.RulePriority || !w.watchedTables[r.Table] {
		return false
	}
	return w.have.rules[r] > 0 != (m.Header.Type == unix.RTM_NEWRULE)
}

// parseRule reads a rule notification, whose header is laid out as a route's.
func parseRule(data []byte) (r state.Rule, priority uint32, err error) {
	if len(data) < unix.SizeofRtMsg {
		return r, 0, unix.EBADMSG
	}
	header := nl.DeserializeRtMsg(data)
	attrs, err := nl.ParseRouteAttr(data[unix.SizeofRtMsg:])
	r.To = state.IPv6.Default()
	if header.Family == unix.AF_INET {
		r.To = state.IPv4.Default()
	}
	for _, a := range attrs {
		switch a.Attr.Type {
		case unix.FRA_DST:
			r.To = netip.PrefixFrom(addrFrom(a.Value), int(header.Dst_len))
		case unix.FRA_TABLE:
			r.Table = state.Table(nl.NativeEndian().Uint32(a.Value))
		case unix.FRA_PRIORITY:
			priority = nl.NativeEndian().Uint32(a.Value)
		}
	}
	return r, priority, err
}

func (w watcher) sysctlsDiffer() bool {
	for s := range w.have.sysctls {
		if !sysctlIsOn(s) {
			return true
		}
	}
	return false
}

func (w watcher) proxiesDiffer() bool {
	if len(w.have.proxies) == 0 {
		return false
	}
	now, err := w.listProxies(w.have)
	return err == nil && !maps.Equal(now, w.have.proxies)
}

func (w watcher) tableNamesDiffer() bool {
	return !w.stale && !slices.Equal(w.files.read(), w.have.tables)
}
