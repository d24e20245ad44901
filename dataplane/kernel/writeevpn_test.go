//go:build lab

package kernel

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// The devices are in no VRF here, so that any kernel will do.
func TestEVPNDevicesAreWrittenOnceAndRepaired(t *testing.T) {
	host := lab.New(t).Host("node")
	converge := func(want *state.State, texts ...string) {
		t.Helper()
		host.Do(func() {
			k, err := Open()
			if err != nil {
				t.Fatal(err)
			}
			defer k.Close()
			for pass := range 2 {
				k.Forget()
				plan, err := k.Plan(want)
				if err != nil {
					t.Fatal(err)
				}
				for _, step := range slices.Concat(plan.Links, plan.Wire, plan.Release) {
					if err := k.Write(step)[0]; err != nil || pass > 0 {
						t.Errorf("pass %d: %s %s: %v", pass+1, step.Op, step.Object, err)
					}
				}
			}
		})
		got := host.Sh("ip -d link; ip route show table all")
		for _, text := range texts {
			if absent, negated := strings.CutPrefix(text, "no "); strings.Contains(got, absent) == negated {
				t.Errorf("want %q in:\n%s", text, got)
			}
		}
	}
	want := &state.State{
		Claims: state.Claims{EVPN: true},
		Links: []state.Link{
			{VNI: 1001, Name: "br-1001", Kind: state.KindBridge},
			{VNI: 1001, Name: "vxlan-1001", Kind: state.KindVXLAN, Master: "br-1001", Local: netip.MustParseAddr("192.0.2.1"), Port: 4790, NeighSuppress: true},
			{VNI: 1001, Name: "inner", Kind: state.KindVeth, Peer: "outer", MAC: state.MAC{2, 0, 3, 0xe9}},
		},
		Routes: []state.Route{
			{Table: 1001, To: state.IPv4.Default(), Unreachable: true}, {Table: 1001, To: state.IPv6.Default(), Unreachable: true},
		},
	}
	whole := []string{
		"dstport 4790", "nolearning", "learning off", "neigh_suppress on", "02:00:03:e9:00:00", "addrgenmode none",
		"unreachable default table 1001 proto redirect metric 4278198272", "unreachable default dev lo table 1001",
	}
	converge(want, "id 1001 local 192.0.2.1")
	host.Sh("bridge link set dev vxlan-1001 learning on; ip link set outer down; ip link set inner address 02:00:00:00:00:01")
	converge(want, whole...)
	host.Run("ip", "link", "set", "br-1001", "down")
	converge(want, "master br-1001", "neigh_suppress on")
	want.Links[1].Local = netip.MustParseAddr("192.0.2.2")
	converge(want, "id 1001 local 192.0.2.2", "neigh_suppress on")
	converge(&state.State{Claims: want.Claims}, "no 1001", "no inner", "no outer")
}
