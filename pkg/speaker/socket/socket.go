// Package socket opens the sockets of BGP and BFD, with the options that tie each
// to one peer.
package socket

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// MaxTTL is what a packet has that no router has forwarded.
const MaxTTL = 255

// Endpoint is an address of this host. Addresses have no zone here: the device
// stands in for it.
type Endpoint struct {
	Addr netip.AddrPort
	// Device is a link or a VRF, or empty for any link outside the VRFs.
	Device state.Device
}

// Options are those of the packets to and from one peer.
type Options struct {
	// Password is the TCP MD5 key, or empty.
	Password string
	// TTL is sent, or MaxTTL if it is zero. A TCP segment must arrive with at least MinTTL.
	TTL, MinTTL int
}

func network(protocol string, addr netip.Addr) string {
	if addr.Is4() {
		return protocol + "4"
	}
	return protocol + "6"
}

// Dial connects by "tcp" or "udp". The local address may be unset.
func Dial(ctx context.Context, protocol string, from Endpoint, to netip.AddrPort, opts Options) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error {
			return errors.Join(bind(fd, from.Device), setTTL(fd, to.Addr(), opts), setPassword(fd, to.Addr(), opts.Password))
		})
	}}
	switch {
	case !from.Addr.IsValid():
	case protocol == "tcp":
		dialer.LocalAddr = net.TCPAddrFromAddrPort(from.Addr)
	default:
		dialer.LocalAddr = net.UDPAddrFromAddrPort(from.Addr)
	}
	return dialer.DialContext(ctx, network(protocol, to.Addr()), to.String())
}

// ListenOnLink receives only the datagrams that arrive with MaxTTL, through the
// returned function. Closing the socket ends a call of that.
func ListenOnLink(at Endpoint) (conn *net.UDPConn, receive func([]byte) (int, netip.Addr, error), err error) {
	level, option := unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT
	if at.Addr.Addr().Is4() {
		level, option = unix.IPPROTO_IP, unix.IP_RECVTTL
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return errors.Join(bind(fd, at.Device), unix.SetsockoptInt(fd, level, option, 1)) })
	}}
	opened, err := config.ListenPacket(context.Background(), network("udp", at.Addr.Addr()), at.Addr.String())
	if err != nil {
		return nil, nil, err
	}
	conn = opened.(*net.UDPConn)
	oob := make([]byte, unix.CmsgSpace(4))
	return conn, func(buf []byte) (int, netip.Addr, error) {
		for {
			n, oobn, _, from, err := conn.ReadMsgUDPAddrPort(buf, oob)
			if err != nil || ttlOf(oob[:oobn]) == MaxTTL {
				return n, from.Addr().WithZone(""), err
			}
		}
	}, nil
}

func ttlOf(oob []byte) uint32 {
	if len(oob) < unix.CmsgLen(4) {
		return 0
	}
	return binary.NativeEndian.Uint32(oob[unix.CmsgLen(0):])
}

func control(raw syscall.RawConn, set func(fd int) error) (err error) {
	if closed := raw.Control(func(fd uintptr) { err = set(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

func bind(fd int, device state.Device) error {
	if device == "" {
		return nil
	}
	if err := unix.BindToDevice(fd, string(device)); err != nil {
		return fmt.Errorf("bind to %s: %w", device, err)
	}
	return nil
}

func setTTL(fd int, peer netip.Addr, opts Options) error {
	level, sent, least := unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, unix.IPV6_MINHOPCOUNT
	if peer.Is4() {
		level, sent, least = unix.IPPROTO_IP, unix.IP_TTL, unix.IP_MINTTL
	}
	return errors.Join(unix.SetsockoptInt(fd, level, sent, cmp.Or(opts.TTL, MaxTTL)), unix.SetsockoptInt(fd, level, least, opts.MinTTL))
}

func setPassword(fd int, peer netip.Addr, password string) error {
	if password == "" {
		return nil
	}
	return writeKey(fd, peer, password)
}

// writeKey removes the peer's key if the password is empty.
func writeKey(fd int, peer netip.Addr, password string) error {
	var sig unix.TCPMD5Sig
	sig.Keylen = uint16(copy(sig.Key[:], password))
	// Data follows the family: the port, then for IPv6 the flow label, then the address.
	if sig.Addr.Family = unix.AF_INET6; peer.Is4() {
		sig.Addr.Family = unix.AF_INET
		copy(sig.Addr.Data[2:], peer.AsSlice())
	} else {
		copy(sig.Addr.Data[6:], peer.AsSlice())
	}
	if err := unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, &sig); err != nil {
		return fmt.Errorf("set the TCP MD5 key: %w", err)
	}
	return nil
}
