// Package ovs owns the agent's ports, OpenFlow flows, meters and static forwarding
// entries in Open vSwitch. All outlive the process, but only the ports outlive
// ovs-vswitchd.
package ovs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// Switch is the local Open vSwitch. Its methods are for one goroutine.
//
// Each bridge has a goroutine that reads its flows whenever they change, so a
// pass runs ovs-ofctl only to write, and a switch that hangs delays one pass
// and not each of them.
type Switch struct {
	drifted func()
	bridges map[state.Device]*bridge
	// cleared holds the bridges that Clear has left with nothing of ours.
	cleared map[state.Device]bool
}

type bridge struct {
	name   state.Device
	stop   func()
	reread task.Signal

	mu    sync.Mutex
	flows flows
	// err is set while flows is not known.
	err error
	// writes lets a read that overlapped a write be discarded.
	writes int
}

// flows is what a bridge has of the agent's.
type flows struct {
	table   table
	barrier marked
}

// New returns a Switch that calls drifted when a bridge's flows have changed.
func New(drifted func()) *Switch {
	return &Switch{drifted: drifted, bridges: map[state.Device]*bridge{}, cleared: map[state.Device]bool{}}
}

// Keep stops watching every bridge but the named ones.
func (s *Switch) Keep(names []state.Device) {
	for name, b := range s.bridges {
		if !slices.Contains(names, name) {
			b.stop()
			delete(s.bridges, name)
		}
	}
}

// Reread has every bridge read again, in the background.
func (s *Switch) Reread() {
	clear(s.cleared)
	for _, b := range s.bridges {
		b.reread.Send()
	}
}

func (s *Switch) watch(ctx context.Context, name state.Device) *bridge {
	if b, ok := s.bridges[name]; ok {
		return b
	}
	b := &bridge{name: name, reread: task.NewSignal()}
	b.flows, b.err = dump(ctx, name)
	b.stop = task.Start(
		func(ctx context.Context) { monitor(ctx, name, b.reread.Send) },
		func(ctx context.Context) { b.follow(ctx, s.drifted) })
	s.bridges[name] = b
	return b
}

func (b *bridge) follow(ctx context.Context, drifted func()) {
	const retryDelay = time.Second
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.reread:
		case <-retry:
		}
		b.mu.Lock()
		writes := b.writes
		b.mu.Unlock()
		read, err := dump(ctx, b.name)
		if retry = nil; err != nil {
			retry = time.After(retryDelay)
		}
		if ctx.Err() == nil && b.store(read, err, writes) {
			drifted()
		}
	}
}

// store takes the result of a read, and reports whether it is news.
func (b *bridge) store(read flows, err error, writes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writes != writes {
		b.reread.Send()
		return false
	}
	news := (err == nil) != (b.err == nil) || !maps.Equal(read.table, b.flows.table) || !maps.Equal(read.barrier, b.flows.barrier)
	b.flows, b.err = read, err
	return news
}

// Want is what one bridge should have of the agent's.
type Want struct {
	Bridge     state.Device
	Flows      []state.Flow
	StaticMACs []state.StaticMAC
	// Barrier has only the gates, entrances and limits of this bridge.
	Barrier state.Barrier
	// Guessing is set while it is not known which patch port leads to which network. What
	// selects OVN's frames is then written only to a bridge that has lost all of it.
	Guessing bool
	// Prune also removes what is not wanted.
	Prune bool
}

// Sync makes a bridge equal to want, and watches it from then on. It returns
// what it has changed, even with an error. Repeating it changes nothing.
func (s *Switch) Sync(ctx context.Context, want Want) ([]state.Change, error) {
	delete(s.cleared, want.Bridge)
	b := s.watch(ctx, want.Bridge)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return nil, fmt.Errorf("read: %w", b.err)
	}
	done, err := b.flows.sync(ctx, want, func() { b.writes++ })
	if errors.Is(err, command.ErrTimeout) {
		// The write may yet take effect, and the next would hold up its pass too.
		b.err = fmt.Errorf("awaited after a failed %w", err)
		b.reread.Send()
	}
	return done, err
}

// sync calls writing before it changes any flow.
func (f *flows) sync(ctx context.Context, want Want, writing func()) ([]state.Change, error) {
	var done []state.Change
	macs, macErr := f.table.diffStaticMACs(ctx, want)
	for _, e := range macs {
		if macErr = e.write(ctx); macErr != nil {
			break
		}
		done = append(done, e.change())
	}
	if macErr != nil {
		// The flows are the record of the entries that are still to go.
		want.Prune, macErr = false, fmt.Errorf("static MACs: %w", macErr)
	}
	meters, meterChanges, meterErr := f.barrier.syncMeters(ctx, want)
	done = append(done, meterChanges...)

	d := f.diff(want, meters)
	if len(d.commands) > 0 {
		writing()
		if err := write(ctx, want.Bridge, d.commands); err != nil {
			return done, fmt.Errorf("write: %w", err)
		}
		f.table.apply(d.edits)
		f.barrier = d.barrier
	}
	return append(done, d.changes...), cmp.Or(errors.Join(macErr, d.refused), meterErr)
}

// difference is what makes a bridge's flows equal to a Want.
type difference struct {
	commands []string
	changes  []state.Change
	// edits are those of the table, and barrier is what the bridge has of that afterwards.
	edits   []edit
	barrier marked
	// refused names the wanted flows that are left out.
	refused error
}

func (f *flows) diff(want Want, meters []meter) (d difference) {
	barrier := barrierFlows(want.Barrier, meters)
	// A guessed gate would take what goes to a VRF for packets to the host.
	if want.Guessing && (f.barrier.hasGates() || f.table.has(leadsToVRF)) {
		barrier = slices.DeleteFunc(barrier, func(m markedFlow) bool { return m.cookie.table() == 0 })
	}
	if want.Guessing && f.table.has(isRewrite) {
		want.Flows = slices.DeleteFunc(slices.Clone(want.Flows), isRewrite)
	}
	d.commands, d.barrier = f.barrier.diff(barrier, want.Prune)
	if len(d.commands) > 0 {
		d.changes = append(d.changes, f.barrier.change(want.Bridge, d.barrier))
	}
	d.edits, d.refused = f.table.diff(want.Flows, want.Prune)
	for _, e := range d.edits {
		d.commands = append(d.commands, e.command())
	}
	d.changes = append(d.changes, changes(d.edits)...)
	return d
}

// RemoveBarrier takes the barrier and its meters off a bridge, and leaves the other flows.
func RemoveBarrier(ctx context.Context, name state.Device) ([]state.Change, error) {
	have, err := dumpIfExists(ctx, name)
	if err != nil {
		return nil, err
	}
	have.table = nil
	return have.sync(ctx, Want{Bridge: name, Prune: true}, func() {})
}

// Clear removes the agent's flows and static MACs from a bridge that may no longer exist.
// After a success it does nothing until the next Sync of the bridge, or Reread.
func (s *Switch) Clear(ctx context.Context, name state.Device) ([]state.Change, error) {
	if s.cleared[name] {
		return nil, nil
	}
	have, err := dumpIfExists(ctx, name)
	if err != nil {
		return nil, err
	}
	done, err := have.sync(ctx, Want{Bridge: name, Prune: true}, func() {})
	s.cleared[name] = err == nil
	return done, err
}

// Plan returns what Sync or Clear would change, and the error that they would
// return for a flow that cannot be had. A missing bridge counts as empty.
func Plan(ctx context.Context, want Want) ([]state.Change, error) {
	have, err := dumpIfExists(ctx, want.Bridge)
	if err != nil {
		return nil, err
	}
	var planned []state.Change
	macs, macErr := have.table.diffStaticMACs(ctx, want)
	for _, e := range macs {
		planned = append(planned, e.change())
	}
	meters := numberMeters(want.Barrier.Limits)
	meterEdits, meterErr := have.barrier.diffMeters(ctx, want.Bridge, meters, want.Prune)
	for _, e := range meterEdits {
		planned = append(planned, e.change(want.Bridge))
	}
	d := have.diff(want, meters)
	return append(planned, d.changes...), cmp.Or(errors.Join(macErr, d.refused), meterErr)
}

func dumpIfExists(ctx context.Context, name state.Device) (flows, error) {
	have, err := dump(ctx, name)
	if err != nil && !isNoBridge(err) {
		return flows{}, fmt.Errorf("read: %w", err)
	}
	return have, nil
}
