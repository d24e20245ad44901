package wholepath

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/test/lab"
)

func carryOut(t lab.T, p plan) results {
	chosen := slices.DeleteFunc(slices.Clone(arms), func(a arm) bool { return len(p.loadsOf(a)) == 0 })
	steps := 1
	for _, a := range chosen {
		steps += 1 + len(p.loadsOf(a))
	}
	progress := report.NewProgress(os.Stderr, steps)
	progress.Step("Building the node")
	s := newSite(t, p)
	s.results = results{Timed: p.Timed, Virtio: p.Virtio, Lifetime: flowcache.Lifetime, Maps: map[string]uint64{}}
	for _, a := range chosen {
		progress.Step("%s: setting up", a.title)
		undo := s.setUp(a)
		// Every arm begins with an empty conntrack.
		s.node.Do(func() { launch.Must(t, netlink.ConntrackTableFlush(netlink.ConntrackTable)) })
		if a.mode != "" {
			s.results.Maps[a.name] = s.mapBytes()
		}
		trials := s.newTrials()
		for _, l := range p.loadsOf(a) {
			progress.Step("%s: %s", a.title, l.name)
			l.run(s, trials)
		}
		undo()
	}
	return s.results
}

// loadsOf returns the loads with which the plan has an arm measured.
func (p plan) loadsOf(a arm) []load {
	return slices.DeleteFunc(slices.Clone(loads), func(l load) bool {
		return !slices.Contains(p.Arms, a.name) || !slices.Contains(p.Loads, l.name) || !slices.Contains(l.arms, a.name)
	})
}

func (s *site) newTrials() (trials []*trial) {
	for _, p := range paths {
		if slices.Contains(s.plan.Paths, p.name) {
			trials = append(trials, &trial{site: s, path: p, route: p.route(s)})
		}
	}
	return trials
}

// run measures the trial's path, with no other path's flows in the datapath. A failure is
// recorded, and does not keep the other paths from being measured.
func (t *trial) run(measure func(*trial) error) {
	if t.arm.name == floor {
		defer t.redirect(t.route)()
	} else {
		launch.Must(t.t, t.datapath.purge())
	}
	if err := measure(t); err != nil {
		problem := fmt.Sprintf("%s; %s: %v", t.arm.title, t.path.title, err)
		fmt.Fprintln(os.Stderr, "       FAILED:", problem)
		t.results.Problems = append(t.results.Problems, problem)
	}
}

// note records a figure. If it is the mean of two directions, those are shown beside it, the client's first.
func (t *trial) note(q quantity, s sample, directions ...sample) {
	t.results.Figures = append(t.results.Figures, figure{Arm: t.arm.name, Path: t.path.name, Quantity: q, sample: s, Directions: directions})
	line := fmt.Sprintf("       %-9s%-21s%9.0f", t.path.name, q, s.Cost)
	if s.Lookups > 0 {
		line += fmt.Sprintf(", with %.2f look-ups in OVS", s.Lookups)
	}
	if len(directions) > 0 {
		line += fmt.Sprintf(" (from the client %.0f, from the server %.0f)", directions[client].Cost, directions[server].Cost)
	}
	fmt.Fprintln(os.Stderr, line)
}

// mapBytes returns the memory that all BPF maps in the guest take.
func (s *site) mapBytes() (bytes uint64) {
	for id, err := ebpf.MapGetNextID(0); err == nil; id, err = ebpf.MapGetNextID(id) {
		m, err := ebpf.NewMapFromID(id)
		if errors.Is(err, os.ErrNotExist) {
			continue // It has just been freed.
		}
		launch.Must(s.t, err)
		info, err := m.Info()
		launch.Must(s.t, errors.Join(err, m.Close()))
		size, _ := info.Memlock()
		bytes += size
	}
	return bytes
}
