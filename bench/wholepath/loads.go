package wholepath

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/bench/stats"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/test/lab"
)

const (
	warmUp = 30 * time.Millisecond
	// turn is how long one measurement lasts. An entry of the flow cache lives as long, so
	// the measurement includes the cost of renewing it.
	turn = 100 * time.Millisecond
)

const fewFlows = 8

// A load is a kind of traffic. suits reports whether an arm is measured with it, and
// measure sends it to one target.
type load struct {
	name    string
	suits   func(arm) bool
	measure func(s *site, to *target, note noter)
}

// A noter records a figure under a title.
type noter func(title string, cost float64)

var loads = []load{
	{"packets", func(arm) bool { return true }, (*site).packets},
	{"tcp", func(a arm) bool { return !a.isFloor }, (*site).tcp},
	{"flows", func(a arm) bool { return a.manyFlows }, (*site).manyFlows},
}

func carryOut(t lab.T, p plan) results {
	s, r := newSite(t, p.Sets), results{Timed: p.Timed, Maps: map[string]uint64{}}
	for _, a := range arms {
		if !slices.Contains(p.Arms, a.name) {
			continue
		}
		undo, targets := a.setUp(s), s.targets
		if a.isFloor {
			targets = targets[:1]
		}
		for _, l := range loads {
			if !slices.Contains(p.Loads, l.name) || !l.suits(a) {
				continue
			}
			for _, to := range targets {
				l.measure(s, to, func(title string, cost float64) {
					fmt.Fprintf(os.Stderr, "%s; %s; %s: %.0f\n", a.title, to.scene, title, cost)
					r.Figures = append(r.Figures, figure{Arm: a.name, Scene: to.scene, Load: title, Cost: cost})
				})
			}
		}
		r.Maps[a.name] = s.mapBytes()
		undo()
	}
	return r
}

// mapBytes returns the memory that all BPF maps in the guest take.
func (s *site) mapBytes() (bytes uint64) {
	for id, err := ebpf.MapGetNextID(0); err == nil; id, err = ebpf.MapGetNextID(id) {
		m, err := ebpf.NewMapFromID(id)
		launch.Must(s.t, err)
		info, err := m.Info()
		launch.Must(s.t, errors.Join(err, m.Close()))
		size, _ := info.Memlock()
		bytes += size
	}
	return bytes
}

// cost runs work twice on the leaf, first to warm up. It returns the CPU time of the second
// run, divided by the units of work, such as frames, that were done in it.
func (s *site) cost(work func(time.Duration) (units float64, err error)) (cost float64) {
	s.Leaf.Do(func() {
		core, err := traffic.Pin(0, traffic.ThreadClock)
		launch.Must(s.t, err)
		defer core.Close()
		_, warmErr := work(warmUp)
		before, beforeErr := core.Busy()
		units, err := work(turn)
		after, afterErr := core.Busy()
		launch.Must(s.t, errors.Join(warmErr, beforeErr, err, afterErr))
		cost = float64(after-before) / units
	})
	return cost
}

func family(addr netip.Addr) string {
	if addr.Is4() {
		return "IPv4"
	}
	return "IPv6"
}

// medians repeats a measurement with several sets of flows, since OVS's mask cache
// treats each differently, and notes the median of each figure.
func medians(sets int, note noter, measure func(set int, note noter)) {
	var titles []string
	samples := map[string][]float64{}
	for set := range sets {
		measure(set, func(title string, cost float64) {
			samples[title] = append(samples[title], cost)
			if set == 0 {
				titles = append(titles, title)
			}
		})
	}
	for _, title := range titles {
		note(title, stats.Quantile(samples[title], 0.5))
	}
}

func (s *site) packets(to *target, note noter) {
	medians(s.sets, note, func(set int, note noter) {
		for i, addr := range to.outside {
			out, in := s.flood(to, i, set*fewFlows, fewFlows)
			note(family(addr)+" out", out)
			note(family(addr)+" in", in)
		}
	})
}

// manyFlows sends one frame of each flow in turn. With 100,000 flows the flow cache always
// misses, and the measurement takes too long to be repeated.
func (s *site) manyFlows(to *target, note noter) {
	for _, run := range []struct{ flows, sets int }{{10_000, s.sets}, {100_000, 1}} {
		medians(run.sets, note, func(_ int, note noter) {
			out, in := s.flood(to, 0, 0, run.flows)
			note(report.Count(run.flows)+" flows", (out+in)/2)
		})
	}
	s.node.Run("conntrack", "-F")
}

// flood returns the cost of a delivered frame in each direction, over established
// flows to one of the target's addresses. address is 0 for IPv4 and 1 for IPv6. The flows
// are numbered from first.
func (s *site) flood(to *target, address, first, flows int) (out, in float64) {
	peer := netip.MustParseAddr([]string{lab.ClientIPv4, lab.ClientIPv6}[address])
	var outFrames, inFrames []traffic.Frame
	for i := first; i < first+flows; i++ {
		far, port := netip.AddrPortFrom(peer, uint16(10000+i%50000)), uint16(5000+i/50000)
		outFrames = append(outFrames, traffic.NewFlowFrame(to.end.mac, to.end.hop, netip.AddrPortFrom(to.vm.Addrs()[address], port), far))
		inFrames = append(inFrames, traffic.NewFlowFrame(s.leaf.mac, s.leaf.hop, far, netip.AddrPortFrom(to.outside[address], port)))
	}
	outbound, inbound := s.newStream(to.end, s.leaf, outFrames), s.newStream(s.leaf, to.end, inFrames)
	defer outbound.Close()
	defer inbound.Close()
	s.purge()
	// Frames are late or lost while ovs-vswitchd sets up the datapath's flows.
	for _, st := range []stream{inbound, outbound, inbound} {
		s.Eventually("every flow to pass", func() error {
			_, err := st.run(0) // One batch, so that no backlog builds up.
			if err == nil {
				_, err = st.deliver(st.SendAll)
			}
			return err
		})
	}
	return s.cost(outbound.run), s.cost(inbound.run)
}

// purge removes all flows from OVS's datapath. It first lets ovs-vswitchd go idle, because
// that daemon aborts if a flow is purged while it is being set up.
func (s *site) purge() {
	time.Sleep(200 * time.Millisecond)
	s.node.Run("ovs-appctl", "revalidator/purge")
}

// A stream sends frames from one end to the other, and counts those that arrive.
type stream struct {
	*traffic.Generator
	delivered func() (int, error)
}

func (s *site) newStream(from, to end, frames []traffic.Frame) stream {
	st := stream{delivered: to.sink.Delivered}
	from.host.Do(func() {
		var err error
		st.Generator, err = traffic.NewGenerator(from.device, frames)
		launch.Must(s.t, err)
	})
	return st
}

// deliver calls send, and returns the number of frames that have arrived by the time that
// it returns. It fails if more than one frame in a thousand is missing.
func (st stream) deliver(send func() (int, error)) (float64, error) {
	before, beforeErr := st.delivered()
	sent, err := send()
	after, afterErr := st.delivered()
	err = errors.Join(beforeErr, err, afterErr)
	if err == nil && after-before < sent-sent/1000 {
		err = fmt.Errorf("%d of %d frames arrived", after-before, sent)
	}
	return float64(after - before), err
}

func (st stream) run(d time.Duration) (float64, error) {
	return st.deliver(func() (int, error) { return st.SendFor(d) })
}

// tcp measures long and short connections. The figures include the work of TCP at both ends.
func (s *site) tcp(to *target, note noter) {
	for _, addr := range to.outside {
		var listener *net.TCPListener
		to.vm.Do(func() {
			var err error
			listener, err = net.ListenTCP("tcp"+family(addr)[3:], &net.TCPAddr{})
			launch.Must(s.t, err)
		})
		at := netip.AddrPortFrom(addr, listener.Addr().(*net.TCPAddr).AddrPort().Port())
		s.purge()
		medians(s.sets, note, func(_ int, note noter) { s.longConnection(listener, at, note) })
		if addr.Is4() {
			note("A short connection", s.shortConnections(listener, at))
		}
		listener.Close()
	}
}

func (s *site) longConnection(listener *net.TCPListener, at netip.AddrPort, note noter) {
	take := func(conn net.Conn, err error) traffic.Socket {
		launch.Must(s.t, err)
		socket, err := traffic.Take(conn.(*net.TCPConn), lab.Scale(10*time.Second))
		launch.Must(s.t, err)
		return socket
	}
	var pair traffic.Pair
	s.Leaf.Do(func() { pair.To = take(net.DialTimeout("tcp", at.String(), lab.Scale(10*time.Second))) })
	pair.From = take(listener.Accept())
	defer pair.Close()
	conns := traffic.NewConnections([]traffic.Pair{pair})
	note(family(at.Addr())+" bulk TCP out, 64 KiB", s.cost(func(d time.Duration) (float64, error) {
		bytes, err := conns.Stream(d)
		return float64(bytes) / (64 << 10), err
	}))
	note(family(at.Addr())+" request and response", s.cost(func(d time.Duration) (float64, error) {
		trips, err := conns.Exchange(d)
		return float64(len(trips)), err
	}))
}

func (s *site) shortConnections(listener *net.TCPListener, at netip.AddrPort) float64 {
	file, err := listener.File()
	launch.Must(s.t, err)
	defer file.Close()
	socket := traffic.Socket(file.Fd())
	launch.Must(s.t, unix.SetNonblock(int(socket), false))
	return s.cost(func(d time.Duration) (calls float64, err error) {
		for start := time.Now(); err == nil && time.Since(start) < d; calls++ {
			err = traffic.Call(socket, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())})
		}
		return calls, err
	})
}
