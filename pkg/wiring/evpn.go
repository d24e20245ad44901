package wiring

import (
	"cmp"
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file holds what the two EVPN wirings share. Each VNI has a VRF, a Linux bridge in that VRF,
// and a VXLAN device on that bridge. A further device in the VRF leads to each provider network:
//
//	fabric -- vxlan-VNI -- br-VNI -- vrf-VNI -- veth or internal port -- provider bridge -- OVN

const loopback state.Device = "lo"

// Tunnels holds the settings of the VXLAN tunnels, for both EVPN wirings.
type Tunnels struct {
	// LocalIP is the node's tunnel endpoint. If it is unset, the endpoint is the first global
	// address of NIC or, without NIC, the first global IPv4 /32 of the loopback device.
	LocalIP netip.Addr
	NIC     state.Device
	// Port is the UDP destination port.
	Port uint16
	// RouterID is unset if FRR's own should be used.
	RouterID netip.Addr
}

// endpointDevice returns the device whose address is the tunnel endpoint, unless LocalIP is set.
func (t Tunnels) endpointDevice() state.Device { return cmp.Or(t.NIC, loopback) }

// query asks for the device of the tunnel endpoint, and for the provider bridges.
func (t Tunnels) query(local vswitch.Snapshot) state.Query {
	query := state.Query{Devices: []state.Device{t.endpointDevice()}}
	for _, mapping := range local.Chassis.Mappings {
		query.Devices = append(query.Devices, mapping.Bridge)
	}
	return query
}

// findEndpoint returns the node's tunnel endpoint.
func (t Tunnels) findEndpoint(observed state.Observed) (netip.Addr, error) {
	if t.LocalIP.IsValid() {
		return t.LocalIP, nil
	}
	for _, address := range observed.Devices[t.endpointDevice()].Addresses {
		ip := address.Addr()
		isIPv4Host := ip.Is4() && address.Bits() == 32
		if ip.IsGlobalUnicast() && (t.NIC != "" || isIPv4Host) {
			return ip, nil
		}
	}
	if t.NIC != "" {
		return netip.Addr{}, fmt.Errorf("evpn_nic %s has no address; give it one, or set evpn_local_ip", t.NIC)
	}
	return netip.Addr{}, fmt.Errorf("%s has no /32 address; set evpn_local_ip or evpn_nic", loopback)
}

// evpnBuilder builds the State of an EVPN wiring in one pass.
type evpnBuilder struct {
	*Wired
	Tunnels
	local    vswitch.Snapshot
	observed state.Observed
	// endpoint is unset if the node has no tunnel endpoint, which is reported as a fault.
	endpoint netip.Addr
	// vnis holds the VNIs that addVNI has added.
	vnis   map[state.VNI]bool
	routes seenSet[state.Route]
}

// newBuilder starts a State that has no VNI yet.
func (t Tunnels) newBuilder(local vswitch.Snapshot, observed state.Observed) *evpnBuilder {
	endpoint, err := t.findEndpoint(observed)
	b := &evpnBuilder{
		Wired:    &Wired{},
		Tunnels:  t,
		local:    local,
		observed: observed,
		endpoint: endpoint,
		vnis:     map[state.VNI]bool{},
		routes:   seenSet[state.Route]{},
	}
	if err != nil {
		b.addFault("tunnel endpoint", "%v", err)
	}
	b.State.Claims = state.Claims{EVPN: true, OVS: true}
	b.State.VRFFilter = true
	b.State.FRR.RouterID = t.RouterID
	return b
}

// addVNI adds a VNI's VRF, Linux bridge and VXLAN device, and its configuration in FRR. The caller
// sees to it that this happens once for each VNI. With neighSuppress, the VXLAN device's bridge port
// neither learns MACs nor floods ARP and NDP.
func (b *evpnBuilder) addVNI(l3vni state.L3VNI, neighSuppress bool) {
	vni := l3vni.VNI
	b.vnis[vni] = true

	vrf := state.Link{VNI: vni, Name: vni.VRF(), Kind: state.KindVRF, Table: vni.Table()}
	bridge := state.Link{VNI: vni, Name: vni.Bridge(), Kind: state.KindBridge, Master: vrf.Name}
	vxlan := state.Link{
		VNI:           vni,
		Name:          vni.VXLAN(),
		Kind:          state.KindVXLAN,
		Master:        bridge.Name,
		Local:         b.endpoint,
		Port:          b.Port,
		NeighSuppress: neighSuppress,
	}
	b.State.Links = append(b.State.Links, vrf, bridge, vxlan)

	// The default route distinguisher is ENDPOINT:VNI. That needs an IPv4 endpoint and a VNI of 16
	// bits. For any other, the choice is left to FRR.
	defaultRD := state.RouteTarget{IP: b.endpoint, Number: uint32(vni)}
	if !l3vni.RD.IsValid() && defaultRD.IsValid() {
		l3vni.RD = defaultRD
	}
	b.State.FRR.VNIs = append(b.State.FRR.VNIs, l3vni)
}

// attachment is the connection between a VNI's VRF and one provider network.
type attachment struct {
	vni state.VNI
	// bridge is the provider bridge.
	bridge state.Device
	// device is the end of the connection that is in the VRF.
	device state.Device
	noIPv6 bool
	// patchPort leads from the bridge to OVN, and vrfPort from the bridge to device. Each is zero
	// until OVS has it.
	patchPort, vrfPort state.OFPort
	// unusable says why nothing can be routed to the network, if that is so.
	unusable string
	// notReady says why what is routed to the network must not be announced yet, if that is so.
	notReady string
}

// attach connects a VRF to a provider network. link is the device to put in the VRF: either a
// veth, whose peer becomes a port of the provider bridge, or an internal port of that bridge.
func (b *evpnBuilder) attach(network intent.Network, link state.Link) attachment {
	bridge, _ := b.local.Bridge(network.Bridge) // A bridge that is missing has no ports.
	port := state.Port{
		Bridge:   network.Bridge,
		Name:     cmp.Or(link.Peer, link.Name),
		Tag:      network.VLAN,
		Internal: link.Kind == state.KindOVS,
	}
	link.Master = link.VNI.VRF()

	mtu := attachmentMTU(bridge, network)
	b.raiseTunnelMTU(link.VNI, mtu)
	if port.Internal {
		port.MTU = mtu // Only OVS may set the MTU of an internal port.
	} else {
		link.MTU = mtu
	}
	b.State.Links = append(b.State.Links, link)
	b.State.OVS.Ports = append(b.State.OVS.Ports, port)

	att := attachment{
		vni:    link.VNI,
		bridge: network.Bridge,
		device: link.Name,
		noIPv6: b.observed.Devices[link.Name].NoIPv6,
	}
	att.findPorts(bridge, network.ID, port.Name)
	b.addEntrance(state.Entrance{Bridge: network.Bridge, Port: att.vrfPort, InVNI: true})

	// Without these routes, a lookup that fails in the VRF would go on to the main table.
	for _, family := range ipFamilies(att.noIPv6) {
		unreachable := state.Route{Table: link.VNI.Table(), To: family.Default(), Unreachable: true}
		b.routes.appendOnce(&b.State.Routes, unreachable)
	}
	return att
}

// findPorts looks up the OpenFlow numbers of the attachment's two ports. The attachment is not ready
// while either is missing.
func (att *attachment) findPorts(bridge vswitch.Bridge, network intent.NetworkID, vrfPort state.Device) {
	for _, port := range bridge.Ports {
		if isPatchPortOf(port, network) {
			att.patchPort = state.OFPort(port.OFPort)
		} else if port.Name == string(vrfPort) {
			att.vrfPort = state.OFPort(port.OFPort)
		}
	}
	switch {
	case att.patchPort == 0:
		att.notReady = noPatchPortYet(network, att.bridge)
	case att.vrfPort == 0:
		att.notReady = fmt.Sprintf("%s is not a working port of %s yet", vrfPort, att.bridge)
	}
}

// attachmentMTU returns the MTU for the devices between a provider network and its tunnel. It is
// never below Ethernet's. A smaller one would drop the packets of a guest that has not been told of
// it, and could turn IPv6 off.
func attachmentMTU(bridge vswitch.Bridge, network intent.Network) int {
	const (
		ethernetMTU = 1500
		maxVXLANMTU = 65485 // The largest IP packet, less the 50 bytes that VXLAN adds.
	)
	mtu := max(ethernetMTU, bridge.MTU)
	if network.EVPN != nil {
		mtu = max(mtu, network.EVPN.MTU)
	}
	return min(mtu, maxVXLANMTU)
}

// raiseTunnelMTU gives a VNI's Linux bridge and VXLAN device at least this MTU. They end up with the
// largest MTU of the VNI's networks.
func (b *evpnBuilder) raiseTunnelMTU(vni state.VNI, mtu int) {
	bridge := vni.Bridge()
	vxlan := vni.VXLAN()
	for i := range b.State.Links {
		link := &b.State.Links[i]
		if link.Name == bridge || link.Name == vxlan {
			link.MTU = max(link.MTU, mtu)
		}
	}
}

// isReady reports whether OVS has the attachment's ports, so that flows can name them.
func (att *attachment) isReady() bool { return att.notReady == "" }

// whyUnroutable says why a prefix cannot be routed through the attachment. It returns "" if it can.
func (att *attachment) whyUnroutable(prefix netip.Prefix) string {
	if att.unusable != "" {
		return att.unusable
	}
	if att.noIPv6 && prefix.Addr().Is6() {
		return fmt.Sprintf("IPv6 is disabled on %s", att.device)
	}
	return ""
}

func (att *attachment) canRoute(prefix netip.Prefix) bool { return att.whyUnroutable(prefix) == "" }

// routeTo returns the route in the VRF to a prefix. via is the router gateway for a tenant prefix,
// and unset for an address on the provider network.
func (att *attachment) routeTo(prefix netip.Prefix, via netip.Addr) state.Route {
	return state.Route{Table: att.vni.Table(), To: prefix, Via: via, Device: att.device}
}

// addNeighbour adds a permanent neighbour entry for an address, if its MAC is known.
func (b *evpnBuilder) addNeighbour(att *attachment, address *intent.Address) {
	if !address.MAC.IsZero() {
		neighbour := state.Neighbour{Device: att.device, IP: address.IP, MAC: address.MAC}
		b.State.Neighbours = append(b.State.Neighbours, neighbour)
	}
}

// announce lists a prefix as exposed and, unless its attachment holds it back, adds its announcement.
func (b *evpnBuilder) announce(att *attachment, exposed Exposed, announcement state.Announcement) {
	exposed.VNI = att.vni
	exposed.Device = att.device
	exposed.Held = cmp.Or(att.whyUnroutable(exposed.Prefix), att.notReady)
	b.Exposed = append(b.Exposed, exposed)
	if exposed.Held != "" {
		return
	}

	announcement.Prefix = exposed.Prefix
	announcement.VNI = att.vni
	announcement.Path.Bridge = att.bridge
	b.State.Announcements = append(b.State.Announcements, announcement)
}

// indexSubnets returns the tenant subnets of an Intent by their VNI and prefix.
func indexSubnets(in intent.Intent) map[state.VPNPrefix]intent.Subnet {
	subnets := make(map[state.VPNPrefix]intent.Subnet, len(in.Subnets))
	for _, subnet := range in.Subnets {
		subnets[state.VPNPrefix{VNI: subnet.VPN.VNI, Prefix: subnet.Prefix}] = subnet
	}
	return subnets
}
