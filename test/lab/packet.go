package lab

import (
	"cmp"
	"net"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// TCPFlags are the bits of a TCP header's fourteenth byte.
type TCPFlags uint8

// The flags.
const (
	FIN TCPFlags = 1 << iota
	SYN
	RST
	PSH
	ACK
	URG
)

// A Packet describes a frame of UDP or TCP, for a [Wire].
type Packet struct {
	SrcMAC, DstMAC net.HardwareAddr
	VLAN           uint16
	Src, Dst       netip.AddrPort
	TTL            uint8 // 64 if zero.
	TOS            uint8
	ID             uint16
	TCP            bool
	Flags          TCPFlags
	Seq, Ack       uint32
	Payload        []byte
}

// Frame has correct lengths and checksums.
func (p Packet) Frame() []byte {
	protocol, ttl := layers.IPProtocolUDP, cmp.Or(p.TTL, 64)
	var transport interface {
		gopacket.SerializableLayer
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	} = &layers.UDP{SrcPort: layers.UDPPort(p.Src.Port()), DstPort: layers.UDPPort(p.Dst.Port())}
	if has := func(f TCPFlags) bool { return p.Flags&f != 0 }; p.TCP {
		protocol, transport = layers.IPProtocolTCP, &layers.TCP{
			SrcPort: layers.TCPPort(p.Src.Port()), DstPort: layers.TCPPort(p.Dst.Port()), Seq: p.Seq, Ack: p.Ack, Window: 0xffff,
			FIN: has(FIN), SYN: has(SYN), RST: has(RST), PSH: has(PSH), ACK: has(ACK), URG: has(URG),
		}
	}
	src, dst, ethertype := p.Src.Addr().AsSlice(), p.Dst.Addr().AsSlice(), layers.EthernetTypeIPv4
	var network interface {
		gopacket.SerializableLayer
		gopacket.NetworkLayer
	} = &layers.IPv4{Version: 4, TOS: p.TOS, Id: p.ID, Flags: layers.IPv4DontFragment, TTL: ttl, Protocol: protocol, SrcIP: src, DstIP: dst}
	if p.Src.Addr().Is6() {
		ethertype = layers.EthernetTypeIPv6
		network = &layers.IPv6{Version: 6, TrafficClass: p.TOS, NextHeader: protocol, HopLimit: ttl, SrcIP: src, DstIP: dst}
	}
	link := &layers.Ethernet{SrcMAC: p.SrcMAC, DstMAC: p.DstMAC, EthernetType: ethertype}
	stack := []gopacket.SerializableLayer{link}
	if p.VLAN != 0 {
		link.EthernetType, stack = layers.EthernetTypeDot1Q, append(stack, &layers.Dot1Q{VLANIdentifier: p.VLAN, Type: ethertype})
	}
	buffer := gopacket.NewSerializeBuffer()
	if err := cmp.Or(transport.SetNetworkLayerForChecksum(network), gopacket.SerializeLayers(buffer,
		gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true},
		append(stack, network, transport, gopacket.Payload(p.Payload))...,
	)); err != nil {
		panic("lab: the packet lacks a MAC or mixes families: " + err.Error())
	}
	return buffer.Bytes()
}
