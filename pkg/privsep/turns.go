package privsep

import (
	"cmp"
	"context"

	"ovn-bgp-agent/dataplane/state"
)

// A pass in the helper stops for each of the agent's turns, and only the agent
// sends requests. So the reply to a request is either a turn, which the agent
// ends by the request Resume, or the result.

// Progress is the reply to a request that starts or resumes a pass.
type Progress struct {
	Turn    *state.Turn   `json:"turn,omitempty"`
	Result  state.Result  `json:"result,omitzero"`
	Amended state.Amended `json:"amended,omitzero"`
	err     error
}

func (s *service) Apply(want *state.State, reply *Progress) error {
	return s.start(reply, func(p *Progress) { p.Result, p.err = s.host.Apply(s.ctx, want) })
}

func (s *service) Amend(change state.Amendment, reply *Progress) error {
	return s.start(reply, func(p *Progress) { p.Amended = s.host.Amend(change) })
}

func (s *service) Plan(want *state.State, reply *Progress) error {
	return s.start(reply, func(p *Progress) { p.Result, p.err = s.host.Plan(s.ctx, want) })
}

func (s *service) Retire(base *state.State, reply *Progress) error {
	return s.start(reply, func(p *Progress) { p.Result, p.err = s.host.Retire(s.ctx, base) })
}

func (s *service) Resume(done bool, reply *Progress) error {
	send(s.ctx, s.resumed, done)
	*reply = receive(s.ctx, s.progress)
	return cmp.Or(reply.err, s.ctx.Err())
}

func (s *service) start(reply *Progress, pass func(*Progress)) error {
	s.mu.Lock()
	go func() {
		defer s.mu.Unlock()
		var end Progress
		pass(&end)
		send(s.ctx, s.progress, end)
	}()
	*reply = receive(s.ctx, s.progress)
	return cmp.Or(reply.err, s.ctx.Err())
}

// giveTurn fails once the agent has gone, which keeps the pass from unwiring.
func (s *service) giveTurn(turn state.Turn) bool {
	return send(s.ctx, s.progress, Progress{Turn: &turn}) && receive(s.ctx, s.resumed)
}

func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

func receive[T any](ctx context.Context, from <-chan T) (value T) {
	select {
	case value = <-from:
	case <-ctx.Done():
	}
	return value
}

// pass runs one in the helper, and takes the agent's turns.
func (r *remote) pass(ctx context.Context, method string, request any) (Progress, error) {
	p, err := r.connect()
	if err != nil {
		return Progress{}, err
	}
	for {
		reply, err := askProcess[Progress](ctx, p, method, request)
		if reply.Turn == nil {
			return reply, err
		}
		method, request = "Resume", r.delegate(*reply.Turn)
	}
}

func (r *remote) SetDelegate(delegate func(state.Turn) bool) { r.delegate = delegate }

func (r *remote) Apply(ctx context.Context, want *state.State) (state.Result, error) {
	reply, err := r.pass(ctx, "Apply", want)
	return reply.Result, err
}

func (r *remote) Amend(change state.Amendment) state.Amended {
	reply, _ := r.pass(context.Background(), "Amend", change) // The Apply that follows meets the error too.
	return reply.Amended
}

func (r *remote) Plan(ctx context.Context, want *state.State) (state.Result, error) {
	reply, err := r.pass(ctx, "Plan", want)
	return reply.Result, err
}

func (r *remote) Retire(ctx context.Context, base *state.State) (state.Result, error) {
	reply, err := r.pass(ctx, "Retire", base)
	return reply.Result, err
}
