package neutron

import (
	"net"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

// link sends and receives whole frames on a device.
type link struct{ *packet.Conn }

func (c *Cloud) openLink(h *lab.Host, device string) (l link) {
	h.Do(func() {
		iface, err := net.InterfaceByName(device)
		c.must(err)
		l.Conn, err = packet.Listen(iface, packet.Raw, unix.ETH_P_ALL, nil)
		c.must(err)
	})
	return l
}

func (l link) send(frame []byte) error {
	_, err := l.WriteTo(frame, &packet.Addr{HardwareAddr: frame[:6]})
	return err
}

// header is the Ethernet header of a frame. A zero vlan means no tag.
type header struct {
	from, to net.HardwareAddr
	vlan     uint16
}

func (h header) frame(kind layers.EthernetType, payload ...gopacket.SerializableLayer) []byte {
	all := []gopacket.SerializableLayer{&layers.Ethernet{SrcMAC: h.from, DstMAC: h.to, EthernetType: kind}}
	if h.vlan != 0 {
		all = []gopacket.SerializableLayer{
			&layers.Ethernet{SrcMAC: h.from, DstMAC: h.to, EthernetType: layers.EthernetTypeDot1Q},
			&layers.Dot1Q{VLANIdentifier: h.vlan, Type: kind},
		}
	}
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, append(all, payload...)...); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

func (h header) arp(kind layers.EthernetType, operation uint16, sender, target netip.Addr) []byte {
	h.to = layers.EthernetBroadcast
	return h.frame(kind, &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: operation,
		SourceHwAddress: h.from, SourceProtAddress: sender.AsSlice(), DstHwAddress: make([]byte, 6), DstProtAddress: target.AsSlice(),
	})
}

// checksummed is a layer whose checksum covers the IP addresses.
type checksummed interface {
	SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
}

func (h header) ip(from, to netip.Addr, protocol layers.IPProtocol, payload ...gopacket.SerializableLayer) []byte {
	const hopLimit = 255 // Neighbour discovery accepts no other.
	var network interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	} = &layers.IPv4{Version: 4, TTL: hopLimit, Protocol: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	kind := layers.EthernetTypeIPv4
	if to.Is6() {
		network = &layers.IPv6{Version: 6, HopLimit: hopLimit, NextHeader: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
		kind = layers.EthernetTypeIPv6
	}
	if transport, ok := payload[0].(checksummed); ok {
		_ = transport.SetNetworkLayerForChecksum(network) // Both families are known to it.
	}
	return h.frame(kind, append([]gopacket.SerializableLayer{network}, payload...)...)
}

func (h header) multicast(from, group netip.Addr, kind uint8, message gopacket.SerializableLayer) []byte {
	h.to = append(net.HardwareAddr{0x33, 0x33}, group.AsSlice()[12:]...)
	return h.ip(from, group, layers.IPProtocolICMPv6, &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(kind, 0)}, message)
}

// solicitation asks who has the target, by ARP or by neighbour discovery.
func (h header) solicitation(sender, target netip.Addr) []byte {
	if target.Is4() {
		return h.arp(layers.EthernetTypeARP, layers.ARPRequest, sender, target)
	}
	group := netip.MustParseAddr("ff02::1:ff00:0").As16()
	copy(group[13:], target.AsSlice()[13:])
	return h.multicast(sender, netip.AddrFrom16(group), layers.ICMPv6TypeNeighborSolicitation, &layers.ICMPv6NeighborSolicitation{
		TargetAddress: target.AsSlice(), Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptSourceAddress, Data: h.from}},
	})
}

// advertisement is how keepalived claims an address for its own MAC.
func advertisement(mac net.HardwareAddr, addr netip.Addr) []byte {
	const override = 0x20
	h := header{from: mac}
	if addr.Is4() {
		return h.arp(layers.EthernetTypeARP, layers.ARPRequest, addr, addr)
	}
	return h.multicast(addr, netip.IPv6LinkLocalAllNodes(), layers.ICMPv6TypeNeighborAdvertisement, &layers.ICMPv6NeighborAdvertisement{
		Flags: override, TargetAddress: addr.AsSlice(), Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptTargetAddress, Data: mac}},
	})
}

// rarp is what QEMU sends when a VM resumes after a migration.
func rarp(mac net.HardwareAddr) []byte {
	const etherType, request = 0x8035, 3
	return header{from: mac}.arp(etherType, request, netip.IPv4Unspecified(), netip.IPv4Unspecified())
}

// answerOf reads an ARP reply or a neighbour advertisement. For any other frame,
// the address is not valid.
func answerOf(frame []byte) (addr netip.Addr, mac net.HardwareAddr) {
	p := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
	if arp, ok := p.Layer(layers.LayerTypeARP).(*layers.ARP); ok && arp.Operation == layers.ARPReply {
		addr, _ = netip.AddrFromSlice(arp.SourceProtAddress)
	}
	if na, ok := p.Layer(layers.LayerTypeICMPv6NeighborAdvertisement).(*layers.ICMPv6NeighborAdvertisement); ok {
		addr, _ = netip.AddrFromSlice(na.TargetAddress)
	}
	return addr, p.Data()[6:12]
}

// echoRequests asks for a text back, by ICMP and from the UDP echo port: a
// router answers only the one, and a load balancer only the other.
func (h header) echoRequests(from netip.AddrPort, to netip.Addr, text string) [][]byte {
	payload := gopacket.Payload(text)
	udp := h.ip(from.Addr(), to, layers.IPProtocolUDP, &layers.UDP{SrcPort: layers.UDPPort(from.Port()), DstPort: lab.EchoPort}, payload)
	if to.Is4() {
		request := &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(layers.ICMPv4TypeEchoRequest, 0), Id: from.Port()}
		return [][]byte{udp, h.ip(from.Addr(), to, layers.IPProtocolICMPv4, request, payload)}
	}
	request := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeEchoRequest, 0)}
	return [][]byte{udp, h.ip(from.Addr(), to, layers.IPProtocolICMPv6, request, &layers.ICMPv6Echo{Identifier: from.Port()}, payload)}
}
