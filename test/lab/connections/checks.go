package connections

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/vishvananda/netlink/nl"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/test/lab"
)

// The kernel's default timeouts.
const (
	closeTimeout          = 10 * time.Second
	unacknowledgedTimeout = 300 * time.Second
	establishedTimeout    = 5 * 24 * time.Hour
)

// CheckActive runs the checks that need not wait for a timeout.
func (p *Path) CheckActive(t *testing.T) {
	checks := []check{
		{"a reset from the client closes", true, func(c *Connection) { c.resetCloses(Client, 0) }},
		{"a reset from the server closes", true, func(c *Connection) { c.resetCloses(Server, 0) }},
		{"a reset after 2.5 GiB closes", true, func(c *Connection) { c.resetCloses(Server, 2560) }},
		{"wrong resets do not close", true, func(c *Connection) { c.wrongResetsFail(96) }},
		{"wrong resets after 1.5 GiB do not close", true, func(c *Connection) { c.wrongResetsFail(1536) }},
		{"the ports are used again after a reset", true, func(c *Connection) { c.reopens(c.reset) }},
		{"the ports are used again after a close", true, func(c *Connection) { c.reopens(c.Close) }},
		{"the ports are used again after a crash", true, func(c *Connection) { c.reopens(func() {}) }},
	}
	for protocol, tcp := range map[string]bool{"TCP": true, "UDP": false} {
		checks = append(checks,
			check{"a deleted entry revokes " + protocol, tcp, (*Connection).deletionRevokes},
			check{"a new mark revokes " + protocol, tcp, (*Connection).markRevokes},
			check{"a new label revokes " + protocol, tcp, (*Connection).labelRevokes})
	}
	if p.Strict {
		checks = append(checks, check{"segments outside the window are dropped", true, func(c *Connection) {
			c.Open()
			c.straysFail()
		}})
	}
	p.runAll(t, checks)

	t.Run("a flush revokes", func(t *testing.T) {
		both := []*Connection{p.Connection(t, 0, true), p.Connection(t, 1, true)}
		for _, c := range both {
			c.Open()
		}
		p.Node.Run("conntrack", "-F")
		for _, c := range both {
			c.SendToBeDropped("a reply after the flush", Server)
			c.ExpectDrops()
		}
	})
}

// The timeouts during [Path.CheckIdle]. They are near the lifetime of the cache's entries, on either side.
const (
	shortUDPTimeout    = 4 * time.Second
	shortStreamTimeout = 7 * time.Second
	shortCloseTimeout  = 4 * time.Second
)

// CheckIdle runs the checks that wait for timeouts, which takes some 20 s.
func (p *Path) CheckIdle(t *testing.T) {
	for name, timeout := range map[string]time.Duration{
		"udp_timeout": shortUDPTimeout, "udp_timeout_stream": shortStreamTimeout, "tcp_timeout_close": shortCloseTimeout,
	} {
		name = "nf_conntrack_" + name
		defer p.Node.Sysctl("net.netfilter."+name, p.Node.ReadFile("/proc/sys/net/netfilter/"+name))
		p.Node.Sysctl("net.netfilter."+name, strconv.Itoa(int(timeout.Seconds())))
	}
	checks := []check{
		{"an idle connection is kept", true, (*Connection).idleIsKept},
		{"unacknowledged data shortens the timeout", true, (*Connection).unacknowledgedIsNotKept},
		{"a connection is forgotten after a reset", true, func(c *Connection) {
			c.Open()
			c.reset()
			c.expectForgotten(shortCloseTimeout)
		}},
		{"a reset closes an idle connection", true, func(c *Connection) {
			c.Open()
			c.idle()
			c.reset()
			c.WaitEntries(Closed, 0, shortCloseTimeout)
		}},
		{"wrong resets do not close an idle connection", true, func(c *Connection) {
			c.Open()
			c.transfer(Server, 1536)
			c.idle()
			c.sendWrongResets()
		}},
		{"UDP without a reply is forgotten", false, func(c *Connection) {
			c.keepSending(900*time.Millisecond, func() { c.Deliver(Client, 0) })
			c.expectForgotten(shortUDPTimeout)
		}},
		{"UDP without a reply lives under traffic", false, func(c *Connection) {
			c.keepSending(2*shortUDPTimeout, func() { c.Deliver(Client, 0) })
			c.expectForgotten(shortUDPTimeout)
		}},
		{"a UDP stream lives under traffic", false, func(c *Connection) {
			c.keepSending(shortStreamTimeout+3*time.Second, c.exchange)
			c.Heat()
			c.expectForgotten(shortStreamTimeout)
		}},
	}
	if p.Strict {
		checks = append(checks, check{"an idle connection's window is checked", true, func(c *Connection) {
			c.Open()
			c.idle()
			c.straysFail()
		}})
	}
	p.runAll(t, checks)
}

func (c *Connection) reset() { c.Deliver(Client, lab.RST|lab.ACK) }

// Close ends a TCP connection in the orderly way.
func (c *Connection) Close() {
	c.t.Helper()
	c.Deliver(Client, lab.FIN|lab.ACK)
	c.Deliver(Server, lab.FIN|lab.ACK)
	c.Deliver(Client, lab.ACK)
}

// idle returns when the cache's entries have expired, and it has made its last corrections.
func (c *Connection) idle() {
	time.Sleep(flowcache.Lifetime)
	c.waitForReview()
}

func (c *Connection) resetCloses(from Side, mebibytes int) {
	c.Open()
	c.transfer(from, mebibytes)
	c.Heat()
	c.Deliver(from, lab.RST)
	c.WaitEntries(Closed, 0, closeTimeout)
}

// wrongResetsFail takes the number of MiB that the server sends first.
func (c *Connection) wrongResetsFail(mebibytes int) {
	c.Open()
	c.transfer(Server, mebibytes)
	c.Heat()
	c.sendWrongResets()
	c.Deliver(Server, lab.RST)
	c.WaitEntries(Closed, 0, closeTimeout)
}

// sendWrongResets sends resets in the server's name, and checks that the connection goes on.
func (c *Connection) sendWrongResets() {
	c.t.Helper()
	// Conntrack finds a reset invalid if its number was acknowledged before. The first of these
	// lie between the true number and the last one that conntrack has seen.
	for _, distance := range []int32{-1, -(64 << 20), -(1 << 30), 1 << 29, 1000} {
		for _, ttl := range []uint8{64, 17} {
			p := c.packet(Server, lab.RST)
			p.Seq += uint32(distance) //nolint:gosec // Sequence numbers wrap around.
			p.TTL = ttl
			label := c.send(Server, p)
			if distance < 0 || (c.path.Strict && distance > 0xffff<<windowScale) {
				c.dropped[label] = fmt.Sprintf("a reset that is off by %d, with the TTL %d,", distance, ttl)
			}
		}
	}
	// A reset in the window shortens the timeout until the next segment, and counts as unacknowledged data.
	c.exchange()
	c.waitForReview()
	c.exchange()
	c.WaitEntries(Established, time.Minute, establishedTimeout)
}

// SendStrays sends segments that lie far beyond the window, and must not arrive.
func (c *Connection) SendStrays() {
	for _, flags := range []lab.TCPFlags{lab.ACK, lab.ACK | lab.URG, lab.ACK | lab.FIN} {
		wrongSeq, wrongAck := c.packet(Server, flags), c.packet(Server, flags)
		wrongSeq.Seq += 1 << 29
		wrongAck.Ack += 1 << 29
		c.dropped[c.send(Server, wrongSeq)] = fmt.Sprintf("a segment with the flags %#x beyond the window", flags)
		c.dropped[c.send(Server, wrongAck)] = fmt.Sprintf("a segment with the flags %#x that acknowledges too much", flags)
	}
}

// straysFail checks that the connection goes on after [Connection.SendStrays].
func (c *Connection) straysFail() {
	c.SendStrays()
	c.transfer(Client, 256)
	// A segment with URG takes the slow path, where conntrack must not hold the gap against it.
	c.Deliver(Client, lab.ACK|lab.URG|lab.PSH)
	c.Heat()
	c.Close()
	c.WaitEntries(TimeWait, 0, unacknowledgedTimeout)
}

// reopens ends the connection, and at once opens another with the same ports.
func (c *Connection) reopens(end func()) {
	c.Open()
	end()
	c.next[Client] += 1 << 30
	c.next[Server] -= 1 << 29
	c.Open()
	c.transfer(Client, 128)
	c.Deliver(Client, lab.ACK|lab.URG|lab.PSH)
	c.waitForReview()
	c.exchange()
	c.WaitEntries(Established, time.Hour, establishedTimeout)
	c.reset()
	c.WaitEntries(Closed, 0, closeTimeout)
}

func (c *Connection) deletionRevokes() {
	c.Open()
	c.tell(nl.IPCTNL_MSG_CT_DELETE, nil)
	c.SendToBeDropped("a reply after the deletion", Server)
}

func (c *Connection) markRevokes() {
	c.Open()
	c.tell(nl.IPCTNL_MSG_CT_NEW, nlsock.AppendAttr(nil, nl.CTA_MARK, binary.BigEndian.AppendUint32(nil, 1)))
	c.SendToBeDropped("a reply after the new mark", Server)
}

func (c *Connection) labelRevokes() {
	c.Open()
	labels := make([]byte, 16)
	labels[15] = 0x80
	c.tell(nl.IPCTNL_MSG_CT_NEW, nlsock.AppendAttr(nil, nl.CTA_LABELS, labels))
	before := c.packetsSeen()
	c.Deliver(Server, lab.ACK)
	if c.packetsSeen() == before {
		c.t.Error("the packet after the new label has not met conntrack")
	}
}

// idleIsKept lets conntrack see data, but not its acknowledgement.
func (c *Connection) idleIsKept() {
	c.Open()
	c.Deliver(Client, lab.ACK|lab.URG|lab.PSH)
	c.Deliver(Server, lab.ACK)
	c.idle()
	c.WaitEntries(Established, establishedTimeout-time.Minute, establishedTimeout)
	c.exchange()
	c.WaitEntries(Established, establishedTimeout-time.Minute, establishedTimeout)
}

func (c *Connection) unacknowledgedIsNotKept() {
	c.Open()
	c.Deliver(Client, lab.ACK|lab.PSH)
	c.idle()
	c.WaitEntries(Established, time.Minute, unacknowledgedTimeout)
}

// keepSending calls send again and again for a while, in which the entries must stay the same.
func (c *Connection) keepSending(duration time.Duration, send func()) {
	c.t.Helper()
	send()
	ids := c.ids()
	for start := time.Now(); time.Since(start) < duration; {
		time.Sleep(100 * time.Millisecond)
		send()
	}
	if now := c.ids(); len(ids) == 0 || !slices.Equal(now, ids) {
		c.t.Errorf("the entries were %v, and are %v", ids, now)
	}
}
