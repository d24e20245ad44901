package ovs

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// This file turns a state.Responder into OpenFlow flows.
//
// OVN itself answers for most ports. It floods every other request, both to the VMs on this node and to
// the provider bridge. So the address may have an owner here, whose answer comes later than the
// responder's and must nevertheless prevail:
//
//   - In IPv6 the responder's advertisement lacks the override flag, and the owner's has it.
//   - In IPv4 Linux keeps the first answer, unless a gratuitous ARP follows. So the responder repeats
//     the request in its own name, and turns a reply to that into a gratuitous ARP.
//
// A VM verifies a cached MAC by a unicast request. The responder repeats that to the whole network too,
// which finds an owner that has come to this node since.
//
//	0 -> tableNetwork -> tableCompare, tableSelect -> tableCopy -> tableAnswer -> tableAdvertise, tableRepeat
//	                                               -> tableAnnounce
//	0 -> tableFromNIC
//	0 -> tableCompare, tableFromProxy
const (
	// tableNetwork finds the MAC with which to answer on a frame's VLAN.
	tableNetwork = 230 + iota
	// tableCompare tells an ARP request for another address from a gratuitous one.
	tableCompare
	// tableSelect picks out the requests to answer, and the replies of real owners.
	tableSelect
	// tableCopy lets a request to all stations go on to them as well.
	tableCopy
	// tableAnswer turns a request into its answer.
	tableAnswer
	// tableAdvertise completes a neighbour advertisement.
	tableAdvertise
	// tableRepeat sends a request back to all stations, to find an owner among them.
	tableRepeat
	// tableAnnounce turns the ARP reply of an owner on this node into a gratuitous ARP.
	tableAnnounce
	// tableFromNIC does the same for an owner behind a NIC of the bridge.
	tableFromNIC
	// tableFromProxy drops another proxy's answers to duplicate address detection.
	tableFromProxy
)

// The registers that the responder uses.
const (
	// regConstant carries a number on its way into a field.
	regConstant = "reg9"
	// regMACHigh has the first three bytes of the MAC with which to answer, and regMACLow the others.
	regMACHigh = "reg10"
	regMACLow  = "reg11"
	// regProgress has one of the values below.
	regProgress = "reg12"
)

const (
	progressNew = iota // The frame has not been through the responder.
	progressSeen
	progressForAnother // The frame is ARP, and its target address differs from its sender's.
)

// responderPriority is above the barrier's flows in table 0. The frames that the responder passes on
// return to table 0, and meet the barrier there.
const responderPriority = gatePriority + 3

// The matches that the responder needs.
const (
	isARP           = "arp"
	isARPRequest    = "arp,arp_op=1"
	isARPReply      = "arp,arp_op=2"
	isSolicitation  = "icmp6,icmp_type=135,icmp_code=0"
	isAdvertisement = "icmp6,icmp_type=136,icmp_code=0"
	isMulticast     = "dl_dst=01:00:00:00:00:00/01:00:00:00:00:00"
)

// responderFlows returns the flows of a responder, or none if it has no network. The flows of table 0
// come last, for a bridge that cannot take one bundle.
func responderFlows(r state.Responder) []barrierFlow {
	if len(r.Networks) == 0 {
		return nil
	}

	var p pipeline
	for _, network := range r.Networks {
		p.addNetwork(network)
	}
	p.add(tableNetwork, 1, nil, resubmit(0))
	p.addComparison()
	p.addSelection()
	p.addARPAnswers()
	p.addNDPAnswers()
	if len(r.NICs) > 0 {
		p.addRepliesFromNICs(r.Networks)
	}
	if r.ProxyPort != 0 {
		p.addRepliesFromProxy()
	}

	seen := set(regProgress, progressSeen)
	for _, port := range r.PatchPorts {
		p.addResponderEntry(port, isARP, seen, resubmit(tableNetwork))
		p.addResponderEntry(port, isSolicitation, seen, resubmit(tableNetwork))
	}
	for _, port := range r.NICs {
		p.addResponderEntry(port, isARPReply, seen, clone(resubmit(tableFromNIC)), resubmit(0))
	}
	if r.ProxyPort != 0 {
		p.addResponderEntry(r.ProxyPort, isARPReply, seen, resubmit(tableCompare), resubmit(tableFromProxy))
	}
	return p
}

// addResponderEntry adds a flow of table 0. Its cookie names tableNetwork, which shows it to be the responder's.
func (p *pipeline) addResponderEntry(port state.OFPort, protocol string, actions ...string) {
	flow := newBarrierFlow(0, responderPriority, when(is(regProgress, progressNew), inPort(port), protocol), actions)
	flow.cookie = newBarrierCookie(tableNetwork, flow.match)
	*p = append(*p, flow)
}

// addNetwork adds a network to tableNetwork. A frame for another station's MAC is left to that station.
func (p *pipeline) addNetwork(network state.ResponderNetwork) {
	mac := network.MAC
	actions := []string{
		set(regMACHigh, int(mac[0])<<16|int(mac[1])<<8|int(mac[2])),
		set(regMACLow, int(mac[3])<<16|int(mac[4])<<8|int(mac[5])),
		resubmit(tableCompare),
		resubmit(tableSelect),
	}
	for _, destination := range []string{isMulticast, "dl_dst=" + mac.String()} {
		match := when(onVLAN(network.VLAN), destination)
		if network.NoIPv6 {
			match = append(match, isARP)
		}
		p.add(tableNetwork, 2, match, actions...)
	}
}

// addComparison fills tableCompare. OpenFlow cannot compare two fields, so there is a flow for each way
// in which one bit of the two addresses can differ.
func (p *pipeline) addComparison() {
	const differ = "arp_spa=%[1]s/%[3]s,arp_tpa=%[2]s/%[3]s"
	zero := netip.IPv4Unspecified()
	for position := range zero.BitLen() {
		var bytes [4]byte
		binary.BigEndian.PutUint32(bytes[:], 1<<position)
		bit := netip.AddrFrom4(bytes)

		p.add(tableCompare, 1, when(isARP, fmt.Sprintf(differ, bit, zero, bit)), set(regProgress, progressForAnother))
		p.add(tableCompare, 1, when(isARP, fmt.Sprintf(differ, zero, bit, bit)), set(regProgress, progressForAnother))
	}
}

// addSelection fills tableSelect and tableCopy.
func (p *pipeline) addSelection() {
	answer := resubmit(tableCopy)
	pass := resubmit(0)

	p.add(tableSelect, 5, when(isARPReply, "arp_tpa="+state.ResponderAddress.String()), afresh(tableAnnounce))

	// An answer to duplicate address detection would make the VM give up its address.
	p.add(tableSelect, 5, when(isARPRequest, "arp_spa=0.0.0.0"), pass)
	p.add(tableSelect, 5, when(isSolicitation, "ipv6_src=::"), pass)
	// The answer reuses the solicitation's option with the sender's MAC. Only a unicast solicitation
	// may lack it, and a multicast one follows if that is not answered.
	p.add(tableSelect, 5, when(isSolicitation, "nd_sll=00:00:00:00:00:00"), pass)

	// A gateway may have a short link-local address, such as fe80::1. The others are those of
	// neighbours, and the host cannot route to them.
	p.add(tableSelect, 4, when(isSolicitation, "nd_target=fe80::/96"), answer)
	p.add(tableSelect, 3, when(isSolicitation, "nd_target=fe80::/10"), pass)

	p.add(tableSelect, 2, when(isSolicitation), answer)
	p.add(tableSelect, 2, when(isARPRequest, is(regProgress, progressForAnother)), answer)
	p.add(tableSelect, 1, nil, pass)

	p.add(tableCopy, 2, when(isMulticast), clone(pass), resubmit(tableAnswer))
	p.add(tableCopy, 1, nil, resubmit(tableAnswer))
}

// addARPAnswers adds the flows for IPv4 to tableAnswer and tableRepeat, and fills tableAnnounce.
func (p *pipeline) addARPAnswers() {
	const request, reply = 1, 2
	sender := binary.BigEndian.Uint32(state.ResponderAddress.AsSlice())

	answer := clone(
		move(ethSource, ethDestination),
		putMAC(ethSource),
		put(reply, arpOperation),
		move(arpSenderMAC, arpTargetMAC),
		putMAC(arpSenderMAC),
		swap(arpSenderIP, arpTargetIP),
		sendBack)
	// The answer must not wait for the new translation. An older OVS starts none for a packet that
	// ovn-controller has sent, as it does for a router.
	p.add(tableAnswer, 1, when(isARP), answer, afresh(tableRepeat))
	p.add(tableRepeat, 1, when(isARP),
		putBroadcast(),
		putMAC(ethSource),
		putMAC(arpSenderMAC),
		put(sender, arpSenderIP),
		sendBack)

	// This is a request, because each router of OVN would store the MAC from a reply.
	p.add(tableAnnounce, 1, when(isARP),
		putBroadcast(),
		putMAC(ethSource),
		put(request, arpOperation),
		move(arpSenderIP, arpTargetIP),
		sendBack)
}

// addNDPAnswers adds the flows for IPv6 to tableAnswer and tableRepeat, and fills tableAdvertise.
func (p *pipeline) addNDPAnswers() {
	const (
		advertisement = 136
		// Without the router flag, a VM would drop the gateway from its default routers.
		routerAndSolicitedFlags = 0xc0000000
		targetMACOption         = 2
	)
	// Only the userspace datapath can write ndFlags and ndOptionType, so OVS allows no set_field for
	// them beside the kernel's. It does allow a move. ovs-vswitchd then rewrites the packet itself, as
	// it does anyway for every change to an ICMP type.
	answer := clone(
		move(ethSource, ethDestination),
		putMAC(ethSource),
		move(ipv6Source, ipv6Destination),
		move(ndTarget, ipv6Source),
		// OVS does not really copy the packet, but undoes each changed field afterwards. Both MACs are
		// the same six bytes, so the sender's is restored only if it counts as changed.
		putMAC(ndSenderMAC),
		put(routerAndSolicitedFlags, ndFlags),
		put(targetMACOption, ndOptionType),
		put(advertisement, icmpv6Type),
		resubmit(tableAdvertise))
	// OVS lets a flow write the target's MAC only if the flow matches advertisements.
	p.add(tableAdvertise, 1, when(isAdvertisement), putMAC(ndTargetMAC), sendBack)

	p.add(tableAnswer, 2, when(isSolicitation, isMulticast), answer)
	p.add(tableAnswer, 1, when(isSolicitation), answer, resubmit(tableRepeat))
	// The repeated solicitation keeps its sender's addresses, so an owner answers the sender directly.
	p.add(tableRepeat, 1, when(isSolicitation), putSolicitedNodeGroup(), putMAC(ethSource), sendBack)
}

// addRepliesFromNICs fills tableFromNIC. It sends the VM that has asked a copy of the reply, in the
// form of a gratuitous ARP. A reply to the host needs none.
func (p *pipeline) addRepliesFromNICs(networks []state.ResponderNetwork) {
	for _, network := range networks {
		if network.PatchPort == 0 {
			continue
		}
		p.add(tableFromNIC, 2, when(onVLAN(network.VLAN), "dl_dst="+network.MAC.String()), "drop")
		p.add(tableFromNIC, 2, when(isMulticast), "drop")
		p.add(tableFromNIC, 1, when(onVLAN(network.VLAN), isARP),
			move(arpSenderIP, arpTargetIP),
			move(arpSenderMAC, arpTargetMAC),
			fmt.Sprint("output:", network.PatchPort))
	}
}

// addRepliesFromProxy fills tableFromProxy. The reply to a probe has no target address, and the reply
// to a gratuitous ARP has the same address twice.
func (p *pipeline) addRepliesFromProxy() {
	p.add(tableFromProxy, 3, when(isARP, "arp_tpa=0.0.0.0"), "drop")
	p.add(tableFromProxy, 2, when(is(regProgress, progressForAnother)), resubmit(0))
	p.add(tableFromProxy, 1, nil, "drop")
}

// putMAC is the actions that write the MAC with which to answer into a field.
func putMAC(to field) string {
	const half = 24
	high := move(register(regMACHigh).part(0, half), to.part(half, half))
	low := move(register(regMACLow).part(0, half), to.part(0, half))
	return join(high, low)
}

// putBroadcast is the actions that address a frame to all stations.
func putBroadcast() string {
	const half, ones = 24, 0xffffff
	return join(put(ones, ethDestination.part(half, half)), put(ones, ethDestination.part(0, half)))
}

// putSolicitedNodeGroup is the actions that address a solicitation to the multicast group of its target.
// That group is ff02::1:ff00:0 with the target's last three bytes, and its MAC begins with 33:33:ff.
func putSolicitedNodeGroup() string {
	lastBytes := ndTarget.part(0, 24)
	return join(
		put(0x3333ff, ethDestination.part(24, 24)),
		move(lastBytes, ethDestination.part(0, 24)),
		put(0xff020000, ipv6Destination.part(96, 32)),
		put(0, ipv6Destination.part(64, 32)),
		put(1, ipv6Destination.part(32, 32)),
		put(0xff, ipv6Destination.part(24, 8)),
		move(lastBytes, ipv6Destination.part(0, 24)))
}
