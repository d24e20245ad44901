package kernel

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

const (
	// unreachableMetric is the customary one: FRR reads it as distance 255.
	unreachableMetric = 4278198272
	// unreachableProtocol is one that zebra ignores. With any other, it would
	// redistribute the route as a default that drops the VNI's traffic.
	unreachableProtocol = unix.RTPROT_REDIRECT
	// prefixRouteMetric is that of the route which comes with an IPv6 address.
	prefixRouteMetric = 256
	// noLinkLocal is IN6_ADDR_GEN_MODE_NONE.
	noLinkLocal = 1
)

// readBridgePorts finds the tunnels that neither learn nor flood neighbour
// discovery. A listing of links does not tell.
func (k *Kernel) readBridgePorts(s *snapshot) error {
	needed := false
	for name, l := range s.links {
		needed = needed || l.Kind == state.KindVXLAN && k.watched[name]
	}
	if !needed {
		return nil
	}
	messages, err := nlsock.Consistent("bridge ports", func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_DUMP)
		request.AddData(nl.NewIfInfomsg(unix.AF_BRIDGE))
		return request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	})
	for _, m := range messages {
		port, err := netlink.LinkDeserialize(&unix.NlMsghdr{Type: unix.RTM_NEWLINK}, m)
		if err != nil {
			return fmt.Errorf("list bridge ports: %w", err)
		}
		if isSuppressing(port) {
			s.suppressing[state.Device(port.Attrs().Name)] = true
		}
	}
	return err
}

func isSuppressing(port netlink.Link) bool {
	flags := port.Attrs().Protinfo
	return flags != nil && flags.NeighSuppress && !flags.Learning
}

// isConnected reports whether r is a route that the kernel added with an address of
// a VNI's dummy device.
func (s *snapshot) isConnected(r nlsock.Route) bool {
	device := s.links[s.names[r.OnlyHop().Device]]
	return device.overlay && device.Kind == state.KindDummy && r.To.IsSingleIP() && r.To.Addr().IsGlobalUnicast()
}

// removeConnected removes those routes as soon as it can. The local route of an IPv6
// address may come later, and is then found as drift.
func (k *Kernel) removeConnected(a state.Address) error {
	device := k.have.links[a.Device]
	if !device.overlay || device.Kind != state.KindDummy {
		return nil
	}
	connected := state.Route{Table: k.have.links[device.Master].Table, To: a.Prefix, Device: a.Device}
	if connected.Table == 0 {
		return nil
	}
	if a.Prefix.Addr().Is6() {
		err := k.writeRoute(state.Remove, route{Route: connected, protocol: unix.RTPROT_KERNEL, kind: unix.RTN_UNICAST, metric: prefixRouteMetric})
		if err != nil {
			return err
		}
	}
	return k.writeRoute(state.Remove, route{Route: connected, protocol: unix.RTPROT_KERNEL, kind: unix.RTN_LOCAL})
}

func overlayDevice(attrs netlink.LinkAttrs, l state.Link) (netlink.Link, error) {
	switch l.Kind {
	case state.KindBridge:
		return &netlink.Bridge{LinkAttrs: attrs}, nil
	case state.KindVXLAN:
		return &netlink.Vxlan{LinkAttrs: attrs, VxlanId: int(l.VNI), SrcAddr: l.Local.AsSlice(), Port: int(l.Port)}, nil
	case state.KindVeth:
		veth := netlink.NewVeth(attrs)
		veth.PeerName = string(l.Peer)
		return veth, nil
	case state.KindOVS:
		return nil, errors.New("Open vSwitch has not created it") //nolint:staticcheck // It is a name.
	}
	return nil, fmt.Errorf("unknown kind of device %q", l.Kind)
}

// writeOverlayLink creates, adopts or mends a device of a VNI.
func (k *Kernel) writeOverlayLink(step Step, l state.Link) error {
	if step.Op == state.Add {
		if err := k.createLink(l); err != nil {
			return err
		}
	}
	device, err := k.device(l.Name)
	if err != nil {
		return err
	}
	if step.Op == state.Update && !step.unmarked {
		if err := k.netlink.LinkSetAlias(device, overlayAlias); err != nil {
			return err
		}
	}
	if err := k.stopLinkLocal(device, l); err != nil {
		return err
	}
	if err := k.writeLink(state.Update, l); err != nil {
		return err
	}
	if l.Suppress {
		return errors.Join(k.netlink.LinkSetLearning(device, false), k.netlink.LinkSetBrNeighSuppress(device, true))
	}
	if l.Peer != "" {
		peer := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: string(l.Peer)}}
		return errors.Join(k.fitLink(peer, state.Link{MTU: l.MTU}), k.netlink.LinkSetUp(peer))
	}
	return nil
}

// stopLinkLocal leaves the link-local address of a device that is about to get an
// anycast MAC to the State.
func (k *Kernel) stopLinkLocal(device netlink.Link, l state.Link) error {
	if l.MAC.IsZero() || k.have.links[l.Name].mac == l.MAC {
		return nil
	}
	if err := k.netlink.LinkSetIP6AddrGenMode(device, noLinkLocal); err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
		return fmt.Errorf("turn off the automatic link-local address: %w", err)
	}
	return nil
}
