//go:build lab

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// The node has no static route, and OVN can answer only its loopback addresses.
func TestColdNodeReachesOVNThroughItsOwnSpeaker(t *testing.T) {
	var relay *lab.Process
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, prepare: func(f *twoLeaves) {
		f.own = []netip.Addr{netip.MustParseAddr("198.19.9.1"), netip.MustParseAddr("2001:db8:f9::1")}
		f.node.AddAddress("lo", "198.19.9.1/32", "2001:db8:f9::1/128")
		f.node.ServeEcho()
		f.Client.Sh("ip route add blackhole 198.19.3.0/24")
		f.Leaf.Sh("ip route add 198.19.3.0/24 via 198.19.1.2")
		relay = f.Client.Start("ovsdb-server", "--remote=ptcp:6641", "--unixctl=/run/relay.ctl", "relay:OVN_Northbound:"+f.NB.Remote())
		f.options = fmt.Sprintf("bgp_host_devices = lo\novn_nb_connection = tcp:%s:6641\n", lab.ClientIPv4)
		f.frrOptions, f.birdOptions = f.frrOptions+"remote_as = external\n", f.birdOptions+"remote_as = external\n"
	}})
	f.waitConverged()
	waitSources := func() {
		t.Helper()
		f.Eventually("the loopback addresses to be the sources", func() error {
			for i, to := range []string{lab.ClientIPv4, lab.ClientIPv6} {
				if route, _ := f.node.Try("ip", "route", "get", "fibmatch", to); !strings.Contains(route, "src "+f.own[i].String()) {
					return fmt.Errorf("the route is %q", route)
				}
			}
			return nil
		})
	}
	waitSources()

	t.Log("a restart while OVN is away opens the sessions, and withdraws nothing")
	f.lossless(func() {
		relay.Stop()
		f.speaker.Restart()
		for _, peer := range []string{"frr", "bird"} {
			f.waitPeer(peer, "to be sent only the node's addresses", func(p status.Peer) bool { return p.Sent == len(f.own) && p.Learned == 2 })
		}
		f.Until("FRR to hold the node's address afresh, and the VM's from before", func() bool {
			routes := f.Leaf.Routes()
			own, vm := routes[netip.PrefixFrom(f.own[0], 32)], routes[netip.PrefixFrom(f.vm.IPv4, 32)]
			return len(own) == 1 && !own[0].Stale && len(vm) == 1 && vm[0].Stale
		})
		relay.Start()
	})

	t.Log("the kernel drops a route with its source")
	f.node.Sh("ip address del %[1]s/32 dev lo; ip address add %[1]s/32 dev lo", f.own[0])
	waitSources()

	t.Log("a drained node stays reachable")
	f.node.Run("ovn-bgp-agent", "drain", "--force", "--wait=0")
	f.waitWithdrawn(f.vm.Addrs()...)
	f.Client.WaitPing(f.own...)
	f.far.WaitPing(f.own...)
}
