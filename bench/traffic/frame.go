// Package traffic makes the benchmark's load. All of it runs on the calling
// thread: over veth, the kernel carries a packet to its end before the call
// that sent it returns, so that thread's time is the cost of the whole path.
package traffic

import (
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// A generated frame has FrameSize bytes, without a frame check sequence. It is
// UDP, by default to DiscardPort, and ends in two bytes of Mark, by which a sink
// recognises it.
const (
	FrameSize   = 64
	DiscardPort = 9
	Mark        = 0xb7
)

const (
	ethernetSize, ipv4Size, ipv6Size = 14, 20, 40

	sourcePort = 49152
	hopLimit   = 64
)

// A Frame is a small Ethernet frame, with just enough room for UDP over IPv6 and the mark.
type Frame [FrameSize]byte

// NewFrame returns a frame with correct checksums. The addresses are of one family.
func NewFrame(srcMAC, dstMAC net.HardwareAddr, src, dst netip.Addr) Frame {
	return NewFlowFrame(srcMAC, dstMAC, netip.AddrPortFrom(src, sourcePort), netip.AddrPortFrom(dst, DiscardPort))
}

// NewFlowFrame is [NewFrame] with ports of the caller's choice.
func NewFlowFrame(srcMAC, dstMAC net.HardwareAddr, src, dst netip.AddrPort) Frame {
	var f Frame
	put := binary.BigEndian.PutUint16
	copy(f[0:], dstMAC)
	copy(f[6:], srcMAC)
	addresses := append(src.Addr().AsSlice(), dst.Addr().AsSlice()...)

	ip := f[ethernetSize:]
	var udp []byte
	if src.Addr().Is4() {
		udp = ip[ipv4Size:]
		put(f[12:], unix.ETH_P_IP)
		ip[0], ip[8], ip[9] = 0x45, hopLimit, unix.IPPROTO_UDP
		put(ip[2:], uint16(len(ip)))
		copy(ip[12:], addresses)
		put(ip[10:], ^sum(ip[:ipv4Size]))
	} else {
		udp = ip[ipv6Size:]
		put(f[12:], unix.ETH_P_IPV6)
		ip[0], ip[6], ip[7] = 0x60, unix.IPPROTO_UDP, hopLimit
		put(ip[4:], uint16(len(udp)))
		copy(ip[8:], addresses)
	}

	put(udp[0:], src.Port())
	put(udp[2:], dst.Port())
	put(udp[4:], uint16(len(udp)))
	f[FrameSize-2], f[FrameSize-1] = Mark, Mark
	checksum := ^sum(addresses, []byte{0, unix.IPPROTO_UDP}, udp[4:6], udp)
	if checksum == 0 {
		checksum = 0xffff // Zero would mean that there is none.
	}
	put(udp[6:], checksum)
	return f
}

// sum is the ones' complement sum of parts of even length.
func sum(parts ...[]byte) uint16 {
	var total uint32
	for _, part := range parts {
		for i := 0; i < len(part); i += 2 {
			total += uint32(binary.BigEndian.Uint16(part[i:]))
			total = total&0xffff + total>>16
		}
	}
	return uint16(total)
}
