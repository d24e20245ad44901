package dataplane

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
)

// drainMark is an alternative name of the loopback device. That device is there
// in every mode, and the name outlives the agent and its container.
const drainMark = "ovn-bgp-agent-drained"

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

func readDrainMark() (loopback netlink.Link, drained bool, err error) {
	if loopback, err = netlink.LinkByIndex(loopbackIndex); err != nil {
		return nil, false, fmt.Errorf("read the drain mark of the loopback device: %w", err)
	}
	return loopback, slices.Contains(loopback.Attrs().AltNames, drainMark), nil
}

// SetDrained records whether the node is out of service, until the host reboots.
// Observe reports it; acting on it is the caller's job.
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
