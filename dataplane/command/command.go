// Package command runs the programs through which the agent reaches OVS:
// without a shell, for a limited time, and with their words in the error.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// maxMessage bounds what an error quotes of a program's output.
	maxMessage = 400
	// maxOutput bounds the memory that a runaway program can cost.
	maxOutput = 64 << 20
)

// ErrTimeout is in the error of a program that took too long.
var ErrTimeout = errors.New("did not finish")

// Run runs a program with the given input and returns its standard output. A
// program that takes too long is killed with its children, since deployers
// wrap these tools in scripts. It also dies with the agent.
func Run(ctx context.Context, timeout time.Duration, input, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w within %s", ErrTimeout, timeout))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout := &capped{room: maxOutput, full: func() { stop(fmt.Errorf("printed more than %d MiB", maxOutput>>20)) }}
	stderr := &capped{room: 16 * maxMessage, full: func() {}}

	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // A child that left the group may hold the pipes open.
	// The parent-death signal is tied to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := cmd.Run()
	switch {
	case err == nil && stdout.room >= 0:
		return stdout.kept.String(), nil
	case errors.Is(context.Cause(ctx), context.Canceled):
		return "", fmt.Errorf("%s: %w", program, context.Canceled)
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s %w", program, context.Cause(ctx))
	}
	if said := strings.Fields(fmt.Sprintf("%s %.*s", &stderr.kept, 16*maxMessage, stdout.kept.Bytes())); len(said) > 0 {
		return "", fmt.Errorf("%s: %w: %.*s", program, err, maxMessage, strings.Join(said, " "))
	}
	return "", fmt.Errorf("%s: %w", program, err)
}

// capped keeps what it has room for, and calls full when it has had to drop some.
type capped struct {
	kept bytes.Buffer
	room int
	full func()
}

func (c *capped) Write(p []byte) (int, error) {
	c.kept.Write(p[:max(0, min(len(p), c.room))])
	if c.room = max(c.room-len(p), -1); c.room < 0 {
		c.full()
	}
	return len(p), nil
}
