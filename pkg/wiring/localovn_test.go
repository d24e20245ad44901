package wiring

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// localOVNNode is the input of a pass on a node with one VM and two uplinks.
type localOVNNode struct {
	LocalOVN
	in    intent.Intent
	local vswitch.Snapshot
	seen  state.Observed
}

func newLocalOVNNode() *localOVNNode {
	addr, prefix := netip.MustParseAddr, netip.MustParsePrefix
	n := &localOVNNode{
		LocalOVN: LocalOVN{
			Announcer: Announcer{Embedded: true}, Chassis: "bgp", NICs: []state.Device{"nic1", "nic2"},
			Peers: []netip.Addr{addr("198.18.2.1"), addr("198.18.1.1")}, Pools: []netip.Prefix{prefix("192.0.2.1/24")},
		},
		in: intent.Intent{
			Networks:  []intent.Network{{ID: "provnet-a", Bridge: "br-osp"}},
			Addresses: []intent.Address{{IP: addr("192.0.2.10"), Network: "provnet-a", MAC: state.MAC{2, 0, 0, 0, 0, 10}}},
		},
		local: vswitch.Snapshot{
			Chassis:       intent.Chassis{ID: "node", Mappings: []intent.Mapping{{Physnet: "public", Bridge: "br-osp"}}},
			OtherMappings: map[string]string{"bgp": "inner:br-osp,up1:br-up1,up2:br-up2"},
			Bridges: []vswitch.Bridge{{Name: "br-osp", Ports: []vswitch.Port{
				{Name: "patch-inner-localnet-to-br-bgp", OFPort: 1}, {Name: "patch-provnet-a-to-br-int", OFPort: 2},
			}}},
		},
		seen: state.Observed{Devices: map[state.Device]state.ObservedDevice{}},
	}
	for i := 1; i <= 2; i++ {
		name := fmt.Sprint("br-up", i)
		n.local.Bridges = append(n.local.Bridges, vswitch.Bridge{Name: name, Ports: []vswitch.Port{
			{Name: fmt.Sprint("nic", i), OFPort: 1}, {Name: fmt.Sprintf("patch-up%d-localnet-to-br-bgp", i), OFPort: 2},
		}})
		n.seen.Devices[state.Device(name)] = state.ObservedDevice{
			MAC: state.MAC{2, 0, 0, 0, 1, byte(i)}, Addresses: []netip.Prefix{prefix("203.0.113.9/24"), prefix(fmt.Sprintf("198.18.%d.2/30", i))},
		}
	}
	return n
}

func TestLocalOVNPairsPeersBySubnet(t *testing.T) {
	n := newLocalOVNNode()
	const want = "[{up1 02:00:00:00:01:01 198.18.1.2/30 [198.18.1.1]} {up2 02:00:00:00:01:02 198.18.2.2/30 [198.18.2.1]}]"
	if got := fmt.Sprint(n.Wire(n.in, n.local, n.seen).State.LocalOVN.Uplinks); got != want {
		t.Errorf("uplinks = %s, want %s", got, want)
	}
}

func TestLocalOVNAnnouncesOnlyWhatItCarries(t *testing.T) {
	remap := func(list string) func(*localOVNNode) {
		return func(n *localOVNNode) { n.local.OtherMappings["bgp"] = list }
	}
	for name, tt := range map[string]struct {
		edit      func(*localOVNNode)
		announced bool
		// says is in a fault or in why the address is held. Only a major one of
		// either takes the node out of service.
		says  string
		major bool
	}{
		"plain": {func(*localOVNNode) {}, true, "", false},
		"load balancer": {func(n *localOVNNode) {
			n.in.Addresses[0].MAC, n.in.Addresses[0].Responder = state.MAC{}, state.MAC{2}
		}, true, "", false},
		"no MAC":           {func(n *localOVNNode) { n.in.Addresses[0].MAC = state.MAC{} }, false, "which MAC", false},
		"IPv6":             {func(n *localOVNNode) { n.in.Addresses[0].IP = netip.MustParseAddr("2001:db8::1") }, false, "only IPv4", false},
		"tenant":           {func(n *localOVNNode) { n.in.Addresses[0].TenantSubnet = n.Pools[0] }, false, "tenant networks", false},
		"VLAN":             {func(n *localOVNNode) { n.in.Networks[0].VLAN = 5 }, false, "only flat", false},
		"other bridge":     {func(n *localOVNNode) { n.in.Networks[0].Bridge = "br-ex" }, false, "not the inner bridge", false},
		"outside pools":    {func(n *localOVNNode) { n.in.Addresses[0].IP = netip.MustParseAddr("198.51.100.1") }, false, "outside", false},
		"no cloud patch":   {func(n *localOVNNode) { n.local.Bridges[0].Ports[1].OFPort = 0 }, false, "patch port of provnet-a", true},
		"no inner patch":   {func(n *localOVNNode) { n.local.Bridges[0].Ports[0].OFPort = 0 }, false, "patch port on br-osp", true},
		"no outer patch":   {func(n *localOVNNode) { n.local.Bridges[1].Ports[1].OFPort = 0 }, true, "br-up1 the ovn-controller", true},
		"no NIC":           {func(n *localOVNNode) { n.NICs = []state.Device{"eth9"} }, false, "external_nics", true},
		"no address":       {func(n *localOVNNode) { delete(n.seen.Devices, "br-up1") }, true, "no IPv4 address", true},
		"uplink in a pool": {func(n *localOVNNode) { n.Pools = append(n.Pools, netip.MustParsePrefix("198.18.0.0/16")) }, false, "overlaps", true},
		"stray peer":       {func(n *localOVNNode) { n.Peers[0] = netip.MustParseAddr("198.18.9.1") }, true, "peer 198.18.9.1", true},
		"nothing read":     {func(n *localOVNNode) { n.local = vswitch.Snapshot{} }, false, "", false},
		"no mappings":      {remap(""), false, "names no bridge", true},
		"bad mapping":      {remap("inner:br-osp,up1:br-up1,up2:br-up2,junk"), true, "entry 4", false},
		"missing bridge":   {remap("inner:br-osp,up1:br-up1,up2:br-none"), true, "has not created it", true},
		"reserved name":    {remap("inner:br-osp,up1:br-up1,openstack:br-up2"), true, "cannot be named", true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newLocalOVNNode()
			tt.edit(n)
			w := n.Wire(n.in, n.local, n.seen)
			said, major := "", false
			for _, f := range w.Faults {
				said, major = said+f.Object+" "+f.Cause+"\n", major || !f.Minor
			}
			for _, e := range w.Exposed {
				said, major = said+e.Held, major || e.Held != ""
			}
			if !strings.Contains(said, tt.says) || (said == "") != (tt.says == "") || major != tt.major {
				t.Errorf("it says %q (major: %v), want %q (major: %v)", said, major, tt.says, tt.major)
			}
			if announced := len(w.State.Announcements) == 1; announced != tt.announced {
				t.Errorf("announcements = %v", w.State.Announcements)
			}
			if bound := n.Wire(n.in, n.local, n.seen).State.LocalOVN.Bindings; tt.announced && (len(bound) != 1 || bound[0].MAC.IsZero()) {
				t.Errorf("bindings = %v", bound)
			}
		})
	}
}
