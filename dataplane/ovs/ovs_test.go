package ovs

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

var dumpLines = []struct{ line, want string }{
	{" cookie=0x3e7, priority=900,ip,in_port=1 actions=mod_dl_dst:02:00:00:00:00:01,NORMAL", "ours flow ipv4 in_port=1 to 02:00:00:00:00:01 on br"},
	{" cookie=0x3e7, reset_counts priority=1000,ipv6,in_port=1 actions=set_field:02:00:00:00:00:01->eth_dst,NORMAL", "ours flow ipv6 in_port=1 to 02:00:00:00:00:01 on br"},
	{" priority=900,ip,in_port=1 actions=drop", "foreign flow ipv4 in_port=1 to 00:00:00:00:00:00 on br"},
	{" cookie=0x3e6, priority=900,ip,in_port=1 actions=drop", "foreign flow ipv4 in_port=1 to 00:00:00:00:00:00 on br"},
	{
		" cookie=0x3e6, priority=1000,ipv6,in_port=2,dl_src=fa:16:3e:00:00:01,ipv6_src=2001:db8::/64 actions=mod_dl_dst:02:00:00:00:00:01,pop_vlan,output:3",
		"ours flow from 2001:db8::/64 via fa:16:3e:00:00:01 in_port=2 to port 3 on br",
	},
	{" cookie=0x3e6, priority=1000,ip,in_port=2,dl_src=fa:16:3e:00:00:01 actions=drop", "ours flow from 0.0.0.0/0 via fa:16:3e:00:00:01 in_port=2 to port 0 on br"},
	{" cookie=0x3e7, priority=1000,ip,in_port=1,nw_dst=192.0.2.7 actions=output:2", "ours flow for 192.0.2.7/32 in_port=1 to port 2 on br"},
	{" cookie=0x3e7, priority=1001,udp,in_port=1,nw_src=192.0.2.1,tp_dst=3784 actions=output:2", "ours flow bfd from 192.0.2.1/32 in_port=1 to port 2 on br"},
	{" cookie=0x3e7, priority=1000,arp,in_port=1,arp_op=2 actions=output:2,NORMAL", "ours flow arp in_port=1 to port 2 on br"},
	{" cookie=0x3e7, priority=901,ip,in_port=1 actions=NORMAL", ""},
	{" cookie=0x3e7, priority=900,tcp,in_port=1 actions=NORMAL", ""},
	{" cookie=0x3e7, priority=900,ip actions=NORMAL", ""},
	{" cookie=0x3e7, priority=900,ip,in_port=LOCAL actions=NORMAL", ""},
	{" cookie=0x3e7, idle_timeout=5, priority=900,ip,in_port=1 actions=NORMAL", ""},
	{" cookie=0x3e7, priority=1000,ip,in_port=1,nw_dst=192.0.0.7/255.255.0.255 actions=NORMAL", ""},
	{"NXST_FLOW reply (xid=0x4):", ""},
}

func TestParseEntry(t *testing.T) {
	for _, tt := range dumpLines {
		got := ""
		if e, ok := parseEntry("br", tt.line); ok {
			got = map[bool]string{true: "ours ", false: "foreign "}[e.ours] + e.flow.String()
		}
		if got != tt.want {
			t.Errorf("%q gives %q, want %q", tt.line, got, tt.want)
		}
	}
}

// Nothing that a dump holds may reach ovs-ofctl but as the match of a known flow.
func FuzzRemovalNamesOnlyWhatWasRead(f *testing.F) {
	for _, tt := range dumpLines {
		f.Add(tt.line)
	}
	f.Fuzz(func(t *testing.T, dump string) {
		have := parseTable("br", dump)
		edits, err := have.diff(nil, true)
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range edits {
			m := matchOf(e.flow)
			again, ok := parseEntry("br", string(m)+" actions=drop")
			if !ok || matchOf(again.flow) != m || !have[m].ours || strings.Count(e.command(), "\n") != 1 {
				t.Errorf("%q gives %q", dump, e.command())
			}
		}
	})
}

func randomFlows(r *rand.Rand) (flows []state.Flow) {
	taken := map[match]bool{}
	for range r.IntN(20) {
		f := state.Flow{
			Bridge: "br", Kind: state.FlowKind(r.IntN(len(shapes))), Family: state.IPv4, InPort: state.OFPort(1 + r.IntN(2)),
			SrcMAC: state.MAC{2}, SetDst: state.MAC{2, byte(r.IntN(2))}, StripVLAN: r.IntN(2) == 0, Output: state.OFPort(3 + r.IntN(2)),
			Prefix: netip.MustParsePrefix([]string{"192.0.2.0/24", "192.0.2.1/32", "2001:db8::/64", "::/0"}[r.IntN(4)]),
		}
		if f.Family = state.FamilyOf(f.Prefix.Addr()); validateFlow(f) == nil && !taken[matchOf(f)] {
			taken[matchOf(f)], flows = true, append(flows, f)
		}
	}
	return flows
}

func dumpOf(flows []state.Flow) flowTable {
	var dump strings.Builder
	for _, f := range flows {
		dump.WriteString(strings.TrimPrefix(flowEdit{state.Add, f}.command(), "add"))
	}
	return parseTable("br", dump.String())
}

func TestAnyTableConvergesInOneStep(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		have, want := dumpOf(randomFlows(r)), randomFlows(r)
		edits, err := have.diff(want, true)
		have.apply(edits)
		// A read that follows a write must not look like drift.
		if err != nil || !maps.Equal(have, dumpOf(want)) {
			t.Fatalf("seed %d: error %v, table\n%v, want\n%v", seed, err, have, dumpOf(want))
		}
		if again, _ := have.diff(want, true); len(again) > 0 {
			t.Fatalf("seed %d: a second pass writes %v", seed, again)
		}
	}
}

func TestARefusedFlowCostsOnlyItself(t *testing.T) {
	good := state.Flow{Family: state.IPv4, InPort: 1}
	have := parseTable("br", "cookie=0x1, priority=900,ip,in_port=2 actions=drop")
	for says, bad := range map[string]state.Flow{
		"another cookie": {Family: state.IPv4, InPort: 2},
		"two flows":      {Family: state.IPv4, InPort: 1, SetDst: state.MAC{2}},
		"unknown kind":   {Kind: 99, Family: state.IPv4, InPort: 3},
		"cannot be for":  {Kind: state.FlowARP, Family: state.IPv6, InPort: 3, Output: 4},
		"port number":    {Kind: state.FlowARP, Family: state.IPv4, InPort: 3, Output: 0xfffd},
		"host bits":      {Kind: state.FlowPool, Family: state.IPv4, InPort: 3, Output: 4, Prefix: netip.MustParsePrefix("192.0.2.1/24")},
		"own traffic":    {Kind: state.FlowPool, Family: state.IPv4, InPort: 3, Output: 4, Prefix: state.IPv4.Default()},
	} {
		edits, err := have.diff([]state.Flow{good, bad}, true)
		if len(edits) != 1 || edits[0].flow != good || !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%s: edits %v, error %v", says, edits, err)
		}
	}
}

func TestPortPlan(t *testing.T) {
	mark := map[string]string{markKey: markValue}
	ports := []portRow{
		{Name: "same", ExternalIDs: mark},
		{Name: "surplus", ExternalIDs: mark},
		{Name: "veth-ovs-7"},
		{Name: "ovs0123abcd-ef"},
		{Name: "vlan-7", Tag: new(7)},
		{Name: "vlan-8", Tag: new(8)},
		{Name: "vlan-9", Tag: new(9)},
	}
	bridge := bridgeRow{Name: "br"}
	var interfaces []interfaceRow
	for i, p := range ports {
		ports[i].UUID = p.Name
		bridge.Ports = append(bridge.Ports, p.Name)
		interfaces = append(interfaces, interfaceRow{Name: p.Name})
		if p.Tag != nil {
			interfaces[i].Type = "internal"
		}
	}
	l := newLayout([]bridgeRow{bridge}, ports, interfaces)
	want := state.OVS{CreateBridges: []state.Device{"br", "br-new"}, Ports: []state.Port{
		{Bridge: "br", Name: "same"},
		{Bridge: "br", Name: "new"},
		{Bridge: "br", Name: "vlan-7", Tag: 7, Internal: true},
		{Bridge: "br", Name: "vlan-8", Tag: 80, Internal: true},
	}}
	plan := l.Plan(want, true)
	var got []string
	for _, steps := range [][]Step{plan.Create, plan.Attach, plan.Remove} {
		for _, s := range steps {
			got = append(got, fmt.Sprint(s.Op, " ", s.Device, map[bool]string{true: " refused"}[s.Refused != nil]))
		}
	}
	const steps = "add br-new, update vlan-7, add vlan-8 refused, add new, remove ovs0123abcd-ef, remove surplus, remove veth-ovs-7"
	if strings.Join(got, ", ") != steps {
		t.Errorf("steps = %q, want %s", got, steps)
	}
	if removals := l.Plan(state.OVS{}, false).Remove; len(removals) > 0 {
		t.Errorf("without prune, it removes %v", removals)
	}
}
