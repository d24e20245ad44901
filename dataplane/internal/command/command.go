// Package command runs the programs through which the agent reaches OVS and
// FRR: without a shell, for a limited time, and with their words in the error.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// maxMessage bounds what an error quotes of a program's output.
const maxMessage = 400

// Run runs a program with the given input and returns its standard output.
func Run(ctx context.Context, timeout time.Duration, input, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	cmd.WaitDelay = time.Second // A child of the program may hold the pipes open.
	err := cmd.Run()
	switch {
	case err == nil:
		return stdout.String(), nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "", fmt.Errorf("%s did not finish within %s", program, timeout)
	}
	if said := strings.Join(strings.Fields(stderr.String()+" "+stdout.String()), " "); said != "" {
		return "", fmt.Errorf("%s: %w: %.*s", program, err, maxMessage, said)
	}
	return "", fmt.Errorf("%s: %w", program, err)
}
