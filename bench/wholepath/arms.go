package wholepath

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"syscall"

	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// An arm is a way to forward.
type arm struct {
	name, title string
	// mode is the one in which the agent forwards under its settings. It is empty for an arm without the agent.
	mode     state.Mode
	settings string
}

const (
	floor     = "floor"
	insideOVS = "ovs"
	classic   = "classic"
	fast      = "fast"
	byDefault = "default"
)

// arms lists the arms in the order in which they run. The agent comes last, because a kernel that has
// once had an ip rule checks each source address more slowly. The flow cache comes last of all, so
// that no other arm meets its probes.
var arms = []arm{
	{name: floor, title: "Floor"},
	{name: insideOVS, title: "Uplink inside OVS"},
	{name: classic, title: "Classic", mode: state.ModeOVS, settings: "dataplane = ovs"},
	{name: fast, title: "Fast path alone", mode: state.ModeEBPF, settings: "fastpath_flow_cache = false"},
	{name: byDefault, title: "Default", mode: state.ModeEBPF},
}

// setUp makes the node forward as the arm says. undo restores the node for the next arm.
func (s *site) setUp(a arm) (undo func()) {
	s.arm = a
	switch a.name {
	case floor:
		return func() {} // Each path has a floor of its own.
	case insideOVS:
		return s.routeInOVS()
	}
	s.configure(a.settings)
	return func() { launch.Must(s.t, s.runsAsArmSays(usualAddresses)) }
}

// redirect joins the two ends of a route with eBPF programs that redirect every frame.
func (s *site) redirect(r route) (undo func()) {
	// On a gateway node, both directions come in by the uplink and leave by it.
	ways := map[*station]*station{r[client].station: r[server].station, r[server].station: r[client].station}
	var attached []io.Closer
	s.node.Do(func() {
		for from, to := range ways {
			program, err := filter.RedirectByTCX(from.nodeDevice, to.nodeDevice, to.mac)
			launch.Must(s.t, err)
			attached = append(attached, program)
		}
	})
	return func() {
		for _, program := range attached {
			launch.Must(s.t, program.Close())
		}
	}
}

// routeInOVS gives the node a second uplink in a bridge, behind an OVN router that is pinned to the
// node. A frame then never leaves OVS's datapath. Tunnels keep the first uplink, where they cost least.
func (s *site) routeInOVS() (undo func()) {
	const device = "eth2"
	near := addresses{netip.MustParseAddr("198.18.2.2"), netip.MustParseAddr("2001:db8:ff00:2::2")}
	far := addresses{near[ipv4].Prev(), near[ipv6].Prev()}
	host := s.Host("internet")
	s.link(device, host, "eth0")
	host.AddAddress("eth0", far[ipv4].String()+"/24", far[ipv6].String()+"/64")
	host.AddAddress("lo", outside[ipv4].String()+"/32", outside[ipv6].String()+"/128")
	s.routeProviders(host, near)
	s.internet = s.newStation(host, "eth0", device)

	s.node.Sh(`ovs-vsctl add-br br-up -- set Bridge br-up other_config:hwaddr=02:00:00:00:01:00 -- add-port br-up %s \
		-- set Open_vSwitch . external_ids:ovn-bridge-mappings=public:%s,uplink:br-up`, device, bridge)
	add := fmt.Sprintf(`lr-add edge -- set Logical_Router edge options:chassis=%s
		-- ls-add uplink -- lsp-add uplink wire -- set Logical_Switch_Port wire type=localnet addresses=unknown options:network_name=uplink`, s.node.SystemID)
	remove := "lr-del edge -- ls-del uplink"
	const attach = ` -- lrp-add edge to-%[1]s %[2]v %[3]v/%[4]d %[5]v/64 -- lsp-add %[1]s from-%[1]s
		-- set Logical_Switch_Port from-%[1]s type=router addresses=router options:router-port=to-%[1]s`
	add += fmt.Sprintf(attach, "uplink", s.internet.nodeMAC, near[ipv4], 24, near[ipv6])
	for _, n := range s.providers {
		add += fmt.Sprintf(attach, n.Switch, s.bridgeMAC, n.Gateways()[ipv4], n.Subnets[ipv4].Bits(), n.Gateways()[ipv6])
		remove += " -- lsp-del from-" + n.Switch
	}
	s.nbctl("--wait=hv %s -- lr-route-add edge 0.0.0.0/0 %v -- lr-route-add edge ::/0 %v", add, far[ipv4], far[ipv6])

	return func() {
		s.nbctl("--wait=hv %s", remove)
		s.node.VSCtl("del-br", "br-up", "--", "set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings=public:"+bridge)
		s.node.Run("ip", "link", "set", device, "down")
		s.internet = s.leaf
	}
}

// configure starts or reloads the agent with these settings, and waits until it forwards as the arm says.
func (s *site) configure(settings string) {
	spec := lab.AgentSpec{Config: settings, NoWait: true}
	if s.agent == nil {
		s.agent = s.node.StartAgent(spec)
	} else {
		s.node.WriteAgentConfig(spec)
		s.agent.Signal(syscall.SIGHUP)
	}
	s.awaitAgent(usualAddresses)
}

// expose has the running agent expose so many IPv4 addresses.
func (s *site) expose(count int) {
	s.fill(count)
	s.awaitAgent(count)
}

func (s *site) awaitAgent(addresses int) {
	s.Eventually("the agent to forward as the arm says", func() error { return s.runsAsArmSays(addresses) })
}

// agentStatus asks the agent directly, which costs an emulated guest far less than a command does.
func (s *site) agentStatus() (status.Status, error) {
	return status.Client{Socket: s.node.Path("/run/ovn-bgp-agent/agent.sock")}.Status(context.Background())
}

// runsAsArmSays returns an error unless the agent is ready, in the arm's mode, and exposes so many
// IPv4 addresses. The flow cache must run in the default arm, on all devices and paths, and in no other arm.
func (s *site) runsAsArmSays(addresses int) error {
	st, err := s.agentStatus()
	if err != nil {
		return err
	}
	if !st.Ready || !st.Converged {
		return fmt.Errorf("it is not ready, or has not converged: %q", st.NotReady)
	}
	exposed := len(slices.DeleteFunc(st.Exposed, func(e status.Exposed) bool { return e.Prefix.Addr().Is6() }))
	if st.Dataplane.Mode != s.arm.mode || exposed != addresses {
		return fmt.Errorf("its mode is %s, with %d IPv4 addresses", st.Dataplane.Mode, exposed)
	}
	cache := st.Dataplane.FlowCache
	if s.arm.name != byDefault {
		if cache != nil && cache.Active {
			return errors.New("its flow cache runs")
		}
		return nil
	}
	deviceLeftOut := func(d state.CachedDevice) bool { return d.LeftOut != "" }
	pathLeftOut := func(p state.CachedPath) bool { return p.LeftOut != "" }
	if cache == nil || !cache.Active || slices.ContainsFunc(cache.Devices, deviceLeftOut) || slices.ContainsFunc(cache.Paths, pathLeftOut) {
		return fmt.Errorf("its flow cache is %+v", cache)
	}
	return nil
}
