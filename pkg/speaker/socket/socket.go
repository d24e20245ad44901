// Package socket opens the sockets of BGP and BFD, with the options that tie each to one peer: the
// device, the TTL, and the TCP MD5 key. All their packets are marked as control traffic.
package socket

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// MaxTTL is the highest TTL. A packet that arrives with it has not been forwarded by any router.
const MaxTTL = 255

// Endpoint is an address and port of this host.
type Endpoint struct {
	// Addr has no IPv6 zone. Device says which link a link-local address is on.
	Addr netip.AddrPort
	// Device is the link or the VRF to which the socket is bound. If it is empty, the socket uses any
	// link outside the VRFs.
	Device state.Device
	// Ifindex is the index of Device, or zero for whichever device has that name at present. A device that
	// is deleted and made again keeps its name but gets a new index, and the sockets of the old one are deaf.
	// So whoever keeps or shares a socket must set it.
	Ifindex int
}

// WithPort returns the Endpoint that differs from e only in its port.
func (e Endpoint) WithPort(port uint16) Endpoint {
	e.Addr = netip.AddrPortFrom(e.Addr.Addr(), port)
	return e
}

// Options are the settings of the packets to and from one peer.
type Options struct {
	// Password is the TCP MD5 key (RFC 2385), or empty for none.
	Password string
	// TTL is the TTL of the packets that are sent. Zero means MaxTTL.
	TTL int
	// MinTTL is the lowest TTL with which a TCP segment is accepted (RFC 5082).
	MinTTL int
}

// noKeepAlive turns TCP's keepalives off. BGP has its own.
const noKeepAlive = -1

// network returns the name, such as "tcp4", by which package net knows a protocol in addr's family.
func network(protocol string, addr netip.Addr) string {
	if addr.Is4() {
		return protocol + "4"
	}
	return protocol + "6"
}

// Dial connects to a peer. The protocol is "tcp" or "udp". If from has no address, the kernel chooses.
func Dial(ctx context.Context, protocol string, from Endpoint, to netip.AddrPort, opts Options) (net.Conn, error) {
	setOptions := func(fd int) error {
		return errors.Join(from.bindToDevice(fd), opts.apply(fd, to.Addr()))
	}
	dialer := net.Dialer{KeepAlive: noKeepAlive, Control: controlFunc(setOptions)}
	if from.Addr.IsValid() {
		if protocol == "tcp" {
			dialer.LocalAddr = net.TCPAddrFromAddrPort(from.Addr)
		} else {
			dialer.LocalAddr = net.UDPAddrFromAddrPort(from.Addr)
		}
	}
	return dialer.DialContext(ctx, network(protocol, to.Addr()), to.String())
}

// ListenICMPv6 opens a raw socket on an Endpoint's device. What it sends is control traffic. It needs
// CAP_NET_RAW.
func ListenICMPv6(at Endpoint) (net.PacketConn, error) {
	setOptions := func(fd int) error {
		return errors.Join(at.bindToDevice(fd), markAsControl(fd, netip.IPv6Unspecified()))
	}
	config := net.ListenConfig{Control: controlFunc(setOptions)}
	return config.ListenPacket(context.Background(), "ip6:ipv6-icmp", "::")
}
