package wiring

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// EVPNRouters is the wiring of the EVPN driver. It puts tenant subnets in VRFs, on the chassis that
// hosts their router's gateway. Flows pick a packet's VRF by the router and the subnet that it comes
// from, so the routers of several VNIs can share a provider network.
type EVPNRouters struct{ Tunnels }

// Query implements Wiring.
func (e EVPNRouters) Query(in intent.Intent, local vswitch.Snapshot) state.Query {
	query := e.query(local)
	for _, l := range chooseVRFLinks(in, local) {
		query.Devices = append(query.Devices, l.link.Name)
	}
	return query
}

// Wire implements Wiring.
func (e EVPNRouters) Wire(in intent.Intent, local vswitch.Snapshot, observed state.Observed) *Wired {
	b := evpnRoutersBuilder{
		evpnBuilder: e.newBuilder(local, observed),
		attachments: map[attachmentKey]attachment{},
		isVLAN:      map[intent.NetworkID]bool{},
		gatewayMACs: map[state.VPNPrefix]state.MAC{},
		proxies:     seenSet[state.Proxy]{},
	}
	b.State.Claims.Underlay = true

	links := chooseVRFLinks(in, local)
	b.wireBridges(servedByEVPNRouters(in.Networks, links))
	for _, l := range links {
		b.attachments[attachmentKey{l.vpn.VNI, l.network.ID}] = b.wireLink(l)
	}

	for i := range in.Addresses {
		if address := &in.Addresses[i]; address.Kind == intent.KindGateway {
			b.wireGateway(address)
		}
	}
	for i := range in.Subnets {
		b.wireSubnet(&in.Subnets[i])
	}
	b.announceTenantAddresses(in)
	return b.Wired
}

// servedByEVPNRouters returns the networks whose bridges are wired: every flat network, and each VLAN
// network that has the gateway of a router in a VNI.
func servedByEVPNRouters(networks []intent.Network, links []vrfLink) []intent.Network {
	return filter(networks, func(network intent.Network) bool {
		leadsToNetwork := func(l vrfLink) bool { return l.network.ID == network.ID }
		return isFlat(network) || slices.ContainsFunc(links, leadsToNetwork)
	})
}

// evpnRoutersBuilder builds the State of EVPNRouters in one pass.
type evpnRoutersBuilder struct {
	*evpnBuilder
	attachments map[attachmentKey]attachment
	// isVLAN tells the attached VLAN networks from the flat ones.
	isVLAN map[intent.NetworkID]bool
	// gatewayMACs holds the router gateways that are wired.
	gatewayMACs map[state.VPNPrefix]state.MAC
	proxies     seenSet[state.Proxy]
}

// wireBridges prepares the bridges' own devices, has the host answer for the gateway of each
// provider network, and puts the barrier before those devices.
func (b *evpnRoutersBuilder) wireBridges(networks []intent.Network) {
	for mapping, onBridge := range servedBridges(b.local, networks) {
		bridge, exists := existingBridge(mapping.Bridge, b.local, b.observed)
		if !exists {
			b.addMissingBridgeFault(mapping)
			continue
		}

		device := b.observed.Devices[mapping.Bridge]
		b.State.Bridges = append(b.State.Bridges, state.Bridge{Name: mapping.Bridge})
		b.wireBridgeDevice(providerDevice{device: mapping.Bridge, noIPv6: device.NoIPv6}, mapping, onBridge)
		b.addBridgeDeviceGates(bridge, device.MAC, onBridge)

		// This wiring takes only the packets of the exposed subnets. With a NIC, the others go to the
		// network's real gateway, which also answers for itself.
		if !hasOperatorPort(bridge) {
			b.answerAs(device, bridge, onBridge, servedPatchPorts(bridge, onBridge, state.Inherited{}))
		}
	}
}

// wireLink connects a VNI's VRF to a provider network. It adds the VNI with its first link.
func (b *evpnRoutersBuilder) wireLink(l vrfLink) attachment {
	vni := l.vpn.VNI
	if _, exists := existingBridge(l.network.Bridge, b.local, b.observed); !exists {
		return attachment{vni: vni, unusable: noSuchBridge(l.network.Bridge)}
	}

	if !b.vnis[vni] {
		const neighSuppress = false
		b.addVNI(state.L3VNI{VNI: vni, AS: l.vpn.AS}, neighSuppress)
		// FRR announces the addresses that are put on this device.
		dummy := state.Link{VNI: vni, Name: vni.Dummy(), Kind: state.KindDummy, Master: vni.VRF()}
		b.State.Links = append(b.State.Links, dummy)
	}

	att := b.attach(l.network, l.link)
	// The flows need the device's MAC, which is known only once the device exists.
	if att.isReady() && b.observed.Devices[att.device].MAC.IsZero() {
		att.notReady = fmt.Sprintf("%s does not exist yet", att.device)
	}
	if isFlat(l.network) {
		return att
	}

	b.isVLAN[l.network.ID] = true
	if att.isReady() {
		b.addGate(state.Gate{Bridge: att.bridge, InPort: att.patchPort, VLAN: l.network.VLAN, InVNI: true})
	}
	if !att.noIPv6 {
		b.State.Sysctls = append(b.State.Sysctls, state.Sysctl{Device: att.device, Name: state.ProxyNDP})
	}
	return att
}

// wireGateway routes a router's gateway address in its VRF. That address is not announced.
func (b *evpnRoutersBuilder) wireGateway(gateway *intent.Address) {
	host := state.HostPrefix(gateway.IP)
	att, attached := b.attachments[attachmentKey{gateway.VPN.VNI, gateway.Network}]
	if !attached || !att.canRoute(host) {
		return
	}

	b.gatewayMACs[state.VPNPrefix{VNI: att.vni, Prefix: host}] = gateway.MAC
	b.routes.appendOnce(&b.State.Routes, att.routeTo(host, netip.Addr{}))
	b.addNeighbour(&att, gateway)

	// On a flat network, the bridge's own device answers the router's neighbour solicitations.
	proxyDevice := att.bridge
	if b.isVLAN[gateway.Network] {
		proxyDevice = att.device
	}
	if b.observed.Devices[proxyDevice].NoIPv6 {
		return
	}
	for _, ip := range gateway.Proxies {
		b.proxies.appendOnce(&b.State.Proxies, state.Proxy{Device: proxyDevice, IP: ip})
	}
}

// wireSubnet routes a tenant subnet to its router's gateway, and adds the flow that sends the
// subnet's packets into the VRF. It does nothing if the gateway is not wired.
func (b *evpnRoutersBuilder) wireSubnet(subnet *intent.Subnet) {
	gateway := subnet.Gateway.Addr()
	routerMAC, wired := b.gatewayMACs[state.VPNPrefix{VNI: subnet.VPN.VNI, Prefix: state.HostPrefix(gateway)}]
	if !wired {
		return
	}

	att := b.attachments[attachmentKey{subnet.VPN.VNI, subnet.Network}]
	b.routes.appendOnce(&b.State.Routes, att.routeTo(subnet.Prefix, gateway))
	if !att.isReady() {
		return
	}

	onVLAN := b.isVLAN[subnet.Network]
	b.State.Flows = append(b.State.Flows, state.Flow{
		Bridge:    att.bridge,
		Kind:      state.FlowToVRF,
		Family:    state.FamilyOf(subnet.Prefix.Addr()),
		InPort:    att.patchPort,
		SrcMAC:    routerMAC,
		Prefix:    subnet.Prefix,
		SetDst:    b.observed.Devices[att.device].MAC,
		StripVLAN: onVLAN,
		Output:    att.vrfPort,
	})

	// On a VLAN, all that the router sends is in a VNI, and wireLink has added one gate for all of it.
	if !onVLAN {
		b.addGate(state.Gate{
			Bridge: att.bridge,
			InPort: att.patchPort,
			SrcMAC: routerMAC,
			Source: subnet.Prefix,
			InVNI:  true,
		})
	}
}

// announceTenantAddresses announces each address in a tenant subnet, as an address of the VNI's dummy
// device. Its traffic follows the route of the subnet.
func (b *evpnRoutersBuilder) announceTenantAddresses(in intent.Intent) {
	subnets := indexSubnets(in)
	for i := range in.Addresses {
		address := &in.Addresses[i]
		subnet, behindRouter := subnets[state.VPNPrefix{VNI: address.VPN.VNI, Prefix: address.TenantSubnet}]
		if !behindRouter {
			continue
		}
		att, attached := b.attachments[attachmentKey{subnet.VPN.VNI, subnet.Network}]
		if !attached {
			continue
		}

		exposed := Exposed{Prefix: state.HostPrefix(address.IP), Kind: address.Kind, Origin: new(address.Origin)}
		b.announce(&att, exposed, state.Announcement{
			By:     state.ByAddress,
			Device: att.vni.Dummy(),
			Path:   state.Path{Route: att.routeTo(subnet.Prefix, subnet.Gateway.Addr())},
		})
	}
}
