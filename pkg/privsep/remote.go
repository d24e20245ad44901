package privsep

import (
	"cmp"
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
	startTimeout = 30 * time.Second
	// workTimeout is far above what the slowest pass takes.
	workTimeout   = 4 * time.Minute
	healthTimeout = 20 * time.Second
	// restartDelay keeps a helper that dies at once from making the agent spin.
	restartDelay = 100 * time.Millisecond
)

// remote is a Host in a helper. The helper holds nothing that it cannot read
// back from the kernel, so the next request simply starts another if it dies.
type remote struct {
	Options
	argv     []string
	changed  task.Signal
	helper   atomic.Pointer[process]
	watchers sync.WaitGroup
	// settings are the last that a helper accepted, for its successor.
	settings *state.Settings
	// restarts is nil until a helper has been replaced.
	restarts atomic.Pointer[restarts]
}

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

// connect returns the running helper, or else a new one.
func (r *remote) connect() (*process, error) {
	old := r.helper.Load()
	if old != nil && old.failure() == nil {
		return old, nil
	}
	p, err := r.start(old)
	if err != nil {
		return nil, fmt.Errorf("root_helper cannot run %q: %w", strings.Join(r.argv, " "), err)
	}
	if old != nil {
		r.Log.Warn("restarted the helper", "cause", old.failure())
		r.restarts.Store(&restarts{cmp.Or(r.restarts.Load(), new(restarts)).count + 1, old.failure().Error()})
	}
	r.helper.Store(p)
	r.watchers.Go(func() { r.watch(p) })
	r.watchers.Go(p.watchHeartbeat)
	return p, nil
}

func (r *remote) start(predecessor *process) (*process, error) {
	p, err := startProcess(r.argv, r.Log)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	var version string
	err = p.call(ctx, "Version", none{}, &version)
	if err == nil && version != r.Version {
		err = fmt.Errorf("the program is now version %s, and the agent is still %s; restart it", version, r.Version)
	}
	if err == nil {
		err = p.call(ctx, "Succeed", cmp.Or(predecessor, new(process)).pid, &p.pid)
	}
	if err == nil && r.settings != nil {
		err = p.call(ctx, "Configure", r.settings, &none{})
	}
	if err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

// watch passes on the helper's notifications. Its end is one too.
func (r *remote) watch(p *process) {
	for alive := true; alive; {
		if alive = p.call(context.Background(), "AwaitChange", none{}, &none{}) == nil; !alive {
			time.Sleep(restartDelay)
		}
		r.changed.Send()
	}
}

// ask sends one request, to a new helper if need be.
func ask[Reply any](ctx context.Context, r *remote, method string, request any) (zero Reply, err error) {
	p, err := r.connect()
	if err != nil {
		return zero, err
	}
	return askProcess[Reply](ctx, p, method, request)
}

func askProcess[Reply any](ctx context.Context, p *process, method string, request any) (zero Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	reply := new(Reply)
	if err := p.call(ctx, method, request, reply); err != nil {
		return zero, err
	}
	return *reply, nil
}

func (r *remote) Configure(s state.Settings) error {
	_, err := ask[none](context.Background(), r, "Configure", s)
	if err == nil {
		r.settings = &s
	}
	return err
}

func (r *remote) Reread() {
	_, _ = ask[none](context.Background(), r, "Reread", none{}) // A new helper reads everything anyway.
}

func (r *remote) Observe(q state.Query) (state.Observed, error) {
	return ask[state.Observed](context.Background(), r, "Observe", q)
}

func (r *remote) Apply(ctx context.Context, want *state.State) (state.Result, error) {
	p, err := r.connect()
	if err != nil {
		return state.Result{}, err
	}
	result, err := askProcess[state.Result](ctx, p, "Apply", newStateRequest(&p.lastState, want))
	if err != nil {
		return state.Result{}, err
	}
	p.lastState = *want
	return result, nil
}

func (r *remote) ApplyPeering(want state.Peering) (state.Result, error) {
	p, err := r.connect()
	if err != nil {
		return state.Result{}, err
	}
	request := newPeeringRequest(p.lastPeering, want)
	result, err := askProcess[state.Result](context.Background(), p, "ApplyPeering", request)
	if err != nil {
		return state.Result{}, err
	}
	p.lastPeering = want
	return result, nil
}

func (r *remote) Plan(ctx context.Context, want *state.State) (state.Result, error) {
	return ask[state.Result](ctx, r, "Plan", want)
}

func (r *remote) PlanPeering(want state.Peering) (state.Result, error) {
	return ask[state.Result](context.Background(), r, "PlanPeering", want)
}

func (r *remote) Retire(ctx context.Context, base *state.State) (state.Result, error) {
	return ask[state.Result](ctx, r, "Retire", base)
}

func (r *remote) Check(ctx context.Context, trial state.Trial) ([]state.Finding, error) {
	return ask[[]state.Finding](ctx, r, "Check", trial)
}

// Trace starts no helper, since any goroutine may call it. It outlasts a caller
// who gives up, because to give up on a request is to end the helper.
func (r *remote) Trace(ctx context.Context, q state.TraceQuery) (state.Trace, error) {
	return askProcess[state.Trace](context.WithoutCancel(ctx), r.helper.Load(), "Trace", q)
}

// Drops is like Trace in all that.
func (r *remote) Drops(ctx context.Context, bridges []state.Device) (state.Drops, error) {
	return askProcess[state.Drops](context.WithoutCancel(ctx), r.helper.Load(), "Drops", bridges)
}

func (r *remote) PrepareRollback() (state.Result, error) {
	return ask[state.Result](context.Background(), r, "PrepareRollback", none{})
}

func (r *remote) SetDrained(drained bool) error {
	_, err := ask[none](context.Background(), r, "SetDrained", drained)
	return err
}

// Health starts no helper, since any goroutine may call it.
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
		health.HelperRestarts, health.HelperFailure = past.count, past.lastCause
	}
	return *health
}

func (r *remote) Changed() <-chan struct{} { return r.changed }

func (r *remote) Close() {
	r.helper.Load().stop()
	r.watchers.Wait()
}
