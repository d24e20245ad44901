//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

// expectNewFirewallRuleActs adds a rule that drops a VM's packets, and waits until it does.
func (s *site) expectNewFirewallRuleActs(vm *lab.VM) {
	s.t.Helper()
	s.node.Sh(`nft 'table inet operator { chain forward { type filter hook forward priority 0; ip daddr %s drop; }; }'`, vm.IPv4)
	s.Until("the new rule drops the packets", func() bool { return s.Client.TryPing(vm.IPv4) != nil })
	s.node.Sh("nft delete table inet operator")
}

// With the default lease, the rule acts long before the lab's patience ends.
func TestRestartThatOutlastsTheLeaseLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	blocked := s.public.VM("blocked", s.node)
	s.start(lab.AgentSpec{})
	s.waitRoutes(blocked.IPv4)
	s.Client.WaitPing(blocked.IPv4)
	ping := func() { s.Client.Ping(blocked.IPv4, 3) }
	s.undisturbed(s.vm.Addrs(), func() {
		s.staysFast("the VM", ping)
		s.agent.Stop()
		s.expectNewFirewallRuleActs(blocked)
		s.agent.Start()
		s.staysFast("the VM", ping)
	})
}

func TestHangingPassKeepsTheLease(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{})
	s.begin(state.ModeEBPF, lab.AgentSpec{})
	s.undisturbed([]netip.Addr{s.vm.IPv4}, func() {
		hanging := s.tools.path("hanging")
		s.tools.replace("ovs-ofctl", fmt.Sprintf(`touch %s; while [ -e %[1]s ]; do sleep 0.1; done; exec ovs-ofctl "$@"`, hanging))
		s.node.OFCtl("add-flow", "br-ex", "cookie=999,priority=900,ip,in_port=99,actions=NORMAL")
		s.Until("the pass hangs", func() bool {
			_, err := os.Stat(hanging)
			return err == nil
		})
		before := s.node.Forwarded()
		// These pings take longer than the lease.
		s.Client.Run("ping", "-c", "9", "-i", "0.5", s.vm.IPv4.String())
		after := s.node.Forwarded()
		if after != before {
			t.Errorf("the kernel's forwarded packets went from %v to %v", before, after)
		}
		s.tools.restore("ovs-ofctl")
		s.tools.must(os.Remove(hanging))
		s.waitMode(state.ModeEBPF)
	})
}
