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

// Every generated frame ends in two bytes of Mark, by which a sink recognises it. In a TCP
// segment without data, those bytes are the urgent pointer.
const Mark = 0xb7

// A UDP frame has FrameSize bytes, without a frame check sequence. By default it goes to DiscardPort.
const (
	FrameSize   = 64
	DiscardPort = 9
)

// GenevePort is the UDP port of OVN's tunnels.
const GenevePort = 6081

const (
	ethernetSize, ipv4Size, ipv6Size, udpSize, tcpSize = 14, 20, 40, 8, 20

	sourcePort = 49152
	hopLimit   = 64
)

// A Frame is a small Ethernet frame with correct checksums.
type Frame []byte

// Headers says where the frames of a flow come from and go to. The addresses are of one family.
type Headers struct {
	SrcMAC, DstMAC net.HardwareAddr
	Src, Dst       netip.AddrPort
}

// NewFrame returns a UDP frame to DiscardPort.
func NewFrame(srcMAC, dstMAC net.HardwareAddr, src, dst netip.Addr) Frame {
	return Headers{srcMAC, dstMAC, netip.AddrPortFrom(src, sourcePort), netip.AddrPortFrom(dst, DiscardPort)}.UDP()
}

// UDP returns a frame of FrameSize bytes.
func (h Headers) UDP() Frame {
	frame, udp := h.start(unix.IPPROTO_UDP, FrameSize-ethernetSize-h.ipSize())
	mark(frame)
	finishUDP(h, udp)
	return frame
}

// TCPFlags are the bits of a TCP header's fourteenth byte.
type TCPFlags uint8

// The flags.
const (
	FIN TCPFlags = 0x01
	SYN TCPFlags = 0x02
	PSH TCPFlags = 0x08
	ACK TCPFlags = 0x10
	URG TCPFlags = 0x20
)

// A Segment describes a TCP segment without options. Data is an even number of bytes.
type Segment struct {
	Flags    TCPFlags
	Seq, Ack uint32
	Data     int
}

// TCP returns a frame that holds the segment.
func (h Headers) TCP(s Segment) Frame {
	frame, tcp := h.start(unix.IPPROTO_TCP, tcpSize+s.Data)
	binary.BigEndian.PutUint32(tcp[4:], s.Seq)
	binary.BigEndian.PutUint32(tcp[8:], s.Ack)
	tcp[12] = tcpSize / 4 << 4
	tcp[13] = byte(s.Flags)
	put16(tcp[14:], 0xffff) // The window.
	mark(frame)
	put16(tcp[16:], h.checksum(unix.IPPROTO_TCP, tcp))
	return frame
}

// A Tunnel wraps frames in Geneve, as another chassis of OVN does. The keys are those
// that the Southbound database has for a datapath and for two of its ports.
type Tunnel struct {
	SrcMAC, DstMAC            net.HardwareAddr
	Src, Dst                  netip.Addr
	Datapath, InPort, OutPort uint32
}

// These are the class and the type of OVN's Geneve option.
const (
	OVNOptionClass = 0x0102
	OVNOptionType  = 0x80
)

// Option returns the data of OVN's Geneve option.
func (t Tunnel) Option() uint32 { return t.InPort<<16 | t.OutPort }

// Wrap returns a frame that carries inner. Its source port should be the same for all frames of a flow.
func (t Tunnel) Wrap(inner Frame, sourcePort uint16) Frame {
	const geneveSize, critical, transparentEthernet = 16, 0x40, 0x6558
	outer := Headers{t.SrcMAC, t.DstMAC, netip.AddrPortFrom(t.Src, sourcePort), netip.AddrPortFrom(t.Dst, GenevePort)}
	frame, udp := outer.start(unix.IPPROTO_UDP, udpSize+geneveSize+len(inner))
	geneve := udp[udpSize:]
	geneve[0] = 2 // The length of the options, in words of four bytes.
	geneve[1] = critical
	put16(geneve[2:], transparentEthernet)
	binary.BigEndian.PutUint32(geneve[4:], t.Datapath<<8)
	put16(geneve[8:], OVNOptionClass)
	geneve[10] = OVNOptionType
	geneve[11] = 1 // The length of the option's data, in the same words.
	binary.BigEndian.PutUint32(geneve[12:], t.Option())
	copy(geneve[geneveSize:], inner)
	finishUDP(outer, udp)
	return frame
}

func (h Headers) ipSize() int {
	if h.Src.Addr().Is4() {
		return ipv4Size
	}
	return ipv6Size
}

// start returns a frame that is complete up to the ports, and its part of size bytes that follows the IP header.
func (h Headers) start(protocol byte, size int) (frame Frame, transport []byte) {
	frame = make(Frame, ethernetSize+h.ipSize()+size)
	copy(frame[0:], h.DstMAC)
	copy(frame[6:], h.SrcMAC)
	ip := frame[ethernetSize:]
	if h.Src.Addr().Is4() {
		put16(frame[12:], unix.ETH_P_IP)
		ip[0], ip[8], ip[9] = 0x45, hopLimit, protocol
		put16(ip[2:], uint16(len(ip)))
		copy(ip[12:], h.Src.Addr().AsSlice())
		copy(ip[16:], h.Dst.Addr().AsSlice())
		put16(ip[10:], ^sum(ip[:ipv4Size]))
	} else {
		put16(frame[12:], unix.ETH_P_IPV6)
		ip[0], ip[6], ip[7] = 0x60, protocol, hopLimit
		put16(ip[4:], uint16(size))
		copy(ip[8:], h.Src.Addr().AsSlice())
		copy(ip[24:], h.Dst.Addr().AsSlice())
	}
	transport = ip[h.ipSize():]
	put16(transport[0:], h.Src.Port())
	put16(transport[2:], h.Dst.Port())
	return frame, transport
}

func mark(frame Frame) { put16(frame[len(frame)-2:], Mark<<8|Mark) }

func finishUDP(h Headers, udp []byte) {
	put16(udp[4:], uint16(len(udp)))
	checksum := h.checksum(unix.IPPROTO_UDP, udp)
	if checksum == 0 {
		checksum = 0xffff // Zero would mean that there is none.
	}
	put16(udp[6:], checksum)
}

func (h Headers) checksum(protocol byte, transport []byte) uint16 {
	size := len(transport)
	return ^sum(h.Src.Addr().AsSlice(), h.Dst.Addr().AsSlice(), []byte{0, protocol, byte(size >> 8), byte(size)}, transport)
}

func put16(to []byte, v uint16) { binary.BigEndian.PutUint16(to, v) }

// sum is the ones' complement sum of parts of even length.
func sum(parts ...[]byte) uint16 {
	var total uint32
	for _, part := range parts {
		for i := 0; i < len(part); i += 2 {
			total += uint32(binary.BigEndian.Uint16(part[i:]))
		}
	}
	total = total&0xffff + total>>16
	return uint16(total + total>>16)
}
