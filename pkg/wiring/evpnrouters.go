package wiring

import (
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// EVPNRouters puts tenant subnets in VRFs, on the chassis of their router's
// gateway. Flows pick the VRF by the router and the subnet that a packet comes
// from, so routers of several VNIs can share a provider network.
type EVPNRouters struct{ Tunnels }

// attachment is a VNI's use of a provider network.
type attachment struct {
	vni     state.VNI
	network intent.NetworkID
}

// uplink is the device that serves an attachment.
type uplink struct {
	vpn     intent.VPN
	network intent.Network
	link    state.Link
}

// uplinksOf gives each provider network of a VNI a device. The plain name stays
// with the network that has it in OVS, so that none is renamed in service.
func uplinksOf(in intent.Intent, local vswitch.Snapshot) []uplink {
	var uplinks []uplink
	done := map[attachment]bool{}
	for _, a := range in.Addresses {
		i := slices.IndexFunc(in.Networks, func(n intent.Network) bool { return a.Kind == intent.KindGateway && n.ID == a.Network })
		if at := (attachment{a.VPN.VNI, a.Network}); i >= 0 && !done[at] {
			done[at] = true
			uplinks = append(uplinks, uplink{vpn: a.VPN, network: in.Networks[i]})
		}
	}
	taken := map[state.Device]bool{}
	for _, existing := range []bool{true, false} {
		for i, u := range uplinks {
			for _, l := range u.candidates() {
				if uplinks[i].link.Name == "" && !taken[l.Name] && (!existing || u.isPort(l, local)) {
					uplinks[i].link, taken[l.Name] = l, true
				}
			}
		}
	}
	return slices.DeleteFunc(uplinks, func(u uplink) bool { return u.link.Name == "" })
}

// candidates lists the devices that could serve: the one named after the VNI
// alone, if that fits, and one named after a checksum of the attachment.
func (u uplink) candidates() []state.Link {
	vni := u.vpn.VNI
	sum := fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, vni, " ", u.network.ID)))
	named := func(kind, id string) state.Device { return state.Device(kind + "-" + id) }
	links := []state.Link{
		{VNI: vni, Kind: state.KindVeth, Name: named("veth-vrf", vni.String()), Peer: named("veth-ovs", vni.String())},
		{VNI: vni, Kind: state.KindVeth, Name: named("veth-v", sum), Peer: named("veth-o", sum)},
	}
	if u.network.VLAN != 0 {
		links = []state.Link{
			{VNI: vni, Kind: state.KindOVS, Name: named("vlan", vni.String())},
			{VNI: vni, Kind: state.KindOVS, Name: named("vlan-v", sum)},
		}
	}
	return slices.DeleteFunc(links, func(l state.Link) bool { return len(l.Name) > state.MaxDeviceName })
}

func (u uplink) isPort(l state.Link, local vswitch.Snapshot) bool {
	bridge, _ := local.Bridge(u.network.Bridge)
	return slices.ContainsFunc(bridge.Ports, func(p vswitch.Port) bool {
		return (p.Name == string(l.Name) || p.Name == string(l.Peer)) && p.Tag == u.network.VLAN
	})
}

// Query implements Wiring.
func (e EVPNRouters) Query(in intent.Intent, local vswitch.Snapshot) state.Query {
	q := e.query(local)
	for _, u := range uplinksOf(in, local) {
		q.Devices = append(q.Devices, u.link.Name)
	}
	return q
}

// routerWiring is an overlay that knows the way to each gateway.
type routerWiring struct {
	*overlay
	ways     map[attachment]access
	tagged   map[intent.NetworkID]bool
	gateways map[state.VPNPrefix]state.MAC
	proxies  distinct[state.Proxy]
}

// Wire implements Wiring.
func (e EVPNRouters) Wire(in intent.Intent, local vswitch.Snapshot, seen state.Observed) *Wired {
	r := routerWiring{
		overlay: e.begin(local, seen), ways: map[attachment]access{}, tagged: map[intent.NetworkID]bool{},
		gateways: map[state.VPNPrefix]state.MAC{}, proxies: distinct[state.Proxy]{},
	}
	uplinks := uplinksOf(in, local)
	// A VLAN network is served only for the annotated gateways on it.
	r.bridges(slices.DeleteFunc(slices.Clone(in.Networks), func(n intent.Network) bool {
		return !isFlat(n) && !slices.ContainsFunc(uplinks, func(u uplink) bool { return u.network.ID == n.ID })
	}))
	for _, u := range uplinks {
		r.uplink(u)
	}
	for _, a := range in.Addresses {
		if a.Kind == intent.KindGateway {
			r.gateway(a)
		}
	}
	for _, subnet := range in.Subnets {
		r.subnet(subnet)
	}
	subnets := subnetsOf(in)
	for _, address := range in.Addresses {
		subnet, routed := subnets[state.VPNPrefix{VNI: address.VPN.VNI, Prefix: address.Behind}]
		if a, wired := r.ways[attachment{subnet.VPN.VNI, subnet.Network}]; routed && wired {
			r.announce(a, Exposed{Prefix: state.HostPrefix(address.IP), Kind: address.Kind, Origin: new(address.Origin)}, state.Announcement{
				By: state.ByAddress, Device: a.vni.Dummy(), Path: state.Path{Route: a.route(subnet.Prefix, subnet.Gateway.Addr())},
			})
		}
	}
	return r.Wired
}

// bridges lets the host answer for the gateway of a flat provider network.
func (r *routerWiring) bridges(served []intent.Network) {
	r.State.Claims.Underlay = true
	for m, networks := range servedBridges(r.local, served) {
		if !r.hasBridge(m.Bridge) {
			r.fault("bridge "+string(m.Bridge), "it is mapped to %s, but Open vSwitch has not created it", m.Physnet)
			continue
		}
		r.State.Bridges = append(r.State.Bridges, state.Bridge{Name: m.Bridge})
		bridge, _ := r.local.Bridge(m.Bridge)
		device := r.seen.Devices[m.Bridge]
		flat := provider{device: m.Bridge, noIPv6: device.NoIPv6}
		r.markAsWired(flat, m.Position)
		if slices.ContainsFunc(networks, isFlat) {
			r.answerForNeighbours(flat)
		}
		r.gateOwnDevice(bridge, device.MAC, networks)
	}
}

func (r *routerWiring) hasBridge(name state.Device) bool {
	_, inKernel := r.seen.Devices[name]
	_, inOVS := r.local.Bridge(name)
	return inKernel && inOVS
}

func (r *routerWiring) uplink(u uplink) {
	s, vni := &r.State, u.vpn.VNI
	at := attachment{vni, u.network.ID}
	if !r.hasBridge(u.network.Bridge) {
		r.ways[at] = access{vni: vni, unusable: fmt.Sprintf("bridge %s does not exist", u.network.Bridge)}
		return
	}
	if r.addVNI(state.L3VNI{VNI: vni, AS: u.vpn.AS}, false) {
		s.Links = append(s.Links, state.Link{VNI: vni, Name: vni.Dummy(), Kind: state.KindDummy, Master: vni.VRF()})
	}
	a := r.addAccess(u.network, u.link)
	if a.waiting == "" && r.seen.Devices[a.device].MAC.IsZero() {
		a.waiting = fmt.Sprintf("%s does not exist yet", a.device)
	}
	r.ways[at], r.tagged[u.network.ID] = a, u.network.VLAN != 0
	if u.network.VLAN != 0 && a.waiting == "" {
		s.Barrier.Gates = append(s.Barrier.Gates, state.Gate{Bridge: a.bridge, InPort: a.patch, VLAN: u.network.VLAN, InVNI: true})
	}
	if u.network.VLAN != 0 && !a.noIPv6 {
		s.Sysctls = append(s.Sysctls, state.Sysctl{Device: a.device, Switch: state.ProxyNDP})
	}
}

// gateway routes a gateway's address, which is not announced.
func (r *routerWiring) gateway(address intent.Address) {
	host := state.HostPrefix(address.IP)
	a, wired := r.ways[attachment{address.VPN.VNI, address.Network}]
	if !wired || a.refusal(host) != "" {
		return
	}
	r.gateways[state.VPNPrefix{VNI: a.vni, Prefix: host}] = address.MAC
	r.routes.add(&r.State.Routes, a.route(host, netip.Addr{}))
	r.addNeighbour(a, address)
	answering := a.bridge
	if r.tagged[address.Network] {
		answering = a.device
	}
	for _, ip := range address.Proxies {
		if !r.seen.Devices[answering].NoIPv6 {
			r.proxies.add(&r.State.Proxies, state.Proxy{Device: answering, IP: ip})
		}
	}
}

func (r *routerWiring) subnet(s intent.Subnet) {
	router, wired := r.gateways[state.VPNPrefix{VNI: s.VPN.VNI, Prefix: state.HostPrefix(s.Gateway.Addr())}]
	if !wired {
		return
	}
	a := r.ways[attachment{s.VPN.VNI, s.Network}]
	r.routes.add(&r.State.Routes, a.route(s.Prefix, s.Gateway.Addr()))
	if a.waiting == "" {
		r.State.Flows = append(r.State.Flows, state.Flow{
			Bridge: a.bridge, Kind: state.FlowToVRF, Family: state.FamilyOf(s.Prefix.Addr()), InPort: a.patch, SrcMAC: router,
			Prefix: s.Prefix, SetDst: r.seen.Devices[a.device].MAC, StripVLAN: r.tagged[s.Network], Output: a.port,
		})
		if !r.tagged[s.Network] { // On a VLAN, all that the router sends is in a VNI.
			r.State.Barrier.Gates = append(r.State.Barrier.Gates, state.Gate{Bridge: a.bridge, InPort: a.patch, SrcMAC: router, Source: s.Prefix, InVNI: true})
		}
	}
}
