package dataplane

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/traffic"
)

// packets measures small frames, spread evenly over all exposed addresses.
func (s *session) packets(c result.Case) result.Cell[result.Arm, result.Packets] {
	cell := result.Cell[result.Arm, result.Packets]{Case: c, Series: map[result.Arm]*result.Packets{}}
	var contenders []contender
	for _, l := range s.lanes {
		f := l.flood(c.Direction, c.Family)
		defer f.Close()
		series := new(result.Packets)
		cell.Series[l.arm] = series
		contenders = append(contenders, contender{
			name: string(l.arm),
			warm: warmUp(f.Generator),
			turn: func(core *traffic.Core, d time.Duration) error { return f.measure(series, core, d) },
		})
	}
	s.each(func(l *lane) { l.before = l.counters() })
	s.interleave(contenders)
	s.each(func(l *lane) {
		launch.Must(s.t, l.counters().since(l.before).check(l.arm, cell.Series[l.arm].Delivered))
	})
	return cell
}

func warmUp(g *traffic.Generator) func(time.Duration) error {
	return func(d time.Duration) error {
		_, err := g.SendFor(d)
		return err
	}
}

func (l *lane) delivered(direction result.Direction) int {
	n, err := l.ends[direction].sink.Delivered()
	launch.Must(l.t, err)
	return n
}

// generator sends frames between the outside and each of the addresses.
func (l *lane) generator(direction result.Direction, family result.Family, addrs ...netip.Addr) (g *traffic.Generator) {
	e := l.ends[direction]
	frames := make([]traffic.Frame, len(addrs))
	for i, addr := range addrs {
		src, dst := addr, outside[family]
		if direction == result.Inbound {
			src, dst = dst, src
		}
		frames[i] = traffic.NewFrame(e.srcMAC, e.dstMAC, src, dst)
	}
	e.host.Do(func() {
		var err error
		g, err = traffic.NewGenerator(e.device, frames)
		launch.Must(l.t, err)
	})
	return g
}

// A flood is a generator together with the sink that its frames should reach.
type flood struct {
	*traffic.Generator
	sink *filter.Sink
}

// flood returns a flood to all exposed addresses, once every frame that it sends arrives.
// By then neighbours are
// resolved, and OVS has the datapath flows of every address.
func (l *lane) flood(direction result.Direction, family result.Family) flood {
	f := flood{l.generator(direction, family, l.exposed[family]...), l.ends[direction].sink}
	send := func() (int, error) { return f.SendFor(0) }
	if l.wholePath {
		send = f.SendAll
	}
	l.lab.Eventually(fmt.Sprintf("%s to deliver every %s frame %s", l.arm, family.Label(), direction), func() error {
		// Check twice, because late frames of an earlier attempt could make one count match.
		for range 2 {
			before := l.delivered(direction)
			sent, err := send()
			launch.Must(l.t, err)
			if got := l.delivered(direction) - before; got != sent {
				return fmt.Errorf("%d of %d arrived", got, sent)
			}
		}
		return nil
	})
	return f
}

// measure adds one round. It divides by the frames that arrived, so a path
// cannot gain by dropping them.
func (f flood) measure(series *result.Packets, core *traffic.Core, d time.Duration) error {
	countBefore, countErr := f.sink.Delivered()
	busyBefore, busyErr := core.Busy()
	if err := errors.Join(countErr, busyErr); err != nil {
		return err
	}
	start := time.Now()
	sent, sendErr := f.SendFor(d)
	elapsed := time.Since(start)
	busy, busyErr := core.Busy()
	count, countErr := f.sink.Delivered()
	if err := errors.Join(sendErr, busyErr, countErr); err != nil {
		return err
	}

	delivered := min(count-countBefore, sent) // A late frame of the warm-up does not count.
	if delivered == 0 {
		return fmt.Errorf("none of %d frames arrived", sent)
	}
	series.CPU = append(series.CPU, rounded(float64(busy-busyBefore)/float64(delivered)))
	series.PerSecond = append(series.PerSecond, rounded(float64(delivered)/elapsed.Seconds()))
	series.Sent += sent
	series.Delivered += delivered
	return nil
}
