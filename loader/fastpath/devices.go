package fastpath

import (
	"fmt"
	"maps"
	"slices"

	"ovn-bgp-agent/loader/fastpath/object"
)

// Device is what the programs know of a bridge, a VLAN device or an uplink.
// Traffic through any other device goes to the kernel.
type Device struct {
	MAC        [6]byte
	MTU4, MTU6 uint32

	Uplink bool
	// UplinkBit stands for the device in [Route.Uplinks].
	UplinkBit uint32
	// OnlyPatchPorts lets a bridge take frames for another MAC.
	OnlyPatchPorts bool

	// The rest mirrors the sysctls that govern packets coming in by the device.
	Forwards4, Forwards6 bool
	StrictRP, LooseRP    bool
	PriorityFromTOS      bool
}

func (d Device) encode(ifindex int) *object.FastPathDevice {
	value := &object.FastPathDevice{Ifindex: uint32(ifindex), UplinkBit: d.UplinkBit, Mtu4: d.MTU4, Mtu6: d.MTU6, Mac: d.MAC}
	for flag, set := range map[object.FastPathDeviceFlag]bool{
		object.FastPathDeviceFlagDEVICE_UPLINK:           d.Uplink,
		object.FastPathDeviceFlagDEVICE_ONLY_PATCH_PORTS: d.OnlyPatchPorts,
		object.FastPathDeviceFlagDEVICE_FORWARDS4:        d.Forwards4,
		object.FastPathDeviceFlagDEVICE_FORWARDS6:        d.Forwards6,
		object.FastPathDeviceFlagDEVICE_RP_STRICT:        d.StrictRP,
		object.FastPathDeviceFlagDEVICE_RP_LOOSE:         d.LooseRP,
		object.FastPathDeviceFlagDEVICE_TOS_PRIORITY:     d.PriorityFromTOS,
	} {
		if set {
			value.Flags |= flag
		}
	}
	return value
}

// deviceSlot is where in the array a device is, and what was written there.
type deviceSlot struct {
	index  uint32
	device Device
}

// SetDevices makes the devices, by ifindex, equal to want. After an error the
// caller must stand down until a call succeeds.
//
// An array's element is overwritten while the programs read it. So a device
// never moves, and its ifindex is the first thing to go and the last to come.
func (p *Programs) SetDevices(want map[int]Device) error {
	taken := map[uint32]bool{}
	for ifindex, slot := range p.slots {
		if _, ok := want[ifindex]; ok {
			taken[slot.index] = true
			continue
		}
		if err := p.writeDevice(slot, 0); err != nil {
			return err
		}
		delete(p.slots, ifindex)
	}
	for _, ifindex := range slices.Sorted(maps.Keys(want)) {
		slot, known := p.slots[ifindex]
		if known && slot.device == want[ifindex] {
			continue
		}
		slot.device = want[ifindex]
		if !known {
			var ok bool
			if slot.index, ok = freeSlot(ifindex, taken); !ok {
				return fmt.Errorf("%w: no slot for device %d among %d devices", ErrFull, ifindex, len(want))
			}
			if err := p.writeDevice(slot, 0); err != nil {
				return err
			}
		}
		if err := p.writeDevice(slot, ifindex); err != nil {
			return err
		}
		p.slots[ifindex], taken[slot.index] = slot, true
	}
	return nil
}

// freeSlot probes as find_device in bpf/maps.h does.
func freeSlot(ifindex int, taken map[uint32]bool) (uint32, bool) {
	const (
		probes = uint32(object.FastPathDeviceLayoutDEVICE_PROBES)
		stride = uint32(object.FastPathDeviceLayoutDEVICE_STRIDE)
		slots  = uint32(object.FastPathDeviceLayoutDEVICE_SLOTS)
	)
	for probe := range probes {
		if index := (uint32(ifindex) + probe*stride) % slots; !taken[index] {
			return index, true
		}
	}
	return 0, false
}

func (p *Programs) writeDevice(slot deviceSlot, ifindex int) error {
	if err := p.objects.Devices.Put(slot.index, slot.device.encode(ifindex)); err != nil {
		return fmt.Errorf("write slot %d of the device map: %w", slot.index, err)
	}
	return nil
}
