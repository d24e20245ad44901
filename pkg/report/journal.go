package report

import (
	"context"
	"log/slog"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
)

// Journal logs what has changed from one pass to the next. So a converged node logs nothing,
// and a lasting fault is logged only once. It is for one goroutine.
type Journal struct {
	Log *slog.Logger

	// passes counts the calls of Record.
	passes uint64

	// The other fields describe the previous pass.

	// exposed is updated in place, because it is large and a pass changes little of it.
	exposed       map[state.VPNPrefix]exposure
	refused       map[refusalKey]bool
	faults        map[state.Fault]bool
	whyIncomplete string
	ready         bool
}

// exposure is what a Journal knows of an exposed prefix.
type exposure struct {
	// announced is false if the prefix was held back.
	announced bool
	// lastPass is the number of the last pass that exposed the prefix.
	lastPass uint64
}

// refusalKey includes the reason, so that a prefix is logged again if its reason changes.
type refusalKey struct {
	prefix state.VPNPrefix
	reason intent.Reason
}

// Record logs how a pass differs from the previous one. It must be called for every pass, in
// order. notReady is the result of Node.NotReady for that pass.
func (j *Journal) Record(out *reconcile.Outcome, notReady []string) {
	j.passes++
	for _, c := range out.Changes {
		j.Log.Debug("wrote", "op", c.Op, "object", c.Object)
	}
	loggedPrefixes := j.recordExposed(out)
	// Writes that no prefix accounts for, such as the repair of drift, get a line of their own.
	if !loggedPrefixes && len(out.Changes) > 0 {
		first := out.Changes[0]
		j.Log.Info("updated the host", "writes", len(out.Changes), "first", string(first.Op)+" "+first.Object)
	}

	j.recordRefused(out.Wired.Refused)
	j.recordFaults(out.Faults)
	j.recordIncomplete(whyIncomplete(out))
	j.recordReadiness(notReady, len(out.Wired.Exposed))
}

// withPrefix returns a logger whose lines name a prefix, and its VNI if it has one.
func (j *Journal) withPrefix(p state.VPNPrefix) *slog.Logger {
	if p.VNI != 0 {
		return j.Log.With("prefix", p.Prefix, "vni", p.VNI)
	}
	return j.Log.With("prefix", p.Prefix)
}

// recordExposed logs each prefix that is newly announced, held back or withdrawn. It reports
// whether there was any.
func (j *Journal) recordExposed(out *reconcile.Outcome) (logged bool) {
	if j.exposed == nil {
		j.exposed = map[state.VPNPrefix]exposure{}
	}
	for i := range out.Wired.Exposed {
		e := &out.Wired.Exposed[i]
		prefix := e.VPNPrefix()
		reason := whyHeld(out, e)
		if reason == "" && out.Wired.State.Drained {
			reason = "the node is drained"
		}
		announced := reason == ""

		previous, wasExposed := j.exposed[prefix]
		j.exposed[prefix] = exposure{announced: announced, lastPass: j.passes}
		if wasExposed && previous.announced == announced {
			continue
		}
		if announced {
			j.withPrefix(prefix).Info("exposed", "kind", e.Kind, "row", e.Origin.Row)
		} else {
			j.withPrefix(prefix).Info("held back", "kind", e.Kind, "row", e.Origin.Row, "reason", reason)
		}
		logged = true
	}

	for prefix, e := range j.exposed {
		if e.lastPass == j.passes {
			continue
		}
		delete(j.exposed, prefix)
		if e.announced {
			j.withPrefix(prefix).Info("withdrew")
			logged = true
		}
	}
	return logged
}

// recordRefused logs each new refusal. It is a warning, unless the operator's own allow or
// deny lists have caused it.
func (j *Journal) recordRefused(refused []intent.Refusal) {
	current := make(map[refusalKey]bool, len(refused))
	for i := range refused {
		r := &refused[i]
		key := refusalKey{prefix: r.VPNPrefix, reason: r.Reason}
		current[key] = true
		if j.refused[key] {
			continue
		}

		level := slog.LevelWarn
		if r.Reason == intent.Denied || r.Reason == intent.NotAllowed {
			level = slog.LevelInfo
		}
		log := j.withPrefix(r.VPNPrefix)
		log.Log(context.Background(), level, "refused", "kind", r.Kind, "row", r.Origin.Row, "reason", r.Detail)
	}
	j.refused = current
}

// recordFaults logs each new fault, and each object that has recovered. An object that now
// fails for another cause has a new fault, and has not recovered.
func (j *Journal) recordFaults(faults []state.Fault) {
	current := make(map[state.Fault]bool, len(faults))
	failingObjects := make(map[string]bool, len(faults))
	for _, f := range faults {
		current[f] = true
		failingObjects[f.Object] = true
		if j.faults[f] {
			continue
		}
		if f.Minor {
			j.Log.Warn("fault", "object", f.Object, "cause", f.Cause)
		} else {
			j.Log.Error("fault", "object", f.Object, "cause", f.Cause)
		}
	}

	for f := range j.faults {
		if !failingObjects[f.Object] {
			j.Log.Info("fault is over", "object", f.Object)
		}
	}
	j.faults = current
}

func (j *Journal) recordIncomplete(reason string) {
	if reason != "" && reason != j.whyIncomplete {
		j.Log.Info("waiting for a complete view; nothing is withdrawn", "reason", reason)
	}
	j.whyIncomplete = reason
}

func (j *Journal) recordReadiness(notReady []string, exposed int) {
	ready := len(notReady) == 0
	switch {
	case ready && !j.ready:
		j.Log.Info("ready", "exposed", exposed)
	case !ready && j.ready:
		j.Log.Warn("not ready", "reason", notReady[0])
	}
	j.ready = ready
}
