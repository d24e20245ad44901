package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

// startSenders starts a thread on each CPU. A frame crosses both nodes on the CPU that sent it.
func (s *site) startSenders() {
	var allowed unix.CPUSet
	s.must(unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; len(s.cpus) < allowed.Count(); cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		jobs := make(chan func())
		s.cpus = append(s.cpus, jobs)
		s.t.Cleanup(func() { close(jobs) })
		go func() {
			runtime.LockOSThread()
			var only unix.CPUSet
			only.Set(cpu)
			if err := unix.SchedSetaffinity(0, &only); err != nil {
				s.t.Errorf("move a sender to CPU %d: %v", cpu, err)
			}
			for job := range jobs {
				job()
			}
		}()
	}
}

// send spreads the frames over the CPUs, which send at the same time.
func (s *site) send(probes []*probe) {
	var done sync.WaitGroup
	done.Add(len(s.cpus))
	for cpu, jobs := range s.cpus {
		jobs <- func() {
			defer done.Done()
			for i, p := range probes {
				// The label's hash moves a connection from CPU to CPU.
				choice := (uint32(p.label.number) + uint32(i)) * 2654435761 >> 16
				if int(choice)%len(s.cpus) == cpu {
					p.send()
				}
			}
		}
	}
	done.Wait()
}

// round sends frames whose order does not matter, and returns when each has arrived or is lost.
func (k *take) round(probes []*probe) {
	k.send(probes)
	k.collect(probes)
	if slices.ContainsFunc(probes, func(p *probe) bool { return !p.delivered || p.repeated }) {
		k.awaitUpcalls()
		k.collect(probes)
	}
}

// awaitUpcalls returns once no frame waits for ovs-vswitchd. All else happens while a frame is sent.
// A frame may pass from one node to the other between two looks, so several must find all idle.
func (s *site) awaitUpcalls() {
	if s.handlers == nil {
		s.findHandlers()
	}
	deadline := time.Now().Add(lab.Scale(10 * time.Second))
	for idle := 0; idle < 3; idle++ {
		for _, handler := range s.handlers {
			waitsIn, err := os.ReadFile(handler + "/wchan")
			s.must(err)
			if strings.Contains(string(waitsIn), "poll") {
				continue
			}
			if time.Now().After(deadline) {
				s.t.Fatalf("ovs-vswitchd's thread %s is never idle: it waits in %q", handler, waitsIn)
			}
			idle = -1
			time.Sleep(2 * time.Millisecond)
		}
	}
}

// findHandlers finds the threads of ovs-vswitchd that take the datapath's upcalls.
func (s *site) findHandlers() {
	for _, n := range s.nodes {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", n.VSwitchd.PID()))
		s.must(err)
		for _, thread := range threads {
			if name, _ := os.ReadFile(thread + "/comm"); strings.HasPrefix(string(name), "handler") {
				s.handlers = append(s.handlers, thread)
			}
		}
	}
	if len(s.handlers) == 0 {
		s.t.Fatalf("ovs-vswitchd has no handler thread")
	}
}

// collect files each captured frame under its probe: one of the take's, or one of these.
func (k *take) collect(scouts []*probe) {
	for _, e := range k.ends {
		for _, captured := range e.wire.Take() {
			outer, ok := parse(captured)
			inner, tunneled := outer, ok && outer.isGeneve()
			if tunneled {
				inner, ok = outer.unwrap()
			}
			if !ok {
				continue
			}
			p := k.probeOf(inner, scouts)
			// A node returns to the leaf what it has no route for. When that starts is up to the agent.
			returned := e.vm == nil && !tunneled && !isPeer(inner.destined.Addr())
			if p == nil || returned {
				continue
			}
			if tunneled {
				outer.normalizeTunnel()
			} else {
				p.deliver(e, inner)
			}
			p.sightings = append(p.sightings, sighting{e, string(captured)})
		}
	}
}

func (k *take) probeOf(f frame, scouts []*probe) *probe {
	l, ok := f.label(k.index)
	if !ok {
		return nil
	}
	if l.step == k.index && int(l.number) < len(k.sent) {
		return k.sent[l.number]
	}
	if i := slices.IndexFunc(scouts, func(p *probe) bool { return p.label == l }); i >= 0 {
		return scouts[i]
	}
	return nil
}

func (k *take) collectStragglers() {
	k.awaitUpcalls()
	k.collect(nil)
}

// keepSending repeats frames that are not compared, for as long as an action takes.
// They keep the connections in the cache, and have it learn while the action is under way.
func (k *take) keepSending(conns []*connection, action func()) {
	probes := uncompared(conns, small)
	done := make(chan struct{})
	lab.Parallel(func() {
		defer close(done)
		action()
	}, func() {
		for {
			start := time.Now()
			k.send(probes)
			// The action gets most of the machine.
			select {
			case <-done:
				return
			case <-time.After(max(5*time.Since(start), 20*time.Millisecond)):
			}
		}
	})
	k.awaitUpcalls()
}
