package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/bugreport"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/status"
)

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Write an archive for a bug report",
		Long: `Write an archive for a bug report. It has the versions, the configuration, the
status, the findings of "check", and the state of the kernel, OVS, FRR and eBPF.
It changes no setting, and needs neither a running agent nor a good configuration.
Run it as root. What cannot be read is noted in the archive.

Passwords are left out. Addresses, and the names of tenants' resources, are not.`,
		Example: "  ovn-bgp-agent report --config-dir /etc/ovn-bgp-agent",
		Args:    cobra.NoArgs,
	}
	s := newStandalone(cmd)
	output := cmd.Flags().String("output", "", "`path` of the new archive (default ovn-bgp-agent-report-TIME.tar.gz)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		name := "ovn-bgp-agent-report-" + time.Now().UTC().Format("20060102T150405Z")
		file, err := os.OpenFile(cmp.Or(*output, name+".tar.gz"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), s.timeout)
		defer cancel()
		cfg, warnings, loadErr := s.sources.Load()
		// The host comes first, since the check loads programs of its own.
		files := append(bugreport.Host(ctx, version, string(cfg.OVSDB)),
			// These are the settings as parsed. The files may hold other services' secrets.
			jsonFile("configuration.json", cfg, loadErr), statusFile(cmd.Context(), cfg),
			jsonFile("check.json", s.check(cmd.Context(), cfg, warnings, loadErr), nil))
		if err := errors.Join(bugreport.Write(file, name, files), file.Close()); err != nil {
			return fmt.Errorf("the archive is incomplete: %w", err)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Look through it before you share it.\n", file.Name())
		return err
	}
	return cmd
}

func statusFile(ctx context.Context, cfg config.Config) bugreport.File {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	running, err := status.Client{Socket: cmp.Or(cfg.StatusSocket, config.DefaultStatusSocket)}.Status(ctx)
	return jsonFile("status.json", running, err)
}

// jsonFile has the error, if there is one, in place of the value.
func jsonFile[T any](name string, value T, err error) bugreport.File {
	var text strings.Builder
	if err == nil {
		err = printJSON(&text, value)
	}
	if err != nil {
		_ = printJSON(&text, map[string]string{"error": err.Error()}) // Strings always encode.
	}
	return bugreport.File{Name: name, Text: text.String()}
}
