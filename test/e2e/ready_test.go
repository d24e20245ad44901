//go:build lab

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const withMetrics = "metrics_address = " + monitoringAddress + "\n"

// checkFindings runs the subcommand check, and returns its findings of one level.
func (s *site) checkFindings(level state.Level) []state.Finding {
	s.t.Helper()
	report := commandJSON[struct{ Findings []state.Finding }](s, withConfig("check")...)
	return slices.DeleteFunc(report.Findings, func(f state.Finding) bool { return f.Level != level })
}

// expectCause waits until the node is not ready for a cause, which has all of the words. The metrics and check
// must then say the same as the status.
func (s *site) expectCause(cause state.Cause, words ...string) {
	s.t.Helper()
	var problem status.Problem
	s.waitStatus(fmt.Sprintf("the cause %s with %q", cause, words), func(st status.Status) bool {
		at := slices.IndexFunc(st.Problems, func(p status.Problem) bool { return p.Cause == cause && containsAll(p.String(), words) })
		if at >= 0 {
			problem = st.Problems[at]
		}
		return at >= 0 && !st.Ready && slices.Contains(st.NotReady, problem.String())
	})
	s.t.Log(problem)
	if problem.Remedy == "" {
		s.t.Errorf("%v has no remedy", problem)
	}
	s.expectPage("/metrics", http.StatusOK, "ovn_bgp_agent_ready 0", fmt.Sprintf("ovn_bgp_agent_not_ready{cause=%q} 1", cause))

	failures := s.checkFindings(state.Failure)
	if !slices.ContainsFunc(failures, func(f state.Finding) bool { return status.ProblemOf(f) == problem }) {
		s.t.Errorf("the status has %q, and check has %+v", problem, failures)
	}
}

// expectRecovery waits until the node is ready and its VM is reachable.
func (s *site) expectRecovery() {
	s.t.Helper()
	s.agent.WaitReady()
	s.Client.WaitPing(s.vm.Addrs()...)
}

// addManagementNIC gives the node a device with a gateway and no BGP peer.
func (s *site) addManagementNIC() {
	s.t.Helper()
	lab.Link(s.node.Host, "mgmt", s.Host("management"), "eth0")
	s.node.AddAddress("mgmt", "198.18.30.2/24", "2001:db8:ff00:30::2/64")
}

func TestAPathThatLosesPacketsIsNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.addManagementNIC()
	s.start(lab.AgentSpec{Config: withMetrics, Flags: []string{"--dataplane=ovs"}})
	s.waitRoutes(s.vm.Addrs()...)

	// A route through the management NIC is no way out, and a specific one through the uplink is.
	s.node.Sh("ip route replace default via 198.18.30.1; ip -6 route replace unreachable default")
	s.expectCause(state.CauseNoUplinkRoute, "no IPv4 route", "the default route leads to mgmt")
	s.waitNotReady("no IPv6 route", "the default route drops packets")
	s.node.Sh("ip route add 203.0.113.0/24 via %v; ip route add 2001:db8:ffff::/64 via %v", s.node.LeafIPv4, s.node.LeafIPv6)
	s.expectRecovery()
	s.node.Sh("ip route del 203.0.113.0/24")
	s.waitNotReady("no IPv4 route")
	s.node.Sh("ip route replace default via %v", s.node.LeafIPv4)
	s.expectRecovery()

	s.node.Sysctl("net.ipv4.conf.eth0.forwarding", "0")
	s.expectCause(state.CauseForwardingOff, "sysctl -w net.ipv4.conf.eth0.forwarding=1")
	s.node.Sysctl("net.ipv4.conf.all.forwarding", "0")
	s.waitNotReady("net.ipv4.conf.all.forwarding is off")
	s.node.Sysctl("net.ipv4.conf.eth0.forwarding", "1")
	s.waitNotReady("net.ipv4.conf.br-ex.forwarding is off")
	s.node.Sysctl("net.ipv4.conf.br-ex.forwarding", "1")
	s.expectRecovery()

	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings=pubilc:br-ex")
	s.expectCause(state.CauseUnmappedPhysnet, "names pubilc, and not public", s.vm.Name)
	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings=public:br-ex")
	s.expectRecovery()

	s.node.WriteAgentConfig(lab.AgentSpec{Config: "reconcile_interval = soon\n"})
	s.agent.Signal(syscall.SIGHUP)
	s.expectCommand(0, []string{"status"}, "Reload failed at", "soon")
	s.expectPage("/metrics", http.StatusOK, "ovn_bgp_agent_reload_failed 1")
	s.node.WriteAgentConfig(lab.AgentSpec{Config: lab.NoTimers + withMetrics})
	s.agent.Signal(syscall.SIGHUP)
	metrics := s.expectPage("/metrics", http.StatusOK, "ovn_bgp_agent_reload_failed 0", "ovn_bgp_agent_ready 1")
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "ovn_bgp_agent_not_ready") && !strings.HasSuffix(line, " 0\n") {
			t.Errorf("a node that is ready has %s", line)
		}
	}
}
