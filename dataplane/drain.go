package dataplane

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

func readDrainMark() (loopback netlink.Link, drained bool, err error) {
	loopback, err = netlink.LinkByIndex(loopbackIndex)
	if err != nil {
		return nil, false, fmt.Errorf("read the drain mark of the loopback device: %w", err)
	}
	return loopback, slices.Contains(loopback.Attrs().AltNames, drainMark), nil
}

// SetDrained records whether the node is out of service. The record lasts until the host reboots.
// SetDrained withdraws nothing: Observe reports the record, and the caller acts on it.
func (d *Dataplane) SetDrained(drained bool) error {
	loopback, marked, err := readDrainMark()
	if err != nil || marked == drained {
		return err
	}
	write := netlink.LinkDelAltName
	if drained {
		write = netlink.LinkAddAltName
	}
	if err := write(loopback, drainMark); err != nil {
		return fmt.Errorf("write the drain mark of the loopback device: %w", err)
	}
	return nil
}
