//go:build lab

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// repairs runs each script on the node, and waits until its damage is undone.
func (s *faultSite) repairs(scripts ...string) {
	s.t.Helper()
	for _, script := range scripts {
		s.node.Sh("%s", script)
		s.waitHost("a repair after: "+script, s.healthy[s.spareUp])
	}
}

// waitPrograms waits until each device has the fast path's filter.
func (s *faultSite) waitPrograms(devices ...string) {
	s.t.Helper()
	for _, device := range devices {
		s.Until("the program on "+device, func() bool {
			return strings.Count(s.node.Run("tc", "filter", "show", "dev", device, "ingress"), "direct-action") == 1
		})
	}
}

func TestDriftIsRepairedFromNotifications(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{})
	s.begin(state.ModeEBPF, lab.AgentSpec{})
	watcher := s.Leaf.Watch()
	s.repairs(
		"ip rule flush table br-ex; ip -6 rule flush table br-ex",
		"ip route flush table br-ex; ip -6 route flush table br-ex",
		"ip neighbour flush dev br-ex nud permanent",
		fmt.Sprintf("ip neighbour replace %s lladdr 02:00:00:00:00:01 dev br-ex nud permanent", s.vm.IPv4),
		"ip neighbour del proxy 2001:db8:100:: dev br-ex",
		"ip address flush dev br-ex scope global",
		"sysctl -w net.ipv4.conf.br-ex.proxy_arp=0 net.ipv6.conf.br-ex.proxy_ndp=0",
		"ip link set br-ex down",
		"ovs-ofctl del-flows br-ex cookie=999/-1,ipv6",
		"ovs-ofctl mod-flows br-ex cookie=999/-1,ipv6,actions=drop",
		"ovs-vsctl set Bridge br-ex other-config:hwaddr=02:00:00:00:00:42",
		"ovs-vsctl set Interface patch-provnet-public-to-br-int ofport_request=42",
		"ip rule add priority 32000 to 192.0.2.99 lookup br-ex",
	)
	for _, device := range []string{"br-ex", lab.Uplink} {
		s.node.Sh("tc filter del dev %s ingress prio %d", device, loader.Priority)
		s.waitPrograms(device)
	}

	s.node.OVSDB.Stop()
	s.waitNotReady("Open_vSwitch", "not connected")
	s.node.OVSDB.Start()
	s.repairs("ovs-vsctl set Interface patch-provnet-public-to-br-int ofport_request=43")
	s.operator.expectIntact(t)

	// All flows go with the switch, and the operator's are the operator's to restore.
	s.node.VSwitchd.Stop()
	s.waitFault("flows of br-ex")
	s.node.VSwitchd.Start()
	s.repairs("ovs-vsctl init" + operatorFlows)
	s.waitCalm()
	s.waitPrograms("br-ex", lab.Uplink)
	s.Client.WaitPing(s.steady...)
	s.operator.expectIntact(t)
	watcher.ExpectNone()

	s.recreateBridge()
}

// recreateBridge deletes br-ex, and with it the operator's objects there.
func (s *faultSite) recreateBridge() {
	s.t.Helper()
	s.node.VSCtl("del-br", "br-ex")
	s.waitNotReady("br-ex")
	s.waitWithdrawn(s.steady...)
	s.node.AddBridge("br-ex")
	s.repairs(operatorFlows)
	s.waitCalm()
	s.waitPrograms("br-ex")
	s.Client.WaitPing(s.steady...)
}

// restartFRR brings FRR back without the agent's lines, which are never saved.
func (s *faultSite) restartFRR(stop func()) {
	s.t.Helper()
	stop()
	s.waitNotReady("FRR", "bgpd does not answer")
	s.node.FRR.Start()
	s.waitRecovered("a restart of FRR")
	s.operator.expectIntact(s.t)
}

func TestRestartOfFRRIsNoticed(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: []lab.NodeSpec{{FRR: true}}})
	s.begin(state.ModeOVS, lab.AgentSpec{})
	s.restartFRR(s.node.FRR.BGPd.Kill) // Its socket stays behind.
	s.restartFRR(s.node.FRR.Stop)
}

func TestIdleAgentLogsAndWritesNothing(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: []lab.NodeSpec{{FRR: true}}})
	s.begin(state.ModeEBPF, lab.AgentSpec{Config: "reconcile_interval = 1\nfrr_reconcile_interval = 1\n"})
	// A pass logs after it has updated the status, so let one more go by.
	passes := func(n uint64) status.Status {
		goal := s.waitMode(state.ModeEBPF).Passes + n
		return s.waitStatus("periodic checks", func(st status.Status) bool { return st.Passes >= goal })
	}
	before, log := passes(1), s.agent.Log()

	calls := s.tools.path("calls")
	s.tools.replace("ovs-ofctl", fmt.Sprintf(`echo "$*" >>%s; exec ovs-ofctl "$@"`, calls))
	s.node.FRR.Vtysh("configure", "log commands")
	frrLog := s.node.FRR.BGPd.Log()
	monitors := []*lab.Process{
		s.node.Start("ip", "-oneline", "monitor", "rule", "route", "address", "link", "netconf", "neigh"),
		s.node.Start("tc", "monitor"),
	}
	after := passes(4)

	if after.Writes != before.Writes || !after.Ready {
		t.Errorf("%d writes, and not ready because of %q", after.Writes-before.Writes, after.NotReady)
	}
	if news := strings.TrimPrefix(s.agent.Log(), log); news != "" {
		t.Errorf("the agent logged:\n%s", news)
	}
	for _, monitor := range monitors {
		for line := range strings.Lines(monitor.Log()) {
			if !strings.Contains(line, " dev "+lab.Uplink+" lladdr ") { // The kernel resolves the leaf.
				t.Errorf("%v saw: %s", monitor, line)
			}
		}
	}
	made, err := os.ReadFile(calls)
	if err != nil {
		t.Fatal(err)
	}
	for call := range strings.Lines(string(made)) {
		if !strings.Contains(call, " dump-flows ") {
			t.Errorf("the agent ran: %s", call)
		}
	}
	if asked := strings.TrimPrefix(s.node.FRR.BGPd.Log(), frrLog); !strings.Contains(asked, "write terminal") || strings.Contains(asked, "configure") {
		t.Errorf("bgpd should only have been read, but logged:\n%s", asked)
	}
}
