package kernel

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/rtnl"
	"ovn-bgp-agent/dataplane/state"
)

const (
	// receiveBuffer holds the echo of some thousand writes of our own. An
	// overrun costs a new subscription and a read.
	receiveBuffer = 8 << 20
	// pollInterval is the time between two looks at the proxy entries and at
	// rt_tables, for which the kernel sends no notification.
	pollInterval = 500 * time.Millisecond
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

// stream follows one kind of notification.
func stream[T any](ctx context.Context, w watcher, subscribe func(chan<- T, <-chan struct{}) error, differs func(T) bool) {
	rtnl.Follow(ctx, subscribe, func(lost bool) {
		if lost {
			w.overruns.Add(1)
		}
		w.check(func() bool { return true })
	}, func(event T) { w.check(func() bool { return differs(event) }) })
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
func subscribeRaw(ch chan<- nlsock.Message, done <-chan struct{}) error {
	return nlsock.Stream(ch, done, unix.NETLINK_ROUTE,
		unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_IPV4_NETCONF, unix.RTNLGRP_IPV6_NETCONF)
}

func (w watcher) watchesIndex(index int) bool { return w.watched[w.have.names[index]] }

func (w watcher) linkDiffers(u netlink.LinkUpdate) bool {
	got := w.have.linkFrom(u.Link)
	if !w.watched[got.Name] && !w.watchesIndex(got.index) {
		// The addresses of a device are the host's own only while it is in no VRF.
		name := w.have.names[got.index]
		return u.Family != unix.AF_BRIDGE && len(w.have.firstAddresses[name]) > 0 && got.Master != w.have.links[name].Master
	}
	if u.Family == unix.AF_BRIDGE { // It tells only of the device as a bridge's port.
		return w.have.suppressing[got.Name] && (u.Header.Type == unix.RTM_DELLINK || !isSuppressing(u.Link))
	}
	known := w.have.links[got.Name]
	got.noIPv6 = known.noIPv6
	return u.Header.Type == unix.RTM_DELLINK || got != known
}

func (w watcher) addressDiffers(u netlink.AddrUpdate) bool {
	a, ok := w.have.addressFrom(u.LinkIndex, &u.LinkAddress)
	if !ok { // A link-local address comes with IPv6 being enabled.
		return w.watchesIndex(u.LinkIndex) && u.NewAddr == w.have.links[a.Device].noIPv6
	}
	return w.have.addresses[a] != u.NewAddr
}

// gatewaysDiffer ignores the end of a route from BGP. Those are many, and share a
// few gateways.
func (w watcher) gatewaysDiffer(u netlink.RouteUpdate) bool {
	return slices.ContainsFunc(w.have.gatewaysOf(u.Route), func(g state.Gateway) bool {
		if u.Type == unix.RTM_DELROUTE {
			return w.have.gateways[g] && (g.Default || u.Protocol != unix.RTPROT_BGP && u.Protocol != state.LearnedProtocol)
		}
		return !w.have.gateways[g]
	})
}

func (w watcher) routeDiffers(u netlink.RouteUpdate) bool {
	if direct, ok := w.have.directRouteFrom(u.Route); ok {
		return w.have.directRoutes[direct] != (u.Type == unix.RTM_NEWROUTE)
	}
	if u.Table == unix.RT_TABLE_MAIN {
		return w.gatewaysDiffer(u)
	}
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

func (w watcher) rawDiffers(m nlsock.Message) bool {
	if m.Type != unix.RTM_NEWRULE && m.Type != unix.RTM_DELRULE {
		return m.Type == unix.RTM_NEWNETCONF && (w.forwardingChanged(m.Data) || w.sysctlsDiffer())
	}
	// The header of a rule is laid out as a route's, and starts with these two.
	family, length, attrs := m.Data.Uint8At(0), int(m.Data.Uint8At(1)), m.Data.From(unix.SizeofRtMsg)
	r := state.Rule{To: state.IPv6.Default(), Table: state.Table(attrs.Attr(unix.FRA_TABLE).Uint32())}
	if length > 0 {
		r.To = netip.PrefixFrom(addrFrom([]byte(attrs.Attr(unix.FRA_DST))), length)
	} else if family == unix.AF_INET {
		r.To = state.IPv4.Default()
	}
	if attrs.Attr(unix.FRA_PRIORITY).Uint32() != state.RulePriority || !w.watchedTables[r.Table] {
		return false
	}
	return w.have.rules[r] > 0 != (m.Type == unix.RTM_NEWRULE)
}

// forwardingChanged reads a notification of linux/netconf.h, which names only the
// settings that have changed.
func (w watcher) forwardingChanged(netconf nlsock.Bytes) bool {
	const headerSize, attrIndex, attrForwarding, allDevices = 4, 1, 2, -1
	attrs := netconf.From(headerSize)
	index := int(int32(attrs.Attr(attrIndex).Uint32())) //nolint:gosec // The kernel's type is signed.
	return attrs.Attr(attrForwarding) != nil && (index == allDevices || w.watchesIndex(index))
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
