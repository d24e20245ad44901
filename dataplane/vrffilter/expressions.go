package vrffilter

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// This file holds the parts from which the rules are put together.

// The registers that the rules use. Each holds 16 bytes, so the look-up of a device name
// with an address starts at register1 and reads on into register2.
const (
	register1 = unix.NFT_REG_1
	register2 = unix.NFT_REG_2
)

var (
	accept         = rule{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop           = rule{&expr.Verdict{Kind: expr.VerdictDrop}}
	countAsDropped = rule{&expr.Objref{Type: int(nftables.ObjTypeCounter), Name: dropCounter}}
	returnToCaller = rule{&expr.Verdict{Kind: expr.VerdictReturn}}
)

func jump(to string) rule { return rule{&expr.Verdict{Kind: expr.VerdictJump, Chain: to}} }

// equals, like differsFrom, between, mask and isIn, works on what was last loaded into register1.
func equals(value ...byte) expr.Any {
	return &expr.Cmp{Op: expr.CmpOpEq, Register: register1, Data: value}
}

func differsFrom(value ...byte) expr.Any {
	return &expr.Cmp{Op: expr.CmpOpNeq, Register: register1, Data: value}
}

func between(low, high []byte) expr.Any {
	return &expr.Range{Op: expr.CmpOpEq, Register: register1, FromData: low, ToData: high}
}

func mask(bits ...byte) expr.Any {
	return &expr.Bitwise{
		SourceRegister: register1,
		DestRegister:   register1,
		Len:            uint32(len(bits)),
		Mask:           bits,
		Xor:            make([]byte, len(bits)),
	}
}

func loadMeta(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: register1} }

func loadTransport(offset, length uint32) expr.Any {
	return &expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: length, DestRegister: register1}
}

func isIn(set setName) expr.Any { return &expr.Lookup{SourceRegister: register1, SetName: string(set)} }

func comesInBy(set setName) rule { return rule{loadMeta(expr.MetaKeyIIFNAME), isIn(set)} }

// family is IPv4 or IPv6: its number in netfilter, and where its header has the destination address.
type family struct {
	number         byte
	offset, length uint32
}

var (
	ipv4 = family{number: unix.NFPROTO_IPV4, offset: 16, length: 4}
	ipv6 = family{number: unix.NFPROTO_IPV6, offset: 24, length: 16}
)

func (f family) matches() rule { return rule{loadMeta(expr.MetaKeyNFPROTO), equals(f.number)} }

func (f family) loadDestination(register uint32) expr.Any {
	return &expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: f.offset, Len: f.length, DestRegister: register}
}

func (f family) isTo(ip netip.Addr) rule {
	return append(f.matches(), f.loadDestination(register1), equals(ip.AsSlice()...))
}

// isToOneOf looks up the pair of VRF and destination in a set. At the input hook, the kernel
// gives the VRF as the incoming device of every packet but those of neighbour discovery.
func (f family) isToOneOf(set setName) rule {
	return append(f.matches(), loadMeta(expr.MetaKeyIIFNAME), f.loadDestination(register2), isIn(set))
}

func hasProtocol(number byte) rule { return rule{loadMeta(expr.MetaKeyL4PROTO), equals(number)} }

// isNeighbourDiscovery matches solicitations and advertisements of routers and neighbours.
// It also matches multicast listener discovery, without which a switch may withhold them.
func isNeighbourDiscovery() rule {
	const listenerQuery, neighbourAdvertisement = 130, 136
	types := between([]byte{listenerQuery}, []byte{neighbourAdvertisement})
	return append(hasProtocol(unix.IPPROTO_ICMPV6), loadTransport(0, 1), types)
}

// isTCPWithoutBareSYN matches every TCP segment but the one that opens a connection.
func isTCPWithoutBareSYN() rule {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	return append(hasProtocol(unix.IPPROTO_TCP), loadTransport(flagsOffset, 1), mask(syn|ack), differsFrom(syn))
}

func isUDPTo(ports portRange) rule {
	const portOffset = 2
	low := binary.BigEndian.AppendUint16(nil, ports.low)
	high := binary.BigEndian.AppendUint16(nil, ports.high)
	test := between(low, high)
	if ports.low == ports.high {
		test = equals(low...)
	}
	return append(hasProtocol(unix.IPPROTO_UDP), loadTransport(portOffset, 2), test)
}

// isLaterFragment matches an IPv6 fragment whose offset is not zero.
func isLaterFragment() rule {
	loadOffsetAndFlags := &expr.Exthdr{
		Op:           expr.ExthdrOpIpv6,
		Type:         unix.IPPROTO_FRAGMENT,
		Offset:       2,
		Len:          2,
		DestRegister: register1,
	}
	keepOffset := mask(0xff, 0xf8)
	return rule{loadOffsetAndFlags, keepOffset, differsFrom(0, 0)}
}

// isForWildcardSocket matches a packet whose socket is bound to all addresses.
func isForWildcardSocket() rule {
	return rule{&expr.Socket{Key: expr.SocketKeyWildcard, Register: register1}, equals(1)}
}
