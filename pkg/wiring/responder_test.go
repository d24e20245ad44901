package wiring

import (
	"reflect"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

func expectResponders(t *testing.T, w *Wired, want ...state.Responder) {
	t.Helper()
	if got := w.State.Responders; !reflect.DeepEqual(got, want) {
		t.Errorf("the responders are %+v, want %+v", got, want)
	}
}

func TestTheUnderlayAnswersOnServedNetworks(t *testing.T) {
	h := newUnderlayHost()
	h.seen.Devices["br-ex"] = state.ObservedDevice{MAC: state.MAC{2, 0, 0, 0, 0, 1}, NoIPv6: true}
	h.local.Bridges[1].Ports = append(h.local.Bridges[1].Ports,
		vswitch.Port{Name: "patch-unserved-to-br-int", Type: "patch", OFPort: 2},
		vswitch.Port{Name: "trunk", OFPort: 3},
		vswitch.Port{Name: "access", OFPort: 4, Tag: 20})
	want := []state.Responder{{
		Bridge: "br-ex", PatchPorts: []state.OFPort{1},
		Networks: []state.ResponderNetwork{{PatchPort: 1, MAC: state.MAC{2, 0, 0, 0, 0, 1}, NoIPv6: true}},
	}, {
		Bridge: "br-provider", PatchPorts: []state.OFPort{1}, NICs: []state.OFPort{3},
		Networks: []state.ResponderNetwork{{VLAN: 300, PatchPort: 1, MAC: state.MAC{2, 0, 0, 0, 0, 2}}},
	}}
	expectResponders(t, h.wired(), want...)

	// A new address must not cost a write to the switch.
	h.addPort("192.0.2.10", "flat")
	expectResponders(t, h.wired(), want...)
}

func TestAnEVPNNetworkAnswersWithItsAnycastMAC(t *testing.T) {
	local, seen := evpnHost(vswitch.Port{Name: "patch-net-to-br-int", Type: "patch", OFPort: 1}, vswitch.Port{Name: "ovs0123abcd-45", OFPort: 2, Ours: true})
	expectResponders(t, EVPNNetworks{Tunnels: testTunnels}.Wire(evpnNetwork(7), local, seen), state.Responder{
		Bridge: "br-ex", PatchPorts: []state.OFPort{1},
		Networks: []state.ResponderNetwork{{VLAN: 123, PatchPort: 1, MAC: state.MAC{2, 0, 0, 7, 0, 123}}},
	})
}

func TestTheEVPNDriverLeavesANetworkWithANICToItsGateway(t *testing.T) {
	in := intent.Intent{Networks: []intent.Network{{ID: "net", Bridge: "br-ex"}}}
	patch := vswitch.Port{Name: "patch-net-to-br-int", Type: "patch", OFPort: 1}

	local, seen := evpnHost(patch)
	expectResponders(t, EVPNRouters{testTunnels}.Wire(in, local, seen), state.Responder{
		Bridge: "br-ex", PatchPorts: []state.OFPort{1}, Networks: []state.ResponderNetwork{{PatchPort: 1}},
	})
	local, seen = evpnHost(patch, vswitch.Port{Name: "eth1", OFPort: 2})
	expectResponders(t, EVPNRouters{testTunnels}.Wire(in, local, seen))
}
