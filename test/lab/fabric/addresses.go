package fabric

import (
	"fmt"
	"net/netip"
)

// Each of these lists has IPv4 first and IPv6 second.
var (
	// nodeAddresses are on the node's loopback device.
	nodeAddresses = addresses("198.19.0.1", "2001:db8:a::1")
	vmAddresses   = addresses("192.0.2.10", "2001:db8:100::a")

	// Both leaves offer these routes, and have an address within each.
	defaultRoutes     = prefixes("0.0.0.0/0", "::/0")
	internetAddresses = addresses("203.0.113.2", "2001:db8:ffff::2")
	serviceRoutes     = prefixes("198.51.100.0/25", "2001:db8:5::/64")
	serviceAddresses  = addresses("198.51.100.1", "2001:db8:5::1")

	// The first of the unusableNextHops is on no link of the node. The second is the node's own,
	// since FRR would replace any other by the link-local address that the leaf sends with it.
	unusableNextHops = addresses("203.0.113.99", "2001:db8:a::1")
)

// ManyRoutes is how many routes of each family [MoreRoutes] adds.
const ManyRoutes = 250

var manyRoutes = func() (list []netip.Prefix) {
	for i := range ManyRoutes {
		list = append(list, prefixes(fmt.Sprintf("198.18.200.%d/32", i), fmt.Sprintf("2001:db8:6:%x::/64", i))...)
	}
	return list
}()

// A marker is a route that is replaced by the next one to show that a session is alive.
// A stale route from an earlier session cannot pass for it. The numbers wrap at markers.
const markers = 200

func nodeMarker(n int) []netip.Prefix {
	n = n%markers + 1
	return prefixes(fmt.Sprintf("198.19.100.%d/32", n), fmt.Sprintf("2001:db8:a:1::%x/128", n))
}

func (u *uplink) markerRoutes() []netip.Prefix {
	n := u.marker%markers + 1
	return prefixes(fmt.Sprintf("198.18.10%d.%d/32", u.number, n), fmt.Sprintf("2001:db8:7%d:%x::/64", u.number, n))
}

// These are the host parts of the addresses on a numbered link. The leaf accepts a session from both of the node's.
const (
	leafHost       = 1
	firstNodeHost  = 2
	secondNodeHost = 3
)

func (u *uplink) nodeHost() int {
	if u.renumbered {
		return secondNodeHost
	}
	return firstNodeHost
}

func (u *uplink) linkAddresses(host int) []netip.Prefix {
	return prefixes(fmt.Sprintf("198.19.%d.%d/24", u.number, host), fmt.Sprintf("2001:db8:f%d::%d/64", u.number, host))
}

// sessionAddress returns the address of one end of a numbered session.
func (u *uplink) sessionAddress(host int) string {
	both := u.linkAddresses(host)
	if u.Addressing == OverIPv4 {
		return both[0].Addr().String()
	}
	return both[1].Addr().String()
}

// spareAddresses are in a subnet that the leaf does not know. They are higher than the link's own.
// An unnumbered link gets no IPv6 address, since FRR's routes would be lost when it is removed again.
func (u *uplink) spareAddresses() []netip.Prefix {
	both := prefixes(fmt.Sprintf("198.19.20%d.2/24", u.number), fmt.Sprintf("2001:db8:ff%d::2/64", u.number))
	if u.Addressing == Unnumbered {
		return both[:1]
	}
	return both
}

func addresses(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func hostPrefixes(addrs []netip.Addr) (list []netip.Prefix) {
	for _, addr := range addrs {
		list = append(list, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return list
}
