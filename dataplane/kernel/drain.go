package kernel

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
)

// drainMark records in the kernel that the node is drained. It is an alternative name of the loopback
// device, because that device exists in every mode, and the name outlives the agent and its container.
const drainMark = "ovn-bgp-agent-drained"

// loopbackIndex is the index of the loopback device, which is the same in every network namespace.
const loopbackIndex = 1

func hasDrainMark(device netlink.Link) bool {
	return slices.Contains(device.Attrs().AltNames, drainMark)
}

// SetDrained adds or removes the drain mark, and reports whether it had to.
func (k *Kernel) SetDrained(drained bool) (changed bool, err error) {
	loopback, err := netlink.LinkByIndex(loopbackIndex)
	if err != nil {
		return false, fmt.Errorf("read the drain mark of the loopback device: %w", err)
	}
	if hasDrainMark(loopback) == drained {
		return false, nil
	}

	// The next pass must see the change, even if it starts before the kernel's event arrives.
	defer k.Forget()
	write := netlink.LinkDelAltName
	if drained {
		write = netlink.LinkAddAltName
	}
	if err := write(loopback, drainMark); err != nil {
		return false, fmt.Errorf("write the drain mark of the loopback device: %w", err)
	}
	return true, nil
}
