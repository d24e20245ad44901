package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"ovn-bgp-agent/pkg/agent"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/logging"
)

// run is the agent itself.
func run(ctx context.Context, sources *config.Sources) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// A reader of the log that has gone would otherwise end the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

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
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for current := cfg; ; {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
			}
			if next, err := reload(ctx, sources, a, logs, current.Logging); err != nil {
				log.Error("reload failed; keeping the old settings", "error", err)
			} else {
				current = next
				log.Info("reloaded the configuration")
			}
		}
	})
	if err = a.Run(ctx); err != nil && (cfg.Logging.File != "" || cfg.Logging.Syslog) {
		log.Error("cannot start", "error", err) // Not only the caller should learn why.
	}
	return err
}

func reload(ctx context.Context, sources *config.Sources, a *agent.Agent, logs *logging.Log, old config.Logging) (config.Config, error) {
	cfg, warnings, err := sources.Load()
	logWarnings(logs.Logger(), warnings)
	if err == nil {
		err = logs.Reconfigure(cfg.Logging)
	}
	if err == nil {
		err = a.Reload(ctx, cfg)
	}
	if err != nil {
		// This also reopens the file, as log rotation expects of any SIGHUP.
		return cfg, errors.Join(err, logs.Reconfigure(old))
	}
	return cfg, nil
}

func logWarnings(log *slog.Logger, warnings []config.Warning) {
	for _, w := range warnings {
		log.With(logging.ModuleKey, "config").Warn(w.String())
	}
}
