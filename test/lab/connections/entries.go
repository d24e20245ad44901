package connections

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// The states of TCP entries that the checks ask for.
const (
	Established = nl.TCP_CONNTRACK_ESTABLISHED
	TimeWait    = nl.TCP_CONNTRACK_TIME_WAIT
	Closed      = nl.TCP_CONNTRACK_CLOSE
)

const subsystem = unix.NFNL_SUBSYS_CTNETLINK << 8

// entry is one of the node's conntrack entries.
type entry struct {
	ID      uint32
	State   uint8
	Timeout time.Duration // Rounded down to seconds.
	Packets uint64
	// key is the start of a request about the entry.
	key []byte
}

func (e entry) String() string {
	return fmt.Sprintf("{state %d, timeout %v, %d packets}", e.State, e.Timeout, e.Packets)
}

// entries returns those of the connection, in all zones.
func (c *Connection) entries() (entries []entry) {
	c.t.Helper()
	port := binary.BigEndian.AppendUint16(nil, c.ends[Server].Port())
	each := func(data nlsock.Bytes) {
		attrs := data.From(nl.SizeofNfgenmsg)
		tuple := attrs.Attr(nl.CTA_TUPLE_ORIG)
		if !slices.Equal(tuple.Attr(nl.CTA_TUPLE_PROTO).Attr(nl.CTA_PROTO_DST_PORT), port) {
			return
		}
		e := entry{
			ID:      attrs.Attr(nl.CTA_ID).Uint32(),
			State:   attrs.Attr(nl.CTA_PROTOINFO).Attr(nl.CTA_PROTOINFO_TCP).Attr(nl.CTA_PROTOINFO_TCP_STATE).Uint8At(0),
			Timeout: time.Duration(attrs.Attr(nl.CTA_TIMEOUT).BigUint32()) * time.Second,
			key:     nlsock.AppendAttr([]byte{data[0], 0, 0, 0}, nl.CTA_TUPLE_ORIG|unix.NLA_F_NESTED, tuple),
		}
		if zone := attrs.Attr(nl.CTA_ZONE); zone != nil {
			e.key = nlsock.AppendAttr(e.key, nl.CTA_ZONE, zone)
		}
		for _, counters := range []uint16{nl.CTA_COUNTERS_ORIG, nl.CTA_COUNTERS_REPLY} {
			e.Packets += binary.BigEndian.Uint64(attrs.Attr(counters).Attr(nl.CTA_COUNTERS_PACKETS))
		}
		entries = append(entries, e)
	}
	c.onNode(func() error {
		return nlsock.Dump(unix.NETLINK_NETFILTER, subsystem|nl.IPCTNL_MSG_CT_GET, make([]byte, nl.SizeofNfgenmsg), each)
	})
	return entries
}

func (c *Connection) onNode(f func() error) {
	c.t.Helper()
	var err error
	c.path.Node.Do(func() { err = f() })
	if err != nil {
		c.t.Fatal(err)
	}
}

// packetsSeen counts the connection's packets that conntrack has seen.
func (c *Connection) packetsSeen() (packets uint64) {
	for _, e := range c.entries() {
		packets += e.Packets
	}
	return packets
}

// ids identifies the connection's present entries.
func (c *Connection) ids() (ids []uint32) {
	for _, e := range c.entries() {
		ids = append(ids, e.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// tell sends a command about each of the connection's entries to conntrack.
func (c *Connection) tell(command uint16, attrs []byte) {
	c.t.Helper()
	for _, e := range c.entries() {
		request := nlsock.Message{Type: subsystem | command, Data: append(e.key, attrs...)}
		c.onNode(func() error { return nlsock.Do(unix.NETLINK_NETFILTER, request) })
	}
}

// WaitEntries waits until each of the connection's entries has a state, and a timeout within bounds.
func (c *Connection) WaitEntries(state uint8, least, most time.Duration) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("the state %d and a timeout from %v to %v", state, least, most), func() error {
		entries := c.entries()
		differs := func(e entry) bool { return e.State != state || e.Timeout < least || e.Timeout > most }
		if len(entries) == 0 || slices.ContainsFunc(entries, differs) {
			return errors.New("an entry differs, or there is none")
		}
		return nil
	})
}

// expectForgotten watches the entries until they are gone, which is due a timeout after the last packet.
func (c *Connection) expectForgotten(timeout time.Duration) {
	c.t.Helper()
	// Netlink sets a timeout in whole seconds.
	const early, late = 200 * time.Millisecond, 1500 * time.Millisecond
	count := len(c.ids())
	c.eventually("conntrack to forget the connection", func() error {
		due := time.Until(c.arrivedAt.Add(timeout))
		entries := c.entries()
		if idle := time.Since(c.sentAt); len(entries) < count && idle < timeout-early {
			c.t.Fatalf("an entry is gone %v after the last packet, and the timeout is %v", idle, timeout)
		}
		if due < -late && len(entries) > 0 {
			c.t.Fatalf("conntrack still has %v, %v after the timeout", entries, -due)
		}
		if len(entries) > 0 {
			return errors.New("it has not")
		}
		return nil
	})
}
