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
	for _, c := range out.changes {
		j.log.Debug("wrote", "op", c.Op, "object", c.Object)
	}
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
		j.log.Info("ready", "exposed", len(out.exposed))
	case !ready && j.ready:
		j.log.Warn("not ready", "reason", notReady[0])
	}
	j.ready = len(notReady) == 0
}

// recordExposed reports whether it logged anything.
func (j *journal) recordExposed(out *outcome) (logged bool) {
	now := make(map[exposure]bool, len(out.exposed))
	for _, e := range out.exposed {
		key, reason := exposure{e.Prefix, e.VNI}, cmp.Or(e.Held, out.held[e.Prefix])
		if reason == "" && out.drained {
			reason = "the node is drained"
		}
		now[key] = reason == ""
		was, known := j.announced[key]
		delete(j.announced, key)
		switch {
		case known && was == now[key]:
			continue
		case reason == "":
			key.on(j.log).Info("exposed", "kind", e.Kind, "row", e.Origin.Row)
		default:
			key.on(j.log).Info("held back", "kind", e.Kind, "row", e.Origin.Row, "reason", reason)
		}
		logged = true
	}
	for key, was := range j.announced {
		if was {
			key.on(j.log).Info("withdrew")
			logged = true
		}
	}
	j.announced = now
	return logged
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
