package ovs

import (
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file writes a state.Flow in the syntax of ovs-ofctl.

// shape says which match fields and actions one kind of flow has.
type shape struct {
	cookie   uint64
	priority int
	// protocol holds the match fields of the protocol. It is nil if the flow matches all
	// packets of its IP family.
	protocol []string
	// prefixSide is "src" or "dst" if the flow matches its Prefix against that address.
	prefixSide string
	// srcMAC is set if the flow matches on its SrcMAC.
	srcMAC bool

	// setDst, output and normal are set for the actions mod_dl_dst, output and NORMAL.
	setDst bool
	output bool
	normal bool
}

// shapes has the cookies and priorities of the Python agent, so that its flows are adopted.
var shapes = map[state.FlowKind]shape{
	state.FlowToHost:   {cookie: 999, priority: 900, setDst: true, normal: true},
	state.FlowToVRF:    {cookie: 998, priority: 1000, prefixSide: "src", srcMAC: true, setDst: true, output: true},
	state.FlowToRouter: {cookie: 999, priority: 1000, setDst: true, normal: true},
	state.FlowPool:     {cookie: 999, priority: 1000, prefixSide: "dst", setDst: true, output: true},
	state.FlowBFD:      {cookie: 999, priority: 1001, protocol: bfdControl, prefixSide: "src", output: true},
	state.FlowARP:      {cookie: 999, priority: 1000, protocol: arpReply, output: true, normal: true},
}

var (
	bfdControl = []string{"udp", "tp_dst=3784"}
	arpReply   = []string{"arp", "arp_op=2"}
)

// isOrdinaryPort reports whether a number is that of a port, and not of LOCAL, CONTROLLER and the like.
func isOrdinaryPort(port state.OFPort) bool {
	const firstReservedPort = 0xff00
	return port > 0 && port < firstReservedPort
}

// validateFlow refuses a flow that OVS would reject, or would list in another form.
func validateFlow(f state.Flow) error {
	s, known := shapes[f.Kind]
	// The kinds with a protocol of their own exist only for IPv4.
	familyFits := f.Family == state.IPv4 || (f.Family == state.IPv6 && s.protocol == nil)
	portsFit := isOrdinaryPort(f.InPort) && (!s.output || isOrdinaryPort(f.Output))
	prefixFits := f.Prefix.IsValid() && f.Prefix == f.Prefix.Masked() && state.FamilyOf(f.Prefix.Addr()) == f.Family

	switch {
	case !known:
		return fmt.Errorf("%s is of the unknown kind %d", f, f.Kind)
	case !familyFits:
		return fmt.Errorf("%s cannot be for %s", f, f.Family)
	case !portsFit:
		return fmt.Errorf("%s lacks a usable port number", f)
	case s.prefixSide != "" && !prefixFits:
		return fmt.Errorf("%s needs an %s prefix without host bits", f, f.Family)
	case f.Kind == state.FlowPool && f.Prefix.Bits() == 0:
		return fmt.Errorf("%s would take the host's own traffic", f)
	}
	return nil
}

// match is a flow's priority and match fields, which together identify the flow in its table.
// The fields are sorted, so equal matches are equal strings.
type match string

func newMatch(fields []string) match {
	slices.Sort(fields)
	return match(strings.Join(fields, ","))
}

func matchOf(f state.Flow) match {
	s := shapes[f.Kind]
	family := "ip"
	addressField := "nw_" + s.prefixSide
	if f.Family == state.IPv6 {
		family = "ipv6"
		addressField = "ipv6_" + s.prefixSide
	}

	fields := []string{fmt.Sprint("priority=", s.priority), fmt.Sprint("in_port=", f.InPort)}
	if s.protocol == nil {
		fields = append(fields, family)
	} else {
		fields = append(fields, s.protocol...)
	}
	if s.srcMAC {
		fields = append(fields, "dl_src="+f.SrcMAC.String())
	}
	// OVS does not list a field that matches every address.
	if s.prefixSide != "" && f.Prefix.Bits() > 0 {
		fields = append(fields, addressField+"="+f.Prefix.String())
	}
	return newMatch(fields)
}

// stripVLAN removes the VLAN tag. OpenFlow 1.1 and later allow the action strip_vlan only
// in a flow that matches on a tag.
const stripVLAN = "set_field:0->vlan_tci"

func actionsOf(f state.Flow) string {
	s := shapes[f.Kind]
	var actions []string
	if s.setDst {
		actions = append(actions, "mod_dl_dst:"+f.SetDst.String())
	}
	if f.Kind == state.FlowToVRF && f.StripVLAN {
		actions = append(actions, stripVLAN)
	}
	if s.output {
		actions = append(actions, fmt.Sprint("output:", f.Output))
	}
	if s.normal {
		actions = append(actions, "NORMAL")
	}
	return strings.Join(actions, ",")
}
