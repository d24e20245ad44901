package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/status"
)

const askTimeout = 30 * time.Second

func newStatusCommand() *cobra.Command {
	var (
		client      status.Client
		asJSON, all bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether the running agent is ready, and what it exposes",
		Long: `Show whether the running agent is ready, and what it exposes.

The exit status is 0 if it is ready, 1 if it is not, and 3 if none is running.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), askTimeout)
			defer cancel()
			s, err := client.Status(ctx)
			if errors.Is(err, status.ErrNotRunning) {
				complain(err)
				return exitNotRunning
			} else if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), s)
			} else {
				err = printStatus(cmd.OutOrStdout(), s, all)
			}
			if err == nil && !s.Ready {
				return exitFailure
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&all, "all", false, "list every exposed prefix, however many there are")
	cmd.Flags().StringVar(&client.Socket, "socket", config.DefaultStatusSocket, "the agent's status_socket")
	return cmd
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
