package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"

	"ovn-bgp-agent/pkg/agent"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/logging"
)

// gcPercent is how far the heap may grow between two garbage collections. With Go's default
// of 100, a failover on a node with 1,000 ports takes the agent past 64 MiB.
const gcPercent = 75

// runAgent runs the agent in the foreground, until SIGTERM or SIGINT.
func runAgent(ctx context.Context, sources *config.Sources) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// Without this, SIGPIPE would end the process when the program that reads the log exits.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}

	cfg, warnings, err := sources.Load()
	if err != nil {
		printWarnings(warnings)
		return err
	}
	logs, err := logging.New(cfg.Logging)
	if err != nil {
		return err
	}
	defer logs.Close()
	log := logs.Logger()
	logWarnings(log, warnings)

	a := agent.New(cfg, agent.Options{Log: log, Version: version, LogQueue: logs})
	r := reloader{sources: sources, agent: a, logs: logs, logSettings: cfg.Logging}
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop() // This runs before the Wait, and ends the reloader.
	wg.Go(func() { r.run(ctx, hangups) })

	err = a.Run(ctx)
	// The caller prints the error on standard error. An operator who reads a log file or
	// syslog instead must find it there too.
	logsElsewhere := cfg.Logging.File != "" || cfg.Logging.Syslog
	if err != nil && logsElsewhere {
		log.Error("cannot start", "error", err)
	}
	return err
}

// reloader applies a changed configuration to a running agent and its log.
type reloader struct {
	sources *config.Sources
	agent   *agent.Agent
	logs    *logging.Log
	// logSettings are those in effect. A failed reload returns to them.
	logSettings config.Logging
}

// run reloads at each SIGHUP, until ctx ends.
func (r *reloader) run(ctx context.Context, hangups <-chan os.Signal) {
	log := r.logs.Logger()
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}

		err := r.reload(ctx)
		r.agent.NoteReload(err)
		if err != nil {
			// This also reopens the log file, which log rotation expects of every SIGHUP.
			restoreErr := r.logs.Reconfigure(r.logSettings)
			log.Error("reload failed; keeping the old settings", "error", errors.Join(err, restoreErr))
			continue
		}
		log.Info("reloaded the configuration")
	}
}

func (r *reloader) reload(ctx context.Context) error {
	cfg, warnings, err := r.sources.Load()
	logWarnings(r.logs.Logger(), warnings)
	if err != nil {
		return err
	}
	if err := r.logs.Reconfigure(cfg.Logging); err != nil {
		return err
	}
	if err := r.agent.Reload(ctx, cfg); err != nil {
		return err
	}
	r.logSettings = cfg.Logging
	return nil
}

func logWarnings(log *slog.Logger, warnings []config.Warning) {
	for _, w := range warnings {
		log.With(logging.ModuleKey, "config").Warn(w.String())
	}
}
