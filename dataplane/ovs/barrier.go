package ovs

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file turns a state.Barrier into OpenFlow flows. "ovs-appctl ofproto/trace" follows a
// packet through them.
//
// Table 0 sends each IP packet through the tables below, and records in regStage that it has
// done so. A packet that may pass returns to table 0, and there meets the bridge's other flows
// as if nothing had happened.
//
//	from OVN: gate -> tableSource, tableDestination -> tableFromOVN [-> tableTracked] -> tableLimit -> 0
//	to OVN:   entrance -> tableSource -> tableToOVN [-> tableCommit] -> 0
const (
	// tableSource and tableDestination look up on which of the barrier's lists an address is.
	tableSource = 240 + iota
	tableDestination
	// tableFromOVN passes most packets, and sends the rest through conntrack to tableTracked.
	tableFromOVN
	// tableTracked passes the replies to connections that a closed address has opened.
	tableTracked
	// tableLimit applies the rate limits to the packets that have passed.
	tableLimit
	// tableToOVN picks out the packets that come from a listed address.
	tableToOVN
	// tableCommit commits their connections to conntrack, so that the replies can pass.
	tableCommit
	// tableDrop has one flow for each reason, whose counter is read as a metric.
	tableDrop
)

// The registers that the barrier uses. A patch port clears all registers, so OVN's own use of
// them on br-int does not interfere.
const (
	regStage       = "reg13"
	regSource      = "reg14"
	regDestination = "reg15"
)

// The values of regStage say by which kind of gate or entrance a packet has come in.
// For tableDrop, the register holds an index into dropReasons instead.
const (
	stageNew = iota // The packet has not been through the barrier.
	stageFromOVN
	stageFromOVNInVNI
	stageToOVN
	stageToOVNInVNI
)

// The values of regSource and regDestination say on which list of the state.Barrier an address is.
// They are also the priorities of the flows that set them, which decides for the moment in
// which an old prefix overlaps a new one.
const (
	addrUnlisted = iota
	addrClosed
	addrDenied
	addrOpened
	addrOnLink
)

// conntrackZone is far above the zones that ovn-controller assigns, which count up from 1.
const conntrackZone = 64997

// gatePriority is high, because a flow of a higher priority would let packets bypass the barrier.
// Flows of a lower priority still see each packet that passes.
const gatePriority = 60000

var dropReasons = []state.DropReason{
	state.DroppedClosed,
	state.DroppedForged,
	state.DroppedTunnelPort,
	state.DroppedOnLink,
}

// drop returns the actions that drop a packet and count it under a reason.
func drop(reason state.DropReason) []string {
	return []string{set(regStage, slices.Index(dropReasons, reason)), resubmit(tableDrop)}
}

// dropFlow returns the flow of tableDrop that counts the packets dropped for a reason.
func dropFlow(reason state.DropReason) barrierFlow {
	hasReason := is(regStage, slices.Index(dropReasons, reason))
	return newBarrierFlow(tableDrop, 1, when(hasReason), []string{"drop"})
}

// pipeline collects the barrier's flows for one bridge.
type pipeline []barrierFlow

func (p *pipeline) add(table, priority int, match []string, actions ...string) {
	*p = append(*p, newBarrierFlow(table, priority, match, actions))
}

// barrierFlows returns the flows of a barrier, or none if it has no gates. The gates come last,
// so that a bridge that cannot take one bundle sends no packet into half-filled tables.
func barrierFlows(b state.Barrier, meters []meter) []barrierFlow {
	if len(b.Gates) == 0 {
		return nil
	}

	var p pipeline
	p.addLookups(addrClosed, b.Closed)
	p.addLookups(addrDenied, b.Denied)
	p.addLookups(addrOpened, b.Opened)
	p.addLookups(addrOnLink, b.OnLink)
	p.addStatelessFilter()
	p.addStatefulFilter(b.TunnelPorts)
	p.addRateLimits(meters)
	p.addConnectionTracking()
	for _, reason := range dropReasons {
		p = append(p, dropFlow(reason))
	}

	for _, e := range b.Entrances {
		p.addEntrance(e)
	}
	for _, g := range b.Gates {
		p.addGate(g)
	}
	return p
}

// addLookups fills tableSource and tableDestination with the prefixes of one list.
func (p *pipeline) addLookups(list int, prefixes []netip.Prefix) {
	for _, prefix := range prefixes {
		p.add(tableSource, list, when(from(prefix)), set(regSource, list))
		p.add(tableDestination, list, when(to(prefix)), set(regDestination, list))
	}
}

// addStatelessFilter fills tableFromOVN. It decides on everyday traffic by the registers alone.
// So the datapath's flows for that traffic match no further field, and need no recirculation.
func (p *pipeline) addStatelessFilter() {
	const (
		routerSolicitation     = "icmp6,icmp_type=133"
		neighbourSolicitation  = "icmp6,icmp_type=135"
		neighbourAdvertisement = "icmp6,icmp_type=136"
		dhcp4                  = "udp,tp_src=68,tp_dst=67"
		dhcp6                  = "udp6,tp_src=546,tp_dst=547"
	)
	pass := resubmit(tableLimit)

	// Neighbour discovery and DHCP pass to on-link addresses.
	for _, message := range []string{routerSolicitation, neighbourSolicitation, neighbourAdvertisement, dhcp4, dhcp6} {
		p.add(tableFromOVN, 6, when(is(regDestination, addrOnLink), message), pass)
	}
	// The node may send a neighbour solicitation from its own address on the bridge, and needs the answer.
	for _, list := range []int{addrClosed, addrDenied} {
		p.add(tableFromOVN, 6, when(is(regDestination, list), to(state.NDPRange), neighbourAdvertisement), pass)
	}

	// A VM must not send from an address of the infrastructure, to any destination: a chassis
	// trusts a tunnel packet for its source, at whichever of its addresses the packet arrives.
	for _, list := range []int{addrClosed, addrDenied, addrOpened} {
		p.add(tableFromOVN, 5, when(is(regStage, stageFromOVN), is(regSource, list)), drop(state.DroppedForged)...)
	}

	// This is the everyday traffic.
	p.add(tableFromOVN, 4, when(is(regDestination, addrUnlisted)), pass)

	// The rest goes through conntrack. In a VNI the host's addresses mean nothing, so there
	// only packets to denied addresses do.
	track := fmt.Sprintf("ct(table=%d,zone=%d)", tableTracked, conntrackZone)
	for _, v := range ipVersions {
		p.add(tableFromOVN, 3, when(is(regDestination, addrDenied), v.ip), track)
		p.add(tableFromOVN, 1, when(v.ip), track)
	}
	p.add(tableFromOVN, 2, when(is(regStage, stageFromOVNInVNI)), pass)
}

// addStatefulFilter fills tableTracked, which passes replies and packets to opened addresses.
// A forged packet from outside can make any packet look like a reply. So a tunnel packet or
// a TCP SYN never passes as one.
func (p *pipeline) addStatefulFilter(tunnelPorts []uint16) {
	const udpConnection = "ct_nw_proto=17"
	pass := resubmit(tableLimit)

	for _, v := range ipVersions {
		// These match the connection's ports, which unlike the packet's are known for a fragment too.
		for _, port := range tunnelPorts {
			newToPort := when("ct_state=+new+trk", v.ip, udpConnection, fmt.Sprint("ct_tp_dst=", port))
			replyToPort := when("ct_state=+est+trk", v.udp, udpConnection, fmt.Sprint("ct_tp_src=", port))
			p.add(tableTracked, 6, newToPort, drop(state.DroppedTunnelPort)...)
			p.add(tableTracked, 6, replyToPort, drop(state.DroppedTunnelPort)...)
		}
		p.add(tableTracked, 4, when(v.tcp, "tcp_flags=+syn-ack"), drop(state.DroppedClosed)...)
	}

	p.add(tableTracked, 5, when(is(regDestination, addrOpened)), pass)
	p.add(tableTracked, 3, when("ct_state=+est+rpl+trk"), pass)
	p.add(tableTracked, 3, when("ct_state=+rel+rpl+trk"), pass)
	p.add(tableTracked, 2, when(is(regDestination, addrOnLink)), drop(state.DroppedOnLink)...)
	p.add(tableTracked, 1, nil, drop(state.DroppedClosed)...)
}

// addRateLimits fills tableLimit.
func (p *pipeline) addRateLimits(meters []meter) {
	for _, m := range meters {
		police := fmt.Sprint("meter:", m.id)
		for _, mac := range m.MACs {
			p.add(tableLimit, 3, when(onVLAN(m.VLAN), "dl_src="+mac.String()), police, resubmit(0))
		}
		// Without port security a VM can send from any MAC, so its IP addresses count too.
		for _, ip := range m.IPs {
			p.add(tableLimit, 2, when(onVLAN(m.VLAN), from(state.HostPrefix(ip))), police, resubmit(0))
		}
	}
	p.add(tableLimit, 1, nil, resubmit(0))
}

// addConnectionTracking fills tableToOVN and tableCommit. They commit the connections that listed
// addresses open, and in a VNI only those of denied addresses. They leave out traffic within
// the infrastructure, such as the node's own on a bridge that has a NIC.
func (p *pipeline) addConnectionTracking() {
	p.add(tableToOVN, 3, when(is(regSource, addrUnlisted)), resubmit(0))
	p.add(tableToOVN, 2, when(is(regStage, stageToOVN)), resubmit(tableDestination), resubmit(tableCommit))
	p.add(tableToOVN, 2, when(is(regStage, stageToOVNInVNI), is(regSource, addrDenied)), resubmit(tableCommit))
	p.add(tableToOVN, 1, nil, resubmit(0))

	commit := fmt.Sprintf("ct(commit,zone=%d)", conntrackZone)
	for _, v := range ipVersions {
		for _, list := range []int{addrUnlisted, addrOnLink} {
			p.add(tableCommit, 2, when(is(regDestination, list), v.ip), commit, resubmit(0))
		}
	}
	p.add(tableCommit, 1, nil, resubmit(0))
}

// addEntrance adds the flows of table 0 for a port by which frames go to OVN. Their priority
// is above the gates', since a gate may match every port.
func (p *pipeline) addEntrance(e state.Entrance) {
	stage := stageToOVN
	if e.InVNI {
		stage = stageToOVNInVNI
	}
	for _, v := range ipVersions {
		match := when(is(regStage, stageNew), inPort(e.Port), v.ip)
		p.add(0, gatePriority+2, match, set(regStage, stage), resubmit(tableSource), resubmit(tableToOVN))
	}
}

// addGate adds the flows of table 0 that send frames from OVN into the barrier.
func (p *pipeline) addGate(g state.Gate) {
	match := when(is(regStage, stageNew), onVLAN(g.VLAN))
	if g.InPort != 0 {
		match = append(match, inPort(g.InPort))
	}
	if !g.SrcMAC.IsZero() {
		match = append(match, "dl_src="+g.SrcMAC.String())
	}
	if !g.DstMAC.IsZero() {
		match = append(match, "dl_dst="+g.DstMAC.String())
	}

	priority := gatePriority
	stage := stageFromOVN
	if g.InVNI {
		priority = gatePriority + 1
		stage = stageFromOVNInVNI
	}

	protocols := []string{ipv4.ip, ipv6.ip}
	if g.Source.IsValid() {
		protocols = []string{from(g.Source)}
	}
	actions := []string{set(regStage, stage), resubmit(tableSource), resubmit(tableDestination), resubmit(tableFromOVN)}
	for _, protocol := range protocols {
		p.add(0, priority, slices.Concat(match, when(protocol)), actions...)
	}
}
