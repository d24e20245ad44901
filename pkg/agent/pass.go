package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/speaker"
	"ovn-bgp-agent/pkg/internal/vswitch"
	"ovn-bgp-agent/pkg/internal/wiring"
)

// memory is what one pass leaves to the next. None of it is needed after a
// restart.
type memory struct {
	// local and intent are the last complete views, if hasIntent is set.
	local     vswitch.Snapshot
	intent    intent.Intent
	hasIntent bool
	// applied is set once a complete view has been applied.
	applied  bool
	departed holdDown
	// wanted is what the last pass applied.
	wanted *state.State
	// spoken is what the embedded speaker announces.
	spoken []speaker.Route
}

// outcome is the result of a pass. It is not modified once it is stored.
type outcome struct {
	cfg     config.Config
	chassis intent.Chassis
	// incomplete says why the pass could not follow the databases.
	incomplete string
	drained    bool
	exposed    []wiring.Exposed
	held       map[netip.Prefix]string
	faults     []state.Fault
	changes    []state.Change
	rules      int
	// failed asks for a retry.
	failed         bool
	passes, writes uint64
}

func (a *Agent) newOutcome(incomplete string) *outcome {
	out := &outcome{cfg: a.cfg, chassis: a.memory.local.Chassis, incomplete: incomplete, passes: a.passes, writes: a.writes}
	if last := a.last.Load(); last != nil {
		out.drained, out.exposed, out.held = last.drained, last.exposed, last.held
	}
	return out
}

func (out *outcome) fail(object string, err error) {
	out.faults = append(out.faults, state.Fault{Object: object, Cause: err.Error()})
	out.failed = true
}

// rowFaults never affect readiness: a tenant must not be able to take a node
// out of service with a bad row.
func (out *outcome) rowFaults(faults []intent.Fault) {
	for _, f := range faults {
		out.faults = append(out.faults, state.Fault{Object: f.Origin.Table + " " + f.Origin.Row, Cause: f.Origin.Why, Minor: true})
	}
}

// pass makes the host equal to the last complete view of the databases. Before
// there is one, it adds the base wiring and removes nothing.
func (a *Agent) pass(ctx context.Context) *outcome {
	a.passes++
	incomplete := ""
	if err := a.readDatabases(); err != nil {
		incomplete = err.Error()
	}
	out := a.newOutcome(incomplete)
	defer a.learn(out)
	m := &a.memory
	out.rowFaults(m.local.Skipped)
	out.rowFaults(m.intent.Faults)

	wired, err := a.wire()
	if err != nil {
		out.fail("kernel", err)
		return out
	}
	out.faults = append(out.faults, wired.Faults...)

	a.withdrawSpoken(ctx, out, &wired.State)
	a.wireRouter(ctx, out, &wired.State)
	result, err := a.host.Apply(ctx, &wired.State)
	a.writes += uint64(len(result.Changes))
	out.writes, out.changes = a.writes, append(out.changes, result.Changes...)
	out.faults = append(out.faults, result.Faults...)
	out.failed = out.failed || len(result.Faults) > 0
	if err != nil {
		out.fail("kernel", err)
		return out
	}
	a.unwireRouter(ctx, out, &wired.State)
	out.exposed, out.held, out.rules = wired.Exposed, result.Held, len(wired.State.Rules)
	out.drained, m.wanted = wired.State.Drained, &wired.State
	m.applied = m.applied || m.hasIntent
	if m.hasIntent || out.drained {
		a.speak(ctx, out, spoken(&wired.State, result.Held))
	}
	return out
}

// wire derives the state of the host from the memory. It writes nothing.
func (a *Agent) wire() (*wiring.Wired, error) {
	m := &a.memory
	in, quiet := m.departed.extend(m.intent, a.cfg.WithdrawHoldTime, time.Now())
	how := newWiring(a.cfg, !m.applied)
	seen, err := a.host.Observe(how.Query(in, m.local))
	if err != nil {
		return nil, err
	}
	wired := how.Wire(in, m.local, seen)
	a.router.derive(how, in, m.local, seen)
	wired.State.Partial = !m.hasIntent
	silence(wired, quiet)
	if seen.Drained {
		wired.State.Drained, wired.State.Announcements = true, nil
	}
	return wired, nil
}

// readDatabases updates the memory, unless the view is incomplete.
func (a *Agent) readDatabases() error {
	local, err := a.vswitch.Snapshot()
	if errors.Is(err, intent.ErrNotLoaded) {
		return fmt.Errorf("Open_vSwitch: %w", err)
	} else if err != nil {
		return err
	}
	a.memory.local = local
	at, remoteErr := ovnOptions(a.cfg, local)
	if remoteErr == nil {
		remoteErr = a.ovn.use(at)
	}
	in, err := a.driver.Intent(local.Chassis, policy(a.cfg.Tenants))
	if err == nil {
		a.memory.intent, a.memory.hasIntent = in, true
	} else if remoteErr == nil {
		return fmt.Errorf("%s: %w", a.driver.Database().Name, err)
	}
	return remoteErr
}

// spoken lists the routes for the embedded speaker.
func spoken(want *state.State, held map[netip.Prefix]string) []speaker.Route {
	var routes []speaker.Route
	for _, ann := range want.Announcements {
		if ann.By == state.BySpeaker && held[ann.Prefix] == "" {
			routes = append(routes, speaker.Route{Prefix: ann.Prefix, NextHop: ann.NextHop})
		}
	}
	return routes
}

// withdrawSpoken takes back the routes whose wiring is about to go.
func (a *Agent) withdrawSpoken(ctx context.Context, out *outcome, want *state.State) {
	if len(a.memory.spoken) == 0 {
		return
	}
	wanted := make(map[netip.Prefix]bool, len(want.Announcements))
	for _, ann := range want.Announcements {
		wanted[ann.Prefix] = true
	}
	kept := slices.DeleteFunc(slices.Clone(a.memory.spoken), func(r speaker.Route) bool { return !wanted[r.Prefix] })
	if len(kept) < len(a.memory.spoken) {
		a.speak(ctx, out, kept)
	}
}

func (a *Agent) speak(ctx context.Context, out *outcome, routes []speaker.Route) {
	if a.speaker == nil {
		return
	}
	a.memory.spoken = routes
	if err := a.speaker.Announce(ctx, routes); err != nil {
		out.fail("BGP speaker", err)
	}
}
