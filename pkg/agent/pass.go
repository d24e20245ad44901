package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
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
	// seen is what the last whole pass observed. It may be amended if amendable is set.
	seen      state.Observed
	amendable bool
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
	exposed    *exposedList
	held       map[netip.Prefix]string
	faults     []state.Fault
	changes    []state.Change
	rules      int
	// amendment is set if the pass looked at nothing else.
	amendment *wiring.Amendment
	// failed asks for a retry.
	failed         bool
	passes, writes uint64
}

func (a *Agent) newOutcome(incomplete string) *outcome {
	out := &outcome{cfg: a.cfg, chassis: a.memory.local.Chassis, incomplete: incomplete, exposed: new(exposedList), passes: a.passes, writes: a.writes}
	if last := a.last.Load(); last != nil {
		out.drained, out.exposed, out.held = last.drained, last.exposed, last.held
	}
	return out
}

// wrote counts the changes of a pass.
func (a *Agent) wrote(out *outcome, changes []state.Change) {
	a.writes += uint64(len(changes))
	out.writes, out.changes = a.writes, append(out.changes, changes...)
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
	m.amendable = false
	out.rowFaults(m.local.Skipped)
	out.rowFaults(m.intent.Faults)

	wired, err := a.wire()
	if err != nil {
		out.fail("kernel", err)
		return out
	}
	out.faults = append(out.faults, wired.Faults...)

	if a.speaker != nil {
		wanted := prefixSet(wired.State.Announcements)
		a.withdrawSpoken(ctx, out, func(p netip.Prefix) bool { return !wanted[p] })
	}
	a.wireRouter(ctx, out, &wired.State)
	result, err := a.host.Apply(ctx, &wired.State)
	a.wrote(out, result.Changes)
	out.faults = append(out.faults, result.Faults...)
	out.failed = out.failed || len(result.Faults) > 0
	if err != nil {
		out.fail("kernel", err)
		return out
	}
	a.unwireRouter(ctx, out, &wired.State)
	out.exposed, out.held, out.rules = &exposedList{list: wired.Exposed}, result.Held, len(wired.State.Rules)
	out.drained = wired.State.Drained
	m.applied, m.amendable = m.applied || m.hasIntent, incomplete == "" && !out.drained
	if m.hasIntent || out.drained {
		a.speak(ctx, out, spoken(wired.State.Announcements, func(p netip.Prefix) bool { return result.Held[p] != "" }))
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
	m.seen = seen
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
