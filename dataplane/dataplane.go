// Package dataplane makes the host equal to a state.State, and signals when the host may have
// drifted from it. The host here is the kernel, Open vSwitch, the eBPF programs and FRR.
//
// Each of those has a package of its own below this one, which knows how to compare and write it.
// This package owns the order of the writes, and decides what a failed write means for the
// announcements. To follow that, start at applyPhases in phases.go.
//
// The dataplane stores nothing: whatever it needs after a restart, it reads back from the host.
// Closing it leaves the host as it is.
package dataplane

import (
	"context"
	"log/slog"
	"time"

	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/peering"
	"ovn-bgp-agent/dataplane/prereq"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vrffilter"
	"ovn-bgp-agent/pkg/task"
)

// Dataplane manages the network namespace in which the process runs. Health, Trace, Drops,
// Changed, ReadLearned and WriteLearned are safe for any goroutine. The other methods must not be called
// concurrently.
type Dataplane struct {
	log     *slog.Logger
	changed task.Signal
	// stop ends the goroutines that maintain FRR, watch the kernel and check the prerequisites.
	stop func()

	kernel    *kernel.Kernel
	ovs       *ovs.Switch
	frr       *frr.Keeper
	fast      *fastPath
	cache     *flowCache
	peering   *peering.Host
	vrfFilter *vrffilter.Filter
	prereq    *prereq.Monitor

	// A pass reaches the parts above only through reader and writer.
	reader reader
	writer writer

	frrInterval time.Duration
	// settings and controllers are those of the last Configure and the last Observe.
	settings    state.Settings
	controllers []state.Controller
	// announced has the prefixes that the last pass left announced. It is nil until a complete
	// State has been applied.
	announced map[state.VPNPrefix]bool
}

// Open starts to watch the host for drift. It writes nothing.
func Open(log *slog.Logger) (*Dataplane, error) {
	k, err := kernel.Open()
	if err != nil {
		return nil, err
	}
	changed := task.NewSignal()
	d := &Dataplane{
		log:       log,
		changed:   changed,
		kernel:    k,
		ovs:       ovs.New(changed.Send),
		frr:       frr.New(log.With("module", "frr"), changed.Send),
		fast:      &fastPath{log: log.With("module", "fastpath"), changed: changed.Send},
		cache:     &flowCache{log: log.With("module", "flowcache"), changed: changed.Send},
		peering:   peering.New(changed.Send),
		vrfFilter: vrffilter.New(changed.Send),
		prereq:    prereq.NewMonitor(changed.Send),
	}
	d.reader = hostReader{Kernel: k, ovs: d.ovs}
	d.writer = hostWriter{d}

	watchKernel := func(ctx context.Context) { k.Watch(ctx, changed.Send) }
	d.stop = task.Start(d.frr.Run, watchKernel, d.prereq.Run)
	return d, nil
}

// Close stops all work and leaves the host as it is. The fast path keeps
// forwarding until its lease ends.
func (d *Dataplane) Close() {
	d.stop()
	d.cache.close()
	d.fast.close()
	d.peering.Close()
	d.vrfFilter.Close()
	d.ovs.WatchOnly(nil) // Stop watching every bridge.
	d.kernel.Close()
}

// Changed returns a channel that receives when the host may have drifted, or when Health has a new
// answer. The caller should then run a pass.
func (d *Dataplane) Changed() <-chan struct{} { return d.changed }

// Configure must be called before the first Apply, and may be called again later. It fails if the
// settings insist on a fast path that does not load. The earlier settings then stay in force.
func (d *Dataplane) Configure(s state.Settings) error {
	err := d.fast.configure(s)
	if err != nil {
		return err
	}
	d.ovs.SetDatabase(s.SwitchDatabase)
	d.frrInterval = s.FRRInterval
	d.settings = s
	return nil
}

// Reread makes the next pass read the whole host again. Other passes rely on what was read earlier,
// unless an event has reported a change. So this repairs drift whose event was missed.
func (d *Dataplane) Reread() {
	d.kernel.Forget()
	d.vrfFilter.Forget()
	d.ovs.Reread()
	d.peering.Forget()
	d.cache.forget()
	d.prereq.Reread()
}

// Observe returns the facts about the host that a wiring needs to make a State. It writes nothing.
func (d *Dataplane) Observe(q state.Query) (state.Observed, error) {
	if q.SwitchChanged {
		d.ovs.ForgetLayout()
	}
	d.controllers = q.Controllers
	seen, err := d.kernel.Observe(q)
	seen.Routers = d.peering.Routers()
	seen.LearnedDrift = d.peering.Drift()
	if q.Peers {
		seen.Underlay.Peers = d.frr.Neighbours()
	}
	return seen, err
}

// SetDrained records whether the node is out of service. The record lasts until the host reboots.
// SetDrained withdraws nothing: Observe reports the record, and the caller acts on it.
func (d *Dataplane) SetDrained(drained bool) error {
	_, err := d.kernel.SetDrained(drained)
	return err
}

// Health reports on the parts that keep working between passes.
func (d *Dataplane) Health() state.Health {
	return state.Health{
		FastPath:        d.fast.status(),
		FlowCache:       d.cache.status(),
		FRR:             d.frr.Status(),
		Prerequisites:   d.prereq.Report(),
		NetlinkOverruns: nlsock.Overruns(),
	}
}

// needsOf returns what a State relies on.
func (d *Dataplane) needsOf(want *state.State, settings state.Settings, controllers []state.Controller) prereq.Needs {
	var frrPeers []state.Peer
	if usesFRR(want) {
		for _, address := range d.frr.Neighbours() {
			frrPeers = append(frrPeers, state.Peer{Address: address})
		}
		for _, device := range d.frr.NeighbourDevices() {
			frrPeers = append(frrPeers, state.Peer{Device: device})
		}
	}
	return prereq.Needs{Path: prereq.PathOf(want, settings, frrPeers), Controllers: controllers}
}

func usesFRR(want *state.State) bool { return want.Claims.EVPN || want.FRR.AS != 0 }
