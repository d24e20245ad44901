//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
)

func TestGuestLocalOVN(t *testing.T) { testLocalOVN(t) }

func TestLocalOVNUnderChange(t *testing.T) {
	t.Parallel()
	r := startLocalOVNRun(t)

	t.Log("a load balancer is reached through its router")
	lb := r.router.LoadBalancer("lb", r.public, r.tenantVM)
	r.waitPaths(2, lb.VIP)
	r.Eventually("the load balancer to answer", func() error { return r.Client.TryTransfer(lb.VIP, 1000) })

	t.Log("the second pool answers ARP too, and a destination in a pool goes to a peer")
	elsewhere := netip.MustParseAddr("198.51.100.7")
	r.Leaf.AddAddress("lo", elsewhere.String()+"/32")
	r.vm.Sh("ip route add %v dev eth0", elsewhere)
	r.vm.WaitPing(elsewhere)

	t.Log("deleted rows and flows come back")
	// The BFD rows go too, since ovn-northd 25.03.0 crashes on one that outlives its port.
	r.localNB.Ctl("lr-del", "bgp-router", "--", "--all", "destroy", "BFD", "--", "ls-del", "inner",
		"--", "static-mac-binding-del", "bgp-router-openstack", r.vm.IPv4.String())
	r.node.Sh("ovs-appctl fdb/del br-up1 0 %v; for b in br-osp br-up1 br-up2; do ovs-ofctl del-flows $b cookie=999/-1; done", r.node.MAC("br-up1"))
	r.waitBindings(r.vm.IPv4, r.fip.Addr, r.router.Gateway.IPv4, lb.VIP)
	r.waitSettled()

	t.Log("the router's packets do not move the MAC that it shares with the host")
	for i, peer := range r.peers {
		peer.Ping(netip.MustParseAddr(fmt.Sprintf("198.18.%d.2", 32+i)), 3)
		bridge := fmt.Sprint("br-up", i+1)
		r.node.Sh("ovs-appctl fdb/show %s | grep 'LOCAL .* %v *static'", bridge, r.node.MAC(bridge))
	}

	t.Log("a bridge's new MAC is followed")
	// ovn-controller goes on announcing a young port with its first MAC.
	r.peers[1].Sysctl("net.ipv4.conf.node.drop_gratuitous_arp", "1")
	old := r.node.MAC("br-up2").String()
	r.node.VSCtl("set", "Bridge", "br-up2", `other_config:hwaddr="02:00:00:00:02:02"`)
	r.localNB.Ctl("wait-until", "Logical_Router_Port", "bgp-router-up2", `mac="02:00:00:00:02:02"`)
	r.Until("the old MAC to be unpinned", func() bool { return !strings.Contains(r.node.Sh("ovs-appctl fdb/show br-up2 | grep static"), old) })
	r.localNB.Ctl("--wait=hv", "sync")
	r.Eventually("the peer to learn the new MAC", func() error {
		r.peers[1].Sh("ip neighbour flush dev node")
		return r.peers[1].TryPing(netip.MustParseAddr("198.18.33.2"))
	})
	r.waitSettled()

	t.Log("while the local database is frozen, withdrawals go on")
	stream := r.Client.Stream(r.vm.IPv4)
	r.localNB.Servers[0].Pause()
	lb.Delete()
	r.waitPaths(0, lb.VIP)
	r.waitNotReady("local OVN_Northbound", "has not answered")
	r.localNB.Servers[0].Resume()
	r.waitBindings(r.vm.IPv4, r.fip.Addr, r.router.Gateway.IPv4)
	stream.ExpectNoLoss()
	r.waitSettled()

	t.Log("without the local database, what is announced stays and a new address waits")
	routes := r.Leaf.Watch()
	r.localNB.Stop()
	late := r.public.VM("late", r.node)
	r.agent.Restart()
	r.waitStatus("the new address to be held", func(s status.Status) bool {
		stages := map[netip.Addr]status.Stage{}
		for _, e := range s.Exposed {
			stages[e.Prefix.Addr()] = e.Stage
		}
		return !s.Ready && stages[late.IPv4] == status.Held && stages[r.vm.IPv4] == status.Announced
	})
	r.carriesTraffic()
	r.waitPaths(0, late.IPv4)
	r.localNB.Start()
	r.waitPaths(2, late.IPv4)
	r.Client.WaitPing(late.IPv4)
	routes.ExpectNone()

	t.Log("the embedded speaker does as well as FRR")
	r.agent.Stop()
	r.node.FRR.Stop()
	r.node.FRR = nil
	r.waitPaths(0, r.vm.IPv4)
	spec := r.agentSpec()
	spec.Config += "[peer:one]\naddress = 198.18.32.1\nremote_as = 65001\n[peer:two]\naddress = 198.18.33.1\nremote_as = 65001\n"
	r.start(spec)
	r.waitSettled()

	t.Log("one dead peer leaves the node ready, and two do not")
	r.survivesAPeer()
	r.waitStatus("a minor fault", func(s status.Status) bool {
		return s.Ready && strings.Contains(fmt.Sprint(s.Faults), "peer 198.18.32.1")
	})
	r.peers[1].Sh("ip address flush dev node")
	r.waitNotReady("BFD")
}

// waitSettled waits until both peers are in use again.
func (r *localOVNRun) waitSettled() {
	r.t.Helper()
	r.waitPaths(2, r.vm.IPv4, r.fip.Addr)
	r.waitSessions("up", "up")
	r.agent.WaitReady()
	r.Client.WaitPing(r.vm.IPv4)
	r.usesBothPeers()
}
