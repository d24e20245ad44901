package lab

import (
	"encoding/binary"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// streamLimit ends a stream that nobody stops.
const streamLimit = 60_000

// A Stream is a steady flow of numbered UDP packets to an echo port and back.
// It shows whether an action loses packets in either direction.
type Stream struct {
	host *Host
	to   netip.AddrPort
	conn *net.UDPConn

	sent     atomic.Int32
	answered [streamLimit]atomic.Bool
	halt     func()
	halted   chan struct{}
}

// Stream starts to send 200 packets a second, or fewer in the guest. It
// returns once a few are under way. The path should already work; see
// [Host.WaitPing].
func (h *Host) Stream(addr netip.Addr) *Stream {
	h.t.Helper()
	return h.stream(addr, Scale(5*time.Millisecond), 1)
}

// StreamEvery is [Host.Stream] for measuring an outage. It makes up for the packets
// that a busy machine keeps it from sending in time.
func (h *Host) StreamEvery(addr netip.Addr, interval time.Duration) *Stream {
	h.t.Helper()
	return h.stream(addr, interval, streamLimit)
}

// stream sends at most burst packets at once.
func (h *Host) stream(addr netip.Addr, interval time.Duration, burst int) *Stream {
	h.t.Helper()
	s := &Stream{host: h, to: netip.AddrPortFrom(addr, EchoPort), halted: make(chan struct{})}
	network := "udp6"
	if addr.Is4() {
		network = "udp4"
	}
	h.must(h.try(func() (err error) {
		s.conn, err = net.ListenUDP(network, nil)
		return err
	}))
	stop := make(chan struct{})
	s.halt = sync.OnceFunc(func() {
		close(stop)
		<-s.halted
	})
	h.t.Cleanup(func() {
		s.halt()
		s.conn.Close()
	})
	go s.send(stop, interval, burst)
	go s.receive()
	s.sendMore()
	return s
}

func (s *Stream) send(stop <-chan struct{}, interval time.Duration, burst int) {
	defer close(s.halted)
	start, tick := time.Now(), time.NewTicker(interval)
	defer tick.Stop()
	packet := make([]byte, 64)
	for seq := 0; seq < streamLimit; {
		for due := min(seq+burst, 1+int(time.Since(start)/interval), streamLimit); seq < due; seq++ {
			binary.BigEndian.PutUint32(packet, uint32(seq))
			_, _ = s.conn.WriteToUDPAddrPort(packet, s.to) // A packet that cannot be sent is lost.
			s.sent.Add(1)
		}
		select {
		case <-stop:
			return
		case <-tick.C:
		}
	}
}

// Steadies reports whether so many packets in a row, all sent from now on, come back in time.
func (s *Stream) Steadies(packets int, within time.Duration) bool {
	const underWay, pause = 100, 50 * time.Millisecond
	seq, run := int(s.sent.Load()), 0
	for deadline := time.Now().Add(within); run < packets && time.Now().Before(deadline); time.Sleep(pause) {
		for ; seq < int(s.sent.Load())-underWay; seq++ {
			if run++; !s.answered[seq].Load() {
				run = 0
			}
		}
	}
	return run >= packets
}

func (s *Stream) receive() {
	packet := make([]byte, 64)
	for {
		if _, err := s.conn.Read(packet); err != nil {
			return
		}
		if seq := binary.BigEndian.Uint32(packet); seq < streamLimit {
			s.answered[seq].Store(true)
		}
	}
}

// sendMore lets some packets go, so that the stream extends beyond an action
// on both sides.
func (s *Stream) sendMore() {
	s.host.t.Helper()
	goal := s.sent.Load() + 20
	if goal > streamLimit {
		s.host.t.Fatalf("the stream to %v ran out before it was stopped", s.to.Addr())
	}
	s.host.lab.Until("the stream to advance", func() bool { return s.sent.Load() >= goal })
}

// Stop ends the stream. It returns how many packets were sent, and the
// numbers of those that did not come back.
func (s *Stream) Stop() (sent int, lost []int) {
	s.host.t.Helper()
	s.sendMore()
	s.halt()
	sent = int(s.sent.Load())
	// Only time can tell a lost packet from a late one.
	for deadline := time.Now().Add(Scale(2 * time.Second)); ; time.Sleep(Scale(5 * time.Millisecond)) {
		lost = nil
		for seq := range sent {
			if !s.answered[seq].Load() {
				lost = append(lost, seq)
			}
		}
		if len(lost) == 0 || time.Now().After(deadline) {
			return sent, lost
		}
	}
}

// ExpectNoLoss ends the stream, and fails the test if a packet was lost.
func (s *Stream) ExpectNoLoss() {
	s.host.t.Helper()
	if sent, lost := s.Stop(); len(lost) > 0 {
		s.host.t.Errorf("%s to %v: lost %d of %d packets, between numbers %d and %d",
			s.host.Name, s.to.Addr(), len(lost), sent, lost[0], lost[len(lost)-1])
	}
}
