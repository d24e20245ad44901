package datapath

import (
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// From linux/openvswitch.h.
const (
	keyEncap, keyInPort, keyEthernet, keyEthertype, keyIPv4, keyIPv6, keyRecircID = 1, 3, 4, 6, 7, 8, 20

	actionOutput, actionUserspace, actionSet, actionPushVLAN, actionPopVLAN = 1, 2, 3, 4, 5
	actionSample, actionRecirc, actionHash, actionSetMasked, actionCT       = 6, 7, 8, 11, 12
	actionCTClear, actionMeter, actionClone, actionCheckLength              = 16, 19, 20, 21
	actionDecTTL, actionDrop, actionPsample                                 = 23, 24, 25

	ctHelper                = 5
	ifGreater, ifNotGreater = 2, 3
)

// Extra is something that a cached packet would miss. Of several, the greatest is told.
type Extra uint8

// The extras.
const (
	None Extra = iota
	Unknown
	Copied
	Logged
	Sampled
	Metered
	Helped
)

func (e Extra) String() string {
	return [...]string{
		None:    "",
		Unknown: "Open vSwitch applies an action to its packets that the cache does not know",
		Copied:  "its packets are copied, as for a mirror, a migration or an unknown MAC",
		Logged:  "its packets are logged, or copied to a controller",
		Sampled: "its packets are sampled",
		Metered: "its packets pass a meter",
		Helped:  "a conntrack helper has read its packets",
	}[e]
}

// stage is where a packet is: a flow that recirculates hands it to the next one.
type stage struct {
	in     Port
	recirc uint32
}

// exit is an output to a port, or else a recirculation.
type exit struct {
	to     uint32
	recirc bool
}

// flow has no exits if it delivers nothing that could be cached.
type flow struct {
	stage
	exits []exit
	extra Extra
}

func parseFlow(key, actions nlsock.Bytes) flow {
	if !mayBeCached(key) {
		return flow{}
	}
	f := flow{stage: stage{Port(key.Attr(keyInPort).Uint32()), key.Attr(keyRecircID).Uint32()}}
	if f.read(actions) > 1 {
		f.extra = max(f.extra, Copied)
	}
	return f
}

// mayBeCached reads a masked key, in which a wildcard is zero.
func mayBeCached(key nlsock.Bytes) bool {
	const destinationMAC, protocol4, protocol6 = 6, 8, 36
	if key.Attr(keyEthernet).Uint8At(destinationMAC)&1 != 0 {
		return false
	}
	if inner := key.Attr(keyEncap); inner != nil {
		key = inner
	}
	ethertype := key.Attr(keyEthertype)
	switch uint16(ethertype.Uint8At(0))<<8 | uint16(ethertype.Uint8At(1)) {
	case 0, unix.ETH_P_IP, unix.ETH_P_IPV6:
	default:
		return false
	}
	switch key.Attr(keyIPv4).Uint8At(protocol4) | key.Attr(keyIPv6).Uint8At(protocol6) {
	case 0, unix.IPPROTO_TCP, unix.IPPROTO_UDP:
		return true
	}
	return false
}

// read adds a list of actions to the flow, and returns how many packets it makes of one.
func (f *flow) read(actions nlsock.Bytes) (packets int) {
	for kind, value := range actions.Attrs() {
		extra := None
		switch kind {
		case actionSet, actionSetMasked, actionPushVLAN, actionPopVLAN, actionHash, actionCTClear, actionDecTTL, actionDrop:
		case actionOutput, actionRecirc:
			f.exits, packets = append(f.exits, exit{value.Uint32(), kind == actionRecirc}), packets+1
		case actionClone:
			packets += f.read(value)
		case actionCheckLength:
			packets += max(f.readBranch(value.Attr(ifGreater)), f.readBranch(value.Attr(ifNotGreater)))
		case actionCT:
			if value.Attr(ctHelper) != nil {
				extra = Helped
			}
		case actionUserspace:
			extra = Logged
		case actionSample, actionPsample:
			extra = Sampled
		case actionMeter:
			extra = Metered
		default:
			extra = Unknown
		}
		f.extra = max(f.extra, extra)
	}
	return packets
}

// readBranch ignores one that delivers nothing, such as that which has the controller
// answer "packet too big".
func (f *flow) readBranch(actions nlsock.Bytes) (packets int) {
	before := f.extra
	if packets = f.read(actions); packets == 0 {
		f.extra = before
	}
	return packets
}
