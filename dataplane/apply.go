package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/peering"
	"ovn-bgp-agent/dataplane/state"
)

func (d *Dataplane) newPass(ctx context.Context, want *state.State) *pass {
	return &pass{ctx: ctx, want: want, reader: d.reader, writer: d.writer, announced: d.announced}
}

// Apply makes the host equal to want, and writes only what differs. A failed
// write costs only its own object and what depends on it, and is listed in the
// result. An error means that the host could not be read, and nothing was removed.
//
// A caller with a BGP speaker of its own withdraws before Apply. Afterwards it
// announces everything that the result does not hold back.
func (d *Dataplane) Apply(ctx context.Context, want *state.State) (state.Result, error) {
	p := d.newPass(ctx, want)
	result, err := p.run(applyPhases)
	d.announced = p.announced
	return result, err
}

// Plan returns what Apply would if the host refused no write, and writes nothing.
// It leaves out the fast path's maps, and adds the lines that FRR would be sent.
func (d *Dataplane) Plan(ctx context.Context, want *state.State) (state.Result, error) {
	p := d.newPass(ctx, want)
	p.writer = dryRun{}
	return p.run(applyPhases)
}

// ApplyPeering makes the learned routes and the router advertisements equal to want.
// An error means that the kernel's routes could not be read.
//
// It is a request of its own because a node can learn tens of thousands of routes,
// and those change independently of the State.
func (d *Dataplane) ApplyPeering(want state.Peering) (state.Result, error) {
	return d.peering.Apply(want)
}

// PlanPeering returns what ApplyPeering would do to the routes, and writes nothing.
func (*Dataplane) PlanPeering(want state.Peering) (state.Result, error) {
	return peering.Plan(want)
}
