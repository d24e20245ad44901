//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// waitPath waits until the leaf describes its routes to a prefix with all the words.
func (s *site) waitPath(prefix netip.Prefix, words ...string) {
	s.t.Helper()
	family := "ipv6"
	if prefix.Addr().Is4() {
		family = "ipv4"
	}
	s.Eventually(fmt.Sprintf("the route to %v to have %q", prefix, words), func() error {
		if shown := s.Leaf.FRR.Vtysh(fmt.Sprintf("show bgp %s unicast %v", family, prefix)); !containsAll(shown, words) {
			return fmt.Errorf("the leaf shows:\n%s", shown)
		}
		return nil
	})
}

func testStretchedAttributes(t *testing.T, node lab.NodeSpec) {
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly, Nodes: []lab.NodeSpec{node}})
	first := s.TenantNetwork(lab.NetworkSpec{Name: "first", Subnets: []string{"198.51.100.0/24", "2001:db8:200::/64"}})
	second := s.TenantNetwork(lab.NetworkSpec{Name: secondTenantID, Subnets: []string{"198.19.0.0/24"}})
	s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes, NoSNAT: true}, first, second)
	s.Leaf.AddAddress(s.node.LeafDevice, "192.0.2.254/24")
	s.Leaf.AddAddress(s.node.LeafDevice, "2001:db8:100::fffe/64")
	if node.FRR {
		s.node.FRR.Vtysh("configure", fmt.Sprint("router bgp ", lab.NodeAS), "no bgp graceful-shutdown")
		s.exportPrefixes(s.public.Subnets...)
		s.exportPrefixes(first.Subnets...)
		s.exportPrefixes(second.Subnets...)
	}
	spec := lab.AgentSpec{Driver: lab.DriverStretched, Config: routeRules}
	s.start(spec)
	for _, subnet := range first.Subnets {
		s.waitPath(subnet, "Community: 64999:4 no-peer")
	}
	s.waitPath(second.Subnets[0], "Community: 64999:4 64999:5 no-peer", "metric 50")

	spec.Config = strings.Replace(routeRules, "64999:4", "64999:6", 1)
	routes := s.Leaf.Watch()
	s.reloadWith(spec)
	for _, subnet := range first.Subnets {
		s.waitPath(subnet, "Community: 64999:6 no-peer")
	}
	routes.ExpectNone()
}

func TestStretchedAttributes(t *testing.T) {
	t.Parallel()
	testStretchedAttributes(t, lab.NodeSpec{})
}

func TestGuestStretchedAttributesThroughFRR(t *testing.T) {
	testStretchedAttributes(t, lab.NodeSpec{FRR: true})
}

func TestGuestLocalOVNAttributes(t *testing.T) {
	r := startLocalOVNRun(t)
	r.reload(r.agentSpec().Config + routeRules)
	r.waitPath(netip.PrefixFrom(r.fip.Addr, 32), "Large Community: 64999:1:2")
	r.waitPath(netip.PrefixFrom(r.router.Gateway.IPv4, 32), "Community: 64999:3")
	r.waitPaths(2, r.vm.IPv4, r.fip.Addr)
	r.Client.WaitPing(r.vm.IPv4, r.fip.Addr)
}
