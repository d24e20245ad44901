// Package firewall reads the netfilter rules of nftables and of iptables-legacy, for the parts of the agent
// whose packets skip netfilter. It changes nothing. Whatever it does not know, it takes to be in the way.
//
// [Nftables] and [Legacy] answer for the fast path, which forwards without asking netfilter at all. So a rule is
// harmless only if all it can do is count, accept, exempt from connection tracking, or jump to a chain of such
// rules. Any other rule is said to act, and a rule is taken to match every packet (effects.go).
//
// [CacheInspector] answers for the flow cache, which repeats what netfilter did to one packet of a flow. So a
// rule may drop or rewrite, as long as it treats all packets of a flow alike. To find that out, a few sample
// packets (samples.go) walk through the chains (walk.go). Each part of a rule is a step of that walk
// (nftsteps.go, nftsets.go, xtsteps.go). obstacles.go says which samples meet which chains.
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

// chainID identifies a chain within its table.
type chainID struct {
	name string
	// offset is where a chain of iptables-legacy starts.
	offset int
}

// verdict says where a packet goes that has matched a rule.
type verdict struct {
	kind verdictKind
	// to is the chain of a jump or a goto.
	to chainID
}

type verdictKind uint8

const (
	continues verdictKind = iota
	accepts
	drops
	returns
	jumps
	goes
	// queues leaves the decision to a program.
	queues
)
