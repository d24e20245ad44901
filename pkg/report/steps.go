package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
)

// This file makes the output of the subcommand explain. A step is one thing that an address needs on
// its way from OVN to the BGP peers, such as a row, a route or a flow. A refusal is admission's reason
// not to expose a prefix.

// explainer builds the explanation of one address in one VNI. Each of its add methods appends
// the steps of one part of the system.
type explainer struct{ status.Explanation }

func newExplainer(ip netip.Addr, vni state.VNI) *explainer {
	// Steps is not nil, so that JSON shows an empty list.
	return &explainer{status.Explanation{IP: ip, VNI: vni, Steps: []status.Step{}}}
}

func (x *explainer) addStep(layer status.Layer, object string, ok bool, detail string) {
	x.Steps = append(x.Steps, status.Step{Layer: layer, Object: object, OK: ok, Detail: detail})
}

// addRows adds the OVN rows that have the address. A row is OK if it is exposed in this VNI.
// A row that is exposed only in other VNIs belongs to their explanations, and is left out.
func (x *explainer) addRows(rows []intent.Origin, exposed []status.Exposed) {
	for _, row := range rows {
		var inThisVNI, inOtherVNI bool
		for _, e := range exposed {
			if e.Table != row.Table || e.Row != row.Row {
				continue
			}
			if e.VNI == x.VNI {
				inThisVNI = true
			} else {
				inOtherVNI = true
			}
		}
		if inOtherVNI && !inThisVNI {
			continue
		}

		x.Steps = append(x.Steps, status.Step{
			Layer:   status.LayerOVN,
			Object:  row.Table + " " + row.Row,
			OK:      inThisVNI,
			Detail:  row.Why,
			Neutron: Resource(row.Neutron),
		})
	}
}

// addRefusals adds the refused prefixes that cover the address, after addRows. It returns the
// refusal of the last and longest one as a cause, or "" if there are none.
func (x *explainer) addRefusals(refused []status.Refused) (cause string) {
	if len(refused) > 0 {
		x.rewordRefusedRows()
	}
	for _, r := range refused {
		prefix := state.VPNPrefix{VNI: r.VNI, Prefix: r.Prefix}
		object := fmt.Sprintf("%s %s of %s", r.Kind, prefix, r.Row)
		x.addStep(status.LayerAdmission, object, false, r.Detail)
		cause = fmt.Sprintf("%s is refused: %s", prefix, r.Detail)
	}
	return cause
}

var exposedToWanted = strings.NewReplacer("exposed as ", "wanted as ", " is exposed", " is wanted")

// rewordRefusedRows corrects the rows that a driver calls exposed, and that admission has then
// refused. A driver's text has the form "verdict: reason", and only the verdict is changed.
func (x *explainer) rewordRefusedRows() {
	for i, step := range x.Steps {
		if !step.OK {
			verdict, reason, _ := strings.Cut(step.Detail, ": ")
			x.Steps[i].Detail = exposedToWanted.Replace(verdict) + ": " + reason
		}
	}
}

// addObject adds an object of the State. The host is not read again: the last pass has either
// found or put the object in place, or else it has left a fault. That fault names the object
// itself, or the whole group of objects that could not be read or written.
func (x *explainer) addObject(layer status.Layer, object fmt.Stringer, group string, faults []state.Fault) {
	name := object.String()
	for _, f := range faults {
		if f.Object == name || f.Object == group {
			x.addStep(layer, name, false, f.Cause)
			return
		}
	}
	x.addStep(layer, name, true, "")
}

func (x *explainer) addKernelObject(object fmt.Stringer, faults []state.Fault) {
	x.addObject(status.LayerKernel, object, "kernel", faults)
}

// layersOfCauses has the causes that cut an address off although it is wired and announced.
var layersOfCauses = map[state.Cause]status.Layer{
	state.CauseController:    status.LayerOVN,
	state.CauseNoUplinkRoute: status.LayerKernel,
	state.CauseForwardingOff: status.LayerKernel,
	state.CausePathBlocked:   status.LayerKernel,
	state.CauseVSwitchd:      status.LayerOVS,
}

// addNodeProblems adds those of the node's problems that no other step shows.
func (x *explainer) addNodeProblems(problems []status.Problem) {
	for _, problem := range problems {
		if layer, cutsOff := layersOfCauses[problem.Cause]; cutsOff {
			x.addStep(layer, "the whole node", false, problem.String())
		}
	}
}

// addRouting adds the ip rules, the route and the neighbour entry that lead to the address.
func (x *explainer) addRouting(want *state.State, faults []state.Fault) {
	route := x.longestRoute(want.Routes)
	if !route.To.IsValid() {
		return
	}

	// A rule is either for this one prefix or, with rule_scope = bridge, for the whole family.
	wholeFamily := state.FamilyOf(x.IP).Default()
	for _, rule := range want.Rules {
		coversRoute := rule.To == route.To || rule.To == wholeFamily
		if rule.Table == route.Table && coversRoute {
			x.addKernelObject(rule, faults)
		}
	}

	x.addKernelObject(route, faults)

	nextHop := cmp.Or(route.Via, x.IP)
	for _, neighbour := range want.Neighbours {
		if neighbour.Device == route.Device && neighbour.IP == nextHop {
			x.addKernelObject(neighbour, faults)
		}
	}
}

// longestRoute returns the most specific route to the address, or a zero Route. It ignores
// default routes and, if the address is in a VNI, the tables of other VNIs.
func (x *explainer) longestRoute(routes []state.Route) state.Route {
	var longest state.Route
	longestBits := 0
	for _, r := range routes {
		inRightTable := x.VNI == 0 || r.Table == x.VNI.Table()
		if inRightTable && r.To.Contains(x.IP) && r.To.Bits() > longestBits {
			longest = r
			longestBits = r.To.Bits()
		}
	}
	return longest
}

// addAnnouncement adds the address or route that FRR announces, and the flows of the provider
// bridge that the prefix is reached through.
func (x *explainer) addAnnouncement(want *state.State, faults []state.Fault) {
	i := slices.IndexFunc(want.Announcements, func(a state.Announcement) bool {
		return a.Prefix == x.Prefix && a.VNI == x.VNI
	})
	if i < 0 {
		return
	}
	announcement := want.Announcements[i]

	object := objectForFRR(announcement)
	switch {
	case object == nil:
	case x.Cause != "": // So far, only a prefix that is held back or drained has a cause.
		x.addStep(status.LayerKernel, object.String(), false, "it is held back")
	default:
		x.addKernelObject(object, faults)
	}

	family := state.FamilyOf(x.IP)
	for _, flow := range want.Flows {
		if flow.Bridge == announcement.Path.Bridge && flow.Family == family {
			x.addObject(status.LayerOVS, flow, "flows of "+string(flow.Bridge), faults)
		}
	}
}

// objectForFRR returns the kernel's address or route from which FRR picks an announcement up.
// It returns nil for an announcement that is made in another way.
func objectForFRR(a state.Announcement) fmt.Stringer {
	switch a.By {
	case state.ByAddress:
		return a.Address()
	case state.ByRoute:
		return a.Route()
	}
	return nil
}

// addRateLimits says whether the QoS policy of the address's port is enforced.
func (x *explainer) addRateLimits(limits []intent.RateLimit, faults []state.Fault) {
	i := slices.IndexFunc(limits, func(l intent.RateLimit) bool { return slices.Contains(l.IPs, x.IP) })
	if i < 0 {
		return
	}
	limit := limits[i]

	if limit.Max > 0 {
		object := "limit of " + formatRate(limit.Max)
		isMeterFault := func(f state.Fault) bool { return strings.HasPrefix(f.Object, "meters of ") }
		if failed := slices.IndexFunc(faults, isMeterFault); failed >= 0 {
			x.addStep(status.LayerOVS, object, false, faults[failed].Cause)
		} else {
			x.addStep(status.LayerOVS, object, true, "a meter on the provider bridge keeps it")
		}
	}
	if limit.Min > 0 {
		const why = "it cannot be kept: OVN reserves it in a queue on a NIC of the provider bridge, " +
			"and routed traffic does not leave by one"
		x.addStep(status.LayerOVS, "minimum of "+formatRate(limit.Min), false, why)
	}
}

func formatRate(bitsPerSecond uint64) string { return fmt.Sprintf("%d kbit/s", bitsPerSecond/1000) }

// addFastPath says whether the fast path forwards to the address. entry is what its maps hold
// for the address, or nil.
func (x *explainer) addFastPath(dataplane status.Dataplane, entry *state.FastMatch) {
	if !dataplane.Wanted {
		return
	}
	switch {
	case !dataplane.Active:
		x.addStep(status.LayerFastPath, "programs", false, "the kernel forwards: "+dataplane.Reason)
	case entry == nil:
		x.addStep(status.LayerFastPath, "entry", false, "there is none, so the kernel forwards")
	case entry.PassReason != "":
		object := "entry " + entry.Prefix.String()
		x.addStep(status.LayerFastPath, object, false, "it leaves packets to the kernel, as "+entry.PassReason)
	default:
		object := fmt.Sprintf("entry %s dev %s", entry.Prefix, entry.Device)
		if !entry.MAC.IsZero() {
			object += " lladdr " + entry.MAC.String()
		}
		x.addStep(status.LayerFastPath, object, true, "")
	}
}

// addFlowCache says whether the flows of the address's tap are cached. It also adds each path and
// each uplink that is left out of the cache, since the address's traffic may use any of them.
func (x *explainer) addFlowCache(cache *state.FlowCacheStatus, tap state.Device) {
	if cache == nil {
		return
	}
	if !cache.Active {
		x.addStep(status.LayerFlowCache, "programs", false, cache.Reason)
		return
	}
	for _, path := range cache.Paths {
		if path.LeftOut != "" {
			x.addStep(status.LayerFlowCache, path.Kind.Describe(), false, path.LeftOut)
		}
	}
	if tap == "" {
		const detail = "the address has no tap of its own here; status lists those that are left out"
		x.addStep(status.LayerFlowCache, "programs", true, detail)
		return
	}

	for _, d := range cache.Devices {
		cached := d.LeftOut == ""
		uncachedUplink := d.Role == state.RoleUplink && !cached
		if d.Device == tap || uncachedUplink {
			object := fmt.Sprintf("%s %s", d.Role, d.Device)
			x.addStep(status.LayerFlowCache, object, cached, d.LeftOut)
		}
	}
}

// addPeers adds the BGP peers, and gives the verdict: the address is announced if any peer was
// sent its prefix. statusReason is the reason that the status gives for the prefix, if any.
func (x *explainer) addPeers(trace state.Trace, statusReason string) {
	if trace.FRRError != "" {
		x.addStep(status.LayerBGP, "FRR", false, trace.FRRError)
		x.Cause = cmp.Or(x.Cause, trace.FRRError)
		return
	}

	for _, peer := range trace.Peers {
		var detail string
		switch {
		case peer.State != status.Established:
			detail = "the session is " + peer.State
		case peer.Aggregate.IsValid():
			detail = fmt.Sprintf("it was sent the aggregate %s, which covers %s", peer.Aggregate, x.Prefix)
		case peer.Sent:
			detail = "it was sent " + x.Prefix.String()
		default:
			detail = "it was not sent " + x.Prefix.String()
		}
		x.addStep(status.LayerBGP, "peer "+peer.Name, peer.Sent, detail)
		if peer.Sent {
			x.Announced = true
		}
	}

	if x.Announced {
		x.Cause = ""
	} else {
		x.Cause = cmp.Or(x.Cause, speaker.UnsentReasons[trace.Stage], statusReason, "no peer has been sent it yet")
	}
}
