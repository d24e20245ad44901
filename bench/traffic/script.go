package traffic

import (
	"net"
	"net/netip"
)

// dataSize is the payload of a TCP segment. It makes a frame of 60 bytes in IPv4.
const dataSize = 6

// A Side is the client or the server of a connection.
type Side int

// The sides, which serve as indexes.
const (
	Client Side = iota
	Server
)

// Other returns the opposite side.
func (s Side) Other() Side { return 1 - s }

// A Step is frames that one side sends at once.
type Step struct {
	From   Side
	Frames []Frame
}

// A Script is steps in the order in which they are sent.
type Script []Step

// Frames counts the frames of all steps.
func (sc Script) Frames() (count int) {
	for _, st := range sc {
		count += len(st.Frames)
	}
	return count
}

// An End says how one side addresses its frames.
type End struct {
	SrcMAC, DstMAC net.HardwareAddr
	// Own is the end's address, and Peer is the other end's as this one sees it. NAT may lie between, but must keep the ports.
	Own, Peer netip.Addr
	// Tunnel is nil unless the end wraps its frames.
	Tunnel *Tunnel
}

// A Group writes the frames of some connections that all do the same at the same time.
type Group struct {
	Ends       [2]End
	ServerPort uint16
	// The clients have Count consecutive ports from FirstPort.
	FirstPort, Count int

	// next is the sequence number that each side sends next.
	next [2]uint32
}

// send returns a step with so many frames of each connection. The connections take turns.
func (g *Group) send(from Side, frames int, build func(h Headers, n int) Frame) Step {
	e := g.Ends[from]
	st := Step{From: from, Frames: make([]Frame, 0, frames*g.Count)}
	for n := range frames {
		for i := range g.Count {
			ports := [2]uint16{Client: uint16(g.FirstPort + i), Server: g.ServerPort}
			frame := build(Headers{e.SrcMAC, e.DstMAC, netip.AddrPortFrom(e.Own, ports[from]), netip.AddrPortFrom(e.Peer, ports[from.Other()])}, n)
			if e.Tunnel != nil {
				frame = e.Tunnel.Wrap(frame, ports[Client]|0x8000)
			}
			st.Frames = append(st.Frames, frame)
		}
	}
	return st
}

// Datagrams sends one UDP frame of each connection.
func (g *Group) Datagrams(from Side) Step {
	return g.send(from, 1, func(h Headers, _ int) Frame { return h.UDP() })
}

// control sends a TCP segment without data.
func (g *Group) control(from Side, flags TCPFlags) Step {
	segment := Segment{Flags: flags, Seq: g.next[from]}
	if flags&ACK != 0 {
		segment.Ack = g.next[from.Other()]
	}
	if flags&(SYN|FIN) != 0 {
		g.next[from]++
	}
	return g.send(from, 1, func(h Headers, _ int) Frame { return h.TCP(segment) })
}

// Data sends so many TCP segments with data. Each acknowledges all that the other side has sent.
// Each has PSH, as a short write does, and so GRO does not merge them.
func (g *Group) Data(from Side, flags TCPFlags, segments int) Step {
	first := g.next[from]
	g.next[from] += uint32(segments * dataSize)
	return g.send(from, segments, func(h Headers, n int) Frame {
		return h.TCP(Segment{Flags: flags | PSH, Seq: first + uint32(n*dataSize), Ack: g.next[from.Other()], Data: dataSize})
	})
}

// Exchanges sends so many requests of one segment, each followed by its response.
func (g *Group) Exchanges(flags TCPFlags, count int) (sc Script) {
	for range count {
		sc = append(sc, g.Data(Client, flags, 1), g.Data(Server, flags, 1))
	}
	return sc
}

// Open sends the handshake, and then so many exchanges.
func (g *Group) Open(exchanges int) Script {
	g.next = [2]uint32{Client: 1_000_000, Server: 2_000_000}
	handshake := Script{g.control(Client, SYN), g.control(Server, SYN|ACK), g.control(Client, ACK)}
	return append(handshake, g.Exchanges(ACK, exchanges)...)
}

// Whole sends connections of an even number of frames, from the handshake to the close.
func (g *Group) Whole(frames int) Script {
	const withoutData = 6
	return append(g.Open((frames-withoutData)/2), g.control(Client, FIN|ACK), g.control(Server, FIN|ACK), g.control(Client, ACK))
}
