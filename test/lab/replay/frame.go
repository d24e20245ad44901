package replay

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	ethernetLen, ipv4Len, ipv6Len, udpLen, tcpLen = 14, 20, 40, 8, 20

	genevePort = 6081
	labelLen   = 4
)

var wireOrder = binary.BigEndian

// A frame is an Ethernet frame of TCP or UDP, with the places of its headers.
type frame struct {
	bytes            []byte
	ip, l4, payload  int
	end              int // Where the padding starts.
	ipv6, tcp        bool
	source, destined netip.AddrPort
}

// parse reads the frames that this package sends, and their tunnels. It refuses most others.
func parse(b []byte) (f frame, ok bool) {
	f = frame{bytes: b, ip: ethernetLen}
	if len(b) < ethernetLen+ipv4Len+udpLen {
		return f, false
	}
	if wireOrder.Uint16(b[12:]) == unix.ETH_P_8021Q {
		f.ip += 4
	}
	var protocol byte
	var src, dst netip.Addr
	switch ip, ethertype := b[f.ip:], wireOrder.Uint16(b[f.ip-2:]); {
	case ethertype == unix.ETH_P_IP && wireOrder.Uint16(ip[6:])&0x3fff == 0:
		protocol, f.l4, f.end = ip[9], f.ip+ipv4Len, f.ip+int(wireOrder.Uint16(ip[2:]))
		src, dst = netip.AddrFrom4([4]byte(ip[12:])), netip.AddrFrom4([4]byte(ip[16:]))
	case ethertype == unix.ETH_P_IPV6 && len(ip) >= ipv6Len:
		protocol, f.l4, f.end = ip[6], f.ip+ipv6Len, f.ip+ipv6Len+int(wireOrder.Uint16(ip[4:]))
		src, dst, f.ipv6 = netip.AddrFrom16([16]byte(ip[8:])), netip.AddrFrom16([16]byte(ip[24:])), true
	}
	f.payload, f.tcp = f.l4+udpLen, protocol == unix.IPPROTO_TCP
	if f.tcp {
		f.payload = f.l4 + tcpLen
	}
	f.end = min(f.end, len(b))
	if (!f.tcp && protocol != unix.IPPROTO_UDP) || f.end < f.payload {
		return f, false
	}
	f.source, f.destined = netip.AddrPortFrom(src, wireOrder.Uint16(b[f.l4:])), netip.AddrPortFrom(dst, wireOrder.Uint16(b[f.l4+2:]))
	return f, true
}

func (f frame) sourceMAC() net.HardwareAddr { return f.bytes[6:12] }

func (f frame) isGeneve() bool { return !f.tcp && f.destined.Port() == genevePort }

// unwrap returns the frame inside a Geneve frame.
func (f frame) unwrap() (frame, bool) {
	const fixedLen = 8
	if f.end < f.payload+fixedLen {
		return frame{}, false
	}
	optionsLen := 4 * int(f.bytes[f.payload]&0x3f)
	return parse(f.bytes[min(f.payload+fixedLen+optionsLen, f.end):])
}

// A label tells a frame from all others. Step 0 has the frames that are not compared.
type label struct{ step, number uint16 }

// label is at the start of the payload. A TCP segment without one has its number in
// the urgent pointer, and belongs to the step that is being played.
func (f frame) label(current uint16) (label, bool) {
	switch {
	case min(f.source.Port(), f.destined.Port()) < serverPort:
		return label{}, false
	case f.end >= f.payload+labelLen:
		return label{wireOrder.Uint16(f.bytes[f.payload:]), wireOrder.Uint16(f.bytes[f.payload+2:])}, true
	case f.tcp:
		return label{current, wireOrder.Uint16(f.bytes[f.l4+18:])}, true
	}
	return label{}, false
}

func (f frame) setLabel(l label) {
	if f.end < f.payload+labelLen {
		wireOrder.PutUint16(f.bytes[f.l4+18:], l.number)
		return
	}
	wireOrder.PutUint16(f.bytes[f.payload:], l.step)
	wireOrder.PutUint16(f.bytes[f.payload+2:], l.number)
}

// sum is the ones' complement sum of the Internet's checksums.
func sum(start uint32, b []byte) uint16 {
	for ; len(b) >= 2; b = b[2:] {
		start += uint32(b[0])<<8 | uint32(b[1])
	}
	if len(b) == 1 {
		start += uint32(b[0]) << 8
	}
	for start > 0xffff {
		start = start>>16 + start&0xffff
	}
	return uint16(start)
}

func (f frame) pseudoHeaderSum() uint16 {
	protocol := unix.IPPROTO_UDP
	if f.tcp {
		protocol = unix.IPPROTO_TCP
	}
	addresses := slices.Concat(f.source.Addr().AsSlice(), f.destined.Addr().AsSlice())
	return sum(uint32(protocol+f.end-f.l4), addresses)
}

// checksum returns the two bytes of TCP's or UDP's checksum.
func (f frame) checksum() []byte {
	if f.tcp {
		return f.bytes[f.l4+16:][:2]
	}
	return f.bytes[f.l4+6:][:2]
}

func (f frame) setChecksum() {
	clear(f.checksum())
	value := ^sum(uint32(f.pseudoHeaderSum()), f.bytes[f.l4:f.end])
	if value == 0 && !f.tcp {
		value = 0xffff
	}
	wireOrder.PutUint16(f.checksum(), value)
}

func (f frame) setHeaderChecksum() {
	clear(f.bytes[f.ip+10:][:2])
	wireOrder.PutUint16(f.bytes[f.ip+10:], ^sum(0, f.bytes[f.ip:f.l4]))
}

// normalizeTunnel removes from a Geneve frame what may differ between two runs. That is the
// outer IP ID, and whether the UDP checksum was left to the device. A wrong checksum stays.
func (f frame) normalizeTunnel() {
	if !f.ipv6 && sum(0, f.bytes[f.ip:f.l4]) == 0xffff {
		clear(f.bytes[f.ip+4:][:2])
		f.setHeaderChecksum()
	}
	if wireOrder.Uint16(f.checksum()) == f.pseudoHeaderSum() {
		f.setChecksum()
	}
}
