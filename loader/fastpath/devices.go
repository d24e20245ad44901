package fastpath

import (
	"fmt"
	"maps"
	"slices"
)

// This file keeps the programs' array of devices. To stand down, as a caller must after an error, is to
// have the programs leave every packet to the kernel.

// Device is what the programs know of a provider bridge, a bridge's VLAN device or an uplink.
// Traffic through any other device goes to the kernel.
type Device struct {
	MAC        [6]byte
	MTU4, MTU6 uint32

	Uplink bool
	// UplinkBit is the bit that stands for the device in [Route.Uplinks].
	UplinkBit uint32
	// OnlyPatchPorts says that every frame on a bridge comes from OVN. The programs then
	// also route frames that are not addressed to the bridge's MAC.
	OnlyPatchPorts bool

	// The rest mirrors the sysctls for packets that come in by the device.
	Forwards4, Forwards6 bool // forwarding
	StrictRP, LooseRP    bool // rp_filter
	PriorityFromTOS      bool // ip_forward_update_priority
}

func (d Device) encode(ifindex int) *bpfDevice {
	value := &bpfDevice{
		Ifindex:   uint32(ifindex),
		UplinkBit: d.UplinkBit,
		Mtu4:      d.MTU4,
		Mtu6:      d.MTU6,
		Mac:       d.MAC,
	}
	flags := map[bpfDeviceFlag]bool{
		bpfDeviceFlagDEVICE_UPLINK:           d.Uplink,
		bpfDeviceFlagDEVICE_ONLY_PATCH_PORTS: d.OnlyPatchPorts,
		bpfDeviceFlagDEVICE_FORWARDS4:        d.Forwards4,
		bpfDeviceFlagDEVICE_FORWARDS6:        d.Forwards6,
		bpfDeviceFlagDEVICE_RP_STRICT:        d.StrictRP,
		bpfDeviceFlagDEVICE_RP_LOOSE:         d.LooseRP,
		bpfDeviceFlagDEVICE_TOS_PRIORITY:     d.PriorityFromTOS,
	}
	for flag, set := range flags {
		if set {
			value.Flags |= flag
		}
	}
	return value
}

// deviceEntry is a device as it was written to the array "devices", and its index there.
type deviceEntry struct {
	index  uint32
	device Device
}

// noIfindex marks an element of the array that no look-up finds.
const noIfindex = 0

// SetDevices makes the programs' devices equal to want, which is keyed by ifindex. After an
// error the caller must stand down until a call succeeds.
//
// The kernel overwrites an array's element in place, while the programs may be reading it. So
// a device never moves to another index, and a new device's ifindex is written only after the
// rest of its element.
func (p *Programs) SetDevices(want map[int]Device) error {
	if err := p.removeDevicesOtherThan(want); err != nil {
		return err
	}

	taken := map[uint32]bool{}
	for _, entry := range p.devices {
		taken[entry.index] = true
	}

	for _, ifindex := range slices.Sorted(maps.Keys(want)) {
		entry, known := p.devices[ifindex]
		if known && entry.device == want[ifindex] {
			continue
		}
		entry.device = want[ifindex]

		if !known {
			index, found := freeDeviceIndex(ifindex, taken)
			if !found {
				return fmt.Errorf("%w: no slot for device %d among %d devices", ErrFull, ifindex, len(want))
			}
			entry.index = index
			if err := p.writeDevice(entry, noIfindex); err != nil {
				return err
			}
		}

		if err := p.writeDevice(entry, ifindex); err != nil {
			return err
		}
		p.devices[ifindex] = entry
		taken[entry.index] = true
	}
	return nil
}

// removeDevicesOtherThan clears only the ifindex of each unwanted device, so that a program
// that has just found the device still reads the right values.
func (p *Programs) removeDevicesOtherThan(want map[int]Device) error {
	for ifindex, entry := range p.devices {
		if _, wanted := want[ifindex]; wanted {
			continue
		}
		if err := p.writeDevice(entry, noIfindex); err != nil {
			return err
		}
		delete(p.devices, ifindex)
	}
	return nil
}

// freeDeviceIndex returns the first free index of those at which find_device, in
// bpf/fastpath/maps.h, looks for an ifindex.
func freeDeviceIndex(ifindex int, taken map[uint32]bool) (index uint32, found bool) {
	const (
		probes = uint32(bpfDeviceLayoutDEVICE_PROBES)
		stride = uint32(bpfDeviceLayoutDEVICE_STRIDE)
		size   = uint32(bpfDeviceLayoutDEVICE_SLOTS)
	)
	for probe := range probes {
		index := (uint32(ifindex) + probe*stride) % size
		if !taken[index] {
			return index, true
		}
	}
	return 0, false
}

func (p *Programs) writeDevice(entry deviceEntry, ifindex int) error {
	if err := p.objects.Devices.Put(entry.index, entry.device.encode(ifindex)); err != nil {
		return fmt.Errorf("write slot %d of the device map: %w", entry.index, err)
	}
	return nil
}
