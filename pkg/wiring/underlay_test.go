package wiring

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// underlayHost holds the inputs of a wiring.
type underlayHost struct {
	Underlay
	in    intent.Intent
	local vswitch.Snapshot
	seen  state.Observed
}

// newUnderlayHost has a flat network on br-ex, and VLAN 300 on br-provider.
func newUnderlayHost() *underlayHost {
	h := &underlayHost{
		Underlay: Underlay{Announcer: Announcer{NIC: "bgp-nic", VRF: "bgp-vrf", Table: 10, AS: 64999}, Scope: state.ScopeAddress},
		seen:     state.Observed{Devices: map[state.Device]state.ObservedDevice{}, Tables: map[state.Device]state.Table{}},
	}
	h.addBridge("br-ex", "flat", 0)
	h.addBridge("br-provider", "tagged", 300)
	return h
}

func (h *underlayHost) addBridge(name state.Device, network intent.NetworkID, vlan state.VLAN) {
	position := len(h.local.Chassis.Mappings) + 1
	h.local.Chassis.Mappings = append(h.local.Chassis.Mappings, intent.Mapping{Physnet: intent.Physnet(network), Bridge: name, Position: position})
	h.local.Bridges = append(h.local.Bridges, vswitch.Bridge{
		Name: string(name), Ports: []vswitch.Port{{Name: "patch-" + string(network) + "-to-br-int", Type: "patch", OFPort: 1}},
	})
	h.seen.Devices[name] = state.ObservedDevice{MAC: state.MAC{2, 0, 0, 0, 0, byte(position)}}
	h.seen.Tables[name] = state.Table(200 + position)
	h.in.Networks = append(h.in.Networks, intent.Network{ID: network, Bridge: name, VLAN: vlan})
}

func (h *underlayHost) addPort(ip string, network intent.NetworkID) *intent.Address {
	h.in.Addresses = append(h.in.Addresses, intent.Address{IP: netip.MustParseAddr(ip), Network: network})
	return &h.in.Addresses[len(h.in.Addresses)-1]
}

func (h *underlayHost) addSubnet(prefix string, announce bool) {
	h.in.Subnets = append(h.in.Subnets, intent.Subnet{
		Prefix: netip.MustParsePrefix(prefix), Gateway: netip.MustParsePrefix("192.0.2.5/24"), Network: "tagged", Announce: announce,
	})
}

func (h *underlayHost) wired() *Wired { return h.Wire(h.in, h.local, h.seen) }

func appendObjects[T fmt.Stringer](lines []string, objects []T) []string {
	for _, o := range objects {
		lines = append(lines, o.String())
	}
	return lines
}

// underlayLines gives one sorted line for each object, announcement and fault.
func underlayLines(w *Wired) []string {
	s := &w.State
	lines := slices.Concat(appendObjects(nil, s.Links), appendObjects(nil, s.Sysctls), appendObjects(nil, s.Addresses),
		appendObjects(nil, s.Routes), appendObjects(nil, s.Neighbours), appendObjects(nil, s.Rules), appendObjects(nil, s.Proxies))
	for _, f := range s.Flows {
		lines = append(lines, fmt.Sprintf("flow on %s", f.Bridge))
	}
	for _, a := range s.Announcements {
		lines = append(lines, fmt.Sprintf("announce %s by %s", a.Prefix, a.By))
	}
	for _, e := range s.FastPath.Entries {
		lines = append(lines, fmt.Sprintf("fast %s vlan %d to %s", e.Prefix, e.VLAN, e.MAC))
	}
	for _, e := range w.Exposed {
		if e.Held != "" {
			lines = append(lines, fmt.Sprintf("held %s: %s", e.Prefix, e.Held))
		}
	}
	for _, f := range w.Faults {
		lines = append(lines, fmt.Sprintf("fault %s: %s", f.Object, f.Cause))
	}
	slices.Sort(lines)
	return lines
}

func TestUnderlayWiring(t *testing.T) {
	mac := state.MAC{0xfa, 0x16, 0x3e, 0, 0, 1}
	for _, tc := range []struct {
		name   string
		change func(*underlayHost)
		// want is every line that holds about.
		about, want string
	}{
		{"a VLAN device fits a long bridge name, and answers for neighbours", func(*underlayHost) {}, "br-provide.", `
			address 169.254.2.44/32 dev br-provide.300
			address fd53:d91e:400:7f17::2:2c/128 dev br-provide.300
			link br-provide.300
			sysctl proxy_arp on br-provide.300
			sysctl proxy_ndp on br-provide.300`},
		{"a bridge with only VLANs is wired too, and has the default routes", func(*underlayHost) {}, "br-provider", `
			address 169.254.2.2/32 dev br-provider
			address fd53:d91e:400:7f17::2:2/128 dev br-provider
			flow on br-provider
			flow on br-provider
			route 0.0.0.0/0 dev br-provider table 202
			route ::/0 dev br-provider table 202`},
		{"tags that differ in the last digit get a device each", func(h *underlayHost) {
			h.in.Networks = []intent.Network{{ID: "a", Bridge: "br-provider", VLAN: 1001}, {ID: "b", Bridge: "br-provider", VLAN: 1002}, {ID: "c", Bridge: "br-provider", VLAN: 1002}}
		}, "link br-", `
			link br-provide.1001
			link br-provide.1002`},
		{"a gateway and its subnet are on the VLAN device", func(h *underlayHost) {
			h.addPort("192.0.2.5", "tagged").MAC = mac
			h.addSubnet("198.18.0.0/24", false)
		}, " 19", `
			announce 192.0.2.5/32 by address
			fast 192.0.2.5/32 vlan 300 to fa:16:3e:00:00:01
			fast 198.18.0.0/24 vlan 300 to fa:16:3e:00:00:01
			neighbour 192.0.2.5 lladdr fa:16:3e:00:00:01 dev br-provide.300
			route 192.0.2.5/32 dev br-provide.300 table 202
			route 198.18.0.0/24 via 192.0.2.5 dev br-provide.300 table 202
			rule to 192.0.2.5/32 lookup 202
			rule to 198.18.0.0/24 lookup 202`},
		{"ports share a proxy entry", func(h *underlayHost) {
			for _, ip := range []string{"2001:db8::a", "2001:db8::b"} {
				h.addPort(ip, "flat").Proxies = []netip.Addr{netip.MustParseAddr("2001:db8::")}
			}
		}, "proxy 2", "proxy 2001:db8:: dev br-ex"},
		{"a tenant host is only announced", func(h *underlayHost) {
			h.addSubnet("198.18.0.0/24", false)
			h.addPort("198.18.0.7", "tagged").TenantSubnet = h.in.Subnets[0].Prefix
		}, "198.18.0.7", "announce 198.18.0.7/32 by address"},
		{"a subnet is announced by a route", func(h *underlayHost) { h.addSubnet("198.18.0.0/24", true) }, "announce", "announce 198.18.0.0/24 by route"},
		{
			"a subnet may not be everything", func(h *underlayHost) { h.addSubnet("0.0.0.0/0", true) }, "held",
			"held 0.0.0.0/0: a default route would capture all the traffic of the host",
		},
		{"the embedded speaker needs no VRF", func(h *underlayHost) { h.Embedded = true }, "bgp-", ""},
		{"rules by bridge do not grow with addresses", func(h *underlayHost) {
			h.Scope = state.ScopeBridge
			h.addPort("192.0.2.10", "flat")
		}, "lookup 201", `
			rule ipv4 lookup 201 suppress_prefixlength 0
			rule ipv6 lookup 201 suppress_prefixlength 0`},
		{"auto makes rules by bridge", func(h *underlayHost) {
			h.Scope = state.ScopeAuto
			h.addPort("192.0.2.10", "flat")
		}, "lookup 201", `
			rule ipv4 lookup 201 suppress_prefixlength 0
			rule ipv6 lookup 201 suppress_prefixlength 0`},
		{"auto puts no foreign route in force", func(h *underlayHost) {
			h.Scope = state.ScopeAuto
			bridge := h.seen.Devices["br-ex"]
			bridge.SharesTable = true
			h.seen.Devices["br-ex"] = bridge
			h.addPort("192.0.2.10", "flat")
		}, "lookup 201", "rule to 192.0.2.10/32 lookup 201"},
		{"an address is wired, but held, until its patch port has a number", func(h *underlayHost) {
			h.local.Bridges[0].Ports[0].OFPort = 0
			h.addPort("192.0.2.10", "flat")
		}, "192.0.2.10", `
			fast 192.0.2.10/32 vlan 0 to 00:00:00:00:00:00
			held 192.0.2.10/32: ovn-controller has not made the patch port of flat on br-ex yet
			route 192.0.2.10/32 dev br-ex table 201
			rule to 192.0.2.10/32 lookup 201`},
		{"a missing bridge is left for OVS to make", func(h *underlayHost) {
			delete(h.seen.Devices, "br-ex")
			h.addPort("192.0.2.10", "flat")
		}, "br-ex", `
			fault bridge br-ex: it is mapped to flat, but Open vSwitch has not created it
			held 192.0.2.10/32: bridge br-ex does not exist`},
		{"without a table nothing is steered", func(h *underlayHost) {
			delete(h.seen.Tables, "br-ex")
			h.addPort("192.0.2.10", "flat")
		}, "192.0.2.10", "held 192.0.2.10/32: bridge br-ex has no routing table"},
		{"without IPv6 its addresses are held", func(h *underlayHost) {
			h.seen.Devices["br-ex"] = state.ObservedDevice{NoIPv6: true}
			h.local.Chassis.Mappings = h.local.Chassis.Mappings[:1]
			h.addPort("2001:db8::a", "flat")
		}, "::", "held 2001:db8::a/128: IPv6 is disabled on br-ex"},
		{"two bridges cannot share a VLAN device's name", func(h *underlayHost) {
			h.addBridge("br-provider2", "twin", 300)
			h.addPort("192.0.2.10", "twin")
		}, "192.0.2.10", "held 192.0.2.10/32: VLAN 300 of br-provider and of br-provider2 would both be br-provide.300; " +
			"give the bridges names that differ in the first ten characters"},
		{"a bridge that is mapped twice is wired once", func(h *underlayHost) {
			h.local.Chassis.Mappings = append(h.local.Chassis.Mappings, intent.Mapping{Physnet: "again", Bridge: "br-ex", Position: 3})
		}, "/32 dev br-ex", "address 169.254.1.1/32 dev br-ex"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			h := newUnderlayHost()
			tc.change(h)
			got := slices.DeleteFunc(underlayLines(h.wired()), func(line string) bool { return !strings.Contains(line, tc.about) })
			if got, want := strings.Join(got, "\n"), strings.TrimSpace(strings.ReplaceAll(tc.want, "\t", "")); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func TestAnnounceOnlyWiring(t *testing.T) {
	h := newUnderlayHost()
	for _, prefix := range []string{"192.0.2.0/24", "198.18.0.0/24", "198.18.1.0/24"} {
		h.addSubnet(prefix, true)
	}
	w := AnnounceOnly{Announcer: h.Announcer}.Wire(h.in, h.local, h.seen)
	var got []string
	for _, a := range w.State.Announcements {
		got = append(got, a.Route().String())
	}
	want := []string{
		"route 192.0.2.0/24 dev bgp-nic table 10",
		"route 198.18.0.0/24 via 192.0.2.5 dev bgp-nic table 10",
		"route 198.18.1.0/24 via 192.0.2.5 dev bgp-nic table 10",
	}
	if !slices.Equal(got, want) || len(w.Faults) != 1 || len(w.State.Bridges) > 0 {
		t.Errorf("got %q with faults %v and bridges %v, want %q, one fault and no bridge", got, w.Faults, w.State.Bridges, want)
	}
}

// Each pair of bytes adds an object or damages the host.
func FuzzUnderlayAnnouncesOnlyWhatItWires(f *testing.F) {
	f.Add([]byte{0, 10, 0, 11, 1, 12, 2, 1, 3, 1, 3, 2})
	f.Add([]byte{0, 10, 1, 11, 2, 0, 3, 0, 4, 0, 5, 1, 6, 0, 7, 0})
	f.Fuzz(func(t *testing.T, script []byte) {
		h := newUnderlayHost()
		done := map[[2]byte]bool{}
		for step := range slices.Chunk(script[:len(script)&^1], 2) {
			op, n := step[0]%8, step[1]
			if done[[2]byte{op, n}] {
				continue // An Intent holds nothing twice.
			}
			done[[2]byte{op, n}] = true
			network, bridge := []intent.NetworkID{"flat", "tagged", "unmapped"}[n%3], h.local.Chassis.Mappings[n%2].Bridge
			switch op {
			case 0:
				h.addPort(fmt.Sprint("192.0.2.", n), network).MAC = state.MAC{5: n}
			case 1:
				h.addPort(fmt.Sprintf("2001:db8::%x", n), network).Proxies = []netip.Addr{netip.MustParseAddr("2001:db8::")}
			case 2:
				h.addSubnet(fmt.Sprintf("198.18.%d.0/%d", n, 24+n%9), n%2 == 0)
			case 3:
				h.addPort(fmt.Sprintf("198.18.%d.0", n), "tagged").TenantSubnet = netip.MustParsePrefix(fmt.Sprintf("198.18.%d.0/%d", n, 24+n%9))
			case 4:
				delete(h.seen.Devices, bridge)
			case 5:
				delete(h.seen.Tables, bridge)
			case 6:
				h.local.Bridges[n%2].Ports[0].OFPort = 0
			case 7:
				h.seen.Devices[bridge] = state.ObservedDevice{NoIPv6: true}
			}
		}

		w := h.wired()
		s := &w.State
		if !reflect.DeepEqual(w, h.wired()) {
			t.Error("equal inputs gave different results")
		}
		lines := slices.DeleteFunc(underlayLines(w), func(line string) bool { return strings.HasPrefix(line, "flow") })
		if len(slices.Compact(slices.Clone(lines))) != len(lines) {
			t.Errorf("something is there twice: %q", lines)
		}
		held := 0
		for _, e := range w.Exposed {
			if e.Held != "" {
				held++
			}
		}
		if len(w.Exposed) < len(h.in.Addresses) || len(w.Exposed) != held+len(s.Announcements) {
			t.Errorf("of %d addresses, %d are listed, %d held and %d announced", len(h.in.Addresses), len(w.Exposed), held, len(s.Announcements))
		}
		for _, a := range s.Announcements {
			route := a.Path.Route
			hasFlows := slices.ContainsFunc(s.Flows, func(f state.Flow) bool { return f.Bridge == a.Path.Bridge })
			if !route.To.Overlaps(a.Prefix) || !slices.Contains(s.Routes, route) || !slices.Contains(s.Rules, state.Rule{To: route.To, Table: route.Table}) || !hasFlows {
				t.Errorf("%v is announced without a whole path: %q", a.Prefix, lines)
			}
		}
	})
}
