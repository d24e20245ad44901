//go:build lab

package bfd

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/socket"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// link joins the node to a leaf on which the test sends and reads whole frames.
type link struct {
	*lab.Lab
	t          *testing.T
	all        *Sessions
	node, leaf *lab.Host
	device     string
	wire       *lab.Wire
	// prefix is what all addresses on the link start with. The node's ends in 2.
	prefix string
}

func inEachFamily(t *testing.T, test func(*link)) {
	t.Parallel()
	for name, prefix := range map[string]string{"IPv4": "198.18.0.", "IPv6": "2001:db8::", "link-local": "fe80::"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			test(link{Lab: l, t: t, all: &Sessions{}, node: l.Host("node"), leaf: l.Host("leaf"), prefix: prefix}.another("eth0"))
		})
	}
}

// another makes a link with the same addresses.
func (l link) another(device string) *link {
	l.device = device
	lab.Link(l.node, device, l.leaf, device)
	l.node.AddAddress(device, l.prefix+"2/24")
	l.leaf.AddAddress(device, l.prefix+"1/24", l.prefix+"3/24")
	l.wire = l.leaf.Wire(device)
	return &l
}

func (l *link) addr(last string) netip.Addr { return netip.MustParseAddr(l.prefix + last) }

// liveSession is a session on real sockets.
type liveSession struct {
	*link
	peer          netip.Addr
	discriminator uint32

	mu   sync.Mutex
	last Event
	// failures counts the failures.
	failures int
}

// start returns once the session's first packet has arrived.
func (l *link) start(peer string) *liveSession {
	s := &liveSession{link: l, peer: l.addr(peer)}
	session := Session{Peer: s.peer, Timers: usual, OldSessionEnded: func() {}, Changed: func(event Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.last = event; event.Failed {
			s.failures++
		}
	}}
	l.t.Cleanup(task.Start(func(ctx context.Context) {
		l.node.Do(func() {
			device, err := net.InterfaceByName(l.device)
			if err == nil {
				session.Local = socket.Endpoint{Addr: netip.AddrPortFrom(l.addr("2"), 0), Device: state.Device(l.device), Ifindex: device.Index}
				err = l.all.Run(ctx, session)
			}
			if err != nil {
				l.t.Error(err)
			}
		})
	}))
	s.discriminator = s.next().myDiscriminator
	return s
}

// captured is a packet of the node's, with its headers.
type captured struct {
	packet
	from, to   netip.AddrPort
	ttl, class uint8
}

// next waits for a packet to the session's peer, and drops all other frames.
func (s *liveSession) next() (c captured) {
	s.t.Helper()
	s.Until("a BFD packet", func() bool {
		for _, frame := range s.wire.Take() {
			decoded := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
			udp, ok := decoded.TransportLayer().(*layers.UDP)
			if !ok {
				continue
			}
			switch ip := decoded.NetworkLayer().(type) {
			case *layers.IPv4:
				c.ttl, c.class = ip.TTL, ip.TOS
			case *layers.IPv6:
				c.ttl, c.class = ip.HopLimit, ip.TrafficClass
			}
			from, to := decoded.NetworkLayer().NetworkFlow().Endpoints()
			c.from = netip.AddrPortFrom(netip.MustParseAddr(from.String()), uint16(udp.SrcPort))
			c.to = netip.AddrPortFrom(netip.MustParseAddr(to.String()), uint16(udp.DstPort))
			if c.packet, ok = decode(udp.Payload); ok && c.to.Addr() == s.peer {
				return true
			}
		}
		return false
	})
	return c
}

// send sends a packet that keeps a session alive for longer than any test lasts.
func (l *link) send(from string, ttl uint8, state State, yourDiscriminator uint32) {
	p := packet{state: state, detectMult: 3, myDiscriminator: peerID, yourDiscriminator: yourDiscriminator, desiredMinTx: time.Hour, requiredMinRx: usual.Receive}
	l.wire.Send(lab.Packet{
		SrcMAC: l.leaf.MAC(l.device), DstMAC: l.node.MAC(l.device), TTL: ttl, Payload: p.encode(),
		Src: netip.AddrPortFrom(l.addr(from), firstSourcePort), Dst: netip.AddrPortFrom(l.addr("2"), controlPort),
	}.Frame())
}

func (s *liveSession) wait(want State) {
	s.t.Helper()
	s.Until("the state "+want.String(), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.last.State == want
	})
}

// expectIgnored brings the session up, and checks that what send sends does not make it fail.
func (s *liveSession) expectIgnored(send func()) {
	s.t.Helper()
	s.send("1", socket.MaxTTL, Init, s.discriminator)
	s.wait(Up)
	send()
	s.send("1", socket.MaxTTL, AdminDown, s.discriminator)
	s.wait(Down)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures != 0 {
		s.t.Error("the packet was taken")
	}
}

func TestRFC5881_4_5_Encapsulation(t *testing.T) {
	inEachFamily(t, func(l *link) {
		s := l.start("1")
		l.send("1", socket.MaxTTL, Init, s.discriminator)
		first := s.next()
		for _, c := range []captured{first, s.next()} {
			const cs6 = 0xc0
			if c.from != first.from || c.from.Addr() != l.addr("2") || c.from.Port() < 49152 || c.to.Port() != 3784 || c.ttl != 255 || c.class != cs6 {
				t.Errorf("sent %+v, and at first from %v", c, first.from)
			}
		}
	})
}

func TestRFC5881_5_DiscardsAPacketThatWasForwarded(t *testing.T) {
	inEachFamily(t, func(l *link) {
		s := l.start("1")
		s.expectIgnored(func() { l.send("1", socket.MaxTTL-1, Down, s.discriminator) })
	})
}

func TestRFC5881_3_ASessionIsBoundToItsPeerAndItsLink(t *testing.T) {
	inEachFamily(t, func(l *link) {
		s, beside, elsewhere := l.start("1"), l.start("3"), l.another("eth1").start("1")
		s.expectIgnored(func() {
			l.send("3", socket.MaxTTL, Down, 0)
			beside.wait(Init)
			elsewhere.send("1", socket.MaxTTL, Down, s.discriminator)
			elsewhere.send("1", socket.MaxTTL, Down, 0)
			elsewhere.wait(Init)
		})
	})
}

func TestRFC5880_6_3_TheDiscriminatorAloneSelectsTheSession(t *testing.T) {
	inEachFamily(t, func(l *link) {
		s, beside := l.start("1"), l.start("3")
		if s.discriminator == beside.discriminator {
			t.Errorf("both sessions have the discriminator %d", s.discriminator)
		}
		l.send("3", socket.MaxTTL, Init, s.discriminator)
		s.wait(Up)
		l.send("4", socket.MaxTTL, AdminDown, s.discriminator)
		s.wait(Down)
		// The packets still go to the address that was configured (RFC 5881, section 6).
		l.Until("a packet that says so", func() bool { return s.next().diagnostic == neighbourSignalledDown })
	})
}

func TestASessionOnANewDeviceDoesNotJoinTheOldOnesSocket(t *testing.T) {
	inEachFamily(t, func(l *link) {
		l.start("3")
		l.node.Run("ip", "link", "delete", l.device)
		s := l.another(l.device).start("1")
		s.send("1", socket.MaxTTL, Init, s.discriminator)
		s.wait(Up)
	})
}
