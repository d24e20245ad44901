package fastpath

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"

	"ovn-bgp-agent/loader"
)

// addressSlots keeps the array "slots", which is a faster copy of the two hash maps of
// addresses; see struct slot in bpf/fastpath/maps.h.
type addressSlots struct {
	array *ebpf.Map
	slots map[uint32]*addressSlot // By index in the array.
}

// addressSlot is one element of the array.
type addressSlot struct {
	written bpfSlot
	// targets are those of all addresses that hash to the slot. If there are several, the
	// slot holds none of them, and the programs ask the hash map.
	targets []addressTarget
}

type addressTarget struct {
	addr   netip.Addr
	target Target
}

// slotOf returns the index of an address's slot. It must compute the same as slot_of in
// bpf/fastpath/maps.h.
func slotOf(addr netip.Addr) uint32 {
	const (
		bits      = uint32(bpfSlotLayoutSLOT_BITS)
		factor    = uint32(bpfSlotLayoutSLOT_FACTOR)
		perFamily = 1 << bits
	)
	var sum uint32
	for word := range slices.Chunk(addr.AsSlice(), 4) {
		sum = sum*factor + binary.BigEndian.Uint32(word)
	}
	sum += ((sum >> bits) * factor) >> (32 - bits)

	index := sum % perFamily
	if addr.Is6() {
		index += perFamily
	}
	return index
}

// update repeats in the array a change that was just made to the maps of targets. A nil target
// means that the prefix was removed.
func (s addressSlots) update(prefix netip.Prefix, target *Target) error {
	if !prefix.IsSingleIP() {
		return nil
	}
	addr := prefix.Addr()

	index := slotOf(addr)
	slot := s.slots[index]
	if slot == nil {
		slot = &addressSlot{}
		s.slots[index] = slot
	}

	slot.targets = slices.DeleteFunc(slot.targets, func(t addressTarget) bool { return t.addr == addr })
	if target != nil {
		slot.targets = append(slot.targets, addressTarget{addr, *target})
	}

	for _, value := range slot.valuesToWrite() {
		if err := s.array.Put(index, &value); err != nil {
			return fmt.Errorf("write the slot of %s: %w", addr, err)
		}
		loader.Fence()
		slot.written = value
	}
	return nil
}

// valuesToWrite returns the values that bring the array's element up to date, in their order.
// The kernel copies the bytes of a value in no particular order, so each write changes either
// the version or the rest, and never both.
func (s *addressSlot) valuesToWrite() []bpfSlot {
	// An odd version sends the programs to the hash map. A shared slot stays that way.
	locked := s.written
	locked.Version |= 1
	if len(s.targets) > 1 {
		return []bpfSlot{locked}
	}

	filled := bpfSlot{Version: locked.Version}
	if len(s.targets) == 1 {
		only := s.targets[0]
		filled.Target = only.target.value()
		words := filled.Addr[:only.addr.BitLen()/32]
		_, _ = binary.Decode(only.addr.AsSlice(), binary.NativeEndian, words) // The sizes match.
	}

	unlocked := filled
	unlocked.Version++
	return []bpfSlot{locked, filled, unlocked}
}
