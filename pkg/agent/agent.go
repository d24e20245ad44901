// Package agent runs the loop that keeps a node equal to what OVN asks of it.
//
// Start-up, a change in a database, drift on the host and the periodic check all
// run the same pass, in one goroutine; events only ask for one. While all is well,
// the pass for a few changed ports is narrowed to their addresses. Stopping
// changes nothing on the host.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/metrics"
	"ovn-bgp-agent/pkg/internal/privsep"
	"ovn-bgp-agent/pkg/internal/speaker"
	"ovn-bgp-agent/pkg/internal/vswitch"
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
	monitor *metrics.Monitor
	// calls carries work that must not run beside a pass.
	calls chan func()
	// poked asks for a pass after a connection or a session has changed.
	poked chan struct{}
	// last is what the status is made from. Only the loop stores it.
	last atomic.Pointer[outcome]
	// busySince is set during a pass.
	busySince atomic.Pointer[time.Time]

	// The rest belongs to the loop, once Run has set it up.
	cfg        config.Config
	host       privsep.Host
	speaker    *speaker.Speaker // nil with FRR
	vswitch    *vswitch.Store
	driver     driver.Driver
	local, ovn *connection
	router     *localRouter
	memory     memory
	journal    journal
	notified   string
	passes     uint64
	writes     uint64
}

// New returns an agent that has done nothing yet.
func New(cfg config.Config, opts Options) *Agent {
	a := &Agent{log: opts.Log, version: opts.Version, cfg: cfg, calls: make(chan func()), poked: make(chan struct{}, 1)}
	if a.log == nil {
		a.log = slog.Default()
	}
	a.journal.log = a.log
	a.monitor = metrics.New(a.status, a.alive)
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
// The process loses the capabilities that the agent does not need.
func (a *Agent) Run(ctx context.Context) error {
	socket, err := listen(a.cfg.StatusSocket)
	if errors.Is(err, errAlreadyRunning) {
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
	if err := a.openHost(); err != nil {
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
	if err := a.openDatabases(); err != nil {
		return err
	}
	defer a.closeDatabases()

	a.log.Info("started", "version", a.version, "driver", a.cfg.Driver, "method", a.cfg.Method,
		"speaker", a.cfg.BGP.Speaker, "dataplane", a.cfg.Dataplane.Mode)
	a.last.Store(a.newOutcome("the first pass has not run yet"))
	defer a.serve(socket, a.commands())()
	defer a.serve(monitoring, a.monitor.Handler())()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { a.feedWatchdog(ctx) })
	// Units that wait for this one must not hang on a database that is away.
	a.notify(daemon.SdNotifyReady)
	a.loop(ctx)
	a.notify(daemon.SdNotifyStopping)
	a.log.Info("stopped; routes and wiring stay in place")
	return nil
}

func (a *Agent) openHost() (err error) {
	a.host, err = privsep.Open(privsep.Options{RootHelper: a.cfg.RootHelper, Version: a.version, Log: a.log})
	return err
}

// openDatabases connects to the local database, which may say where OVN is.
func (a *Agent) openDatabases() error {
	hostname, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("read the host name: %w", err)
	}
	a.vswitch, a.driver = vswitch.New(hostname), newDriver(a.cfg)
	a.local = &connection{store: a.vswitch, log: a.log, changed: a.poke}
	a.ovn = &connection{store: a.driver, log: a.log, changed: a.poke}
	a.router = a.newLocalRouter()
	return a.local.use(localOptions(a.cfg))
}

func (a *Agent) closeDatabases() {
	a.local.close()
	a.ovn.close()
	a.router.close()
}

// HelperCommand is the subcommand under which a program that runs an Agent must
// call ServeHelper. An agent without CAP_NET_ADMIN runs it through root_helper.
const HelperCommand = privsep.HelperCommand

// ServeHelper does the privileged work of the agent at the other end of the
// standard input and output, which must be of the same version.
func ServeHelper(version string) error { return privsep.Serve(version) }
