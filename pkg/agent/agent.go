// Package agent starts the agent's parts, and runs the loop that keeps a node equal to what
// OVN asks of it.
//
// There are no event handlers. Start-up, a change in a database, drift on the host and the
// periodic check all lead to the same pass, which runs in one goroutine. This package decides
// when a pass runs (loop.go), and package reconcile has the pass itself.
//
// Stopping the agent changes nothing on the host.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/api"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/metrics"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/pkg/unmatched"
)

// Options are what an Agent needs besides its configuration.
type Options struct {
	// Log receives the agent's messages. If it is nil, the default logger does.
	Log *slog.Logger
	// Version is shown in the status. A root helper must be of the same version.
	Version string
	// LogQueue, if set, tells the status how many lines Log has dropped.
	LogQueue interface{ Dropped() uint64 }
}

// Agent serves one node.
type Agent struct {
	log             *slog.Logger
	version         string
	droppedLogLines func() uint64
	// cfg is the configuration with which the agent started. A reload changes only loop.cfg.
	cfg  config.Config
	loop *loop
	// failedReload is nil unless the last reload has failed.
	failedReload atomic.Pointer[status.FailedReload]
}

// New returns an Agent that has not opened or written anything yet.
func New(cfg config.Config, opts Options) *Agent {
	a := &Agent{
		log:     cmp.Or(opts.Log, slog.Default()),
		version: opts.Version,
		cfg:     cfg,
		loop:    newLoop(cfg),
	}
	if opts.LogQueue != nil {
		a.droppedLogLines = opts.LogQueue.Dropped
	}
	return a
}

// Run runs the agent until ctx ends, and may be called once. It fails only during start-up.
// Later faults are retried, and shown in the status.
//
// Run drops, for the whole process, the capabilities that the agent does not need.
func (a *Agent) Run(ctx context.Context) error {
	// Only one agent may write to a network namespace. A second one is shown this text.
	holder := fmt.Sprintf("version %s with status_socket %s", a.version, a.cfg.StatusSocket)
	unlock, err := api.Lock(holder)
	if err != nil {
		return err
	}
	defer unlock()

	// The agent can work without its status socket.
	statusListener, err := api.Listen(a.cfg.StatusSocket)
	switch {
	case errors.Is(err, api.ErrAlreadyRunning):
		return err
	case err != nil:
		a.log.Warn("the status command will not work", "error", err)
	default:
		defer statusListener.Close()
	}

	// The metrics' port may be a privileged one, so it is bound before capabilities are dropped.
	var metricsListener net.Listener
	if a.cfg.MetricsAddress.IsValid() {
		metricsListener, err = net.Listen("tcp", a.cfg.MetricsAddress.String())
		if err != nil {
			return fmt.Errorf("metrics_address: %w", err)
		}
		defer metricsListener.Close()
	}

	return a.openAndServe(ctx, statusListener, metricsListener)
}

// openAndServe opens the parts that the loop works with, and serves until ctx ends. Either
// listener may be nil.
func (a *Agent) openAndServe(ctx context.Context, statusListener, metricsListener net.Listener) error {
	l := a.loop
	wakeUp := l.wakeUp.Send

	host, err := a.openHost()
	if err != nil {
		return err
	}
	defer host.Close()
	if err := host.Configure(mode.HostSettings(a.cfg)); err != nil {
		return err
	}

	speaker, err := mode.Speaker(a.cfg, a.log, wakeUp)
	if err != nil {
		return err
	}
	defer speaker.Close()
	stopInstalling := task.Start(func(ctx context.Context) { speaker.Install(ctx, host) })
	defer stopInstalling()

	sources, err := databases.Open(a.cfg, a.log, wakeUp)
	if err != nil {
		return err
	}
	defer sources.Close()

	l.host = host
	l.speaker = speaker
	l.sources = sources
	l.reconciler = reconcile.New(a.cfg, host, speaker, a.log, wakeUp)
	defer l.reconciler.Close()
	l.unmatched = unmatched.NewWatcher(sources, a.log, wakeUp)
	defer l.unmatched.Reset()

	// The status, the metrics and the log describe the node from these parts and the last outcome.
	node := report.Node{
		Version:         a.version,
		DroppedLogLines: a.droppedLogLines,
		FailedReload:    a.failedReload.Load,
		Sources:         sources,
		Driver:          sources.Driver,
		Host:            host,
		Speaker:         speaker,
		Router:          l.reconciler.Router,
	}
	readStatus := func() status.Status { return node.Status(l.Last()) }
	readDrops := func() (state.Drops, error) { return node.Drops(ctx, l.Last()) }
	monitor := metrics.New(readStatus, readDrops, l.alive)

	a.log.Info("started", "version", a.version, "driver", a.cfg.Driver, "method", a.cfg.Method,
		"speaker", a.cfg.BGP.Speaker, "dataplane", a.cfg.Dataplane.Mode)
	stopStatusServer := api.Serve(statusListener, api.StatusHandler(node, l), a.log)
	defer stopStatusServer()
	stopMetricsServer := api.Serve(metricsListener, monitor.Handler(), a.log)
	defer stopMetricsServer()

	if err := a.runLoop(ctx, node, monitor); err != nil {
		return err
	}
	a.log.Info("stopped; routes and wiring stay in place")
	return nil
}

// runLoop runs the loop, and reports each pass to the log, the metrics and systemd.
func (a *Agent) runLoop(ctx context.Context, node report.Node, monitor *metrics.Monitor) error {
	journal := report.Journal{Log: a.log}
	unit := systemd{log: a.log}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() { unit.feedWatchdog(ctx, a.loop.alive) })
	background.Go(func() { a.loop.watchLag(ctx) })

	reportPass := func(out *reconcile.Outcome, started time.Time) {
		notReady := node.NotReady(out)
		journal.Record(out, notReady)
		unit.notifyStatus(len(out.Wired.Exposed), notReady)
		monitor.ObservePass(time.Since(started))
	}

	// systemd is told before the first pass that the agent has started. Otherwise the units
	// that are ordered after this one would hang while a database is unreachable.
	unit.notify(daemon.SdNotifyReady)
	err := a.loop.run(ctx, reportPass)
	unit.notify(daemon.SdNotifyStopping)
	return err
}

// openHost opens the dataplane, either in this process or in a root helper.
func (a *Agent) openHost() (privsep.Host, error) {
	return privsep.Open(privsep.Options{RootHelper: a.cfg.RootHelper, Version: a.version, Log: a.log})
}
