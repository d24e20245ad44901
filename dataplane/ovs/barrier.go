package ovs

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file lays a state.Barrier out as flows. "ovs-appctl ofproto/trace" follows a
// packet through them.
//
// Table 0 sends each IP packet on a detour through the tables below, and notes that in
// a register. A packet that may pass comes back to table 0, and meets the bridge's
// other flows as if nothing had happened.
const (
	// tableSource and tableDestination look up the class of an address.
	tableSource = 240 + iota
	tableDestination
	// tableFromOVN passes most packets. The others meet conntrack, and then tableTracked.
	tableFromOVN
	tableTracked
	// tableLimit polices the packets that have passed.
	tableLimit
	// tableToOVN finds the packets of closed addresses, and tableCommit notes their connections.
	tableToOVN
	tableCommit
	// tableDrop counts by reason.
	tableDrop
)

// The registers. A patch port clears them, so OVN's own use of them does no harm.
const (
	regStage       = "reg13"
	regSource      = "reg14"
	regDestination = "reg15"
)

// The values of regStage. In tableDrop it holds the index of a reason instead.
const (
	stageNew = iota
	stageFromOVN
	stageFromOVNInVNI
	stageToOVN
	stageToOVNInVNI
)

// The values of regSource and regDestination. They are also the priorities of their
// flows, for the moment in which an old prefix overlaps a new one.
const (
	classOpen = iota
	classClosed
	classDenied
	classOpened
	classOnLink
)

// conntrackZone is far above those that ovn-controller gives out, which count up from 1.
const conntrackZone = 64997

// gatePriority is high, since a flow above it would let packets round the barrier. The
// flows below it lose nothing.
const gatePriority = 60000

var dropReasons = []state.DropReason{state.DroppedClosed, state.DroppedForged, state.DroppedTunnelPort, state.DroppedOnLink}

// ipVersion holds the words of one IP version.
type ipVersion struct {
	ip, tcp, udp string
	// src and dst are the fields of the addresses.
	src, dst string
}

var ipVersions = []ipVersion{
	{"ip", "tcp", "udp", "nw_src", "nw_dst"},
	{"ipv6", "tcp6", "udp6", "ipv6_src", "ipv6_dst"},
}

func versionOf(ip netip.Addr) ipVersion {
	if ip.Is4() {
		return ipVersions[0]
	}
	return ipVersions[1]
}

func from(p netip.Prefix) string {
	v := versionOf(p.Addr())
	return v.ip + "," + v.src + "=" + p.String()
}

func to(p netip.Prefix) string {
	v := versionOf(p.Addr())
	return v.ip + "," + v.dst + "=" + p.String()
}

// onVLAN takes a frame with the tag 0 for an untagged one, as the kernel does.
func onVLAN(tag state.VLAN) string { return fmt.Sprintf("vlan_tci=%#x/0xfff", uint16(tag)) }

// inPort names the bridge's own port, since ovs-ofctl logs a warning at its number.
func inPort(port state.OFPort) string {
	if port == state.LocalPort {
		return "in_port=LOCAL"
	}
	return fmt.Sprint("in_port=", port)
}

func is(register string, value int) string { return fmt.Sprintf("%s=%d", register, value) }

// The actions are spelled as ovs-ofctl prints them, so that a dump can be compared.

func set(register string, value int) string {
	if value == 0 {
		return "set_field:0->" + register
	}
	return fmt.Sprintf("set_field:%#x->%s", value, register)
}

func resubmit(table int) string { return fmt.Sprintf("resubmit(,%d)", table) }

func drop(reason state.DropReason) []string {
	return []string{set(regStage, slices.Index(dropReasons, reason)), resubmit(tableDrop)}
}

// pipeline collects the flows of one bridge.
type pipeline []markedFlow

func (p *pipeline) add(table, priority int, match []string, actions ...string) {
	*p = append(*p, newMarkedFlow(table, priority, match, actions))
}

func when(fields ...string) []string { return fields }

// barrierFlows returns none for a barrier without gates. The gates come last, for a
// bridge that cannot take all as one bundle.
func barrierFlows(b state.Barrier, meters []meter) []markedFlow {
	if len(b.Gates) == 0 {
		return nil
	}
	var p pipeline
	p.classify(b)
	p.judge()
	p.judgeTracked(b.TunnelPorts)
	p.limit(meters)
	p.noteConnections()
	for _, reason := range dropReasons {
		p = append(p, dropFlow(reason))
	}
	for _, e := range b.Entrances {
		p.entrance(e)
	}
	for _, g := range b.Gates {
		p.gate(g)
	}
	return p
}

func dropFlow(reason state.DropReason) markedFlow {
	return newMarkedFlow(tableDrop, 1, when(is(regStage, slices.Index(dropReasons, reason))), []string{"drop"})
}

func (p *pipeline) classify(b state.Barrier) {
	for class, prefixes := range [][]netip.Prefix{classClosed: b.Closed, classDenied: b.Denied, classOpened: b.Opened, classOnLink: b.OnLink} {
		for _, prefix := range prefixes {
			p.add(tableSource, class, when(from(prefix)), set(regSource, class))
			p.add(tableDestination, class, when(to(prefix)), set(regDestination, class))
		}
	}
}

// judge decides by the classes alone. So the datapath's flows for everyday traffic
// match no further field, and need no second pass.
func (p *pipeline) judge() {
	const (
		routerSolicitation     = "icmp6,icmp_type=133"
		neighbourSolicitation  = "icmp6,icmp_type=135"
		neighbourAdvertisement = "icmp6,icmp_type=136"
		dhcp4                  = "udp,tp_src=68,tp_dst=67"
		dhcp6                  = "udp6,tp_src=546,tp_dst=547"
	)
	pass := resubmit(tableLimit)
	for _, message := range []string{routerSolicitation, neighbourSolicitation, neighbourAdvertisement, dhcp4, dhcp6} {
		p.add(tableFromOVN, 6, when(is(regDestination, classOnLink), message), pass)
	}
	// The node may solicit from its own address on the bridge.
	for _, class := range []int{classClosed, classDenied} {
		p.add(tableFromOVN, 6, when(is(regDestination, class), to(state.NDPRange), neighbourAdvertisement), pass)
	}
	// A chassis believes a tunnel packet by its source, at whichever address it arrives.
	for _, class := range []int{classClosed, classDenied, classOpened} {
		p.add(tableFromOVN, 5, when(is(regStage, stageFromOVN), is(regSource, class)), drop(state.DroppedForged)...)
	}
	p.add(tableFromOVN, 4, when(is(regDestination, classOpen)), pass)
	track := fmt.Sprintf("ct(table=%d,zone=%d)", tableTracked, conntrackZone)
	for _, v := range ipVersions {
		p.add(tableFromOVN, 3, when(is(regDestination, classDenied), v.ip), track)
		p.add(tableFromOVN, 1, when(v.ip), track)
	}
	p.add(tableFromOVN, 2, when(is(regStage, stageFromOVNInVNI)), pass)
}

// judgeTracked passes replies. A forged packet from outside can make anything look
// like one, so it never passes a tunnel's packet or the opening of a TCP connection.
func (p *pipeline) judgeTracked(tunnelPorts []uint16) {
	pass := resubmit(tableLimit)
	for _, v := range ipVersions {
		// Unlike a packet's own ports, those of its connection are known for a fragment too.
		for _, port := range tunnelPorts {
			p.add(tableTracked, 6, when("ct_state=+new+trk", v.ip, "ct_nw_proto=17", fmt.Sprint("ct_tp_dst=", port)), drop(state.DroppedTunnelPort)...)
			p.add(tableTracked, 6, when("ct_state=+est+trk", v.udp, "ct_nw_proto=17", fmt.Sprint("ct_tp_src=", port)), drop(state.DroppedTunnelPort)...)
		}
		p.add(tableTracked, 4, when(v.tcp, "tcp_flags=+syn-ack"), drop(state.DroppedClosed)...)
	}
	p.add(tableTracked, 5, when(is(regDestination, classOpened)), pass)
	p.add(tableTracked, 3, when("ct_state=+est+rpl+trk"), pass)
	p.add(tableTracked, 3, when("ct_state=+rel+rpl+trk"), pass)
	p.add(tableTracked, 2, when(is(regDestination, classOnLink)), drop(state.DroppedOnLink)...)
	p.add(tableTracked, 1, nil, drop(state.DroppedClosed)...)
}

func (p *pipeline) limit(meters []meter) {
	for _, m := range meters {
		police := fmt.Sprint("meter:", m.id)
		for _, mac := range m.MACs {
			p.add(tableLimit, 3, when(onVLAN(m.VLAN), "dl_src="+mac.String()), police, resubmit(0))
		}
		// Without port security, a VM can send from any MAC.
		for _, ip := range m.IPs {
			p.add(tableLimit, 2, when(onVLAN(m.VLAN), from(state.HostPrefix(ip))), police, resubmit(0))
		}
	}
	p.add(tableLimit, 1, nil, resubmit(0))
}

// noteConnections leaves out what goes from the infrastructure to the infrastructure,
// as the node's own traffic does on a bridge that has a NIC.
func (p *pipeline) noteConnections() {
	p.add(tableToOVN, 3, when(is(regSource, classOpen)), resubmit(0))
	p.add(tableToOVN, 2, when(is(regStage, stageToOVN)), resubmit(tableDestination), resubmit(tableCommit))
	p.add(tableToOVN, 2, when(is(regStage, stageToOVNInVNI), is(regSource, classDenied)), resubmit(tableCommit))
	p.add(tableToOVN, 1, nil, resubmit(0))

	commit := fmt.Sprintf("ct(commit,zone=%d)", conntrackZone)
	for _, v := range ipVersions {
		for _, class := range []int{classOpen, classOnLink} {
			p.add(tableCommit, 2, when(is(regDestination, class), v.ip), commit, resubmit(0))
		}
	}
	p.add(tableCommit, 1, nil, resubmit(0))
}

func (p *pipeline) entrance(e state.Entrance) {
	stage := stageToOVN
	if e.InVNI {
		stage = stageToOVNInVNI
	}
	for _, v := range ipVersions {
		p.add(0, gatePriority+2, when(is(regStage, stageNew), inPort(e.Port), v.ip),
			set(regStage, stage), resubmit(tableSource), resubmit(tableToOVN))
	}
}

func (p *pipeline) gate(g state.Gate) {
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
	priority, stage := gatePriority, stageFromOVN
	if g.InVNI {
		priority, stage = gatePriority+1, stageFromOVNInVNI
	}
	protocols := []string{"ip", "ipv6"}
	if g.Source.IsValid() {
		protocols = []string{from(g.Source)}
	}
	for _, protocol := range protocols {
		p.add(0, priority, slices.Concat(match, when(protocol)),
			set(regStage, stage), resubmit(tableSource), resubmit(tableDestination), resubmit(tableFromOVN))
	}
}
