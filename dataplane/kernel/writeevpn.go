package kernel

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file holds the writes that only the devices of VNIs need.

// configureEVPNLink is configureLink for a device of a VNI. It also adopts a device that the agent
// has not created, by giving it the alias.
func (k *Kernel) configureEVPNLink(step Step, device netlink.Link, want state.Link) error {
	if step.Op == state.Update && !step.skipAlias {
		err := k.netlink.LinkSetAlias(device, evpnAlias)
		if err != nil {
			return err
		}
	}
	err := k.disableAutomaticLinkLocal(device, want)
	if err != nil {
		return err
	}
	err = k.configureLink(device, want)
	if err != nil {
		return err
	}

	if want.NeighSuppress {
		learningErr := k.netlink.LinkSetLearning(device, false)
		suppressErr := k.netlink.LinkSetBrNeighSuppress(device, true)
		return errors.Join(learningErr, suppressErr)
	}
	if want.Peer != "" {
		// A new veth's peer is not in the snapshot yet, so it is addressed by its name.
		peer := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: string(want.Peer)}}
		mtuErr := k.setMTUAndMAC(peer, state.Link{MTU: want.MTU})
		upErr := k.netlink.LinkSetUp(peer)
		return errors.Join(mtuErr, upErr)
	}
	return nil
}

// addrGenModeNone is the kernel's IN6_ADDR_GEN_MODE_NONE.
const addrGenModeNone = 1

// disableAutomaticLinkLocal keeps the kernel from making an IPv6 link-local address for a device that
// is about to get an anycast MAC. The State lists the link-local address of such a device itself.
func (k *Kernel) disableAutomaticLinkLocal(device netlink.Link, want state.Link) error {
	if want.MAC.IsZero() || k.have.links[want.Name].mac == want.MAC {
		return nil
	}
	err := k.netlink.LinkSetIP6AddrGenMode(device, addrGenModeNone)
	lacksIPv6 := errors.Is(err, unix.EAFNOSUPPORT)
	if err != nil && !lacksIPv6 {
		return fmt.Errorf("turn off the automatic link-local address: %w", err)
	}
	return nil
}

// prefixRouteMetric is the metric of the route that the kernel adds along with an IPv6 address.
const prefixRouteMetric = 256

// deleteConnectedRoutesOf deletes the routes that the kernel has just added along with an address on
// a VNI's dummy device. The address is a VM's, and those routes would keep its packets on this host.
//
// The kernel may add the local route of an IPv6 address only later. The watcher then reports that as
// drift, and the next pass removes the route.
func (k *Kernel) deleteConnectedRoutesOf(a state.Address) error {
	device := k.have.links[a.Device]
	table := k.have.links[device.Master].Table
	if !device.isEVPNDummy() || table == 0 {
		return nil
	}
	destination := state.Route{Table: table, To: a.Prefix, Device: a.Device}

	var steps []Step
	if a.Prefix.Addr().Is6() {
		steps = append(steps, removal(route{
			Route:    destination,
			protocol: unix.RTPROT_KERNEL,
			kind:     unix.RTN_UNICAST,
			metric:   prefixRouteMetric,
		}))
	}
	steps = append(steps, removal(route{Route: destination, protocol: unix.RTPROT_KERNEL, kind: unix.RTN_LOCAL}))
	errs := make([]error, len(steps))
	k.writeInOrder(steps, errs)
	return errors.Join(errs...)
}

// checkInVRF returns an error if a step is meant for a VNI, but its device is not in that VNI's VRF.
// Outside the VRF, a VM's address would become one of the host's own.
func (s *snapshot) checkInVRF(step Step) error {
	if step.VNI == 0 {
		return nil
	}
	vrf := step.VNI.VRF()
	device := step.device()
	vrfExists := s.links[vrf].Table == step.VNI.Table()
	isInVRF := device == vrf || s.links[device].Master == vrf
	if !vrfExists || !isInVRF {
		return fmt.Errorf("%s is not in place", device)
	}
	return nil
}
