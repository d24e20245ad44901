package dataplane

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/test/lab"
)

// A session carries out a plan on a rig.
type session struct {
	*rig
	plan plan
	// spare is a host with an empty eBPF program, to compare the agent's programs with.
	// It is made on first use.
	spare *lab.Host
}

func carryOut(t lab.T, p plan, log io.Writer) result.Rig {
	if p.CPU == anyCPU {
		var err error
		p.CPU, err = traffic.LastCPU()
		launch.Must(t, err)
	}
	s := &session{rig: &rig{t: t}, plan: p}
	s.pinned(func(*traffic.Core) {}) // Fail now, before the long set-up, if the CPU cannot be used.

	progress := report.NewProgress(log, 1+len(p.Sizes)*(1+len(p.Measures)*len(p.Families)))
	progress.Step("start OVN, OVS, a leaf router and a node for each arm")
	s.rig = newRig(t, p)
	out := result.Rig{
		Guest: p.Guest, WholePath: s.wholePath, Machine: report.ThisMachine(), Agent: s.agentVersion(),
		RPFilter: p.RPFilter, Rounds: p.Rounds, Slice: p.Slice,
	}
	for _, size := range p.Sizes {
		progress.Step("%s exposed: the agents write their state", report.Count(size))
		s.expose(size)
		for _, family := range p.Families {
			for _, m := range p.Measures {
				progress.Step("%s exposed: %s, %s", report.Count(size), family.Label(), m)
				s.measure(&out, m, result.Case{Addresses: size, Family: family})
			}
		}
		s.each((*lane).checkFlows)
	}
	return out
}

func (s *session) agentVersion() string {
	return strings.TrimPrefix(s.lab.Local().Run("ovn-bgp-agent", "version"), "ovn-bgp-agent ")
}

func (s *session) measure(out *result.Rig, m measure, c result.Case) {
	switch m {
	case measurePackets:
		for _, c.Direction = range s.plan.Directions {
			out.Packets = append(out.Packets, s.packets(c))
		}
	case measureTCP:
		for _, c.Direction = range s.plan.Directions {
			out.TCP = append(out.TCP, s.throughput(c))
		}
	case measureLatency:
		out.Latency = append(out.Latency, s.latency(c))
	case measureHook:
		out.Hook = append(out.Hook, s.hook(c))
	}
}

// A contender is one of the things that a comparison measures in turns, such as an arm.
type contender struct {
	name string
	// warm refills the CPU's caches after the other contenders' turns. turn then measures.
	warm func(time.Duration) error
	turn func(*traffic.Core, time.Duration) error
}

// interleave gives each contender one turn in every round. The order changes,
// so that none always follows the same one.
func (s *session) interleave(contenders []contender) {
	random := rand.New(rand.NewPCG(1, 1))
	s.pinned(func(core *traffic.Core) {
		for range s.plan.Rounds {
			for _, i := range random.Perm(len(contenders)) {
				c := contenders[i]
				err := c.warm(s.plan.Slice / 4)
				if err == nil {
					err = c.turn(core, s.plan.Slice)
				}
				if err != nil {
					launch.Must(s.t, fmt.Errorf("%s: %w", c.name, err))
				}
			}
		}
	})
}

// pinned runs fn on a thread of its own, on the plan's CPU.
func (s *session) pinned(fn func(*traffic.Core)) {
	clock := traffic.TaskClock
	if lab.InGuest() {
		// A perf event makes the kernel patch its scheduler's code, which can
		// crash it under emulation. In Debian's kernels, the thread's
		// own clock includes softirqs too.
		clock = traffic.ThreadClock
	}
	lab.Parallel(func() {
		core, err := traffic.Pin(s.plan.CPU, clock)
		launch.Must(s.t, err)
		defer core.Close()
		fn(core)
	})
}

// rounded drops the digits that would only make the JSON long.
func rounded(v float64) float64 { return math.Round(v*1e4) / 1e4 }
