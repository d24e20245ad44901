package ovs

import (
	"fmt"
	"strings"
)

// This file has the actions of ovs-ofctl with which the responder rewrites a packet. They are spelled as
// ovs-ofctl prints them, so that they can be compared with a dump as text.

// field is a field of a packet or a register, or some adjacent bits of one.
type field struct {
	name string
	// width is the size of the whole field. offset and bits select the part, counted from its lowest bit.
	width, offset, bits int
}

func wholeField(name string, width int) field { return field{name: name, width: width, bits: width} }

var (
	ethSource       = wholeField("NXM_OF_ETH_SRC", 48)
	ethDestination  = wholeField("NXM_OF_ETH_DST", 48)
	arpOperation    = wholeField("NXM_OF_ARP_OP", 16)
	arpSenderMAC    = wholeField("NXM_NX_ARP_SHA", 48)
	arpSenderIP     = wholeField("NXM_OF_ARP_SPA", 32)
	arpTargetMAC    = wholeField("NXM_NX_ARP_THA", 48)
	arpTargetIP     = wholeField("NXM_OF_ARP_TPA", 32)
	ipv6Source      = wholeField("NXM_NX_IPV6_SRC", 128)
	ipv6Destination = wholeField("NXM_NX_IPV6_DST", 128)
	icmpv6Type      = wholeField("NXM_NX_ICMPV6_TYPE", 8)
	ndFlags         = wholeField("ERICOXM_OF_ICMPV6_ND_RESERVED", 32)
	ndTarget        = wholeField("NXM_NX_ND_TARGET", 128)
	ndOptionType    = wholeField("ERICOXM_OF_ICMPV6_ND_OPTIONS_TYPE", 8)
	ndSenderMAC     = wholeField("NXM_NX_ND_SLL", 48)
	ndTargetMAC     = wholeField("NXM_NX_ND_TLL", 48)
)

// register returns the field of a register such as "reg9".
func register(name string) field { return wholeField("NXM_NX_"+strings.ToUpper(name), 32) }

func (f field) part(offset, bits int) field {
	return field{name: f.name, width: f.width, offset: offset, bits: bits}
}

func (f field) String() string {
	if f.bits == f.width {
		return f.name + "[]"
	}
	return fmt.Sprintf("%s[%d..%d]", f.name, f.offset, f.offset+f.bits-1)
}

// sendBack is the action that sends a packet out of the port by which it has come.
const sendBack = "IN_PORT"

func join(actions ...string) string { return strings.Join(actions, ",") }

// clone is the action that applies other actions to a copy of the packet.
func clone(actions ...string) string { return "clone(" + join(actions...) + ")" }

// move is the action that copies one field to another.
func move(from, to field) string { return fmt.Sprintf("move:%s->%s", from, to) }

// swap is the actions that exchange two fields, by way of the stack.
func swap(a, b field) string { return join("push:"+a.String(), move(b, a), "pop:"+b.String()) }

// put is the actions that write a number into a field. The number goes through a register, because each
// version of OpenFlow prints a direct write in another way.
func put(value uint32, to field) string {
	return join(set(regConstant, int(value)), move(register(regConstant).part(0, to.bits), to))
}

// afresh is the actions that take an ARP frame to a table in a new translation.
//
// OVS drops a packet after 4,096 look-ups in one translation, and a broadcast takes some for each of
// OVN's ports. So a second broadcast must not count towards the limit of the first. OVS starts anew
// once it has removed an MPLS label. The actions therefore add a label and remove it again.
// They must end a flow's actions, because OVS 2.15 skips what follows them, even outside a clone.
func afresh(table int) string { return join("push_mpls:0x8847", "pop_mpls:0x0806", resubmit(table)) }
