package vrffilter

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// This file holds the table's chains and rules. None of them uses conntrack, because
// one such rule would turn it on for every packet that the host forwards.

var table = &nftables.Table{Family: nftables.TableFamilyINet, Name: "ovn-bgp-agent"}

const (
	inputChain   = "input"
	fromVNIChain = "from-vni"
	toAgentChain = "to-agent"
	dropCounter  = "dropped"
)

// A rule is a list of expressions, and so is each of the parts that it is joined from.
type rule = []expr.Any

type chain struct {
	*nftables.Chain
	rules []rule
}

// chains returns the whole rule set, with the chain that has the hook first.
func chains(ephemeral portRange) []chain {
	input := &nftables.Chain{
		Table:    table,
		Name:     inputChain,
		Type:     nftables.ChainTypeFilter,
		Hooknum:  nftables.ChainHookInput,
		Priority: nftables.ChainPriorityFilter,
		Policy:   new(nftables.ChainPolicyAccept),
	}
	return []chain{
		{input, []rule{slices.Concat(comesInBy(devices), jump(fromVNIChain))}},
		{&nftables.Chain{Table: table, Name: fromVNIChain}, fromVNIRules()},
		{&nftables.Chain{Table: table, Name: toAgentChain}, toAgentRules(ephemeral)},
	}
}

// fromVNIRules judge every packet from a VNI that the kernel would deliver to the host.
func fromVNIRules() []rule {
	const dhcp4Port, dhcp6Port = 67, 547
	dhcp4Servers := netip.MustParseAddr("255.255.255.255")
	dhcp6Servers := netip.MustParseAddr("ff02::1:2")
	return []rule{
		slices.Concat(ipv6.matches(), isNeighbourDiscovery(), accept),
		slices.Concat(ipv4.isTo(dhcp4Servers), isUDPTo(portRange{dhcp4Port, dhcp4Port}), accept),
		slices.Concat(ipv6.isTo(dhcp6Servers), isUDPTo(portRange{dhcp6Port, dhcp6Port}), accept),
		slices.Concat(ipv4.isToOneOf(operator4), accept),
		slices.Concat(ipv6.isToOneOf(operator6), accept),
		slices.Concat(ipv4.isToOneOf(agent4), jump(toAgentChain)),
		slices.Concat(ipv6.isToOneOf(agent6), jump(toAgentChain)),
		{&expr.Objref{Type: int(nftables.ObjTypeCounter), Name: dropCounter}, &expr.Verdict{Kind: expr.VerdictDrop}},
	}
}

// toAgentRules accept ICMP, and the replies to what the host has sent into the VRF.
// Any other packet returns to the calling chain, which drops it.
func toAgentRules(ephemeral portRange) []rule {
	return []rule{
		slices.Concat(hasProtocol(unix.IPPROTO_ICMP), accept),
		slices.Concat(hasProtocol(unix.IPPROTO_ICMPV6), accept),
		slices.Concat(isTCPWithoutBareSYN(), accept),
		// IPv6 is reassembled only after this hook. The first fragment has the ports,
		// and the others are useless without it.
		slices.Concat(ipv6.matches(), isLaterFragment(), accept),
		// Tunnels and services listen on all addresses, some of them on a port in the
		// ephemeral range. A socket that has connected to a VM has one address.
		slices.Concat(hasProtocol(unix.IPPROTO_UDP), isForWildcardSocket(), returnToCaller),
		slices.Concat(isUDPTo(ephemeral), accept),
	}
}

// Each register holds 16 bytes. A look-up of a pair reads on from the first into the second.
const (
	first  = unix.NFT_REG_1
	second = unix.NFT_REG_2
)

var (
	accept         = rule{&expr.Verdict{Kind: expr.VerdictAccept}}
	returnToCaller = rule{&expr.Verdict{Kind: expr.VerdictReturn}}
)

func jump(to string) rule { return rule{&expr.Verdict{Kind: expr.VerdictJump, Chain: to}} }

func equals(value ...byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: first, Data: value} }

func differsFrom(value ...byte) expr.Any {
	return &expr.Cmp{Op: expr.CmpOpNeq, Register: first, Data: value}
}

func between(low, high []byte) expr.Any {
	return &expr.Range{Op: expr.CmpOpEq, Register: first, FromData: low, ToData: high}
}

func mask(bits ...byte) expr.Any {
	return &expr.Bitwise{
		SourceRegister: first, DestRegister: first, Len: uint32(len(bits)), Mask: bits, Xor: make([]byte, len(bits)),
	}
}

func loadMeta(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: first} }

func loadTransport(offset, length uint32) expr.Any {
	return &expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: length, DestRegister: first}
}

func isIn(set setName) expr.Any { return &expr.Lookup{SourceRegister: first, SetName: string(set)} }

func comesInBy(set setName) rule { return rule{loadMeta(expr.MetaKeyIIFNAME), isIn(set)} }

// family says where a version of IP has its destination address.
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
	return append(f.matches(), f.loadDestination(first), equals(ip.AsSlice()...))
}

// isToOneOf looks up the VRF together with the destination. At this hook, the kernel
// gives the VRF as the incoming device of every packet but those of neighbour discovery.
func (f family) isToOneOf(set setName) rule {
	return append(f.matches(), loadMeta(expr.MetaKeyIIFNAME), f.loadDestination(second), isIn(set))
}

func hasProtocol(number byte) rule { return rule{loadMeta(expr.MetaKeyL4PROTO), equals(number)} }

// isNeighbourDiscovery matches solicitations and advertisements of routers and neighbours.
// It also matches multicast listener discovery, without which a switch may withhold them.
func isNeighbourDiscovery() rule {
	const listenerQuery, neighbourAdvertisement = 130, 136
	types := between([]byte{listenerQuery}, []byte{neighbourAdvertisement})
	return append(hasProtocol(unix.IPPROTO_ICMPV6), loadTransport(0, 1), types)
}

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
	offset := &expr.Exthdr{Op: expr.ExthdrOpIpv6, Type: unix.IPPROTO_FRAGMENT, Offset: 2, Len: 2, DestRegister: first}
	return rule{offset, mask(0xff, 0xf8), differsFrom(0, 0)}
}

func isForWildcardSocket() rule {
	return rule{&expr.Socket{Key: expr.SocketKeyWildcard, Register: first}, equals(1)}
}

type portRange struct{ low, high uint16 }

// readEphemeralPorts returns the ports that the kernel gives to clients of both families.
func readEphemeralPorts() (portRange, error) {
	const path = "/proc/sys/net/ipv4/ip_local_port_range"
	text, err := os.ReadFile(path)
	if err != nil {
		return portRange{}, err
	}
	var ports portRange
	_, err = fmt.Sscan(string(text), &ports.low, &ports.high)
	if err != nil {
		return portRange{}, fmt.Errorf("parse %s: %w", path, err)
	}
	return ports, nil
}
