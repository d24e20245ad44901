package ovs

import (
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// This file has the match fields and actions of ovs-ofctl from which the barrier's flows are built.

// ipVersion holds the keywords that differ between IPv4 and IPv6.
type ipVersion struct {
	ip, tcp, udp string
	// src and dst are the fields of the source and destination addresses.
	src, dst string
}

var (
	ipv4       = ipVersion{ip: "ip", tcp: "tcp", udp: "udp", src: "nw_src", dst: "nw_dst"}
	ipv6       = ipVersion{ip: "ipv6", tcp: "tcp6", udp: "udp6", src: "ipv6_src", dst: "ipv6_dst"}
	ipVersions = []ipVersion{ipv4, ipv6}
)

func versionOf(ip netip.Addr) ipVersion {
	if ip.Is4() {
		return ipv4
	}
	return ipv6
}

// when joins match fields, all of which a packet must meet.
func when(fields ...string) []string { return fields }

// from matches the packets whose source is in a prefix.
func from(p netip.Prefix) string {
	v := versionOf(p.Addr())
	return v.ip + "," + v.src + "=" + p.String()
}

// to matches the packets whose destination is in a prefix.
func to(p netip.Prefix) string {
	v := versionOf(p.Addr())
	return v.ip + "," + v.dst + "=" + p.String()
}

// onVLAN matches the frames of a VLAN. Zero matches both untagged frames and frames with the
// tag 0, which the kernel also treats alike.
func onVLAN(tag state.VLAN) string { return fmt.Sprintf("vlan_tci=%#x/0xfff", uint16(tag)) }

// inPort matches the frames from a port. It calls the bridge's own port LOCAL, because
// ovs-ofctl logs a warning when it is given that port's number.
func inPort(port state.OFPort) string {
	if port == state.LocalPort {
		return "in_port=LOCAL"
	}
	return fmt.Sprint("in_port=", port)
}

// is matches the packets for which a register has a value.
func is(register string, value int) string { return fmt.Sprintf("%s=%d", register, value) }

// The actions below are spelled as ovs-ofctl prints them, so that they can be compared with a dump as text.

// set is the action that gives a register a value.
func set(register string, value int) string {
	if value == 0 {
		return "set_field:0->" + register
	}
	return fmt.Sprintf("set_field:%#x->%s", value, register)
}

// resubmit is the action that looks the packet up in a table.
func resubmit(table int) string { return fmt.Sprintf("resubmit(,%d)", table) }
