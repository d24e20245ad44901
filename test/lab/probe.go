package lab

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// ProbePort is where a [Sink] listens.
const ProbePort = 9

// A Sink notes the probes that reach some hosts. Unlike a ping, a probe shows that a
// packet has arrived even if no answer can.
type Sink struct {
	lab     *Lab
	mu      sync.Mutex
	arrived []string
}

// Sink listens on the hosts until the test ends.
func (l *Lab) Sink(hosts ...*Host) *Sink {
	l.t.Helper()
	s := &Sink{lab: l}
	for _, h := range hosts {
		for _, network := range []string{"udp4", "udp6"} {
			h.Do(func() {
				conn, err := net.ListenUDP(network, &net.UDPAddr{Port: ProbePort})
				h.must(err)
				h.t.Cleanup(func() { conn.Close() })
				go s.receive(h, conn)
			})
		}
	}
	return s
}

func (s *Sink) receive(h *Host, conn *net.UDPConn) {
	for buf := make([]byte, 1<<16); ; {
		n, err := conn.Read(buf)
		if err != nil {
			return
		}
		s.mu.Lock()
		s.arrived = append(s.arrived, strings.TrimSpace(string(buf[:n]))+" at "+h.Name)
		s.mu.Unlock()
	}
}

// Take returns what has arrived since the last call, sorted and each once, in the form
// of [Arrival].
func (s *Sink) Take() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	arrived := s.arrived
	s.arrived = nil
	slices.Sort(arrived)
	return slices.Compact(arrived)
}

// ExpectOnly waits for the probe that was sent last. No other may have arrived by then.
func (s *Sink) ExpectOnly(last string) {
	s.lab.t.Helper()
	var arrived []string
	s.lab.Until("the probe "+last, func() bool {
		arrived = append(arrived, s.Take()...)
		return slices.Contains(arrived, last)
	})
	if len(arrived) > 1 {
		s.lab.t.Errorf("these probes arrived: %q; want only %q", arrived, last)
	}
}

// Arrival is how a [Sink] lists a probe.
func Arrival(from *Host, to netip.Addr, at *Host) string {
	return fmt.Sprintf("from %s to %v at %s", from.Name, to, at.Name)
}

// Probe sends a datagram to the [ProbePort] of each address.
func (h *Host) Probe(addrs ...netip.Addr) {
	h.t.Helper()
	for _, addr := range addrs {
		h.must(h.try(func() error {
			conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, ProbePort)))
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = fmt.Fprintf(conn, "from %s to %v", h.Name, addr)
			return err
		}))
	}
}
