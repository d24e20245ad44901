package speaker

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
)

// ownAddresses are the session's local address and, if its device has one, an
// address of the other family.
type ownAddresses = perFamily[netip.Addr]

// place is where this host stands towards a peer.
type place struct {
	self ownAddresses
	// device leads to the peer, and does so without a gateway if direct is set.
	device state.Device
	index  int
	direct bool
}

func findPlace(peer config.Peer) (place, error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return place{}, fmt.Errorf("list this host's addresses: %w", err)
	}
	if peer.Interface != "" {
		return placeOn(peer.Interface, all)
	}
	source, err := sourceTowards(peer)
	if err != nil {
		return place{}, fmt.Errorf("find the local address of the session: %w", err)
	}
	at := place{self: withSibling(source, all)}
	routes, err := netlink.RouteGet(peer.Address.Addr().AsSlice())
	if err != nil || len(routes) == 0 {
		return at, nil //nolint:nilerr // A rule may route to the peer only from local_address.
	}
	link, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return place{}, fmt.Errorf("find the device of the session: %w", err)
	}
	at.device, at.index, at.direct = state.Device(link.Attrs().Name), link.Attrs().Index, routes[0].Gw == nil && routes[0].Via == nil
	return at, nil
}

func placeOn(device state.Device, all []netlink.Addr) (place, error) {
	link, err := netlink.LinkByName(string(device))
	if err != nil {
		return place{}, fmt.Errorf("find %s: %w", device, err)
	}
	index := link.Attrs().Index
	// Several devices may have the same link-local address.
	all = slices.DeleteFunc(all, func(a netlink.Addr) bool { return a.LinkIndex != index })
	for _, a := range all {
		if addr := addrOf(a); addr.Is6() && addr.IsLinkLocalUnicast() && a.Flags&unix.IFA_F_TENTATIVE == 0 {
			return place{self: withSibling(addr, all), device: device, index: index, direct: true}, nil
		}
	}
	return place{}, fmt.Errorf("%s has no IPv6 link-local address", device)
}

func addrOf(a netlink.Addr) netip.Addr {
	addr, _ := netipx.FromStdIP(a.IP)
	return addr
}

// sourceTowards asks the kernel by connecting a UDP socket, which sends nothing.
func sourceTowards(peer config.Peer) (netip.Addr, error) {
	var from *net.UDPAddr
	if peer.LocalAddress.IsValid() {
		from = &net.UDPAddr{IP: peer.LocalAddress.AsSlice()}
	}
	conn, err := net.DialUDP("udp", from, net.UDPAddrFromAddrPort(peer.Address))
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
	*self.of(source) = source
	home := slices.IndexFunc(all, func(a netlink.Addr) bool { return addrOf(a) == source })
	if home < 0 {
		return self
	}
	for _, a := range all {
		addr := addrOf(a)
		if a.LinkIndex != all[home].LinkIndex || addr.Is4() == source.Is4() || !addr.IsGlobalUnicast() || a.Flags&fleeting != 0 {
			continue
		}
		if best := self.of(addr); !best.IsValid() || addr.Less(*best) {
			*best = addr
		}
	}
	return self
}

// cutConnection shuts down this process's connections to a peer. GoBGP v3 cannot
// stop a session without sending a Cease, on which the peer drops every route,
// and it does not lend out its socket. The index is that of the peer's device.
func cutConnection(peer netip.AddrPort, index int) error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, e := range entries {
		fd, err := strconv.Atoi(e.Name())
		if err != nil || !connectedTo(fd, peer, index) {
			continue
		}
		// The number may be reused at any moment; a duplicate stays what it is.
		held, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			if connectedTo(held, peer, index) {
				err = unix.Shutdown(held, unix.SHUT_RDWR)
			}
			unix.Close(held)
		}
		if err != nil && !errors.Is(err, unix.EBADF) && !errors.Is(err, unix.ENOTCONN) {
			return err
		}
	}
	return nil
}

func connectedTo(fd int, peer netip.AddrPort, index int) bool {
	switch name, _ := unix.Getpeername(fd); sa := name.(type) {
	case *unix.SockaddrInet4:
		return peer == netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return peer == netip.AddrPortFrom(netip.AddrFrom16(sa.Addr).Unmap(), uint16(sa.Port)) &&
			(sa.ZoneId == 0 || int(sa.ZoneId) == index)
	}
	return false
}
