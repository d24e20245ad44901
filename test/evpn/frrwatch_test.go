//go:build lab && full

package evpn

import (
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestGuestVNIsOutlastReloadsAndRestartsOfFRR(t *testing.T) {
	f := newFabric(t)
	frr := f.node.FRR
	frr.AddToFile("%s", lab.GracefulRestart)
	frr.Stop()
	frr.Start()
	red := f.addSite("red", 0, f.red)
	f.start(lab.DriverNB, vrfMethod)
	f.waitRoutes(f.red, red.vm.Addrs()...)

	running := func() string { return frr.Vtysh("show running-config") }
	notReady := func() string { return fmt.Sprint(f.status().NotReady) }
	atLeaf := func() string { return f.Leaf.FRR.Vtysh("show bgp l2vpn evpn route type prefix json") }
	waitRestored := func() {
		f.waitText("FRR", running, []string{" vni 1001", "vrf vrf-1001", "description ovn-bgp-agent", "no ipv6 nd suppress-ra"})
		f.agent.WaitReady()
		f.waitText("the leaf's routes", atLeaf, []string{red.vm.IPv4.String(), red.vm.IPv6.String()}, `"stale"`)
		f.waitRoutes(f.red, red.vm.Addrs()...)
	}

	f.step("a reload is not disturbed, and is repaired", func() {
		const filter = "ip prefix-list mine seq 5 permit 203.0.113.0/24"
		frr.AddToFile("%s", filter)
		log, err := frr.Reload()
		// The script of FRR 10.3 fails to remove the lines of any interface that exists, whoever added them.
		failures := strings.Count(log, "Failed to execute") - strings.Count(log, "Failed to execute no interface")
		if failures > 0 || !strings.Contains(log, `Executed "no router bgp 64999 vrf vrf-1001"`) {
			t.Errorf("frr-reload.py ended with %v, and logged:\n%s", err, log)
		}
		waitRestored()
		f.waitText("FRR", running, []string{filter})
	})
	f.step("a line that is removed by hand comes back", func() {
		frr.Vtysh("configure", "vrf vrf-1001", "no vni 1001")
		waitRestored()
	})
	// A leaf with FRR 10.3 keeps no EVPN route while a peer restarts, but others do.
	f.step("a restarted bgpd sends the routes before its end-of-RIB", func() {
		f.Leaf.Watch() // It has bgpd log what it receives.
		before := f.Leaf.FRR.BGPd.Log()
		frr.RestartGracefully(frr.BGPd)
		waitRestored()
		const endOfRIB = "End-of-RIB for L2VPN EVPN"
		since := func() string { return strings.TrimPrefix(f.Leaf.FRR.BGPd.Log(), before) }
		f.waitText("the leaf's log", since, []string{endOfRIB})
		early, _, _ := strings.Cut(since(), endOfRIB)
		for _, addr := range red.vm.Addrs() {
			if !strings.Contains(early, fmt.Sprintf("[%v]", addr)) {
				t.Errorf("%v came after the end-of-RIB:\n%s", addr, since())
			}
		}
	})
	f.step("restarts of the other daemons are repaired", func() {
		for i, daemons := range [][]*lab.Process{{frr.Mgmtd}, {frr.Zebra}, frr.Daemons()} {
			t.Log(daemons)
			frr.RestartGracefully(daemons...)
			waitRestored()
			f.waitRoutes(f.red, red.network.VM(fmt.Sprint("later", i), f.node).Addrs()...)
			f.waitExchange(f.red, red.vm)
		}
	})
	f.step("a prefix inside an aggregate is advertised, if the aggregate is", func() {
		frr.Vtysh("configure", "router bgp 64999 vrf vrf-1001",
			"address-family ipv4 unicast", "aggregate-address 192.0.2.0/25 summary-only", "exit-address-family",
			"address-family ipv6 unicast", "aggregate-address 2001:db8:100::/48 summary-only")
		f.waitWithdrawn(f.red, red.vm.Addrs()...)
		f.waitText("the leaf's VNI", func() string { return f.imported(f.red) }, []string{"192.0.2.0/25", "2001:db8:100::/48"})
		f.agent.Restart() // The new agent has never seen the prefixes leave by themselves.
		f.agent.WaitReady()
		f.agent.Ctl("explain", red.vm.IPv6.String())

		frr.Vtysh("configure", "route-map nothing deny 1", "exit", "router bgp 64999", "address-family l2vpn evpn",
			fmt.Sprintf("neighbor %v route-map nothing out", f.node.LeafIPv4))
		f.waitText("the reasons not to be ready", notReady, []string{"check the export filter"})
	})
}
