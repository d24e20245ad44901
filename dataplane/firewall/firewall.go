// Package firewall finds the netfilter rules that could act on a forwarded packet, in
// nftables and in iptables-legacy. The fast path must stand down for them, because its
// packets skip netfilter. The package changes nothing.
//
// A rule is harmless if all it can do is count, accept, exempt from connection tracking, or
// jump to a chain of such rules. Any other rule is said to act. What this package does not
// know is taken to act, and a rule is taken to match every packet.
package firewall

import "golang.org/x/sys/unix"

// Finding is a base chain that can act on forwarded packets.
type Finding struct {
	// What names the chain and the rule or policy that acts, as the subject of a sentence.
	What string
	// Devices are the devices to whose ingress the chain is attached. It is nil if the
	// chain may see the packets of any device.
	Devices []string
}

// forwardingHooks are the netfilter hooks that a forwarded packet passes.
var forwardingHooks = []uint32{unix.NF_INET_PRE_ROUTING, unix.NF_INET_FORWARD, unix.NF_INET_POST_ROUTING}

// nfgenmsgSize is the size of the header of every netfilter message, which starts with the family.
const nfgenmsgSize = 4

// newRequest returns a netfilter request without attributes.
func newRequest(family uint8) []byte {
	request := make([]byte, nfgenmsgSize)
	request[0] = family
	return request
}
