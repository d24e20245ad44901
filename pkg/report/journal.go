package report

import (
	"cmp"
	"context"
	"log/slog"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
)

// Journal logs what differs between one pass and the next, so that a converged
// node, and one with a lasting fault, are both silent.
type Journal struct {
	Log        *slog.Logger
	announced  map[state.VPNPrefix]bool // false while held
	refused    map[refusal]bool
	faults     map[state.Fault]bool
	incomplete string
	ready      bool
}

func (j *Journal) about(p state.VPNPrefix) *slog.Logger {
	if p.VNI != 0 {
		return j.Log.With("prefix", p.Prefix, "vni", p.VNI)
	}
	return j.Log.With("prefix", p.Prefix)
}

// Record takes each pass, in order.
func (j *Journal) Record(out *reconcile.Outcome, notReady []string) {
	for _, c := range out.Changes {
		j.Log.Debug("wrote", "op", c.Op, "object", c.Object)
	}
	if !j.recordExposed(out) && len(out.Changes) > 0 {
		first := out.Changes[0]
		j.Log.Info("updated the host", "writes", len(out.Changes), "first", string(first.Op)+" "+first.Object)
	}
	j.recordRefused(out.Wired.Refused)
	j.recordFaults(out.Faults)
	why := incomplete(out)
	if why != j.incomplete && why != "" {
		j.Log.Info("waiting for a complete view; nothing is withdrawn", "reason", why)
	}
	j.incomplete = why

	switch ready := len(notReady) == 0; {
	case ready && !j.ready:
		j.Log.Info("ready", "exposed", len(out.Wired.Exposed))
	case !ready && j.ready:
		j.Log.Warn("not ready", "reason", notReady[0])
	}
	j.ready = len(notReady) == 0
}

func incomplete(out *reconcile.Outcome) string {
	if out.View.Incomplete == nil {
		return ""
	}
	return out.View.Incomplete.Error()
}

// recordExposed reports whether it logged anything.
func (j *Journal) recordExposed(out *reconcile.Outcome) (logged bool) {
	before := j.announced
	j.announced = make(map[state.VPNPrefix]bool, len(out.Wired.Exposed))
	for i := range out.Wired.Exposed {
		e := &out.Wired.Exposed[i]
		key, reason := e.VPNPrefix(), cmp.Or(e.Held, out.Applied.Held[e.VPNPrefix()])
		if reason == "" && out.Wired.State.Drained {
			reason = "the node is drained"
		}
		j.announced[key] = reason == ""
		was, known := before[key]
		delete(before, key)
		switch {
		case known && was == (reason == ""):
			continue
		case reason == "":
			j.about(key).Info("exposed", "kind", e.Kind, "row", e.Origin.Row)
		default:
			j.about(key).Info("held back", "kind", e.Kind, "row", e.Origin.Row, "reason", reason)
		}
		logged = true
	}
	for key, was := range before {
		if was {
			j.about(key).Info("withdrew")
			logged = true
		}
	}
	return logged
}

type refusal struct {
	prefix state.VPNPrefix
	reason intent.Reason
}

// recordRefused warns unless it is the operator's own lists that refuse a prefix.
func (j *Journal) recordRefused(refused []intent.Refusal) {
	now := make(map[refusal]bool, len(refused))
	for i := range refused {
		r := &refused[i]
		key, level := refusal{r.VPNPrefix, r.Reason}, slog.LevelWarn
		if r.Reason == intent.Denied || r.Reason == intent.NotAllowed {
			level = slog.LevelInfo
		}
		if now[key] = true; !j.refused[key] {
			j.about(r.VPNPrefix).Log(context.Background(), level, "refused", "kind", r.Kind, "row", r.Origin.Row, "reason", r.Detail)
		}
	}
	j.refused = now
}

func (j *Journal) recordFaults(faults []state.Fault) {
	now := make(map[state.Fault]bool, len(faults))
	failing := make(map[string]bool, len(faults))
	for _, f := range faults {
		now[f], failing[f.Object] = true, true
		switch {
		case j.faults[f]:
		case f.Minor:
			j.Log.Warn("fault", "object", f.Object, "cause", f.Cause)
		default:
			j.Log.Error("fault", "object", f.Object, "cause", f.Cause)
		}
	}
	for f := range j.faults {
		if !failing[f.Object] {
			j.Log.Info("fault is over", "object", f.Object)
		}
	}
	j.faults = now
}
