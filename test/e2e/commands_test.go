//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// withConfig is the arguments of a subcommand that reads the node's configuration.
func withConfig(args ...string) []string { return append(args, "--config-file", lab.AgentConfig) }

// expectCommand waits until a subcommand exits as given and prints all the words.
func (s *site) expectCommand(exit int, args []string, words ...string) {
	s.t.Helper()
	words = append(words, fmt.Sprintf("exit=%d", exit))
	var out string
	s.Eventually(fmt.Sprintf("%q prints %q", args, words), func() error {
		out = s.node.Run(slices.Concat([]string{"sh", "-c", `ovn-bgp-agent "$@" 2>&1; echo exit=$?`, "sh"}, args)...)
		if !containsAll(strings.Join(strings.Fields(out), " "), words) {
			return fmt.Errorf("it printed:\n%s", out)
		}
		return nil
	})
	s.t.Logf("ovn-bgp-agent %s\n%s", strings.Join(args, " "), out)
}

func (s *site) expectExplanation(ip netip.Addr, exit int, words ...string) {
	s.t.Helper()
	s.expectCommand(exit, []string{"explain", ip.String()}, words...)
}

func commandJSON[T any](s *site, args ...string) (result T) {
	s.t.Helper()
	out, err := s.node.Try(slices.Concat([]string{"ovn-bgp-agent"}, args, []string{"--json"})...)
	if jsonErr := json.Unmarshal([]byte(out), &result); jsonErr != nil {
		s.t.Fatalf("%q: %v; its output %q: %v", args, err, out, jsonErr)
	}
	return result
}

func TestExplainNamesTheCause(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2), Daemons: lab.NorthdOnly})
	elsewhere, down := s.public.VM("elsewhere", s.Nodes[1]), s.public.VM("down", s.node)
	down.Unplug()
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.51.100.0/24"}})
	s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: []*lab.Node{s.node}, NoSNAT: true}, tenant)
	unscoped := tenant.VM("unscoped", s.node)
	s.start(lab.AgentSpec{Config: "expose_tenant_networks = true\naddress_scopes = 11111111-2222-3333-4444-555555555555\n"})
	s.waitRoutes(s.vm.Addrs()...)

	s.expectCommand(0, []string{"status"}, "State ready", "leaf4 established", "bridge br-ex attached", "192.0.2.10/32 port br-ex vm announced")
	for _, ip := range s.vm.Addrs() {
		s.expectExplanation(ip, 0, "is announced here", "ovn yes Logical_Switch_Port vm", "kernel yes rule "+state.FamilyOf(ip).String()+" lookup",
			"kernel yes route", "kernel yes neighbour", "ovs yes flow", "fast-path yes entry", "lladdr "+s.vm.HardwareAddr.String(), "bgp yes peer leaf")
	}
	s.expectExplanation(elsewhere.IPv4, 1, "NOT announced", "on host node2")
	s.expectExplanation(down.IPv4, 1, "NOT announced", "down")
	s.expectExplanation(unscoped.IPv4, 1, "NOT announced", "address scope")
	s.expectExplanation(netip.MustParseAddr("192.0.2.200"), 1, "no row of OVN_Northbound")
	s.expectCommand(2, []string{"explain", "192.0.2"}, `"192.0.2" is not an IP address`)
	if x := commandJSON[status.Explanation](s, "explain", "192.0.2.10/32"); !x.Announced || x.IP != s.vm.IPv4 {
		t.Errorf("the explanation is %+v", x)
	}

	s.node.VSCtl("del-port", "br-ex", "patch-provnet-public-to-br-int")
	s.expectExplanation(s.vm.IPv4, 1, "NOT announced", "has not made the patch port", "bgp no peer")
}

func TestDrainSucceedsBesideAnUnrelatedFault(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
	s.start(lab.AgentSpec{})
	s.ProviderNetwork(lab.NetworkSpec{Name: "other", Physnet: "other"})
	s.node.VSCtl("set", "Open_vSwitch", ".", `external_ids:ovn-bridge-mappings="public:br-ex,other:br-missing"`)
	s.waitNotReady("br-missing")
	s.waitRoutes(s.vm.Addrs()...)
	s.expectCommand(0, []string{"drain", "--force", "--wait=0"}, "The node is drained", "br-missing")
	s.waitWithdrawn(s.vm.Addrs()...)
	s.expectCommand(0, []string{"undrain"}, "br-missing")
	s.waitRoutes(s.vm.Addrs()...)
}

func TestDrainWithdrawsKeepsTheWiringAndOutlivesARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{NoWait: true})
	s.waitRoutes(s.vm.Addrs()...)
	wired := hostState(s.node)

	s.expectCommand(0, []string{"drain", "--force", "--wait=0"}, "The node is drained", "drained 2")
	s.waitWithdrawn(s.vm.Addrs()...)
	s.waitHost("the wiring stays", wired)
	s.expectExplanation(s.vm.IPv4, 1, "the node is drained")
	s.Leaf.Run("ip", "route", "add", s.vm.IPv4.String(), "via", s.node.IPv4.String())
	s.Client.WaitPing(s.vm.IPv4)
	s.Leaf.Run("ip", "route", "del", s.vm.IPv4.String())

	s.agent.Kill()
	s.agent.Start()
	s.waitStatus("the successor is drained, and has its sessions", func(st status.Status) bool {
		return st.Drained && st.Converged && !st.Ready && len(st.Speaker.Peers) > 0 &&
			!slices.ContainsFunc(st.Speaker.Peers, func(p status.Peer) bool { return p.State != status.Established || p.Sent > 0 })
	})
	if routes := s.Leaf.Routes(); len(routes) > 0 {
		t.Errorf("the leaf holds %v", routes)
	}

	s.expectCommand(0, []string{"undrain"}, "The node is in service")
	s.waitRoutes(s.vm.Addrs()...)
	s.Client.WaitPing(s.vm.Addrs()...)
	s.agent.Stop()
	s.expectCommand(3, []string{"drain"}, "no agent is running")
}

// From a first check to a cleanup, with FRR.
func TestCheckPlanDrainAndCleanup(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}, Daemons: lab.NoDaemons})
	s.node.Sh(`cp /usr/share/iproute2/rt_tables /etc/iproute2; echo '77 operator' >>/etc/iproute2/rt_tables
		ip link set br-ex up; ip link set bgp-vrf up; ip link set bgp-nic master bgp-vrf
		ip rule add priority 40000 to 198.51.100.7 lookup 77`)
	before, tables := hostState(s.node), s.node.ReadFile("/etc/iproute2/rt_tables")

	s.node.WriteAgentConfig(lab.AgentSpec{Config: "reconcile_interval = soon\n"})
	s.expectCommand(1, withConfig("check"), "FAIL configuration "+lab.AgentConfig, "soon")
	s.node.WriteAgentConfig(lab.AgentSpec{Config: "[ovn]\novn_nb_connection = unix:/run/absent.sock\n"})
	s.expectCommand(1, withConfig("check"), "FAIL OVN_Northbound", "/run/absent.sock", "Remedy:")
	s.node.WriteAgentConfig(lab.AgentSpec{Config: "bgp_AS = 64512\nbgp_vrff = x\n"})
	s.node.Sysctl("net.ipv4.ip_forward", "0")
	s.node.Run("ip", "rule", "add", "priority", "100", "from", "198.51.100.9", "lookup", "77")
	s.expectCommand(1, withConfig("check"), "bgp_AS is 64512 but FRR runs AS 64999", "WARN configuration", "bgp_vrff",
		"sysctl -w net.ipv4.conf.all.forwarding=1", "WARN fast path it would stand down")
	s.node.EnableForwarding()
	s.node.Run("ip", "rule", "del", "priority", "100")
	s.node.WriteAgentConfig(lab.AgentSpec{})
	s.expectCommand(0, withConfig("check"), "ok FRR", "ok fast path", "ok bridge br-ex", "0 failures")

	s.expectCommand(0, withConfig("plan"), "add rule ipv4 lookup", "add route 192.0.2.10/32", "add address 192.0.2.10/32 dev bgp-nic", "add flow", "import vrf bgp-vrf")
	planned := commandJSON[status.Plan](s, withConfig("plan")...).Changes
	s.waitHost("check and plan write nothing", before)
	s.start(lab.AgentSpec{Flags: []string{"--debug"}})
	for _, c := range planned {
		if !strings.HasPrefix(c.Object, "FRR:") {
			s.agent.WaitLog(c.Object)
		}
	}
	s.expectCommand(0, withConfig("plan"), "would make 0 changes")

	s.waitRoutes(s.vm.Addrs()...)
	settings := frrState(s.node)
	s.expectCommand(0, []string{"drain", "--force", "--wait=0"})
	s.waitWithdrawn(s.vm.Addrs()...)
	if now := frrState(s.node); !slices.Equal(now, settings) {
		t.Errorf("drain changed FRR from %q to %q", settings, now)
	}

	s.expectCommand(1, withConfig("cleanup"), "stop it first")
	s.agent.Stop()
	s.expectCommand(0, withConfig("cleanup"), "remove rule ipv4 lookup", "remove route 192.0.2.10/32", "remove fast path on br-ex", "remove drain mark")
	s.waitHost("only the operator's objects are left", before)
	if now := s.node.ReadFile("/etc/iproute2/rt_tables"); now != tables {
		t.Errorf("rt_tables is now:\n%s", now)
	}
	s.expectNoFilters()
	s.expectCommand(0, withConfig("cleanup"), "Made 0 changes")
}

func (s *site) expectNoFilters() {
	s.t.Helper()
	for _, device := range []string{"br-ex", lab.Uplink} {
		if filters := s.node.Run("tc", "filter", "show", "dev", device, "ingress"); filters != "" {
			s.t.Errorf("%s still has %s", device, filters)
		}
	}
}

func TestRollbackLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.waitMode(state.ModeEBPF)
	s.undisturbed(s.vm.Addrs(), func() {
		s.agent.Stop()
		s.expectCommand(0, withConfig("cleanup", "--for-rollback"), "add rule to 192.0.2.10/32", "remove fast path on eth0")
	})
	s.waitHost("the rules are those of the Python agent", minus(bridgeLinesWithoutRules, []string{"barrier br-ex"}),
		portLines(s.vm.Port), addressRules(s.vm.Port))
	s.expectNoFilters()
}
