package agent

import (
	"cmp"
	"log/slog"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// journal logs what differs between one pass and the next, so that a converged
// node, and one with a lasting fault, are both silent.
type journal struct {
	log        *slog.Logger
	announced  map[exposure]bool // false while held
	faults     map[state.Fault]bool
	incomplete string
	ready      bool
}

// exposure tells apart the same prefix in two EVPNs.
type exposure struct {
	prefix netip.Prefix
	vni    state.VNI
}

func (e exposure) on(log *slog.Logger) *slog.Logger {
	if e.vni != 0 {
		return log.With("prefix", e.prefix, "vni", e.vni)
	}
	return log.With("prefix", e.prefix)
}

func (j *journal) record(out *outcome, notReady []string) {
	j.recordWrites(out.changes)
	if !j.recordExposed(out) && len(out.changes) > 0 {
		first := out.changes[0]
		j.log.Info("updated the host", "writes", len(out.changes), "first", string(first.Op)+" "+first.Object)
	}
	j.recordFaults(out.faults)
	if out.incomplete != j.incomplete && out.incomplete != "" {
		j.log.Info("waiting for a complete view; nothing is withdrawn", "reason", out.incomplete)
	}
	j.incomplete = out.incomplete

	switch ready := len(notReady) == 0; {
	case ready && !j.ready:
		j.log.Info("ready", "exposed", out.exposed.count())
	case !ready && j.ready:
		j.log.Warn("not ready", "reason", notReady[0])
	}
	j.ready = len(notReady) == 0
}

func (j *journal) recordWrites(changes []state.Change) {
	for _, c := range changes {
		j.log.Debug("wrote", "op", c.Op, "object", c.Object)
	}
}

// recordExposed reports whether it logged anything.
func (j *journal) recordExposed(out *outcome) (logged bool) {
	before, exposed := j.takeScope(out)
	for e := range exposed.all {
		key, reason := exposure{e.Prefix, e.VNI}, cmp.Or(e.Held, out.held[e.Prefix])
		if reason == "" && out.drained {
			reason = "the node is drained"
		}
		j.announced[key] = reason == ""
		was, known := before[key]
		delete(before, key)
		switch {
		case known && was == (reason == ""):
			continue
		case reason == "":
			key.on(j.log).Info("exposed", "kind", e.Kind, "row", e.Origin.Row)
		default:
			key.on(j.log).Info("held back", "kind", e.Kind, "row", e.Origin.Row, "reason", reason)
		}
		logged = true
	}
	for key, was := range before {
		if was {
			key.on(j.log).Info("withdrew")
			logged = true
		}
	}
	return logged
}

// takeScope takes out of the record what a pass has looked at, and returns that
// with what the pass has made of it.
func (j *journal) takeScope(out *outcome) (before map[exposure]bool, now *exposedList) {
	if out.amendment == nil {
		before, j.announced = j.announced, make(map[exposure]bool, out.exposed.count())
		return before, out.exposed
	}
	before = map[exposure]bool{}
	for _, e := range out.amendment.OldExposed {
		key := exposure{e.Prefix, e.VNI}
		before[key] = j.announced[key]
		delete(j.announced, key)
	}
	return before, &exposedList{list: out.amendment.NewExposed}
}

func (j *journal) recordFaults(faults []state.Fault) {
	now := make(map[state.Fault]bool, len(faults))
	failing := make(map[string]bool, len(faults))
	for _, f := range faults {
		now[f], failing[f.Object] = true, true
		switch {
		case j.faults[f]:
		case f.Minor:
			j.log.Warn("fault", "object", f.Object, "cause", f.Cause)
		default:
			j.log.Error("fault", "object", f.Object, "cause", f.Cause)
		}
	}
	for f := range j.faults {
		if !failing[f.Object] {
			j.log.Info("fault is over", "object", f.Object)
		}
	}
	j.faults = now
}
