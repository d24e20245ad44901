//go:build lab && full

package e2e

import (
	"net/netip"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// A migration changes an address's carrier twice within moments, and zebra must follow.
func TestGuestMigrationsWithFRR(t *testing.T) {
	const plain = "graceful-shutdown" // Deployers have FRR put it on every route.
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}, {FRR: true}}})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes[:1]}, tenant)
	floating := tenant.VM("floating", s.node)
	addrs := append([]netip.Addr{router.FloatingIP(floating).Addr}, s.vm.Addrs()...)
	from, to := s.Nodes[0], s.Nodes[1]
	from.StartAgent(lab.AgentSpec{Config: lab.NoTimers + "announce_backup_paths = true"})
	to.StartAgent(lab.AgentSpec{Driver: lab.DriverSB, Config: lab.NoTimers})
	s.Leaf.WaitAttributes("default", from, plain, addrs...)

	for range 4 {
		log := s.Leaf.Watch()
		for _, vm := range []*lab.VM{s.vm, floating} {
			vm.BeginMigration(to)
			vm.Migrate(to)
		}
		s.Leaf.WaitAttributes("default", to, plain, addrs...)
		s.Leaf.WaitAttributes("default", from, "none", addrs...)
		s.Client.WaitPing(addrs...)
		if lost := log.WithdrawnBy(to); len(lost) > 0 {
			t.Errorf("the destination, %s, withdrew %v", to.Name, lost)
		}
		from, to = to, from
	}
}
