//go:build lab && full

package evpn

import (
	"net/netip"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestGuestTheHostIsClosedToProviderNetworks(t *testing.T) {
	f := newFabric(t)
	red := f.addSite("red", 123, f.red)
	gateways := red.network.Gateways()
	service := f.expectClosedWithAnySettings(lab.DriverNB, vrfMethod, red.vm, gateways)
	f.step("the node reaches a VM from the gateway's address", func() { f.expectNodeReaches(f.red, red.vm, gateways) })
	f.step("the operator's address is open", func() { f.expectOperatorAddress(red.vm) })

	f.step("an agent without its database keeps the filter, and mends it", func() {
		f.agent.Stop()
		f.NB.Stop()
		before := f.ruleset()
		f.agent = f.node.StartAgent(lab.AgentSpec{Config: lab.NoTimers + vrfMethod, NoWait: true})
		f.agent.WaitLog("no connection to the database")
		f.Until("a pass", func() bool { return f.status().Passes > 0 })
		if now := f.ruleset(); now != before {
			t.Errorf("the rule set was\n%s\nand is\n%s", before, now)
		}
		f.node.Run("nft", "flush", "ruleset")
		f.waitText("the rule set", f.ruleset, []string{filterTable})
		service.expectClosed(red.vm, f.red, gateways)
		red.vm.WaitPing(gateways...)
		f.NB.Start()
		f.agent.WaitReady()
	})
	f.step("a filter that cannot be written holds back what is new", func() {
		f.agent.Pause()
		// Only the process that has made a table with this flag may change it.
		script := "flush ruleset; add " + filterTable + " { flags owner; }"
		owner := f.node.Start("sh", "-c", "(echo '"+script+"'; sleep 600) | nft -i")
		f.waitText("the rule set", f.ruleset, []string{"flags owner"})
		f.agent.Resume()
		f.waitFault("VRF filter")
		late := red.network.VM("late", f.node)
		f.waitText("the explanation", func() string {
			out, _ := f.node.Try("ovn-bgp-agent", "explain", late.IPv4.String()) // It fails for an address that is held.
			return out
		}, []string{"VRF filter"})
		f.waitWithdrawn(f.red, late.Addrs()...)
		f.exchange(f.red, red.vm)
		owner.Kill()
		f.waitRoutes(f.red, late.Addrs()...)
		f.agent.WaitReady()
	})
	f.step("a rollback removes the filter, and plan shows its return", func() {
		f.agent.Stop()
		f.agent.Ctl("cleanup", "--for-rollback", "--config-file", lab.AgentConfig)
		f.waitText("the rule set", f.ruleset, nil, filterTable)
		plan := func() string { return f.agent.Ctl("plan", "--config-file", lab.AgentConfig) }
		f.waitText("the plan", plan, []string{filterTable, "close the host to vrf-1001"})
		f.waitText("the rule set", f.ruleset, nil, filterTable)
		f.start(lab.DriverNB, vrfMethod)
		f.waitText("the plan", plan, []string{"would make 0 changes"})
	})
	f.step("another mode removes the filter", func() {
		f.agent.Stop()
		f.agent = f.node.StartAgent(lab.AgentSpec{Config: lab.NoTimers + "dataplane = ovs\n", NoWait: true})
		f.waitText("the rule set", f.ruleset, nil, filterTable)
	})
}

func TestGuestTheHostIsClosedToTenantNetworks(t *testing.T) {
	f := newFabric(t)
	vm := f.addRouter("red", f.ProviderNetwork(lab.NetworkSpec{Name: "flat", Subnets: providerSubnets}), tenantSubnets, f.red)
	f.expectClosedWithAnySettings(evpnDriver, "", vm, nil)
	f.step("the operator's address is open", func() { f.expectOperatorAddress(vm) })
	f.step("an address that the node takes is refused", func() { f.expectRefusal(f.red, vm) })

	f.step("the filter goes with the last VNI, and with a cleanup", func() {
		f.annotateRouter("red", "vni", "", "as", "")
		f.waitText("the rule set", f.ruleset, nil, filterTable)
		f.annotateRouter("red", "vni", "1001", "as", "64999")
		f.waitRoutes(f.red, vm.Addrs()...)
		f.waitText("the rule set", f.ruleset, []string{filterTable})
		f.agent.Stop()
		f.agent.Ctl("cleanup", "--config-file", lab.AgentConfig)
		f.waitText("the rule set", f.ruleset, nil, filterTable)
	})
}

// expectClosedWithAnySettings leaves the agent running with the given configuration, and
// the node's sockets accepting packets from VRFs.
func (f *fabric) expectClosedWithAnySettings(driver, config string, vm *lab.VM, inVRF []netip.Addr) *service {
	f.t.Helper()
	service := f.startService()
	for _, cache := range []string{"true", "false"} {
		f.start(driver, config+"fastpath_flow_cache = "+cache+"\n")
		f.exchange(f.red, vm)
		if cache == "true" {
			f.expectCached(f.red, vm.Addrs()...)
		}
		for _, accept := range []string{"0", "1"} {
			f.step("the host is closed with flow cache "+cache+" and l3mdev_accept "+accept, func() {
				f.acceptFromVRFs(accept)
				service.expectClosed(vm, f.red, inVRF)
			})
		}
	}
	return service
}

// expectOperatorAddress puts a device with addresses into the VRF, and takes it out again.
func (f *fabric) expectOperatorAddress(vm *lab.VM) {
	f.t.Helper()
	addrs := []netip.Addr{netip.MustParseAddr("198.51.100.53"), netip.MustParseAddr("2001:db8:53::53")}
	cidrs := []string{addrs[0].String() + "/32", addrs[1].String() + "/128"}
	f.node.Sh("ip link add operator up master %s type dummy", f.red.vni.VRF())
	f.node.AddAddress("operator", cidrs...)
	f.routeToNode(f.red, addrs)
	for _, from := range []*lab.Host{vm.Host, f.red.client} {
		from.WaitPing(addrs...)
		for _, addr := range addrs {
			from.Transfer(addr, 1000)
		}
	}
	f.expectNodeReaches(f.red, vm, addrs)

	// Outside the VRF, they are addresses of the host.
	f.node.Sh("ip link set operator nomaster; ip address flush dev operator")
	f.node.AddAddress("operator", cidrs...)
	f.waitText("the rule set", f.ruleset, nil, addrs[0].String(), addrs[1].String())
	for _, addr := range addrs {
		f.expectNoPong(vm.Host, addr)
		f.expectNoAnswer(f.red.client, netip.AddrPortFrom(addr, lab.EchoPort))
	}
	f.node.Sh("ip link del operator")
}
