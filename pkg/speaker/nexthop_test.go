//go:build lab && full

package speaker

import (
	"net/netip"
	"testing"
)

func TestIPv4OverALinkWithOnlyIPv6(t *testing.T) {
	f := newFabric(t)
	l := f.addLeaf(leafSpec{as: 65000, overIPv6: true})
	f.node.EnableForwarding() // Or it would make an address from the leaf's advertisements.
	f.node.AddAddress(l.device, l.node6+"/64")
	f.orders.RouterID = netip.MustParseAddr(l.node4)
	f.announce(a4, a6)
	l.waitProblem("IPv4 routes are held back")
	l.waitFresh(a6)

	l.frr.Vtysh("configure", "router bgp", "neighbor "+l.neighbour+" capability extended-nexthop", "end", "clear bgp *")
	l.waitHeld(map[string]string{a4: l.node6, a6: l.node6})
}

func TestPeerAtAGivenLinkLocalAddress(t *testing.T) {
	f := newFabric(t)
	l := f.addDualStackLeaf(leafSpec{as: 65000})
	f.node.Run("ip", "-6", "address", "flush", "dev", l.device, "scope", "link")
	f.node.AddAddress(l.device, "fe80::2/64")
	l.AddAddress("eth0", "fe80::1/64")
	l.neighbour = "fe80::2"
	l.frr.Vtysh("configure", "router bgp", "neighbor fe80::2 remote-as external", "neighbor fe80::2 interface eth0")
	f.orders.Peers[0] = testPeer(l.peer.Name, "fe80::1", 65000)
	f.orders.Peers[0].Interface, f.orders.RouterID = "to-leaf1", netip.MustParseAddr(l.node4)
	f.announce(a4)
	// This leaf takes no IPv6 next hop for IPv4.
	l.waitHeld(map[string]string{a4: l.node4})
}
