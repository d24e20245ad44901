package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/state"
)

// SetDelegate names who writes what needs no privilege. Apply, Amend, Plan and
// Retire call it for each state.Phase, and it reports whether it has done that.
//
// Without a delegate, a caller with a speaker of its own withdraws before Apply,
// and afterwards announces all but what the result holds back.
func (d *Dataplane) SetDelegate(delegate func(state.Turn) bool) { d.delegate = delegate }

func (d *Dataplane) newPass(ctx context.Context, s scope, want *state.State) *pass {
	return &pass{ctx: ctx, scope: s, want: want, reader: d.reader, writer: d.writer, delegate: d.delegate, announced: d.announced}
}

// Apply makes the host equal to want, and writes only what differs. A failed
// write costs only its own object and what depends on it, and is listed in the
// result. An error means that the host could not be read, and nothing was removed.
func (d *Dataplane) Apply(ctx context.Context, want *state.State) (state.Result, error) {
	p := d.newPass(ctx, whole, want)
	result, err := p.run()
	if d.announced, d.settled = p.announced, nil; p.settled() {
		d.settled = want.With(state.Exposure{})
	}
	return result, err
}

// Amend is Apply for the state.Diff between the last State and the next, and
// looks only at its objects. It is done only if the last pass went through, the
// host has not drifted since, and every write succeeds. Otherwise the caller
// applies the whole State, which also reports the faults.
//
// An empty amendment tells whether a signal of Changed was only about Health.
func (d *Dataplane) Amend(change state.Amendment) state.Amended {
	if d.settled == nil || d.drifted.Load() || d.frr.Overdue() {
		d.settled = nil
		return state.Amended{}
	}
	p := d.newPass(context.Background(), narrow, d.settled.With(change.New))
	p.change = change
	result, _ := p.run() // After an error the pass is not settled.
	if d.announced = p.announced; !p.settled() || len(result.Faults) > 0 {
		d.settled = nil
	}
	return state.Amended{Done: d.settled != nil, Changes: result.Changes}
}

// Plan returns what Apply would if the host refused no write, and writes nothing.
// It leaves out the fast path's maps, and adds the lines that FRR would be sent.
func (d *Dataplane) Plan(ctx context.Context, want *state.State) (state.Result, error) {
	d.settled = nil // The kernel's planner remembers only the latest State.
	p := d.newPass(ctx, whole, want)
	p.writer = dryRun{}
	return p.run()
}
