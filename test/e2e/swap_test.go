//go:build lab && full

package e2e

import (
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/compare"
	"ovn-bgp-agent/test/lab"
)

// addQdiscs adds what the fast path attaches to, which can cost a packet.
func (s *site) addQdiscs(devices ...string) {
	for _, device := range devices {
		s.node.Run("tc", "qdisc", "replace", "dev", device, "clsact")
	}
}

func TestSwapWithTheOriginalLosesNothing(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}})
			s.node.ForwardDespiteStandIns()
			s.addQdiscs(lab.Uplink, "br-ex")
			tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24"}})
			router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: []*lab.Node{s.node}, NoSNAT: true}, tenant)
			server, fip := tenant.VM("server", s.node), router.FloatingIP(tenant.VM("floating", s.node))
			leaving := s.public.VM("leaving", s.node)
			s.Sync()

			spec := lab.AgentSpec{Driver: driver, Config: tenantHosts, ForkHelpers: true}
			o := compare.StartOriginal(s.t, s.node, spec)
			o.WaitSync()
			steady := append(s.vm.Addrs(), server.IPv4, fip.Addr)
			s.undisturbed(steady, func() {
				o.Stop()
				s.start(spec)
				s.waitRules(bridgeRules)
				s.waitMode(state.ModeEBPF)
			})

			// Only the image is restored: this agent gets no chance to prepare for that.
			s.waitRoutes(leaving.Addrs()...)
			var streams []*lab.Stream
			for _, addr := range steady {
				streams = append(streams, s.Client.Stream(addr))
			}
			s.agent.Kill()
			// The Northbound driver of 4.0.0 aborts its clean-up if it has an address to withdraw.
			leavesMeanwhile := driver == lab.DriverSB || compare.OriginalVersion() != "4.0.0"
			if leavesMeanwhile {
				leaving.Delete()
			}
			o = compare.StartOriginal(s.t, s.node, spec)
			o.WaitSync()
			o.WaitIdle()
			if !leavesMeanwhile {
				leaving.Delete()
			}
			s.waitUnrouted(leaving.IPv4)
			if leavesMeanwhile {
				s.waitUnrouted(leaving.IPv6) // On an event, the Python agent may stop before the second address.
			}
			for _, stream := range streams {
				stream.ExpectNoLoss()
			}
			if strings.Contains(o.Log(), "Unexpected exception while running the sync") {
				t.Error("the sync of the Python agent has failed")
			}
			if rules := rulesAmong(kernelState(s.node)); len(minus(bridgeRules, rules)) != len(bridgeRules) {
				t.Errorf("the Python agent has left a rule for the whole bridge: %q", rules)
			}

			// It is in charge again, of what ours has wired too.
			late := s.public.VM("late", s.node)
			s.reachAt(s.node, late.IPv4)
			s.vm.Unplug()
			s.waitWithdrawn(s.vm.Addrs()...)
			s.waitUnrouted(s.vm.IPv4)
		})
	}
}

func TestPythonAgentTakesOverAfterARollback(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}, Daemons: lab.NorthdOnly})
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	routes := s.Leaf.Watch()
	s.agent.Stop()
	s.expectCommand(0, withConfig("cleanup", "--for-rollback"))
	handedOver := hostState(s.node)

	s.node.StartOriginal(lab.AgentSpec{})
	later := s.public.VM("later", s.node)
	s.waitRoutes(later.Addrs()...)
	routes.ExpectNone()
	if lost := minus(handedOver, hostState(s.node)); len(lost) > 0 {
		t.Errorf("the Python agent did not keep %q", lost)
	}
	s.expectCommand(0, withConfig("plan"), "announced 4")
	s.vm.Delete()
	s.waitWithdrawn(s.vm.Addrs()...)
	s.Until("the Python agent has removed the rule that was made for it", func() bool {
		return !strings.Contains(s.node.Run("ip", "rule"), s.vm.IPv4.String())
	})
}
