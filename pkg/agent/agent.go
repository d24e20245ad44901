// Package agent runs the loop that keeps a node equal to what OVN asks of it.
//
// Start-up, a change in a database, drift on the host and the periodic check all
// run the same pass, in one goroutine; events only ask for one. Stopping
// changes nothing on the host.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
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
	"ovn-bgp-agent/pkg/standalone"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/unmatched"
)

// Options are what an Agent needs besides its configuration.
type Options struct {
	// Log may be nil, for the default logger.
	Log *slog.Logger
	// Version is shown in the status.
	Version string
	// LogQueue, if set, gives the status the count of lines that Log has lost.
	LogQueue interface{ Dropped() uint64 }
}

// Agent serves one node.
type Agent struct {
	log             *slog.Logger
	version         string
	droppedLogLines func() uint64
	// cfg is the configuration at the start. The loop has the present one.
	cfg  config.Config
	loop *loop
}

// New returns an agent that has done nothing yet.
func New(cfg config.Config, opts Options) *Agent {
	log := cmp.Or(opts.Log, slog.Default())
	a := &Agent{log: log, version: opts.Version, cfg: cfg, loop: newLoop(cfg)}
	if opts.LogQueue != nil {
		a.droppedLogLines = opts.LogQueue.Dropped
	}
	return a
}

// Run works until ctx ends, and may be called once. It fails only at the start,
// before anything is written; later faults are retried and shown in the status.
// The process loses the capabilities that the agent does not need.
func (a *Agent) Run(ctx context.Context) error {
	unlock, err := api.Lock(fmt.Sprintf("version %s with status_socket %s", a.version, a.cfg.StatusSocket))
	if err != nil {
		return err
	}
	defer unlock()
	socket, err := api.Listen(a.cfg.StatusSocket)
	if errors.Is(err, api.ErrAlreadyRunning) {
		return err
	} else if err != nil {
		a.log.Warn("the status command will not work", "error", err)
	} else {
		defer socket.Close()
	}
	var monitoring net.Listener
	if at := a.cfg.MetricsAddress; at.IsValid() {
		// Before the capabilities go, since the port may be a privileged one.
		if monitoring, err = net.Listen("tcp", at.String()); err != nil {
			return fmt.Errorf("metrics_address: %w", err)
		}
		defer monitoring.Close()
	}
	l := a.loop
	if l.host, err = a.openHost(); err != nil {
		return err
	}
	defer l.host.Close()
	if err := l.host.Configure(mode.HostSettings(a.cfg)); err != nil {
		return err
	}
	if l.speaker, err = mode.Speaker(a.cfg, a.log, l.news.Send); err != nil {
		return err
	}
	defer l.speaker.Close()
	sources, err := databases.Open(a.cfg, a.log, l.news.Send)
	if err != nil {
		return err
	}
	defer sources.Close()
	l.sources, l.reconciler = sources, reconcile.New(a.cfg, l.host, l.speaker, a.log, l.news.Send)
	defer l.reconciler.Close()
	l.unmatched = unmatched.NewWatcher(sources, a.log, l.news.Send)
	defer l.unmatched.Reset()

	node := report.Node{
		Version: a.version, DroppedLogLines: a.droppedLogLines,
		Sources: sources, Driver: sources.Driver, Host: l.host, Speaker: l.speaker, Router: l.reconciler.Router,
	}
	monitor := metrics.New(
		func() status.Status { return node.Status(l.Last()) },
		func() (state.Drops, error) { return node.Drops(ctx, l.Last()) },
		l.alive)
	a.log.Info("started", "version", a.version, "driver", a.cfg.Driver, "method", a.cfg.Method,
		"speaker", a.cfg.BGP.Speaker, "dataplane", a.cfg.Dataplane.Mode)
	defer api.Serve(socket, api.Commands(node, l), a.log)()
	defer api.Serve(monitoring, monitor.Handler(), a.log)()
	if err := a.serve(ctx, node, monitor); err != nil {
		return err
	}
	a.log.Info("stopped; routes and wiring stay in place")
	return nil
}

// serve runs the loop, and tells the log, the monitor and systemd of each pass.
func (a *Agent) serve(ctx context.Context, node report.Node, monitor *metrics.Monitor) error {
	journal, unit := report.Journal{Log: a.log}, systemd{log: a.log}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	wg.Go(func() { unit.feedWatchdog(ctx, a.loop.alive) })
	// Units that wait for this one must not hang on a database that is away.
	unit.notify(daemon.SdNotifyReady)
	err := a.loop.run(ctx, func(out *reconcile.Outcome, started time.Time) {
		notReady := node.NotReady(out)
		journal.Record(out, notReady)
		unit.notifyStatus(len(out.Wired.Exposed), notReady)
		monitor.ObservePass(time.Since(started))
	})
	unit.notify(daemon.SdNotifyStopping)
	return err
}

func (a *Agent) openHost() (privsep.Host, error) {
	return privsep.Open(privsep.Options{RootHelper: a.cfg.RootHelper, Version: a.version, Log: a.log})
}

func (a *Agent) command() standalone.Command {
	return standalone.Command{Config: a.cfg, Log: a.log, OpenHost: a.openHostForCommand}
}

// Check says what on this node would keep the agent from working, and changes
// nothing. It takes the place of Run, and is safe beside any running agent.
func (a *Agent) Check(ctx context.Context) []state.Finding { return a.command().Check(ctx) }

// Plan returns what Run would do, and writes nothing. It takes the place of Run,
// and is safe beside any running agent. It waits for the databases until ctx ends.
func (a *Agent) Plan(ctx context.Context) (status.Plan, error) { return a.command().Plan(ctx) }

// Cleanup removes everything that an agent with this configuration has put on
// the node. It takes the place of Run, and needs no central database.
func (a *Agent) Cleanup(ctx context.Context) (state.Result, error) { return a.command().Cleanup(ctx) }

// PrepareRollback leaves the node as the Python agent expects it: without the
// fast path, and with a rule for each address. It takes the place of Run.
func (a *Agent) PrepareRollback() (state.Result, error) { return a.command().PrepareRollback() }

// HelperCommand is the subcommand under which a program that runs an Agent must
// call ServeHelper. An agent without CAP_NET_ADMIN runs it through root_helper.
const HelperCommand = privsep.HelperCommand

// ServeHelper does the privileged work of the agent at the other end of the
// standard input and output, which must be of the same version.
func ServeHelper(version string) error { return privsep.Serve(version) }
