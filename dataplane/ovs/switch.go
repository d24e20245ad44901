// Package ovs owns the agent's ports, OpenFlow flows, meters and static MAC entries in
// Open vSwitch. All of them outlive the agent, but only the ports outlive ovs-vswitchd.
//
// Bridges and ports are rows of the switch's database, which is where ovsdb_connection says.
// Flows and meters are written by ovs-ofctl, and static MAC entries by ovs-appctl. Those two
// programs talk to ovs-vswitchd itself, whose sockets do not depend on ovsdb_connection.
package ovs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/state"
)

// Switch is the local Open vSwitch. Its methods are for one goroutine, apart from ReadLayout.
//
// Each bridge has a goroutine that reads its flows whenever they change. So a pass need not
// read them, and a switch that hangs delays one pass and not each of them.
type Switch struct {
	drifted  func()
	database atomic.Pointer[state.SwitchDatabase]
	// layout is nil while the bridges and ports must be read again.
	layout *Layout
	// bridges holds the bridges whose flows are watched.
	bridges map[state.Device]*watchedBridge
	// cleared holds the bridges from which Clear has removed everything of the agent's.
	cleared map[state.Device]bool
}

// New returns a Switch that calls drifted when someone else has changed the agent's flows.
// It uses the database's usual socket until SetDatabase names another.
func New(drifted func()) *Switch {
	s := &Switch{
		drifted: drifted,
		bridges: map[state.Device]*watchedBridge{},
		cleared: map[state.Device]bool{},
	}
	s.SetDatabase(state.SwitchDatabase{})
	return s
}

// SetDatabase says where the switch's database is from now on.
func (s *Switch) SetDatabase(db state.SwitchDatabase) {
	s.database.Store(&db)
	s.ForgetLayout()
}

// ForgetLayout says that bridges or ports have changed. The next Layout reads them again.
// The next Sync of each bridge compares everything again, since ovs-vswitchd may flush static
// MAC entries when it reconfigures a bridge.
func (s *Switch) ForgetLayout() {
	s.layout = nil
	for _, b := range s.bridges {
		b.forgetSynced()
	}
}

// Reread discards all that is known of the switch. The flows of each watched bridge are read
// again in the background, and the rest when it is next needed.
func (s *Switch) Reread() {
	s.ForgetLayout()
	clear(s.cleared)
	for _, b := range s.bridges {
		b.reread.Send()
	}
}

// WatchOnly stops watching every bridge but the named ones.
func (s *Switch) WatchOnly(names []state.Device) {
	for name, b := range s.bridges {
		if !slices.Contains(names, name) {
			b.stop()
			delete(s.bridges, name)
		}
	}
}

// Sync makes a bridge equal to want, and watches the bridge from then on. It returns what it
// has changed, even with an error. After a success, repeating it runs no program, until the
// flows drift or until Reread or ForgetLayout.
func (s *Switch) Sync(ctx context.Context, want Want) ([]state.Change, error) {
	delete(s.cleared, want.Bridge)
	b, watched := s.bridges[want.Bridge]
	if !watched {
		b = watchBridge(ctx, want.Bridge, s.drifted)
		s.bridges[want.Bridge] = b
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return nil, fmt.Errorf("read: %w", b.err)
	}
	if b.synced != nil && b.synced.equal(want) {
		return nil, nil
	}

	b.synced = nil
	done, err := b.flows.sync(ctx, want, func() { b.writes++ })
	if err == nil {
		b.synced = want.clone()
	}
	if errors.Is(err, command.ErrTimeout) {
		// The write may still take effect, and another one would delay its pass too.
		// So nothing is written until the flows have been read again.
		b.err = fmt.Errorf("awaited after a failed %w", err)
		b.reread.Send()
	}
	return done, err
}

// Clear removes the agent's flows, meters and static MAC entries from a bridge, which need not
// exist any more. After a success it does nothing until the next Sync of the bridge, or Reread.
func (s *Switch) Clear(ctx context.Context, name state.Device) ([]state.Change, error) {
	if s.cleared[name] {
		return nil, nil
	}
	have, err := readFlowsIfExists(ctx, name)
	if err != nil {
		return nil, err
	}
	done, err := have.sync(ctx, Want{Bridge: name, Prune: true}, func() {})
	s.cleared[name] = err == nil
	return done, err
}

// RemoveBarrier removes the barrier and its meters from a bridge, and leaves the other flows.
func RemoveBarrier(ctx context.Context, name state.Device) ([]state.Change, error) {
	have, err := readFlowsIfExists(ctx, name)
	if err != nil {
		return nil, err
	}
	have.table = nil // What sync does not know of, it does not remove.
	return have.sync(ctx, Want{Bridge: name, Prune: true}, func() {})
}

// Plan returns what Sync or Clear would change, and writes nothing. Its error is the one that
// they would return for a flow that must be left out. A missing bridge counts as empty.
func Plan(ctx context.Context, want Want) ([]state.Change, error) {
	have, err := readFlowsIfExists(ctx, want.Bridge)
	if err != nil {
		return nil, err
	}
	return have.plan(ctx, want)
}
