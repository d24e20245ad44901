package cache

import (
	"errors"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/dataplane/flowcache"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/test/lab"
)

const (
	// fewFlows is the number of flows in the smaller case. Each direction of a connection is one.
	fewFlows = 10
	// slice is how long a direction goes on sending after it has sent one frame of each flow.
	slice = 20 * time.Millisecond
)

// A flood is the generators of both sides of some established TCP connections.
type flood struct {
	*lane
	generators [2]*traffic.Generator
}

func (l *lane) newFlood(flows int) *flood {
	g := &traffic.Group{Ends: l.ends, ServerPort: traffic.DiscardPort, FirstPort: firstPort, Count: flows / 2}
	l.deliver(l.prepare(g.Open(2)))
	f := &flood{lane: l}
	for _, step := range g.Exchanges(traffic.ACK, 1) {
		l.hosts[step.From].Do(func() {
			var err error
			f.generators[step.From], err = traffic.NewGenerator(nic, step.Frames)
			launch.Must(l.t, err)
		})
		l.t.Cleanup(f.generators[step.From].Close)
	}
	return f
}

// hits times the frames of so many flows, on one core and, if the machine has them, on two.
func (s *site) hits(flows, rounds int) (cases []hitCase) {
	cache := s.startCache(max(cacheloader.DefaultFlows, 2*flows))
	defer cache.Close()
	var floods []*flood
	for _, l := range s.lanes {
		floods = append(floods, l.newFlood(flows))
	}
	runtime.GC() // Now, and not during a turn.

	cpus := s.lastCPUs(2)
	for cores := 1; cores <= len(cpus); cores++ {
		c := hitCase{Flows: flows, Cores: cores, Nanoseconds: map[arm][]float64{}}
		for round := range rounds {
			for i := range floods {
				f := floods[(i+round)%len(floods)] // No arm always follows the same one.
				c.add(f, cpus[:cores], cache)
			}
		}
		cases = append(cases, c)
	}
	return cases
}

// add gives an arm a turn. The same turn runs just before, to warm up.
func (c *hitCase) add(f *flood, cpus []int, cache *flowcache.Cache) {
	f.turn(cpus)
	if f.arm == cached {
		f.turn(cpus) // It takes two frames to renew an entry that has expired.
	}
	before := cache.Status().Packets["hit"]
	busy, frames := f.turn(cpus)
	c.Nanoseconds[f.arm] = append(c.Nanoseconds[f.arm], float64(busy)/float64(frames))
	if f.arm == cached {
		c.HitShares = append(c.HitShares, float64(cache.Status().Packets["hit"]-before)/float64(frames))
	}
}

// turn sends in both directions: one after the other on one CPU, or at once on two. The
// two CPUs then work on the same connections, as when a VM and the uplink have one each.
func (f *flood) turn(cpus []int) (busy time.Duration, frames int) {
	var mu sync.Mutex
	var threads []func()
	for i, cpu := range cpus {
		threads = append(threads, func() {
			core, err := traffic.Pin(cpu, traffic.TaskClock)
			launch.Must(f.t, err)
			defer core.Close()
			for side := i; side < len(f.generators); side += len(cpus) {
				start, startErr := core.Busy()
				all, allErr := f.generators[side].SendAll()
				more, moreErr := f.generators[side].SendFor(slice)
				stop, stopErr := core.Busy()
				launch.Must(f.t, errors.Join(startErr, allErr, moreErr, stopErr))
				mu.Lock()
				busy += stop - start
				frames += all + more
				mu.Unlock()
			}
		})
	}
	f.deliver(func() int {
		lab.Parallel(threads...)
		return frames
	})
	return busy, frames
}

// lastCPUs returns up to so many of the CPUs on which this process may run. The first ones tend to get the interrupts.
func (s *site) lastCPUs(count int) (cpus []int) {
	var allowed unix.CPUSet
	launch.Must(s.t, unix.SchedGetaffinity(0, &allowed))
	last, err := traffic.LastCPU()
	launch.Must(s.t, err)
	for cpu := last; cpu >= 0 && len(cpus) < count; cpu-- {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
