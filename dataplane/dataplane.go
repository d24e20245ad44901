// Package dataplane makes the kernel, Open vSwitch, the fast path and FRR equal
// to a state.State, and tells when they may have drifted from it. It keeps no
// record of its own: whatever it needs after a restart, it reads back from the
// host. Closing it changes nothing there.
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
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vrffilter"
	"ovn-bgp-agent/pkg/task"
)

// Dataplane is the host of the calling process. Health, Trace, Drops and Changed are
// safe for any goroutine; the other methods are for one.
type Dataplane struct {
	log     *slog.Logger
	changed task.Signal
	stop    func()

	kernel  *kernel.Kernel
	ovs     *ovs.Switch
	frr     *frr.Keeper
	fast    *fastPath
	cache   *flowCache
	peering *peering.Host

	vrfFilter *vrffilter.Filter

	reader reader
	writer writer

	frrInterval time.Duration
	// announced holds what the last complete pass announced; nil before it.
	announced map[state.VPNPrefix]bool
}

// Open starts watching the host. It writes nothing.
func Open(log *slog.Logger) (*Dataplane, error) {
	k, err := kernel.Open()
	if err != nil {
		return nil, err
	}
	d := &Dataplane{log: log, changed: task.NewSignal(), kernel: k}
	d.writer = hostWriter{d}
	d.ovs = ovs.New(d.changed.Send)
	d.reader = hostReader{Kernel: k, ovs: d.ovs}
	d.frr = frr.New(log.With("module", "frr"), d.changed.Send)
	d.fast = &fastPath{log: log.With("module", "fastpath"), changed: d.changed.Send}
	d.cache = &flowCache{log: log.With("module", "flowcache"), changed: d.changed.Send}
	d.peering = peering.New(d.changed.Send)
	d.vrfFilter = vrffilter.New(d.changed.Send)
	d.stop = task.Start(d.frr.Run, func(ctx context.Context) { k.Watch(ctx, d.changed.Send) })
	return d, nil
}

// Close stops all work and leaves the host as it is. The fast path keeps
// forwarding until its lease ends.
func (d *Dataplane) Close() {
	d.stop()
	d.cache.replace(nil, "")
	d.fast.unload()
	d.peering.Close()
	d.vrfFilter.Close()
	d.ovs.Keep(nil)
	d.kernel.Close()
}

// Changed signals that the host may have drifted, or that Health has changed.
func (d *Dataplane) Changed() <-chan struct{} { return d.changed }

// Configure must precede the first Apply, and may be repeated. It fails, and
// keeps the earlier settings, if they insist on a fast path that does not load.
func (d *Dataplane) Configure(s state.Settings) error {
	database := s.SwitchDatabase
	s.SwitchDatabase = state.SwitchDatabase{} // A change of it must not reload the fast path.
	if err := d.fast.configure(s); err != nil {
		return err
	}
	d.ovs.SetDatabase(database)
	d.frrInterval = s.FRRInterval
	return nil
}

// Reread distrusts what notifications have told of the host so far.
func (d *Dataplane) Reread() {
	d.kernel.Forget()
	d.vrfFilter.Forget()
	d.ovs.Reread()
	d.peering.Forget()
	d.cache.forget()
}

// Observe tells a wiring what it needs to know. It writes nothing.
func (d *Dataplane) Observe(q state.Query) (state.Observed, error) {
	if q.SwitchChanged {
		d.ovs.ForgetLayout()
	}
	seen, err := d.kernel.Observe(q)
	if err == nil {
		_, seen.Drained, err = readDrainMark()
	}
	seen.Routers = d.peering.Routers()
	if q.Peers {
		seen.Underlay.Peers = d.frr.Neighbours()
	}
	if err == nil && q.Learned {
		seen.Learned, err = peering.Learned()
	}
	return seen, err
}

// Health reports on the parts that work between passes.
func (d *Dataplane) Health() state.Health {
	return state.Health{FastPath: d.fast.status(), FlowCache: d.cache.status(), FRR: d.frr.Status(), NetlinkOverruns: nlsock.Overruns()}
}
