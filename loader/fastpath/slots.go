package fastpath

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"

	"ovn-bgp-agent/loader/fastpath/object"
	"ovn-bgp-agent/loader/memorder"
)

// addressSlots keeps the array that answers for the address maps; see
// struct slot in bpf/maps.h.
type addressSlots struct {
	array *ebpf.Map
	slots map[uint32]*addressSlot
}

type addressSlot struct {
	written   object.FastPathSlot
	occupants []occupant
}

type occupant struct {
	addr   netip.Addr
	target Target
}

// slotOf computes what slot_of in bpf/maps.h does.
func slotOf(addr netip.Addr) uint32 {
	const (
		bits   = uint32(object.FastPathSlotLayoutSLOT_BITS)
		factor = uint32(object.FastPathSlotLayoutSLOT_FACTOR)
	)
	var sum uint32
	for word := range slices.Chunk(addr.AsSlice(), 4) {
		sum = sum*factor + binary.BigEndian.Uint32(word)
	}
	index := (sum + (sum>>bits)*factor>>(32-bits)) % (1 << bits)
	if addr.Is6() {
		index += 1 << bits
	}
	return index
}

// follow brings a slot in line with a change just made to the maps. A nil
// target is a removal.
func (s addressSlots) follow(prefix netip.Prefix, target *Target) error {
	if !prefix.IsSingleIP() {
		return nil
	}
	index := slotOf(prefix.Addr())
	slot := s.slots[index]
	if slot == nil {
		slot = &addressSlot{}
		s.slots[index] = slot
	}
	slot.occupants = slices.DeleteFunc(slot.occupants, func(o occupant) bool { return o.addr == prefix.Addr() })
	if target != nil {
		slot.occupants = append(slot.occupants, occupant{prefix.Addr(), *target})
	}

	// The kernel copies a value in no particular order, so each write changes
	// either the version or the rest.
	closed := slot.written
	closed.Version |= 1
	steps := []object.FastPathSlot{closed}
	if len(slot.occupants) <= 1 {
		filled := object.FastPathSlot{Version: closed.Version}
		for _, o := range slot.occupants {
			filled.Target = o.target.value()
			_, _ = binary.Decode(o.addr.AsSlice(), binary.NativeEndian, filled.Addr[:o.addr.BitLen()/32]) // The sizes match.
		}
		open := filled
		open.Version++
		steps = append(steps, filled, open)
	}
	for _, step := range steps {
		if err := s.array.Put(index, &step); err != nil {
			return fmt.Errorf("write the slot of %s: %w", prefix.Addr(), err)
		}
		memorder.Fence()
		slot.written = step
	}
	return nil
}
