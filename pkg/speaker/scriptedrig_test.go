//go:build lab

package speaker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/test/lab"
)

const (
	scriptedAS = 65000
	// The node's router ID is its address, which lies between these two.
	lowerID, higherID = "198.18.0.1", "198.18.2.1"
	// scriptTimeout ends a test in which an expected message or connection does not come.
	scriptTimeout = time.Minute
)

// script is a peer that sends only what a test tells it to. The node may dial it, and it may dial the node.
type script struct {
	*fabric
	host     *lab.Host
	listener *net.TCPListener
}

// newScript starts the speaker, which imports every route and announces a4 and a6. change may alter the
// peer's settings.
func newScript(t *testing.T, change func(*config.Peer)) *script {
	f := newFabric(t)
	s := &script{fabric: f, host: f.Host("peer")}
	lab.Link(f.node, "eth0", s.host, "eth0")
	f.node.AddAddress("eth0", "198.18.1.2/24", "2001:db8:1::2/64")
	s.host.AddAddress("eth0", "198.18.1.1/24", "2001:db8:1::1/64")
	s.host.Sysctl("net.ipv4.tcp_rmem", "4096 4096 4096") // A peer that does not read is soon full.
	var err error
	s.host.Do(func() { s.listener, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: 179}) })
	s.must(err)
	t.Cleanup(func() { s.listener.Close() })

	peer := testPeer("peer", "198.18.1.1", scriptedAS)
	peer.Import = []config.PrefixRange{
		{Prefix: netip.MustParsePrefix("0.0.0.0/0"), OrLonger: true},
		{Prefix: netip.MustParsePrefix("::/0"), OrLonger: true},
	}
	if change != nil {
		change(&peer)
	}
	f.orders.Peers = []config.Peer{peer}
	f.orders.ListenPort = 179
	f.announce(a4, a6)
	return s
}

func passive(p *config.Peer) { p.Passive = true }

func (s *script) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *script) waitLearned(want int) {
	s.t.Helper()
	s.waitStatus("peer", fmt.Sprint(want, " learned routes"), func(p PeerStatus) bool { return p.Learned == want })
}

// waitState waits for a state of the session in which it has a number of learned routes.
func (s *script) waitState(established bool, learned int) {
	s.t.Helper()
	s.waitStatus("peer", fmt.Sprintf("established: %v, with %d learned routes", established, learned), func(p PeerStatus) bool {
		return p.Established == established && p.Learned == learned
	})
}

// line is one TCP connection of a script, on which the node's OPEN has been read.
type line struct {
	net.Conn
	s *script
	// restarting is the Restart State bit of the node's OPEN.
	restarting bool
}

// accept waits until the node dials.
func (s *script) accept() *line {
	s.t.Helper()
	s.must(s.listener.SetDeadline(time.Now().Add(scriptTimeout)))
	conn, err := s.listener.Accept()
	s.must(err)
	return s.newLine(conn)
}

func (s *script) dial() *line {
	s.t.Helper()
	var conn net.Conn
	s.Eventually("the node to listen", func() (err error) {
		s.host.Do(func() { conn, err = net.Dial("tcp4", "198.18.1.2:179") })
		return err
	})
	return s.newLine(conn)
}

func (s *script) newLine(conn net.Conn) *line {
	s.t.Helper()
	s.t.Cleanup(func() { conn.Close() })
	l := &line{Conn: conn, s: s}
	for _, parameter := range l.expect(wire.BGP_MSG_OPEN).Body.(*wire.BGPOpen).OptParams {
		for _, capability := range parameter.(*wire.OptionParameterCapability).Capability {
			if restart, ok := capability.(*wire.CapGracefulRestart); ok {
				l.restarting = restart.Flags&0x08 != 0
			}
		}
	}
	return l
}

func (l *line) read() (*wire.BGPMessage, error) {
	l.s.must(l.SetReadDeadline(time.Now().Add(scriptTimeout)))
	raw := make([]byte, wire.BGP_HEADER_LENGTH)
	if _, err := io.ReadFull(l, raw); err != nil {
		return nil, err
	}
	body := make([]byte, int(binary.BigEndian.Uint16(raw[16:]))-len(raw))
	if _, err := io.ReadFull(l, body); err != nil {
		return nil, err
	}
	return wire.ParseBGPMessage(append(raw, body...))
}

func (l *line) expect(messageType uint8) *wire.BGPMessage {
	l.s.t.Helper()
	m, err := l.read()
	l.s.must(err)
	if m.Header.Type != messageType {
		l.s.t.Fatalf("the node sent %T %+[1]v, want a message of type %d", m.Body, messageType)
	}
	return m
}

// expectEnd reads to the end of the connection. want is the code and subcode of the node's NOTIFICATION,
// such as "6/7", or empty for none.
func (l *line) expectEnd(want string) {
	l.s.t.Helper()
	got := ""
	for {
		m, err := l.read()
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			break
		}
		l.s.must(err)
		if n, ok := m.Body.(*wire.BGPNotification); ok {
			got = fmt.Sprintf("%d/%d", n.ErrorCode, n.ErrorSubcode)
		}
	}
	if got != want {
		l.s.t.Fatalf("the connection ended with the notification %q, want %q", got, want)
	}
}

func (l *line) send(messages ...*wire.BGPMessage) {
	l.s.t.Helper()
	for _, m := range messages {
		raw, err := m.Serialize()
		l.s.must(err)
		_, err = l.Write(raw)
		l.s.must(err)
	}
}

// gracefulRestart returns that capability. Each family is listed with its forwarding bit.
func gracefulRestart(seconds uint16, families map[wire.RouteFamily]bool) *wire.CapGracefulRestart {
	var tuples []*wire.CapGracefulRestartTuple
	for family, forwarding := range families {
		tuples = append(tuples, wire.NewCapGracefulRestartTuple(family, forwarding))
	}
	return wire.NewCapGracefulRestart(false, false, seconds, tuples)
}

var bothForwarding = map[wire.RouteFamily]bool{wire.RF_IPv4_UC: true, wire.RF_IPv6_UC: true}

// openMessage offers both families, and graceful restart unless restart is nil.
func openMessage(routerID string, restart *wire.CapGracefulRestart) *wire.BGPMessage {
	capabilities := []wire.ParameterCapabilityInterface{
		wire.NewCapMultiProtocol(wire.RF_IPv4_UC), wire.NewCapMultiProtocol(wire.RF_IPv6_UC),
		wire.NewCapFourOctetASNumber(scriptedAS),
	}
	if restart != nil {
		capabilities = append(capabilities, restart)
	}
	parameters := []wire.OptionParameterInterface{wire.NewOptionParameterCapability(capabilities)}
	return wire.NewBGPOpenMessage(scriptedAS, 600, routerID, parameters)
}

// establish returns once the node has sent its routes and both end-of-RIB markers.
func (l *line) establish(restart *wire.CapGracefulRestart) *line {
	l.s.t.Helper()
	l.send(openMessage(lowerID, restart))
	return l.confirm()
}

// confirm is the part of establish that follows the OPEN messages.
func (l *line) confirm() *line {
	l.s.t.Helper()
	l.expect(wire.BGP_MSG_KEEPALIVE)
	l.send(wire.NewBGPKeepAliveMessage())
	for markers := 0; markers < 2; {
		m, err := l.read()
		l.s.must(err)
		if update, ok := m.Body.(*wire.BGPUpdate); ok {
			if isEnd, _ := update.IsEndOfRib(); isEnd {
				markers++
			}
		}
	}
	return l
}

func attributes(origin uint8, path ...uint32) []wire.PathAttributeInterface {
	segment := wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, append([]uint32{scriptedAS}, path...))
	return []wire.PathAttributeInterface{
		wire.NewPathAttributeOrigin(origin), wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{segment}),
	}
}

func nlri4(hosts ...int) (list []*wire.IPAddrPrefix) {
	for _, host := range hosts {
		list = append(list, wire.NewIPAddrPrefix(32, fmt.Sprint("203.0.113.", host)))
	}
	return list
}

// routes4 announces addresses in 203.0.113.0/24.
func routes4(common []wire.PathAttributeInterface, hosts ...int) *wire.BGPMessage {
	return wire.NewBGPUpdateMessage(nil, append(common, wire.NewPathAttributeNextHop("198.18.1.1")), nlri4(hosts...))
}

// sendTable sends two IPv4 routes, one IPv6 route and the end-of-RIB markers.
func (l *line) sendTable() *line {
	l.s.t.Helper()
	reach := wire.NewPathAttributeMpReachNLRI("2001:db8:1::1", []wire.AddrPrefixInterface{wire.NewIPv6AddrPrefix(0, "::")})
	l.send(routes4(attributes(0), 1, 2), wire.NewBGPUpdateMessage(nil, append(attributes(0), reach), nil),
		wire.NewEndOfRib(wire.RF_IPv4_UC), wire.NewEndOfRib(wire.RF_IPv6_UC))
	l.s.waitState(true, 3)
	return l
}
