package replay

import (
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/test/lab"
)

// A probe is a frame to send, with all that became of it.
type probe struct {
	conn      *connection
	direction direction
	what      string
	label     label
	from      *end
	bytes     []byte
	offloads  bool
	// advance is how much of the sequence space the frame takes if it arrives.
	advance uint32
	// repeated is set if the frame was sent as often as the cache needed to learn it.
	repeated  bool
	delivered bool
	sightings []sighting
}

// A sighting is a frame as an end captured it, perhaps in a tunnel.
type sighting struct {
	at    *end
	bytes string
}

func (p *probe) String() string { return fmt.Sprintf("%v, %v (%s)", p.conn, p.direction, p.what) }

func (p *probe) route() string {
	var names []string
	for _, s := range p.sightings {
		names = append(names, s.at.name)
	}
	slices.Sort(names)
	return "seen at [" + strings.Join(slices.Compact(names), "; ") + "]"
}

func (p *probe) wasSeenAt(e *end) bool {
	return slices.ContainsFunc(p.sightings, func(s sighting) bool { return s.at == e })
}

// newProbe makes a connection's next frame.
func newProbe(c *connection, d direction, sh shape, l label) *probe {
	own := c.sides[d]
	packet := lab.Packet{
		SrcMAC: own.end.mac, DstMAC: own.nextHop, Src: own.local, Dst: own.remote, TOS: c.tos, ID: l.number,
		TCP: c.tcp, Flags: lab.ACK, Seq: own.next, Ack: c.sides[1-d].next, Payload: make([]byte, 24),
	}
	if sh.packet != nil {
		sh.packet(&packet)
	}
	p := &probe{conn: c, direction: d, what: sh.name, label: l, from: own.end, offloads: sh.offloads, advance: uint32(len(packet.Payload))}
	if packet.Flags&(lab.SYN|lab.FIN) != 0 {
		p.advance++
	}
	if sh.repeatsData {
		packet.Seq -= p.advance
		p.advance = 0
	}
	f, _ := parse(packet.Frame())
	f.setLabel(l)
	f.setChecksum()
	p.bytes = f.bytes[:f.end]
	if sh.frame != nil {
		f.bytes = p.bytes
		p.bytes = sh.frame(f)
	}
	return p
}

// probe makes a frame that will be compared.
func (k *take) probe(c *connection, d direction, sh shape) *probe {
	if len(k.sent) > 0xffff {
		k.t.Fatalf("%s has too many frames for their labels", k.name)
	}
	own := *c
	if own.sides[d].end == nil {
		// The frame keeps its number, so that the two takes stay in step.
		own.sides[d] = own.sides[1-d]
	}
	p := newProbe(&own, d, sh, label{k.index, uint16(len(k.sent))})
	p.conn, p.what = c, k.phase+": "+p.what
	if c.sides[d].end == nil {
		p.from = nil
	}
	k.sent = append(k.sent, p)
	return p
}

func (k *take) probes(conns []*connection, d direction, sh shape) (probes []*probe) {
	for _, c := range conns {
		probes = append(probes, k.probe(c, d, sh))
	}
	return probes
}

// uncompared makes a frame for each direction of each connection, whose fate does not matter.
func uncompared(conns []*connection, sh shape) (probes []*probe) {
	for _, c := range conns {
		if c.isOpen() {
			probes = append(probes, newProbe(c, request, repeated(sh), label{}), newProbe(c, reply, repeated(sh), label{}))
		}
	}
	return probes
}

func (p *probe) send() {
	switch {
	case p.from == nil:
	case p.offloads:
		p.from.offloads.Send(p.bytes)
	default:
		p.from.wire.Send(p.bytes)
	}
}

// deliver lets the other side of the connection receive the frame.
func (p *probe) deliver(at *end, f frame) {
	if p.delivered {
		return
	}
	p.delivered = true
	receiver := &p.conn.sides[1-p.direction]
	if receiver.end == nil {
		receiver.end, receiver.nextHop = at, f.sourceMAC()
		receiver.local, receiver.remote = f.destined, f.source
	}
	// After a change of NAT a frame may come with other addresses, and no real host would acknowledge it.
	if f.source == receiver.remote && f.destined == receiver.local {
		p.conn.sides[p.direction].next += p.advance
	}
}
