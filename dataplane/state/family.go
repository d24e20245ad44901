package state

import (
	"fmt"
	"net/netip"
)

// Family is an IP version.
type Family uint8

// The IP versions.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// FamilyOf returns the version of ip.
func FamilyOf(ip netip.Addr) Family {
	if ip.Is4() {
		return IPv4
	}
	return IPv6
}

// Default returns the prefix of the family's default route: 0.0.0.0/0 or ::/0.
func (f Family) Default() netip.Prefix {
	if f == IPv4 {
		return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
}

func (f Family) String() string { return fmt.Sprintf("ipv%d", uint8(f)) }

// HostPrefix returns ip as a /32 or a /128.
func HostPrefix(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// Loopback returns 127.0.0.1/32 or ::1/128, which is the destination of no routed packet.
func (f Family) Loopback() netip.Prefix {
	if f == IPv4 {
		return HostPrefix(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	}
	return HostPrefix(netip.IPv6Loopback())
}
