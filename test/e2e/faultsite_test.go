//go:build lab

package e2e

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// faultSite is a site at which things go wrong. Its VM must not notice. A spare
// VM comes and goes, to show that the agent follows the cloud, and an operator
// has objects of every kind on the node.
type faultSite struct {
	*site
	tools    toolbox
	operator operatorObjects
	// steady is what must stay announced.
	steady  []netip.Addr
	spare   *lab.VM
	spareUp bool
	// healthy is the node's state with and without the spare VM, and mode the
	// dataplane, as they were before the first fault.
	healthy map[bool][]string
	mode    state.Mode
}

// newFaultSite leaves it to begin to start the agent.
func newFaultSite(t *testing.T, spec lab.CloudSpec) *faultSite {
	t.Helper()
	s := &faultSite{site: newSite(t, spec), spareUp: true, healthy: map[bool][]string{}}
	s.steady = s.vm.Addrs()
	s.spare = s.public.VM("spare", s.node)
	s.tools = newToolbox(t, s.Dir())
	s.operator = addOperator(s.node)
	return s
}

// begin starts the agent, and records what a healthy node looks like.
func (s *faultSite) begin(mode state.Mode, spec lab.AgentSpec) {
	s.t.Helper()
	s.mode = mode
	s.launch(spec)
	for range 2 {
		s.toggleSpare()
		s.waitCalm()
		s.healthy[s.spareUp] = hostState(s.node)
	}
	s.operator.expectIntact(s.t)
}

func (s *faultSite) launch(spec lab.AgentSpec) {
	s.t.Helper()
	spec.Env, spec.Flags = []string{"PATH=" + s.tools.dir}, []string{"--dataplane=" + string(s.mode)}
	s.start(spec)
}

// toggleSpare takes the spare VM's port down, or brings it back.
func (s *faultSite) toggleSpare() {
	s.t.Helper()
	if s.spareUp = !s.spareUp; s.spareUp {
		s.spare.Plug()
	} else {
		s.spare.Unplug()
	}
}

// waitSpare waits until the leaf has followed the spare VM.
func (s *faultSite) waitSpare() {
	s.t.Helper()
	if s.spareUp {
		s.waitRoutes(s.spare.Addrs()...)
	} else {
		s.waitWithdrawn(s.spare.Addrs()...)
	}
}

// waitCalm waits until the status shows no trouble, and both it and the leaf
// hold exactly the addresses of the VMs that are up.
func (s *faultSite) waitCalm() {
	s.t.Helper()
	var want []netip.Prefix
	for _, addr := range slices.Concat(s.steady, map[bool][]netip.Addr{true: s.spare.Addrs()}[s.spareUp]) {
		want = append(want, state.HostPrefix(addr))
	}
	slices.SortFunc(want, netip.Prefix.Compare)
	s.waitStatus(fmt.Sprint("no fault, and exposure of ", want), func(st status.Status) bool {
		return st.Ready && !slices.ContainsFunc(st.Faults, isTrouble) && st.Dataplane.Mode == s.mode &&
			slices.EqualFunc(st.Exposed, want, func(e status.Exposed, p netip.Prefix) bool { return e.Prefix == p })
	})
	s.Eventually(fmt.Sprint("the leaf to hold ", want), func() error {
		routes := s.Leaf.Routes()
		maps.DeleteFunc(routes, func(p netip.Prefix, _ []lab.Path) bool {
			// FRR also passes on the addresses of the bridge.
			return p.Addr().IsLinkLocalUnicast() || state.NDPRange.Contains(p.Addr())
		})
		stale := slices.ContainsFunc(want, func(p netip.Prefix) bool { return len(routes[p]) != 1 || routes[p][0].Stale })
		if stale || len(routes) != len(want) {
			return fmt.Errorf("it holds %.1000s", fmt.Sprint(routes))
		}
		return nil
	})
}

// isTrouble leaves out the agent's warnings about the lab's stand-ins for a VRF.
func isTrouble(f state.Fault) bool { return !strings.Contains(f.Cause, "is used as it is") }

// waitRecovered waits until nothing is left of a fault, in the status, at the
// leaf or on the node.
func (s *faultSite) waitRecovered(from string) {
	s.t.Helper()
	s.waitHost("recovery from "+from, s.healthy[s.spareUp])
	s.waitCalm()
}

// carriesTraffic is false where FRR has only a stand-in for its VRF.
func (s *faultSite) carriesTraffic() bool { return s.node.FRR == nil || lab.InGuest() }

// endures runs a fault from its start to its end. The steady addresses must
// lose neither a packet nor their routes, the node must recover, and the
// operator's objects must be unchanged.
func (s *faultSite) endures(name string, fault func()) {
	s.t.Helper()
	s.t.Log(name)
	var streams []*lab.Stream
	if s.carriesTraffic() {
		s.Client.WaitPing(s.steady...)
		for _, addr := range s.steady {
			streams = append(streams, s.Client.Stream(addr))
		}
	}
	watcher := s.Leaf.Watch()
	fault()
	s.waitRecovered(name)
	for _, stream := range streams {
		stream.ExpectNoLoss()
	}
	expectKept(s.t, watcher, s.steady)
	s.operator.expectIntact(s.t)
}

// expectKept fails the test if the leaf has lost a route to one of the addresses.
func expectKept(t *testing.T, watcher *lab.Watcher, addrs []netip.Addr) {
	t.Helper()
	for _, p := range watcher.Withdrawn() {
		if slices.Contains(addrs, p.Addr()) {
			t.Errorf("the healthy route to %v was withdrawn", p)
		}
	}
}

// restartUnready starts a new agent, which is not expected to become ready.
func (s *faultSite) restartUnready(spec lab.AgentSpec) {
	s.t.Helper()
	s.agent.Stop()
	spec.NoWait = true
	s.launch(spec)
}

// operatorObjects are an operator's own settings on a node. They stand close to
// the agent's, but none keeps the fast path down.
type operatorObjects struct {
	node    *lab.Node
	lines   []string
	filters string
}

const operatorFlows = `
	ovs-ofctl add-flow br-ex cookie=7,priority=900,ip,in_port=77,actions=drop
	ovs-ofctl add-flow br-ex cookie=999,priority=5,udp,tp_dst=9,actions=drop`

func addOperator(n *lab.Node) operatorObjects {
	before := hostState(n)
	n.Sh(`
		ip rule add priority 32000 iif lo to 192.0.2.200 lookup 77
		ip -6 rule add priority 32000 iif lo to 2001:db8:100::200 lookup 77
		ip route add 192.0.2.200 dev eth0 table 77
		ip -6 route add 2001:db8:100::200 dev eth0 table 77
		ip neighbour add 192.0.2.200 lladdr fa:16:3e:00:02:00 dev eth0 nud permanent
		for device in eth0 br-ex; do
			tc qdisc add dev $device clsact
			tc filter add dev $device ingress prio 9 protocol ip u32 match ip dst 192.0.2.200/32 flowid 1:1
		done` + operatorFlows)
	if n.FRR != nil {
		n.FRR.Vtysh("configure", fmt.Sprint("router bgp ", lab.NodeAS), "neighbor uplink description kept",
			"address-family ipv4 unicast", "maximum-paths 3", "end", "write memory")
	}
	o := operatorObjects{node: n, lines: minus(hostState(n), before)}
	o.filters = o.listFilters()
	return o
}

func (o operatorObjects) listFilters() string {
	return o.node.Sh("for device in eth0 br-ex; do tc filter show dev $device ingress prio 9; done")
}

func (o operatorObjects) expectIntact(t *testing.T) {
	t.Helper()
	if gone := minus(o.lines, hostState(o.node)); len(gone) > 0 {
		t.Errorf("the operator has lost %q", gone)
	}
	if got := o.listFilters(); got != o.filters || got == "" {
		t.Errorf("the operator's tc filters are now\n%s\nand were\n%s", got, o.filters)
	}
}

// toolbox is a directory that stands for the agent's whole PATH, so that a test
// can break a tool for that agent alone.
type toolbox struct {
	t   *testing.T
	dir string
}

func newToolbox(t *testing.T, parent string) toolbox {
	t.Helper()
	b := toolbox{t: t, dir: filepath.Join(parent, "tools")}
	b.must(os.Mkdir(b.dir, 0o755))
	for _, tool := range []string{"ovn-bgp-agent", "ovs-ofctl"} {
		b.restore(tool)
	}
	return b
}

func (b toolbox) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b toolbox) path(tool string) string { return filepath.Join(b.dir, tool) }

func (b toolbox) restore(tool string) {
	b.t.Helper()
	original, err := exec.LookPath(tool)
	b.must(err)
	b.must(os.Symlink(original, b.path("new")))
	b.must(os.Rename(b.path("new"), b.path(tool)))
}

// replace puts a shell script in a tool's place. The script has the lab's PATH.
func (b toolbox) replace(tool, script string) {
	b.t.Helper()
	// A file that this process had open for writing might be busy when it is run.
	write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, b.path("new"))
	write.Stdin = strings.NewReader(fmt.Sprintf("#!/bin/sh\nPATH=%s\n%s\n", os.Getenv("PATH"), script))
	b.must(write.Run())
	b.must(os.Rename(b.path("new"), b.path(tool)))
}
