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

// queryTimeout is how long a subcommand waits for the running agent's answer.
const queryTimeout = 2 * time.Minute

// agentQuery is the work of a subcommand that sends a request to the running agent, and
// prints the answer of type T.
type agentQuery[T any] struct {
	send      func(ctx context.Context, client status.Client) (T, error)
	printText func(io.Writer, T) error
	// succeeded decides the exit status from the answer.
	succeeded func(T) bool
	// extraTimeout, if set, is added to queryTimeout. It is a function because it depends on
	// flags, which are parsed later.
	extraTimeout func() time.Duration
}

// attachTo makes cmd run the query, and gives it the flags --socket and --json.
func (q agentQuery[T]) attachTo(cmd *cobra.Command) {
	var client status.Client
	cmd.Flags().StringVar(&client.Socket, "socket", config.DefaultStatusSocket, "`path` of the agent's status_socket")
	printResult := addOutput(cmd, q.printText, q.succeeded)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		timeout := queryTimeout
		if q.extraTimeout != nil {
			timeout += q.extraTimeout()
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()

		answer, err := q.send(ctx, client)
		if errors.Is(err, status.ErrNotRunning) {
			printError(err)
			return exitNotRunning
		}
		if err != nil {
			return err
		}
		return printResult(answer)
	}
}
