package wiring

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// EVPNNetworks is the wiring of exposing_method vrf. It puts whole provider networks in VRFs, and
// makes the host their anycast gateway, with the same MAC on every chassis.
//
// A network is wired only while it has something to announce on this chassis, and a VNI only while
// one of its networks is wired.
type EVPNNetworks struct {
	Tunnels
	AS uint32
	// KeepVRFs leaves a VRF, and its configuration in FRR, in place when its last network goes.
	KeepVRFs bool
}

// Query implements Wiring.
func (e EVPNNetworks) Query(in intent.Intent, local vswitch.Snapshot) state.Query {
	query := e.query(local)
	for _, network := range networksInUse(in) {
		query.Devices = append(query.Devices, vethOf(network).Name)
	}
	return query
}

// Wire implements Wiring.
func (e EVPNNetworks) Wire(in intent.Intent, local vswitch.Snapshot, observed state.Observed) *Wired {
	b := evpnNetworksBuilder{
		evpnBuilder: e.newBuilder(local, observed),
		as:          e.AS,
		attachments: map[intent.NetworkID]attachment{},
		vethOwners:  map[state.Device]intent.NetworkID{},
		sysctls:     seenSet[state.Sysctl]{},
	}
	b.State.Claims.KeepVRFs = e.KeepVRFs
	b.State.FRR.AS = e.AS

	b.wireBridges(in.Networks)
	b.addRateLimits(in)
	for _, network := range networksInUse(in) {
		b.attachments[network.ID] = b.wireNetwork(network)
	}
	b.announcePrefixes(in)
	return b.Wired
}

// networksInUse returns the networks through which an address or a subnet of the Intent is reached.
func networksInUse(in intent.Intent) []intent.Network {
	used := map[intent.NetworkID]bool{}
	for i := range in.Addresses {
		used[in.Addresses[i].Network] = true
	}
	for i := range in.Subnets {
		used[in.Subnets[i].Network] = true
	}
	return filter(in.Networks, func(network intent.Network) bool { return used[network.ID] })
}

// vethOf returns the veth pair that connects a network to its VRF. The names hold as much of the
// localnet port's UUID as fits. The MAC is made of the VNI and the VLAN, so that it is the same on
// every chassis.
func vethOf(network intent.Network) state.Link {
	vni := network.EVPN.VNI
	vlan := network.VLAN
	id := fmt.Sprintf("%.11s", network.EVPN.UUID)
	return state.Link{
		VNI:  vni,
		Name: state.Device("vrf" + id),
		Kind: state.KindVeth,
		Peer: state.Device("ovs" + id),
		MAC:  state.MAC{0x02, byte(vni >> 16), byte(vni >> 8), byte(vni), byte(vlan >> 8), byte(vlan)},
	}
}

// evpnNetworksBuilder builds the State of EVPNNetworks in one pass.
type evpnNetworksBuilder struct {
	*evpnBuilder
	as          uint32
	attachments map[intent.NetworkID]attachment
	// vethOwners maps the name of each veth so far to its network. Two UUIDs may begin alike.
	vethOwners map[state.Device]intent.NetworkID
	// sysctls keeps those from being repeated that several networks need.
	sysctls seenSet[state.Sysctl]
}

// wireBridges has every mapped bridge created, and puts the barrier on those with a served network.
func (b *evpnNetworksBuilder) wireBridges(networks []intent.Network) {
	for _, mapping := range firstMappingPerBridge(b.local.Chassis.Mappings) {
		b.State.OVS.CreateBridges = append(b.State.OVS.CreateBridges, mapping.Bridge)
	}
	for mapping, onBridge := range servedBridges(b.local, networks) {
		b.State.Bridges = append(b.State.Bridges, state.Bridge{Name: mapping.Bridge})
		if bridge, exists := b.local.Bridge(mapping.Bridge); exists {
			b.addBridgeDeviceGates(bridge, b.observed.Devices[mapping.Bridge].MAC, onBridge)
		}
	}
}

// wireNetwork connects a network to the VRF of its VNI, and makes the veth the network's gateway.
func (b *evpnNetworksBuilder) wireNetwork(network intent.Network) attachment {
	veth := vethOf(network)
	if owner, taken := b.vethOwners[veth.Name]; taken {
		why := fmt.Sprintf("the name %s is taken by provider network %s", veth.Name, owner)
		return attachment{vni: veth.VNI, unusable: why}
	}
	b.vethOwners[veth.Name] = network.ID

	if !b.vnis[veth.VNI] {
		targets := network.EVPN.Targets
		l3vni := state.L3VNI{
			VNI:                veth.VNI,
			AS:                 b.as,
			RedistributeKernel: true,
			RD:                 targets.RD,
			Import:             targets.Import,
			Export:             targets.Export,
		}
		const neighSuppress = true
		b.addVNI(l3vni, neighSuppress)
	}

	att := b.attach(network, veth)
	b.addGatewayAddresses(&att, network, veth.MAC)
	b.addRouterAdvert(&att, network)
	b.enableForwarding(&att)
	if att.isReady() {
		b.addFlows(&att, network, veth.MAC)
		b.answerAsVeth(&att, network, veth.MAC)
	}
	return att
}

// addGatewayAddresses gives the veth the router address of each of the network's subnets, and the
// addresses that it needs for ARP and NDP.
func (b *evpnNetworksBuilder) addGatewayAddresses(att *attachment, network intent.Network, mac state.MAC) {
	seen := seenSet[state.Address]{}
	add := func(prefix netip.Prefix) {
		if att.canRoute(prefix) {
			seen.appendOnce(&b.State.Addresses, state.Address{Device: att.device, Prefix: prefix})
		}
	}

	// The router addresses come first, so that they are what a traceroute shows.
	for _, subnet := range network.EVPN.Subnets {
		if subnet.Router.IsValid() {
			add(state.HostPrefix(subnet.Router))
		}
	}
	// In this wiring the addresses are numbered by the VLAN, and not by the bridge's position.
	v4, v6 := state.ARPAndNDPAddresses(int(network.VLAN), 0)
	add(state.HostPrefix(v4))
	add(state.HostPrefix(v6))
	add(mac.LinkLocal())
}

// addRouterAdvert has FRR advertise the network's IPv6 subnets and their name servers on the veth.
func (b *evpnNetworksBuilder) addRouterAdvert(att *attachment, network intent.Network) {
	advert := state.RouterAdvert{Device: att.device}
	nameServers := seenSet[netip.Addr]{}
	for _, subnet := range network.EVPN.Subnets {
		if att.noIPv6 || !subnet.Prefix.Addr().Is6() {
			continue
		}
		isSame := func(other state.OnLinkPrefix) bool { return other.Prefix == subnet.Prefix }
		if slices.ContainsFunc(advert.Prefixes, isSame) {
			continue
		}

		onLink := state.OnLinkPrefix{Prefix: subnet.Prefix, Stateless: subnet.Stateless}
		advert.Prefixes = append(advert.Prefixes, onLink)
		for _, ip := range subnet.DNS {
			nameServers.appendOnce(&advert.DNS, ip)
		}
	}
	b.State.FRR.Adverts = append(b.State.FRR.Adverts, advert)
}

// enableForwarding sets the sysctls with which the VRF routes between the veth and the tunnel, and
// with which the veth answers ARP and NDP for others.
func (b *evpnNetworksBuilder) enableForwarding(att *attachment) {
	for _, family := range ipFamilies(att.noIPv6) {
		forwarding := state.Forward4
		proxy := state.ProxyARP
		if family == state.IPv6 {
			forwarding = state.Forward6
			proxy = state.ProxyNDP
		}
		for _, device := range []state.Device{state.AllDevices, att.vni.Bridge(), att.device} {
			b.sysctls.appendOnce(&b.State.Sysctls, state.Sysctl{Device: device, Name: forwarding})
		}
		b.State.Sysctls = append(b.State.Sysctls, state.Sysctl{Device: att.device, Name: proxy})
	}
}

// addFlows sends a network's IP packets from OVN through the barrier, and then to the veth's MAC.
func (b *evpnNetworksBuilder) addFlows(att *attachment, network intent.Network, mac state.MAC) {
	b.addGate(state.Gate{Bridge: att.bridge, InPort: att.patchPort, VLAN: network.VLAN, InVNI: true})
	for _, family := range ipFamilies(att.noIPv6) {
		b.State.Flows = append(b.State.Flows, state.Flow{
			Bridge: att.bridge,
			Kind:   state.FlowToHost,
			Family: family,
			InPort: att.patchPort,
			SetDst: mac,
		})
	}
}

// answerAsVeth has the responder of a network's bridge answer with the veth's MAC.
func (b *evpnNetworksBuilder) answerAsVeth(att *attachment, network intent.Network, mac state.MAC) {
	bridge, _ := b.local.Bridge(att.bridge) // It exists, since the attachment is ready.
	veth := state.ObservedDevice{MAC: mac, NoIPv6: att.noIPv6}
	b.answerAs(veth, bridge, []intent.Network{network}, []state.OFPort{att.patchPort})
}

// announcePrefixes announces the Intent's addresses and subnets. A subnet that consists of one IP
// gives way to the address with that IP.
func (b *evpnNetworksBuilder) announcePrefixes(in intent.Intent) {
	subnets := indexSubnets(in)
	hosts := make(map[state.VPNPrefix]bool, len(in.Addresses))
	for i := range in.Addresses {
		address := &in.Addresses[i]
		att := b.attachments[address.Network]
		subnet, behindRouter := subnets[state.VPNPrefix{VNI: att.vni, Prefix: address.TenantSubnet}]

		// withdraw_hold_time keeps an address in the Intent after its rows have gone. By then its
		// network may have left the VNI, or its subnet may be gone.
		lostVNI := address.VPN.VNI != att.vni
		lostSubnet := address.TenantSubnet.IsValid() && !behindRouter
		if lostVNI || lostSubnet {
			continue
		}

		host := state.HostPrefix(address.IP)
		if !behindRouter && att.canRoute(host) {
			b.addNeighbour(&att, address)
		}
		hosts[state.VPNPrefix{VNI: att.vni, Prefix: host}] = true
		exposed := Exposed{Prefix: host, Kind: address.Kind, Origin: new(address.Origin)}
		b.announceRoute(&att, exposed, subnet.Gateway.Addr())
	}

	for i := range in.Subnets {
		subnet := &in.Subnets[i]
		att := b.attachments[subnet.Network]
		lostVNI := subnet.VPN.VNI != att.vni
		shadowed := hosts[state.VPNPrefix{VNI: att.vni, Prefix: subnet.Prefix}]
		if !subnet.Announce || lostVNI || shadowed {
			continue
		}
		exposed := Exposed{Prefix: subnet.Prefix, Kind: intent.KindTenantSubnet, Origin: new(subnet.Origin)}
		b.announceRoute(&att, exposed, subnet.Gateway.Addr())
	}
}

// announceRoute announces a prefix by a route in the VRF, which is also the route that its traffic
// follows. via is the router gateway for a tenant prefix, and otherwise unset.
func (b *evpnNetworksBuilder) announceRoute(att *attachment, exposed Exposed, via netip.Addr) {
	b.announce(att, exposed, state.Announcement{
		By:      state.ByRoute,
		NextHop: via,
		Device:  att.device,
		Table:   att.vni.Table(),
		Path:    state.Path{Route: att.routeTo(exposed.Prefix, via)},
	})
}
