package firewall

import (
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file decides which parts of a rule are harmless to the fast path.

// effect is what an nftables expression can do. The zero effect is harmless.
type effect struct {
	// action names, for the operator, how the expression acts.
	action string
	// jump is the chain to which the expression jumps or goes.
	jump string
}

// destinationRegisters holds the expressions that can either read or write a packet or its
// metadata. Each only reads if it has this attribute, which names a register for the result.
var destinationRegisters = map[string]uint16{
	"payload": unix.NFTA_PAYLOAD_DREG,
	"meta":    unix.NFTA_META_DREG,
	"ct":      unix.NFTA_CT_DREG,
	"exthdr":  unix.NFTA_EXTHDR_DREG,
}

func effectOfExpression(expression nlsock.Bytes) effect {
	name := expression.Attr(unix.NFTA_EXPR_NAME).String()
	data := expression.Attr(unix.NFTA_EXPR_DATA)
	switch name {
	case "cmp", "range", "bitwise", "byteorder", "fib", "rt", "counter", "notrack":
		// These are always harmless.
	case "payload", "meta", "ct", "exthdr":
		if data.Attr(destinationRegisters[name]) == nil {
			return effect{action: name + " set"}
		}
	case "lookup":
		// A verdict map can hold any verdict, and changes without an event that we follow.
		if isVerdictMap(data) {
			return effect{action: "vmap"}
		}
	case "objref":
		if data.Attr(unix.NFTA_OBJREF_IMM_TYPE).BigUint32() != objectCounter {
			return effect{action: "stateful object"}
		}
	case "match": // iptables-nft wraps an iptables match in this expression, and a target in the next.
		match := data.Attr(unix.NFTA_MATCH_NAME).String()
		return effect{action: actionOfMatch(match)}
	case "target":
		target := data.Attr(unix.NFTA_TARGET_NAME).String()
		return effect{action: actionOfTarget(target, data.Attr(unix.NFTA_TARGET_INFO))}
	case "immediate":
		attrs := data.Attr(unix.NFTA_IMMEDIATE_DATA).Attr(unix.NFTA_DATA_VERDICT)
		if attrs != nil {
			return effectOfVerdict(parseVerdict(attrs))
		}
	default:
		return effect{action: name}
	}
	return effect{}
}

func effectOfVerdict(v verdict) effect {
	switch v.kind {
	case accepts, continues, returns:
		return effect{}
	case jumps, goes:
		return effect{jump: v.to.name}
	default:
		return effect{action: "drop"}
	}
}

// actionOfMatch returns the name of an iptables match that acts, and is empty for a harmless
// one. Most matches only test the packet, but a few change state that other rules read.
func actionOfMatch(name string) string {
	if name == "recent" || name == "connlabel" || name == "socket" {
		return name
	}
	return ""
}

// actionOfTarget returns the name of an iptables target that acts. It is empty for the
// targets that only exempt a packet from connection tracking.
func actionOfTarget(name string, options nlsock.Bytes) string {
	const noTrackFlags = 1 | 2 // XT_CT_NOTRACK and XT_CT_NOTRACK_ALIAS
	isCTNoTrack := name == "CT" && options.Uint16At(0)&noTrackFlags != 0
	if name == "NOTRACK" || isCTNoTrack {
		return ""
	}
	return name
}
