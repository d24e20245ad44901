//go:build lab && full

package e2e

import (
	"strings"
	"testing"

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
			s.Sync()

			spec := lab.AgentSpec{Driver: driver, Config: tenantHosts, ForkHelpers: true}
			o := compare.StartOriginal(s.t, s.node, spec)
			o.WaitSync()
			s.undisturbed(append(s.vm.Addrs(), server.IPv4, fip.Addr), func() {
				o.Stop()
				s.start(spec)
				s.agent.Stop()
				s.agent.Ctl("cleanup", "--for-rollback", "--config-file", lab.AgentConfig)
				o = compare.StartOriginal(s.t, s.node, spec)
				o.WaitSync()
				o.WaitIdle()
			})

			// It is in charge again, of what ours has wired too.
			late := s.public.VM("late", s.node)
			s.reachAt(s.node, late.IPv4)
			s.vm.Unplug()
			s.waitWithdrawn(s.vm.Addrs()...)
		})
	}
}

func TestPythonAgentTakesOverAfterARollback(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}, Daemons: lab.NorthdOnly})
	s.start(lab.AgentSpec{Config: "rule_scope = bridge\n"})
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
