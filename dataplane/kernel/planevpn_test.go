package kernel

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
)

func TestEVPNOwnership(t *testing.T) {
	endpoint := netip.MustParseAddr("198.18.31.1")
	var (
		vrf    = state.Link{VNI: 9, Name: "vrf-9", Kind: state.KindVRF, Table: 9}
		bridge = state.Link{VNI: 9, Name: "br-9", Kind: state.KindBridge, Master: "vrf-9"}
		vxlan  = state.Link{VNI: 9, Name: "vxlan-9", Kind: state.KindVXLAN, Master: "br-9", Local: endpoint}
		veth   = state.Link{VNI: 9, Name: "vrf0123abcd-45", Kind: state.KindVeth, Master: "vrf-9"}
		core   = []state.Link{vrf, bridge, vxlan}
		whole  = []state.Link{vrf, bridge, vxlan, veth}
	)
	moved := vxlan
	moved.Local = endpoint.Next()
	const removed = "remove link br-9, remove link vrf0123abcd-45, remove link vxlan-9"
	for _, tt := range []struct {
		name                   string
		marked, unmarked, want []state.Link
		keep                   bool
		steps                  string
		vrfs                   []state.VNI
	}{
		{name: "ours goes", marked: whole, steps: removed + ", remove link vrf-9"},
		{name: "the Python agent's goes", unmarked: whole, steps: removed + ", remove link vrf-9"},
		{name: "an operator's stays", unmarked: core, vrfs: []state.VNI{9}},
		{name: "a VRF is kept on request", marked: whole, keep: true, steps: removed, vrfs: []state.VNI{9}},
		{
			name: "a VRF stays for an operator's device", marked: whole, unmarked: []state.Link{{Name: "eth5", Master: "vrf-9"}},
			steps: removed, vrfs: []state.VNI{9},
		},
		{name: "what is right is left", marked: whole, want: whole, vrfs: []state.VNI{9}},
		{name: "what is right is adopted", unmarked: core, want: core, steps: "update link vrf-9, update link br-9, update link vxlan-9", vrfs: []state.VNI{9}},
		{name: "a VRF that we would keep is not adopted", unmarked: core[:1], want: core[:1], keep: true, vrfs: []state.VNI{9}},
		{name: "ours follows the endpoint", marked: core, want: []state.Link{vrf, bridge, moved}, steps: "update link vxlan-9", vrfs: []state.VNI{9}},
		{
			name: "an operator's does not", marked: core[:2], unmarked: core[2:], want: []state.Link{vrf, bridge, moved}, vrfs: []state.VNI{9},
			steps: "link vxlan-9: the name is taken by a vxlan device that is not the agent's",
		},
		{
			name: "an operator's bridge is not moved", marked: core[:1], want: core, vrfs: []state.VNI{9},
			unmarked: []state.Link{{Name: "br-9", Kind: state.KindBridge}, {Name: "eth5", Master: "br-9"}},
			steps:    "link br-9: the name is taken by a bridge device that has addresses or ports of its own, link vxlan-9: br-9 cannot be used",
		},
		{
			name: "a table is not shared", unmarked: []state.Link{{Name: "bgp-vrf", Kind: state.KindVRF, Table: 9}}, want: core[:2],
			steps: "link vrf-9: routing table 9 belongs to bgp-vrf, link br-9: vrf-9 cannot be used",
		},
	} {
		have := newSnapshot()
		for _, l := range slices.Concat(tt.marked, tt.unmarked) {
			have.links[l.Name] = link{Link: l, up: true, hasEVPNAlias: slices.Contains(tt.marked, l)}
		}
		plan, _ := makePlan(have, &state.State{Claims: state.Claims{EVPN: true, KeepVRFs: tt.keep}, Links: tt.want}, wantedEarlier{})
		var steps string
		for _, step := range slices.Concat(plan.Links, plan.Release) {
			if steps != "" {
				steps += ", "
			}
			if step.Refused != nil {
				steps += fmt.Sprint(step.Object, ": ", step.Refused)
			} else {
				steps += fmt.Sprint(step.Op, " ", step.Object)
			}
		}
		if steps != tt.steps || !cmp.Equal(plan.VRFs, tt.vrfs) {
			t.Errorf("%s: steps = %q and VRFs = %v, want %q and %v", tt.name, steps, plan.VRFs, tt.steps, tt.vrfs)
		}
	}
}

func TestNoAddressIsWrittenOutsideItsVRF(t *testing.T) {
	dummy := state.Link{VNI: 9, Name: "lo-9", Kind: state.KindDummy, Master: "vrf-9"}
	have := newSnapshot()
	have.links["vrf-9"] = link{Link: state.Link{Name: "vrf-9", Kind: state.KindVRF, Table: 9}}
	have.links["lo-9"] = link{Link: state.Link{Name: "lo-9", Kind: state.KindDummy}}
	plan, _ := makePlan(have, &state.State{
		Claims: state.Claims{EVPN: true}, Links: []state.Link{dummy},
		Announcements: []state.Announcement{{By: state.ByAddress, Device: "lo-9", Prefix: netip.MustParsePrefix("198.18.32.10/32")}},
	}, wantedEarlier{})
	if have.checkInVRF(plan.Announce[0]) == nil {
		t.Error("the address is allowed on a device that has not joined the VRF")
	}
	have.links["lo-9"] = link{Link: dummy}
	if err := have.checkInVRF(plan.Announce[0]); err != nil {
		t.Error(err)
	}
}
