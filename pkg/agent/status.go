package agent

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/wiring"
	"ovn-bgp-agent/pkg/status"
)

// manyRules is where the classic path has become slow enough to say so.
const manyRules = 500

const drainedReason = `the node is drained; "ovn-bgp-agent undrain" ends that`

// status joins the last pass with what has happened since. It is safe for any
// goroutine.
func (a *Agent) status() status.Status {
	return a.observe(a.last.Load()).status()
}

func (a *Agent) readiness(out *outcome) []string {
	return a.observe(out).notReady()
}

// report is everything that a status is made from.
type report struct {
	*outcome
	version   string
	databases []status.Database
	health    state.Health
	speaker   status.Speaker
	// unsent says why a prefix that was announced has reached no peer, or "".
	unsent func(netip.Prefix) string
}

func (a *Agent) observe(out *outcome) report {
	r := report{
		outcome:   out,
		version:   a.version,
		databases: append([]status.Database{a.local.status(), a.ovn.status()}, a.router.databases()...),
		health:    a.host.Health(),
		speaker:   status.Speaker{Kind: string(out.cfg.BGP.Speaker)},
	}
	if a.speaker == nil {
		r.observeFRR()
		return r
	}
	var established, ipv4, ipv6 bool
	for _, p := range a.speaker.Peers() {
		r.speaker.Peers = append(r.speaker.Peers, status.Peer{Name: p.Name, State: p.State, Sent: p.Advertised, Learned: p.Learned, Problem: p.Problem})
		established, ipv4, ipv6 = established || p.Established, ipv4 || p.CarriesIPv4, ipv6 || p.CarriesIPv6
	}
	r.unsent = func(p netip.Prefix) string {
		switch {
		case p.Addr().Is4() && ipv4, p.Addr().Is6() && ipv6:
			return ""
		case established:
			return "no BGP session carries its family"
		}
		return "no BGP session is established"
	}
	return r
}

var unsentByFRR = map[state.Advertised]string{
	state.NotInRIB: "it is in the kernel, but not in FRR's RIB",
	state.NoPeer:   "FRR has no established session for its family",
	state.Filtered: "it is in FRR's RIB, but no peer is sent it; check the export filter",
}

func (r *report) observeFRR() {
	frr := r.health.FRR
	if r.speaker.Error = frr.Error; !frr.Checked {
		r.speaker.Error = "it has not been checked yet"
	}
	for _, p := range frr.Peers {
		r.speaker.Peers = append(r.speaker.Peers, status.Peer{Name: p.Name, State: strings.ToLower(p.State), Sent: p.Sent})
	}
	r.unsent = func(p netip.Prefix) string { return unsentByFRR[frr.Advertised[p]] }
}

func (r report) status() status.Status {
	notReady := r.notReady()
	return status.Status{
		Ready:     len(notReady) == 0,
		Converged: len(r.notConverged()) == 0,
		Drained:   r.drained,
		NotReady:  notReady,
		Version:   r.version,
		Driver:    string(r.cfg.Driver),
		Method:    string(r.cfg.Method),
		Chassis:   r.chassis.ID,
		Hostname:  r.chassis.Hostname,
		Databases: r.databases,
		Speaker:   r.speaker,
		Dataplane: r.dataplane(),
		Exposed:   r.exposed(),
		Faults:    r.faults,
		Passes:    r.passes,
		Writes:    r.writes + r.health.FRR.Writes,

		NetlinkOverruns: r.health.NetlinkOverruns,
	}
}

func (r report) stage(e *wiring.Exposed) (_ status.Stage, reason string) {
	if reason = cmp.Or(e.Held, r.held[e.Prefix]); reason != "" {
		return status.Held, reason
	}
	if r.drained {
		return status.Drained, ""
	}
	if reason = r.unsent(e.Prefix); reason != "" {
		return status.NotAdvertised, reason
	}
	return status.Announced, ""
}

// exposed is sorted.
func (r report) exposed() []status.Exposed {
	list := make([]status.Exposed, 0, r.outcome.exposed.count())
	for e := range r.outcome.exposed.all {
		stage, reason := r.stage(e)
		list = append(list, status.Exposed{
			Prefix: e.Prefix, VNI: e.VNI, Kind: string(e.Kind), Device: e.Device,
			Table: e.Origin.Table, Row: e.Origin.Row, Stage: stage, Reason: reason,
		})
	}
	slices.SortFunc(list, func(a, b status.Exposed) int { return cmp.Or(cmp.Compare(a.VNI, b.VNI), a.Prefix.Compare(b.Prefix)) })
	return list
}

func (r report) dataplane() status.Dataplane {
	d := status.Dataplane{
		Configured:     r.cfg.Dataplane.Mode,
		Wanted:         hostSettings(r.cfg).Mode != state.ModeOVS,
		Mode:           state.ModeOVS,
		RuleScope:      r.cfg.Dataplane.RuleScope,
		FastPathStatus: r.health.FastPath,
	}
	if d.Active {
		d.Mode = state.ModeEBPF
	}
	if !r.cfg.HasFastPath() {
		d.Reason = "this driver and method have no fast path"
	}
	d.Advice = ruleAdvice(r.rules, d.RuleScope)
	return d
}

func ruleAdvice(rules int, scope state.RuleScope) string {
	if rules <= manyRules || scope != state.ScopeAddress {
		return ""
	}
	return fmt.Sprintf("the classic path, which is also the fallback, walks %d rules for each packet; rule_scope = bridge avoids that", rules)
}

func (r report) notConverged() []string {
	var reasons []string
	if r.incomplete != "" {
		reasons = append(reasons, r.incomplete)
	}
	failing := slices.DeleteFunc(slices.Clone(r.faults), func(f state.Fault) bool { return f.Minor })
	if len(failing) > 0 {
		reasons = append(reasons, andMore(failing[0].Object+": "+failing[0].Cause, len(failing)))
	}
	return append(reasons, r.atStage(status.Held)...)
}

func (r report) notReady() []string {
	var reasons []string
	if r.drained {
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
	if fast := r.health.FastPath; r.cfg.Dataplane.Mode == state.ModeEBPF && !fast.Active {
		reasons = append(reasons, "the dataplane is set to ebpf, but the fast path is down: "+fast.Reason)
	}
	return append(reasons, r.atStage(status.NotAdvertised)...)
}

// atStage sums up the prefixes at a stage in at most one line.
func (r report) atStage(want status.Stage) []string {
	var first netip.Prefix
	var why string
	count := 0
	for e := range r.outcome.exposed.all {
		if stage, reason := r.stage(e); stage == want {
			if count++; count == 1 || e.Prefix.Compare(first) < 0 {
				first, why = e.Prefix, reason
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
