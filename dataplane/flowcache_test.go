package dataplane

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/flowcache"
	"ovn-bgp-agent/dataplane/state"
)

func TestCacheWant(t *testing.T) {
	want := &state.State{
		Bridges: []state.Bridge{{Name: "br-ex"}},
		Links: []state.Link{
			{Name: "bgp-vrf", Kind: state.KindVRF},
			{Name: "bgp-nic", Kind: state.KindDummy},
			{Name: "br-ex.100", Kind: state.KindVLAN},
			{Name: "vrf-7", Kind: state.KindVRF, VNI: 7},
			{Name: "vxlan-7", Kind: state.KindVXLAN, VNI: 7},
			{Name: "veth-vrf", Kind: state.KindVeth, VNI: 7, Peer: "veth-ovs"},
		},
	}
	hooks := []state.Hook{{Device: "br-ex", Role: state.RoleBridge}, {Device: "eth0", Role: state.RoleUplink}}

	// The firewall may be skipped only while the fast path does skip it.
	for _, active := range []bool{false, true} {
		got := cacheWant(want, state.Settings{BypassFirewall: true}, state.FastPathStatus{Active: active, Hooks: hooks})
		expected := flowcache.Want{
			Uplinks:       []state.Device{"eth0", "vxlan-7"},
			Crossed:       []state.Device{"br-ex", "br-ex.100", "vrf-7", "veth-vrf", "veth-ovs"},
			SkipsFirewall: active,
		}
		if diff := cmp.Diff(expected, got); diff != "" {
			t.Error(diff)
		}
	}
}
