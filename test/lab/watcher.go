package lab

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"syscall"

	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// A Watcher records every route that the leaf loses, however briefly.
//
// It has two sources. bgpd's log has each withdrawal, even one undone before
// it reached the kernel. The kernel has the routes that went with a session.
type Watcher struct {
	leaf      *Leaf
	logOffset int
	socket    int
	deleted   []netip.Prefix
}

// Watch starts to record withdrawals.
func (l *Leaf) Watch() *Watcher {
	l.t.Helper()
	_, err := l.FRR.askBGPd("debug bgp updates in")
	l.must(err)
	w := &Watcher{leaf: l, logOffset: len(l.FRR.BGPd.Log())}
	l.must(l.try(func() (err error) {
		w.socket, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
		return err
	}))
	l.t.Cleanup(func() { unix.Close(w.socket) })
	// Events wait in the socket until Withdrawn reads them.
	l.must(unix.SetsockoptInt(w.socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 128<<20))
	l.must(unix.Bind(w.socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE}))
	return w
}

var withdrawalLine = regexp.MustCompile(`([0-9a-f.:]+)\S* rcvd UPDATE about (\S+/\d+) .*-- withdrawn`)

// Withdrawn returns, sorted, each prefix withdrawn since the watch began.
func (w *Watcher) Withdrawn() []netip.Prefix {
	w.leaf.t.Helper()
	w.leaf.must(w.drain())
	return w.logged(slices.Clone(w.deleted), func(string) bool { return true })
}

// WithdrawnBy is [Watcher.Withdrawn] for what one node has said.
func (w *Watcher) WithdrawnBy(node *Node) []netip.Prefix {
	w.leaf.t.Helper()
	return w.logged(nil, func(peer string) bool { return w.leaf.peerName(peer) == node.Name })
}

func (w *Watcher) logged(prefixes []netip.Prefix, counts func(peer string) bool) []netip.Prefix {
	for _, match := range withdrawalLine.FindAllStringSubmatch(w.leaf.FRR.BGPd.Log()[w.logOffset:], -1) {
		prefix, err := netip.ParsePrefix(match[2])
		if w.leaf.must(err); counts(match[1]) {
			prefixes = append(prefixes, prefix)
		}
	}
	slices.SortFunc(prefixes, netipx.ComparePrefix)
	return slices.Compact(prefixes)
}

// ExpectNone fails the test if anything has been withdrawn.
func (w *Watcher) ExpectNone() {
	w.leaf.t.Helper()
	if got := w.Withdrawn(); len(got) > 0 {
		w.leaf.t.Errorf("the leaf saw withdrawals of %v, want none", got)
	}
}

func (w *Watcher) drain() error {
	buf := make([]byte, 1<<16)
	for {
		n, err := unix.Read(w.socket, buf)
		if errors.Is(err, unix.EAGAIN) {
			return nil
		} else if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			if prefix, ok := deletedBGPRoute(m); ok {
				w.deleted = append(w.deleted, prefix)
			}
		}
	}
}

func deletedBGPRoute(m syscall.NetlinkMessage) (netip.Prefix, bool) {
	const dstLen, protocol = 1, 5 // Offsets in struct rtmsg.
	if m.Header.Type != unix.RTM_DELROUTE || m.Data[protocol] != unix.RTPROT_BGP {
		return netip.Prefix{}, false
	}
	attrs, _ := syscall.ParseNetlinkRouteAttr(&m) // The kernel wrote it.
	for _, a := range attrs {
		if addr, ok := netip.AddrFromSlice(a.Value); ok && a.Attr.Type == unix.RTA_DST {
			return netip.PrefixFrom(addr, int(m.Data[dstLen])), true
		}
	}
	return netip.Prefix{}, false
}
