//go:build lab && takeover

// These tests start a released agent, which is built from the history in git.
// "make test-takeover" selects them by the word Takeover in their names.

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestTakeoverFromEachReleaseUnderTraffic(t *testing.T) {
	t.Parallel()
	for _, release := range lab.Releases() {
		t.Run(string(release), func(t *testing.T) {
			onBothDrivers(t, lab.CloudSpec{}, func(s *site, driver string) { s.upgrade(release, driver) })
		})
	}
}

func TestTakeoverOfLearnedRoutesAndSessions(t *testing.T) {
	t.Parallel()
	for _, release := range lab.Releases() {
		t.Run(string(release), func(t *testing.T) {
			f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, release: release})
			f.waitConverged()
			f.lossless(func() {
				f.speaker.Stop()
				f.speaker = f.node.Start(withConfig("ovn-bgp-agent")...)
			})

			// What the release has learned is now this agent's to remove.
			f.second.offer(noRoutes)
			f.waitDefaults(lab.Uplink)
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
	// The only writes are the barrier, the responder and the exchange of the rules.
	oldRules := rulesAmong(wired)
	writes := uint64(2 + len(oldRules) + len(bridgeRules))
	if st := s.waitMode(state.ModeEBPF); st.Version == released.Version || st.Writes != writes {
		s.t.Errorf("version %s took over from %s with %d writes", st.Version, released.Version, st.Writes)
	}
	wired = minus(wired, oldRules)
	s.waitHost("the release's wiring stays, and gets the barrier", wired, bridgeRules, []string{"barrier br-ex"})

	// What the release has wired is now this agent's to remove.
	s.vm.Unplug()
	s.waitWithdrawn(s.vm.Addrs()...)
	s.Until("the VM's wiring to go", func() bool { return len(minus(wired, hostState(s.node))) >= len(s.vm.Addrs()) })
}

func TestTakeoverReplacesTheOldRuleOfABridge(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	spec := lab.AgentSpec{Config: "rule_scope = bridge\n"}
	release := lab.AgentSpec{Config: spec.Config, Release: lab.LastRelease}
	s.start(release)
	s.undisturbed(s.vm.Addrs(), func() {
		// The second time, the old rule stands behind the new one.
		for _, next := range []lab.AgentSpec{spec, release, spec} {
			s.agent.Stop()
			s.start(next)
			if next.Release == lab.ThisTree {
				s.waitRules(bridgeRules)
				s.waitMode(state.ModeEBPF)
			}
		}
	})
}

// The release does not know the rule for a bridge. It leaves that rule alone, and keeps its fast path down
// until "cleanup --for-rollback" has replaced it.
func TestTakeoverByTheLastRelease(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{}, func(s *site, driver string) {
		leaving := s.public.VM("leaving", s.node)
		spec := lab.AgentSpec{Driver: driver}
		s.start(spec)
		s.waitMode(state.ModeEBPF)
		s.waitRoutes(leaving.Addrs()...)
		spec.Release = lab.LastRelease
		s.undisturbed(s.vm.Addrs(), func() {
			s.agent.Kill()
			s.start(spec)
		})
		leaving.Unplug()
		s.waitUnrouted(leaving.Addrs()...)
		s.undisturbed(s.vm.Addrs(), func() {
			s.agent.Stop()
			s.expectCommand(0, withConfig("cleanup", "--for-rollback"))
			s.start(spec)
			s.waitMode(state.ModeEBPF)
			s.waitRules(addressRules(s.vm.Port))
		})
	})
}

func TestTakeoverRecoversANodeThatTheReleaseHasCutOff(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{}, func(s *site, driver string) {
		db, option, server, subnet := s.NB, "ovn_nb_connection", netip.MustParseAddr(lab.ClientIPv4), "203.0.113.0/25"
		if driver == lab.DriverSB {
			db, option, server, subnet = s.SB, "ovn_sb_connection", netip.MustParseAddr(lab.ClientIPv6), "2001:db8:ffff::/56"
		}
		// A relay beyond the leaf stands for the cloud's database.
		at := netip.AddrPortFrom(server, 6641).String()
		relay := s.Client.Start("ovsdb-server", "--unixctl=none", "-vsyslog:off",
			"--remote=ptcp:6641:"+strings.TrimSuffix(at, ":6641"), "relay:"+db.Name+":"+db.Servers[0].Socket)
		router := s.addRouter()
		spec := lab.AgentSpec{Driver: driver, Config: exposeTenants + fmt.Sprintf("[ovn]\n%s = tcp:%s\n", option, at)}
		spec.Release = lab.Format1 // Later releases refuse the subnet.
		s.start(spec)
		s.waitRoutes(s.vm.Addrs()...)
		s.addSubnets(router, "database", subnet)
		s.Until("the release to capture the database's address", func() bool {
			return strings.Contains(s.node.Run("ip", "route", "get", server.String()), "br-ex")
		})
		s.agent.Stop()
		relay.Stop()

		spec.Release, spec.NoWait = lab.ThisTree, true
		s.start(spec)
		s.Until("the way to the database", func() bool { return strings.Contains(s.node.Run("ip", "route", "get", server.String()), lab.Uplink) })
		relay.Start()
		s.waitRefused(refusals{subnet: "own-path"})
		s.waitRoutes(s.vm.Addrs()...)
		s.Client.WaitPing(s.vm.Addrs()...)
	})
}

// A package can be upgraded while the agent of the last release goes on running.
func TestDrainBeforeATakeoverDoesNotTrustTheRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.start(lab.AgentSpec{Release: lab.LastRelease})
	s.waitRoutes(s.vm.Addrs()...)
	s.expectCommand(1, drainWith(), "older version")
	s.expectCommand(1, drainWith("--dry-run", "--force"), "older version")
	s.expectCommand(0, []string{"status"}, "State ready")
	s.expectCommand(0, drainWith("--force"), "The node is drained")
	s.waitWithdrawn(s.vm.Addrs()...)
}

func TestGuestTakeoverNeverWithdrawsAVLANUnasked(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	tagged := func(name string, tag int, subnet string) *lab.VM {
		return s.ProviderNetwork(lab.NetworkSpec{Name: name, VLAN: tag, Subnets: []string{subnet}}).VM(name, s.node)
	}
	ours, theirs := tagged("ours", 100, "198.51.100.0/24"), tagged("theirs", 101, "198.19.7.0/24")
	const unset, line = "provider_vlans =\n", "provider_vlans = public:100:101"
	s.start(lab.AgentSpec{Config: unset, Release: lab.LastRelease})
	s.waitRoutes(theirs.IPv4)
	wired := hostState(s.node)

	s.undisturbed(ours.Addrs(), func() {
		s.expectCommand(1, withConfig("check"), "FAIL configuration", line)
		s.expectCommand(1, withConfig("plan"), "0 changes", line)
		s.agent.Stop()
		s.expectCommand(1, withConfig(), line)
		s.waitHost("the agent has changed nothing", wired)
	})

	stream := s.Client.Stream(ours.IPv4)
	s.start(lab.AgentSpec{Config: "provider_vlans = public:100:100\n"})
	s.waitWithdrawn(theirs.IPv4)
	s.Until("the project's VLAN to lose its device", func() bool { return !strings.Contains(strings.Join(hostState(s.node), "\n"), "br-ex.101") })
	s.reload(unset)
	s.agent.WaitLog("provider_vlans = public:100:100")
	stream.ExpectNoLoss()

	s.reload("provider_vlans = none\n")
	s.waitWithdrawn(ours.IPv4)
}
