//go:build lab

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// tagProviders gives the site's VM a community, so that FRR also gets the agent's route map.
const tagProviders = "[routes:all]\nkinds = provider\ncommunities = 64999:7\n"

func newFRRSite(t *testing.T) *site {
	return newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: []lab.NodeSpec{{FRR: true}}})
}

// inInstance runs commands in the node's default BGP instance.
func (s *site) inInstance(commands ...string) {
	s.t.Helper()
	s.node.FRR.Vtysh(append([]string{"configure", fmt.Sprint("router bgp ", lab.NodeAS)}, commands...)...)
}

// expectLinesBack requires that FRR's BGP lines and route maps are soon as before a change.
func (s *site) expectLinesBack(after string, change func()) {
	s.t.Helper()
	read := func() []string {
		running := strings.Split(s.node.FRR.Vtysh("show running-config bgpd"), "\n")
		return append(frrState(s.node), slices.DeleteFunc(running, func(line string) bool {
			return !strings.Contains(line, "route-map ovn-bgp-agent") && !strings.Contains(line, "community")
		})...)
	}
	before := read()
	change()
	s.Eventually("the agent's lines to be back after "+after, func() error {
		if missing := minus(before, read()); len(missing) > 0 {
			return fmt.Errorf("FRR lacks %q", missing)
		}
		return nil
	})
	s.agent.WaitReady()
}

// reloadFRR requires that frr-reload.py succeeds, and removes the agent's lines on its way.
func (s *site) reloadFRR() {
	s.t.Helper()
	if log, err := s.node.FRR.Reload(); err != nil || !strings.Contains(log, "no import vrf bgp-vrf") {
		s.t.Fatalf("frr-reload.py ended with %v, and logged:\n%s", err, log)
	}
}

// The agent runs without its timers, so it must notice each loss by itself.
func TestLinesThatFRRLosesComeBack(t *testing.T) {
	t.Parallel()
	s := newFRRSite(t)
	s.start(lab.AgentSpec{})
	removeOne := func() { s.inInstance("address-family ipv6 unicast", "no import vrf bgp-vrf") }
	s.expectLinesBack("a command", removeOne)

	const filter = "ip prefix-list mine seq 5 permit 203.0.113.0/24"
	s.node.FRR.AddToFile("log commands\n%s", filter)
	s.expectLinesBack("a reload", s.reloadFRR)
	if running := s.node.FRR.Vtysh("show running-config"); !strings.Contains(running, filter) {
		t.Errorf("the reload has not added %q:\n%s", filter, running)
	}

	// The agent now learns of commands from bgpd's log.
	s.node.FRR.BGPd.WaitLog("terminal monitor")
	s.expectLinesBack("a command that is logged", removeOne)
}

func TestNotReadyBeforeFRRIsAskedAboutThePrefixes(t *testing.T) {
	t.Parallel()
	s := newFRRSite(t)
	s.inInstance("neighbor uplink shutdown")
	// The agent has FRR checked while it waits for the database, and so knows no prefix.
	s.NB.Servers[0].Pause()
	s.start(lab.AgentSpec{NoWait: true})
	s.agent.WaitLog("configured FRR")
	s.NB.Servers[0].Resume()

	s.waitStatus("the missing session to be named", func(st status.Status) bool {
		if st.Ready {
			t.Fatalf("the node is ready without a session: %+v", st)
		}
		return strings.Contains(fmt.Sprint(st.NotReady), "no established session")
	})
}
