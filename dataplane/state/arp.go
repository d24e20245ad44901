package state

import (
	"encoding/binary"
	"net/netip"
)

// The kernel answers ARP and NDP on a device only if the device has an address. So each provider
// bridge and VLAN device gets one address from each of these ranges. Nothing else uses the IPv6 range,
// so an address from it also marks the device as wired by an agent.
var (
	ARPRange = netip.MustParsePrefix("169.254.0.0/16")
	NDPRange = netip.MustParsePrefix("fd53:d91e:400:7f17::/64")
)

// SpareLinkLocal is given to a provider bridge or a VLAN device that has no link-local address. The kernel
// sends its neighbour solicitations for forwarded packets from such an address, and none without one.
var SpareLinkLocal = netip.MustParsePrefix("fe80::fd53:d91e:400:7f17/64")

// ARPAndNDPAddresses returns the two addresses of a provider bridge or of its VLAN device, given the
// bridge's position in ovn-bridge-mappings.
func ARPAndNDPAddresses(position int, vlan VLAN) (v4, v6 netip.Addr) {
	last := position
	if vlan != 0 {
		last = int(vlan) % 256
	}

	// 169.254.POSITION.LAST
	bytes4 := ARPRange.Addr().As4()
	bytes4[2] = byte(position)
	bytes4[3] = byte(last)

	// fd53:d91e:400:7f17::POSITION:LAST
	bytes6 := NDPRange.Addr().As16()
	binary.BigEndian.PutUint16(bytes6[12:], uint16(position))
	binary.BigEndian.PutUint16(bytes6[14:], uint16(last))

	return netip.AddrFrom4(bytes4), netip.AddrFrom16(bytes6)
}
