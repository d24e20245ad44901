//go:build lab

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// waitRules waits until the node has exactly the given policy rules, besides the system's.
func (s *site) waitRules(want []string) {
	s.t.Helper()
	s.Eventually("the policy rules", func() error {
		got := rulesAmong(kernelState(s.node))
		if surplus, missing := minus(got, want), minus(want, got); len(surplus)+len(missing) > 0 {
			return fmt.Errorf("surplus %q, missing %q", surplus, missing)
		}
		return nil
	})
}

func rulesAmong(state []string) (rules []string) {
	for _, line := range state {
		if strings.HasPrefix(line, "rule 32000:") {
			rules = append(rules, line)
		}
	}
	return rules
}

func (s *site) waitScope(scope state.RuleScope, mode state.Mode) {
	s.t.Helper()
	s.waitStatus(fmt.Sprint("rules by ", scope, " and the dataplane ", mode), func(st status.Status) bool {
		return st.Ready && st.Dataplane.RuleScope == scope && st.Dataplane.Mode == mode
	})
}

// waitUnrouted waits until addresses are withdrawn, and the node no longer sends their packets to br-ex.
func (s *site) waitUnrouted(addrs ...netip.Addr) {
	s.t.Helper()
	s.waitWithdrawn(addrs...)
	for _, addr := range addrs {
		s.Until(fmt.Sprint(addr, " to follow the main table"), func() bool {
			return strings.Contains(s.node.Run("ip", "route", "get", addr.String()), "dev "+lab.Uplink)
		})
	}
}

func TestAForeignRouteInABridgesTableDrawsNoTraffic(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.waitRules(bridgeRules)

	// Each of these would cut the client off, if it were in force.
	for _, route := range []string{
		"203.0.113.0/24 dev br-ex",
		"203.0.113.0/24 dev br-ex proto kernel",
		lab.ClientIPv6 + " dev br-ex proto bgp",
		"unreachable 128.0.0.0/1",
	} {
		s.node.Sh("ip route add %s table br-ex", route)
		s.waitRules(addressRules(s.vm.Port))
		s.waitScope(state.ScopeAddress, state.ModeEBPF)
		s.Client.WaitPing(s.vm.Addrs()...)

		// The agent does not follow the removal of routes from BGP. One more route makes it look again.
		s.node.Sh("ip route del %s table br-ex; ip route add 192.0.2.99 dev br-ex table br-ex", route)
		s.waitRules(bridgeRules)
		s.waitScope(state.ScopeBridge, state.ModeEBPF)
	}
}

// The Python agent leaves routes behind whose rules it has removed.
func TestLeftoverRoutesGoBeforeTheBridgesRuleComes(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.node.Sh(`
		mkdir -p /etc/iproute2; echo '200 br-ex' > /etc/iproute2/rt_tables
		ip link set br-ex up
		ip route add 192.0.2.99 dev br-ex table 200
		ip route add 2001:db8:100::99 dev br-ex table 200`)
	s.node.WriteAgentConfig(lab.AgentSpec{})
	out, err := s.node.Try(withConfig("ovn-bgp-agent", "plan")...)
	if err != nil {
		t.Fatal(err)
	}
	plan := strings.Join(strings.Fields(out), " ")
	for route, rule := range map[string]string{"192.0.2.99/32": "ipv4", "2001:db8:100::99/128": "ipv6"} {
		before, after, found := strings.Cut(plan, "add rule "+rule)
		if removal := "remove route " + route; !found || !strings.Contains(before, removal) || strings.Contains(after, removal) {
			t.Errorf("the route to %s must go once, before the rule comes:\n%s", route, out)
		}
	}
}
