//go:build lab && full

package speaker

import (
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func (l *leaf) expectSameConnection(before string) {
	l.f.t.Helper()
	if after := l.localEnds(); after != before {
		l.f.t.Errorf("the connection came from %s, and now comes from %s", before, after)
	}
}

func (l *leaf) waitNewConnection(before string) {
	l.f.t.Helper()
	l.f.Until("a new connection", func() bool { return !strings.Contains(l.localEnds(), before) })
	l.waitWell()
}

func TestLinkThatFailsBetweenTwoLooks(t *testing.T) {
	f := newFabric(t)
	l := f.addLeafWithDefault(65000)
	f.announce(a4)
	l.waitWell()
	before := l.localEnds()

	l.frr.BGPd.Pause()
	f.child.Pause()
	f.node.Sh("ip link set to-leaf1 down; ip link set to-leaf1 up")
	f.child.Resume()
	f.waitStatus("leaf1", "the session to end", func(p PeerStatus) bool { return !p.Established && p.Learned == 0 })
	l.frr.BGPd.Resume()
	l.waitNewConnection(before)
}

// The leaf keeps its carrier, as it does behind a switch, and has no graceful restart to let a new connection in.
func TestLeafThatHasNotNoticedTheFailure(t *testing.T) {
	f := newFabric(t)
	l := f.addLeaf(leafSpec{as: 65000})
	f.orders.RestartTime = 0
	f.node.Sh(`ip link add switch up type bridge; ip link set to-leaf1 master switch
		ip link add uplink up type veth peer name port; ip link set port master switch up`)
	f.node.AddAddress("uplink", l.node4+"/24")
	f.node.Sysctl("net.ipv4.conf.switch.arp_ignore", "8")
	f.announce(a4)
	l.waitFresh(a4)

	f.node.Run("ip", "link", "set", "port", "down")
	l.waitCutOff("uplink has no carrier")
	f.node.SetUp("port")
	f.Until("a second session", func() bool { return l.sessions() == 2 })
	l.waitFresh(a4)
}

func TestInternalSessionOutlivesItsLink(t *testing.T) {
	f := newFabric(t)
	l := f.addLeafWithDefault(nodeAS)
	f.announce(a4)
	l.waitWell()
	before := l.localEnds()

	l.Run("ip", "link", "set", "eth0", "down")
	f.waitStatus("leaf1", "the peer to be out of reach", func(p PeerStatus) bool {
		return p.Established && p.Problem == "to-leaf1 has no carrier"
	})
	l.SetUp("eth0")
	l.waitWell()
	l.expectSameConnection(before)
}

func TestMultihopSessionTakesAnotherWay(t *testing.T) {
	f := newFabric(t)
	l := f.addLeafWithDefault(65000)
	spare := f.addLeaf(leafSpec{as: 65001})
	f.orders.Peers = f.orders.Peers[:1]
	f.node.AddAddress(spare.device, spare.node4+"/24")
	lab.Link(l.Host, "spare", spare.Host, "first")
	l.AddAddress("spare", "198.19.1.1/24")
	spare.AddAddress("first", "198.19.1.2/24")
	l.AddAddress("lo", "198.19.0.1/32", "2001:db8:19::1/128")
	f.node.Sh("ip route add 198.19.0.1 via 198.18.1.1; ip route add 198.19.0.1 via 198.18.2.1 metric 9")
	spare.Sh("ip route add 198.19.0.1 via 198.19.1.1; ip route add %s via %s", l.node4, spare.node4)
	l.Sysctl("net.ipv4.conf.all.ignore_routes_with_linkdown", "1")
	l.Sh("ip route add 198.18.1.0/24 via 198.19.1.2 metric 9")
	l.frr.Vtysh("configure", "router bgp", "neighbor "+l.neighbour+" ebgp-multihop 3")
	l.peer.Address = netip.MustParseAddrPort("198.19.0.1:179")
	f.orders.Peers[0].Address, f.orders.Peers[0].Multihop = l.peer.Address, 3
	f.announce(a4)
	l.waitWell()
	before := l.localEnds()

	f.node.Run("ip", "link", "set", l.device, "down")
	f.announce(a4, b4)
	l.waitFresh(a4, b4)
	l.expectSameConnection(before)
}

func TestLocalAddressComesAndGoes(t *testing.T) {
	f := newFabric(t)
	l := f.addLeafWithDefault(65000)
	f.announce(a4)
	l.waitWell()
	before := l.localEnds()

	t.Log("an address that is put back, and a device that is renamed, cost nothing")
	f.node.Run("ip", "address", "del", l.node4+"/24", "dev", l.device)
	l.waitProblem("network is unreachable")
	f.node.AddAddress(l.device, l.node4+"/24")
	l.waitWell()
	f.node.Run("ip", "link", "set", l.device, "name", "uplink")
	f.announce(a4, b4)
	l.waitFresh(a4, b4)
	l.expectSameConnection(before)

	t.Log("another address takes its place")
	l.frr.Vtysh("configure", "router bgp", "neighbor 198.18.1.3 remote-as external", "neighbor 198.18.1.4 remote-as external")
	f.node.Sh("ip address del %s/24 dev uplink; ip address add 198.18.1.3/24 dev uplink", l.node4)
	l.node4, l.neighbour = "198.18.1.3", "198.18.1.3"
	l.waitFresh(a4, b4)

	t.Log("a reload moves the session, and the leaf keeps nothing of the old one")
	f.node.AddAddress("uplink", "198.18.1.4/24")
	f.orders.Peers[0].LocalAddress = netip.MustParseAddr("198.18.1.4")
	l.frr.BGPd.Pause()
	f.apply()
	f.waitStatus("leaf1", "the learned route to stay", func(p PeerStatus) bool { return !p.Established && p.Learned == 1 })
	l.frr.BGPd.Resume()
	l.waitFresh()
	l.node4, l.neighbour = "198.18.1.4", "198.18.1.4"
	l.waitFresh(a4, b4)
}
