package flowcache

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/nlsock"
	cacheloader "ovn-bgp-agent/loader/flowcache"
)

// This file holds the guard's subscriptions. They are not shared with the rest of the process, because each has
// a socket filter of the programs' that stops the cache as soon as the kernel sends an event.

// routingGroups tell of changes that void the entries, but that never rule out a device or a path. So their events
// are not read, and a large routing table costs the guard nothing.
var routingGroups = []int{
	unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE,
	unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE,
	unix.RTNLGRP_IPV4_NETCONF, unix.RTNLGRP_IPV6_NETCONF,
	unix.RTNLGRP_NEXTHOP, unix.RTNLGRP_BRVLAN,
}

var deviceGroups = []int{unix.RTNLGRP_LINK, unix.RTNLGRP_TC, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR}

// events are the sources that wake the guard.
type events struct {
	routing, devices, neighbours *nlsock.Socket
	// nftables and ipsec are nil on a kernel that lacks them. No security association acts without a policy, so
	// ipsec has only the events of policies, and new keys do not empty the cache.
	nftables, ipsec *nlsock.Socket

	opened []*nlsock.Socket
	// epoll is readable while any source is. Go's scheduler waits for it, which costs an idle guard much less than a
	// blocking system call would.
	epoll *os.File
	// rung is set from a call of ring until a wait has ended.
	rung atomic.Bool
}

// subscribe opens the sources. The caller must close the result.
func subscribe(programs *cacheloader.Programs) (*events, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open an epoll descriptor: %w", err)
	}
	errs := []error{unix.SetNonblock(epoll, true)}
	e := &events{epoll: os.NewFile(uintptr(epoll), "epoll")}
	poll := func(fd int) error {
		return unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN})
	}
	errs = append(errs, poll(programs.WakeFD()))

	add := func(socket *nlsock.Socket, err error, attachFilter func(fd int) error) *nlsock.Socket {
		if err == nil {
			e.opened = append(e.opened, socket)
			fd, fdErr := socket.FD()
			err = errors.Join(fdErr, poll(fd), attachFilter(fd))
		}
		if !errors.Is(err, unix.EPROTONOSUPPORT) {
			errs = append(errs, err)
		}
		return socket
	}
	socket, err := nlsock.SubscribeToAny(unix.NETLINK_ROUTE, routingGroups...)
	e.routing = add(socket, err, programs.WatchHost)
	socket, err = nlsock.Subscribe(unix.NETLINK_ROUTE, deviceGroups...)
	e.devices = add(socket, err, programs.WatchHost)
	socket, err = nlsock.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_NEIGH)
	e.neighbours = add(socket, err, programs.WatchNeighbours)
	socket, err = nlsock.Subscribe(unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES)
	e.nftables = add(socket, err, programs.WatchHost)
	socket, err = nlsock.SubscribeToAny(unix.NETLINK_XFRM, host.PolicyGroups...)
	e.ipsec = add(socket, err, programs.WatchHost)

	if err := errors.Join(errs...); err != nil {
		e.close()
		return nil, fmt.Errorf("follow the host's changes: %w", err)
	}
	return e, nil
}

func (e *events) close() {
	for _, socket := range e.opened {
		socket.Close()
	}
	e.epoll.Close()
}

// ring ends the present or the next wait. It is safe for any goroutine.
func (e *events) ring() {
	e.rung.Store(true)
	_ = e.epoll.SetReadDeadline(time.Now()) // It fails only after close.
}

// wait returns when a source has something to read, or at the deadline.
func (e *events) wait(deadline time.Time) {
	raw, err := e.epoll.SyscallConn()
	if err != nil || e.epoll.SetReadDeadline(deadline) != nil || e.rung.Swap(false) {
		return
	}
	// The only error is that the deadline has passed.
	_ = raw.Read(func(epoll uintptr) (done bool) {
		var ready [1]unix.EpollEvent
		count, _ := unix.EpollWait(int(epoll), ready[:], 0)
		return count != 0
	})
	e.rung.Store(false)
}

// drain passes on the queued events of a socket, which may be nil. It calls lost if the socket has overflowed.
func drain(socket *nlsock.Socket, each func(nlsock.Message), lost func()) error {
	if socket == nil {
		return nil
	}
	err := socket.Drain(each)
	if errors.Is(err, unix.ENOBUFS) {
		lost()
		return nil
	}
	return err
}

// awaitPendingChange returns once the change that rtnetlink is making is complete. The kernel sends some events,
// such as RTM_DELROUTE, before it makes the change, and holds the RTNL lock over both. A request for a qdisc takes
// that lock, which one for a link no longer does in newer kernels.
func awaitPendingChange() error {
	err := nlsock.Get(unix.NETLINK_ROUTE, unix.RTM_GETQDISC, tcRequest(0, 0), func(nlsock.Bytes) {})
	if errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}
