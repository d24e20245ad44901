package wiring

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

const loopback state.Device = "lo"

// Tunnels is what the two EVPN wirings share: a VRF for each VNI, whose traffic
// leaves the host in VXLAN.
type Tunnels struct {
	// LocalIP is the endpoint. If it is unset, that is the first address of NIC
	// or, without that, the first host address of the loopback device.
	LocalIP netip.Addr
	NIC     state.Device
	Port    uint16
	// RouterID is unset when FRR's own should be used.
	RouterID netip.Addr
}

func (t Tunnels) query(local vswitch.Snapshot) state.Query {
	q := state.Query{Devices: []state.Device{cmp.Or(t.NIC, loopback)}}
	for _, m := range local.Chassis.Mappings {
		q.Devices = append(q.Devices, m.Bridge)
	}
	return q
}

func (t Tunnels) endpoint(seen state.Observed) (netip.Addr, error) {
	if t.LocalIP.IsValid() {
		return t.LocalIP, nil
	}
	for _, a := range seen.Devices[cmp.Or(t.NIC, loopback)].Addresses {
		if a.Addr().IsGlobalUnicast() && (t.NIC != "" || a.Bits() == 32 && a.Addr().Is4()) {
			return a.Addr(), nil
		}
	}
	if t.NIC != "" {
		return netip.Addr{}, fmt.Errorf("evpn_nic %s has no address; give it one, or set evpn_local_ip", t.NIC)
	}
	return netip.Addr{}, fmt.Errorf("%s has no /32 address; set evpn_local_ip or evpn_nic", loopback)
}

// overlay builds the State of an EVPN wiring.
type overlay struct {
	*Wired
	Tunnels
	local    vswitch.Snapshot
	seen     state.Observed
	endpoint netip.Addr
	vnis     map[state.VNI]bool
	routes   distinct[state.Route]
}

func (t Tunnels) begin(local vswitch.Snapshot, seen state.Observed) *overlay {
	o := &overlay{Wired: &Wired{}, Tunnels: t, local: local, seen: seen, vnis: map[state.VNI]bool{}, routes: distinct[state.Route]{}}
	o.State.Claims = state.Claims{EVPN: true, OVS: true}
	o.State.VRFFilter = true
	o.State.FRR.RouterID = t.RouterID
	var err error
	if o.endpoint, err = t.endpoint(seen); err != nil {
		o.fault("tunnel endpoint", "%v", err)
	}
	return o
}

// addVNI adds what a VNI needs once, and reports whether this was the time.
func (o *overlay) addVNI(v state.L3VNI, suppress bool) bool {
	if o.vnis[v.VNI] {
		return false
	}
	o.vnis[v.VNI] = true
	s, vni := &o.State, v.VNI
	s.Links = append(s.Links,
		state.Link{VNI: vni, Name: vni.VRF(), Kind: state.KindVRF, Table: vni.Table()},
		state.Link{VNI: vni, Name: vni.Bridge(), Kind: state.KindBridge, Master: vni.VRF()},
		state.Link{VNI: vni, Name: vni.VXLAN(), Kind: state.KindVXLAN, Master: vni.Bridge(), Local: o.endpoint, Port: o.Port, Suppress: suppress})
	if derived := (state.RouteTarget{IP: o.endpoint, Number: uint32(vni)}); !v.RD.IsValid() && derived.IsValid() {
		v.RD = derived
	}
	s.FRR.VNIs = append(s.FRR.VNIs, v)
	return true
}

// access is the way from a VRF to one provider network.
type access struct {
	vni    state.VNI
	bridge state.Device
	// device is in the VRF.
	device state.Device
	noIPv6 bool
	// patch leads to OVN and port to the device. They are zero until OVS has them.
	patch, port state.OFPort
	// unusable says why nothing can be routed to it.
	unusable string
	// waiting says why what is routed to it must not be announced yet.
	waiting string
}

// addAccess joins a device of a VRF to a provider network, through an OVS port.
func (o *overlay) addAccess(n intent.Network, l state.Link) access {
	a := access{vni: l.VNI, bridge: n.Bridge, device: l.Name, noIPv6: o.seen.Devices[l.Name].NoIPv6}
	bridge, _ := o.local.Bridge(n.Bridge)
	port := state.Port{Bridge: n.Bridge, Name: cmp.Or(l.Peer, l.Name), Tag: n.VLAN, Internal: l.Kind == state.KindOVS}
	l.Master = l.VNI.VRF()
	s := &o.State
	if mtu := o.carry(l.VNI, bridge, n); port.Internal {
		port.MTU = mtu
	} else {
		l.MTU = mtu
	}
	s.Links, s.OVS.Ports = append(s.Links, l), append(s.OVS.Ports, port)
	for _, f := range a.families() {
		o.routes.add(&s.Routes, state.Route{Table: l.VNI.Table(), To: f.Default(), Unreachable: true})
	}

	for _, p := range bridge.Ports {
		if isPatchOf(p, n) {
			a.patch = state.OFPort(p.OFPort)
		} else if p.Name == string(port.Name) {
			a.port = state.OFPort(p.OFPort)
		}
	}
	switch {
	case a.patch == 0:
		a.waiting = fmt.Sprintf("ovn-controller has not made the patch port of %s on %s yet", n.ID, n.Bridge)
	case a.port == 0:
		a.waiting = fmt.Sprintf("%s is not a working port of %s yet", port.Name, n.Bridge)
	}
	o.enter(state.Entrance{Bridge: n.Bridge, Port: a.port, InVNI: true})
	return a
}

// carry makes a VNI's tunnel wide enough for a network, and returns the MTU for
// the way between the two. None goes below Ethernet's: a smaller one would drop
// what a guest sends that has not been told of it, and could turn IPv6 off.
func (o *overlay) carry(vni state.VNI, bridge vswitch.Bridge, n intent.Network) int {
	const ethernet, largest = 1500, 65485 // What is left of an IP packet inside VXLAN.
	mtu := max(ethernet, bridge.MTU)
	if n.EVPN != nil {
		mtu = max(mtu, n.EVPN.MTU)
	}
	mtu = min(mtu, largest)
	for i, l := range o.State.Links {
		if l.Name == vni.Bridge() || l.Name == vni.VXLAN() {
			o.State.Links[i].MTU = max(l.MTU, mtu)
		}
	}
	return mtu
}

func (a access) families() []state.Family { return provider{noIPv6: a.noIPv6}.families() }

// refusal says why a prefix cannot be routed, or "".
func (a access) refusal(to netip.Prefix) string {
	if a.unusable == "" && a.noIPv6 && to.Addr().Is6() {
		return fmt.Sprintf("IPv6 is disabled on %s", a.device)
	}
	return a.unusable
}

func (a access) route(to netip.Prefix, via netip.Addr) state.Route {
	return state.Route{Table: a.vni.Table(), To: to, Via: via, Device: a.device}
}

func (o *overlay) addNeighbour(a access, address intent.Address) {
	if !address.MAC.IsZero() {
		o.State.Neighbours = append(o.State.Neighbours, state.Neighbour{Device: a.device, IP: address.IP, MAC: address.MAC})
	}
}

// announce adds e to the exposed prefixes and, unless it is held, announces it.
func (o *overlay) announce(a access, e Exposed, ann state.Announcement) {
	e.VNI, e.Device, e.Held = a.vni, a.device, cmp.Or(a.refusal(e.Prefix), e.Held, a.waiting)
	o.Exposed = append(o.Exposed, e)
	if e.Held == "" {
		ann.Prefix, ann.VNI, ann.Path.Bridge = e.Prefix, a.vni, a.bridge
		o.State.Announcements = append(o.State.Announcements, ann)
	}
}

// subnetsOf finds the subnets of an Intent by their prefix.
func subnetsOf(in intent.Intent) map[state.VPNPrefix]intent.Subnet {
	subnets := make(map[state.VPNPrefix]intent.Subnet, len(in.Subnets))
	for _, s := range in.Subnets {
		subnets[state.VPNPrefix{VNI: s.VPN.VNI, Prefix: s.Prefix}] = s
	}
	return subnets
}

// distinctBridges returns the first mapping to each bridge.
func distinctBridges(mappings []intent.Mapping) []intent.Mapping {
	seen := map[state.Device]bool{}
	return slices.DeleteFunc(slices.Clone(mappings), func(m intent.Mapping) bool {
		repeated := seen[m.Bridge]
		seen[m.Bridge] = true
		return repeated
	})
}
