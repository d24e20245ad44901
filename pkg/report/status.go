package report

import (
	"cmp"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

// snapshot holds everything that a status is made from: the Outcome of a pass, and the present
// state of the parts that work between passes.
type snapshot struct {
	*reconcile.Outcome
	databases []status.Database
	bindings  *status.Bindings
	health    state.Health
	speaker   speaker.Report
}

func (n Node) snapshot(out *reconcile.Outcome) snapshot {
	s := snapshot{
		Outcome:   out,
		databases: n.Sources.Databases(),
		bindings:  n.Sources.Bindings(&out.View),
		health:    n.Host.Health(),
	}
	s.speaker = n.Speaker.Report(s.health)
	if n.Router != nil {
		s.databases = append(s.databases, n.Router.Database())
	}
	return s
}

// Status returns the agent's status. It joins the Outcome of a pass with the present state of
// the connections, the speaker and the dataplane.
func (n Node) Status(out *reconcile.Outcome) status.Status {
	s := n.snapshot(out)
	problems := s.whyNotReady()
	var failedReload *status.FailedReload
	if n.FailedReload != nil {
		failedReload = n.FailedReload()
	}
	var droppedLogLines uint64
	if n.DroppedLogLines != nil {
		droppedLogLines = n.DroppedLogLines()
	}

	return status.Status{
		Ready:           len(problems) == 0,
		Converged:       len(s.whyNotConverged()) == 0,
		Current:         s.View.Loaded && s.View.Incomplete == nil && len(s.whyNotFollowing()) == 0,
		Drained:         s.Wired.State.Drained,
		Draining:        s.Draining,
		GatewaysDrained: s.View.Local.GatewaysDrained,
		NotReady:        inLines(problems),
		Problems:        problems,
		Warnings:        problemsAt(state.Warning, s.findings()),
		FailedReload:    failedReload,

		Version:   n.Version,
		Driver:    string(s.Config.Driver),
		Method:    string(s.Config.Method),
		Chassis:   s.View.Local.Chassis.ID,
		Hostname:  s.View.Local.Chassis.Hostname,
		Databases: s.databases,
		Bindings:  s.bindings,
		Speaker:   s.speaker.Speaker,
		Dataplane: s.dataplane(),

		Exposed:          s.exposed(),
		Routers:          Routers(s.View.Intent.Routers),
		Refused:          Refused(s.Wired),
		UnservedNetworks: Unserved(s.Wired, &s.View.Intent),
		Faults:           s.Faults,

		Passes:          s.Passes,
		Writes:          s.Writes + s.health.FRR.Writes + n.Speaker.Installation().Writes,
		NetlinkOverruns: s.health.NetlinkOverruns,
		DroppedLogLines: droppedLogLines,
		HelperRestarts:  s.health.HelperRestarts,
		HelperFailure:   s.health.HelperFailure,
	}
}

// Exposed lists the prefixes of an Outcome for which no speaker runs, such as that of a plan.
// So no prefix has the stage status.NotAdvertised.
func Exposed(out *reconcile.Outcome) []status.Exposed {
	allSent := speaker.Report{Unsent: func(state.VPNPrefix) string { return "" }}
	return snapshot{Outcome: out, speaker: allSent}.exposed()
}

// exposed lists the prefixes that the node should announce, sorted by VNI and prefix.
func (s snapshot) exposed() []status.Exposed {
	list := make([]status.Exposed, 0, len(s.Wired.Exposed))
	for i := range s.Wired.Exposed {
		e := &s.Wired.Exposed[i]
		stage, reason := s.stage(e)
		list = append(list, status.Exposed{
			Prefix:  e.Prefix,
			VNI:     e.VNI,
			Kind:    string(e.Kind),
			Device:  e.Device,
			Table:   e.Origin.Table,
			Row:     e.Origin.Row,
			Neutron: Resource(e.Origin.Neutron),
			Stage:   stage,
			Reason:  reason,
		})
	}
	slices.SortFunc(list, func(a, b status.Exposed) int {
		return cmp.Or(cmp.Compare(a.VNI, b.VNI), a.Prefix.Compare(b.Prefix))
	})
	return list
}

// stage says how far a prefix has come. If it is held back or not advertised, stage also says why.
func (s snapshot) stage(e *wiring.Exposed) (status.Stage, string) {
	if reason := whyHeld(s.Outcome, e); reason != "" {
		return status.Held, reason
	}
	if s.Wired.State.Drained {
		return status.Drained, ""
	}
	if reason := s.speaker.Unsent(e.VPNPrefix()); reason != "" {
		return status.NotAdvertised, reason
	}
	return status.Announced, ""
}

// whyHeld says why the wiring or the dataplane has held a prefix back, or returns "".
func whyHeld(out *reconcile.Outcome, e *wiring.Exposed) string {
	return cmp.Or(e.Held, out.Applied.Held[e.VPNPrefix()])
}

func (s snapshot) dataplane() status.Dataplane {
	d := status.Dataplane{
		Configured:     s.Config.Dataplane.Mode,
		Wanted:         mode.HostSettings(s.Config).Mode != state.ModeOVS,
		Mode:           state.ModeOVS,
		RuleScope:      ruleScope(s.Config, s.Wired),
		FastPathStatus: s.health.FastPath,
		FlowCache:      s.health.FlowCache,
	}
	if d.Active {
		d.Mode = state.ModeEBPF
	}
	if !s.Config.HasFastPath() {
		d.Reason = "this driver and method have no fast path"
	}
	problem, remedy := RuleAdvice(s.Config, s.Wired)
	if problem != "" {
		d.Advice = problem + "; " + remedy
	}
	return d
}
