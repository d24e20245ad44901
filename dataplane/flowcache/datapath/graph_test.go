package datapath

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

func attr(kind uint16, parts ...[]byte) []byte {
	return nlsock.AppendAttr(nil, kind, slices.Concat(parts...))
}

func number(kind uint16, n uint32) []byte {
	return attr(kind, binary.NativeEndian.AppendUint32(nil, n))
}

func flowOf(in Port, recirc uint32, match []byte, actions ...[]byte) flow {
	return parseFlow(slices.Concat(number(keyInPort, uint32(in)), number(keyRecircID, recirc), match), slices.Concat(actions...))
}

const bridge, tapA, tapB, probe = 1, 2, 3, 9

func isTap(p Port) bool { return p == tapA || p == tapB }

func TestSideEffects(t *testing.T) {
	output := func(p uint32) []byte { return number(actionOutput, p) }
	recirc := func(id uint32) []byte { return number(actionRecirc, id) }
	meter, log := number(actionMeter, 1), attr(actionUserspace)
	arp, multicast := attr(keyEthertype, []byte{8, 6}), attr(keyEthernet, make([]byte, 6), []byte{1, 0, 0, 0, 0, 0})
	icmp := attr(keyIPv4, make([]byte, 8), []byte{unix.IPPROTO_ICMP, 0, 0, 0})
	for name, tt := range map[string]struct {
		flows []flow
		want  map[Port]SideEffect
	}{
		"rewritten and tracked": {[]flow{
			flowOf(tapA, 0, nil, attr(actionCT), recirc(1)), flowOf(tapA, 1, nil, attr(actionSetMasked), output(bridge)),
		}, nil},
		"a meter on the way out": {[]flow{flowOf(tapA, 0, nil, meter, output(tapB))}, map[Port]SideEffect{tapA: Metered}},
		"a meter stages before a tap, and a loop": {[]flow{
			flowOf(bridge, 0, nil, meter, recirc(1)), flowOf(bridge, 1, nil, recirc(2)), flowOf(bridge, 2, nil, recirc(1)),
			flowOf(bridge, 2, nil, output(tapA)), flowOf(bridge, 0, nil, recirc(3)), flowOf(bridge, 3, nil, output(tapB)),
		}, map[Port]SideEffect{tapA: Metered}},
		"a log of what passes":     {[]flow{flowOf(bridge, 0, nil, log, output(tapA))}, map[Port]SideEffect{tapA: Logged}},
		"a log of what is dropped": {[]flow{flowOf(tapA, 0, nil, meter, log)}, nil},
		"a sampler":                {[]flow{flowOf(tapA, 0, nil, attr(actionSample), output(bridge))}, map[Port]SideEffect{tapA: Sampled}},
		"a helper":                 {[]flow{flowOf(tapA, 0, nil, attr(actionCT, attr(ctHelper, []byte("sip"))), recirc(1))}, map[Port]SideEffect{tapA: UsesALG}},
		"a mirror in a clone":      {[]flow{flowOf(tapA, 0, nil, attr(actionClone, output(probe)), output(bridge))}, map[Port]SideEffect{tapA: Copied}},
		"an action of the future":  {[]flow{flowOf(tapA, 0, nil, attr(99), output(bridge))}, map[Port]SideEffect{tapA: Unknown}},
		"a check of the length": {[]flow{
			flowOf(tapA, 0, nil, attr(actionCheckLength, attr(ifGreater, log), attr(ifNotGreater, output(bridge)))),
		}, nil},
		"floods of what is never cached": {[]flow{
			flowOf(bridge, 0, arp, output(tapA), output(tapB)), flowOf(bridge, 0, attr(keyEncap, arp), output(tapA), output(tapB)),
			flowOf(bridge, 0, multicast, output(tapA), output(tapB)), flowOf(bridge, 0, icmp, log, output(tapA)),
		}, nil},
	} {
		g := newGraph()
		for i, f := range tt.flows {
			g.put(flowID(fmt.Sprint(i)), f)
		}
		if got := g.sideEffects(isTap); !maps.Equal(got, tt.want) {
			t.Errorf("%s: the side effects are %v, want %v", name, got, tt.want)
		}
		for i := range tt.flows {
			g.put(flowID(fmt.Sprint(i)), flow{})
		}
		if len(g.flows)+len(g.withEffect)+len(g.exits) != 0 {
			t.Errorf("%s: without flows, the graph is %+v", name, g)
		}
	}
}
