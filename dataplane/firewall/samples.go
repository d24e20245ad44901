package firewall

import (
	"bytes"
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// This file describes the packets that the flow cache carries. They are UDP, or TCP with ACK and without SYN,
// FIN, RST or URG. They are unicast, and have no fragment, IP option or extension header.

// chance says which packets pass a test. Two tests in a row have the greater of their chances.
type chance uint8

const (
	always chance = iota
	// byFlow means that all packets of a flow pass or none does, depending on the flow.
	byFlow
	// byPacket means that the packets of one flow may fare differently.
	byPacket
	never
)

func alwaysIf(passes bool) chance {
	if passes {
		return always
	}
	return never
}

func (c chance) invertedIf(invert bool) chance {
	if invert && (c == always || c == never) {
		return alwaysIf(c == never)
	}
	return c
}

// octet is a byte of which each bit is known, or varies between the packets of a flow, or else is fixed
// for the flow without being known.
type octet struct {
	// value is zero in the bits that are not known.
	value, known, varies byte
}

// field is a part of a packet or of its metadata.
type field []octet

func known(values ...byte) field {
	f := make(field, len(values))
	for i, value := range values {
		f[i] = octet{value: value, known: 0xff}
	}
	return f
}

func fixed(length int) field   { return make(field, length) }
func varying(length int) field { return slices.Repeat(field{{varies: 0xff}}, length) }

// part returns some bytes of a header. What follows a header varies.
func (f field) part(offset, length int) field {
	if offset+length > len(f) {
		return varying(length)
	}
	return f[offset : offset+length]
}

// certainty is always for a field that is known, and otherwise the chance of any test of it.
func (f field) certainty() chance {
	c := always
	for _, o := range f {
		if o.varies != 0 {
			return byPacket
		}
		if o.known != 0xff {
			c = byFlow
		}
	}
	return c
}

// values returns the bytes of a field that is known.
func (f field) values() []byte {
	values := make([]byte, len(f))
	for i, o := range f {
		values[i] = o.value
	}
	return values
}

// equals compares the field with as many bytes as it has.
func (f field) equals(values []byte) chance {
	for i, o := range f {
		if values[i]&o.known != o.value {
			return never
		}
	}
	return f.certainty()
}

// satisfies tests the field's bytes, if they are known.
func (f field) satisfies(test func(values []byte) bool) chance {
	if c := f.certainty(); c != always {
		return c
	}
	return alwaysIf(test(f.values()))
}

// isBetween compares the field with two numbers in network byte order, and includes both.
func (f field) isBetween(low, high []byte) chance {
	return f.satisfies(func(v []byte) bool { return bytes.Compare(low, v) <= 0 && bytes.Compare(v, high) <= 0 })
}

// masked returns (o & mask) ^ xor.
func (o octet) masked(mask, xor byte) octet {
	isKnown := o.known | ^mask
	return octet{value: (o.value&mask ^ xor) & isKnown, known: isKnown, varies: o.varies & mask}
}

// connectionState has the values of "ct state" in nftables.
type connectionState uint32

const (
	// stateInvalid is also the state of a packet that has not met connection tracking yet.
	stateInvalid     connectionState = 1 << 0
	stateEstablished connectionState = 1 << 1
	stateRelated     connectionState = 1 << 2
	stateNew         connectionState = 1 << 3
	stateUntracked   connectionState = 1 << 6
)

// traffic is a kind of flow.
type traffic uint8

const (
	anyTCP traffic = iota
	anyUDP
	geneve
)

func (t traffic) protocol() uint8 {
	if t == anyTCP {
		return unix.IPPROTO_TCP
	}
	return unix.IPPROTO_UDP
}

// trackedStates returns the states that connection tracking gives to cached packets. A UDP flow may have
// had no reply.
func (t traffic) trackedStates() []connectionState {
	if t == anyTCP {
		return []connectionState{stateEstablished}
	}
	return []connectionState{stateEstablished, stateRelated, stateNew}
}

// sample stands for all cached packets of one kind, as a chain sees them.
type sample struct {
	traffic traffic
	// family is unix.NFPROTO_IPV4 or unix.NFPROTO_IPV6.
	family uint8
	// hookFamily is the family too, unless the chain is of the family netdev or bridge.
	hookFamily uint8
	state      connectionState
	// isFrame is set at the hooks of devices and bridges, which come before or after those of IP.
	isFrame bool

	link, network, transport field
}

// samplesOf returns the packets of some traffic, in one state, that a chain of a family sees.
func samplesOf(t traffic, state connectionState, chainFamily uint8, isFrame bool) []sample {
	var samples []sample
	for _, family := range []uint8{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6} {
		isOfOneFamily := chainFamily == unix.NFPROTO_IPV4 || chainFamily == unix.NFPROTO_IPV6
		if isOfOneFamily && chainFamily != family {
			continue
		}
		s := sample{traffic: t, family: family, hookFamily: chainFamily, state: state, isFrame: isFrame}
		if chainFamily == unix.NFPROTO_INET {
			s.hookFamily = family
		}
		s.link = slices.Concat(fixed(12), s.etherType())
		s.network = s.networkHeader()
		s.transport = s.transportHeader()
		samples = append(samples, s)
		if isFrame { // A frame may have a VLAN tag.
			s.link = slices.Concat(fixed(12), known(0x81, 0x00), fixed(2), s.etherType())
			samples = append(samples, s)
		}
	}
	return samples
}

func (s sample) etherType() field {
	if s.family == unix.NFPROTO_IPV4 {
		return known(0x08, 0x00)
	}
	return known(0x86, 0xdd)
}

func (s sample) networkHeader() field {
	protocol := known(s.traffic.protocol())
	if s.family == unix.NFPROTO_IPV6 {
		versionClassAndLabel := field{{value: 0x60, known: 0xf0}, {}, {}, {}}
		length := varying(2)
		return slices.Concat(versionClassAndLabel, length, protocol, fixed(1+16+16))
	}
	const dontFragment = 0x40
	versionAndTOS := slices.Concat(known(0x45), fixed(1))
	lengthAndID := varying(4)
	fragment := field{{known: 0xff &^ dontFragment}, {known: 0xff}}
	ttl := fixed(1)
	checksum := varying(2)
	return slices.Concat(versionAndTOS, lengthAndID, fragment, ttl, protocol, checksum, fixed(4+4))
}

// The offsets in the headers of TCP and UDP.
const (
	sourcePortAt      = 0
	destinationPortAt = 2
	tcpFlagsAt        = 13
)

func (s sample) transportHeader() field {
	const fin, syn, rst, psh, ack, urg = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20
	const genevePort = 6081
	switch s.traffic {
	case anyTCP:
		flags := field{{value: ack, known: fin | syn | rst | ack | urg, varies: psh}}
		return slices.Concat(fixed(4), varying(tcpFlagsAt-4), flags)
	case geneve:
		return slices.Concat(fixed(2), known(binary.BigEndian.AppendUint16(nil, genevePort)...))
	default:
		return fixed(4)
	}
}
