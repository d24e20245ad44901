//go:build lab && full

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// expectStillReady checks that neither check nor the agent takes a change for a failure. The agent has had as
// long to see the change as check has taken.
func (s *site) expectStillReady() {
	s.t.Helper()
	if failures := s.checkFindings(state.Failure); len(failures) > 0 {
		s.t.Errorf("check has %+v", failures)
	}
	s.expectRecovery()
}

func (s *site) waitWarning(cause state.Cause, words ...string) {
	s.t.Helper()
	s.waitStatus("a warning on a node that is ready", func(st status.Status) bool {
		isIt := func(p status.Problem) bool { return p.Cause == cause && containsAll(p.String(), words) }
		return st.Ready && slices.ContainsFunc(st.Warnings, isIt)
	})
}

func TestDaemonsThatDoNotWorkMakeANodeUnready(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.node.AdmitNobody(s.NB)
	s.node.AllowHelper()
	s.start(lab.AgentSpec{Config: withMetrics, Under: lab.AsNobody()})
	s.waitRoutes(s.vm.Addrs()...)
	controller := s.node.Controller

	// A short stall and a restart are no failures.
	controller.Pause()
	s.node.VSwitchd.Pause()
	time.Sleep(3 * time.Second)
	controller.Resume()
	s.node.VSwitchd.Resume()
	s.expectStillReady()
	if log := s.agent.Log(); strings.Contains(log, "not ready") {
		t.Errorf("a short stall has cost the readiness:\n%s", log)
	}

	s.node.VSwitchd.Pause()
	s.expectCause(state.CauseVSwitchd, "does not answer")
	s.agent.WaitLog("not ready")
	s.node.VSwitchd.Resume()
	s.expectRecovery()

	controller.Pause()
	s.expectCause(state.CauseController, "does not answer")
	controller.Resume()
	s.expectRecovery()

	s.node.Run("ovn-appctl", "-t", "ovn-controller", "debug/pause")
	s.expectCause(state.CauseController, "is paused")
	s.node.Run("ovn-appctl", "-t", "ovn-controller", "debug/resume")
	s.expectRecovery()

	// After an orderly end there is no socket, and a new agent has no memory of one.
	controller.Stop()
	s.expectCause(state.CauseController, "is not running")
	s.agent.Stop()
	s.start(lab.AgentSpec{Config: withMetrics + "[ovn]\novn_sb_connection = " + s.SB.Remote(), NoWait: true})
	s.expectCause(state.CauseController, "is not running")
	if log := s.agent.Log(); strings.Contains(log, "] ready") {
		t.Errorf("the new agent was ready for a moment:\n%s", log)
	}
	controller.Start()
	s.expectRecovery()

	controller.Kill()
	s.expectCause(state.CauseController, "is not running")
	controller.Start()
	s.expectRecovery()

	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-remote=unix:/run/absent.sock")
	s.expectCause(state.CauseController, "not connected to its Southbound database")
	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-remote="+s.SB.Remote())
	s.expectRecovery()

	s.node.VSwitchd.Kill()
	s.expectCause(state.CauseVSwitchd, "is not running")
	s.node.VSwitchd.Start()
	s.expectRecovery()
}

func TestAControllerThatCannotBeSeenLeavesANodeReady(t *testing.T) {
	t.Parallel()
	t.Run("there is none", func(t *testing.T) {
		s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
		s.start(lab.AgentSpec{Config: withMetrics})
		s.waitWarning(state.CauseController, "cannot see it")
		s.expectCommand(0, []string{"status"}, "State ready", "Warning ovn-controller: the agent cannot see it")
		s.expectCommand(0, withConfig("check"), "WARN ovn-controller the agent cannot see it")
		s.expectPage("/metrics", http.StatusOK, `ovn_bgp_agent_warning{cause="ovn_controller"} 1`)
	})
	t.Run("it is in another container", func(t *testing.T) {
		s := newSite(t, lab.CloudSpec{})
		// The container has the sockets of Open vSwitch and of the agent, and no /run/ovn.
		s.node.Sh("mkdir -p /run/ovn-bgp-agent")
		withoutRunDir := []string{"unshare", "--mount", "sh", "-ec", `mount --rbind /run /mnt; mount -t tmpfs none /run
			for dir in openvswitch ovn-bgp-agent; do mkdir /run/$dir; mount --bind /mnt/$dir /run/$dir; done; exec "$@"`, "sh"}
		s.start(lab.AgentSpec{Under: withoutRunDir})
		s.waitWarning(state.CauseController, "cannot see its control socket")

		// Its sockets still show in the network namespace, and so does their end.
		s.node.Controller.Kill()
		s.waitNotReady("ovn-controller: it is not running")
		out, _ := s.node.Try(slices.Concat(withoutRunDir, []string{"ovn-bgp-agent"}, withConfig("check"))...)
		if !containsAll(out, []string{"FAIL  ovn-controller", "it is not running"}) {
			t.Errorf("check does not say what the agent knows:\n%s", out)
		}
		s.node.Controller.Start()
		s.expectRecovery()
	})
}

func TestThePythonAgentBesideItMakesANodeUnready(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}, {FRR: true}}, Daemons: lab.NorthdOnly})
	s.Nodes[1].StartOriginal(lab.AgentSpec{ForkHelpers: true})
	s.node.Start("python3", "-c", "import time; time.sleep(120)", "/usr/bin/ovn-bgp-agent", "ovn_bgp_agent.cmd.agent")
	s.start(lab.AgentSpec{Config: withMetrics})

	original := s.node.StartOriginal(lab.AgentSpec{ForkHelpers: true})
	s.expectCause(state.CausePythonAgent, "runs in this network namespace")

	// While only the Python agent runs, as before a migration, that is no failure.
	s.agent.Stop()
	s.expectCommand(0, withConfig("check"), "WARN Python agent", "before you start this agent")
	s.start(lab.AgentSpec{NoWait: true})
	s.waitNotReady("Python agent")
	original.Kill()
	s.agent.WaitReady()
}

func TestRoutesAndLinksOfTheUplinks(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.addManagementNIC()
	s.node.Sh("ip route add 198.18.31.0/24 via 198.18.30.1")
	s.start(lab.AgentSpec{Driver: lab.DriverSB, Config: withMetrics, Flags: []string{"--dataplane=ovs"}})
	s.waitRoutes(s.vm.Addrs()...)
	gateway := s.node.LeafIPv4.String()

	for _, tt := range []struct{ damage, words, repair string }{
		{"ip route del default", "eth0 has none in use", "ip route add default via " + gateway},
		{"ip route prepend blackhole default", "the default route drops packets", "ip route del blackhole default"},
		{"ip -6 route add blackhole default metric 20", "no IPv6 route", "ip -6 route del default metric 20"},
		{"ip rule add priority 32500 prohibit", "ip rule 32500 drops", "ip rule del priority 32500"},
		{
			// The route of a nexthop object goes without an event, and may come without its hops.
			"sysctl -w net.ipv4.nexthop_compat_mode=0; ip nexthop add id 7 via " + gateway + " dev eth0; " +
				"ip route replace default nhid 7; sleep 1; ip nexthop del id 7",
			"no IPv4 route",
			"ip nexthop add id 7 via " + gateway + " dev eth0; ip route add default nhid 7",
		},
		{
			"ip route del default", "no IPv4 route",
			"ip route add default via " + gateway + " table 100; ip rule add priority 32600 lookup 100",
		},
	} {
		s.node.Sh("%s", tt.damage)
		s.expectCause(state.CauseNoUplinkRoute, tt.words)
		s.node.Sh("%s", tt.repair)
		s.expectStillReady()
	}

	s.Leaf.Sh("sysctl -w net.ipv6.conf.all.keep_addr_on_down=1; ip link set %s down", s.node.LeafDevice)
	s.expectCause(state.CauseNoUplinkRoute, "eth0 has no carrier")
	s.Leaf.Sh("ip link set %s up", s.node.LeafDevice)
	s.agent.WaitReady()

	s.node.Sysctl("net.ipv6.conf.eth0.disable_ipv6", "1")
	s.expectCause(state.CauseNoUplinkRoute, "IPv6 is disabled on eth0")
}

func TestOnlyAnOperatorCanCutAPortOff(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
			// Neither a project's VLAN network nor a subport counts, and one mapped segment is enough.
			s.ProviderNetwork(lab.NetworkSpec{Name: "own", Physnet: "tenants", VLAN: 7, Subnets: []string{"198.19.1.0/24"}}).VM("own", s.node)
			far := s.ProviderNetwork(lab.NetworkSpec{Name: "far", Physnet: "far", Subnets: []string{"198.51.100.0/24"}})
			subport := far.VM("subport", s.node)
			s.NBCtl("set", "Logical_Switch_Port", subport.Name, "parent_name="+s.vm.Name, "tag=5")
			s.NBCtl("lsp-add", s.public.Switch, "provnet-rack2", "--", "lsp-set-type", "provnet-rack2", "localnet",
				"--", "lsp-set-options", "provnet-rack2", "network_name=rack2")
			s.Sync()
			s.start(lab.AgentSpec{Driver: driver, Config: withMetrics})
			s.waitRoutes(s.vm.Addrs()...)

			s.Router(lab.RouterSpec{Name: "r", External: far, Gateways: []*lab.Node{s.node}})
			s.expectCause(state.CauseUnmappedPhysnet, "not far", "lrp-", "is bound here")
		})
	}
}

func TestFloatingIPsThatTheMappingsCutOff(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{}, {Mappings: "public:br-ex,far:br-far"}}})
			s.vm.Delete()
			floatingIP := func(external *lab.Network, subnet string) *lab.FloatingIP {
				tenant := s.TenantNetwork(lab.NetworkSpec{Name: "in-" + external.Name, Subnets: []string{subnet}})
				router := s.Router(lab.RouterSpec{Name: "to-" + external.Name, External: external, Gateways: s.Nodes[1:]}, tenant)
				return router.FloatingIP(tenant.VM("at-"+external.Name, s.node))
			}
			served := floatingIP(s.public, "198.19.1.0/24")
			s.start(lab.AgentSpec{Driver: driver, Config: withMetrics})
			s.waitRoutes(served.Addr)

			far := s.ProviderNetwork(lab.NetworkSpec{Name: "far", Physnet: "far", Subnets: []string{"198.51.100.0/24"}})
			s.waitWarning(state.CauseUnmappedPhysnet, floatingIP(far, "198.19.2.0/24").Addr.String())

			s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings=pubilc:br-ex")
			s.expectCause(state.CauseUnmappedPhysnet, "not public", served.Addr.String())
			s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings=public:br-ex")
			s.agent.WaitReady()
			s.Client.WaitPing(served.Addr)
		})
	}
}

func TestCheckFindsAMissingDeviceOfFRR(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}, Daemons: lab.NoDaemons})
	s.node.FRR.Vtysh("configure", "router bgp", "neighbor eht0 interface remote-as external")
	s.node.WriteAgentConfig(lab.AgentSpec{})
	s.expectCommand(1, withConfig("check"), "FAIL peers the device eht0 of a BGP peer does not exist")
}

func TestCheckFindsMissingDevicesAndSmallMTUs(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
	s.node.WriteAgentConfig(lab.AgentSpec{Config: "[peer:typo]\ninterface = eht0\nremote_as = external\n"})
	s.expectCommand(1, withConfig("check"), "FAIL peers the device eht0 of a BGP peer does not exist")

	s.NBCtl("set", "Logical_Switch", s.public.Switch, `external_ids:"neutron:mtu"=9000`)
	tooSmall := []string{"FAIL MTU br-ex has the MTU 1500", "mtu_request=9000", "FAIL MTU eth0 has the MTU 1500"}
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		s.node.WriteAgentConfig(lab.AgentSpec{Driver: driver})
		s.expectCommand(1, withConfig("check"), tooSmall...)
	}

	// Without the Northbound database, only the metadata port can tell the MTU.
	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-nb-remote=unix:/run/absent.sock")
	s.expectCommand(0, withConfig("check"), "WARN MTU the MTUs of the networks are not known")
	s.NBCtl("--wait=sb", "lsp-add", s.public.Switch, "metadata", "--", "set", "Logical_Switch_Port", "metadata", "type=localport",
		`external_ids:"neutron:mtu"=9000`, `external_ids:"neutron:network_name"=`+s.public.Switch)
	s.expectCommand(1, withConfig("check"), tooSmall...)

	s.node.SetMTU(lab.Uplink, 9000)
	s.node.VSCtl("set", "Interface", "br-ex", "mtu_request=9000")
	s.expectCommand(0, withConfig("check"), "ok MTU packets of 9000 bytes fit")
}

func TestTheNodeLocalOVNNeedsItsControllerAndANIC(t *testing.T) {
	t.Parallel()
	r := startLocalOVNRun(t)
	for _, peer := range r.peers {
		peer.Sh("ip link set node down")
	}
	r.waitNotReady("the node-local router has no route", "has no carrier")
	for _, peer := range r.peers {
		peer.Sh("ip link set node up")
	}
	r.agent.WaitReady()

	// The cloud's controller has the pid file, so the other socket is that of the node-local one.
	r.node.Sh(`ovn-appctl -t "$(ls /run/ovn/ovn-controller.*.ctl | grep -v "\.$(cat /run/ovn/ovn-controller.pid)\.")" exit --restart`)
	r.waitNotReady("1 of the node's 2 instances are running")
	r.node.Start("ovn-controller", "-vsyslog:off", "-n", "bgp")
	r.agent.WaitReady()
}

func TestGuestForwardingOnAVLANDeviceWithFRR(t *testing.T) {
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true, LearnDefaults: true}}})
	s.vm = s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.51.100.0/24", "2001:db8:101::/64"}}).VM("tagged", s.node)
	s.start(lab.AgentSpec{Config: withMetrics})
	s.expectRecovery()

	s.node.Sysctl("net.ipv4.conf.br-ex/100.forwarding", "0")
	s.expectCause(state.CauseForwardingOff, "net.ipv4.conf.br-ex/100.forwarding is off")
	s.node.Sysctl("net.ipv4.conf.br-ex/100.forwarding", "1")
	s.expectRecovery()
}

func TestADefaultRouteThatFRRLoses(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true, LearnDefaults: true}}, Daemons: lab.NoDaemons})
	s.start(lab.AgentSpec{Config: withMetrics})

	// Only a route of last resort is left. With a lower metric, zebra would prefer it to the one that returns.
	s.Leaf.FRR.Vtysh("configure", "router bgp", "address-family ipv6 unicast", "no neighbor "+s.node.IPv6.String()+" default-originate")
	s.node.Sh("ip -6 route add unreachable default metric 4278198272")
	s.expectCause(state.CauseNoUplinkRoute, "no IPv6 route", "the default route drops packets")
	s.Leaf.FRR.Vtysh("configure", "router bgp", "address-family ipv6 unicast", "neighbor "+s.node.IPv6.String()+" default-originate")
	s.agent.WaitReady()
}
