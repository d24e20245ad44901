//go:build lab

package e2e

import (
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestTakesOverFromEachReleaseUnderTraffic(t *testing.T) {
	t.Parallel()
	for _, release := range lab.Releases() {
		t.Run(string(release), func(t *testing.T) {
			onBothDrivers(t, lab.CloudSpec{}, func(s *site, driver string) { s.upgrade(release, driver) })
		})
	}
}

// upgrade has a release wire every kind of address, and this tree take over
// with the same configuration file.
func (s *site) upgrade(release lab.Release, driver string) {
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24", "3fff:1::/64"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.vm.Network, Gateways: s.Nodes, NoSNAT: true}, tenant)
	server, fip := tenant.VM("server", s.node), router.FloatingIP(tenant.VM("floating", s.node))
	addrs := append(s.vm.Addrs(), server.IPv4, server.IPv6, fip.Addr)
	s.Sync()

	spec := lab.AgentSpec{Driver: driver, Config: exposeTenants, Release: release}
	s.start(spec)
	s.waitRoutes(addrs...)
	released := s.waitMode(state.ModeEBPF)
	if released.Version != string(release) {
		s.t.Fatalf("version %s runs, want %s", released.Version, release)
	}
	wired := hostState(s.node)

	s.undisturbed(addrs, func() {
		s.agent.Stop()
		spec.Release = lab.ThisTree
		s.start(spec)
	})
	if st := s.waitMode(state.ModeEBPF); st.Version == released.Version || st.Writes != 1 {
		s.t.Errorf("version %s took over from %s with %d writes", st.Version, released.Version, st.Writes)
	}
	s.waitHost("the release's wiring stays, and gets the barrier", wired, []string{"barrier br-ex"})

	// What the release has wired is now this agent's to remove.
	s.vm.Unplug()
	s.waitWithdrawn(s.vm.Addrs()...)
	s.Until("the VM's wiring to go", func() bool { return len(minus(wired, hostState(s.node))) >= 2*len(s.vm.Addrs()) })
}
