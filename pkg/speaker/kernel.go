package speaker

import (
	"cmp"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file looks up devices and routes in the kernel. It only reads, which needs no privilege.

// addrOf converts an address. It returns the zero Addr for nil.
func addrOf(ip net.IP) netip.Addr {
	addr, _ := netipx.FromStdIP(ip)
	return addr
}

// deviceName returns the name of the device with an index, or "" if the device has just gone.
func deviceName(index int) state.Device {
	link, err := netlink.LinkByIndex(index)
	if err != nil {
		return ""
	}
	return state.Device(link.Attrs().Name)
}

// matchingRoutes returns the route that the kernel uses for an address, as "ip route get fibmatch" does.
func matchingRoutes(addr netip.Addr, vrf string) ([]netlink.Route, error) {
	return netlink.RouteGetWithOptions(addr.AsSlice(), &netlink.RouteGetOptions{VrfName: vrf, FIBMatch: true})
}

// staticHops returns the hops of the kernel's route to an address. It returns none if there is no such
// route, or if it is one of the speaker's learned routes.
func staticHops(to netip.Addr, vrf state.Device) []state.Hop {
	routes, err := matchingRoutes(to, string(vrf))
	if err != nil || len(routes) == 0 {
		return nil
	}
	r := routes[0]
	if r.Protocol == state.LearnedProtocol || r.Type != unix.RTN_UNICAST {
		return nil
	}

	nextHops := r.MultiPath
	if len(nextHops) == 0 {
		nextHops = []*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Gw: r.Gw, Via: r.Via}}
	}
	var hops []state.Hop
	for _, nextHop := range nextHops {
		gateway := addrOf(nextHop.Gw)
		if via, ok := nextHop.Via.(*netlink.Via); ok {
			gateway = addrOf(via.Addr) // A gateway of the other family.
		}
		// A route without a gateway says that the address is on the link.
		hops = append(hops, state.Hop{Gateway: cmp.Or(gateway, to), Device: deviceName(nextHop.LinkIndex)})
	}
	return hops
}
