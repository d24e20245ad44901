//go:build lab && full

package e2e

import (
	"net/netip"
	"slices"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// The first node's agent reads the Southbound database through a relay, which
// fails. OVN itself goes on, and so does the second node's agent.
func TestNorthboundChangesAreFollowedWhileTheBindingsAreLost(t *testing.T) {
	t.Parallel()
	type relayAction = func(*lab.Process)
	for name, tt := range map[string]struct {
		fail, repair relayAction
		// atSource strikes a second relay, from which the agent's has its rows.
		atSource bool
	}{
		"killed":  {(*lab.Process).Kill, (*lab.Process).Start, false},
		"frozen":  {(*lab.Process).Pause, (*lab.Process).Resume, false},
		"cut off": {(*lab.Process).Kill, (*lab.Process).Start, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2)})
			other := s.Nodes[1]
			// Only its binding places this VM.
			s.NBCtl("remove", "Logical_Switch_Port", s.vm.Name, "options", "requested-chassis",
				"--", "remove", "Logical_Switch_Port", s.vm.Name, "external_ids", `"neutron:host_id"`)
			stopping, migrating := s.public.VM("stopping", s.node), s.public.VM("migrating", s.node)
			leaving := s.Router(lab.RouterSpec{Name: "leaving", External: s.public, Gateways: s.Nodes})
			arriving := s.Router(lab.RouterSpec{Name: "arriving", External: s.public, Gateways: []*lab.Node{other, s.node}})

			source := s.SB.Relay()
			relay := source.Relay().Servers[0]
			victim := relay.Process
			if tt.atSource {
				victim = source.Servers[0].Process
			}
			s.start(lab.AgentSpec{Config: "ovn_sb_connection = " + relay.Socket + "\n"})
			other.StartAgent(lab.AgentSpec{Config: lab.NoTimers})
			waitAt := func(node *lab.Node, addrs ...[]netip.Addr) {
				for _, addr := range slices.Concat(addrs...) {
					s.Leaf.WaitRoute(addr, node)
				}
			}
			waitAt(s.node, stopping.Addrs(), migrating.Addrs(), leaving.Gateway.Addrs())
			waitAt(other, arriving.Gateway.Addrs())

			// The changes come before the agent can have noticed a fault that closes no connection.
			s.waitRoutes(s.vm.Addrs()...)
			watcher := s.Leaf.Watch()
			tt.fail(victim)
			leaving.SetGateways(other, s.node)
			arriving.SetGateways(s.node, other)
			stopping.Unplug()
			migrating.Migrate(other)
			booted := s.public.VM("booted", s.node)

			waitAt(other, leaving.Gateway.Addrs(), migrating.Addrs())
			waitAt(s.node, arriving.Gateway.Addrs(), booted.Addrs())
			s.waitWithdrawn(stopping.Addrs()...)
			s.Client.WaitPing(slices.Concat(booted.Addrs(), arriving.Gateway.Addrs(), leaving.Gateway.Addrs())...)
			s.waitNotReady("OVN_Southbound")
			s.expectExplanation(stopping.IPv4, 1, "NOT announced", "is down")
			expectKept(t, watcher, s.vm.Addrs())

			s.undisturbed(slices.Concat(s.vm.Addrs(), booted.Addrs()), func() {
				tt.repair(victim)
				s.waitStatus("readiness", func(st status.Status) bool { return st.Ready })
			})
		})
	}
}
