package wiring

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

var testTunnels = Tunnels{LocalIP: netip.MustParseAddr("198.18.31.1"), Port: 4789}

func evpnHost(ports ...vswitch.Port) (vswitch.Snapshot, state.Observed) {
	return vswitch.Snapshot{
		Chassis: intent.Chassis{Mappings: []intent.Mapping{{Physnet: "public", Bridge: "br-ex", Position: 1}}},
		Bridges: []vswitch.Bridge{{Name: "br-ex", Ports: ports}},
	}, state.Observed{Devices: map[state.Device]state.ObservedDevice{"br-ex": {}}}
}

func TestTunnelEndpoint(t *testing.T) {
	addresses := func(cidrs ...string) (d state.ObservedDevice) {
		for _, cidr := range cidrs {
			d.Addresses = append(d.Addresses, netip.MustParsePrefix(cidr))
		}
		return d
	}
	seen := state.Observed{Devices: map[state.Device]state.ObservedDevice{
		"lo":   addresses("127.0.0.1/8", "192.0.2.9/24", "192.0.2.8/32", "192.0.2.7/32"),
		"eth0": addresses("169.254.1.1/32", "198.51.100.2/24"),
	}}
	for tunnels, want := range map[Tunnels]string{
		{LocalIP: testTunnels.LocalIP, NIC: "eth0"}: "198.18.31.1",
		{NIC: "eth0"}: "198.51.100.2",
		{}:            "192.0.2.8",
		{NIC: "eth9"}: "evpn_nic eth9 has no address",
	} {
		if got := fmt.Sprint(tunnels.findEndpoint(seen)); !strings.Contains(got, want) {
			t.Errorf("%+v gives %s, want %s", tunnels, got, want)
		}
	}
}

func evpnNetwork(vni state.VNI) intent.Intent {
	return intent.Intent{
		Networks: []intent.Network{
			{ID: "idle", Bridge: "br-ex", EVPN: &intent.EVPN{VNI: 5, UUID: "ffffffff-ffff"}},
			{ID: "net", Bridge: "br-ex", VLAN: 123, EVPN: &intent.EVPN{VNI: vni, UUID: "0123abcd-4567"}},
		},
		Addresses: []intent.Address{{IP: netip.MustParseAddr("192.0.2.10"), Network: "net", VPN: intent.VPN{VNI: vni}}},
	}
}

func TestEVPNNetworkIsAnnouncedOnceOVSHasBothPorts(t *testing.T) {
	patch, veth := vswitch.Port{Name: "patch-net-to-br-int", OFPort: 1}, vswitch.Port{Name: "ovs0123abcd-45", OFPort: 2}
	for held, ports := range map[string][]vswitch.Port{"patch port": {veth}, "not a working port": {patch}, "": {patch, veth}} {
		local, seen := evpnHost(ports...)
		w := EVPNNetworks{Tunnels: testTunnels, AS: 64999}.Wire(evpnNetwork(1001), local, seen)
		if got := w.Exposed[0].Held; !strings.Contains(got, held) || (len(w.State.Announcements) == 1) != (held == "") {
			t.Errorf("with %v: held = %q, announcements = %v", ports, got, w.State.Announcements)
		}
		const want = "[link vrf-1001 link br-1001 link vxlan-1001 link vrf0123abcd-45] " +
			"[address 169.254.123.123/32 dev vrf0123abcd-45 address fd53:d91e:400:7f17::7b:7b/128 dev vrf0123abcd-45 " +
			"address fe80::200:3e9:7b/64 dev vrf0123abcd-45]"
		if got := fmt.Sprint(w.State.Links, w.State.Addresses); got != want {
			t.Errorf("wiring = %s, want %s", got, want)
		}
	}
}

func TestDistinguisherIsDerivedOnlyIfItFits(t *testing.T) {
	local, seen := evpnHost()
	for vni, want := range map[state.VNI]state.RouteTarget{65535: {IP: testTunnels.LocalIP, Number: 65535}, 65536: {}} {
		if got := (EVPNNetworks{Tunnels: testTunnels}).Wire(evpnNetwork(vni), local, seen).State.FRR.VNIs[0].RD; got != want {
			t.Errorf("VNI %d has the distinguisher %v, want %v", vni, got, want)
		}
	}
}

func gatewaysOn(vni state.VNI, vlans ...state.VLAN) (in intent.Intent) {
	for _, vlan := range vlans {
		id := intent.NetworkID(fmt.Sprint("net", vlan))
		in.Networks = append(in.Networks, intent.Network{ID: id, Bridge: "br-ex", VLAN: vlan})
		in.Addresses = append(in.Addresses, intent.Address{
			IP: netip.AddrFrom4([4]byte{198, 18, byte(vlan), 5}), Kind: intent.KindGateway, Network: id, VPN: intent.VPN{VNI: vni, AS: 64999},
		})
	}
	return in
}

func TestUplinksKeepTheirNamesAsOthersComeAndGo(t *testing.T) {
	var ports []vswitch.Port
	names := map[state.VLAN]state.Device{20: "vlan-1001"}
	for _, vlans := range [][]state.VLAN{{20}, {10, 20}, {10}, {10, 30}} {
		local, seen := evpnHost(ports...)
		ports = nil
		for _, p := range (EVPNRouters{testTunnels}).Wire(gatewaysOn(1001, vlans...), local, seen).State.OVS.Ports {
			repeated := slices.ContainsFunc(ports, func(o vswitch.Port) bool { return o.Name == string(p.Name) })
			if earlier, known := names[p.Tag]; repeated || known && earlier != p.Name {
				t.Errorf("with %v, VLAN %d has %s after %q, beside %v", vlans, p.Tag, p.Name, earlier, ports)
			}
			names[p.Tag], ports = p.Name, append(ports, vswitch.Port{Name: string(p.Name), Tag: p.Tag})
		}
		if len(ports) != len(vlans) {
			t.Errorf("with %v, the ports are %v", vlans, ports)
		}
	}
}

func TestDeviceNamesFitTheLargestVNI(t *testing.T) {
	local, seen := evpnHost()
	links := EVPNRouters{testTunnels}.Wire(gatewaysOn(1<<24-1, 0, 10, 20), local, seen).State.Links
	for _, l := range links {
		if _, err := state.ParseDevice(string(l.Name)); err != nil || len(l.Peer) > state.MaxDeviceName {
			t.Errorf("%+v: %v", l, err)
		}
	}
	if len(links) != 7 {
		t.Errorf("links = %v, want four for the VNI and one for each network", links)
	}
}
