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
	"ovn-bgp-agent/pkg/mode"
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
	flags := addStandaloneFlags(cmd)
	output := cmd.Flags().String("output", "", "`path` of the new archive (default ovn-bgp-agent-report-TIME.tar.gz)")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		name := "ovn-bgp-agent-report-" + time.Now().UTC().Format("20060102T150405Z")
		path := cmp.Or(*output, name+".tar.gz")
		archive, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}

		files := flags.collectReport(cmd.Context())
		writeErr := bugreport.Write(archive, name, files)
		closeErr := archive.Close()
		if err := errors.Join(writeErr, closeErr); err != nil {
			return fmt.Errorf("the archive is incomplete: %w", err)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Look through it before you share it.\n", path)
		return err
	}
	return cmd
}

// collectReport gathers the files of a bug report. Each of its three slow parts has its own
// timeout, so that one which hangs does not leave the others empty.
func (f *standaloneFlags) collectReport(ctx context.Context) []bugreport.File {
	hostCtx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	cfg, warnings, loadErr := f.sources.Load()

	// The host is read before the check, which loads eBPF programs of its own.
	files := bugreport.Host(hostCtx, version, mode.LocalDatabase(cfg))
	// The report has the parsed settings and not their files, which may hold the secrets of
	// other services.
	files = append(files, jsonFile("configuration.json", cfg, loadErr))
	files = append(files, statusFile(ctx, cfg))

	checked := f.check(ctx, cfg, warnings, loadErr)
	return append(files, jsonFile("check.json", checked, nil))
}

// statusFile asks the running agent for its status.
func statusFile(ctx context.Context, cfg config.Config) bugreport.File {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	client := status.Client{Socket: cmp.Or(cfg.StatusSocket, config.DefaultStatusSocket)}
	current, err := client.Status(ctx)
	return jsonFile("status.json", current, err)
}

// jsonFile returns a file that holds the value as JSON. If err is set, or the value cannot
// be encoded, the file holds that error instead.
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
