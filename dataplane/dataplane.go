// Package dataplane makes the kernel, Open vSwitch, the fast path and FRR equal
// to a state.State, and tells when they may have drifted from it. It keeps no
// record of its own: whatever it needs after a restart, it reads back from the
// host. Closing it changes nothing there.
package dataplane

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/internal/fabric"
	"ovn-bgp-agent/dataplane/internal/frr"
	"ovn-bgp-agent/dataplane/internal/kernel"
	"ovn-bgp-agent/dataplane/internal/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// Dataplane is the host of the calling process. Health and Changed are safe for
// any goroutine; the other methods are for one.
type Dataplane struct {
	log     *slog.Logger
	changed chan struct{}
	stop    func()

	kernel *kernel.Kernel
	ovs    *ovs.Switch
	frr    *frr.Keeper
	fast   *fastPath
	fabric *fabric.Fabric

	frrInterval time.Duration
	// announced holds what the last complete pass announced; nil before it.
	announced map[netip.Prefix]bool
	// settled is set while all that was asked for is in place, unless the host
	// has drifted since the last Observe.
	settled bool
	drifted atomic.Bool
}

// Open starts watching the host. It writes nothing.
func Open(log *slog.Logger) (*Dataplane, error) {
	k, err := kernel.Open()
	if err != nil {
		return nil, err
	}
	d := &Dataplane{log: log, changed: make(chan struct{}, 1), kernel: k}
	d.ovs = ovs.New(d.markDrifted)
	d.frr = frr.New(log.With("module", "frr"), d.markChanged)
	d.fast = &fastPath{log: log.With("module", "fastpath"), changed: d.markChanged}
	d.fabric = fabric.New(d.markDrifted)

	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { k.Watch(ctx, d.markDrifted) })
	wg.Go(func() { d.frr.Run(ctx) })
	d.stop = func() { cancel(); wg.Wait() }
	return d, nil
}

// Close stops all work and leaves the host as it is. The fast path keeps
// forwarding until its lease ends.
func (d *Dataplane) Close() {
	d.stop()
	d.fast.unload()
	d.fabric.Close()
	d.ovs.Close()
	d.kernel.Close()
}

// Changed signals that the host may have drifted, or that Health has changed.
func (d *Dataplane) Changed() <-chan struct{} { return d.changed }

func (d *Dataplane) markDrifted() {
	d.drifted.Store(true)
	d.markChanged()
}

func (d *Dataplane) markChanged() {
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// Configure must precede the first Apply, and may be repeated. It fails, and
// keeps the earlier settings, if they insist on a fast path that does not load.
func (d *Dataplane) Configure(s state.Settings) error {
	d.settled = false
	if err := d.fast.configure(s); err != nil {
		return err
	}
	d.frrInterval = s.FRRInterval
	return nil
}

// Reread distrusts what notifications have told of the host so far.
func (d *Dataplane) Reread() {
	d.kernel.Forget()
	d.ovs.Reread()
	d.fabric.Forget()
}

// Observe tells a wiring what it needs to know. It writes nothing.
func (d *Dataplane) Observe(q state.Query) (state.Observed, error) {
	// Drift from now on may outdate the State that is made of the answer.
	d.settled = false
	d.drifted.Store(false)
	seen, err := d.kernel.Observe(q)
	if err == nil {
		_, seen.Drained, err = readDrainMark()
	}
	return seen, err
}

// Health reports on the parts that work between passes.
func (d *Dataplane) Health() state.Health {
	return state.Health{FastPath: d.fast.status(), FRR: d.frr.Status(), NetlinkOverruns: d.kernel.Overruns()}
}
