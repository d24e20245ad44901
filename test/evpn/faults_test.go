//go:build lab && full

package evpn

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestGuestFaultsInAVRF(t *testing.T) {
	f := newFabric(t)
	red := f.addSite("red", 0, f.red)
	spare := red.network.VM("spare", f.node)
	f.start(lab.DriverNB, vrfMethod+"ovsdb_connection_timeout = 20\n")
	f.exchange(f.red, red.vm)
	f.exchange(f.red, red.tenant)
	f.waitRoutes(f.red, spare.Addrs()...)
	healthy := f.host()
	notReady := func() string { return fmt.Sprint(f.status().NotReady) }
	waitRecovered := func() {
		f.waitRoutes(f.red, spare.Addrs()...)
		f.agent.WaitReady()
		f.waitText("the node", f.host, []string{healthy})
	}

	// endures runs a fault under traffic. It must leave the spare VM withdrawn.
	endures := func(name string, fault func()) {
		f.step(name, func() {
			routes := f.Leaf.Watch()
			streams := []*lab.Stream{f.red.client.Stream(red.vm.IPv4), f.red.client.Stream(red.vm.IPv6), f.red.client.Stream(red.tenant.IPv4)}
			fault()
			f.waitWithdrawn(f.red, spare.Addrs()...)
			spare.Plug()
			waitRecovered()
			for _, stream := range streams {
				stream.ExpectNoLoss()
			}
			for _, p := range routes.Withdrawn() {
				if p.Addr() != spare.IPv4 && p.Addr() != spare.IPv6 {
					t.Errorf("the healthy route to %v was withdrawn", p)
				}
			}
		})
	}
	server := f.NB.Servers[0]
	endures("the database is killed, and the agent restarts without it", func() {
		server.Kill()
		f.waitText("the reasons", notReady, []string{"not connected"})
		f.agent.Stop()
		f.agent = f.node.StartAgent(lab.AgentSpec{Config: lab.NoTimers + vrfMethod + "ovsdb_connection_timeout = 20\n", NoWait: true})
		f.agent.WaitLog("no connection to the database")
		server.Start()
		spare.Unplug()
	})
	endures("the database is frozen", func() {
		server.Pause()
		f.waitText("the reasons", notReady, []string{"not connected"})
		server.Resume()
		spare.Unplug()
	})
	endures("the agent is killed, and misses a change", func() {
		f.agent.Kill()
		spare.Unplug()
		f.agent.Start()
	})
	endures("the local database restarts", func() {
		f.node.OVSDB.Servers[0].Restart()
		spare.Unplug()
	})

	for _, drift := range []string{"ip route flush table 1001 scope link", "ip link set vxlan-1001 down", "ip link del br-1001", "ovs-ofctl del-flows br-ex cookie=999/-1"} {
		f.step(drift, func() {
			f.node.Sh("%s", drift)
			f.waitExchange(f.red, red.vm)
			f.agent.WaitReady()
		})
	}
}
