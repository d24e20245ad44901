//go:build lab && full

package neutron_test

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

const tenants = "expose_tenant_networks = true\n"

// site has a router between two networks, and an agent on each node.
type site struct {
	*neutron.Cloud
	lab             *lab.Lab
	public, private *neutron.Network
	router          *neutron.Router
	agents          map[*lab.Node]*lab.Agent
}

func newSite(t *testing.T, nodes int, spec lab.AgentSpec) *site {
	s := &site{lab: lab.New(t), agents: map[*lab.Node]*lab.Agent{}}
	s.Cloud = neutron.Start(t, s.lab, lab.CloudSpec{Nodes: make([]lab.NodeSpec, nodes)})
	s.public = s.ProviderNetwork("public", neutron.Segment{Physnet: "public", Subnets: []string{"192.0.2.0/24", "2001:db8:100::/64"}})
	s.private = s.TenantNetwork("private", "198.19.0.0/24", "3fff:1::/64")
	s.router = s.Router("router", s.public, s.private)
	for _, node := range s.Nodes {
		s.agents[node] = node.StartAgent(spec)
	}
	return s
}

func TestRoutesTurnWhenAMigratingVMResumes(t *testing.T) {
	for driver, backup := range map[string]bool{lab.DriverNB: false, lab.DriverSB: true} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 2, lab.AgentSpec{Driver: driver, Config: fmt.Sprint(tenants, "announce_backup_paths = ", backup)})
			from, to := s.Nodes[0], s.Nodes[1]
			vm := s.public.Server("provider", from)
			expect := func(source, destination string) {
				t.Helper()
				s.Leaf.WaitAttributes("default", from, source, vm.Addrs...)
				s.Leaf.WaitAttributes("default", to, destination, vm.Addrs...)
				s.Client.WaitPing(vm.Addrs...)
			}
			expect("", "none")

			stream := s.Client.Stream(vm.Addrs[0])
			vm.BeginMigration(to)
			for _, addr := range vm.Addrs {
				s.lab.Until("the destination to be wired", func() bool {
					return to.Sh("ip -4 route list table all %[1]v 2>/dev/null || ip -6 route list table all %[1]v", addr) != ""
				})
			}
			expect("", map[bool]string{false: "none", true: lab.Lowered}[backup])
			stream.ExpectNoLoss()

			vm.Resume(to)
			expect(lab.Lowered, "")
			log := s.Leaf.Watch()
			vm.MoveBinding(from)
			expect("none", "")
			if lost := log.WithdrawnBy(to); len(lost) > 0 {
				t.Errorf("the destination withdrew %v when the binding moved", lost)
			}

			// The gateway node announces this one's own addresses throughout.
			tenant := s.private.Server("tenant", from)
			fip := s.public.FloatingIP(tenant.Port)
			s.Client.WaitPing(append(tenant.Addrs, fip.Addr)...)
			log = s.Leaf.Watch()
			tenant.BeginMigration(to)
			s.Leaf.WaitRoute(fip.Addr, from)
			tenant.FinishMigration(to)
			neutron.Judge{Cloud: s.Cloud, Tenants: true}.Wait("after the migrations", at(to, fip.Addr), at(to, vm.Addrs...), at(from, tenant.Addrs...))
			if got, want := fmt.Sprint(log.WithdrawnBy(from), log.WithdrawnBy(to)), fmt.Sprintf("[%v/32] []", fip.Addr); got != want {
				t.Errorf("the two nodes withdrew %s, want %s", got, want)
			}
		})
	}
}
