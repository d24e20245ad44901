package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/speaker/socket"
)

// This file works out at which addresses a peer may be, and which of its own addresses this host uses
// towards each.

// endpoints are the two ends of a connection to a peer.
type endpoints struct {
	local  netip.Addr
	remote netip.AddrPort
	// onLink is set if the peer is reached without a gateway. device is then the link to the peer.
	onLink bool
	device state.Device
	// linkIndex is the index of device, and vrfIndex that of the VRF in which the peer is, or zero. A
	// socket is bound to an index, so a device that is made anew needs new sockets.
	linkIndex, vrfIndex int
}

// location is one address at which a peer may be, with this host's addresses towards it.
type location struct {
	endpoints
	// ownAddresses has the local address of the connection and, if the same device has one, an address
	// of the other family. They are the next hops of the routes that are sent to the peer.
	ownAddresses bgp.PerFamily[netip.Addr]
}

// locate returns the locations of a peer, and watches all that they depend on. For an unnumbered peer,
// discovered is the address from which it has sent a router advertisement, if it has.
func (w *hostWatcher) locate(peer config.Peer, discovered netip.Addr) ([]location, error) {
	if peer.Interface == "" {
		at, err := w.locateByAddress(peer)
		if err != nil {
			return nil, err
		}
		return []location{at}, nil
	}

	link, err := w.deviceByName(peer.Interface)
	if err != nil {
		return nil, err
	}
	addresses, err := readAddresses(link)
	if err != nil {
		return nil, err
	}
	locations, err := locateOnLink(peer, discovered, addresses)
	for i := range locations {
		locations[i].linkIndex = link.index
		locations[i].vrfIndex = w.vrfOf(link).index
	}
	return locations, err
}

// vrfOf returns the VRF that a device is, or is in. Without one, it returns the zero device.
func (w *hostWatcher) vrfOf(d device) device {
	if d.vrfTable == 0 && d.master != 0 {
		d, _ = w.deviceByIndex(d.master) // If the master has just gone, an event follows.
	}
	if d.vrfTable == 0 {
		return device{}
	}
	return d
}

// locateByAddress returns the one location of a peer that is configured by its address.
func (w *hostWatcher) locateByAddress(peer config.Peer) (at location, err error) {
	at.remote = peer.Address
	w.watchAddress(peer.Address.Addr())
	if peer.LocalAddress.IsValid() {
		w.watchAddress(peer.LocalAddress) // An address comes and goes with a route in the local table.
	}
	if peer.VRF != "" {
		vrf, err := w.deviceByName(peer.VRF)
		if err != nil {
			return location{}, err
		}
		at.vrfIndex = vrf.index
	}

	at.local, err = sourceAddress(peer)
	if err != nil {
		return location{}, fmt.Errorf("find the local address of the session: %w", err)
	}
	options := &netlink.RouteGetOptions{OifIndex: at.vrfIndex, SrcAddr: at.local.AsSlice()}
	routes, err := netlink.RouteGetWithOptions(peer.Address.Addr().AsSlice(), options)
	if err != nil || len(routes) == 0 {
		return location{}, fmt.Errorf("find the route to the peer: %w", cmp.Or[error](err, unix.ENETUNREACH))
	}
	route := routes[0]
	link, err := w.deviceByIndex(route.LinkIndex)
	if err != nil {
		return location{}, err
	}
	if route.Gw == nil && route.Via == nil {
		at.onLink = true
		at.device = link.name
		at.linkIndex = link.index
	}

	addresses, err := w.addressesBeside(at.local, link, at.vrfIndex)
	at.ownAddresses = withOtherFamily(at.local, addresses)
	return at, err
}

// addressesBeside returns the addresses of the device that has source. That is usually link, the device
// towards the peer. It returns none if no device has the address.
func (w *hostWatcher) addressesBeside(source netip.Addr, link device, vrfIndex int) ([]deviceAddress, error) {
	addresses, err := readAddresses(link)
	if err != nil || containsAddress(addresses, source) {
		return addresses, err
	}

	w.watchAddress(source)
	options := &netlink.RouteGetOptions{OifIndex: vrfIndex, FIBMatch: true}
	routes, _ := netlink.RouteGetWithOptions(source.AsSlice(), options)
	if len(routes) == 0 || routes[0].Type != unix.RTN_LOCAL {
		return nil, nil
	}
	home, err := w.deviceByIndex(routes[0].LinkIndex)
	if err != nil {
		return nil, err
	}
	return readAddresses(home)
}

// locateOnLink returns the locations of a peer that is configured by its interface. addresses are this
// host's addresses on that interface.
//
// There can be two locations. If the link has a /30 or a /31, FRR listens on its address in that subnet
// and not on its link-local address, unless it is configured with "v6only".
func locateOnLink(peer config.Peer, discovered netip.Addr, addresses []deviceAddress) ([]location, error) {
	newLocation := func(local, remote netip.Addr) location {
		return location{
			endpoints: endpoints{
				local:  local,
				remote: netip.AddrPortFrom(remote, peer.Address.Port()),
				onLink: true,
				device: peer.Interface,
			},
			ownAddresses: withOtherFamily(local, addresses),
		}
	}
	linkLocal := linkLocalAddress(addresses)

	var locations []location
	local, remote := pointToPointAddresses(addresses)
	if local.IsValid() && !peer.Address.IsValid() {
		at := newLocation(local, remote)
		at.ownAddresses.V6 = cmp.Or(at.ownAddresses.V6, linkLocal)
		locations = append(locations, at)
	}
	peerLinkLocal := cmp.Or(peer.Address.Addr(), discovered)
	if linkLocal.IsValid() && peerLinkLocal.IsValid() {
		locations = append(locations, newLocation(linkLocal, peerLinkLocal))
	}

	if len(locations) == 0 && !linkLocal.IsValid() {
		return nil, fmt.Errorf("%s has no IPv6 link-local address", peer.Interface)
	}
	return locations, nil
}

// linkLocalAddress returns the first IPv6 link-local address that has passed duplicate address
// detection, or the zero Addr.
func linkLocalAddress(addresses []deviceAddress) netip.Addr {
	for _, a := range addresses {
		addr := a.Addr()
		if addr.Is6() && addr.IsLinkLocalUnicast() && a.flags&unix.IFA_F_TENTATIVE == 0 {
			return addr
		}
	}
	return netip.Addr{}
}

// pointToPointAddresses returns the first IPv4 address that is in a /30 or a /31, and the other host
// address of that subnet. If there is none, both are the zero Addr.
func pointToPointAddresses(addresses []deviceAddress) (local, remote netip.Addr) {
	for _, a := range addresses {
		addr := a.Addr()
		bits := a.Bits()
		if !addr.Is4() || (bits != 30 && bits != 31) {
			continue
		}
		// Flipping the host bits swaps .0 and .1 of a /31, and .1 and .2 of a /30.
		hostBits := byte(1)<<(32-bits) - 1
		other := addr.As4()
		other[3] ^= hostBits
		return addr, netip.AddrFrom4(other)
	}
	return netip.Addr{}, netip.Addr{}
}

// sourceAddress returns the address that this host uses towards a peer. It asks the kernel by
// connecting a UDP socket, which sends nothing.
func sourceAddress(peer config.Peer) (netip.Addr, error) {
	from := socket.Endpoint{Addr: netip.AddrPortFrom(peer.LocalAddress, 0), Device: peer.VRF}
	conn, err := socket.Dial(context.Background(), "udp", from, peer.Address, socket.Options{})
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // The outer error mentions UDP, which would mislead the operator.
	}
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	local := conn.LocalAddr().(*net.UDPAddr).AddrPort()
	return local.Addr().Unmap(), nil
}

// withOtherFamily returns source, and a global address of the other family among those of its device. It
// takes the lowest permanent address, so that the choice is the same after a restart.
func withOtherFamily(source netip.Addr, addresses []deviceAddress) bgp.PerFamily[netip.Addr] {
	const notPermanent = unix.IFA_F_TEMPORARY | unix.IFA_F_DEPRECATED | unix.IFA_F_DADFAILED
	var own bgp.PerFamily[netip.Addr]
	*own.Of(source) = source

	for _, a := range addresses {
		addr := a.Addr()
		usable := addr.IsGlobalUnicast() && a.flags&notPermanent == 0
		if addr.Is4() == source.Is4() || !usable {
			continue
		}
		lowest := own.Of(addr)
		if !lowest.IsValid() || addr.Less(*lowest) {
			*lowest = addr
		}
	}
	return own
}

// findLocation returns the location with the given endpoints, if the session still has it.
func (sess *session) findLocation(ends endpoints) (location, bool) {
	for _, at := range sess.locations {
		if at.endpoints == ends {
			return at, true
		}
	}
	return location{}, false
}

// locationOf returns the location of a connector. A connector with a connection can outlast its
// location, and then this host's only known address is that of the connection.
func (sess *session) locationOf(c *connector) location {
	at, found := sess.findLocation(c.endpoints)
	if !found {
		at.endpoints = c.endpoints
		*at.ownAddresses.Of(c.local) = c.local
	}
	return at
}

// ownNextHops returns the next hop that stands for this host in the routes of each family. It is unset
// for a family in which this host has no address that the peer accepts.
func (sess *session) ownNextHops(conn *connection) bgp.PerFamily[netip.Addr] {
	at := sess.locationOf(conn.connector)
	nextHops := at.ownAddresses
	canUseIPv6 := at.local.Is6() && conn.Peer.ExtendedNextHop
	if canUseIPv6 && (sess.peer.Interface != "" || !nextHops.V4.IsValid()) {
		nextHops.V4 = at.local
	}
	return nextHops
}
