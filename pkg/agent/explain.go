package agent

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

// explain follows an address from its rows to the peers. It must run in the loop.
func (a *Agent) explain(ctx context.Context, ip netip.Addr) status.Explanation {
	s := a.status()
	x := explainer{Explanation: status.Explanation{IP: ip, Steps: []status.Step{}}}
	exposed, found := longestMatch(s.Exposed, ip, func(e status.Exposed) netip.Prefix { return e.Prefix })
	for _, o := range a.driver.Explain(ip, a.memory.local.Chassis, policy(a.cfg.Tenants)) {
		used := slices.ContainsFunc(s.Exposed, func(e status.Exposed) bool {
			return e.Prefix.Contains(ip) && e.Table == o.Table && e.Row == o.Row
		})
		x.step(status.LayerOVN, o.Table+" "+o.Row, used, o.Why)
	}
	if !found {
		if x.Cause = a.last.Load().incomplete; x.Cause == "" && len(x.Steps) > 0 {
			x.Cause = strings.TrimPrefix(x.Steps[0].Detail, "not exposed: ")
		}
		x.Cause = cmp.Or(x.Cause, "no row of "+a.driver.Database().Name+" that the agent reads holds this address")
		return x.Explanation
	}
	x.Prefix = exposed.Prefix
	switch exposed.Stage {
	case status.Held:
		x.Cause = exposed.Reason
	case status.Drained:
		x.Cause = drainedReason
	}

	var pending state.Result
	wired, err := a.wire()
	if err == nil {
		pending, err = a.host.Plan(ctx, &wired.State)
	}
	if err != nil {
		x.step(status.LayerKernel, "wiring", false, "it cannot be read: "+err.Error())
	} else {
		x.wiring(&wired.State, pending.Changes, slices.Concat(s.Faults, pending.Faults))
	}
	trace, err := a.host.Trace(ctx, state.TraceQuery{IP: ip, Prefix: exposed.Prefix, FRR: a.speaker == nil})
	if err != nil {
		trace.FRRError = err.Error()
	}
	x.fastPath(s.Dataplane, trace.FastPath)
	if a.speaker != nil {
		trace.Peers = a.spokenTo(exposed.Prefix)
	}
	x.peers(trace, exposed.Reason)
	return x.Explanation
}

func (a *Agent) spokenTo(prefix netip.Prefix) []state.PeerTrace {
	var peers []state.PeerTrace
	sent := a.speaker.SentTo(prefix)
	for _, p := range a.speaker.Peers() {
		peers = append(peers, state.PeerTrace{Name: p.Name, State: p.State, Sent: slices.Contains(sent, p.Name)})
	}
	return peers
}

func longestMatch[T any](items []T, ip netip.Addr, prefix func(T) netip.Prefix) (best T, found bool) {
	for _, item := range items {
		if p := prefix(item); p.Bits() > 0 && p.Contains(ip) && (!found || p.Bits() > prefix(best).Bits()) {
			best, found = item, true
		}
	}
	return best, found
}

type explainer struct{ status.Explanation }

func (x *explainer) step(layer status.Layer, object string, ok bool, detail string) {
	x.Steps = append(x.Steps, status.Step{Layer: layer, Object: object, OK: ok, Detail: detail})
}

// wiring lists the objects of the address. Those that no write is pending for exist.
func (x *explainer) wiring(want *state.State, pending []state.Change, faults []state.Fault) {
	check := func(layer status.Layer, object fmt.Stringer, group string) {
		name := object.String()
		if i := slices.IndexFunc(faults, func(f state.Fault) bool { return f.Object == name || f.Object == group }); i >= 0 {
			x.step(layer, name, false, faults[i].Cause)
		} else if slices.ContainsFunc(pending, func(c state.Change) bool { return c.Object == name }) {
			x.step(layer, name, false, "it is missing, and about to be written")
		} else {
			x.step(layer, name, true, "")
		}
	}
	family := state.FamilyOf(x.IP)
	if route, ok := longestMatch(want.Routes, x.IP, func(r state.Route) netip.Prefix { return r.To }); ok {
		for _, r := range want.Rules {
			if r.Table == route.Table && (r.To == route.To || r.To == family.Default()) {
				check(status.LayerKernel, r, "")
			}
		}
		check(status.LayerKernel, route, "")
		for _, n := range want.Neighbours {
			if n.Device == route.Device && n.IP == cmp.Or(route.Via, x.IP) {
				check(status.LayerKernel, n, "")
			}
		}
	}
	i := slices.IndexFunc(want.Announcements, func(a state.Announcement) bool { return a.Prefix == x.Prefix })
	if i < 0 {
		return
	}
	announcement := want.Announcements[i]
	switch announcement.By {
	case state.ByAddress:
		check(status.LayerKernel, announcement.Address(), "")
	case state.ByRoute:
		check(status.LayerKernel, announcement.Route(), "")
	}
	for _, f := range want.Flows {
		if f.Bridge == announcement.Path.Bridge && f.Family == family {
			check(status.LayerOVS, f, "flows of "+string(f.Bridge))
		}
	}
}

func (x *explainer) fastPath(d status.Dataplane, e *state.FastMatch) {
	switch {
	case !d.Wanted:
	case !d.Active:
		x.step(status.LayerFastPath, "programs", false, "the kernel forwards: "+d.Reason)
	case e == nil:
		x.step(status.LayerFastPath, "entry", false, "there is none, so the kernel forwards")
	case e.Passed != "":
		x.step(status.LayerFastPath, "entry "+e.Prefix.String(), false, "it leaves packets to the kernel, as "+e.Passed)
	default:
		object := fmt.Sprintf("entry %s dev %s", e.Prefix, e.Device)
		if !e.MAC.IsZero() {
			object += " lladdr " + e.MAC.String()
		}
		x.step(status.LayerFastPath, object, true, "")
	}
}

// peers takes the reason that the status gives for a prefix that no peer has.
func (x *explainer) peers(trace state.Trace, unsent string) {
	if trace.FRRError != "" {
		x.step(status.LayerBGP, "FRR", false, trace.FRRError)
		x.Cause = cmp.Or(x.Cause, trace.FRRError)
		return
	}
	for _, p := range trace.Peers {
		detail := "it was sent " + x.Prefix.String()
		if p.State != status.Established {
			detail = "the session is " + p.State
		} else if !p.Sent {
			detail = "it was not sent " + x.Prefix.String()
		}
		x.step(status.LayerBGP, "peer "+p.Name, p.Sent, detail)
		x.Announced = x.Announced || p.Sent
	}
	if x.Announced {
		x.Cause = ""
	} else {
		x.Cause = cmp.Or(x.Cause, unsentByFRR[trace.Stage], unsent, "no peer has been sent it yet")
	}
}
