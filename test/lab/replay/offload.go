package replay

import (
	"bytes"
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

// offloadWire only sends. Each frame begins with a virtio-net header, as on a VM's tap.
func (s *site) offloadWire(h *lab.Host, dev string) *lab.Wire {
	w := h.Wire(dev)
	takeNothing := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	s.must(unix.SetsockoptSockFprog(w.FD(), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, takeNothing))
	s.must(unix.SetsockoptInt(w.FD(), unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1))
	return w
}

const segmentLen = 1200

// offloaded leaves the checksum to a device, and with several segments their making too.
func offloaded(name string, segments int) shape {
	return shape{
		name: name, offloads: true,
		packet: func(p *lab.Packet) { p.Payload = bytes.Repeat([]byte{0x5a}, segments*segmentLen) },
		frame: func(f frame) []byte {
			for i := 1; i < segments; i++ {
				copy(f.bytes[f.payload+i*segmentLen:], f.bytes[f.payload:][:labelLen])
			}
			wireOrder.PutUint16(f.checksum(), f.pseudoHeaderSum())
			return slices.Concat(virtioHeader(f, segments), f.bytes)
		},
	}
}

func virtioHeader(f frame, segments int) []byte {
	gsoType, gsoSize, checksumOffset := unix.VIRTIO_NET_HDR_GSO_UDP_L4, segmentLen, 6
	if f.tcp {
		gsoType, checksumOffset = unix.VIRTIO_NET_HDR_GSO_TCPV4, 16
		if f.ipv6 {
			gsoType = unix.VIRTIO_NET_HDR_GSO_TCPV6
		}
	}
	if segments == 1 {
		gsoType, gsoSize = unix.VIRTIO_NET_HDR_GSO_NONE, 0
	}
	header := []byte{unix.VIRTIO_NET_HDR_F_NEEDS_CSUM, byte(gsoType)}
	for _, field := range []int{f.payload, gsoSize, f.l4, checksumOffset} {
		header = binary.NativeEndian.AppendUint16(header, uint16(field))
	}
	return header
}

// proveOffloads is proveHits for frames with offloads. The datapath finishes those of a frame
// that it hands to ovs-vswitchd, so frames that are not compared make its flows first.
func (k *take) proveOffloads() {
	conns := k.connect(k.paths)
	k.phase = "proof of hits"
	for _, sh := range []shape{offloaded("a checksum left to the device", 1), offloaded("GSO", 3)} {
		for range 3 {
			k.send(uncompared(conns, sh))
			k.awaitUpcalls()
		}
		k.heat(conns, sh)
	}
}
