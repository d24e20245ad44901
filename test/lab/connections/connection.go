package connections

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

// Side is the sender of a packet.
type Side int

// The sides.
const (
	Client Side = iota
	Server
)

func (s Side) other() Side { return 1 - s }

// Connection is a TCP connection or an exchange of UDP. Its methods end the test if they fail.
type Connection struct {
	t      *testing.T
	path   *Path
	family int
	tcp    bool
	// ends are the addresses of the sides, and translated is the client's as the server sees it.
	ends       [2]netip.AddrPort
	translated netip.AddrPort
	// next holds each side's next sequence number.
	next [2]uint32
	// sentAt is just before the last packet was sent, and arrivedAt just after it had arrived.
	sentAt, arrivedAt time.Time
	// dropped describes the frames that must not arrive, by their labels.
	dropped map[int]string
}

// Connection returns one with ports of its own. The family is 0 for IPv4, and 1 for IPv6.
func (p *Path) Connection(t *testing.T, family int, tcp bool) *Connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	port := FirstPort + p.ports
	p.ports++
	return &Connection{
		t: t, path: p, family: family, tcp: tcp, dropped: map[int]string{},
		ends: [2]netip.AddrPort{
			netip.AddrPortFrom(p.Client.Addrs[family], port), netip.AddrPortFrom(p.Server.Addrs[family], port),
		},
		// The client's numbers soon wrap around.
		next: [2]uint32{0xffff_f000, 0x4567_0000},
	}
}

// Ends returns the addresses of the client and the server.
func (c *Connection) Ends() (client, server netip.AddrPort) { return c.ends[Client], c.ends[Server] }

// eventually waits until check returns nil.
func (c *Connection) eventually(what string, check func() error) {
	c.t.Helper()
	deadline := time.Now().Add(lab.Scale(10 * time.Second))
	for pause := time.Millisecond; ; pause = min(2*pause, lab.Scale(50*time.Millisecond)) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("waited for %s: %v\nconntrack has %+v", what, err, c.entries())
		}
		time.Sleep(pause)
	}
}

// packet returns a side's next packet, which acknowledges all that the other has sent.
func (c *Connection) packet(from Side, flags lab.TCPFlags) lab.Packet {
	p := lab.Packet{
		Src: c.ends[Client], Dst: c.ends[Server],
		TCP: c.tcp, Flags: flags, Seq: c.next[from], Ack: c.next[from.other()],
	}
	if from == Server {
		p.Src, p.Dst = c.ends[Server], c.translated
	}
	if flags&lab.ACK == 0 {
		p.Ack = 0
	}
	return p
}

// send returns the frame's label.
func (c *Connection) send(from Side, p lab.Packet) int {
	end := [...]End{c.path.Client, c.path.Server}[from]
	p.SrcMAC, p.DstMAC = end.MAC, end.Hops[c.family]
	number, label := c.path.newLabel()
	end.Wire.Send(frameOf(p, label))
	return number
}

// Deliver sends a side's next packet, with data if the flags have PSH, and waits until it has arrived.
func (c *Connection) Deliver(from Side, flags lab.TCPFlags) {
	c.t.Helper()
	p := c.packet(from, flags)
	if flags&lab.PSH != 0 {
		p.Payload = []byte("some data")
	}
	c.next[from] += uint32(len(p.Payload)) //nolint:gosec // It is short.
	if flags&(lab.SYN|lab.FIN) != 0 {
		c.next[from]++
	}

	c.sentAt = time.Now()
	label := c.send(from, p)
	c.eventually(fmt.Sprintf("the packet from %v with the flags %#x", p.Src, flags), func() error {
		source, arrived := c.path.arrival(label)
		if !arrived {
			return errors.New("it has not arrived")
		}
		if from == Client {
			c.translated = source
		}
		return nil
	})
	c.arrivedAt = time.Now()
}

// SendToBeDropped sends a side's next packet, which must not arrive; see [Connection.ExpectDrops].
func (c *Connection) SendToBeDropped(what string, from Side) {
	c.dropped[c.send(from, c.packet(from, lab.ACK))] = what
}

// ExpectDrops fails if a packet that was to be dropped has arrived.
func (c *Connection) ExpectDrops() {
	c.t.Helper()
	if len(c.dropped) > 0 {
		time.Sleep(lab.Scale(50 * time.Millisecond)) // It may be waiting for ovs-vswitchd.
	}
	for label, what := range c.dropped {
		if _, arrived := c.path.arrival(label); arrived {
			c.t.Errorf("%s has arrived", what)
		}
	}
}

// Open plays the handshake, which UDP does without the flags. With the cache, it then sends data both ways
// until conntrack no longer sees it.
func (c *Connection) Open() {
	c.t.Helper()
	c.Deliver(Client, lab.SYN)
	c.Deliver(Server, lab.SYN|lab.ACK)
	c.Deliver(Client, lab.ACK)
	c.Heat()
}

// Heat sends data both ways, with the cache until conntrack no longer sees it.
func (c *Connection) Heat() {
	c.t.Helper()
	c.eventually("hits", func() error {
		before := c.packetsSeen()
		c.exchange()
		if c.path.Cached && c.packetsSeen() != before {
			return errors.New("conntrack has seen packets")
		}
		return nil
	})
}

// exchange has each side send data, all of which is acknowledged.
func (c *Connection) exchange() {
	c.t.Helper()
	c.Deliver(Client, lab.ACK|lab.PSH)
	c.Deliver(Server, lab.ACK|lab.PSH)
	c.Deliver(Client, lab.ACK)
}

// transfer lets a side's sequence numbers advance by some MiB, half a window at a time. The segments in
// between might as well have been lost before the node.
func (c *Connection) transfer(from Side, mebibytes int) {
	c.t.Helper()
	const step = 32
	for done := step; done <= mebibytes; done += step {
		c.next[from] += step << 20
		c.Deliver(from, lab.ACK|lab.PSH)
		c.Deliver(from.other(), lab.ACK)
		// No link carries half a gibibyte between two of the agent's urgent reviews.
		if done%512 == 0 {
			c.waitForReview()
		}
	}
}

// waitForReview gives the cache the time to correct conntrack, for a check that it does no harm.
func (c *Connection) waitForReview() {
	if c.path.Cached {
		time.Sleep(c.path.ReviewPeriod * 3 / 2)
	}
}
