package firewall

import (
	"bytes"
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file says what each expression of nftables does to a sample. A rule loads fields into registers,
// and then tests them or writes them somewhere. A field that varies is an obstacle only once it is used.

// registers are those of nftables, with what is known of their bits.
type registers struct {
	octets [registersSize]octet
	// source names the field that varies and was loaded last, for the operator.
	source string
}

// registersSize counts the register of the verdict, and four of 16 bytes.
const registersSize = 5 * unix.NFT_REG_SIZE

// unwrittenRegisters vary, because an earlier rule may have left anything in them.
var unwrittenRegisters = registers{octets: [registersSize]octet(varying(registersSize)), source: "register"}

func (r *registers) reset() { *r = unwrittenRegisters }

// from returns the bytes from the register that an attribute names to the end of the last register.
func (r *registers) from(attr nlsock.Bytes) field {
	number := uint64(attr.BigUint32())
	offset := number * unix.NFT_REG_SIZE
	if number >= unix.NFT_REG32_00 {
		offset = unix.NFT_REG_SIZE + (number-unix.NFT_REG32_00)*unix.NFT_REG32_SIZE
	}
	return r.octets[min(offset, registersSize):]
}

func (r *registers) read(attr nlsock.Bytes, length int) field { return r.from(attr).part(0, length) }

// write pads a field with zeros to a multiple of four bytes, as the kernel does.
func (r *registers) write(attr nlsock.Bytes, f field, source string) {
	destination := r.from(attr)
	for i := copy(destination, f); i%unix.NFT_REG32_SIZE != 0; i++ {
		destination[i] = octet{known: 0xff}
	}
	if f.certainty() == byPacket {
		r.source = source
	}
}

// sizeOf reads an offset or a length. The kernel keeps them in at most 16 bits.
func sizeOf(attr nlsock.Bytes) int { return int(uint16(attr.BigUint32())) }

// onlyCounts reports whether an expression does no more than keep statistics, which miss the cached packets.
func onlyCounts(name string) bool { return name == "counter" || name == "last" }

// stepsByName holds the expressions that work on a sample and the registers alone.
var stepsByName = map[string]func(p *trial, data nlsock.Bytes) result{
	"payload":   (*trial).payload,
	"meta":      (*trial).meta,
	"ct":        (*trial).conntrack,
	"exthdr":    (*trial).extensionHeader,
	"socket":    (*trial).socket,
	"fib":       (*trial).fib,
	"rt":        (*trial).route,
	"hash":      (*trial).hash,
	"bitwise":   (*trial).bitwise,
	"byteorder": (*trial).byteOrder,
	"cmp":       (*trial).compare,
	"range":     (*trial).compareRange,
}

func (t *nftTable) stepOf(expression nlsock.Bytes) step {
	name := expression.Attr(unix.NFTA_EXPR_NAME).String()
	data := expression.Attr(unix.NFTA_EXPR_DATA)
	if evaluate := stepsByName[name]; evaluate != nil {
		return func(p *trial) result { return evaluate(p, data) }
	}
	switch name {
	case "immediate":
		return t.immediateStep(data)
	case "lookup":
		return t.lookupStep(data)
	case "match":
		return matchStep(wrappedExtension(data))
	case "target":
		return targetStep(wrappedExtension(data))
	case "dynset":
		t.isFilledByRule[data.Attr(unix.NFTA_DYNSET_SET_NAME).String()] = true
	}
	return constant(resultOfStatement(name, data))
}

// wrappedExtension decodes a match or a target of iptables-nft. Both have the same attributes.
func wrappedExtension(data nlsock.Bytes) extension {
	return extension{
		name:     data.Attr(unix.NFTA_MATCH_NAME).String(),
		revision: uint8(data.Attr(unix.NFTA_MATCH_REV).BigUint32()),
		options:  data.Attr(unix.NFTA_MATCH_INFO),
	}
}

// resultOfStatement judges the expressions that do the same to every sample.
func resultOfStatement(name string, data nlsock.Bytes) result {
	switch name {
	case "notrack":
		return result{traits: untracks}
	case "reject":
		return result{verdicts: []verdict{{kind: drops}}}
	case "log":
		return result{name: name, traits: needsEveryPacket}
	case "limit", "quota", "connlimit", "dynset", "numgen", "osf":
		return result{name: name, passes: byPacket}
	case "objref":
		if data.Attr(unix.NFTA_OBJREF_IMM_TYPE).BigUint32() == objectCounter {
			return result{}
		}
		return result{name: "stateful object", passes: byPacket}
	}
	if onlyCounts(name) {
		return result{}
	}
	return unknown(name)
}

func (t *nftTable) immediateStep(data nlsock.Bytes) step {
	immediate := data.Attr(unix.NFTA_IMMEDIATE_DATA)
	if attrs := immediate.Attr(unix.NFTA_DATA_VERDICT); attrs != nil {
		v := parseVerdict(attrs)
		t.mention(v)
		return verdictStep(v)
	}
	value := known(immediate.Attr(unix.NFTA_DATA_VALUE)...)
	return func(p *trial) result {
		p.registers.write(data.Attr(unix.NFTA_IMMEDIATE_DREG), value, "")
		return result{}
	}
}

// rewrite is the result of a change that the cache repeats, as long as the new value does not vary.
func rewrite(name string, value field) result {
	if value.certainty() == byPacket {
		return result{name: name, traits: rewrites | needsEveryPacket}
	}
	return result{name: name, traits: rewrites}
}

// span is the bytes of a header from start up to end.
type span struct{ start, end int }

// header returns one of the sample's headers, and the spans that hold the fields whose rewriting the cache
// repeats: the MACs, the TOS, the TTL, the addresses and the ports. nft writes whole 16-bit words.
func (p *trial) header(base uint32) (field, []span) {
	switch {
	case base == unix.NFT_PAYLOAD_LL_HEADER:
		return p.link, []span{{0, 12}}
	case base == unix.NFT_PAYLOAD_NETWORK_HEADER && p.family == unix.NFPROTO_IPV4:
		return p.network, []span{{0, 2}, {8, 10}, {12, 20}}
	case base == unix.NFT_PAYLOAD_NETWORK_HEADER:
		return p.network, []span{{0, 2}, {6, 40}}
	case base == unix.NFT_PAYLOAD_TRANSPORT_HEADER:
		return p.transport, []span{{0, 4}}
	}
	return nil, nil
}

func (p *trial) payload(data nlsock.Bytes) result {
	header, repeatable := p.header(data.Attr(unix.NFTA_PAYLOAD_BASE).BigUint32())
	offset := sizeOf(data.Attr(unix.NFTA_PAYLOAD_OFFSET))
	length := sizeOf(data.Attr(unix.NFTA_PAYLOAD_LEN))
	old := header.part(offset, length)
	if destination := data.Attr(unix.NFTA_PAYLOAD_DREG); destination != nil {
		p.registers.write(destination, old, "a length, a payload or another field that varies")
		return result{}
	}

	value := p.registers.read(data.Attr(unix.NFTA_PAYLOAD_SREG), length)
	r := rewrite("payload set", value)
	isRepeatable := slices.ContainsFunc(repeatable, func(s span) bool {
		return s.start <= offset && offset+length <= s.end
	})
	for i, o := range old { // The later rules must see what the sample says they see.
		isRepeatable = isRepeatable && value[i].known&o.known == o.known && value[i].value&o.known == o.value
	}
	if !isRepeatable {
		r.traits |= needsEveryPacket
	}
	return r
}

// Keys of the expression meta that package unix does not name.
const (
	metaSecPath      = 25
	metaIIFKind      = 26
	metaOIFKind      = 27
	metaBridgePVID   = 28
	metaBridgeVProto = 29
	metaSDIF         = 33
	metaSDIFName     = 34
)

// fixedMetaLengths holds the length of each piece of metadata that is fixed for a flow.
var fixedMetaLengths = map[uint32]int{
	unix.NFT_META_MARK: 4, unix.NFT_META_PRIORITY: 4, unix.NFT_META_RTCLASSID: 4, unix.NFT_META_SECMARK: 4,
	unix.NFT_META_PKTTYPE: 1, metaSecPath: 1,
	unix.NFT_META_IIF: 4, unix.NFT_META_IIFGROUP: 4, unix.NFT_META_IIFTYPE: 2, metaSDIF: 4,
	unix.NFT_META_OIF: 4, unix.NFT_META_OIFGROUP: 4, unix.NFT_META_OIFTYPE: 2,
	unix.NFT_META_IIFNAME: unix.IFNAMSIZ, metaIIFKind: unix.IFNAMSIZ, metaSDIFName: unix.IFNAMSIZ,
	unix.NFT_META_OIFNAME: unix.IFNAMSIZ, metaOIFKind: unix.IFNAMSIZ,
	unix.NFT_META_BRI_IIFNAME: unix.IFNAMSIZ, unix.NFT_META_BRI_OIFNAME: unix.IFNAMSIZ,
	metaBridgePVID: 2, metaBridgeVProto: 2,
}

func (p *trial) meta(data nlsock.Bytes) result {
	key := data.Attr(unix.NFTA_META_KEY).BigUint32()
	destination := data.Attr(unix.NFTA_META_DREG)
	var value field
	switch {
	case destination == nil && (key == unix.NFT_META_MARK || key == unix.NFT_META_PRIORITY):
		return rewrite("meta set", p.registers.read(data.Attr(unix.NFTA_META_SREG), 4))
	case destination == nil:
		return result{name: "meta set", traits: rewrites | needsEveryPacket}
	case key == unix.NFT_META_PROTOCOL:
		value = p.etherType()
	case key == unix.NFT_META_L4PROTO:
		value = known(p.traffic.protocol())
	case key == unix.NFT_META_NFPROTO:
		value = known(p.hookFamily)
	case key == unix.NFT_META_PKTTYPE && !p.isFrame:
		value = known(unix.PACKET_HOST)
	case fixedMetaLengths[key] != 0:
		// The rule ends here if the packet has no such device or route.
		p.registers.write(destination, fixed(fixedMetaLengths[key]), "")
		return result{passes: byFlow}
	case key == unix.NFT_META_LEN:
		return result{name: "meta length", passes: byPacket}
	default:
		return result{name: "meta", passes: byPacket}
	}
	p.registers.write(destination, value, "")
	return result{}
}

// Keys of the expression ct that package unix does not name.
const (
	ctSourceIPv4      = 19
	ctDestinationIPv4 = 20
	ctSourceIPv6      = 21
	ctDestinationIPv6 = 22
)

// fixedConntrackLengths holds the length of each part of a conntrack entry that is fixed for a flow.
var fixedConntrackLengths = map[uint32]int{
	unix.NFT_CT_DIRECTION: 1, unix.NFT_CT_STATUS: 4, unix.NFT_CT_MARK: 4, unix.NFT_CT_LABELS: 16,
	unix.NFT_CT_ZONE: 2, unix.NFT_CT_HELPER: 16, unix.NFT_CT_L3PROTOCOL: 1, unix.NFT_CT_PROTOCOL: 1,
	unix.NFT_CT_SRC: 16, ctSourceIPv4: 4, ctSourceIPv6: 16, unix.NFT_CT_PROTO_SRC: 2,
	unix.NFT_CT_DST: 16, ctDestinationIPv4: 4, ctDestinationIPv6: 16, unix.NFT_CT_PROTO_DST: 2,
}

func (p *trial) conntrack(data nlsock.Bytes) result {
	key := data.Attr(unix.NFTA_CT_KEY).BigUint32()
	length := fixedConntrackLengths[key]
	destination := data.Attr(unix.NFTA_CT_DREG)
	r := result{name: "ct", traits: readsState}
	switch {
	case destination != nil && key == unix.NFT_CT_STATE:
		p.registers.write(destination, known(binary.NativeEndian.AppendUint32(nil, uint32(p.state))...), "")
	case length == 0:
		r.passes = byPacket
	case destination != nil: // The rule ends here if the packet has no conntrack entry.
		p.registers.write(destination, fixed(length), "")
		r.passes = byFlow
	case p.registers.read(data.Attr(unix.NFTA_CT_SREG), length).certainty() == byPacket:
		r.traits |= needsEveryPacket
	}
	return r
}

// extensionHeader reads or writes an IPv6 extension header, or an option of IPv4 or TCP.
func (p *trial) extensionHeader(data nlsock.Bytes) result {
	const operationIPv4 = 2 // NFT_EXTHDR_OP_IPV4
	destination := data.Attr(unix.NFTA_EXTHDR_DREG)
	var isAbsent bool
	switch data.Attr(unix.NFTA_EXTHDR_OP).BigUint32() {
	case unix.NFT_EXTHDR_OP_IPV6:
		isAbsent = p.family == unix.NFPROTO_IPV6 && data.Attr(unix.NFTA_EXTHDR_TYPE).Uint8At(0) != p.traffic.protocol()
	case unix.NFT_EXTHDR_OP_TCPOPT:
		isAbsent = p.traffic != anyTCP
	case operationIPv4:
		isAbsent = p.family == unix.NFPROTO_IPV4
	}

	switch {
	case !isAbsent && destination == nil:
		return result{name: "option set", passes: byPacket, traits: rewrites}
	case !isAbsent:
		return result{name: "option", passes: byPacket}
	case data.Attr(unix.NFTA_EXTHDR_FLAGS).BigUint32()&unix.NFT_EXTHDR_F_PRESENT != 0:
		p.registers.write(destination, known(0), "")
		return result{}
	}
	return result{passes: never}
}

// socket knows only the socket of the Geneve device, which is bound to all addresses.
func (p *trial) socket(data nlsock.Bytes) result {
	const attrKey, attrDestination, keyWildcard = 1, 2, 2 // NFTA_SOCKET_KEY, NFTA_SOCKET_DREG, NFT_SOCKET_WILDCARD
	if p.traffic != geneve || data.Attr(attrKey).BigUint32() != keyWildcard {
		return result{name: "socket", passes: byPacket}
	}
	p.registers.write(data.Attr(attrDestination), known(1), "")
	return result{}
}

// fib depends on the host's routes and addresses, and any change of those empties the cache.
func (p *trial) fib(data nlsock.Bytes) result {
	length := 4
	if data.Attr(unix.NFTA_FIB_RESULT).BigUint32() == unix.NFT_FIB_RESULT_OIFNAME {
		length = unix.IFNAMSIZ
	}
	p.registers.write(data.Attr(unix.NFTA_FIB_DREG), fixed(length), "")
	return result{passes: byFlow}
}

func (p *trial) route(data nlsock.Bytes) result {
	const keyIPsec = 4 // NFT_RT_XFRM
	lengths := map[uint32]int{unix.NFT_RT_CLASSID: 4, unix.NFT_RT_NEXTHOP4: 4, unix.NFT_RT_NEXTHOP6: 16, keyIPsec: 1}
	length := lengths[data.Attr(unix.NFTA_RT_KEY).BigUint32()]
	if length == 0 {
		return result{name: "rt", passes: byPacket}
	}
	p.registers.write(data.Attr(unix.NFTA_RT_DREG), fixed(length), "")
	return result{passes: byFlow}
}

// derive writes a value that is computed from others, in a way that this package does not follow.
func (p *trial) derive(destination nlsock.Bytes, length int, from field) {
	value := fixed(length)
	if from.certainty() == byPacket {
		value = varying(length)
	}
	p.registers.write(destination, value, p.registers.source)
}

// hash reads a register, or else the packet's addresses and ports.
func (p *trial) hash(data nlsock.Bytes) result {
	from := p.registers.read(data.Attr(unix.NFTA_HASH_SREG), sizeOf(data.Attr(unix.NFTA_HASH_LEN)))
	p.derive(data.Attr(unix.NFTA_HASH_DREG), 4, from)
	return result{}
}

func (p *trial) byteOrder(data nlsock.Bytes) result {
	from := p.registers.read(data.Attr(unix.NFTA_BYTEORDER_SREG), sizeOf(data.Attr(unix.NFTA_BYTEORDER_LEN)))
	p.derive(data.Attr(unix.NFTA_BYTEORDER_DREG), len(from), from)
	return result{}
}

func (p *trial) bitwise(data nlsock.Bytes) result {
	const attrSecondSource = 8 // NFTA_BITWISE_SREG2
	length := sizeOf(data.Attr(unix.NFTA_BITWISE_LEN))
	value := slices.Clone(p.registers.read(data.Attr(unix.NFTA_BITWISE_SREG), length))
	destination := data.Attr(unix.NFTA_BITWISE_DREG)
	mask := data.Attr(unix.NFTA_BITWISE_MASK).Attr(unix.NFTA_DATA_VALUE)
	xor := data.Attr(unix.NFTA_BITWISE_XOR).Attr(unix.NFTA_DATA_VALUE)
	if mask == nil { // It is a shift, or it combines two registers.
		if second := data.Attr(attrSecondSource); second != nil {
			value = append(value, p.registers.read(second, length)...)
		}
		p.derive(destination, length, value)
		return result{}
	}
	for i, o := range value {
		value[i] = o.masked(mask.Uint8At(i), xor.Uint8At(i))
	}
	p.registers.write(destination, value, p.registers.source)
	return result{}
}

func (p *trial) compare(data nlsock.Bytes) result {
	operand := data.Attr(unix.NFTA_CMP_DATA).Attr(unix.NFTA_DATA_VALUE)
	value := p.registers.read(data.Attr(unix.NFTA_CMP_SREG), len(operand))
	operation := data.Attr(unix.NFTA_CMP_OP).BigUint32()
	r := result{name: p.registers.source}
	switch operation {
	case unix.NFT_CMP_EQ, unix.NFT_CMP_NEQ:
		r.passes = value.equals(operand).invertedIf(operation == unix.NFT_CMP_NEQ)
	case unix.NFT_CMP_LT, unix.NFT_CMP_GTE:
		isLess := value.satisfies(func(v []byte) bool { return bytes.Compare(v, operand) < 0 })
		r.passes = isLess.invertedIf(operation == unix.NFT_CMP_GTE)
	case unix.NFT_CMP_GT, unix.NFT_CMP_LTE:
		isGreater := value.satisfies(func(v []byte) bool { return bytes.Compare(v, operand) > 0 })
		r.passes = isGreater.invertedIf(operation == unix.NFT_CMP_LTE)
	default:
		r.passes = byPacket
	}
	return r
}

func (p *trial) compareRange(data nlsock.Bytes) result {
	low := data.Attr(unix.NFTA_RANGE_FROM_DATA).Attr(unix.NFTA_DATA_VALUE)
	high := data.Attr(unix.NFTA_RANGE_TO_DATA).Attr(unix.NFTA_DATA_VALUE)
	isInside := p.registers.read(data.Attr(unix.NFTA_RANGE_SREG), len(low)).isBetween(low, high)
	isInverted := data.Attr(unix.NFTA_RANGE_OP).BigUint32() == unix.NFT_RANGE_NEQ
	return result{name: p.registers.source, passes: isInside.invertedIf(isInverted)}
}
