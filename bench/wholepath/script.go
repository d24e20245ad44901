package wholepath

import (
	"net/netip"

	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/test/lab"
)

// dataSize is the payload of a TCP segment. It makes a frame of 60 bytes in IPv4.
const dataSize = 6

// A step is frames that one side sends at once.
type step struct {
	from   side
	frames []traffic.Frame
}

// A script is steps in the order in which they are sent.
type script []step

func (sc script) frames() (count int) {
	for _, st := range sc {
		count += len(st.frames)
	}
	return count
}

// A group writes the frames of some connections that all do the same at the same time.
type group struct {
	route  route
	family family
	// The clients have count consecutive ports from firstPort.
	firstPort, count int
	// next is the sequence number that each side sends next.
	next [2]uint32
}

// send returns a step with so many frames of each connection. The connections take turns.
func (g *group) send(from side, frames int, build func(h traffic.Headers, n int) traffic.Frame) step {
	e := g.route[from]
	st := step{from: from, frames: make([]traffic.Frame, 0, frames*g.count)}
	for n := range frames {
		for i := range g.count {
			// The lab's load balancer listens on the echo port, so all servers do.
			ports := [2]uint16{client: uint16(g.firstPort + i), server: lab.EchoPort}
			frame := build(traffic.Headers{
				SrcMAC: e.srcMAC, DstMAC: e.dstMAC,
				Src: netip.AddrPortFrom(e.own[g.family], ports[from]), Dst: netip.AddrPortFrom(e.peer[g.family], ports[from.other()]),
			}, n)
			if e.tunnel != nil {
				frame = e.tunnel.Wrap(frame, ports[client]|0x8000)
			}
			st.frames = append(st.frames, frame)
		}
	}
	return st
}

// datagrams sends one UDP frame of each connection.
func (g *group) datagrams(from side) step {
	return g.send(from, 1, func(h traffic.Headers, _ int) traffic.Frame { return h.UDP() })
}

// control sends a TCP segment without data.
func (g *group) control(from side, flags traffic.TCPFlags) step {
	segment := traffic.Segment{Flags: flags, Seq: g.next[from]}
	if flags&traffic.ACK != 0 {
		segment.Ack = g.next[from.other()]
	}
	if flags&(traffic.SYN|traffic.FIN) != 0 {
		g.next[from]++
	}
	return g.send(from, 1, func(h traffic.Headers, _ int) traffic.Frame { return h.TCP(segment) })
}

// data sends so many TCP segments with data. Each acknowledges all that the other side has sent.
// Each has PSH, as a short write does, and so GRO does not merge them.
func (g *group) data(from side, flags traffic.TCPFlags, segments int) step {
	first := g.next[from]
	g.next[from] += uint32(segments * dataSize)
	return g.send(from, segments, func(h traffic.Headers, n int) traffic.Frame {
		return h.TCP(traffic.Segment{Flags: flags | traffic.PSH, Seq: first + uint32(n*dataSize), Ack: g.next[from.other()], Data: dataSize})
	})
}

// exchanges sends so many requests of one segment, each followed by its response.
func (g *group) exchanges(flags traffic.TCPFlags, count int) (sc script) {
	for range count {
		sc = append(sc, g.data(client, flags, 1), g.data(server, flags, 1))
	}
	return sc
}

// open sends the handshake, and then so many exchanges.
func (g *group) open(exchanges int) script {
	g.next = [2]uint32{client: 1_000_000, server: 2_000_000}
	handshake := script{g.control(client, traffic.SYN), g.control(server, traffic.SYN|traffic.ACK), g.control(client, traffic.ACK)}
	return append(handshake, g.exchanges(traffic.ACK, exchanges)...)
}

// whole sends connections of an even number of frames, from the handshake to the close.
func (g *group) whole(frames int) script {
	const withoutData = 6
	return append(g.open((frames-withoutData)/2),
		g.control(client, traffic.FIN|traffic.ACK), g.control(server, traffic.FIN|traffic.ACK), g.control(client, traffic.ACK))
}
