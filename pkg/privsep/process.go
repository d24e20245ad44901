package privsep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// exitTimeout is how long a helper may take to exit after its input has been closed.
const exitTimeout = 5 * time.Second

// process is the agent's handle on one helper process.
type process struct {
	client *rpc.Client
	cmd    *exec.Cmd
	// pid is the helper's own PID. That of cmd may be sudo's.
	pid int

	// ended is closed once the process has exited. exitCause then says why.
	ended     chan struct{}
	exitCause error
	// stopped is set once the agent has given up on the process, which may still exist.
	stopped atomic.Bool
	// frozen is set if the agent gave up because of missed heartbeats.
	frozen atomic.Bool

	// lastState is the last that this helper has applied without an error. The next request is a patch to it.
	lastState state.State
}

// startProcess starts a helper, and relays its log from then on.
func startProcess(argv []string, log *slog.Logger) (*process, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	// A new session has no terminal, so sudo fails at once instead of asking for a password.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	stderr, stderrErr := cmd.StderrPipe()
	if err := errors.Join(stdinErr, stdoutErr, stderrErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	p := &process{
		client: jsonrpc.NewClient(pipePair{stdout, stdin}),
		cmd:    cmd,
		ended:  make(chan struct{}),
	}
	go p.awaitExit(stderr, log)
	return p, nil
}

// awaitExit relays the helper's log until the process exits, and then records why it did.
func (p *process) awaitExit(stderr io.Reader, log *slog.Logger) {
	defer close(p.ended)
	plainText := relayLog(stderr, log)

	cause := p.cmd.Wait()
	if cause == nil {
		cause = errors.New("exit status 0")
	}
	if plainText != "" {
		cause = fmt.Errorf("%w: %s", cause, plainText)
	}
	p.exitCause = cause
}

// call sends one request, and waits for the reply. If none comes before ctx ends or the
// connection breaks, call stops the helper, because the helper's state is then unknown.
func (p *process) call(ctx context.Context, method string, request, reply any) error {
	done := make(chan error, 1)
	go func() { done <- p.client.Call(serviceName+"."+method, request, reply) }()

	select {
	case <-ctx.Done():
		p.stop()
		return fmt.Errorf("the helper did not answer: %w", ctx.Err())
	case err := <-done:
		// A ServerError is the helper's own reply, so the helper still works.
		_, isReply := errors.AsType[rpc.ServerError](err)
		if err == nil || isReply {
			return err
		}
		p.stop()
		return p.failure()
	}
}

// failure returns why the helper can no longer be used, or nil if it can.
func (p *process) failure() error {
	if p.frozen.Load() {
		return fmt.Errorf("the helper did not answer for %v", maxMissedHeartbeats*heartbeatInterval)
	}
	select {
	case <-p.ended:
		return fmt.Errorf("the helper ended: %w", p.exitCause)
	default:
	}
	if p.stopped.Load() {
		return errors.New("the helper does not answer")
	}
	return nil
}

// stop makes the helper exit by closing its input, because the agent may not signal a process
// of root. It may be called more than once.
func (p *process) stop() {
	p.stopped.Store(true)
	_ = p.client.Close() // Close fails only if the client is closed already.
	if p.frozen.Load() {
		return // A frozen helper does not read its input. The next helper kills it.
	}

	select {
	case <-p.ended:
	case <-time.After(exitTimeout):
		_ = p.cmd.Process.Kill() // Nothing is left to try if this is forbidden.
	}
}
