package kernel

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file creates, corrects and deletes devices.

func (k *Kernel) writeLink(step Step, l state.Link) error {
	// The kernel adds and flushes other objects when a device changes.
	k.stale = true

	if step.Op == state.Remove {
		return k.deleteLink(l.Name)
	}
	if step.recreate {
		k.have.releaseSlavesOf(l.Name)
		err := k.deleteLink(l.Name)
		if err != nil {
			return err
		}
		step.Op = state.Add
		if l.VNI == 0 {
			// A new VLAN device inherits its parent's MAC, and follows it for as long as none is set.
			l.MAC = state.MAC{}
		}
	}
	if step.Op == state.Add {
		err := k.createLink(l)
		if err != nil {
			return err
		}
	}

	device, err := k.device(l.Name)
	if err != nil {
		return err
	}
	if l.VNI != 0 {
		return k.configureEVPNLink(step, device, l)
	}
	return k.configureLink(device, l)
}

// device returns a handle by which the netlink library can address a device of the snapshot.
func (k *Kernel) device(name state.Device) (netlink.Link, error) {
	l, exists := k.have.links[name]
	if !exists {
		return nil, fmt.Errorf("device %s does not exist", name)
	}
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: l.index, Name: string(name)}}, nil
}

func (k *Kernel) deleteLink(name state.Device) error {
	device, err := k.device(name)
	if err != nil {
		return err
	}
	return ignoreGone(k.netlink.LinkDel(device))
}

// releaseSlavesOf notes that the slaves of a device lose their master, so that their own steps
// enslave them to the new device of the same name.
func (s *snapshot) releaseSlavesOf(master state.Device) {
	for name, slave := range s.links {
		if slave.Master == master {
			slave.Master = ""
			s.links[name] = slave
		}
	}
}

// createLink creates a device, and marks it as the agent's.
func (k *Kernel) createLink(l state.Link) error {
	device, err := k.describeNewLink(l)
	if err != nil {
		return err
	}
	err = k.netlink.LinkAdd(device)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return fmt.Errorf("this kernel has no %s devices: %w", l.Kind, err)
	}
	if err != nil {
		return err
	}
	// Later steps need the device's index before the kernel is read again.
	k.have.links[l.Name] = link{Link: state.Link{Name: l.Name}, index: device.Attrs().Index}

	// The kernel ignores an alias in the request that creates the device.
	alias := agentAlias
	if l.VNI != 0 {
		alias = evpnAlias
	}
	return k.netlink.LinkSetAlias(device, alias)
}

// describeNewLink returns what the netlink library needs to create a device.
func (k *Kernel) describeNewLink(l state.Link) (netlink.Link, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = string(l.Name)

	switch l.Kind {
	case state.KindVRF:
		return &netlink.Vrf{LinkAttrs: attrs, Table: uint32(l.Table)}, nil
	case state.KindDummy:
		return &netlink.Dummy{LinkAttrs: attrs}, nil
	case state.KindBridge:
		return &netlink.Bridge{LinkAttrs: attrs}, nil
	case state.KindVXLAN:
		return &netlink.Vxlan{LinkAttrs: attrs, VxlanId: int(l.VNI), SrcAddr: l.Local.AsSlice(), Port: int(l.Port)}, nil
	case state.KindVeth:
		veth := netlink.NewVeth(attrs)
		veth.PeerName = string(l.Peer)
		return veth, nil
	case state.KindVLAN:
		parent, err := k.device(l.Parent)
		if err != nil {
			return nil, err
		}
		attrs.ParentIndex = parent.Attrs().Index
		vlan := &netlink.Vlan{LinkAttrs: attrs, VlanId: int(l.VLAN)}
		if l.QinQ {
			vlan.VlanProtocol = netlink.VLAN_PROTOCOL_8021AD
		}
		return vlan, nil
	case state.KindOVS:
		return nil, errors.New("Open vSwitch has not created it") //nolint:staticcheck // The capital is a name's.
	}
	return nil, fmt.Errorf("unknown kind of device %q", l.Kind)
}

// configureLink gives a device its MTU, its MAC and its master, and brings it up.
func (k *Kernel) configureLink(device netlink.Link, want state.Link) error {
	err := k.setMTUAndMAC(device, want)
	if err != nil {
		return err
	}
	// The device joins its VRF before it comes up and gets addresses, because zebra can miss an
	// address that is added while the device joins.
	if want.Master != "" && k.have.links[want.Name].Master != want.Master {
		master, err := k.device(want.Master)
		if err != nil {
			return err
		}
		err = k.netlink.LinkSetMaster(device, master)
		if err != nil {
			return fmt.Errorf("enslave to %s: %w", want.Master, err)
		}
	}
	return k.netlink.LinkSetUp(device)
}

// setMTUAndMAC writes each of the two if it is set in want, and differs from the snapshot.
func (k *Kernel) setMTUAndMAC(device netlink.Link, want state.Link) error {
	got := k.have.links[want.Name]
	if want.MTU != 0 && got.MTU != want.MTU {
		err := k.netlink.LinkSetMTU(device, want.MTU)
		if err != nil {
			return fmt.Errorf("set the MTU to %d: %w", want.MTU, err)
		}
	}
	if want.MAC.IsZero() || got.mac == want.MAC {
		return nil
	}
	return k.netlink.LinkSetHardwareAddr(device, want.MAC[:])
}
