package speaker

import (
	"encoding/binary"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

func linkEvent(index, flags uint32, name string) nlsock.Message {
	header := make([]byte, unix.SizeofIfInfomsg)
	binary.NativeEndian.PutUint32(header[4:], index)
	binary.NativeEndian.PutUint32(header[8:], flags)
	return nlsock.Message{Type: unix.RTM_NEWLINK, Data: nlsock.AppendAttr(header, unix.IFLA_IFNAME, []byte(name+"\x00"))}
}

func addressEvent(index uint32) nlsock.Message {
	return nlsock.Message{Type: unix.RTM_DELADDR, Data: linkEvent(index, 0, "").Data[:unix.SizeofIfAddrmsg]}
}

func prefixEvent(kind uint16, text string) nlsock.Message {
	prefix := netip.MustParsePrefix(text)
	data := make([]byte, unix.SizeofRtMsg)
	data[nlsock.RtmFamily] = map[bool]byte{true: unix.AF_INET, false: unix.AF_INET6}[prefix.Addr().Is4()]
	data[nlsock.RtmDstLen] = byte(prefix.Bits())
	if prefix.Bits() > 0 {
		data = nlsock.AppendAttr(data, unix.RTA_DST, prefix.Addr().AsSlice())
	}
	return nlsock.Message{Type: kind, Data: data}
}

func watcherOfEth0() *hostWatcher {
	w := new(hostWatcher)
	setEntry(&w.asked.indexes, 2, true)
	setEntry(&w.asked.names, "eth0", true)
	w.watchAddress(netip.MustParseAddr("198.51.100.1"))
	w.watchAddress(netip.MustParseAddr("192.0.2.1"))
	return w
}

func TestEventsThatMatter(t *testing.T) {
	withAltName := linkEvent(9, 0, "enp1s0")
	withAltName.Data = nlsock.AppendAttr(withAltName.Data, unix.IFLA_PROP_LIST, nlsock.AppendAttr(nil, unix.IFLA_ALT_IFNAME, []byte("eth0\x00")))
	for name, tt := range map[string]struct {
		event nlsock.Message
		want  bool
	}{
		"the uplink":                 {linkEvent(2, workingFlags, "eth0"), true},
		"the uplink, renamed":        {linkEvent(2, workingFlags, "spare"), true},
		"a new device of its name":   {linkEvent(9, 0, "eth0"), true},
		"its name as an alternative": {withAltName, true},
		"an address of the uplink":   {addressEvent(2), true},
		"the peer's subnet":          {prefixEvent(unix.RTM_NEWROUTE, "198.51.100.0/24"), true},
		"a default route":            {prefixEvent(unix.RTM_DELROUTE, "0.0.0.0/0"), true},
		"a rule for the peer":        {prefixEvent(unix.RTM_NEWRULE, "192.0.2.1/32"), true},
		"a tap":                      {linkEvent(7, 0, "tap0123456789"), false},
		"a tap's address":            {addressEvent(7), false},
		"a tap's route":              {prefixEvent(unix.RTM_NEWROUTE, "fe80::/64"), false},
		"the other family's default": {prefixEvent(unix.RTM_NEWROUTE, "::/0"), false},
		"a VM's rule":                {prefixEvent(unix.RTM_NEWRULE, "192.0.2.2/32"), false},
	} {
		if got := watcherOfEth0().note(tt.event); got != tt.want {
			t.Errorf("%s: matters = %t, want %t", name, got, tt.want)
		}
	}
}

func TestWatcherRemembersAFailureForOneRound(t *testing.T) {
	w := watcherOfEth0()
	w.note(linkEvent(2, unix.IFF_UP, "eth0"))
	w.note(linkEvent(2, workingFlags, "eth0"))
	if failed := w.beginRound(); !failed[2] {
		t.Errorf("after a flap, the failed devices are %v", failed)
	}
	if !w.note(linkEvent(2, workingFlags, "eth0")) {
		t.Error("the uplink is not watched during a round")
	}
	w.endRound()
	if w.note(linkEvent(2, 0, "eth0")) {
		t.Error("the uplink is still watched after a round that has not asked about it")
	}
	if failed := w.beginRound(); len(failed) > 0 {
		t.Errorf("in the next round, the failed devices are %v", failed)
	}
}
