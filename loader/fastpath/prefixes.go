package fastpath

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"

	"ovn-bgp-agent/loader/fastpath/object"
)

// TargetKind says what the programs do with a packet for a [Target].
type TargetKind uint8

// Packets for the first two kinds are forwarded, the rest go to the kernel.
const (
	// Permanent is exposed here, behind a next hop with a permanent neighbour entry.
	Permanent = TargetKind(object.FastPathTargetKindTARGET_PINNED)
	// Resolved is exposed here, behind a next hop that the kernel resolves.
	Resolved = TargetKind(object.FastPathTargetKindTARGET_RESOLVED)
	// Host belongs to the host itself.
	Host = TargetKind(object.FastPathTargetKindTARGET_HOST)
	// Overlap is exposed here, and claimed by more than one bridge.
	Overlap = TargetKind(object.FastPathTargetKindTARGET_OVERLAP)
	// Unmanaged is steered to a bridge's table in a way the programs do not know.
	Unmanaged = TargetKind(object.FastPathTargetKindTARGET_UNMANAGED)
)

// Target is an address or subnet that the main table does not decide. The
// longest prefix wins.
type Target struct {
	Kind   TargetKind
	MAC    [6]byte // Of the next hop, if Permanent.
	VLAN   uint16
	Bridge int    // An ifindex.
	Device int    // The ifindex of the bridge, or of its VLAN device.
	Table  uint32 // Where the next hop is looked up, if Resolved.
}

func (t Target) encode() any { return new(t.value()) }

func (t Target) value() object.FastPathTarget {
	return object.FastPathTarget{
		Kind: object.FastPathTargetKind(t.Kind), Mac: t.MAC, Vlan: t.VLAN,
		Bridge: uint32(t.Bridge), Ifindex: uint32(t.Device), Table: t.Table,
	}
}

// Route is what the kernel's FIB helper does not tell of a prefix in the main table.
type Route struct {
	Unicast bool
	Uplinks uint32 // The UplinkBit of each [Device] that has a next hop.
	MTU     uint32 // Zero if the route sets none.
}

func (r Route) encode() any {
	value := &object.FastPathRoute{Uplinks: r.Uplinks, Mtu: r.MTU}
	if r.Unicast {
		value.Unicast = 1
	}
	return value
}

// SetTargets makes the targets equal to want, whose prefixes must be masked,
// and writes only what differs. After an error the programs would misroute, so
// the caller must stand down until a call succeeds.
func (p *Programs) SetTargets(want map[netip.Prefix]Target) error {
	return p.targets.set(want)
}

// SetTarget is [Programs.SetTargets] for one address, and leaves the rest.
func (p *Programs) SetTarget(addr netip.Addr, target Target) error {
	prefix := netip.PrefixFrom(addr, addr.BitLen())
	if old, written := p.targets.have[prefix]; written && old == target {
		return nil
	}
	return p.targets.write([]netip.Prefix{prefix}, map[netip.Prefix]Target{prefix: target})
}

// RemoveTarget undoes [Programs.SetTarget].
func (p *Programs) RemoveTarget(addr netip.Addr) error {
	prefix := netip.PrefixFrom(addr, addr.BitLen())
	if _, written := p.targets.have[prefix]; !written {
		return nil
	}
	return p.targets.remove([]netip.Prefix{prefix})
}

// Target reads from the kernel's maps what the programs would find for an
// address. The prefix is not valid if they would find nothing.
func (p *Programs) Target(addr netip.Addr) (netip.Prefix, Target, error) {
	// A trie does not tell which prefix matched, so ask for each that we wrote.
	var found netip.Prefix
	var value object.FastPathTarget
	for bits := addr.BitLen(); bits >= 0; bits-- {
		prefix := netip.PrefixFrom(addr, bits).Masked()
		if _, written := p.targets.have[prefix]; !written {
			continue
		}
		in := p.targets.mapFor(prefix)
		err := in.Lookup(keyFor(in, prefix), &value)
		if err == nil {
			found = prefix
			break
		} else if !errors.Is(err, ebpf.ErrKeyNotExist) {
			return found, Target{}, fmt.Errorf("read %s from its map: %w", prefix, err)
		}
	}
	return found, Target{
		Kind: TargetKind(value.Kind), MAC: value.Mac, VLAN: value.Vlan,
		Bridge: int(value.Bridge), Device: int(value.Ifindex), Table: value.Table,
	}, nil
}

// SetRoutes is [Programs.SetTargets] for the routes.
func (p *Programs) SetRoutes(want map[netip.Prefix]Route) error {
	if err := p.routes.set(want); err != nil {
		return err
	}
	p.settings.LeastRouteMtu = math.MaxUint32
	for _, route := range want {
		if route.MTU != 0 {
			p.settings.LeastRouteMtu = min(p.settings.LeastRouteMtu, route.MTU)
		}
	}
	return p.writeSettings()
}

// prefixMaps spreads one table of prefixes over the maps for each family's
// addresses and subnets, and remembers what they hold.
type prefixMaps[V comparable] struct {
	addresses4, addresses6, subnets4, subnets6 *ebpf.Map

	encode func(V) any
	have   map[netip.Prefix]V
	// countWrite precedes each write; see struct settings in bpf/maps.h.
	countWrite func() error
	// changed is told of each write, and with nil of each removal.
	changed func(netip.Prefix, *V) error
}

func newPrefixMaps[V comparable](encode func(V) any, countWrite func() error, addresses4, addresses6, subnets4, subnets6 *ebpf.Map) prefixMaps[V] {
	return prefixMaps[V]{
		addresses4: addresses4, addresses6: addresses6, subnets4: subnets4, subnets6: subnets6,
		encode: encode, have: map[netip.Prefix]V{},
		countWrite: countWrite, changed: func(netip.Prefix, *V) error { return nil },
	}
}

func (m *prefixMaps[V]) mapFor(prefix netip.Prefix) *ebpf.Map {
	switch is4, single := prefix.Addr().Is4(), prefix.IsSingleIP(); {
	case is4 && single:
		return m.addresses4
	case is4:
		return m.subnets4
	case single:
		return m.addresses6
	default:
		return m.subnets6
	}
}

func keyFor(in *ebpf.Map, prefix netip.Prefix) []byte {
	if in.Type() == ebpf.Hash {
		return prefix.Addr().AsSlice()
	}
	return append(binary.NativeEndian.AppendUint32(nil, uint32(prefix.Bits())), prefix.Addr().AsSlice()...)
}

func (m *prefixMaps[V]) set(want map[netip.Prefix]V) error {
	var write, remove []netip.Prefix
	kept := 0
	for prefix, value := range want {
		old, ok := m.have[prefix]
		if ok {
			kept++
		}
		if !ok || old != value {
			write = append(write, prefix)
		}
	}
	if kept < len(m.have) {
		for prefix := range m.have {
			if _, ok := want[prefix]; !ok {
				remove = append(remove, prefix)
			}
		}
	}
	// A prefix never shows without the exceptions inside it: they come first and go last.
	slices.SortFunc(write, func(a, b netip.Prefix) int { return cmp.Compare(b.Bits(), a.Bits()) })
	slices.SortFunc(remove, func(a, b netip.Prefix) int { return cmp.Compare(a.Bits(), b.Bits()) })

	if len(want)+len(remove) <= int(m.addresses4.MaxEntries()) {
		return errors.Join(m.write(write, want), m.remove(remove))
	}
	// Old and new may not fit side by side.
	if err := m.checkRoom(want); err != nil {
		return err
	}
	return errors.Join(m.remove(remove), m.write(write, want))
}

func (m *prefixMaps[V]) checkRoom(want map[netip.Prefix]V) error {
	need := map[*ebpf.Map]uint32{}
	for prefix := range want {
		need[m.mapFor(prefix)]++
	}
	for _, in := range []*ebpf.Map{m.addresses4, m.addresses6, m.subnets4, m.subnets6} {
		if need[in] > in.MaxEntries() {
			return fmt.Errorf("%w: %d prefixes of one kind are wanted, and it holds %d", ErrFull, need[in], in.MaxEntries())
		}
	}
	return nil
}

func (m *prefixMaps[V]) write(prefixes []netip.Prefix, values map[netip.Prefix]V) error {
	for _, prefix := range prefixes {
		if err := m.countWrite(); err != nil {
			return err
		}
		in := m.mapFor(prefix)
		if err := in.Put(keyFor(in, prefix), m.encode(values[prefix])); err != nil {
			return fmt.Errorf("write %s to its map: %w", prefix, err)
		}
		if err := m.changed(prefix, new(values[prefix])); err != nil {
			m.have[prefix] = *new(V) // So that it is written again, or removed.
			return err
		}
		m.have[prefix] = values[prefix]
	}
	return nil
}

func (m *prefixMaps[V]) remove(prefixes []netip.Prefix) error {
	for _, prefix := range prefixes {
		if err := m.countWrite(); err != nil {
			return err
		}
		in := m.mapFor(prefix)
		if err := in.Delete(keyFor(in, prefix)); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("delete %s from its map: %w", prefix, err)
		}
		if err := m.changed(prefix, nil); err != nil {
			m.have[prefix] = *new(V)
			return err
		}
		delete(m.have, prefix)
	}
	return nil
}
