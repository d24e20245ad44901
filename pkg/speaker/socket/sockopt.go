package socket

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file sets socket options.

// controlFunc makes the Control function of a net.Dialer or a net.ListenConfig out of set.
func controlFunc(set func(fd int) error) func(string, string, syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) error { return withRawFD(raw, set) }
}

// WithFD calls set with the file descriptor of an open socket.
func WithFD(conn syscall.Conn, set func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return withRawFD(raw, set)
}

func withRawFD(raw syscall.RawConn, set func(fd int) error) error {
	var setErr error
	err := raw.Control(func(fd uintptr) { setErr = set(int(fd)) })
	return cmp.Or(err, setErr)
}

// bindToDevice binds a socket to the Endpoint's device, if it has one. Since Linux 5.7, that needs no
// privilege for a socket that is not yet bound.
func (e Endpoint) bindToDevice(fd int) error {
	var err error
	switch {
	case e.Ifindex != 0:
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, e.Ifindex)
	case e.Device != "":
		err = unix.BindToDevice(fd, string(e.Device))
	}
	if err != nil {
		return fmt.Errorf("bind to %s: %w", e.Device, err)
	}
	return nil
}

// apply sets the options on a socket that talks to peer.
func (o Options) apply(fd int, peer netip.Addr) error {
	err := errors.Join(
		setTTLs(fd, peer, cmp.Or(o.TTL, MaxTTL), o.MinTTL),
		markAsControl(fd, peer),
	)
	if o.Password == "" {
		return err
	}
	return errors.Join(err, setMD5Key(fd, peer, o.Password))
}

// markAsControl marks the packets of a socket as control traffic, so that queues which are full of the VMs'
// packets let them go first. addr is any address of the socket's family.
func markAsControl(fd int, addr netip.Addr) error {
	const (
		// cs6 is the DSCP of routing protocols (RFC 4594), at its place in the traffic class.
		cs6 = 48 << 2
		// priority is TC_PRIO_INTERACTIVE, the highest that needs no capability. The kernel's default maps put
		// it in the first band, as they do TC_PRIO_CONTROL.
		priority = 6
	)
	var classErr error
	if addr.Is4() {
		classErr = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS, cs6)
	} else {
		classErr = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, cs6)
	}
	// This comes second, because setting IP_TOS resets the priority.
	priorityErr := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PRIORITY, priority)
	if err := errors.Join(classErr, priorityErr); err != nil {
		return fmt.Errorf("mark the packets as control traffic: %w", err)
	}
	return nil
}

func setTTLs(fd int, peer netip.Addr, sent, minReceived int) error {
	if peer.Is4() {
		return errors.Join(
			unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TTL, sent),
			unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MINTTL, minReceived),
		)
	}
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, sent),
		unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MINHOPCOUNT, minReceived),
	)
}

// acceptOnlyMaxTTL has the kernel drop the datagrams that a router has forwarded, before they take room in
// the socket's buffer. It needs a filter, because IP_MINTTL works only for TCP.
func acceptOnlyMaxTTL(fd int, local netip.Addr) error {
	const (
		ipHeader   = 1<<32 - 0x100000 // SKF_NET_OFF
		ttlAt      = 8
		hopLimitAt = 7
	)
	offset := uint32(ipHeader + hopLimitAt)
	if local.Is4() {
		offset = ipHeader + ttlAt
	}
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: offset},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: MaxTTL, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: math.MaxUint16}, // Keep all its bytes.
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},              // Drop it.
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program); err != nil {
		return fmt.Errorf("filter by TTL: %w", err)
	}
	return nil
}

// setMD5Key sets the TCP MD5 key for a peer. An empty password removes the peer's key.
func setMD5Key(fd int, peer netip.Addr, password string) error {
	var sig unix.TCPMD5Sig
	sig.Keylen = uint16(copy(sig.Key[:], password))

	// Data is the part of a sockaddr that follows the family: the port, then for IPv6 the flow label,
	// and then the address.
	if peer.Is4() {
		sig.Addr.Family = unix.AF_INET
		copy(sig.Addr.Data[2:], peer.AsSlice())
	} else {
		sig.Addr.Family = unix.AF_INET6
		copy(sig.Addr.Data[6:], peer.AsSlice())
	}

	if err := unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, &sig); err != nil {
		return fmt.Errorf("set the TCP MD5 key: %w", err)
	}
	return nil
}
