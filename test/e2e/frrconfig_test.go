//go:build lab && full

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// leakLines is what the agent adds to FRR's configuration.
func leakLines(routerID string, sources ...string) []string {
	out := lines("frr router bgp 64999 vrf bgp-vrf\nfrr router bgp 64999 vrf bgp-vrf / bgp router-id %s", routerID)
	for _, family := range []string{"ipv4", "ipv6"} {
		out = append(out, lines(`
			frr router bgp 64999 / address-family %[1]s unicast / import vrf bgp-vrf
			frr router bgp 64999 vrf bgp-vrf / address-family %[1]s unicast`, family)...)
		for _, source := range sources {
			out = append(out, fmt.Sprintf("frr router bgp 64999 vrf bgp-vrf / address-family %s unicast / redistribute %s", family, source))
		}
	}
	return out
}

func TestLeakIsKeptInFRR(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: []lab.NodeSpec{{FRR: true}}})
	frr, operators, saved := s.node.FRR, frrState(s.node), s.node.ReadFile("/etc/frr/frr.conf")
	waitAdded := func(what string, want []string) {
		t.Helper()
		want = slices.Concat(operators, want)
		s.Eventually(what, func() error {
			got := frrState(s.node)
			if surplus, missing := minus(got, want), minus(want, got); len(surplus)+len(missing) > 0 {
				return fmt.Errorf("surplus %q, missing %q", surplus, missing)
			}
			return nil
		})
	}

	s.start(lab.AgentSpec{Config: "bgp_AS = 64899\n", NoWait: true})
	s.waitNotReady("bgp_AS is 64899", "AS 64999")
	waitAdded("nothing is added for the wrong AS", nil)
	s.reload("")
	waitAdded("the leak has FRR's own router ID", leakLines(s.node.IPv4.String(), "connected"))
	s.agent.WaitReady()

	// A dead bgpd leaves its socket behind. A new one knows only frr.conf.
	frr.BGPd.Kill()
	s.waitNotReady("FRR")
	frr.Start()
	waitAdded("the leak is back", leakLines(s.node.IPv4.String(), "connected"))
	s.waitRoutes(s.vm.Addrs()...)

	s.reload(tenantSubnets + "bgp_router_id = 198.18.0.99\n")
	want := leakLines("198.18.0.99", "connected", "kernel")
	waitAdded("subnets and the router ID are added", want)

	// Repeating a redistribution would undo what the operator has added to it.
	frr.Vtysh("configure", "router bgp 64999 vrf bgp-vrf", "address-family ipv4 unicast", "redistribute connected metric 7", "no redistribute kernel")
	want[slices.Index(want, "frr router bgp 64999 vrf bgp-vrf / address-family ipv4 unicast / redistribute connected")] += " metric 7"
	s.agent.Restart()
	waitAdded("only what is missing is added", want)

	if got := s.node.ReadFile("/etc/frr/frr.conf"); got != saved {
		t.Errorf("frr.conf has changed to:\n%s", got)
	}
}
