package state

import "net/netip"

// The kernel answers ARP and NDP on a device only if it has an address, so each
// provider device gets one per family from these ranges. The IPv6 range is used
// by nothing else, which makes it the mark of a device that an agent has wired.
var (
	ARPRange = netip.MustParsePrefix("169.254.0.0/16")
	NDPRange = netip.MustParsePrefix("fd53:d91e:400:7f17::/64")
)

// ARPAndNDPAddresses returns the two addresses of a provider device, given its
// bridge's position in the mappings and its VLAN.
func ARPAndNDPAddresses(position int, vlan VLAN) (v4, v6 netip.Addr) {
	last := position
	if vlan != 0 {
		last = int(vlan) % 256
	}
	a4, a6 := ARPRange.Addr().As4(), NDPRange.Addr().As16()
	a4[2], a4[3] = byte(position), byte(last)
	a6[12], a6[13], a6[14], a6[15] = byte(position>>8), byte(position), byte(last>>8), byte(last)
	return netip.AddrFrom4(a4), netip.AddrFrom16(a6)
}
