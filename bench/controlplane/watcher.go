package controlplane

import (
	"errors"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/test/lab"
)

// announcingDevice is the device whose addresses FRR announces.
const announcingDevice = "bgp-nic"

const watchBuffer = 64 << 20

// watcher follows the netlink notifications of the node's kernel, so it measures every
// agent in the same way.
type watcher struct {
	t lab.T
	// index is that of announcingDevice. If it is zero, an address counts as announced while it has a host route.
	index uint32

	mu        sync.Mutex
	announced map[netip.Addr]bool
	// writes counts the changes of addresses, routes, rules and permanent neighbours.
	writes int
	err    error
	// pending holds the addresses that the current measurement still waits for, each with
	// whether it is to be announced. done receives the time at which the last one changed.
	pending map[netip.Addr]bool
	done    chan time.Time
}

func watch(t lab.T, node *lab.Node) *watcher {
	var index uint32
	node.Do(func() {
		link, err := netlink.LinkByName(announcingDevice)
		if err != nil {
			t.Fatalf("watch %s: %v", announcingDevice, err)
		}
		index = uint32(link.Attrs().Index) //nolint:gosec // An index is positive.
	})
	return startWatcher(t, node.Host, index)
}

// watchHostRoutes follows the routes to single IPv4 addresses that a host gets from now on.
func watchHostRoutes(t lab.T, host *lab.Host) *watcher { return startWatcher(t, host, 0) }

func startWatcher(t lab.T, host *lab.Host, index uint32) *watcher {
	w := &watcher{t: t, index: index, announced: map[netip.Addr]bool{}}
	var socket int
	host.Do(func() {
		var err error
		if socket, err = subscribe(); err != nil {
			t.Fatalf("watch %s: %v", host.Name, err)
		}
	})
	var closing atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() { w.read(socket, &closing) })
	t.Cleanup(func() { closing.Store(true); wg.Wait(); unix.Close(socket) })
	return w
}

// subscribe returns a blocking socket, whose reads time out.
func subscribe() (int, error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return 0, err
	}
	const groups = unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV4_RULE | unix.RTMGRP_NEIGH
	return socket, errors.Join(
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, watchBuffer),
		unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Usec: 100_000}),
		unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}))
}

// read receives the notifications on a thread with real-time priority. They carry no
// timestamp, and an ordinary thread could wait a whole time slice behind FRR, which the
// same notification wakes.
func (w *watcher) read(socket int, closing *atomic.Bool) {
	runtime.LockOSThread() // The thread ends with the goroutine.
	if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0); err != nil {
		w.t.Logf("       the clock has no real-time priority, so times may be too long: %v", err)
	}
	for buffer := make([]byte, 64<<10); !closing.Load(); {
		n, err := unix.Read(socket, buffer)
		now := time.Now()
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			continue
		}
		var messages []syscall.NetlinkMessage
		if err == nil {
			messages, err = syscall.ParseNetlinkMessage(buffer[:n])
		}
		w.mu.Lock()
		for _, m := range messages {
			w.note(m, now)
		}
		w.err = err
		w.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (w *watcher) note(m syscall.NetlinkMessage, now time.Time) {
	switch m.Header.Type {
	case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH:
		if n, err := netlink.NeighDeserialize(m.Data); err == nil && n.State&netlink.NUD_PERMANENT == 0 {
			return
		}
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		if route, ok := nlsock.ParseRoute(m.Data); ok && w.index == 0 && route.To.IsSingleIP() {
			w.set(route.To.Addr(), m.Header.Type == unix.RTM_NEWROUTE, now)
		}
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		attrs, _ := syscall.ParseNetlinkRouteAttr(&m) // The kernel's messages are well formed.
		for _, a := range attrs {
			if ip, ok := netip.AddrFromSlice(a.Value); ok && a.Attr.Type == unix.IFA_LOCAL && nl.DeserializeIfAddrmsg(m.Data).Index == w.index {
				w.set(ip, m.Header.Type == unix.RTM_NEWADDR, now)
			}
		}
	}
	w.writes++
}

func (w *watcher) set(ip netip.Addr, announced bool, now time.Time) {
	w.announced[ip] = announced
	if want, waiting := w.pending[ip]; waiting && want == announced {
		delete(w.pending, ip)
		if len(w.pending) == 0 {
			w.done <- now
		}
	}
}

// measure times how long after cause all the addresses are announced, or all are
// withdrawn. cause returns the time from which to count.
func (w *watcher) measure(ips []netip.Addr, announced bool, limit time.Duration, cause func() time.Time) Figure {
	done := make(chan time.Time, 1)
	w.mu.Lock()
	w.pending = map[netip.Addr]bool{}
	w.done = done
	for _, ip := range ips {
		if w.announced[ip] != announced {
			w.pending[ip] = announced
		}
	}
	already := len(ips) - len(w.pending)
	w.mu.Unlock()
	if already > 0 {
		w.t.Fatalf("%d of %d addresses changed before their cause", already, len(ips))
	}
	start := cause()
	select {
	case end := <-done:
		return Figure{Value: end.Sub(start).Seconds()}
	case <-time.After(time.Until(start.Add(limit))):
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		w.t.Fatalf("watch %s: %v", announcingDevice, w.err)
	}
	w.t.Logf("       cut off after %v, with %d of %d addresses done", limit, len(ips)-len(w.pending), len(ips))
	return Figure{Value: limit.Seconds(), AtLeast: true}
}

func (w *watcher) kernelWrites() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writes
}
