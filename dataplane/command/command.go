// Package command runs external programs, such as the tools of Open vSwitch. It uses no shell,
// limits a program's time and output, and quotes the program's complaint in the error.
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
	// maxMessage limits how much of a program's output an error quotes.
	maxMessage = 400
	// maxRawMessage is how much output is looked at for that quote. It is more than maxMessage,
	// because runs of white space are collapsed.
	maxRawMessage = 16 * maxMessage
	// maxOutput limits the memory that a runaway program can cost.
	maxOutput = 64 << 20
)

// ErrTimeout is wrapped in the error of a program that took too long.
var ErrTimeout = errors.New("did not finish")

var errTooMuchOutput = fmt.Errorf("printed more than %d MiB", maxOutput>>20)

// Run runs a program with the given standard input, and returns its standard output.
//
// A program that takes too long or prints too much is killed together with its children,
// since deployers wrap these tools in scripts. The program is also killed if the agent dies.
func Run(ctx context.Context, timeout time.Duration, input, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w within %s", ErrTimeout, timeout))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	stdout := &limitedBuffer{limit: maxOutput, onOverflow: func() { abort(errTooMuchOutput) }}
	stderr := &limitedBuffer{limit: maxRawMessage, onOverflow: func() {}}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	cmd.Stdout = stdout
	cmd.Stderr = stderr

	err := runInOwnGroup(cmd)
	switch {
	case err == nil && !stdout.overflowed:
		return stdout.kept.String(), nil
	case errors.Is(context.Cause(ctx), context.Canceled):
		return "", fmt.Errorf("%s: %w", program, context.Canceled)
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s %w", program, context.Cause(ctx))
	}

	output := fmt.Sprintf("%s %.*s", stderr.kept.Bytes(), maxRawMessage, stdout.kept.Bytes())
	message := strings.Join(strings.Fields(output), " ")
	if message == "" {
		return "", fmt.Errorf("%s: %w", program, err)
	}
	return "", fmt.Errorf("%s: %w: %.*s", program, err, maxMessage, message)
}

// runInOwnGroup runs cmd in a new process group, and kills the whole group when cmd's context ends.
func runInOwnGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // A child that has left the group may hold the pipes open.

	// The kernel sends the parent-death signal when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return cmd.Run()
}

// limitedBuffer keeps the first limit bytes that are written to it, and drops the rest.
type limitedBuffer struct {
	limit int
	// onOverflow is called for each write of which a part is dropped.
	onOverflow func()

	kept       bytes.Buffer
	overflowed bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	fits := min(len(p), b.limit-b.kept.Len())
	b.kept.Write(p[:fits])
	if fits < len(p) {
		b.overflowed = true
		b.onOverflow()
	}
	return len(p), nil
}
