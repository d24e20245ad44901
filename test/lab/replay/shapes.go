package replay

import (
	"fmt"
	"net"
	"net/netip"

	"ovn-bgp-agent/test/lab"
)

// A shape makes a frame differ from a connection's usual one.
type shape struct {
	name   string
	packet func(*lab.Packet)
	// frame changes the finished frame, and returns its bytes.
	frame func(frame) []byte
	// repeatsData makes a TCP segment a retransmission, so that nothing depends on its fate.
	repeatsData bool
	// offloads says that frame puts a virtio-net header first.
	offloads bool
}

var small = shape{name: "small"}

func repeated(sh shape) shape {
	sh.repeatsData = true
	return sh
}

// segment is a TCP segment without data. For UDP it is a small frame.
func segment(flags lab.TCPFlags) shape {
	return shape{name: fmt.Sprintf("flags %#x", flags), packet: func(p *lab.Packet) {
		if p.TCP {
			p.Flags, p.Payload = flags, nil
		}
	}}
}

// sized is an IP packet of that many bytes.
func sized(size int) shape {
	return shape{name: fmt.Sprint(size, " bytes"), packet: func(p *lab.Packet) {
		headers := ipv4Len + udpLen
		if p.Src.Addr().Is6() {
			headers += ipv6Len - ipv4Len
		}
		if p.TCP {
			headers += tcpLen - udpLen
		}
		p.Payload = make([]byte, size-headers)
		for i := range p.Payload {
			p.Payload[i] = byte(i + size)
		}
	}}
}

func withTOS(tos uint8) shape {
	return shape{name: fmt.Sprintf("TOS %#x", tos), packet: func(p *lab.Packet) { p.TOS = tos }}
}

func withTTL(ttl uint8) shape {
	return shape{name: fmt.Sprint("TTL ", ttl), packet: func(p *lab.Packet) { p.TTL = ttl }}
}

// padded has Ethernet's least length if it is IPv4. Its padding is not zero, so a checksum would show it.
var padded = shape{
	name:   "padded",
	packet: func(p *lab.Packet) { p.Payload = p.Payload[:labelLen] },
	frame: func(f frame) []byte {
		for len(f.bytes) < 60 {
			f.bytes = append(f.bytes, 0xa5)
		}
		return f.bytes
	},
}

// usualShapes are those of honest traffic, which the cache must carry.
var usualShapes = []shape{small, segment(lab.ACK), sized(gatewayMTU), padded, withTOS(0xb8 | 2)}

func editedFrame(name string, edit func(frame)) shape {
	return shape{name: name, frame: func(f frame) []byte {
		edit(f)
		return f.bytes
	}}
}

func withFlags(flags lab.TCPFlags) shape {
	return shape{name: fmt.Sprintf("data with flags %#x", flags), packet: func(p *lab.Packet) { p.Flags = flags }}
}

// oddShapes are nearly a connection's usual frame. The slow path drops some, and changes others.
var oddShapes = []shape{
	withTTL(1), withTTL(2), withTTL(3), withTTL(4), withTTL(255),
	withTOS(1), withTOS(2), withTOS(3), withTOS(0x28), withTOS(0xff),
	sized(gatewayMTU - 1), sized(gatewayMTU + 1), sized(gatewayMTU + 4), sized(gatewayMTU + 5), sized(1500),
	withFlags(0), withFlags(lab.ACK | lab.URG), withFlags(lab.SYN | lab.FIN), withFlags(lab.ACK | lab.PSH),
	padded,
	{name: "a trailer", frame: func(f frame) []byte { return append(f.bytes, "trailer"...) }},
	{name: "cut short", frame: func(f frame) []byte { return f.bytes[:f.end-1] }},
	{name: "another source MAC", packet: func(p *lab.Packet) { p.SrcMAC = net.HardwareAddr{2, 0, 0, 0, 0, 1} }},
	{name: "a VLAN tag", packet: func(p *lab.Packet) { p.VLAN = 123 }},
	{name: "a closed port", packet: func(p *lab.Packet) { p.Dst = netip.AddrPortFrom(p.Dst.Addr(), serverPort+1) }},
	{name: "another source address", packet: func(p *lab.Packet) {
		addr := p.Src.Addr().AsSlice()
		addr[len(addr)-1] += 100
		other, _ := netip.AddrFromSlice(addr)
		p.Src = netip.AddrPortFrom(other, p.Src.Port()+clientPorts)
	}},
	editedFrame("a wrong checksum", func(f frame) { f.checksum()[0] ^= 0x10 }),
	editedFrame("a zero checksum", func(f frame) { clear(f.checksum()) }),
	editedFrame("a wrong IPv4 checksum, or a flow label", func(f frame) {
		if f.ipv6 {
			f.bytes[f.ip+3] = 0x55
		} else {
			f.bytes[f.ip+10] ^= 0x10
		}
	}),
	editedFrame("IPv4 that may be fragmented", func(f frame) {
		if !f.ipv6 {
			f.bytes[f.ip+6] = 0
			f.setHeaderChecksum()
		}
	}),
}
