package report

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
)

// Explain follows an address from its rows to the peers, in each VNI that has it.
func (n Node) Explain(ctx context.Context, out *reconcile.Outcome, ip netip.Addr) status.Explanation {
	s := n.Status(out)
	covering := slices.DeleteFunc(s.Exposed, func(e status.Exposed) bool { return e.Prefix.Bits() == 0 || !e.Prefix.Contains(ip) })
	refused := slices.DeleteFunc(s.Refused, func(r status.Refused) bool { return !r.Prefix.Contains(ip) })
	var holders []intent.Origin
	var unasked string
	if !slices.ContainsFunc(covering, func(e status.Exposed) bool { return e.Prefix.IsSingleIP() }) {
		q, err := n.Sources.Inquire(ctx, driver.Subject{IP: ip})
		holders, unasked = q.Holders(ip, out.View.Local.Chassis), n.unasked(err)
	}
	rows := n.Driver.Explain(ip, out.View.Local.Chassis, mode.Policy(out.Config), holders...)
	if len(covering) == 0 {
		x := newExplainer(ip, 0, rows, nil)
		if x.Cause = cmp.Or(x.refusals(refused), incomplete(out)); x.Cause == "" && len(x.Steps) > 0 {
			x.Cause = strings.TrimPrefix(x.Steps[0].Detail, "not exposed: ")
		}
		x.Cause = cmp.Or(x.Cause, unasked, "no row of "+n.Driver.Database().Name+" that the agent reads holds this address")
		return x.Explanation
	}
	var all []status.Explanation
	for i, exposed := range covering {
		// They are sorted by VNI, and in each the longest prefix comes last.
		if i+1 < len(covering) && covering[i+1].VNI == exposed.VNI {
			continue
		}
		x := newExplainer(ip, exposed.VNI, rows, covering)
		x.Prefix = exposed.Prefix
		x.refusals(slices.DeleteFunc(slices.Clone(refused), func(r status.Refused) bool { return r.VNI != exposed.VNI }))
		switch exposed.Stage {
		case status.Held:
			x.Cause = exposed.Reason
		case status.Drained:
			x.Cause = drainedReason
		}
		x.wiring(&out.Wired.State, s.Faults)
		x.rates(out.View.Intent.RateLimits, s.Faults)
		trace, err := n.Speaker.Trace(ctx, n.Host, state.TraceQuery{IP: ip, Prefix: exposed.Prefix, VNI: exposed.VNI})
		if err != nil {
			trace.FRRError = err.Error()
		}
		x.fastPath(s.Dataplane, trace.FastPath)
		x.flowCache(s.Dataplane.FlowCache, n.tapOf(exposed, trace.Taps))
		x.peers(trace, exposed.Reason)
		all = append(all, x.Explanation)
	}
	all[0].OtherVNIs = all[1:]
	return all[0]
}

// ExplainResource explains each address of a Neutron resource.
func (n Node) ExplainResource(ctx context.Context, out *reconcile.Outcome, id string) status.ResourceExplanation {
	found, addresses, err := n.findResource(ctx, id)
	id = cmp.Or(found.ID, id) // The rows may spell it otherwise.
	x := status.ResourceExplanation{Resource: Resource(found), Addresses: []status.Explanation{}}
	x.ID = id
	switch {
	case found.Kind == "":
		x.Cause = "no row of " + n.Driver.Database().Name + " that the agent reads has this ID"
		if out.Config.Driver != config.DriverNB {
			x.Cause += "; it holds no ID of a floating IP, so ask for the address"
		}
		x.Cause = cmp.Or(incomplete(out), n.unasked(err), x.Cause)
	case len(addresses) == 0:
		x.Cause = "it has no address in use"
	}
	for _, ip := range addresses {
		address := n.Explain(ctx, out, ip)
		// Another tenant may have the same address.
		for _, inVNI := range address.InEachVNI() {
			if slices.ContainsFunc(inVNI.Steps, func(s status.Step) bool { return s.OK && s.Neutron.ID == id }) {
				address = inVNI
			}
		}
		x.Addresses = append(x.Addresses, address)
	}
	return x
}

// unasked is empty unless an inquiry has failed.
func (n Node) unasked(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("it is in none of this node's rows, and %s cannot be asked about the others: %v", n.Driver.Database().Name, err)
}

type explainer struct{ status.Explanation }

// newExplainer lists the rows of an address, but not those that are exposed in
// another VNI.
func newExplainer(ip netip.Addr, vni state.VNI, rows []intent.Origin, covering []status.Exposed) *explainer {
	x := &explainer{status.Explanation{IP: ip, VNI: vni, Steps: []status.Step{}}}
	for _, o := range rows {
		var here, elsewhere bool
		for _, e := range covering {
			if e.Table == o.Table && e.Row == o.Row {
				here, elsewhere = here || e.VNI == vni, elsewhere || e.VNI != vni
			}
		}
		if here || !elsewhere {
			x.Steps = append(x.Steps, status.Step{Layer: status.LayerOVN, Object: o.Table + " " + o.Row, OK: here, Detail: o.Why, Neutron: Resource(o.Neutron)})
		}
	}
	return x
}

func (x *explainer) step(layer status.Layer, object string, ok bool, detail string) {
	x.Steps = append(x.Steps, status.Step{Layer: layer, Object: object, OK: ok, Detail: detail})
}

// driverVerdicts rewords what a driver says of a row that admission has then refused.
var driverVerdicts = strings.NewReplacer("exposed as ", "wanted as ", " is exposed", " is wanted")

// refusals lists those that cover the address, and returns the cause of the longest.
func (x *explainer) refusals(refused []status.Refused) (cause string) {
	for i, s := range x.Steps {
		if verdict, why, _ := strings.Cut(s.Detail, ": "); len(refused) > 0 && !s.OK {
			x.Steps[i].Detail = driverVerdicts.Replace(verdict) + ": " + why
		}
	}
	for _, r := range refused {
		prefix := state.VPNPrefix{VNI: r.VNI, Prefix: r.Prefix}
		x.step(status.LayerAdmission, fmt.Sprintf("%s %s of %s", r.Kind, prefix, r.Row), false, r.Detail)
		cause = fmt.Sprintf("%s is refused: %s", prefix, r.Detail)
	}
	return cause
}

// route returns the longest that covers the address, in its VNI if it has one.
func (x *explainer) route(routes []state.Route) (best state.Route) {
	for _, r := range routes {
		if r.To.Bits() > max(0, best.To.Bits()) && r.To.Contains(x.IP) && (x.VNI == 0 || r.Table == x.VNI.Table()) {
			best = r
		}
	}
	return best
}

// wiring lists the objects of the address. The last pass has found or put each
// of them in place, or else has left a fault.
func (x *explainer) wiring(want *state.State, faults []state.Fault) {
	check := func(layer status.Layer, object fmt.Stringer, group string) {
		name := object.String()
		if i := slices.IndexFunc(faults, func(f state.Fault) bool { return f.Object == name || f.Object == group }); i >= 0 {
			x.step(layer, name, false, faults[i].Cause)
		} else {
			x.step(layer, name, true, "")
		}
	}
	family := state.FamilyOf(x.IP)
	if route := x.route(want.Routes); route.To.IsValid() {
		for _, r := range want.Rules {
			if r.Table == route.Table && (r.To == route.To || r.To == family.Default()) {
				check(status.LayerKernel, r, "kernel")
			}
		}
		check(status.LayerKernel, route, "kernel")
		for _, n := range want.Neighbours {
			if n.Device == route.Device && n.IP == cmp.Or(route.Via, x.IP) {
				check(status.LayerKernel, n, "kernel")
			}
		}
	}
	i := slices.IndexFunc(want.Announcements, func(a state.Announcement) bool { return a.Prefix == x.Prefix && a.VNI == x.VNI })
	if i < 0 {
		return
	}
	announcement := want.Announcements[i]
	carriers := map[state.Carrier]fmt.Stringer{state.ByAddress: announcement.Address(), state.ByRoute: announcement.Route()}
	if carrier := carriers[announcement.By]; carrier != nil && x.Cause != "" {
		x.step(status.LayerKernel, carrier.String(), false, "it is held back")
	} else if carrier != nil {
		check(status.LayerKernel, carrier, "kernel")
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

// tapOf is empty unless a prefix leads to one VM of this node.
func (n Node) tapOf(e status.Exposed, taps map[string]state.Device) state.Device {
	if e.Kind != string(intent.KindFloatingIP) {
		return taps[e.Row]
	}
	for port, tap := range taps {
		if _, addresses := n.Driver.Find(port); slices.Contains(addresses, e.Prefix.Addr()) {
			return tap
		}
	}
	return ""
}

func (x *explainer) flowCache(cache *state.FlowCacheStatus, tap state.Device) {
	switch {
	case cache == nil:
	case !cache.Active:
		x.step(status.LayerFlowCache, "programs", false, cache.Reason)
	case tap == "":
		x.step(status.LayerFlowCache, "programs", true, "the address has no tap of its own here; status lists those that are left out")
	default:
		for _, d := range cache.Devices {
			if d.Device == tap || d.Role == state.RoleUplink && d.LeftOut != "" {
				x.step(status.LayerFlowCache, fmt.Sprint(d.Role, " ", d.Device), d.LeftOut == "", d.LeftOut)
			}
		}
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
		x.Cause = cmp.Or(x.Cause, speaker.UnsentAt[trace.Stage], unsent, "no peer has been sent it yet")
	}
}
