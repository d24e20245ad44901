//go:build lab

package dataplane

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// switchRig is a real Open vSwitch in the test's own network namespace.
type switchRig struct {
	*lab.Host
	t *testing.T
}

func newSwitchRig(t *testing.T) switchRig {
	l := lab.New(t)
	r := switchRig{l.Local(), t}
	r.EnableForwarding()
	r.Sh("mkdir -p /run/openvswitch; ovsdb-tool create %s/conf.db %s", l.Dir(), lab.SchemaOVS)
	r.Start("ovsdb-server", "-vsyslog:off", "--remote=punix:/run/openvswitch/db.sock", l.Dir()+"/conf.db")
	r.Sh("ovs-vsctl --retry --no-wait init")
	r.Start("ovs-vswitchd", "-vsyslog:off", "--pidfile")
	r.Sh(`for b in br-a br-old br-foo; do ovs-vsctl add-br $b -- set Bridge $b datapath_type=netdev; ip link set $b up; done
		ovs-vsctl set Bridge br-old protocols=OpenFlow10`)
	return r
}

func (r switchRig) listing() string {
	return r.Sh(`for b in br-a br-old br-foo; do
			ovs-ofctl --no-stats --sort dump-flows $b; ovs-vsctl list-ports $b; ovs-appctl fdb/show $b | sed -n /static/p
		done; ip route show table all | sed /fe80::/d | sed /ff00::/d; ip rule; cat /etc/iproute2/rt_tables 2>/dev/null || true`)
}

// converge uses a new Dataplane, as after a restart. Plan must foretell Apply
// and change nothing, and then find nothing more to do.
func (r switchRig) converge(want *state.State) []state.Change {
	r.t.Helper()
	d, err := Open(slog.New(slog.DiscardHandler))
	if err != nil {
		r.t.Fatal(err)
	}
	defer d.Close()
	before := r.listing()
	planned, planErr := d.Plan(r.t.Context(), want)
	if diff := cmp.Diff(before, r.listing()); diff != "" || planErr != nil || len(planned.Faults) > 0 {
		r.t.Fatalf("Plan: error %v, faults %v, and it changed:\n%s", planErr, planned.Faults, diff)
	}
	result, err := d.Apply(r.t.Context(), want)
	if err != nil || len(result.Faults) > 0 {
		r.t.Fatalf("Apply: %v, %v", result.Faults, err)
	}
	if diff := cmp.Diff(planned.Changes, result.Changes); diff != "" {
		r.t.Errorf("-planned +applied:\n%s", diff)
	}
	if left, err := d.Plan(r.t.Context(), want); len(left.Changes)+len(left.Faults) > 0 || err != nil {
		r.t.Errorf("left to do: %v, %v\n%s", left, err, r.listing())
	}
	return result.Changes
}

func everyKindOfFlow(bridge state.Device) []state.Flow {
	mac, prefix := state.MAC{2, 0, 0, 0, 0, 1}, netip.MustParsePrefix
	flows := []state.Flow{
		{Kind: state.FlowToHost, Family: state.IPv6, SetDst: mac},
		{Kind: state.FlowToRouter, Family: state.IPv4, SetDst: mac},
		{Kind: state.FlowToVRF, Family: state.IPv4, SrcMAC: mac, Prefix: prefix("192.0.2.0/24"), SetDst: mac, Output: 8},
		{Kind: state.FlowToVRF, Family: state.IPv6, SrcMAC: mac, Prefix: prefix("2001:db8::/64"), SetDst: mac, StripVLAN: true, Output: 8},
		{Kind: state.FlowPool, Family: state.IPv4, Prefix: prefix("198.51.100.0/24"), SetDst: mac, Output: 8},
		{Kind: state.FlowBFD, Family: state.IPv4, Prefix: prefix("203.0.113.1/32"), Output: 8},
		{Kind: state.FlowARP, Family: state.IPv4, Output: 8},
	}
	for i := range flows {
		flows[i].Bridge, flows[i].InPort = bridge, 7
	}
	return flows
}

func TestSwitchFollowsTheStateAndKeepsTheOperatorsObjects(t *testing.T) {
	r := newSwitchRig(t)
	r.Sh(`ovs-vsctl add-port br-a vlan-7 tag=7 -- set Interface vlan-7 type=internal
		ovs-ofctl add-flow br-a cookie=1,priority=900,ip,in_port=9,actions=drop
		ovs-ofctl add-flow br-foo cookie=999,priority=900,tcp,in_port=9,actions=drop
		ovs-appctl fdb/add br-a br-a 0 02:00:00:00:00:99
		ip link add ovs-end type veth peer name vrf-end`)
	pristine := r.listing()

	claims := state.Claims{OVS: true}
	want := &state.State{
		Claims:  claims,
		Bridges: []state.Bridge{{Name: "br-a"}, {Name: "br-old"}},
		Flows:   slices.Concat(everyKindOfFlow("br-a"), everyKindOfFlow("br-old")),
		OVS: state.OVS{
			CreateBridges: []state.Device{"br-a"},
			Ports:         []state.Port{{Bridge: "br-a", Name: "ovs-end", Tag: 5}, {Bridge: "br-a", Name: "vlan-100", Tag: 100, Internal: true}},
			StaticMACs:    []state.StaticMAC{{Bridge: "br-a", MAC: state.MAC{2, 0, 0, 0, 0, 1}}},
		},
	}
	if got := r.converge(want); len(got) != len(want.Flows)+3 {
		t.Errorf("the first pass wrote %v", got)
	}
	if got := r.Sh("ovs-vsctl get Port vlan-100 tag; ip -o link show vlan-100"); !strings.HasPrefix(got, "100\n") {
		t.Errorf("the internal port is %s", got)
	}

	r.Sh(`ovs-ofctl add-flow br-a cookie=998,priority=1000,ipv6,in_port=7,dl_src=02:00:00:00:00:01,ipv6_src=2001:db8::/64,actions=mod_dl_dst:02:00:00:00:00:01,strip_vlan,output=8`)
	if got := r.converge(want); len(got) > 0 {
		t.Errorf("with a flow as the Python agent writes it, a restart wrote %v", got)
	}

	r.Sh(`ovs-vsctl set Port vlan-100 tag=3; ovs-appctl fdb/del br-a 0 02:00:00:00:00:01; ovs-ofctl -O OpenFlow13 mod-flows br-a udp,actions=drop`)
	want.OVS.Ports[0] = state.Port{Bridge: "br-old", Name: "ovs-end"}
	const repair = "[{update port vlan-100 on br-a} {update port ovs-end on br-old} {add static MAC 02:00:00:00:00:01 on br-a} " +
		"{update flow bfd from 203.0.113.1/32 in_port=7 to port 8 on br-a}]"
	if got := fmt.Sprint(r.converge(want)); got != repair {
		t.Errorf("the repair wrote %s, want %s", got, repair)
	}

	if got := r.converge(&state.State{Claims: claims, Partial: true}); len(got) > 0 {
		t.Errorf("a partial State wrote %v", got)
	}
	r.converge(&state.State{Claims: claims})
	if diff := cmp.Diff(pristine, r.listing()); diff != "" {
		t.Errorf("an empty State left:\n%s", diff)
	}

	t.Run("plan of the underlay", func(t *testing.T) {
		host := netip.MustParsePrefix("192.0.2.10/32")
		got := switchRig{r.Host, t}.converge(&state.State{
			Claims:  state.Claims{Underlay: true},
			Bridges: []state.Bridge{{Name: "br-a", Table: 200}},
			Routes:  []state.Route{{Table: 200, To: host, Device: "br-a"}},
			Rules:   []state.Rule{{To: host, Table: 200}},
		})
		if len(got) != 3 {
			t.Errorf("wrote %v, want the table's name, the route and the rule", got)
		}
	})
}
