package speaker

import (
	"encoding/binary"
	"maps"
	"net/netip"
)

// prefixMap is a map from prefixes, whose keys take a fraction of the memory of a netip.Prefix. The zero
// value is empty. A copy shares its entries with the original.
type prefixMap[V comparable] struct {
	v4 map[uint64]V
	v6 map[prefixKey6]V
}

type prefixKey6 struct {
	addr [16]byte
	bits uint8
}

func keyOf4(prefix netip.Prefix) uint64 {
	addr := prefix.Addr().As4()
	return uint64(binary.BigEndian.Uint32(addr[:]))<<8 | uint64(prefix.Bits()) //nolint:gosec // It is 0 to 32.
}

func prefixOf4(key uint64) netip.Prefix {
	var addr [4]byte
	binary.BigEndian.PutUint32(addr[:], uint32(key>>8)) //nolint:gosec // The key has 40 bits.
	return netip.PrefixFrom(netip.AddrFrom4(addr), int(key&0xff))
}

func keyOf6(prefix netip.Prefix) prefixKey6 {
	return prefixKey6{addr: prefix.Addr().As16(), bits: uint8(prefix.Bits())} //nolint:gosec // It is 0 to 128.
}

func (m prefixMap[V]) len() int { return len(m.v4) + len(m.v6) }

func (m prefixMap[V]) get(prefix netip.Prefix) (value V, found bool) {
	if prefix.Addr().Is4() {
		value, found = m.v4[keyOf4(prefix)]
	} else {
		value, found = m.v6[keyOf6(prefix)]
	}
	return value, found
}

func (m *prefixMap[V]) set(prefix netip.Prefix, value V) {
	if prefix.Addr().Is4() {
		setEntry(&m.v4, keyOf4(prefix), value)
	} else {
		setEntry(&m.v6, keyOf6(prefix), value)
	}
}

func (m *prefixMap[V]) delete(prefix netip.Prefix) {
	if prefix.Addr().Is4() {
		deleteEntry(&m.v4, keyOf4(prefix))
	} else {
		deleteEntry(&m.v6, keyOf6(prefix))
	}
}

func (m prefixMap[V]) clone() prefixMap[V] {
	return prefixMap[V]{v4: maps.Clone(m.v4), v6: maps.Clone(m.v6)}
}

// all yields the entries. As with any map, they may be changed meanwhile.
func (m prefixMap[V]) all(yield func(netip.Prefix, V) bool) {
	for key, value := range m.v4 {
		if !yield(prefixOf4(key), value) {
			return
		}
	}
	for key, value := range m.v6 {
		if !yield(netip.PrefixFrom(netip.AddrFrom16(key.addr), int(key.bits)), value) {
			return
		}
	}
}

func (m prefixMap[V]) prefixes(yield func(netip.Prefix) bool) {
	m.all(func(prefix netip.Prefix, _ V) bool { return yield(prefix) })
}

// setEntry makes the map if there is none.
func setEntry[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// deleteEntry lets go of an emptied map, which would keep its memory and be as slow to iterate as a full one.
func deleteEntry[K comparable, V any](m *map[K]V, key K) {
	delete(*m, key)
	if len(*m) == 0 {
		*m = nil
	}
}
