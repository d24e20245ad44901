package dataplane

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/test/lab"
)

// hook measures the run time of the agent's eBPF programs alone, with the kernel's BPF
// statistics. The statistics slow every program down, so they are on only during this call.
func (s *session) hook(c result.Case) result.Cell[result.Probe, result.RunTime] {
	cell := result.Cell[result.Probe, result.RunTime]{Case: c, Series: map[result.Probe]*result.RunTime{}}
	l := s.lane(result.EBPF)
	own := map[result.Family]*net.UDPAddr{
		result.IPv4: {IP: l.node.IPv4.AsSlice(), Port: traffic.DiscardPort},
		result.IPv6: {IP: l.node.IPv6.AsSlice(), Port: traffic.DiscardPort},
	}[c.Family]
	// Without a listener, the node would answer with ICMP errors.
	var listener net.Conn
	l.node.Do(func() {
		var err error
		listener, err = net.ListenUDP("udp", own)
		launch.Must(s.t, err)
	})
	defer listener.Close()

	toEmpty := s.spareGenerator(c.Family)
	var contenders []contender
	for _, p := range []struct {
		probe     result.Probe
		generator *traffic.Generator
		host      *lab.Host
		device    string
	}{
		{result.Empty, toEmpty, s.spare, spareIn},
		{result.HostsOwn, l.generator(result.Inbound, c.Family, own.AddrPort().Addr()), l.node.Host, lab.Uplink},
		{result.NotExposed, l.generator(result.Outbound, c.Family, neverExposed(l.subnets[c.Family])), l.node.Host, bridge},
		{result.ForwardedOut, l.flood(result.Outbound, c.Family).Generator, l.node.Host, bridge},
		{result.ForwardedIn, l.flood(result.Inbound, c.Family).Generator, l.node.Host, lab.Uplink},
	} {
		defer p.generator.Close()
		var program *ebpf.Program
		p.host.Do(func() {
			var err error
			program, err = filter.Attached(p.device)
			launch.Must(s.t, err)
		})
		defer program.Close()
		series := new(result.RunTime)
		cell.Series[p.probe] = series
		contenders = append(contenders, contender{
			name: string(p.probe),
			warm: warmUp(p.generator),
			turn: func(_ *traffic.Core, d time.Duration) error { return timeProgram(series, program, p.generator, d) },
		})
	}

	statistics, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	if err != nil {
		s.t.Fatalf("turn on the kernel's BPF statistics: %v", err)
	}
	defer statistics.Close()
	s.interleave(contenders)
	return cell
}

// The two ends of the spare host's veth.
const spareOut, spareIn = "out", "in"

// spareGenerator returns a generator whose frames meet an empty program on the spare
// host. The kernel then drops them.
func (s *session) spareGenerator(family result.Family) (g *traffic.Generator) {
	if s.spare == nil {
		s.spare = s.lab.Host("spare")
		lab.Link(s.spare, spareOut, s.spare, spareIn)
		s.spare.Do(func() { launch.Must(s.t, filter.Empty(spareIn)) })
	}
	frame := traffic.NewFrame(s.spare.MAC(spareOut), foreignMAC, outside[family], outside[family].Next())
	s.spare.Do(func() {
		var err error
		g, err = traffic.NewGenerator(spareOut, []traffic.Frame{frame})
		launch.Must(s.t, err)
	})
	return g
}

func timeProgram(series *result.RunTime, program *ebpf.Program, g *traffic.Generator, d time.Duration) error {
	before, beforeErr := program.Stats()
	sent, sendErr := g.SendFor(d)
	after, afterErr := program.Stats()
	if err := errors.Join(beforeErr, sendErr, afterErr); err != nil {
		return err
	}
	runs := after.RunCount - before.RunCount
	if runs == 0 {
		return fmt.Errorf("the program saw none of %d frames", sent)
	}
	series.Mean = append(series.Mean, rounded(float64(after.Runtime-before.Runtime)/float64(runs)))
	return nil
}
