package flowcache

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/state"
)

// sampleHost has two provider bridges, a VNI, and tunnels that travel by a VLAN of a NIC that is an uplink too.
func sampleHost() *hostView {
	h := newHostView()
	h.want = &Want{
		Uplinks:     []state.Device{"eth0", "vxlan-7"},
		Crossed:     []state.Device{"br-ex", "br-ex.100", "br-two", "vrf-7", "br-7", "veth-vrf", "veth-ovs"},
		TunnelPeers: []netip.Addr{netip.MustParseAddr("198.18.0.2")},
	}
	h.carriers = []int{4}
	h.addresses = []netip.Addr{netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("2001:db8::1")}
	h.links = map[int]link{
		2:  {name: "ovs-system", kind: state.KindOVS},
		3:  {name: "eth0"},
		4:  {name: "eth0.4", kind: state.KindVLAN, lower: 3},
		5:  {name: "eth0.5", kind: state.KindVLAN, lower: 3},
		6:  {name: "management"},
		7:  {name: "genev_sys_6081", kind: "geneve", port: genevePort, master: 2},
		8:  {name: "tap1", kind: "tun", master: 2},
		9:  {name: "tap2", kind: state.KindVeth, master: 2},
		10: {name: "br-ex", kind: state.KindOVS},
		11: {name: "br-ex.100", kind: state.KindVLAN, lower: 10},
		12: {name: "br-ex.200", kind: state.KindVLAN, lower: 10},
		13: {name: "br-two", kind: state.KindOVS},
		14: {name: "vrf-7", kind: state.KindVRF},
		15: {name: "br-7", kind: state.KindBridge, master: 14},
		16: {name: "vxlan-7", kind: state.KindVXLAN, master: 15},
		17: {name: "veth-vrf", kind: state.KindVeth, master: 14, lower: 18},
		18: {name: "veth-ovs", kind: state.KindVeth, master: 2, lower: 17},
		19: {name: "vpn", kind: "tun"},
	}
	for ifindex, l := range h.links {
		l.ethernet, l.mtu = true, 1500
		h.links[ifindex] = l
	}
	_ = h.assignUses()
	return h
}

func TestUses(t *testing.T) {
	h := sampleHost()
	got := map[use]string{}
	for ifindex := range 20 {
		if d := h.devices[ifindex]; d != nil {
			got[d.use] += " " + string(h.links[ifindex].name)
		}
	}
	want := map[use]string{
		useTap:     " tap1 tap2",
		useUplink:  " eth0 eth0.4 vxlan-7",
		useTunnel:  " genev_sys_6081",
		useCrossed: " br-ex br-ex.100 br-two vrf-7 br-7 veth-vrf veth-ovs",
		useStacked: " eth0.5 br-ex.200",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnObstacleTakesOnlyWhatWouldSkipIt(t *testing.T) {
	const allRouted = "br-ex br-ex.100 br-two vrf-7 br-7 vxlan-7 veth-vrf veth-ovs"
	shaper := func(ifindex int) func(*hostView) {
		return func(h *hostView) { h.devices[ifindex].skippedTC = "the qdisc tbf" }
	}
	edit := func(ifindex int, change func(*link)) func(*hostView) {
		return func(h *hostView) {
			l := h.links[ifindex]
			change(&l)
			h.links[ifindex] = l
		}
	}
	policy := func(direction, from, to string) func(*hostView) {
		return func(h *hostView) {
			h.ipsec = []host.Policy{{Direction: direction, From: netip.MustParsePrefix(from), To: netip.MustParsePrefix(to)}}
		}
	}
	for name, tt := range map[string]struct {
		change func(*hostView)
		// devices and paths are those that are left out, and off has what the policy forbids.
		devices, paths, off string
	}{
		"nothing":                         {change: func(*hostView) {}},
		"a policer on a tap":              {change: shaper(8), devices: "tap1"},
		"a small MTU":                     {change: edit(9, func(l *link) { l.mtu = 500 }), devices: "tap2"},
		"XDP on a tap runs first":         {change: edit(8, func(l *link) { l.xdp = true })},
		"a shaper on a bridge":            {change: shaper(10), devices: "br-ex br-ex.100", paths: "routed"},
		"one on its VLAN device":          {change: shaper(11), devices: "br-ex br-ex.100", paths: "routed"},
		"one on a foreign VLAN of it":     {change: shaper(12), devices: "br-ex br-ex.100 br-ex.200", paths: "routed"},
		"one on a VLAN of an uplink":      {change: shaper(5), devices: "eth0 eth0.5"},
		"XDP on a bridge":                 {change: edit(13, func(l *link) { l.xdp = true }), devices: "br-two", paths: "routed"},
		"a shaper in a VNI":               {change: shaper(18), devices: "vrf-7 br-7 vxlan-7 veth-vrf veth-ovs", paths: "routed"},
		"a shaper on the Geneve device":   {change: shaper(7), devices: "genev_sys_6081", paths: "to_tunnel from_tunnel", off: "wrap unwrap"},
		"a filter on the tunnels' VLAN":   {change: shaper(4), devices: "eth0.4", paths: "to_tunnel from_tunnel"},
		"an uplink in a foreign bridge":   {change: edit(3, func(l *link) { l.master = 6 }), devices: "eth0"},
		"a rule on the forwarding way":    {change: func(h *hostView) { h.firewall.Forward = "a limit" }, devices: allRouted, paths: "routed"},
		"a rule that the fast path skips": {change: func(h *hostView) { h.firewall.Forward, h.want.SkipsFirewall = "a limit", true }},
		"a rule on the input":             {change: func(h *hostView) { h.firewall.TunnelIn = "a limit" }, paths: "from_tunnel", off: "unwrap"},
		"a rule on the output":            {change: func(h *hostView) { h.firewall.TunnelOut = "a limit" }, paths: "to_tunnel", off: "wrap"},
		"a netdev chain":                  {change: func(h *hostView) { h.firewall.Ends = map[string]string{"tap2": "a limit", "vpn": "a log"} }, devices: "tap2"},
		"IPVS":                            {change: func(h *hostView) { h.hasIPVS = true }, devices: allRouted, paths: "routed"},
		"IPsec to another chassis":        {change: policy("out", "198.18.0.1/32", "198.18.0.2/32"), paths: "to_tunnel from_tunnel", off: "wrap unwrap"},
		"IPsec from another chassis":      {change: policy("in", "2001:db8::2/128", "2001:db8::/64"), paths: "to_tunnel from_tunnel", off: "wrap unwrap"},
		"IPsec between two other sites":   {change: policy("out", "192.0.2.0/24", "203.0.113.0/24"), devices: allRouted, paths: "routed"},
		"IPsec for another host's input":  {change: policy("in", "203.0.113.0/24", "192.0.2.0/24")},
		"a default policy that blocks": {
			change:  func(h *hostView) { h.ipsec = []host.Policy{{Direction: "out"}} },
			devices: allRouted, paths: "routed to_tunnel from_tunnel", off: "wrap unwrap",
		},
	} {
		h := sampleHost()
		tt.change(h)
		v := h.judge(func(*device) string { return "" })

		var devices, paths, off []string
		for ifindex := range 20 {
			if v.leftOut[ifindex] != "" {
				devices = append(devices, string(h.links[ifindex].name))
			}
		}
		for _, path := range v.paths {
			if path.LeftOut != "" {
				paths = append(paths, string(path.Kind))
			}
		}
		if !v.policy.Wrap {
			off = append(off, "wrap")
		}
		if !v.policy.Unwrap {
			off = append(off, "unwrap")
		}
		got := []string{strings.Join(devices, " "), strings.Join(paths, " "), strings.Join(off, " ")}
		if want := []string{tt.devices, tt.paths, tt.off}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestWindowsAreCheckedOnlyWhereTheHostWould(t *testing.T) {
	for _, tt := range []struct{ readsState, liberal, want bool }{{false, false, false}, {true, false, true}, {true, true, false}} {
		h := sampleHost()
		h.firewall.ReadsState, h.liberalConntrack = tt.readsState, tt.liberal
		if got := h.judge(whyNotAttached).policy.CheckWindows; got != tt.want {
			t.Errorf("%+v: got %v", tt, got)
		}
	}
}

func TestAnUplinkWaitsForTheOneOnTopOfIt(t *testing.T) {
	h := sampleHost()
	v := h.judge(func(d *device) string {
		if d == h.devices[4] {
			return "it is not attached"
		}
		return ""
	})
	if got := v.leftOut[3]; got != "on eth0.4, it is not attached" {
		t.Errorf("eth0 is left out for %q", got)
	}
}
