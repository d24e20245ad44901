//go:build lab

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const secondTenantID = "0b7e3a52-6f1c-4d89-a2b4-5c8e9d0f1a23"

const routeRules = `
[routes:tenants]
kinds = tenant
communities = no-peer, 64999:4
[routes:floating]
kinds = floating
large_communities = 64999:1:2
[routes:gateways]
kinds = gateway
communities = 64999:3
[routes:second]
networks = ` + secondTenantID + `
communities = 64999:5
med = 50
`

// taggedSite has an address of each kind.
type taggedSite struct {
	*site
	spec lab.AgentSpec
	// kinds has the addresses by the attributes that routeRules gives them.
	kinds map[string][]netip.Addr
	all   []netip.Addr
}

func newTaggedSite(t *testing.T, node lab.NodeSpec, driver string) *taggedSite {
	s := &taggedSite{site: newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{node}}), spec: lab.AgentSpec{Driver: driver}}
	first := s.TenantNetwork(lab.NetworkSpec{Name: "first", Subnets: []string{"198.51.100.0/24", "2001:db8:200::/64"}})
	second := s.TenantNetwork(lab.NetworkSpec{Name: secondTenantID, Subnets: []string{"198.19.0.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes, NoSNAT: true}, first, second)
	s.kinds = map[string][]netip.Addr{
		"":                               s.vm.Addrs(),
		"64999:3":                        router.Gateway.Addrs(),
		"64999:4 no-peer":                first.VM("first-vm", s.node).Addrs(),
		"64999:4 64999:5 no-peer med 50": second.VM("second-vm", s.node).Addrs(),
	}
	s.kinds["64999:1:2"] = []netip.Addr{router.FloatingIP(first.VM("floating", s.node)).Addr}
	for _, addrs := range s.kinds {
		s.all = append(s.all, addrs...)
	}
	if node.FRR { // Like some deployers, the lab has FRR lower all routes for good.
		s.node.FRR.Vtysh("configure", fmt.Sprint("router bgp ", lab.NodeAS), "no bgp graceful-shutdown")
	}
	s.spec.Config = exposeTenants
	s.start(s.spec)
	return s
}

func (s *taggedSite) reload(rules string) {
	s.spec.Config = exposeTenants + rules
	s.reloadWith(s.spec)
}

func (s *taggedSite) waitAttributes(want string, addrs ...netip.Addr) {
	s.t.Helper()
	s.Leaf.WaitAttributes("default", s.node, want, addrs...)
}

func (s *taggedSite) waitTagged() {
	s.t.Helper()
	for want, addrs := range s.kinds {
		s.waitAttributes(want, addrs...)
	}
}

// retag gives the routes attributes and takes them away, and drains the node with and without.
func (s *taggedSite) retag() {
	const richest = "64999:4 64999:5 no-peer med 50"
	probed := []netip.Addr{s.vm.IPv4, s.kinds["64999:4 no-peer"][1]}
	lowered, loweredRichest := lab.Lowered, "64999:4 64999:5 graceful-shutdown no-peer med 1000050"
	if s.node.FRR != nil { // Its own graceful shutdown leaves the MED alone.
		lowered, loweredRichest = "graceful-shutdown", strings.Replace(loweredRichest, "1000050", "50", 1)
	}
	tag := func() {
		s.reload(routeRules)
		s.waitTagged()
	}
	s.undisturbed(probed, func() {
		s.beginDrain()
		s.waitAttributes(lowered, s.all...)
		s.expectCommand(1, []string{"status"}, "NOT READY", "drain")
		s.agent.Ctl("undrain")
		s.waitAttributes("", s.all...)
		if s.node.FRR == nil { // A slow FRR may withdraw them for a moment.
			tag()
		}
	})
	tag()
	s.undisturbed(probed, func() {
		s.agent.Kill()
		s.agent.Start()
		if st := s.waitStatus("convergence", func(st status.Status) bool { return st.Converged }); s.node.FRR != nil && st.Writes > 0 {
			s.t.Errorf("the restart made %d writes", st.Writes)
		}
		s.waitTagged()

		s.reload(strings.Replace(routeRules, "64999:1:2", "64999:1:3", 1))
		s.waitAttributes("64999:1:3", s.kinds["64999:1:2"]...)
		s.reload("")
		s.waitAttributes("", s.all...)
	})
	tag()
	s.undisturbed(probed, func() {
		s.beginDrain()
		s.waitAttributes(loweredRichest, s.kinds[richest]...)
	})
	s.expectCommand(0, []string{"drain", "--force", "--wait=0"}, "The node is drained", "floating-ip 1", `"r" only --gateways moves it`)
	s.waitWithdrawn(s.all...)
	s.agent.Ctl("undrain")
	s.waitTagged()
}

// beginDrain leaves the routes' preference lowered until the next command.
func (s *taggedSite) beginDrain() { s.node.Start("ovn-bgp-agent", "drain", "--force", "--wait=1h") }

func TestAttributesByKindAndNetwork(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			newTaggedSite(t, lab.NodeSpec{}, driver).retag()
		})
	}
}
