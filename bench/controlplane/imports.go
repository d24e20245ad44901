package controlplane

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// This file measures what it costs the embedded speaker to follow a peer that offers many routes, and how
// long a new port waits meanwhile. FRR's bgpd and zebra follow the same peer for comparison.

const (
	// importRate is how many times a second the peer offers or withdraws one more route.
	importRate = 5
	// countInterval is the time between two counts of the kernel's routes. Each walks the whole table.
	countInterval = 50 * time.Millisecond
	// checkedTime is how long ports are plugged in while the periodic check runs every second.
	checkedTime = 4 * time.Second
)

// Imports holds the figures for a peer with many routes. Each of the Port figures is the longest time
// from a new port to its announcement at another peer.
type Imports struct {
	Routes        int     `json:"routes"`
	Time          *Figure `json:"import_seconds"`
	CPU           *Figure `json:"import_cpu_seconds"`
	Removal       *Figure `json:"removal_seconds"`
	Restart       *Figure `json:"restart_seconds,omitempty"`
	OneRoute      *Figure `json:"one_route_median_seconds"`
	PeakMemory    *Figure `json:"peak_memory_mib"`
	SettledMemory *Figure `json:"settled_memory_mib"`
	RestartMemory *Figure `json:"peak_memory_after_restart_mib,omitempty"`

	PortBefore  *Figure `json:"port_before_import_seconds,omitempty"`
	PortImport  *Figure `json:"port_during_import_seconds,omitempty"`
	PortRemoval *Figure `json:"port_during_removal_seconds,omitempty"`
	PortReturn  *Figure `json:"port_during_return_seconds,omitempty"`
	PortRestart *Figure `json:"port_after_restart_seconds,omitempty"`
	PortChecked *Figure `json:"port_during_periodic_checks_seconds,omitempty"`
}

// The feeder offers the routes, and the leaf only takes the node's.
const (
	importingPeers = `[peer:feeder]
address = 192.0.2.1
remote_as = 64500
import_prefixes = 10.0.0.0/8+
` + listeningPeer
	importingFRR = `router bgp %d
 no bgp ebgp-requires-policy
 neighbor 192.0.2.1 remote-as 64500
 neighbor 192.0.2.1 timers connect 1
`
	feederConfig = `router id 192.0.2.1;
protocol device {}
protocol static many { ipv4; disabled; %s }
protocol static one { ipv4; disabled; route %s/32 unreachable; }
protocol bgp node {
	local as 64500; neighbor 192.0.2.2 as %d; direct; passive; graceful restart;
	ipv4 { import none; export all; next hop self; };
}
`
)

// oneMoreRoute is the address whose route comes and goes.
var oneMoreRoute = netip.MustParseAddr("10.255.255.255")

// feeder is a BIRD that offers a node many routes.
type feeder struct {
	t      lab.T
	lab    *lab.Lab
	bird   *lab.Host
	node   *lab.Host
	routes int
	// without is how many routes the node's main table has besides the feeder's.
	without int
}

func startBIRD(host *lab.Host, config string) {
	host.WriteFile("/run/bird.conf", config)
	host.Start("bird", "-f", "-c", "/run/bird.conf", "-s", "/run/bird.ctl")
}

func newFeeder(t lab.T, l *lab.Lab, node *lab.Host, count int) *feeder {
	f := &feeder{t: t, lab: l, bird: l.Host("feeder"), node: node, routes: count}
	lab.Link(node, "eth2", f.bird, "node")
	node.AddAddress("eth2", "192.0.2.2/30")
	f.bird.AddAddress("node", "192.0.2.1/30")
	var routes strings.Builder
	for i := range count {
		fmt.Fprintf(&routes, "route %s/32 unreachable;\n", netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}))
	}
	startBIRD(f.bird, fmt.Sprintf(feederConfig, &routes, oneMoreRoute, lab.NodeAS))
	return f
}

func (f *feeder) awaitSession() {
	f.lab.Until("the feeder's session", func() bool {
		out, _ := f.bird.Try("birdc", "-s", "/run/bird.ctl", "show protocols node") // BIRD may still be starting.
		return strings.Contains(out, "Established")
	})
}

// command gives BIRD a command, and returns the time at which it was sent. Starting birdc would take longer
// than one route does.
func (f *feeder) command(command string) time.Time {
	conn, err := net.Dial("unix", f.bird.Path("/run/bird.ctl"))
	launch.Must(f.t, err)
	defer conn.Close()
	replies := bufio.NewReader(conn)
	_, err = replies.ReadString('\n')
	launch.Must(f.t, err)
	sent := time.Now()
	_, err = fmt.Fprintln(conn, command)
	launch.Must(f.t, err)
	_, err = replies.ReadString('\n')
	launch.Must(f.t, err)
	return sent
}

var mainTablePrefixes = regexp.MustCompile(`(?s)Main:.*?Prefixes:\s+(\d+)`)

// installed counts the routes of the node's main table, which is much cheaper than to list them.
func (f *feeder) installed() (count int) {
	f.node.Do(func() {
		statistics, err := os.ReadFile("/proc/thread-self/net/fib_triestat")
		launch.Must(f.t, err)
		count, err = strconv.Atoi(string(mainTablePrefixes.FindSubmatch(statistics)[1]))
		launch.Must(f.t, err)
	})
	return count - f.without
}

// timed gives BIRD a command, and measures how long it takes until the node has so many of its routes.
func (f *feeder) timed(command string, routes int) *Figure {
	const limit = 10 * time.Minute
	start := f.command(command)
	for f.installed() != routes {
		if time.Since(start) > limit {
			f.t.Fatalf("after %q, the node has %d routes, and not %d", command, f.installed(), routes)
		}
		time.Sleep(countInterval)
	}
	return &Figure{Value: time.Since(start).Seconds()}
}

// update has one more route come and go, and returns how long each change took to reach the kernel.
func (f *feeder) update(kernel *watcher, times int) (samples []Figure) {
	start := time.Now()
	for i := range times {
		command := func() time.Time { return f.command([...]string{"enable one", "disable one"}[i%2]) }
		samples = append(samples, kernel.measure([]netip.Addr{oneMoreRoute}, i%2 == 0, time.Minute, command))
		time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / importRate)))
	}
	return samples
}

func (o options) importUpdates() int { return 2 * max(1, int(o.churn.Seconds()*importRate/2)) }

func (s *site) imports(t lab.T, opts options, run *Run) {
	l := lab.New(t)
	tr := s.newSpeakerTrial(t, l, opts, run)
	node := tr.node
	f := newFeeder(t, l, node.Host, opts.imports)
	spec := tr.agentSpec()
	spec.Config += importingPeers
	spec.NoWait = false
	tr.agent = node.StartAgent(spec)
	f.awaitSession()
	tr.longestPortWait(func() {})
	tr.settle()
	f.without = f.installed()

	m := &Imports{Routes: f.routes}
	run.Imports = m
	m.PortBefore = tr.longestPortWait(func() { time.Sleep(opts.churn / 10) })
	cpu := tr.usage.cpu()
	m.PortImport = tr.longestPortWait(func() { m.Time = f.timed("enable many", f.routes) })
	tr.settle()
	m.CPU = &Figure{Value: (tr.usage.cpu() - cpu).Seconds()}
	within(t, func(t lab.T) { tr.followOneRoute(f, watchHostRoutes(t, node.Host)) })
	m.SettledMemory = &Figure{Value: tr.usage.residentMemory()}
	m.PortRemoval = tr.longestPortWait(func() { m.Removal = f.timed("disable node", 0) })
	m.PortReturn = tr.longestPortWait(func() { f.timed("enable node", f.routes) })
	tr.settle()
	m.PeakMemory = &Figure{Value: tr.usage.peakMemory()}

	// A restart is timed until the agent is ready. The ports are timed from then on, while the feeder sends its routes.
	restart := func(spec lab.AgentSpec) (untilReady, port *Figure) {
		tr.agent.Stop()
		tr.usage.forgetPeak()
		start := time.Now()
		tr.agent = node.StartAgent(spec)
		untilReady = &Figure{Value: time.Since(start).Seconds()}
		return untilReady, tr.longestPortWait(func() { time.Sleep(min(checkedTime, opts.churn)) })
	}
	m.Restart, m.PortRestart = restart(spec)
	tr.settle()
	m.RestartMemory = &Figure{Value: tr.usage.peakMemory()}
	spec.Config = strings.Replace(spec.Config, lab.NoTimers, "reconcile_interval = 1\n", 1)
	restart(spec)
	m.PortChecked = tr.longestPortWait(func() { time.Sleep(min(checkedTime, opts.churn)) })
}

// longestPortWait plugs a port in and out, again and again, while work runs.
func (tr *trial) longestPortWait(work func()) *Figure {
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		work()
	}()
	vm := tr.cloud.spare
	var samples []Figure
	for len(samples) == 0 || !done.Load() {
		samples = append(samples,
			tr.timed([]netip.Addr{vm.ip}, true, tr.commit(tr.schema.bind(vm, thisNode))),
			tr.timed([]netip.Addr{vm.ip}, false, tr.commit(tr.schema.bind(vm, noHost))))
		time.Sleep(2 * portPause)
	}
	return quantile(samples, 1)
}

// followOneRoute measures the time and the CPU that one changed route takes beside the many.
func (tr *trial) followOneRoute(f *feeder, kernel *watcher) {
	updates := tr.opts.importUpdates()
	// The first series of updates is not measured, because the fast path catches up with
	// the first routes only after a pause.
	f.update(kernel, updates)
	tr.settle()
	var before, after status.Status
	tr.agent.Status(&before)
	cpu := tr.usage.cpu()
	tr.run.Imports.OneRoute = quantile(f.update(kernel, updates), 0.5)
	tr.settle()
	tr.run.ImportCPU = &Figure{Value: 100 * (tr.usage.cpu() - cpu).Seconds() * importRate / float64(updates)}
	tr.agent.Status(&after)
	// An agent that lags merges updates. It would have needed more CPU time to keep up.
	tr.run.ImportCPU.AtLeast = after.Writes-before.Writes < uint64(updates) //nolint:gosec // It is positive.
}

// importsOfFRR has a host with only FRR follow the feeder.
func importsOfFRR(t lab.T, opts options) *Imports {
	l := lab.New(t)
	node := l.Host("frr")
	f := newFeeder(t, l, node, opts.imports)
	used := trackUsage(t, node)
	node.StartFRR(fmt.Sprintf(importingFRR, lab.NodeAS))
	f.awaitSession()
	f.without = f.installed()

	m := &Imports{Routes: f.routes}
	cpu := used.cpu()
	m.Time = f.timed("enable many", f.routes)
	used.settle(opts.cutoff)
	m.CPU = &Figure{Value: (used.cpu() - cpu).Seconds()}
	within(t, func(t lab.T) { m.OneRoute = quantile(f.update(watchHostRoutes(t, node), opts.importUpdates()), 0.5) })
	m.SettledMemory = &Figure{Value: used.residentMemory()}
	m.Removal = f.timed("disable node", 0)
	f.timed("enable node", f.routes)
	m.PeakMemory = &Figure{Value: used.peakMemory()}
	return m
}
