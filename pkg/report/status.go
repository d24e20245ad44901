// Package report tells what an agent has done: its status, the explanation of an
// address, and its log. It reads the Outcome of a pass, and never waits for one.
package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

// manyRules is where the classic path has become slow enough to say so.
const manyRules = 500

const drainedReason = `the node is drained; "ovn-bgp-agent undrain" ends that`

// Sources is databases.Sources, as far as a report needs it.
type Sources interface {
	Databases() []status.Database
	Bindings(*databases.View) *status.Bindings
	Inquire(context.Context, driver.Subject) (*driver.Inquiry, error)
}

// Node holds the parts of an agent that change between passes. Its methods are
// safe for any goroutine.
type Node struct {
	Version string
	Sources Sources
	Driver  driver.Driver
	Host    privsep.Host
	Speaker speaker.Speaker
	// Router may be nil.
	Router *reconcile.Router
	// DroppedLogLines may be nil.
	DroppedLogLines func() uint64
}

// Status joins a pass with what has happened since.
func (n Node) Status(out *reconcile.Outcome) status.Status {
	s := n.observe(out).status()
	if n.DroppedLogLines != nil {
		s.DroppedLogLines = n.DroppedLogLines()
	}
	return s
}

// NotReady is that field of the status alone.
func (n Node) NotReady(out *reconcile.Outcome) []string { return n.observe(out).notReady() }

// Exposed lists the prefixes of a pass, without regard to the speaker.
func Exposed(out *reconcile.Outcome) []status.Exposed {
	return report{Outcome: out, speaker: speaker.Report{Unsent: func(state.VPNPrefix) string { return "" }}}.exposed()
}

// Refused lists what a pass has not admitted.
func Refused(w *wiring.Wired) (list []status.Refused) {
	for _, r := range w.Refused {
		list = append(list, status.Refused{
			Prefix: r.Prefix, VNI: r.VNI, Kind: string(r.Kind), Table: r.Origin.Table, Row: r.Origin.Row,
			Neutron: Resource(r.Origin.Neutron), Project: string(r.Origin.Project), Reason: string(r.Reason), Detail: r.Detail,
		})
	}
	return list
}

// report is everything that a status is made from.
type report struct {
	*reconcile.Outcome
	version   string
	databases []status.Database
	bindings  *status.Bindings
	health    state.Health
	speaker   speaker.Report
}

func (n Node) observe(out *reconcile.Outcome) report {
	r := report{Outcome: out, version: n.Version, databases: n.Sources.Databases(), bindings: n.Sources.Bindings(&out.View), health: n.Host.Health()}
	if r.speaker = n.Speaker.Report(r.health); n.Router != nil {
		r.databases = append(r.databases, n.Router.Database())
	}
	return r
}

func (r report) status() status.Status {
	notReady := r.notReady()
	return status.Status{
		Ready:     len(notReady) == 0,
		Converged: len(r.notConverged()) == 0,
		Current:   r.View.Loaded && r.View.Incomplete == nil,
		Drained:   r.Wired.State.Drained,
		Draining:  r.Draining,
		NotReady:  notReady,
		Version:   r.version,
		Driver:    string(r.Config.Driver),
		Method:    string(r.Config.Method),
		Chassis:   r.View.Local.Chassis.ID,
		Hostname:  r.View.Local.Chassis.Hostname,
		Databases: r.databases,
		Bindings:  r.bindings,
		Speaker:   r.speaker.Speaker,
		Dataplane: r.dataplane(),
		Exposed:   r.exposed(),
		Routers:   Routers(r.View.Intent.Routers),
		Refused:   Refused(r.Wired),
		Faults:    r.Faults,
		Passes:    r.Passes,
		Writes:    r.Writes + r.health.FRR.Writes,

		UnservedNetworks: Unserved(r.Wired, &r.View.Intent),
		GatewaysDrained:  r.View.Local.GatewaysDrained,
		NetlinkOverruns:  r.health.NetlinkOverruns,
		HelperRestarts:   r.health.HelperRestarts,
		HelperFailure:    r.health.HelperFailure,
	}
}

func (r report) stage(e *wiring.Exposed) (_ status.Stage, reason string) {
	if reason = cmp.Or(e.Held, r.Applied.Held[e.VPNPrefix()]); reason != "" {
		return status.Held, reason
	}
	if r.Wired.State.Drained {
		return status.Drained, ""
	}
	if reason = r.speaker.Unsent(e.VPNPrefix()); reason != "" {
		return status.NotAdvertised, reason
	}
	return status.Announced, ""
}

// exposed is sorted.
func (r report) exposed() []status.Exposed {
	list := make([]status.Exposed, 0, len(r.Wired.Exposed))
	for i := range r.Wired.Exposed {
		e := &r.Wired.Exposed[i]
		stage, reason := r.stage(e)
		list = append(list, status.Exposed{
			Prefix: e.Prefix, VNI: e.VNI, Kind: string(e.Kind), Device: e.Device,
			Table: e.Origin.Table, Row: e.Origin.Row, Neutron: Resource(e.Origin.Neutron), Stage: stage, Reason: reason,
		})
	}
	slices.SortFunc(list, func(a, b status.Exposed) int { return cmp.Or(cmp.Compare(a.VNI, b.VNI), a.Prefix.Compare(b.Prefix)) })
	return list
}

// Routers lists gateways as a status shows them.
func Routers(routers []intent.Router) (list []status.Router) {
	for _, router := range routers {
		list = append(list, status.Router{Neutron: Resource(router.Neutron), Port: router.Row, Pinned: router.Pinned})
	}
	return list
}

// Resource gives a Neutron resource the form that it has in a status.
func Resource(r intent.Resource) status.Resource {
	return status.Resource{Kind: string(r.Kind), ID: r.ID, Name: r.Name}
}

func (r report) dataplane() status.Dataplane {
	d := status.Dataplane{
		Configured:     r.Config.Dataplane.Mode,
		Wanted:         mode.HostSettings(r.Config).Mode != state.ModeOVS,
		Mode:           state.ModeOVS,
		RuleScope:      r.Config.Dataplane.RuleScope,
		FastPathStatus: r.health.FastPath,
		FlowCache:      r.health.FlowCache,
	}
	if d.Active {
		d.Mode = state.ModeEBPF
	}
	if !r.Config.HasFastPath() {
		d.Reason = "this driver and method have no fast path"
	}
	d.Advice = RuleAdvice(len(r.Wired.State.Rules), d.RuleScope)
	return d
}

// RuleAdvice is empty unless so many rules make the classic path slow.
func RuleAdvice(rules int, scope state.RuleScope) string {
	if rules <= manyRules || scope != state.ScopeAddress {
		return ""
	}
	return fmt.Sprintf("the classic path, which is also the fallback, walks %d rules for each packet; rule_scope = bridge avoids that", rules)
}

func (r report) notConverged() []string {
	var reasons []string
	if r.View.Incomplete != nil {
		reasons = append(reasons, r.View.Incomplete.Error())
	}
	failing := slices.DeleteFunc(slices.Clone(r.Faults), func(f state.Fault) bool { return f.Minor })
	if len(failing) > 0 {
		reasons = append(reasons, andMore(failing[0].Object+": "+failing[0].Cause, len(failing)))
	}
	return append(reasons, r.atStage(status.Held)...)
}

func (r report) notReady() []string {
	var reasons []string
	if r.Wired.State.Drained || r.Draining {
		reasons = append(reasons, drainedReason)
	}
	for _, db := range r.databases {
		if !db.Connected && db.Remote != "" {
			reasons = append(reasons, fmt.Sprintf("%s is not connected: %s", db.Name, cmp.Or(db.Error, "connecting")))
		}
	}
	reasons = append(reasons, r.notConverged()...)
	if r.speaker.Error != "" {
		reasons = append(reasons, "FRR: "+r.speaker.Error)
	}
	if fast := r.health.FastPath; r.Config.Dataplane.Mode == state.ModeEBPF && !fast.Active {
		reasons = append(reasons, "the dataplane is set to ebpf, but the fast path is down: "+fast.Reason)
	}
	if cache := r.health.FlowCache; r.Config.Dataplane.Mode == state.ModeEBPF && cache != nil && !cache.Active {
		reasons = append(reasons, "the dataplane is set to ebpf, but the flow cache is down: "+cache.Reason)
	}
	return append(reasons, r.atStage(status.NotAdvertised)...)
}

// atStage sums up the prefixes at a stage in at most one line.
func (r report) atStage(want status.Stage) []string {
	var first state.VPNPrefix
	var why string
	count := 0
	for i := range r.Wired.Exposed {
		e := &r.Wired.Exposed[i]
		if stage, reason := r.stage(e); stage == want {
			if count++; count == 1 || e.VPNPrefix().Compare(first) < 0 {
				first, why = e.VPNPrefix(), reason
			}
		}
	}
	if count == 0 {
		return nil
	}
	return []string{andMore(fmt.Sprintf("%s is %s: %s", first, strings.ReplaceAll(string(want), "-", " "), why), count)}
}

func andMore(first string, count int) string {
	if count == 1 {
		return first
	}
	return fmt.Sprintf("%s (and %d more)", first, count-1)
}
