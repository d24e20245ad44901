package privsep

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// exitTimeout is how long a helper may take to notice that its input has ended.
const exitTimeout = 5 * time.Second

// process is one run of the helper.
type process struct {
	client *rpc.Client
	cmd    *exec.Cmd
	// ended is closed once the process has gone, and cause then says why.
	ended chan struct{}
	cause error
	// stopped is set once it has been given up, though it may be frozen still.
	stopped atomic.Bool
	// frozen is set if that was for missed heartbeats.
	frozen atomic.Bool
	// pid is the helper's own, where cmd may be sudo.
	pid int
	// lastState and lastPeering are the last that this helper has applied without an
	// error. The next requests are patches to them.
	lastState   state.State
	lastPeering state.Peering
}

func startProcess(argv []string, log *slog.Logger) (*process, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	// Without a terminal, sudo fails at once instead of asking for a password.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(errIn, errOut, errErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{client: jsonrpc.NewClient(duplex{stdout, stdin}), cmd: cmd, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		said := relayLog(stderr, log)
		p.cause = cmp.Or(cmd.Wait(), errors.New("exit status 0"))
		if said != "" {
			p.cause = fmt.Errorf("%w: %s", p.cause, said)
		}
	}()
	return p, nil
}

// call ends the process unless it answers, since its state is unknown then.
func (p *process) call(ctx context.Context, method string, request, reply any) error {
	answered := make(chan error, 1)
	go func() { answered <- p.client.Call(serviceName+"."+method, request, reply) }()
	select {
	case <-ctx.Done():
		p.stop()
		return fmt.Errorf("the helper did not answer: %w", ctx.Err())
	case err := <-answered:
		if _, refused := errors.AsType[rpc.ServerError](err); refused || err == nil {
			return err
		}
	}
	p.stop()
	return p.failure()
}

// failure is nil while the process is usable.
func (p *process) failure() error {
	if p.frozen.Load() {
		return fmt.Errorf("the helper did not answer for %v", missedHeartbeats*heartbeat)
	}
	select {
	case <-p.ended:
		return fmt.Errorf("the helper ended: %w", p.cause)
	default:
	}
	if p.stopped.Load() {
		return errors.New("the helper does not answer")
	}
	return nil
}

// stop ends the helper's input, as the agent may not signal a process of root.
func (p *process) stop() {
	p.stopped.Store(true)
	_ = p.client.Close() // It fails only if it is closed already.
	if p.frozen.Load() {
		return // Its successor ends it.
	}
	select {
	case <-p.ended:
	case <-time.After(exitTimeout):
		_ = p.cmd.Process.Kill() // Nothing is left to try if this is forbidden.
	}
}

// relayLog repeats the helper's records. It returns the first of what else was
// written, which is where sudo complains.
func relayLog(r io.Reader, log *slog.Logger) string {
	const enough = 400
	var said strings.Builder
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		var record map[string]any
		var level slog.Level
		if json.Unmarshal(lines.Bytes(), &record) != nil || level.UnmarshalText(fmt.Append(nil, record[slog.LevelKey])) != nil {
			log.Debug("the helper wrote", "text", lines.Text())
			if said.Len() < enough {
				fmt.Fprintf(&said, "%.*s ", enough, lines.Text())
			}
			continue
		}
		with := log
		for _, key := range slices.Sorted(maps.Keys(record)) {
			if key != slog.TimeKey && key != slog.LevelKey && key != slog.MessageKey {
				with = with.With(key, record[key])
			}
		}
		with.Log(context.Background(), level, fmt.Sprint(record[slog.MessageKey]))
	}
	_, _ = io.Copy(io.Discard, r) // After too long a line, the helper must not block.
	return strings.TrimSpace(said.String())
}
