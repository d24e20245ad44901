package flowcache

import (
	"errors"
	"fmt"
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
	// bell is an eventfd, by which other goroutines wake the guard.
	bell   int
	polled []unix.PollFd
}

// subscribe opens the sources. The caller must close the result.
func subscribe(programs *cacheloader.Programs) (*events, error) {
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("open an eventfd: %w", err)
	}
	e := &events{bell: bell}
	e.poll(bell)
	e.poll(programs.WakeFD())

	var errs []error
	add := func(socket *nlsock.Socket, err error, attachFilter func(fd int) error) *nlsock.Socket {
		if err == nil {
			err = e.add(socket, attachFilter)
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

func (e *events) add(socket *nlsock.Socket, attachFilter func(fd int) error) error {
	e.opened = append(e.opened, socket)
	fd, err := socket.FD()
	if err != nil {
		return err
	}
	e.poll(fd)
	return attachFilter(fd)
}

func (e *events) poll(fd int) {
	e.polled = append(e.polled, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
}

func (e *events) close() {
	for _, socket := range e.opened {
		socket.Close()
	}
	unix.Close(e.bell)
}

// ring ends the present or the next wait. It is safe for any goroutine until close.
func (e *events) ring() {
	someNumber := [8]byte{3: 1}
	_, _ = unix.Write(e.bell, someNumber[:]) // It fails only if the bell has been rung already.
}

// wait returns when a source has something to read, or at the deadline.
func (e *events) wait(deadline time.Time) {
	timeout := unix.NsecToTimespec(int64(max(0, time.Until(deadline))))
	_, _ = unix.Ppoll(e.polled, &timeout, nil) // After a signal, the guard merely goes round early.
	if bell := e.polled[0]; bell.Revents != 0 {
		var rings [8]byte
		_, _ = unix.Read(e.bell, rings[:])
	}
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
