// Package ovs owns the agent's OpenFlow flows on the provider bridges. They
// outlive the process, but not ovs-vswitchd.
package ovs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// Switch is the local Open vSwitch. Its methods are for one goroutine.
//
// Each bridge has a goroutine that reads its flows whenever they change, so a
// pass runs ovs-ofctl only to write, and a switch that hangs delays one pass
// and not each of them.
type Switch struct {
	drifted func()
	bridges map[state.Device]*bridge
}

type bridge struct {
	name   state.Device
	stop   func()
	reread chan struct{}

	mu    sync.Mutex
	flows table
	// err is set while flows is not known.
	err error
	// writes lets a read that overlapped a write be discarded.
	writes int
}

// New returns a Switch that calls drifted when a bridge's flows have changed.
func New(drifted func()) *Switch {
	return &Switch{drifted: drifted, bridges: map[state.Device]*bridge{}}
}

// Close stops watching and changes nothing.
func (s *Switch) Close() { s.Keep(nil) }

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
	for _, b := range s.bridges {
		b.markChanged()
	}
}

func (b *bridge) markChanged() {
	select {
	case b.reread <- struct{}{}:
	default:
	}
}

func (s *Switch) watch(ctx context.Context, name state.Device) *bridge {
	if b, ok := s.bridges[name]; ok {
		return b
	}
	b := &bridge{name: name, reread: make(chan struct{}, 1)}
	b.flows, b.err = dump(ctx, name)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	wg.Go(func() { monitor(ctx, name, b.markChanged) })
	wg.Go(func() { b.follow(ctx, s.drifted) })
	b.stop = func() { cancel(); wg.Wait() }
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
		flows, err := dump(ctx, b.name)
		if retry = nil; err != nil {
			retry = time.After(retryDelay)
		}
		if ctx.Err() == nil && b.store(flows, err, writes) {
			drifted()
		}
	}
}

// store takes the result of a read, and reports whether it is news.
func (b *bridge) store(flows table, err error, writes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writes != writes {
		b.markChanged()
		return false
	}
	news := (err == nil) != (b.err == nil) || !maps.Equal(flows, b.flows)
	b.flows, b.err = flows, err
	return news
}

// Sync makes the agent's flows on a bridge equal to want; without prune it
// only adds. Repeating it changes nothing.
func (s *Switch) Sync(ctx context.Context, name state.Device, want []state.Flow, prune bool) ([]state.Change, error) {
	b := s.watch(ctx, name)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return nil, fmt.Errorf("read: %w", b.err)
	}
	edits, taken := b.flows.diff(want, prune)
	if len(edits) > 0 {
		b.writes++
		if err := write(ctx, name, edits); err != nil {
			return nil, fmt.Errorf("write: %w", err)
		}
		b.flows.apply(edits)
	}
	if len(taken) > 0 {
		return changes(edits), fmt.Errorf("a flow with another cookie has the match %s", matchOf(taken[0]))
	}
	return changes(edits), nil
}

// Clear removes the agent's flows from a bridge that may no longer exist.
func Clear(ctx context.Context, name state.Device) ([]state.Change, error) {
	flows, err := dump(ctx, name)
	if err != nil {
		if isNoBridge(err) {
			return nil, nil
		}
		return nil, fmt.Errorf("read: %w", err)
	}
	edits, _ := flows.diff(nil, true)
	if len(edits) == 0 {
		return nil, nil
	}
	if err := write(ctx, name, edits); err != nil {
		return nil, fmt.Errorf("write: %w", err)
	}
	return changes(edits), nil
}

func changes(edits []edit) []state.Change {
	var out []state.Change
	for _, e := range edits {
		out = append(out, state.Change{Op: e.op, Object: e.flow.String()})
	}
	return out
}
