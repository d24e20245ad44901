package wholepath

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// An arm is a way to forward.
type arm struct {
	name, title string
	// setUp makes the node forward in this way. undo restores the node for the next arm.
	setUp func(*site) (undo func())
	// isFloor is set for an arm that redirects every frame without a look-up. It is
	// measured only with a few flows of one VM.
	isFloor bool
	// manyFlows is set for the arms that are also measured with many flows, which takes long.
	manyFlows bool
}

// These are the names of the arms that the tables compare with each other.
const (
	classic10 = "classic10"
	fast      = "fast"
	cache     = "cache"
	insideOVS = "ovs"
	floor     = "floor"
	fastFloor = "fastfloor"
)

// arms lists the arms in the order in which they run. The set-up of insideOVS cannot be
// undone, so it comes last.
var arms = []arm{
	{name: floor, title: "Floor", isFloor: true, setUp: func(s *site) func() { return s.redirect(s.targets[0].vm.Tap) }},
	{name: fastFloor, title: "Floor behind OVS", isFloor: true, setUp: func(s *site) func() { return s.redirect(bridge) }},
	{name: "classic100", title: "Classic, 100", setUp: agentArm(100, state.ModeOVS, "")},
	{name: classic10, title: "Classic, 10", setUp: agentArm(10, state.ModeOVS, "")},
	{name: "bridge", title: "Bridge scope", setUp: agentArm(10, state.ModeOVS, "rule_scope = bridge")},
	{name: fast, title: "Fast path", manyFlows: true, setUp: agentArm(10, state.ModeEBPF, "")},
	{name: cache, title: "Flow cache", manyFlows: true, setUp: agentArm(10, state.ModeEBPF, "fastpath_flow_cache = true")},
	{name: insideOVS, title: "Uplink in OVS", setUp: (*site).routeInOVS},
}

// redirect joins a device and the uplink with eBPF programs that redirect every frame.
func (s *site) redirect(device string) func() {
	s.node.Do(func() {
		launch.Must(s.t, filter.Redirect(device, lab.Uplink, s.leaf.mac))
		launch.Must(s.t, filter.Redirect(lab.Uplink, device, s.targets[0].end.mac))
	})
	return func() { s.node.Sh("tc qdisc del dev %s clsact; tc qdisc del dev %s clsact", device, lab.Uplink) }
}

// agentArm returns the set-up of an arm in which the agent runs and exposes so many IPv4
// addresses. The agent's mode is checked before and after the measurements.
func agentArm(addresses int, mode state.Mode, config string) func(*site) func() {
	return func(s *site) func() {
		s.fill(addresses)
		s.agent = s.node.StartAgent(lab.AgentSpec{Config: fmt.Sprintf("reconcile_interval = 86400\ndataplane = %s\n%s\n", mode, config)})
		s.waitReachable()
		check := func() error { return s.runsAs(mode, addresses) }
		s.Eventually("the agent to forward as the arm says", check)
		return func() {
			launch.Must(s.t, check())
			s.agent.Stop()
			s.agent.Ctl("cleanup", "--config-file", lab.AgentConfig)
		}
	}
}

// runsAs returns an error unless the agent is in this mode and exposes so many IPv4
// addresses. If it has a flow cache, that must be active on all devices.
func (s *site) runsAs(mode state.Mode, addresses int) error {
	var st status.Status
	if err := s.agent.TryStatus(&st); err != nil {
		return err
	}
	exposed := len(slices.DeleteFunc(st.Exposed, func(e status.Exposed) bool { return e.Prefix.Addr().Is6() }))
	if st.Dataplane.Mode != mode || exposed != addresses {
		return fmt.Errorf("its mode is %s, with %d IPv4 addresses", st.Dataplane.Mode, exposed)
	}
	leftOut := func(d state.CachedDevice) bool { return d.LeftOut != "" }
	if c := st.Dataplane.FlowCache; c != nil && (!c.Active || slices.ContainsFunc(c.Devices, leftOut)) {
		return fmt.Errorf("its flow cache is %+v", *c)
	}
	return nil
}

func (s *site) waitReachable() {
	for _, to := range s.targets {
		s.Client.WaitPing(to.outside...)
	}
}

// routeInOVS moves the uplink into a bridge, behind an OVN router that is pinned to
// the node. A packet then never leaves OVS's datapath, and no agent runs.
func (s *site) routeInOVS() func() {
	s.node.AddBridge("br-up")
	s.node.Sh(`ip address flush dev %[1]s
		ovs-vsctl set Bridge br-up other_config:hwaddr=02:00:00:00:01:00 -- add-port br-up %[1]s \
			-- set Open_vSwitch . external_ids:ovn-bridge-mappings=public:%[2]s,uplink:br-up`, lab.Uplink, bridge)
	commands := fmt.Sprintf(`lr-add edge -- set Logical_Router edge options:chassis=%s
		-- ls-add uplink -- lsp-add uplink wire -- set Logical_Switch_Port wire type=localnet addresses=unknown options:network_name=uplink`, s.node.SystemID)
	attach := func(network string, mac net.HardwareAddr, addresses string) {
		commands += fmt.Sprintf(` -- lrp-add edge to-%[1]s %[2]s %[3]s -- lsp-add %[1]s from-%[1]s
			-- set Logical_Switch_Port from-%[1]s type=router addresses=router options:router-port=to-%[1]s`, network, mac, addresses)
	}
	attach("uplink", s.leaf.hop, fmt.Sprintf("%v/30 %v/64", s.node.IPv4, s.node.IPv6))
	for _, n := range s.providers {
		attach(n.Switch, s.node.MAC(bridge), fmt.Sprintf("%v/24 %v/64", n.Gateways()[0], n.Gateways()[1]))
	}
	commands += fmt.Sprintf(" -- lr-route-add edge 0.0.0.0/0 %v -- lr-route-add edge ::/0 %v", s.node.LeafIPv4, s.node.LeafIPv6)
	s.NBCtl(strings.Fields(commands)...)
	s.Sync()
	s.waitReachable()
	return func() {}
}
