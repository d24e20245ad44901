package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/speaker/socket"
)

// This file asks the kernel where this host stands towards its peers.

// ownAddresses are the session's local address and, if its device has one, an
// address of the other family.
type ownAddresses = bgp.PerFamily[netip.Addr]

// ends are those of a connection.
type ends struct {
	from netip.Addr
	to   netip.AddrPort
	// device leads to the peer if direct is set, which means without a gateway.
	device state.Device
	direct bool
}

// place is where this host stands towards one address of a peer.
type place struct {
	ends
	self ownAddresses
}

// findPlaces takes the address at which an unnumbered peer was heard, if it was.
func findPlaces(peer config.Peer, heard netip.Addr) ([]place, error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	if peer.Interface != "" {
		link, err := netlink.LinkByName(string(peer.Interface))
		if err != nil {
			return nil, fmt.Errorf("find %s: %w", peer.Interface, err)
		}
		return placesOn(peer, heard, slices.DeleteFunc(all, func(a netlink.Addr) bool { return a.LinkIndex != link.Attrs().Index }))
	}
	source, err := sourceTowards(peer)
	if err != nil {
		return nil, fmt.Errorf("find the local address of the session: %w", err)
	}
	at := place{ends: ends{from: source, to: peer.Address}, self: withSibling(source, all)}
	routes, err := netlink.RouteGetWithOptions(peer.Address.Addr().AsSlice(), &netlink.RouteGetOptions{VrfName: string(peer.VRF), SrcAddr: source.AsSlice()})
	if err != nil {
		return nil, fmt.Errorf("find the route to the peer: %w", err)
	}
	if len(routes) > 0 && routes[0].Gw == nil && routes[0].Via == nil {
		at.device, at.direct = deviceName(routes[0].LinkIndex), true
	}
	return []place{at}, nil
}

// placesOn tries both addresses that a peer on a link may listen at. If the link has
// a /30 or a /31, FRR uses that and not the link-local address, unless it is told
// "v6only".
func placesOn(peer config.Peer, heard netip.Addr, own []netlink.Addr) (places []place, err error) {
	add := func(from, to netip.Addr) *place {
		e := ends{from: from, to: netip.AddrPortFrom(to, peer.Address.Port()), device: peer.Interface, direct: true}
		places = append(places, place{ends: e, self: withSibling(from, own)})
		return &places[len(places)-1]
	}
	var linkLocal netip.Addr
	if i := slices.IndexFunc(own, func(a netlink.Addr) bool {
		return addrOf(a).Is6() && addrOf(a).IsLinkLocalUnicast() && a.Flags&unix.IFA_F_TENTATIVE == 0
	}); i >= 0 {
		linkLocal = addrOf(own[i])
	}
	if i := slices.IndexFunc(own, func(a netlink.Addr) bool { return otherEnd(a).IsValid() }); i >= 0 && !peer.Address.IsValid() {
		at := add(addrOf(own[i]), otherEnd(own[i]))
		at.self.V6 = cmp.Or(at.self.V6, linkLocal)
	}
	if to := cmp.Or(peer.Address.Addr(), heard); to.IsValid() && linkLocal.IsValid() {
		add(linkLocal, to)
	}
	if len(places) == 0 && !linkLocal.IsValid() {
		return nil, fmt.Errorf("%s has no IPv6 link-local address", peer.Interface)
	}
	return places, nil
}

// otherEnd is unset unless the address is one of the two in an IPv4 subnet.
func otherEnd(a netlink.Addr) netip.Addr {
	addr := addrOf(a)
	bits, _ := a.Mask.Size()
	if !addr.Is4() || bits != 30 && bits != 31 {
		return netip.Addr{}
	}
	other := addr.As4()
	other[3] ^= 1<<(32-bits) - 1
	return netip.AddrFrom4(other)
}

// deviceName is empty for a device that has just gone.
func deviceName(index int) state.Device {
	link, err := netlink.LinkByIndex(index)
	if err != nil {
		return ""
	}
	return state.Device(link.Attrs().Name)
}

// staticHops returns those of the kernel's route to an address, unless there is none
// or it is a learned one.
func staticHops(to netip.Addr, vrf state.Device) (hops []state.Hop) {
	routes, err := netlink.RouteGetWithOptions(to.AsSlice(), &netlink.RouteGetOptions{VrfName: string(vrf), FIBMatch: true})
	if err != nil || len(routes) == 0 || routes[0].Protocol == state.LearnedProtocol || routes[0].Type != unix.RTN_UNICAST {
		return nil
	}
	r := routes[0]
	if len(r.MultiPath) == 0 {
		r.MultiPath = []*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Gw: r.Gw, Via: r.Via}}
	}
	for _, h := range r.MultiPath {
		gateway, _ := netipx.FromStdIP(h.Gw)
		if via, ok := h.Via.(*netlink.Via); ok {
			gateway, _ = netipx.FromStdIP(via.Addr)
		}
		hops = append(hops, state.Hop{Gateway: cmp.Or(gateway, to), Device: deviceName(h.LinkIndex)})
	}
	return hops
}

func addrOf(a netlink.Addr) netip.Addr {
	addr, _ := netipx.FromStdIP(a.IP)
	return addr
}

// sourceTowards asks the kernel by connecting a UDP socket, which sends nothing.
func sourceTowards(peer config.Peer) (netip.Addr, error) {
	from := socket.Endpoint{Addr: netip.AddrPortFrom(peer.LocalAddress, 0), Device: peer.VRF}
	conn, err := socket.Dial(context.Background(), "udp", from, peer.Address, socket.Options{})
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // The rest speaks of UDP, and would mislead.
	}
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

// withSibling takes the lowest lasting address, so that each run picks the same.
func withSibling(source netip.Addr, all []netlink.Addr) ownAddresses {
	const fleeting = unix.IFA_F_TEMPORARY | unix.IFA_F_DEPRECATED | unix.IFA_F_DADFAILED
	var self ownAddresses
	*self.Of(source) = source
	home := slices.IndexFunc(all, func(a netlink.Addr) bool { return addrOf(a) == source })
	if home < 0 {
		return self
	}
	for _, a := range all {
		addr := addrOf(a)
		if a.LinkIndex != all[home].LinkIndex || addr.Is4() == source.Is4() || !addr.IsGlobalUnicast() || a.Flags&fleeting != 0 {
			continue
		}
		if best := self.Of(addr); !best.IsValid() || addr.Less(*best) {
			*best = addr
		}
	}
	return self
}

// vrfTakes reports whether the VRF of a device has a route of its own for an address.
// The kernel then never asks the rules that lead to the provider bridges.
func vrfTakes(device state.Device, addr netip.Addr) bool {
	link, err := netlink.LinkByName(string(device))
	if err == nil && link.Attrs().MasterIndex != 0 {
		link, err = netlink.LinkByIndex(link.Attrs().MasterIndex)
	}
	vrf, inVRF := link.(*netlink.Vrf)
	if err != nil || !inVRF {
		return false
	}
	routes, err := netlink.RouteGetWithOptions(addr.AsSlice(), &netlink.RouteGetOptions{VrfName: vrf.Name, FIBMatch: true})
	return errors.Is(err, unix.EHOSTUNREACH) || len(routes) > 0 && routes[0].Table == int(vrf.Table)
}
