package lab

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// A Question describes an ARP request or a neighbour solicitation, for a [Wire].
type Question struct {
	SrcMAC net.HardwareAddr
	// DstMAC makes it a unicast question, with which a host verifies a cached MAC.
	DstMAC net.HardwareAddr
	// Sender is the unspecified address in duplicate address detection.
	Sender, Target netip.Addr
}

// Frame has correct lengths and checksums.
func (q Question) Frame() []byte {
	link := &layers.Ethernet{SrcMAC: q.SrcMAC, DstMAC: layers.EthernetBroadcast, EthernetType: layers.EthernetTypeARP}
	stack := []gopacket.SerializableLayer{link, &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
		SourceHwAddress: q.SrcMAC, SourceProtAddress: q.Sender.AsSlice(),
		DstHwAddress: make([]byte, 6), DstProtAddress: q.Target.AsSlice(),
	}}

	var err error
	if q.Target.Is6() {
		target := q.Target.AsSlice()
		link.EthernetType = layers.EthernetTypeIPv6
		link.DstMAC = append(net.HardwareAddr{0x33, 0x33, 0xff}, target[13:]...)
		ip := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolICMPv6, HopLimit: 255, SrcIP: q.Sender.AsSlice(), DstIP: target}
		if q.DstMAC == nil {
			ip.DstIP = append(net.ParseIP("ff02::1:ff00:0")[:13], target[13:]...)
		}
		header := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeNeighborSolicitation, 0)}
		err = header.SetNetworkLayerForChecksum(ip)
		message := &layers.ICMPv6NeighborSolicitation{TargetAddress: target}
		if !q.Sender.IsUnspecified() {
			message.Options = layers.ICMPv6Options{{Type: layers.ICMPv6OptSourceAddress, Data: q.SrcMAC}}
		}
		stack = []gopacket.SerializableLayer{link, ip, header, message}
	}
	if q.DstMAC != nil {
		link.DstMAC = q.DstMAC
	}

	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := cmp.Or(err, gopacket.SerializeLayers(buffer, options, stack...)); err != nil {
		panic("lab: the question lacks a MAC or mixes families: " + err.Error())
	}
	return buffer.Bytes()
}

// Answers returns the ARP replies and neighbour advertisements that have arrived since the last call,
// as "192.0.2.1 is at MAC". An advertisement has its flags after that.
func (w *Wire) Answers() (answers []string) {
	for _, frame := range w.Take() {
		for _, layer := range gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default).Layers() {
			switch m := layer.(type) {
			case *layers.ARP:
				if m.Operation == layers.ARPReply {
					answers = append(answers, fmt.Sprint(net.IP(m.SourceProtAddress), " is at ", net.HardwareAddr(m.SourceHwAddress)))
				}
			case *layers.ICMPv6NeighborAdvertisement:
				answers = append(answers, describeAdvertisement(m))
			}
		}
	}
	return answers
}

func describeAdvertisement(m *layers.ICMPv6NeighborAdvertisement) string {
	text := m.TargetAddress.String()
	for _, option := range m.Options {
		if option.Type == layers.ICMPv6OptTargetAddress {
			text += " is at " + net.HardwareAddr(option.Data).String()
		}
	}
	if m.Router() {
		text += " router"
	}
	if m.Solicited() {
		text += " solicited"
	}
	if m.Override() {
		text += " override"
	}
	return text
}

// WaitNeighbour waits until the host has resolved each address to a MAC.
func (h *Host) WaitNeighbour(mac net.HardwareAddr, addrs ...netip.Addr) {
	h.t.Helper()
	for _, addr := range addrs {
		h.lab.Eventually(fmt.Sprintf("%s to have %v at %v", h.Name, addr, mac), func() error {
			if entry := h.Run("ip", "neighbour", "show", addr.String()); !strings.Contains(entry, "lladdr "+mac.String()) {
				return fmt.Errorf("its entry is %q", entry)
			}
			return nil
		})
	}
}

// DisablePortSecurity does what Neutron does for that. OVN then no longer answers ARP and NDP for the VM.
func (vm *VM) DisablePortSecurity() {
	vm.t.Helper()
	var cmds commands
	cmds.add("lsp-set-port-security", vm.Name)
	cmds.add("add", "Logical_Switch_Port", vm.Name, "addresses", "unknown")
	vm.cloud.NBCtl(cmds...)
	vm.cloud.Sync()
}
