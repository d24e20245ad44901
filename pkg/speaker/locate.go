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

	"ovn-bgp-agent/dataplane/nlsock"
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
	way          way
}

// way is the first step of the packets to a peer. When it changes, an attempt that has failed may succeed.
type way struct {
	// gateway is unset for a peer on the link.
	gateway   netip.Addr
	linkIndex int
	mac       state.MAC
	works     bool
}

func wayOver(link nlsock.Device, gateway netip.Addr) way {
	return way{gateway: gateway, linkIndex: link.Index, mac: link.MAC, works: link.Check() == nil}
}

// locate returns the locations of a peer, and watches all that they depend on. For an unnumbered peer,
// discovered is the address from which it has sent a router advertisement, if it has.
//
// inUse is nil, or the connector that has the session's connection. Its local address is kept for as long
// as it can be, even if the kernel would now choose another.
func (w *hostWatcher) locate(peer config.Peer, discovered netip.Addr, inUse *connector) ([]location, error) {
	var connected endpoints
	if inUse != nil {
		connected = inUse.endpoints
	}
	if peer.Interface != "" {
		return w.locateByInterface(peer, discovered, connected)
	}

	keepingAddress := peer
	keepingAddress.LocalAddress = cmp.Or(peer.LocalAddress, connected.local)
	at, err := w.locateByAddress(keepingAddress)
	if err != nil && !isFailedRead(err) && keepingAddress.LocalAddress != peer.LocalAddress {
		at, err = w.locateByAddress(peer)
	}
	if err != nil {
		return nil, err
	}
	return []location{at}, nil
}

// locateByInterface returns the locations of a peer that is configured by its interface. connected has the
// ends of the session's connection, if it has one.
func (w *hostWatcher) locateByInterface(
	peer config.Peer, discovered netip.Addr, connected endpoints,
) ([]location, error) {
	link, err := w.deviceByName(peer.Interface)
	if err != nil {
		return nil, err
	}
	addresses, err := link.Addresses()
	if err != nil {
		return nil, err
	}
	if i := indexOfAddress(addresses, connected.local); i > 0 {
		addresses[0], addresses[i] = addresses[i], addresses[0] // The first suitable address is taken.
	}
	if connected.remote.Addr().Is6() && connected.linkIndex == link.Index {
		discovered = cmp.Or(discovered, connected.remote.Addr())
	}

	locations, err := locateOnLink(peer, discovered, addresses)
	for i := range locations {
		locations[i].linkIndex = link.Index
		locations[i].vrfIndex = w.vrfOf(link).Index
		locations[i].way = wayOver(link, netip.Addr{})
	}
	return locations, err
}

func indexOfAddress(addresses []nlsock.Address, addr netip.Addr) int {
	return slices.IndexFunc(addresses, func(a nlsock.Address) bool { return a.Addr() == addr })
}

// vrfOf returns the VRF that a device is, or is in. Without one, it returns the zero device.
func (w *hostWatcher) vrfOf(d nlsock.Device) nlsock.Device {
	if d.VRFTable == 0 && d.Master != 0 {
		d, _ = w.deviceByIndex(d.Master) // If the master has just gone, an event follows.
	}
	if d.VRFTable == 0 {
		return nlsock.Device{}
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
		at.vrfIndex = vrf.Index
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
	gateway := addrOf(route.Gw)
	if via, ok := route.Via.(*netlink.Via); ok {
		gateway = addrOf(via.Addr)
	}
	at.way = wayOver(link, gateway)
	if !gateway.IsValid() {
		at.onLink = true
		at.device = link.Name
		at.linkIndex = link.Index
	}

	addresses, err := link.Addresses()
	if err == nil && indexOfAddress(addresses, at.local) < 0 {
		if !peer.LocalAddress.IsValid() && slices.ContainsFunc(addresses, awaitedFor(peer)) {
			return location{}, fmt.Errorf("the address of %s has not passed duplicate address detection", link.Name)
		}
		addresses, err = w.addressesBeside(at.local, at.vrfIndex)
	}
	at.ownAddresses = withOtherFamily(at.local, addresses)
	return at, err
}

// awaitedFor returns a test for an address that the kernel will choose towards a peer, once the address is
// no longer tentative. Until then the kernel chooses one of another device, which the peer does not expect.
func awaitedFor(peer config.Peer) func(nlsock.Address) bool {
	return func(a nlsock.Address) bool { return a.IsTentative() && a.Contains(peer.Address.Addr()) }
}

// matchingRoutes returns the route that the kernel uses for an address, as "ip route get fibmatch" does.
// vrfIndex is zero outside a VRF.
func matchingRoutes(addr netip.Addr, vrfIndex int) ([]netlink.Route, error) {
	return netlink.RouteGetWithOptions(addr.AsSlice(), &netlink.RouteGetOptions{OifIndex: vrfIndex, FIBMatch: true})
}

// hasHostRoute reports whether the kernel's route to an address is for that address alone.
func hasHostRoute(addr netip.Addr, vrfIndex int) bool {
	routes, _ := matchingRoutes(addr, vrfIndex)
	if len(routes) == 0 || routes[0].Dst == nil {
		return false
	}
	length, bits := routes[0].Dst.Mask.Size()
	return length == bits
}

// isInSubnetOf reports whether a device has an address whose subnet contains addr.
func isInSubnetOf(addr netip.Addr, name state.Device) bool {
	device, err := nlsock.DeviceByName(name)
	if err != nil {
		return false
	}
	addresses, _ := device.Addresses() // Without them, it has none.
	return slices.ContainsFunc(addresses, func(a nlsock.Address) bool { return a.Contains(addr) })
}

// addressesBeside returns the addresses of the device that has source, or none if no device has it.
func (w *hostWatcher) addressesBeside(source netip.Addr, vrfIndex int) ([]nlsock.Address, error) {
	w.watchAddress(source)
	routes, _ := matchingRoutes(source, vrfIndex)
	if len(routes) == 0 || routes[0].Type != unix.RTN_LOCAL {
		return nil, nil
	}
	home, err := w.deviceByIndex(routes[0].LinkIndex)
	if err != nil {
		return nil, err
	}
	return home.Addresses()
}

// locateOnLink returns the locations of a peer that is configured by its interface. addresses are this
// host's addresses on that interface.
//
// There can be two locations. If the link has a /30 or a /31, FRR listens on its address in that subnet
// and not on its link-local address, unless it is configured with "v6only".
func locateOnLink(peer config.Peer, discovered netip.Addr, addresses []nlsock.Address) ([]location, error) {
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
	linkLocal := nlsock.LinkLocal(addresses)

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

// pointToPointAddresses returns the first IPv4 address that is in a /30 or a /31, and the other host
// address of that subnet. If there is none, both are the zero Addr.
func pointToPointAddresses(addresses []nlsock.Address) (local, remote netip.Addr) {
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
func withOtherFamily(source netip.Addr, addresses []nlsock.Address) bgp.PerFamily[netip.Addr] {
	const notPermanent = unix.IFA_F_TEMPORARY | unix.IFA_F_DEPRECATED | unix.IFA_F_DADFAILED
	var own bgp.PerFamily[netip.Addr]
	*own.Of(source) = source

	for _, a := range addresses {
		addr := a.Addr()
		usable := addr.IsGlobalUnicast() && a.Flags&notPermanent == 0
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

// findLocation returns the location with the same two addresses as ends, if the session still has it.
func (sess *session) findLocation(ends endpoints) (location, bool) {
	for _, at := range sess.locations {
		if at.local == ends.local && at.remote == ends.remote {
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

// addrOf converts an address. It returns the zero Addr for nil.
func addrOf(ip net.IP) netip.Addr {
	addr, _ := netipx.FromStdIP(ip)
	return addr
}
