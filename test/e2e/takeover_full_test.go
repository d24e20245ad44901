//go:build lab && full && takeover

package e2e

import (
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestGuestTakeoverFromEachReleaseOnAVLANWithFRR(t *testing.T) {
	tagged := lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.51.100.0/24", "2001:db8:200::/64"}}
	for _, release := range lab.Releases() {
		t.Run(string(release), func(t *testing.T) {
			s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}})
			s.vm = s.ProviderNetwork(tagged).VM("tagged", s.node)
			s.upgrade(release, lab.DriverNB)
		})
	}
}

func TestTakeoverWithoutTheDatabaseEndsALongLease(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	blocked := s.public.VM("blocked", s.node)
	s.start(lab.AgentSpec{Release: lab.LastRelease, Config: "fastpath_lease = 3600\n"})
	s.waitRoutes(blocked.IPv4)
	s.Client.WaitPing(blocked.IPv4)
	ping := func() { s.Client.Ping(blocked.IPv4, 3) }
	s.undisturbed(s.vm.Addrs(), func() {
		s.agent.Stop()
		s.NB.Stop()
		s.staysFast("the VM", ping)
		s.start(lab.AgentSpec{NoWait: true})
		s.expectNewFirewallRuleActs(blocked)
		s.NB.Start()
		s.waitMode(state.ModeEBPF)
		s.staysFast("the VM", ping)
	})
}
