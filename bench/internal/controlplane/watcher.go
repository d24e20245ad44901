package controlplane

import (
	"errors"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

// announcer is the device whose addresses FRR announces.
const announcer = "bgp-nic"

const watchBuffer = 64 << 20

// watcher follows the node's kernel, and knows nothing of either agent.
type watcher struct {
	t     lab.T
	index uint32

	mu        sync.Mutex
	announced map[netip.Addr]bool
	// writes counts the changes of addresses, routes, rules and permanent neighbours.
	writes int
	err    error
	// pending holds what the current wait still lacks, and done gets its end.
	pending map[netip.Addr]bool
	done    chan time.Time
}

func watch(t lab.T, node *lab.Node) *watcher {
	w := &watcher{t: t, announced: map[netip.Addr]bool{}}
	var socket *nl.NetlinkSocket
	node.Do(func() {
		link, err := netlink.LinkByName(announcer)
		if err == nil {
			w.index = uint32(link.Attrs().Index) //nolint:gosec // An index is positive.
			socket, err = nl.Subscribe(unix.NETLINK_ROUTE,
				unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_NEIGH)
		}
		if err == nil {
			err = socket.SetReceiveBufferSize(watchBuffer, true)
		}
		if err != nil {
			t.Fatalf("watch %s: %v", announcer, err)
		}
	})
	t.Cleanup(socket.Close)
	go w.read(socket)
	return w
}

// read ends when the socket is closed.
func (w *watcher) read(socket *nl.NetlinkSocket) {
	for {
		messages, _, err := socket.Receive()
		if errors.Is(err, unix.EAGAIN) {
			continue
		}
		now := time.Now()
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
		if delete(w.pending, ip); len(w.pending) == 0 {
			w.done <- now
		}
	}
}

// measure times how long after cause all the addresses are announced, or all are
// withdrawn. cause returns when the clock starts.
func (w *watcher) measure(ips []netip.Addr, announced bool, limit time.Duration, cause func() time.Time) Figure {
	done := make(chan time.Time, 1)
	w.mu.Lock()
	w.pending, w.done = map[netip.Addr]bool{}, done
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
		w.t.Fatalf("watch %s: %v", announcer, w.err)
	}
	w.t.Logf("       cut off after %v, with %d of %d addresses done", limit, len(ips)-len(w.pending), len(ips))
	return Figure{Value: limit.Seconds(), AtLeast: true}
}

func (w *watcher) kernelWrites() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writes
}
