// Package agent runs the loop that keeps a node equal to what OVN asks of it.
//
// Start-up, a change in a database, drift on the host and the periodic check all
// run the same pass, in one goroutine; events only ask for one. Stopping changes
// nothing on the host.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/speaker"
	"ovn-bgp-agent/pkg/internal/vswitch"
)

const (
	// driftSettle lets a burst of changes by someone else end before the repair.
	driftSettle = 20 * time.Millisecond
	// A failed pass is repeated after firstRetry, doubling up to lastRetry.
	firstRetry = 250 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// Options are what an Agent needs besides its configuration.
type Options struct {
	// Log may be nil, for the default logger.
	Log *slog.Logger
	// Version is shown in the status.
	Version string
}

// Agent serves one node.
type Agent struct {
	log     *slog.Logger
	version string
	reloads chan reload
	// poked asks for a pass after a connection or a session has changed.
	poked chan struct{}
	// last is what the status is made from. Only the loop stores it.
	last atomic.Pointer[outcome]

	// The rest belongs to the loop, once Run has set it up.
	cfg        config.Config
	host       *dataplane.Dataplane
	speaker    *speaker.Speaker // nil with FRR
	vswitch    *vswitch.Store
	driver     driver.Driver
	local, ovn *connection
	memory     memory
	journal    journal
	passes     uint64
	writes     uint64
}

// New returns an agent that has done nothing yet.
func New(cfg config.Config, opts Options) *Agent {
	a := &Agent{log: opts.Log, version: opts.Version, cfg: cfg, reloads: make(chan reload), poked: make(chan struct{}, 1)}
	if a.log == nil {
		a.log = slog.Default()
	}
	a.journal.log = a.log
	return a
}

func (a *Agent) poke() {
	select {
	case a.poked <- struct{}{}:
	default:
	}
}

// Run works until ctx ends, and may be called once. It fails only at the start,
// before anything is written; later faults are retried and shown in the status.
func (a *Agent) Run(ctx context.Context) error {
	if err := checkPrivileges(); err != nil {
		return err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("read the host name: %w", err)
	}
	a.vswitch, a.driver = vswitch.New(hostname), newDriver(a.cfg.Driver)
	a.local = &connection{store: a.vswitch, log: a.log, changed: a.poke}
	a.ovn = &connection{store: a.driver, log: a.log, changed: a.poke}

	listener, err := listen(a.cfg.StatusSocket)
	if errors.Is(err, errAlreadyRunning) {
		return err
	} else if err != nil {
		a.log.Warn("the status command will not work", "error", err)
	} else {
		defer listener.Close()
	}
	if a.host, err = dataplane.Open(a.log); err != nil {
		return err
	}
	defer a.host.Close()
	if err := a.host.Configure(hostSettings(a.cfg)); err != nil {
		return err
	}
	if a.cfg.BGP.Speaker == config.SpeakerGoBGP {
		if a.speaker, err = speaker.New(a.speakerOptions(a.cfg)); err != nil {
			return err
		}
		defer a.speaker.Close()
	}
	defer a.ovn.close()
	defer a.local.close()
	if err := a.local.use(localOptions(a.cfg)); err != nil {
		return err
	}

	a.log.Info("started", "version", a.version, "driver", a.cfg.Driver, "method", a.cfg.Method,
		"speaker", a.cfg.BGP.Speaker, "dataplane", a.cfg.Dataplane.Mode)
	a.last.Store(a.newOutcome("the first pass has not run yet"))
	if listener != nil {
		defer a.serve(listener)()
	}
	a.loop(ctx)
	a.log.Info("stopped; routes and wiring stay in place")
	return nil
}

func (a *Agent) loop(ctx context.Context) {
	periodic := time.NewTicker(a.cfg.ReconcileInterval)
	defer periodic.Stop()
	for retry := firstRetry; ; {
		started := time.Now()
		out := a.pass(ctx)
		if ctx.Err() != nil {
			return
		}
		a.last.Store(out)
		a.journal.record(out, a.readiness(out))
		// However busy others keep the host, repairs take at most half a core.
		settle := max(driftSettle, time.Since(started))

		var again, expiry, drift <-chan time.Time
		if out.failed {
			again = time.After(retry)
		} else {
			retry = firstRetry
		}
		if next := a.memory.departed.next; !next.IsZero() {
			expiry = time.After(time.Until(next))
		}
		for hostChanged, due := a.host.Changed(), false; !due; {
			due = true
			select {
			case <-ctx.Done():
				return
			case <-hostChanged:
				hostChanged, drift, due = nil, time.After(settle), false
			case <-drift:
			case <-a.vswitch.Changed():
			case <-a.driver.Changed():
			case <-a.poked:
			case <-expiry:
			case <-again:
				retry = min(2*retry, lastRetry)
			case <-periodic.C:
				a.host.Reread()
			case r := <-a.reloads:
				r.done <- a.reload(r.cfg)
				periodic.Reset(a.cfg.ReconcileInterval)
			}
		}
	}
}
