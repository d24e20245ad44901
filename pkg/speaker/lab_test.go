//go:build lab

package speaker

import (
	"fmt"
	"net/netip"
	"syscall"
	"testing"
	"time"
)

const (
	a4, a6 = "192.0.2.1/32", "2001:db8:a::1/128"
	b4, b6 = "192.0.2.2/32", "2001:db8:a::2/128"
)

func TestRestartWithdrawsNothing(t *testing.T) {
	f := newFabric(t)
	leaves := []*leaf{f.addDualStackLeaf(leafSpec{as: 65000}), f.addDualStackLeaf(leafSpec{as: nodeAS, overIPv6: true})}
	each := func(check func(*leaf, ...string), prefixes ...string) {
		t.Helper()
		for _, l := range leaves {
			check(l, prefixes...)
		}
	}
	f.announce(a4, a6, b4, b6)
	each((*leaf).waitFresh, a4, a6, b4, b6)
	f.waitStatus("leaf2", "four routes in the status", func(p PeerStatus) bool {
		return p == PeerStatus{
			Name: "leaf2", Address: leaves[1].peer.Address.Addr(), State: "established", Established: true, GracefulRestart: true,
			Advertised: 4, CarriesIPv4: true, CarriesIPv6: true,
		}
	})

	t.Log("Close, with the process still there")
	f.child.Signal(syscall.SIGUSR1)
	each((*leaf).waitStale, a4, a6, b4, b6)
	f.child.Stop()

	t.Log("a start that has nothing to say yet")
	f.orders.Routes = nil
	f.apply()
	for _, l := range leaves {
		f.Until("a second session", func() bool { return l.sessions() == 2 })
	}
	each((*leaf).waitStale, a4, a6, b4, b6)
	f.announce(a4, a6, b4, b6)
	each((*leaf).waitFresh, a4, a6, b4, b6)

	t.Log("a crash, after which one leaf answers later than the other")
	f.child.Kill()
	each((*leaf).waitStale, a4, a6, b4, b6)
	f.node.Run("ip", "route", "add", "unreachable", leaves[1].peer.Address.Addr().String())
	f.announce(a4, a6)
	leaves[0].waitFresh(a4, a6)
	leaves[1].waitStale(a4, a6, b4, b6)
	f.node.Run("ip", "route", "del", leaves[1].peer.Address.Addr().String())
	leaves[1].waitFresh(a4, a6)

	t.Log("a reload that needs new sessions")
	f.orders.RestartTime = time.Minute
	f.apply()
	for _, l := range leaves {
		f.Until("a fourth session", func() bool { return l.sessions() == 4 })
	}
	each((*leaf).waitFresh, a4, a6)
	each((*leaf).expectNeverDeleted, a4, a6)

	t.Log("a restart with no routes at all")
	f.child.Kill()
	f.announce()
	each((*leaf).waitFresh)
}

func TestAnnounceFollowsTheSet(t *testing.T) {
	f := newFabric(t)
	// The leaf announces one of our prefixes too, and prefers its own.
	l := f.addDualStackLeaf(leafSpec{as: nodeAS, extra: "network " + b4 + " route-map best\nexit\nexit\n" +
		"route-map best permit 1\n set local-preference 500\nexit\nrouter bgp 64999\n address-family ipv4 unicast"})
	f.announce(a4, a6)
	l.waitFresh(a4, a6)

	via := func(prefix, hop string) Route {
		return Route{Prefix: netip.MustParsePrefix(prefix), NextHop: netip.MustParseAddr(hop)}
	}
	f.orders.Routes = append(ownRoutes(b4),
		via(a4, "198.18.1.7"), via("2001:db8:b::/64", "2001:db8:1::7"), via(b6, "198.18.1.7"))
	f.apply()
	l.waitHeld(map[string]string{b4: l.node4, a4: "198.18.1.7", "2001:db8:b::/64": "2001:db8:1::7"})
	f.child.WaitLog("announce " + b6 + " via 198.18.1.7")

	var many []string
	for i := range 500 {
		many = append(many, fmt.Sprintf("198.19.%d.%d/32", i/256, i%256), fmt.Sprintf("2001:db8:c::%x/128", i+1))
	}
	f.announce(many...)
	l.waitFresh(many...)
	if n := l.sessions(); n != 1 {
		t.Errorf("the session came up %d times", n)
	}

	l.frr.Vtysh("configure", "router bgp", "address-family ipv4 unicast", "neighbor "+l.neighbour+" soft-reconfiguration inbound")
	f.Until("the leaf to be sent the routes again", func() bool {
		var received struct{ TotalPrefixCounter int }
		l.ask("show bgp ipv4 unicast neighbors "+l.neighbour+" received-routes", &received)
		return received.TotalPrefixCounter == len(many)/2
	})

	l.frr.BGPd.Kill()
	l.waitProblem("connection refused")
	l.frr.Start()
	l.waitFresh(many...)
}

func TestReconfigureTouchesOnlyChangedPeers(t *testing.T) {
	f := newFabric(t)
	kept, changed := f.addDualStackLeaf(leafSpec{as: 65000, onlyIPv4: true}), f.addDualStackLeaf(leafSpec{as: 65001})
	f.orders.Peers[1].RemoteAS = 65002
	f.announce(a4, a6)
	kept.waitFresh(a4)
	f.waitStatus("leaf1", "one route in the status", func(p PeerStatus) bool { return p.Advertised == 1 && p.Problem == "" })
	changed.waitProblem("expected 65002, received 65001")

	f.orders.Peers[0].Name = "renamed"
	f.orders.Peers[1] = changed.peer
	f.apply()
	changed.waitFresh(a4, a6)

	f.orders.Peers = f.orders.Peers[:1]
	f.apply()
	changed.waitFresh()
	kept.expectNeverDeleted(a4)
	if n := kept.sessions(); n != 1 {
		t.Errorf("the untouched session came up %d times", n)
	}
}

func TestAddressesThatComeLate(t *testing.T) {
	f := newFabric(t)
	l := f.addLeaf(leafSpec{as: 65000})
	f.orders.RestartTime = 0
	f.announce(a4, a6)
	l.waitProblem("network is unreachable")

	f.node.AddAddress(l.device, l.node4+"/24")
	l.waitFresh(a4)
	l.waitProblem("IPv6 routes are held back")

	f.node.AddAddress(l.device, l.node6+"/64")
	l.waitFresh(a4, a6)

	t.Log("without graceful restart, the routes go with the process")
	f.child.Kill()
	l.waitFresh()
}
