package kernel

import (
	"fmt"
	"net/netip"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

func TestWhoseAddressesAVRFHas(t *testing.T) {
	address := func(device state.Device, prefix string) state.Address {
		return state.Address{Device: device, Prefix: netip.MustParsePrefix(prefix)}
	}
	ours := []state.Link{
		{VNI: 9, Name: "vrf-9", Kind: state.KindVRF, Table: 9},
		{VNI: 9, Name: "lo-9", Kind: state.KindDummy, Master: "vrf-9"},
		{VNI: 9, Name: "veth-vrf-9", Kind: state.KindVeth, Master: "vrf-9"},
	}
	have := newSnapshot()
	for _, l := range ours {
		have.links[l.Name] = link{Link: l, hasEVPNAlias: true}
	}
	for _, l := range []state.Link{
		{Name: "eth0"},
		{Name: "eth5", Master: "vrf-9"},
		{Name: "vrf-77", Kind: state.KindVRF, Table: 77},
		{Name: "vrf-8", Kind: state.KindDummy},
	} {
		have.links[l.Name] = link{Link: l}
	}
	for _, a := range []state.Address{
		address("eth0", "198.18.1.2/30"),
		address("eth5", "203.0.113.5/24"),
		address("vrf-9", "203.0.113.9/32"),
		address("vrf-77", "203.0.113.77/32"),
		address("lo-9", "198.18.32.10/32"),
		address("veth-vrf-9", "192.0.2.1/32"),
		address("veth-vrf-9", "192.0.2.250/24"),
	} {
		have.addresses.put(a, struct{}{})
	}

	const (
		devices   = "[lo-9 veth-vrf-9 vrf-9]"
		operators = "[192.0.2.250 203.0.113.5 203.0.113.9]"
	)
	for _, tt := range []struct {
		name string
		want state.State
		vrfs string
	}{
		{
			name: "a complete State names the agent's addresses",
			want: state.State{Links: ours, Addresses: []state.Address{address("veth-vrf-9", "192.0.2.2/32")}},
			vrfs: "[{9 true " + devices + " [192.0.2.2] " + operators + "}]",
		},
		{
			name: "a gateway with the host's address stays closed",
			want: state.State{Links: ours, Addresses: []state.Address{address("veth-vrf-9", "198.18.1.2/32")}},
			vrfs: "[{9 true " + devices + " [] " + operators + "}]",
		},
		{
			name: "without a State, the kernel tells",
			want: state.State{Partial: true},
			vrfs: "[{9 false " + devices + " [192.0.2.1] " + operators + "}]",
		},
		{
			name: "a VRF counts before it exists, but not if its name is taken",
			want: state.State{Links: []state.Link{
				{VNI: 7, Name: "vrf-7", Kind: state.KindVRF, Table: 7},
				{VNI: 8, Name: "vrf-8", Kind: state.KindVRF, Table: 8},
			}},
			vrfs: "[{7 true [vrf-7] [] []} {9 false " + devices + " [192.0.2.1] " + operators + "}]",
		},
	} {
		if got := fmt.Sprint(describeVRFs(have, &tt.want)); got != tt.vrfs {
			t.Errorf("%s:\n got %s\nwant %s", tt.name, got, tt.vrfs)
		}
	}
}

func TestAnnouncedAddressesAreNeverTheHosts(t *testing.T) {
	have := newSnapshot()
	have.links["lo-9"] = link{Link: state.Link{Name: "lo-9", Kind: state.KindDummy}, hasEVPNAlias: true}
	have.addresses.put(state.Address{Device: "lo-9", Prefix: netip.MustParsePrefix("198.18.32.10/32")}, struct{}{})
	if got := have.underlay("").Addresses; len(got) > 0 {
		t.Errorf("with lo-9 out of its VRF, the host's own addresses are %v", got)
	}
}
