package fastpath

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
)

// mapValue is a [Target] or a [Route].
type mapValue interface {
	comparable
	// encode returns a pointer to the value in the layout of its C struct.
	encode() any
}

// prefixMaps keeps one table of prefixes in the eBPF maps for each family's single addresses
// and subnets, and remembers what those maps hold.
type prefixMaps[V mapValue] struct {
	addresses4, addresses6 *ebpf.Map
	subnets4, subnets6     *ebpf.Map

	have map[netip.Prefix]V

	// beforeWrite is called before each change to a map.
	beforeWrite func() error
	// afterWrite is called after each change to a map, with a nil value for a removal.
	afterWrite func(netip.Prefix, *V) error
}

func (m *prefixMaps[V]) mapFor(prefix netip.Prefix) *ebpf.Map {
	is4 := prefix.Addr().Is4()
	switch {
	case is4 && prefix.IsSingleIP():
		return m.addresses4
	case is4:
		return m.subnets4
	case prefix.IsSingleIP():
		return m.addresses6
	default:
		return m.subnets6
	}
}

// keyFor returns a prefix's key. In a hash map that is the address, and in a trie it is the
// prefix length followed by the address.
func keyFor(bpfMap *ebpf.Map, prefix netip.Prefix) []byte {
	addr := prefix.Addr().AsSlice()
	if bpfMap.Type() == ebpf.Hash {
		return addr
	}
	length := binary.NativeEndian.AppendUint32(nil, uint32(prefix.Bits()))
	return append(length, addr...)
}

// set makes the maps equal to want, and writes only what differs.
func (m *prefixMaps[V]) set(want map[netip.Prefix]V) error {
	changed, stale := m.diff(want)

	// A longer prefix is an exception to a shorter one around it, and the programs must never
	// see the shorter one alone. So longer prefixes are written first and removed last.
	slices.SortFunc(changed, func(a, b netip.Prefix) int { return cmp.Compare(b.Bits(), a.Bits()) })
	slices.SortFunc(stale, func(a, b netip.Prefix) int { return cmp.Compare(a.Bits(), b.Bits()) })

	capacity := int(m.addresses4.MaxEntries()) // It is the same for all four maps.
	if len(want)+len(stale) <= capacity {
		writeErr := m.write(changed, want)
		removeErr := m.remove(stale)
		return errors.Join(writeErr, removeErr)
	}

	// The old and the new prefixes may not fit side by side, so the old ones go first.
	if err := m.checkRoom(want); err != nil {
		return err
	}
	removeErr := m.remove(stale)
	writeErr := m.write(changed, want)
	return errors.Join(removeErr, writeErr)
}

// diff returns the prefixes that are new or have another value in want, and those that want lacks.
func (m *prefixMaps[V]) diff(want map[netip.Prefix]V) (changed, stale []netip.Prefix) {
	kept := 0
	for prefix, value := range want {
		old, written := m.have[prefix]
		if written {
			kept++
		}
		if !written || old != value {
			changed = append(changed, prefix)
		}
	}
	if kept == len(m.have) {
		return changed, nil
	}

	for prefix := range m.have {
		if _, wanted := want[prefix]; !wanted {
			stale = append(stale, prefix)
		}
	}
	return changed, stale
}

// checkRoom returns [ErrFull] if one of the maps cannot hold its part of want.
func (m *prefixMaps[V]) checkRoom(want map[netip.Prefix]V) error {
	needed := map[*ebpf.Map]uint32{}
	for prefix := range want {
		needed[m.mapFor(prefix)]++
	}
	for _, bpfMap := range []*ebpf.Map{m.addresses4, m.addresses6, m.subnets4, m.subnets6} {
		if needed[bpfMap] > bpfMap.MaxEntries() {
			return fmt.Errorf("%w: %d prefixes of one kind are wanted, and it holds %d",
				ErrFull, needed[bpfMap], bpfMap.MaxEntries())
		}
	}
	return nil
}

func (m *prefixMaps[V]) write(prefixes []netip.Prefix, values map[netip.Prefix]V) error {
	for _, prefix := range prefixes {
		if err := m.beforeWrite(); err != nil {
			return err
		}

		value := values[prefix]
		bpfMap := m.mapFor(prefix)
		if err := bpfMap.Put(keyFor(bpfMap, prefix), value.encode()); err != nil {
			return fmt.Errorf("write %s to its map: %w", prefix, err)
		}

		if err := m.afterWrite(prefix, &value); err != nil {
			m.markUnfinished(prefix)
			return err
		}
		m.have[prefix] = value
	}
	return nil
}

func (m *prefixMaps[V]) remove(prefixes []netip.Prefix) error {
	for _, prefix := range prefixes {
		if err := m.beforeWrite(); err != nil {
			return err
		}

		bpfMap := m.mapFor(prefix)
		err := bpfMap.Delete(keyFor(bpfMap, prefix))
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("delete %s from its map: %w", prefix, err)
		}

		if err := m.afterWrite(prefix, nil); err != nil {
			m.markUnfinished(prefix)
			return err
		}
		delete(m.have, prefix)
	}
	return nil
}

// markUnfinished records the zero value for a prefix whose change was made only in part, so
// that the next call of set writes or removes the prefix again.
func (m *prefixMaps[V]) markUnfinished(prefix netip.Prefix) {
	var zero V
	m.have[prefix] = zero
}
