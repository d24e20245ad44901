//go:build lab

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// addOperatorsObjects puts things on the node that resemble the agent's, and
// returns them as lines of hostState.
func (s *site) addOperatorsObjects() []string {
	s.t.Helper()
	before := hostState(s.node)
	s.node.Sh(`
		mkdir -p /etc/iproute2; printf '200 br-ex\n77 mine' >> /etc/iproute2/rt_tables
		ip link set br-ex up
		ip rule add priority 100 to 192.0.2.200 lookup 200
		ip rule add priority 32000 from 192.0.2.201 lookup 200
		ip rule add priority 32000 to 192.0.2.202 fwmark 7 lookup 200
		ip rule add priority 32000 to 192.0.2.203 lookup 77
		ip route add 192.0.2.204 dev br-ex table 200 proto bgp
		ip route add 192.0.2.205 dev br-ex table 200 metric 5
		ip route add 192.0.2.206 dev eth0 table 200
		ip route add unreachable 192.0.2.207 table 200
		ip route add 192.0.2.208 dev br-ex table 77
		ip address add 169.254.169.254/32 dev br-ex
		ip neighbour add 192.0.2.209 lladdr 02:00:00:00:00:09 dev br-ex nud permanent
		ip neighbour add proxy 2001:db8:100::209 dev br-ex
		ovs-ofctl add-flow br-ex cookie=7,priority=900,ip,in_port=77,actions=drop
		ovs-ofctl add-flow br-ex cookie=999,priority=5,udp,tp_dst=9,actions=drop`)
	return slices.DeleteFunc(minus(hostState(s.node), before), func(line string) bool { return line == "up br-ex" })
}

func TestLeftoversGoAndOperatorsObjectsStay(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	operators := s.addOperatorsObjects()
	s.node.Sh(`
		ip rule add priority 32000 to 192.0.2.99 lookup 200
		ip rule add priority 32000 to 198.51.100.1/24 lookup 200
		ip rule add priority 32000 to %[1]s lookup 200
		ip rule add priority 32000 to %[1]s lookup 200 protocol static
		ip route add 192.0.2.99 dev br-ex table 200
		ip route add 198.51.100.0/24 via 192.0.2.99 dev br-ex table 200
		ip neighbour add 192.0.2.99 lladdr 02:00:00:00:00:99 dev br-ex nud permanent
		ip neighbour add 192.0.2.98 lladdr fa:16:3e:00:00:98 dev br-ex nud permanent
		ip neighbour add %[1]s lladdr fa:16:3e:00:00:97 dev br-ex nud permanent
		ip neighbour add proxy 2001:db8:999:: dev br-ex
		ip address add 169.254.3.3/32 dev br-ex
		ip address add fd53:d91e:400:7f17::3:3/128 dev br-ex
		ovs-ofctl add-flow br-ex cookie=999,priority=900,ip,in_port=99,actions=mod_dl_dst:02:00:00:00:00:01,NORMAL`, s.vm.IPv4)
	s.start(lab.AgentSpec{})
	s.Eventually("only what is wanted and the operator's objects are left", func() error {
		got := hostState(s.node)
		for i := range got { // Either twin of the VM's rule may be the one that is kept.
			got[i] = strings.TrimSuffix(got[i], " proto static")
		}
		// The operator has routes in the bridge's table, so each address gets a rule.
		want := slices.Concat(operators, bridgeLinesWithoutRules, portLines(s.vm.Port), addressRules(s.vm.Port))
		if surplus, missing := minus(got, want), minus(want, got); len(surplus)+len(missing) > 0 {
			return fmt.Errorf("surplus %q, missing %q", surplus, missing)
		}
		return nil
	})

	s.node.VSCtl("remove", "Open_vSwitch", ".", "external_ids", "ovn-bridge-mappings")
	s.waitWithdrawn(s.vm.Addrs()...)
	s.waitHost("the unmapped bridge has only the operator's objects", operators, lines("up br-ex"))
}

func TestBridgeUnmappedWhileTheAgentWasDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	s.agent.Stop()
	s.node.AddBridge("br-provider")
	s.node.AddPatchPorts("br-provider", "provnet-public2")
	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings=public:br-provider")
	s.NBCtl("set", "Logical_Switch_Port", "provnet-public", "name=provnet-public2")
	s.node.Sh("rm /etc/iproute2/rt_tables")
	watcher := s.Leaf.Watch()
	s.agent.Start()

	moved := lines("%s", strings.ReplaceAll(strings.Join(slices.Concat(bridgeLines, portLines(s.vm.Port)), "\n"), "br-ex", "br-provider"))
	s.waitHost("all has moved to the new bridge", moved, lines("up br-ex"))
	watcher.ExpectNone()
}

func TestFlowsOnBridgesLimitedToOneOpenFlowVersion(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	for _, version := range []string{"OpenFlow10", "OpenFlow13"} {
		s.node.VSCtl("set", "Bridge", "br-ex", "protocols="+version)
		s.node.OFCtl("-O", version, "del-flows", "br-ex", "cookie=999/-1")
		s.node.OFCtl("-O", version, "add-flow", "br-ex", "cookie=999,priority=900,ip,in_port=99,actions=NORMAL")
		s.start(lab.AgentSpec{})
		s.waitHost("flows with "+version, bridgeLines, portLines(s.vm.Port))
		s.node.OFCtl("-O", version, "del-flows", "br-ex", "cookie=999/-1")
		s.waitHost("flows repaired with "+version, bridgeLines, portLines(s.vm.Port))
		s.agent.Stop()
	}
}

func TestAnnouncementWaitsForItsPath(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: []lab.NodeSpec{{}}})
	s.node.VSCtl("del-br", "br-ex")
	s.node.VSCtl("--if-exists", "del-port", "patch-br-int-to-provnet-public")
	s.start(lab.AgentSpec{NoWait: true})
	s.waitNotReady("192.0.2.10/32 is held", "br-ex does not exist")
	if out, err := s.node.Try("ip", "link", "show", "br-ex"); err == nil {
		t.Errorf("the agent took the bridge's name: %s", out)
	}
	s.node.AddBridge("br-ex")
	s.waitNotReady("192.0.2.10/32 is held", "patch port")
	if routes := s.Leaf.Routes(); len(routes) > 0 {
		t.Errorf("announced without a patch port: %v", routes)
	}

	// Another owner's route costs only the address that it is in the way of.
	s.node.Sh("ip route replace %s dev eth0 table br-ex proto static", s.vm.IPv4)
	s.waitFault("route 192.0.2.10/32", "not the agent's")
	s.node.AddPatchPorts("br-ex", "provnet-public")
	s.waitRoutes(s.vm.IPv6)
	if got := s.Leaf.Announcers(s.vm.IPv4); len(got) > 0 {
		t.Errorf("an address without its route is announced by %q", got)
	}
	s.node.Sh("ip route del %s table br-ex proto static", s.vm.IPv4)
	s.waitRoutes(s.vm.IPv4)
	s.waitHost("all is wired", bridgeLines, portLines(s.vm.Port))
}

func TestTableIsReusedAndNeverTheVRFs(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.node.Sh(`
		echo '10 br-ex' > /etc/iproute2/rt_tables
		ip link set br-ex up
		ip rule add priority 32000 to %[1]s lookup 10
		ip route add %[1]s dev br-ex table 10`, s.vm.IPv4)
	s.start(lab.AgentSpec{})
	const want = "32000:\tnot from all to 127.0.0.1 lookup 252 suppress_prefixlength 0 proto 3"
	if got := s.node.Run("ip", "-N", "rule", "show", "priority", "32000"); got != want {
		t.Errorf("rules = %q, want %q", got, want)
	}

	// A container forgets the file, and may not be able to write it.
	s.agent.Stop()
	s.node.Sh("rm /etc/iproute2/rt_tables; mount -o remount,bind,ro /etc/iproute2")
	s.agent.Start()
	s.waitFault("rt_tables entry 252 br-ex", "read-only")
	if st := s.waitStatus("ready", func(st status.Status) bool { return st.Ready }); st.Writes != 0 {
		t.Errorf("%d writes to adopt a table that is in service", st.Writes)
	}
}

func TestNothingIsWithdrawnWithoutACompleteView(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	watcher := s.Leaf.Watch()

	s.NB.Stop()
	s.waitNotReady("OVN_Northbound", "not connected")
	s.agent.Stop()
	s.start(lab.AgentSpec{NoWait: true})
	s.waitNotReady("OVN_Northbound", "not been read")
	s.node.OFCtl("del-flows", "br-ex", "cookie=999/-1")
	s.waitHost("all is held, and the flows are repaired", bridgeLines, portLines(s.vm.Port))
	s.NB.Start()
	s.agent.WaitReady()

	s.NBCtl("ls-del", s.public.Switch)
	s.waitNotReady("holds no switch")
	s.waitHost("all is held", bridgeLines, portLines(s.vm.Port))
	watcher.ExpectNone()

	// With another switch, the view is complete, and no deleted row is needed.
	s.NBCtl("ls-add", "another")
	s.waitWithdrawn(s.vm.Addrs()...)
	s.waitHost("the VM and the bridge are unwired", []string{"up br-ex"})
}

func TestOtherNodesPortsAndLivenessStampsCauseNoWork(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: make([]lab.NodeSpec, 2)})
	s.start(lab.AgentSpec{})
	before := s.waitMode(state.ModeEBPF)
	for i := range 20 {
		s.NBCtl("set", "NB_Global", ".", fmt.Sprintf(`external_ids:"neutron:liveness_check_at"=%d`, i))
	}
	s.public.VM("elsewhere", s.Nodes[1])
	second := s.public.VM("second", s.node)
	s.waitRoutes(second.Addrs()...)
	after := s.waitMode(state.ModeEBPF)
	// A route and a neighbour for each family of the local VM.
	if got := after.Writes - before.Writes; got != 4 {
		t.Errorf("%d writes, want 4", got)
	}
	if got := after.Passes - before.Passes; got >= 20 {
		t.Errorf("%d passes, so liveness stamps cause them", got)
	}
}
