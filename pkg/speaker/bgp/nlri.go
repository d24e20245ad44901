package bgp

import (
	"errors"
	"fmt"
	"net/netip"
)

// This file reads the prefixes of an UPDATE message and their next hops, in the original fields and in
// the attributes MP_REACH_NLRI and MP_UNREACH_NLRI (RFC 4760).

// prefixList is a list of prefixes as a message encodes it: each is a length in bits, and as many bytes
// as those need.
type prefixList struct {
	// family is the zero Addr for a family that this speaker does not know. Such a list cannot be read.
	family  netip.Addr
	encoded []byte
	count   int
}

func (l prefixList) isEmpty() bool { return len(l.encoded) == 0 }

// checkPrefixes checks the syntax of a list of prefixes (RFC 7606, section 5.3).
func checkPrefixes(family netip.Addr, encoded []byte) (prefixList, error) {
	list := prefixList{family: family, encoded: encoded}
	for family.IsValid() && len(encoded) > 0 {
		bits := int(encoded[0])
		if bits > family.BitLen() {
			return prefixList{}, fmt.Errorf("a prefix has %d bits", bits)
		}
		if prefixSize(bits) > len(encoded) {
			return prefixList{}, errors.New("a prefix is cut short")
		}
		encoded = encoded[prefixSize(bits):]
		list.count++
	}
	return list, nil
}

// prefixSize returns how many bytes a prefix takes, with its length.
func prefixSize(bits int) int { return 1 + (bits+7)/8 }

// all yields the prefixes. The bits after the end of a prefix mean nothing, so they are cleared.
func (l prefixList) all(yield func(netip.Prefix) bool) {
	for rest := l.encoded; len(rest) > 0; {
		bits := int(rest[0])
		var padded [16]byte
		copy(padded[:], rest[1:prefixSize(bits)])
		addr, _ := netip.AddrFromSlice(padded[:l.family.BitLen()/8])
		if !yield(netip.PrefixFrom(addr, bits).Masked()) {
			return
		}
		rest = rest[prefixSize(bits):]
	}
}

// isRoutable is false for the prefixes that FRR ignores too: multicast, and IPv6 link-local ones.
func isRoutable(prefix netip.Prefix) bool {
	addr := prefix.Addr()
	return !addr.IsMulticast() && (addr.Is4() || !addr.IsLinkLocalUnicast())
}

// nextHop is the next hop of some routes, as in Route.
type nextHop struct{ addr, linkLocal netip.Addr }

// isUsable reports whether the next hop can be the address of another host.
func (h nextHop) isUsable() bool {
	isThisNetwork := h.addr.Is4() && h.addr.As4()[0] == 0
	return !isThisNetwork && (h.addr.IsGlobalUnicast() || h.addr.IsLinkLocalUnicast())
}

// readNextHop reads the next hop of MP_REACH_NLRI. Its length tells its family (RFC 8950, section 3).
func readNextHop(family netip.Addr, field []byte) (nextHop, error) {
	const ipv4Size, ipv6Size = 4, 16
	switch {
	case len(field) == ipv4Size && family.Is4():
		return nextHop{addr: netip.AddrFrom4([ipv4Size]byte(field))}, nil
	case len(field) != ipv6Size && len(field) != 2*ipv6Size:
		return nextHop{}, fmt.Errorf("the next hop has %d bytes", len(field))
	}

	hop := nextHop{addr: netip.AddrFrom16([ipv6Size]byte(field)).Unmap()}
	second, _ := netip.AddrFromSlice(field[ipv6Size:])
	if !second.IsLinkLocalUnicast() || second.Is4In6() {
		return hop, nil
	}
	hop.linkLocal = second
	// A peer without a global IPv6 address puts :: in its place, or its IPv4 address in the mapped form.
	if hop.addr.IsUnspecified() || (hop.addr.Is4() && family.Is6()) {
		hop.addr = second
	}
	return hop, nil
}

// familySize is the size of the AFI and the SAFI with which both attributes begin.
const familySize = 3

// readReach reads MP_REACH_NLRI: a family, a next hop, a reserved byte and prefixes.
func (u *update) readReach(value []byte) error {
	if len(value) < familySize {
		return errors.New("the family is cut short")
	}
	family := familyOf(value, value[2])
	field, rest, ok := cutValue(value[familySize:], 1)
	if !ok || len(rest) == 0 {
		return errors.New("the next hop is cut short")
	}
	var err error
	if family.IsValid() {
		u.mpNextHop, err = readNextHop(family, field)
	}
	if err == nil {
		u.mpAnnounced, err = checkPrefixes(family, rest[1:])
	}
	return err
}

// readUnreach reads MP_UNREACH_NLRI: a family and prefixes.
func (u *update) readUnreach(value []byte) (err error) {
	if len(value) < familySize {
		return errors.New("the family is cut short")
	}
	u.mpWithdrawn, err = checkPrefixes(familyOf(value, value[2]), value[familySize:])
	return err
}
