package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/status"
)

const askTimeout = 2 * time.Minute

// question is a subcommand that asks the running agent.
type question[T any] struct {
	ask  func(ctx context.Context, client status.Client) (T, error)
	text func(io.Writer, T) error
	// good decides the exit status. Without it, any answer is a success.
	good func(T) bool
	// extra is how much longer than others the answer may take. It may be nil.
	extra func() time.Duration
}

func (q question[T]) attach(cmd *cobra.Command) *cobra.Command {
	var client status.Client
	cmd.Flags().StringVar(&client.Socket, "socket", config.DefaultStatusSocket, "`path` of the agent's status_socket")
	show := addOutput(cmd, q.text, q.good)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		timeout := askTimeout
		if q.extra != nil {
			timeout += q.extra()
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		answer, err := q.ask(ctx, client)
		if errors.Is(err, status.ErrNotRunning) {
			complain(err)
			return exitNotRunning
		} else if err != nil {
			return err
		}
		return show(answer)
	}
	return cmd
}
