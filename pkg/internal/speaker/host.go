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
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/pkg/config"
)

// ownAddresses are the session's local address and, if its device has one, an
// address of the other family.
type ownAddresses = perFamily[netip.Addr]

func findSelf(peer config.Peer) (ownAddresses, error) {
	source, err := sourceTowards(peer)
	if err != nil {
		return ownAddresses{}, fmt.Errorf("find the local address of the session: %w", err)
	}
	all, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return ownAddresses{}, fmt.Errorf("list this host's addresses: %w", err)
	}
	return withSibling(source, all), nil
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
	ip := func(a netlink.Addr) netip.Addr {
		addr, _ := netip.AddrFromSlice(a.IP)
		return addr.Unmap()
	}
	var self ownAddresses
	*self.of(source) = source
	home := slices.IndexFunc(all, func(a netlink.Addr) bool { return ip(a) == source })
	if home < 0 {
		return self
	}
	for _, a := range all {
		addr := ip(a)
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
// and it does not lend out its socket.
func cutConnection(peer netip.AddrPort) error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, e := range entries {
		fd, err := strconv.Atoi(e.Name())
		if err != nil || !connectedTo(fd, peer) {
			continue
		}
		// The number may be reused at any moment; a duplicate stays what it is.
		held, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			if connectedTo(held, peer) {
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

func connectedTo(fd int, peer netip.AddrPort) bool {
	switch name, _ := unix.Getpeername(fd); sa := name.(type) {
	case *unix.SockaddrInet4:
		return peer == netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return peer == netip.AddrPortFrom(netip.AddrFrom16(sa.Addr).Unmap(), uint16(sa.Port))
	}
	return false
}
