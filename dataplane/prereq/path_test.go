package prereq

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// The ifindexes of a fakeNode.
const (
	eth0 = iota + 1
	eth1
	mgmt
	bridge
	vlan
)

// fakeNode has two uplinks with a peer on each, a management NIC, and a VM of each family on a VLAN network.
type fakeNode struct {
	path      Path
	links     map[int]*link
	addresses map[int]string
	rules     []rule
	routes    []nlsock.Route
	// on holds the sysctls that the devices' own attributes do not have.
	on       map[string]bool
	rpFilter uint32
}

func newFakeNode() *fakeNode {
	n := &fakeNode{
		path: Path{
			Carrier:   Routing,
			Announced: map[state.Family][]state.Device{state.IPv4: {"br-ex.7"}, state.IPv6: {"br-ex.7"}},
			Bridges:   []state.Device{"br-ex"},
			Wired:     []state.Device{"br-ex", "br-ex.7"},
			Peers:     []state.Peer{{Address: netip.MustParseAddr("198.18.1.1")}, {Address: netip.MustParseAddr("198.18.2.1")}},
		},
		links:     map[int]*link{},
		addresses: map[int]string{eth0: "198.18.1.2/24", eth1: "198.18.2.2/24", mgmt: "198.18.3.2/24"},
		rules:     []rule{{priority: 32766, action: unix.FR_ACT_TO_TBL, table: unix.RT_TABLE_MAIN, matchesAll: true}},
		routes:    []nlsock.Route{via("0.0.0.0/0", eth0, eth1), via("::/0", eth0, eth1), via("198.19.0.0/16", mgmt), connected("198.18.1.0/24", eth0)},
		on:        map[string]bool{"net.ipv4.conf.all.forwarding": true, "net.ipv6.conf.all.forwarding": true},
	}
	for index, name := range map[int]state.Device{eth0: "eth0", eth1: "eth1", mgmt: "mgmt", bridge: "br-ex", vlan: "br-ex.7"} {
		l := host.Link{Index: index, Name: name, Up: true, MTU4: 1500, MTU6: 1500, Forwards4: true, Forwards6: true}
		n.links[index] = &link{Link: l, hasCarrier: true}
	}
	return n
}

func via(to string, devices ...int) nlsock.Route {
	r := nlsock.Route{Table: unix.RT_TABLE_MAIN, To: netip.MustParsePrefix(to), Type: unix.RTN_UNICAST, Protocol: unix.RTPROT_STATIC}
	for _, device := range devices {
		r.Hops = append(r.Hops, nlsock.Hop{Device: device, Gateway: netip.AddrFrom4([4]byte{198, 18, byte(device), 1})})
	}
	return r
}

func connected(to string, device int) nlsock.Route {
	r := via(to)
	r.Protocol = unix.RTPROT_KERNEL
	r.Hops = []nlsock.Hop{{Device: device}}
	return r
}

func (n *fakeNode) read() *hostPath {
	s := newRouteSummary(&n.path)
	for device, address := range n.addresses {
		s.addAddress(device, netip.MustParsePrefix(address))
	}
	for _, family := range families {
		for _, r := range n.rules {
			s.addRule(family, r)
		}
	}
	for _, r := range n.routes {
		s.addRoute(r)
	}

	h := &hostPath{Path: n.path, hostRPFilter: n.rpFilter}
	h.sysctl = func(f state.Family, device state.Device, name string) bool { return n.on[sysctlName(f, device, name)] }
	var links []link
	for _, l := range n.links {
		links = append(links, *l)
	}
	h.load(links, s)
	return h
}

func (n *fakeNode) useTunnels(endpoint string) {
	n.path.Carrier = Tunnels
	n.path.Endpoint = netip.MustParseAddr(endpoint)
}

// expectProblems compares the findings that are not OK with a part of each, which may begin with the level.
func expectProblems(t *testing.T, findings []state.Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		if f.Level != state.OK {
			got = append(got, fmt.Sprintf("%s: %s; %s", f.Level, f.Detail, f.Remedy))
		}
	}
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("problems = %q\nwant them to contain %q", got, want)
	}
}

func TestPath(t *testing.T) {
	const no4, no6 = "failure: there is no IPv4 route", "failure: there is no IPv6 route"
	blackhole := nlsock.Route{Table: unix.RT_TABLE_MAIN, To: state.IPv4.Default(), Type: unix.RTN_BLACKHOLE}

	for name, tt := range map[string]struct {
		change func(*fakeNode)
		want   []string
	}{
		"all is well":                   {func(*fakeNode) {}, nil},
		"only management and connected": {func(n *fakeNode) { n.routes = n.routes[2:] }, []string{no4, no6}},
		"only a specific route":         {func(n *fakeNode) { n.routes[0] = via("203.0.113.0/24", eth1) }, nil},
		"only a route to the peer":      {func(n *fakeNode) { n.routes[0] = via("198.18.1.1/32", eth0) }, []string{no4}},
		"a default through management":  {func(n *fakeNode) { n.routes[0] = via("0.0.0.0/0", mgmt) }, []string{"leads to mgmt"}},
		"a blackhole that wins":         {func(n *fakeNode) { n.routes = slices.Insert(n.routes, 0, blackhole) }, []string{"drops packets"}},
		"a blackhole that loses":        {func(n *fakeNode) { n.routes = slices.Insert(n.routes, 1, blackhole) }, nil},
		"one uplink down":               {func(n *fakeNode) { n.links[eth0].Up = false }, nil},
		"both without a link": {func(n *fakeNode) {
			n.links[eth0].Up = false
			n.links[eth1].hasCarrier = false
		}, []string{"eth0 is down, eth1 has no carrier", no6}},
		"a dead route before a live one": {func(n *fakeNode) {
			dead := via("0.0.0.0/0", mgmt)
			dead.Hops[0].Dead = true
			n.routes = slices.Insert(n.routes, 0, dead)
		}, nil},
		"a family that is not announced": {func(n *fakeNode) {
			n.routes = n.routes[:1]
			delete(n.path.Announced, state.IPv6)
		}, nil},
		"a named uplink": {func(n *fakeNode) {
			n.routes[0] = via("0.0.0.0/0", mgmt)
			n.path.Uplinks = []state.Device{"mgmt"}
		}, nil},
		"unnumbered peers": {func(n *fakeNode) {
			n.path.Peers = []state.Peer{{Device: "eth0"}}
			n.routes[0] = via("0.0.0.0/0", mgmt)
		}, []string{no4}},
		"a peer some hops away": {func(n *fakeNode) {
			n.path.Peers = []state.Peer{{Address: netip.MustParseAddr("198.51.100.1")}}
			n.routes[0] = via("0.0.0.0/0", mgmt)
			n.routes = append(n.routes, via("198.51.100.1/32", eth0))
		}, []string{no4}},
		"a route reflector on the management network": {func(n *fakeNode) {
			n.path.Peers = []state.Peer{{Address: netip.MustParseAddr("198.18.3.9")}}
			n.routes[0].Protocol = unix.RTPROT_BGP
		}, nil},
		"a peer on the host itself": {func(n *fakeNode) { n.path.Peers = []state.Peer{{Address: netip.MustParseAddr("198.18.3.2")}} }, nil},

		"a table of the operator's": {func(n *fakeNode) {
			n.routes[0].Table = 100
			n.rules = slices.Insert(n.rules, 0, rule{priority: 100, action: unix.FR_ACT_TO_TBL, table: 100})
		}, nil},
		"a table that no rule leads to": {func(n *fakeNode) { n.routes[0].Table = 100 }, []string{no4}},
		"a rule that drops everything": {func(n *fakeNode) {
			n.rules = slices.Insert(n.rules, 0, rule{priority: 9, action: unix.FR_ACT_BLACKHOLE, matchesAll: true})
		}, []string{"ip rule 9 drops", no6}},
		"a rule that drops something": {func(n *fakeNode) {
			n.rules = slices.Insert(n.rules, 0, rule{priority: 9, action: unix.FR_ACT_BLACKHOLE})
		}, nil},

		"only the host's IPv4 switch is off": {func(n *fakeNode) { delete(n.on, "net.ipv4.conf.all.forwarding") }, nil},
		"off beside the path": {func(n *fakeNode) {
			n.links[mgmt].Forwards4 = false
			n.links[bridge].Forwards4 = false
			n.links[eth0].Forwards6 = false
		}, nil},
		"off on the path": {func(n *fakeNode) {
			n.links[vlan].Forwards4 = false
			n.links[eth1].Forwards4 = false
		}, []string{"sysctl -w net.ipv4.conf.br-ex/7.forwarding=1 net.ipv4.conf.eth1.forwarding=1,"}},
		"IPv6 off": {func(n *fakeNode) { delete(n.on, "net.ipv6.conf.all.forwarding") }, []string{"failure: net.ipv6.conf.all.forwarding is off"}},
		"IPv6 off, and not announced": {func(n *fakeNode) {
			delete(n.on, "net.ipv6.conf.all.forwarding")
			delete(n.path.Announced, state.IPv6)
		}, []string{"warning: net.ipv6.conf.all.forwarding is off"}},
		"IPv6 forced on each device": {func(n *fakeNode) {
			delete(n.on, "net.ipv6.conf.all.forwarding")
			for _, l := range n.links {
				n.on[sysctlName(state.IPv6, l.Name, "force_forwarding")] = true
			}
		}, nil},
		"strict rp_filter with equal routes": {func(n *fakeNode) { n.rpFilter = 1 }, nil},
		"strict rp_filter on a standby uplink": {func(n *fakeNode) {
			n.rpFilter = 1
			n.routes = slices.Insert(n.routes, 0, via("0.0.0.0/0", eth0))
		}, []string{"warning: it is strict on eth1"}},

		"tunnels need only their own family": {func(n *fakeNode) {
			n.useTunnels("198.51.100.2")
			n.routes = n.routes[:1]
			n.links[eth0].Forwards4 = false
		}, nil},
		"tunnels without a route": {func(n *fakeNode) {
			n.useTunnels("198.51.100.2")
			n.routes = n.routes[1:]
		}, []string{no4}},
		"tunnels on the link": {func(n *fakeNode) {
			n.useTunnels("198.18.1.2")
			n.routes = n.routes[1:]
		}, nil},
		"a node-local router with one NIC": {func(n *fakeNode) {
			n.path.Carrier = LocalOVN
			n.path.Uplinks = []state.Device{"eth0", "eth1"}
			n.routes = nil
			n.links[eth0].Up = false
		}, nil},
		"a node-local router with none": {func(n *fakeNode) {
			n.path.Carrier = LocalOVN
			n.path.Uplinks = []state.Device{"eth0"}
			n.links[eth0].hasCarrier = false
		}, []string{"eth0 has no carrier"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newFakeNode()
			tt.change(n)
			expectProblems(t, n.read().findings(), tt.want...)
		})
	}
}

func TestMTUs(t *testing.T) {
	n := newFakeNode()
	networks := func(mtu uint32) []state.NetworkMTU {
		return []state.NetworkMTU{{MTU: mtu, Devices: []state.Device{"br-ex"}}}
	}
	n.links[mgmt].MTU4 = 1400
	expectProblems(t, n.read().checkMTUs(networks(1500)))

	n.links[eth0].MTU4 = 9000
	expectProblems(t, n.read().checkMTUs(networks(9000)), "set Interface br-ex mtu_request=9000", "ip link set eth1 mtu 9000")

	n.useTunnels("198.51.100.2")
	expectProblems(t, n.read().checkMTUs(networks(1500)), "warning: eth1 has the MTU 1500, and a provider network needs 1550")
}

func TestOnlyEventsOfThePathCauseAReading(t *testing.T) {
	filter := newEventFilter(newFakeNode().read())
	learned := func(r nlsock.Route) nlsock.Route {
		r.Protocol = unix.RTPROT_BGP
		return r
	}
	for name, tt := range map[string]struct {
		route nlsock.Route
		want  bool
	}{
		"the default route":        {via("0.0.0.0/0", mgmt), true},
		"a route to a peer":        {via("198.18.2.0/25", mgmt), true},
		"a route on a new uplink":  {learned(via("203.0.113.0/24", mgmt)), true},
		"one of the fabric's many": {learned(via("203.0.113.0/24", eth0)), false},
		"a VM's route":             {connected("192.0.2.10/32", vlan), false},
	} {
		if got := filter.routeMatters(tt.route); got != tt.want {
			t.Errorf("%s: it matters = %v", name, got)
		}
	}
}
