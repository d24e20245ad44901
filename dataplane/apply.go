package dataplane

import (
	"context"
	"slices"

	"ovn-bgp-agent/dataplane/peering"
	"ovn-bgp-agent/dataplane/state"
)

// Apply makes the host equal to want, and writes only what differs. A failed write is a fault in the
// result, and affects only its own object and what depends on that. An error means that the host could
// not be read. The pass then ends at once, so nothing is removed without a complete reading.
//
// A caller that runs the embedded speaker withdraws its former prefixes before Apply. Afterwards it
// announces every prefix that the result does not hold back.
func (d *Dataplane) Apply(ctx context.Context, want *state.State) (state.Result, error) {
	p := d.newPass(ctx, want)
	result, err := p.run(applyPhases)
	d.announced = p.announced

	// Before the switch's database is read, a controller that has ended would pass for one that is out of sight.
	knowsControllers := !slices.Contains(d.controllers, state.Controller{})
	if knowsControllers || !want.Partial {
		d.prereq.Set(d.needsOf(want, d.settings, d.controllers))
	}
	return result, err
}

// Plan returns the result that Apply would have if the host accepted every write. It writes nothing.
// Like Apply, it does not list the entries of the fast path's maps. Unlike Apply, it lists the lines
// that FRR would be sent.
func (d *Dataplane) Plan(ctx context.Context, want *state.State) (state.Result, error) {
	p := d.newPass(ctx, want)
	p.writer = dryRun{}
	return p.run(applyPhases)
}

// ApplyPeering makes the router advertisements equal to want, and removes the learned routes unless want
// keeps them. An error means that the kernel's routes could not be read.
func (d *Dataplane) ApplyPeering(want state.Peering) (state.Result, error) {
	return d.peering.Apply(want)
}

// PlanPeering returns what ApplyPeering would do to the routes, and writes nothing.
func (*Dataplane) PlanPeering(want state.Peering) (state.Result, error) {
	return peering.Plan(want)
}

// ReadLearned returns the learned routes that are in the kernel. From then on, Changed signals when
// someone else may have changed them.
func (d *Dataplane) ReadLearned() (state.LearnedTable, error) { return d.peering.Read() }

// WriteLearned changes some learned routes, in the given order. A node can learn a million of them, so
// they are written beside the passes. After an error, it is unknown which writes were made.
func (d *Dataplane) WriteLearned(writes []state.LearnedWrite) (state.LearnedResult, error) {
	return d.peering.Write(writes)
}

func (d *Dataplane) newPass(ctx context.Context, want *state.State) *pass {
	return &pass{
		ctx:       ctx,
		want:      want,
		reader:    d.reader,
		writer:    d.writer,
		announced: d.announced,
	}
}
