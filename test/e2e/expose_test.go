//go:build lab

package e2e

import (
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func TestVMIsExposedAndWithdrawn(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	s.waitHost("the VM is wired", bridgeLines, portLines(s.vm.Port))
	s.Client.WaitPing(s.vm.Addrs()...)

	system := s.node.ReadFile("/usr/share/iproute2/rt_tables")
	if got := s.node.ReadFile("/etc/iproute2/rt_tables"); !strings.HasPrefix(got, system) || !strings.HasSuffix(got, "\n252 br-ex\n") {
		t.Errorf("rt_tables is not the system's copy with the bridge added:\n%s", got)
	}
	text := s.agent.Ctl("status")
	t.Log("\n" + text)
	if want := []string{"ready", "192.0.2.10/32", "ebpf", "established"}; !containsAll(text, want) {
		t.Errorf("the status lacks one of %q", want)
	}

	s.vm.Unplug()
	s.waitWithdrawn(s.vm.Addrs()...)
	s.waitStatus("nothing is exposed", func(st status.Status) bool { return st.Ready && len(st.Exposed) == 0 })
	if left := minus(hostState(s.node), bridgeLines); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
	s.vm.Plug()
	s.waitRoutes(s.vm.Addrs()...)
	s.Client.WaitPing(s.vm.Addrs()...)
}

func TestRestartsAndSwitchesLoseNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.undisturbed(s.vm.Addrs(), func() {
		// A change of the mode exchanges two rules for the bridge and two for the addresses.
		writes := []uint64{4, 4, 0}
		for i, mode := range []state.Mode{state.ModeOVS, state.ModeEBPF, state.ModeEBPF} {
			s.agent.RestartWith("--dataplane=" + string(mode))
			if st := s.waitMode(mode); st.Writes != writes[i] {
				t.Errorf("a restart in mode %s made %d writes to the classic path, want %d", mode, st.Writes, writes[i])
			}
			filters := s.node.Run("tc", "filter", "show", "dev", "br-ex", "ingress") + s.node.Run("tc", "filter", "show", "dev", lab.Uplink, "ingress")
			if got, want := strings.Count(filters, "direct-action"), map[state.Mode]int{state.ModeEBPF: 2}[mode]; got != want {
				t.Errorf("mode %s has %d programs attached, want %d:\n%s", mode, got, want, filters)
			}
		}
		s.agent.Kill()
		s.agent.Start()
		s.waitStatus("the fast path forwards both ways", func(st status.Status) bool {
			return st.Ready && st.Dataplane.Forwarded["inbound"] > 0 && st.Dataplane.Forwarded["outbound"] > 0
		})
	})
}

func (s *site) reload(config string) { s.reloadWith(lab.AgentSpec{Config: config}) }

// reloadWith rewrites the configuration and signals the agent.
func (s *site) reloadWith(spec lab.AgentSpec) {
	spec.Config = lab.NoTimers + spec.Config
	s.node.WriteAgentConfig(spec)
	s.agent.Signal(syscall.SIGHUP)
}

func TestChangingTheRuleScopeLosesNothing(t *testing.T) {
	t.Parallel()
	for _, mode := range []state.Mode{state.ModeOVS, state.ModeEBPF} {
		t.Run(string(mode), func(t *testing.T) {
			s := newSite(t, lab.CloudSpec{})
			s.start(lab.AgentSpec{Flags: []string{"--dataplane=" + string(mode)}})
			byDefault := map[state.Mode][]string{state.ModeOVS: addressRules(s.vm.Port), state.ModeEBPF: bridgeRules}
			s.waitHost("the default", bridgeLinesWithoutRules, portLines(s.vm.Port), byDefault[mode])
			s.undisturbed(s.vm.Addrs(), func() {
				s.reload("rule_scope = bridge\n")
				s.waitHost("one rule per family", bridgeLines, portLines(s.vm.Port))
				s.waitScope(state.ScopeBridge, mode)
				s.Client.Ping(s.vm.IPv6, 3)
				s.reload("rule_scope = address\n")
				s.waitHost("one rule per address", bridgeLinesWithoutRules, portLines(s.vm.Port), addressRules(s.vm.Port))
				s.waitScope(state.ScopeAddress, mode)
				s.reload("")
				s.waitRules(byDefault[mode])
			})
		})
	}
}

func TestReloadAppliesGoodSettingsAndKeepsOldOnesOtherwise(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24"}})
	s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: []*lab.Node{s.node}, NoSNAT: true}, tenant)
	server := tenant.VM("server", s.node)
	s.start(lab.AgentSpec{})
	s.undisturbed(s.vm.Addrs(), func() {
		s.reload("expose_tenant_networks = true\ndataplane = ovs\n")
		s.waitRoutes(server.IPv4)
		s.waitMode(state.ModeOVS)

		s.reload("expose_tenant_networks = perhaps\n")
		s.agent.WaitLog("perhaps")
		s.reload("bgp_nic = other\n")
		s.agent.WaitLog("changing bgp_nic needs a restart")
		s.waitMode(state.ModeOVS)
		s.Client.WaitPing(server.IPv4)
	})
	s.reload("")
	s.waitWithdrawn(server.IPv4)
	s.waitMode(state.ModeEBPF)
}

func TestHoldDownLetsTheNewChassisAnnounceFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2)})
	other := s.Nodes[1]
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: []*lab.Node{s.node, other}})
	s.start(lab.AgentSpec{Config: "withdraw_hold_time = 3600\n"})
	other.StartAgent(lab.AgentSpec{})
	s.waitRoutes(router.Gateway.IPv4)

	router.SetGateways(other, s.node)
	s.Leaf.WaitRoute(router.Gateway.IPv4, s.node, other)
	s.reload("withdraw_hold_time = 1\n")
	s.Leaf.WaitRoute(router.Gateway.IPv4, other)
	s.waitHost("the gateway is unwired", bridgeLines, portLines(s.vm.Port))
}

func TestBadStartsWriteNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	before := hostState(s.node)
	agent := []string{"ovn-bgp-agent", "--config-file", lab.AgentConfig}
	for _, tc := range []struct {
		config string
		argv   []string
		want   []string
	}{
		{"exposing_method = l2vni\n", agent, []string{lab.AgentConfig + ":", "exposing_method", "l2vni"}},
		{"bgp_driver = frr_k8s\n", agent, []string{lab.AgentConfig + ":", "frr_k8s"}},
		{"reconcile_interval = soon\n", agent, []string{lab.AgentConfig + ":", "reconcile_interval", "soon"}},
		{"", slices.Concat(agent, []string{"--driver", "x"}), []string{"exit status 2", "--driver"}},
		{
			"", slices.Concat([]string{"setpriv", "--bounding-set=-bpf,-sys_admin"}, agent, []string{"--dataplane=ebpf"}),
			[]string{"exit status 1", "CAP_BPF"},
		},
		{"", []string{"ovn-bgp-agent", "status"}, []string{"exit status 3", "no agent is running"}},
	} {
		s.node.WriteAgentConfig(lab.AgentSpec{Config: tc.config})
		if _, err := s.node.Try(tc.argv...); err == nil || !containsAll(err.Error(), tc.want) {
			t.Errorf("%q with %q: got %v, want an error with %q", tc.argv, tc.config, err, tc.want)
		}
	}
	s.waitHost("nothing has changed", before)

	s.start(lab.AgentSpec{})
	if _, err := s.node.Try(agent...); err == nil || !strings.Contains(err.Error(), "another agent is running") {
		t.Errorf("a second agent: got %v, want a refusal", err)
	}
	s.agent.WaitReady()
}

func TestStretchedSubnetIsAnnouncedWithItsRouterAsNextHop(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: []*lab.Node{s.node}, NoSNAT: true}, tenant)
	s.Leaf.AddAddress(s.node.LeafDevice, "192.0.2.254/24")
	before := hostState(s.node)
	s.start(lab.AgentSpec{Driver: lab.DriverStretched})
	subnet := netip.MustParsePrefix("198.51.100.0/24")
	s.Until("the leaf holds the subnet by way of the router", func() bool {
		paths := s.Leaf.Routes()[subnet]
		return len(paths) == 1 && paths[0].NextHop == router.Gateway.IPv4
	})
	s.waitHost("nothing is wired", before)
}
