package flowcache

import (
	"encoding/binary"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// This file runs the review of connections; see bpf/flowcache/review.h.

// reviewParts is the number of calls in which [Programs.Review] covers all connections.
const reviewParts = 10

// review holds what is kept between two calls of [Programs.Review].
type review struct {
	part        uint32
	batch       [256]bpfCorrection // As many as MAX_CORRECTIONS.
	corrections []Correction
}

// Review returns the corrections that conntrack needs soon, and those for a tenth of all
// connections. Call it every 100 ms. Once the programs are detached, call it with final for the
// corrections of all connections. The next call overwrites the result.
func (p *Programs) Review(timeouts Timeouts, final bool) ([]Correction, error) {
	r := &p.review
	shadows := p.objects.Maps[bpfMapShadows].MaxEntries()
	request := bpfReview{
		Next:           shadows * r.part / reviewParts,
		End:            shadows * (r.part + 1) / reviewParts,
		Established:    seconds(timeouts.TCPEstablished),
		Unacknowledged: seconds(timeouts.TCPUnacknowledged),
		Udp:            seconds(timeouts.UDP),
		UdpStream:      seconds(timeouts.UDPStream),
		Closing: [...]uint32{
			seconds(timeouts.TCPFinWait), seconds(timeouts.TCPCloseWait), seconds(timeouts.TCPLastAck),
			seconds(timeouts.TCPTimeWait), seconds(timeouts.TCPClose),
		},
	}
	r.part = (r.part + 1) % reviewParts
	if final {
		request.Next = 0
		request.End = shadows
		request.Final = 1
	}

	r.corrections = r.corrections[:0]
	for {
		_, err := p.run(bpfProgOvnBgpReview, &request)
		if err != nil || request.Found == 0 {
			return r.corrections, err
		}
		if err := p.objects.Variables[bpfVarCorrections].Get(&r.batch); err != nil {
			return r.corrections, err
		}
		for _, found := range r.batch[:request.Found] {
			r.corrections = append(r.corrections, found.decode())
		}
		if int(request.Found) < len(r.batch) {
			return r.corrections, nil
		}
	}
}

func seconds(d time.Duration) uint32 { return uint32(d / time.Second) }

func (c *bpfCorrection) decode() Correction {
	end := func(address [16]byte, port [2]byte) netip.AddrPort {
		addr := netip.AddrFrom16(address)
		if c.Tuple.Family == unix.AF_INET {
			addr = netip.AddrFrom4([4]byte(address[:]))
		}
		return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port[:]))
	}
	return Correction{
		Zone:                c.Zone,
		Protocol:            c.Tuple.Protocol,
		Src:                 end(c.Tuple.Src, c.Tuple.SrcPort),
		Dst:                 end(c.Tuple.Dst, c.Tuple.DstPort),
		Timeout:             time.Duration(c.Seconds) * time.Second,
		Loosen:              c.Loosen,
		ClearUnacknowledged: c.ClearUnacknowledged,
		ClearMaxAck:         c.ClearMaxAck,
		Close:               c.Close,
	}
}
