package flowcache

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

const uplink, bridge, bridgePort = 1, 2, 3

// neighbourEvent is about 192.0.2.HOST or, if host is zero, about a forwarding entry. MAC zero is none.
func neighbourEvent(kind uint16, device uint32, host, mac byte) nlsock.Message {
	data := make([]byte, unix.SizeofNdMsg)
	binary.NativeEndian.PutUint32(data[4:], device)
	if host == 0 {
		data[0] = unix.AF_BRIDGE
		data = nlsock.AppendAttr(data, unix.NDA_MASTER, binary.NativeEndian.AppendUint32(nil, bridge))
	} else {
		data[0] = unix.AF_INET
		data = nlsock.AppendAttr(data, unix.NDA_DST, []byte{192, 0, 2, host})
	}
	if mac != 0 {
		data = nlsock.AppendAttr(data, unix.NDA_LLADDR, []byte{2, 0, 0, 0, 0, mac})
	}
	return nlsock.Message{Type: kind, Data: data}
}

func TestOnlyAMACThatAnEntryHasLostIsForgotten(t *testing.T) {
	const set, remove = unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH
	n := &neighbours{known: map[neighbourKey]station{}, holders: map[state.MAC]map[int]int{}, outdated: map[station]bool{}}
	now := time.Now()
	for _, step := range []struct {
		name   string
		event  nlsock.Message
		after  time.Duration
		forget []byte
	}{
		{name: "the gateway is resolved", event: neighbourEvent(set, uplink, 1, 10)},
		{name: "it is confirmed", event: neighbourEvent(set, uplink, 1, 10)},
		{name: "it changes", event: neighbourEvent(set, uplink, 1, 11), forget: []byte{10}},
		{name: "an address is scanned in vain", event: neighbourEvent(set, bridge, 2, 0)},
		{name: "and collected", event: neighbourEvent(remove, bridge, 2, 0)},
		{name: "a VM is resolved", event: neighbourEvent(set, bridge, 3, 30)},
		{name: "it fails", event: neighbourEvent(set, bridge, 3, 0), forget: []byte{30}},
		{name: "it claims the gateway's MAC", event: neighbourEvent(set, bridge, 3, 11)},
		{name: "and drops it", event: neighbourEvent(set, bridge, 3, 30), forget: []byte{11}},
		{name: "it claims it again", event: neighbourEvent(set, bridge, 3, 11), forget: []byte{30}},
		{name: "and drops it in vain", event: neighbourEvent(remove, bridge, 3, 11)},
		{name: "until a second has passed", event: neighbourEvent(set, uplink, 1, 11), after: time.Second, forget: []byte{11}},
		{name: "the gateway's own change never waits", event: neighbourEvent(remove, uplink, 1, 11), forget: []byte{11}},
		{name: "a bridge learns a MAC", event: neighbourEvent(set, bridgePort, 0, 40)},
		{name: "it moves", event: neighbourEvent(set, uplink, 0, 40), forget: []byte{40}},
		{name: "and ages out", event: neighbourEvent(remove, uplink, 0, 40), forget: []byte{40}},
	} {
		now = now.Add(step.after)
		n.noteEvent(step.event)
		var got []byte
		for _, mac := range n.takeOutdated(func(ifindex int) bool { return ifindex == uplink }, now) {
			got = append(got, mac[5])
		}
		if !slices.Equal(got, step.forget) {
			t.Errorf("%s: forgot %v, want %v", step.name, got, step.forget)
		}
	}
	if len(n.known)+len(n.holders)+len(n.outdated) != 0 {
		t.Errorf("with no neighbour left, the guard still has %+v", n)
	}
}

func FuzzEvents(f *testing.F) {
	f.Add([]byte(neighbourEvent(unix.RTM_NEWNEIGH, uplink, 1, 10).Data))
	f.Add([]byte(neighbourEvent(unix.RTM_NEWNEIGH, uplink, 0, 10).Data))
	f.Fuzz(func(t *testing.T, data []byte) {
		h := sampleHost()
		h.stale = 0
		h.noteDeviceEvent(nlsock.Message{Type: unix.RTM_NEWLINK, Data: data})
		_ = h.assignUses()
		if v := h.judge(whyNotAttached); len(v.paths) != 4 {
			t.Errorf("the paths are %v", v.paths)
		}
		if _, s, _ := parseNeighbour(data); s != (station{}) && s.device != nlsock.Ifindex(data) {
			t.Errorf("the station is %v", s)
		}
	})
}
