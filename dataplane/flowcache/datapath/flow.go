package datapath

import (
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file decodes a datapath flow from netlink. It keeps only where the flow's packets come from,
// where they go, and what else the flow does to them, which is its side effect. graph.go links the
// flows.

// The attributes of a flow's key, from enum ovs_key_attr in linux/openvswitch.h.
const (
	keyEncap     = 1
	keyInPort    = 3
	keyEthernet  = 4
	keyEthertype = 6
	keyIPv4      = 7
	keyIPv6      = 8
	keyRecircID  = 20
)

// A flow's actions, from enum ovs_action_attr in linux/openvswitch.h.
const (
	actionOutput      = 1
	actionUserspace   = 2
	actionSet         = 3
	actionPushVLAN    = 4
	actionPopVLAN     = 5
	actionSample      = 6
	actionRecirc      = 7
	actionHash        = 8
	actionSetMasked   = 11
	actionCT          = 12
	actionCTClear     = 16
	actionMeter       = 19
	actionClone       = 20
	actionCheckLength = 21
	actionDecTTL      = 23
	actionDrop        = 24
	actionPsample     = 25
)

// The attributes that are nested in actionCT and in actionCheckLength.
const (
	ctHelper     = 5 // OVS_CT_ATTR_HELPER
	ifGreater    = 2 // OVS_CHECK_PKT_LEN_ATTR_ACTIONS_IF_GREATER
	ifNotGreater = 3 // OVS_CHECK_PKT_LEN_ATTR_ACTIONS_IF_LESS_EQUAL
)

// SideEffect is something that OVS does with a packet besides rewriting and forwarding it, and
// that would not happen to a cached packet. Where there are several, the greatest is reported.
type SideEffect uint8

// The side effects. [SideEffect.String] explains each.
const (
	None SideEffect = iota
	Unknown
	Copied
	Logged
	Sampled
	Metered
	UsesALG
)

// String gives the side effect as the reason why a tap is left out. It is empty for [None].
func (e SideEffect) String() string {
	return [...]string{
		None:    "",
		Unknown: "Open vSwitch applies an action to its packets that the cache does not know",
		Copied:  "its packets are copied, as for a mirror, a migration or an unknown MAC",
		Logged:  "its packets are logged, or copied to a controller",
		Sampled: "its packets are sampled",
		Metered: "its packets pass a meter",
		UsesALG: "a conntrack helper has read its packets",
	}[e]
}

// stage is how far a packet has come through the datapath. The packet starts with the
// recirculation ID zero. A flow that recirculates it, as after conntrack, has it matched again
// with the same input port and a new ID.
type stage struct {
	inPort   Port
	recircID uint32
}

// exit is a way by which a packet leaves a flow: an output to a port, or a recirculation.
type exit struct {
	// to is the port number or, if recirc is set, the recirculation ID.
	to     uint32
	recirc bool
}

// flow is what matters here of a datapath flow. It has no exits if it delivers no packet that
// could be cached.
type flow struct {
	stage  stage
	exits  []exit
	effect SideEffect
}

func parseFlow(key, actions nlsock.Bytes) flow {
	if !mayBeCached(key) {
		return flow{}
	}

	var f flow
	f.stage.inPort = Port(key.Attr(keyInPort).Uint32())
	f.stage.recircID = key.Attr(keyRecircID).Uint32()

	packets := f.addActions(actions)
	if packets > 1 {
		f.addEffect(Copied)
	}
	return f
}

// mayBeCached reports whether a flow can match unicast TCP or UDP, which is all that the cache
// carries. The key is masked, so a field for which the flow has a wildcard is zero.
func mayBeCached(key nlsock.Bytes) bool {
	// These are offsets in struct ovs_key_ethernet, ovs_key_ipv4 and ovs_key_ipv6.
	const (
		destinationMAC = 6
		protocol4      = 8
		protocol6      = 36
	)
	const wildcard = 0

	multicast := key.Attr(keyEthernet).Uint8At(destinationMAC)&1 != 0
	if multicast {
		return false
	}

	// For a frame with a VLAN tag, the rest of the key is nested.
	if inner := key.Attr(keyEncap); inner != nil {
		key = inner
	}

	bigEndian := key.Attr(keyEthertype)
	ethertype := uint16(bigEndian.Uint8At(0))<<8 | uint16(bigEndian.Uint8At(1))
	if ethertype != wildcard && ethertype != unix.ETH_P_IP && ethertype != unix.ETH_P_IPV6 {
		return false
	}

	// A key has at most one of these attributes, and a missing one reads as zero.
	protocol := key.Attr(keyIPv4).Uint8At(protocol4) | key.Attr(keyIPv6).Uint8At(protocol6)
	return protocol == wildcard || protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_UDP
}

// addActions adds the exits and the side effects of a list of actions to the flow. It returns how
// many packets the actions send on for each one that they get.
func (f *flow) addActions(actions nlsock.Bytes) (packets int) {
	for kind, value := range actions.Attrs() {
		switch kind {
		case actionSet, actionSetMasked, actionPushVLAN, actionPopVLAN, actionDecTTL:
			// These change only headers, which the cache repeats.
		case actionHash, actionCTClear, actionDrop:
			// These have no effect outside the packet's own way through OVS.
		case actionOutput, actionRecirc:
			f.exits = append(f.exits, exit{to: value.Uint32(), recirc: kind == actionRecirc})
			packets++
		case actionClone:
			packets += f.addActions(value)
		case actionCheckLength:
			// A packet takes only one of the two branches.
			ifLong := f.addBranch(value.Attr(ifGreater))
			ifShort := f.addBranch(value.Attr(ifNotGreater))
			packets += max(ifLong, ifShort)
		case actionCT:
			if value.Attr(ctHelper) != nil {
				f.addEffect(UsesALG)
			}
		case actionUserspace:
			f.addEffect(Logged)
		case actionSample, actionPsample:
			f.addEffect(Sampled)
		case actionMeter:
			f.addEffect(Metered)
		default:
			f.addEffect(Unknown)
		}
	}
	return packets
}

// addBranch is addActions for one branch of actionCheckLength. It ignores the side effects of a
// branch that sends no packet on, since the cache learns nothing from such a packet. An example
// is the branch that has ovn-controller answer "packet too big".
func (f *flow) addBranch(actions nlsock.Bytes) (packets int) {
	before := f.effect
	packets = f.addActions(actions)
	if packets == 0 {
		f.effect = before
	}
	return packets
}

func (f *flow) addEffect(effect SideEffect) { f.effect = max(f.effect, effect) }
