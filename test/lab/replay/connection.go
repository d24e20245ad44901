package replay

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"ovn-bgp-agent/test/lab"
)

type direction int

const (
	request direction = iota
	reply
)

func (d direction) String() string { return [...]string{"request", "reply"}[d] }

// A connection is a hand-made one of TCP, or an exchange of UDP.
type connection struct {
	*path
	tcp   bool
	tos   uint8
	sides [2]side // The client, and the server.
}

// A side is what one end knows of a connection. The server learns it from the first
// frame that arrives, as a real one does, so nothing here needs to understand NAT.
type side struct {
	end           *end
	nextHop       net.HardwareAddr
	local, remote netip.AddrPort
	// next is the sequence number after the last byte that has arrived at the other side.
	next uint32
}

func (c *connection) String() string {
	if c.tcp {
		return c.name + ", TCP"
	}
	return c.name + ", UDP"
}

func (c *connection) isOpen() bool { return c.sides[reply].end != nil }

// newConnection takes its peer outside and the uplink of that peer from a random number.
func (s *site) newConnection(p *path, tcp bool, port uint16, choice uint32) *connection {
	peer := peers4.Addr().AsSlice()
	if p.server.Is6() {
		peer = peers6.Addr().AsSlice()
	}
	peer[len(peer)-1] = byte(1 + choice%8)
	peerAddr, _ := netip.AddrFromSlice(peer)

	client, local, remote := p.client, peerAddr, p.server
	if client == nil {
		client = p.nodes[0].uplinks[choice>>8&1]
	} else {
		local = client.addr(remote.Is6())
	}
	if p.leadsOutside() {
		remote = peerAddr
	}
	nextHop := client.nextHop
	for _, e := range s.ends {
		if e.vm != nil && client.vm != nil && e.vm.Network == client.vm.Network && e.addr(remote.Is6()) == remote {
			nextHop = e.mac
		}
	}
	return &connection{path: p, tcp: tcp, sides: [2]side{
		{end: client, nextHop: nextHop, local: netip.AddrPortFrom(local, port), remote: netip.AddrPortFrom(remote, serverPort), next: choice},
		{next: ^choice},
	}}
}

// connect opens a connection of TCP and one of UDP on each path.
func (k *take) connect(paths []*path) []*connection {
	conns := k.newConnections(paths)
	k.open(conns)
	return conns
}

func (k *take) newConnections(paths []*path) (conns []*connection) {
	for _, p := range paths {
		for _, tcp := range []bool{true, false} {
			k.nextPort++
			conns = append(conns, k.newConnection(p, tcp, k.nextPort, k.random.Uint32()))
		}
	}
	return conns
}

// open plays the handshakes, which UDP does without the flags.
func (k *take) open(conns []*connection) {
	k.phase = "handshake"
	for i, flags := range []lab.TCPFlags{lab.SYN, lab.SYN | lab.ACK, lab.ACK} {
		for _, p := range k.exchange(conns, segment(flags), direction(i%2)) {
			if !p.delivered {
				k.problem("%v did not arrive", p)
			}
		}
	}
}

// exchange sends a frame of each connection in the first direction, then in the next, and so on.
func (k *take) exchange(conns []*connection, sh shape, directions ...direction) (all []*probe) {
	for _, d := range directions {
		probes := k.probes(conns, d, sh)
		k.round(probes)
		all = append(all, probes...)
	}
	return all
}

// awaitPaths returns once each path works both ways. The nodes are wired then, and
// the neighbours are resolved.
func (k *take) awaitPaths() {
	k.Eventually("every path to work", func() error {
		var conns []*connection
		for _, p := range k.paths {
			k.scoutPort = (k.scoutPort + 1) % clientPorts
			conns = append(conns, k.newConnection(p, false, firstClientPort+2*clientPorts+k.scoutPort, uint32(k.scoutPort)*257))
		}
		var broken []string
		for _, d := range []direction{request, reply} {
			var scouts []*probe
			for _, c := range conns {
				if d == request || c.isOpen() {
					k.scoutNumber = k.scoutNumber%0xffff + 1
					scouts = append(scouts, newProbe(c, d, small, label{0, k.scoutNumber}))
				}
			}
			k.round(scouts)
			for _, p := range scouts {
				if !p.delivered {
					broken = append(broken, fmt.Sprintf("%v, %v: %s", p.conn, d, p.route()))
				}
			}
		}
		if len(broken) > 0 {
			return fmt.Errorf("these do not:\n%s", strings.Join(broken, "\n"))
		}
		return nil
	})
}
