package fastpath

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
)

// TargetKind says what the programs do with a packet for a [Target].
type TargetKind uint8

// Packets are forwarded for the first two kinds, and left to the kernel for the others.
const (
	// Permanent is exposed here, behind a next hop with a permanent neighbour entry.
	Permanent = TargetKind(bpfTargetKindTARGET_PERMANENT)
	// Resolved is exposed here, behind a next hop that the kernel resolves.
	Resolved = TargetKind(bpfTargetKindTARGET_RESOLVED)
	// Host belongs to the host itself.
	Host = TargetKind(bpfTargetKindTARGET_HOST)
	// Overlap is exposed here, and claimed by more than one bridge.
	Overlap = TargetKind(bpfTargetKindTARGET_OVERLAP)
	// Unmanaged is sent to a bridge's table by a rule or route that the programs do not
	// reproduce.
	Unmanaged = TargetKind(bpfTargetKindTARGET_UNMANAGED)
)

// Target describes an address or subnet that is not routed by the main table, but by the
// local table or by a provider bridge's table. Where targets overlap, the longest prefix wins.
type Target struct {
	Kind   TargetKind
	MAC    [6]byte // The next hop's MAC, if the kind is Permanent.
	VLAN   uint16  // Zero on a flat network.
	Bridge int     // The ifindex of the provider bridge.
	Device int     // The ifindex of the bridge, or of its VLAN device.
	Table  uint32  // The routing table that has the next hop, if the kind is Resolved.
}

func (t Target) value() bpfTarget {
	return bpfTarget{
		Kind:    bpfTargetKind(t.Kind),
		Mac:     t.MAC,
		Vlan:    t.VLAN,
		Bridge:  uint32(t.Bridge),
		Ifindex: uint32(t.Device),
		Table:   t.Table,
	}
}

func (t Target) encode() any { return new(t.value()) }

func decodeTarget(value bpfTarget) Target {
	return Target{
		Kind:   TargetKind(value.Kind),
		MAC:    value.Mac,
		VLAN:   value.Vlan,
		Bridge: int(value.Bridge),
		Device: int(value.Ifindex),
		Table:  value.Table,
	}
}

func (p *Programs) newTargetMaps() prefixMaps[Target] {
	slots := addressSlots{array: p.objects.Slots, slots: map[uint32]*addressSlot{}}
	return prefixMaps[Target]{
		addresses4:  p.objects.Addresses4,
		addresses6:  p.objects.Addresses6,
		subnets4:    p.objects.Subnets4,
		subnets6:    p.objects.Subnets6,
		have:        map[netip.Prefix]Target{},
		beforeWrite: p.countWrite,
		afterWrite:  slots.update,
	}
}

// SetTargets makes the targets equal to want, whose prefixes must be masked, and writes only
// what differs. After an error the programs would misroute, so the caller must stand down
// until a call succeeds.
func (p *Programs) SetTargets(want map[netip.Prefix]Target) error {
	return p.targets.set(want)
}

// Target reads from the kernel's maps what the programs would find for an address. The prefix
// is not valid if they would find nothing.
func (p *Programs) Target(addr netip.Addr) (netip.Prefix, Target, error) {
	// A look-up in a trie does not tell which prefix matched. So ask for each written prefix
	// that holds the address, longest first.
	for bits := addr.BitLen(); bits >= 0; bits-- {
		prefix := netip.PrefixFrom(addr, bits).Masked()
		if _, written := p.targets.have[prefix]; !written {
			continue
		}

		var value bpfTarget
		bpfMap := p.targets.mapFor(prefix)
		err := bpfMap.Lookup(keyFor(bpfMap, prefix), &value)
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			continue
		}
		if err != nil {
			return netip.Prefix{}, Target{}, fmt.Errorf("read %s from its map: %w", prefix, err)
		}
		return prefix, decodeTarget(value), nil
	}
	return netip.Prefix{}, Target{}, nil
}
