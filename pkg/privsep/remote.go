package privsep

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

const (
	// startTimeout is how long a new helper may take to start and to accept its settings.
	startTimeout = 30 * time.Second
	// requestTimeout is far above what the slowest pass takes.
	requestTimeout = 4 * time.Minute
	// healthTimeout is how long Health waits for its reply.
	healthTimeout = 20 * time.Second
	// restartDelay keeps a helper that dies at once from making the agent spin.
	restartDelay = 100 * time.Millisecond
)

// remote is a Host that sends each call to the root helper. The helper holds nothing that it
// cannot read back from the kernel. So if it dies, the next request simply starts another.
type remote struct {
	Options
	// argv is the command that starts a helper.
	argv    []string
	changed task.Signal
	// helper is the latest helper, which may have failed.
	helper atomic.Pointer[process]
	// watchers has the goroutines that run forwardChanges and watchHeartbeat for each helper.
	watchers sync.WaitGroup
	// settings are the last that a helper has accepted. A new helper is given them first.
	settings *state.Settings
	// restarts is nil until a helper has been replaced.
	restarts atomic.Pointer[restarts]
}

// restarts is what Health reports of the helpers that have been replaced.
type restarts struct {
	count     uint64
	lastCause string
}

func newRemote(opts Options, program string) *remote {
	return &remote{
		Options: opts,
		argv:    slices.Concat(opts.RootHelper, []string{program, HelperCommand}),
		changed: task.NewSignal(),
	}
}

// connect returns the running helper, or starts a new one. The methods that call it
// must all be called from one goroutine.
func (r *remote) connect() (*process, error) {
	previous := r.helper.Load()
	if previous != nil && previous.failure() == nil {
		return previous, nil
	}

	p, err := r.start(previous)
	if err != nil {
		return nil, fmt.Errorf("root_helper cannot run %q: %w", strings.Join(r.argv, " "), err)
	}
	if previous != nil {
		r.recordRestart(previous.failure())
	}

	r.helper.Store(p)
	r.watchers.Go(func() { r.forwardChanges(p) })
	r.watchers.Go(p.watchHeartbeat)
	return p, nil
}

// start returns a new helper that is ready for requests. previous is nil for the first helper.
func (r *remote) start(previous *process) (*process, error) {
	p, err := startProcess(r.argv, r.Log)
	if err != nil {
		return nil, err
	}
	if err := r.handshake(p, previous); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

// handshake checks a new helper's version, has it kill the previous helper, and gives it the settings.
func (r *remote) handshake(p, previous *process) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()

	// The versions differ if the program has been upgraded while the agent runs.
	var version string
	if err := p.call(ctx, "Version", none{}, &version); err != nil {
		return err
	}
	if version != r.Version {
		return fmt.Errorf("the program is now version %s, and the agent is still %s; restart it", version, r.Version)
	}

	previousPID := 0
	if previous != nil {
		previousPID = previous.pid
	}
	if err := p.call(ctx, "KillPrevious", previousPID, &p.pid); err != nil {
		return err
	}

	if r.settings == nil {
		return nil
	}
	return p.call(ctx, "Configure", r.settings, &none{})
}

func (r *remote) recordRestart(cause error) {
	r.Log.Warn("restarted the helper", "cause", cause)
	next := &restarts{count: 1, lastCause: cause.Error()}
	if past := r.restarts.Load(); past != nil {
		next.count += past.count
	}
	r.restarts.Store(next)
}

// forwardChanges passes a helper's notifications on to Changed, until the helper fails. It
// signals the failure too, so that a pass runs and starts a new helper.
func (r *remote) forwardChanges(p *process) {
	for {
		err := p.call(context.Background(), "AwaitChange", none{}, &none{})
		if err != nil {
			break
		}
		r.changed.Send()
	}
	time.Sleep(restartDelay)
	r.changed.Send()
}

// send sends one request and returns the reply. It starts a new helper if the last has failed.
func send[Reply any](ctx context.Context, r *remote, method string, request any) (zero Reply, err error) {
	p, err := r.connect()
	if err != nil {
		return zero, err
	}
	return sendTo[Reply](ctx, p, method, request)
}

// sendTo sends one request to a given helper, and returns the reply.
func sendTo[Reply any](ctx context.Context, p *process, method string, request any) (zero Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	// After a timeout, a late reply may still be written to this value, so it is not returned then.
	reply := new(Reply)
	if err := p.call(ctx, method, request, reply); err != nil {
		return zero, err
	}
	return *reply, nil
}

func (r *remote) Configure(s state.Settings) error {
	_, err := send[none](context.Background(), r, "Configure", s)
	if err == nil {
		r.settings = &s
	}
	return err
}

func (r *remote) Reread() {
	// If the request fails, the helper is replaced, and a new helper reads everything anyway.
	_, _ = send[none](context.Background(), r, "Reread", none{})
}

func (r *remote) Observe(q state.Query) (state.Observed, error) {
	return send[state.Observed](context.Background(), r, "Observe", q)
}

// Apply keeps the lists of want for the next patch, so the caller must not modify them afterwards.
func (r *remote) Apply(ctx context.Context, want *state.State) (state.Result, error) {
	p, err := r.connect()
	if err != nil {
		return state.Result{}, err
	}
	request := newStateRequest(&p.lastState, want)
	result, err := sendTo[state.Result](ctx, p, "Apply", request)
	if err != nil {
		return state.Result{}, err
	}
	p.lastState = *want
	return result, nil
}

func (r *remote) ApplyPeering(want state.Peering) (state.Result, error) {
	return send[state.Result](context.Background(), r, "ApplyPeering", want)
}

// ReadLearned never starts a helper, because it runs beside the passes. The next pass does that.
func (r *remote) ReadLearned() (state.LearnedTable, error) {
	return sendTo[state.LearnedTable](context.Background(), r.helper.Load(), "ReadLearned", none{})
}

// WriteLearned never starts a helper, for the same reason as ReadLearned.
func (r *remote) WriteLearned(writes []state.LearnedWrite) (state.LearnedResult, error) {
	return sendTo[state.LearnedResult](context.Background(), r.helper.Load(), "WriteLearned", writes)
}

func (r *remote) Plan(ctx context.Context, want *state.State) (state.Result, error) {
	return send[state.Result](ctx, r, "Plan", want)
}

func (r *remote) PlanPeering(want state.Peering) (state.Result, error) {
	return send[state.Result](context.Background(), r, "PlanPeering", want)
}

func (r *remote) Cleanup(ctx context.Context, base *state.State) (state.Result, error) {
	return send[state.Result](ctx, r, "Cleanup", base)
}

func (r *remote) Check(ctx context.Context, query state.CheckQuery) ([]state.Finding, error) {
	return send[[]state.Finding](ctx, r, "Check", query)
}

// Trace never starts a helper, because any goroutine may call it. It also ignores the end of
// ctx: abandoning a request stops the helper, and an interrupted "explain" must not do that.
func (r *remote) Trace(ctx context.Context, q state.TraceQuery) (state.Trace, error) {
	return sendTo[state.Trace](context.WithoutCancel(ctx), r.helper.Load(), "Trace", q)
}

// Drops never starts a helper and ignores the end of ctx, for the same reasons as Trace.
func (r *remote) Drops(ctx context.Context, bridges []state.Device) (state.Drops, error) {
	return sendTo[state.Drops](context.WithoutCancel(ctx), r.helper.Load(), "Drops", bridges)
}

func (r *remote) PrepareRollback() (state.Result, error) {
	return send[state.Result](context.Background(), r, "PrepareRollback", none{})
}

func (r *remote) SetDrained(drained bool) error {
	_, err := send[none](context.Background(), r, "SetDrained", drained)
	return err
}

// Health never starts a helper, because any goroutine may call it. If the helper does not
// answer, that is reported as the state of both the fast path and FRR.
func (r *remote) Health() state.Health {
	ctx, cancel := context.WithTimeout(context.Background(), healthTimeout)
	defer cancel()

	health := new(state.Health)
	if err := r.helper.Load().call(ctx, "Health", none{}, health); err != nil {
		health = &state.Health{
			FastPath: state.FastPathStatus{Reason: err.Error()},
			FRR:      state.FRRStatus{Checked: true, Error: err.Error()},
		}
	}

	if past := r.restarts.Load(); past != nil {
		health.HelperRestarts = past.count
		health.HelperFailure = past.lastCause
	}
	return *health
}

func (r *remote) Changed() <-chan struct{} { return r.changed }

func (r *remote) Close() {
	r.helper.Load().stop()
	r.watchers.Wait()
}
