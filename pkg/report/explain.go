package report

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/status"
)

// addressFacts is what the agent knows about one address, in all VNIs.
type addressFacts struct {
	ip netip.Addr
	// exposed and refused hold the prefixes that cover the address. They are sorted by VNI,
	// and within a VNI the longest prefix comes last.
	exposed []status.Exposed
	refused []status.Refused
	// rows holds the OVN rows that have the address.
	rows []intent.Origin
	// inquiryErr is set if the database could not be asked for the rows of other nodes.
	inquiryErr error
}

// Explain says why an address is or is not announced. It follows the address from its rows in
// OVN to the BGP peers, in each VNI in which it is exposed.
func (n Node) Explain(ctx context.Context, out *reconcile.Outcome, ip netip.Addr) status.Explanation {
	current := n.Status(out)
	facts := n.gatherFacts(ctx, out, &current, ip)
	if len(facts.exposed) == 0 {
		return n.explainNotExposed(out, facts)
	}

	var perVNI []status.Explanation
	for _, exposed := range longestInEachVNI(facts.exposed) {
		perVNI = append(perVNI, n.explainExposed(ctx, out, &current, facts, exposed))
	}
	first := perVNI[0]
	first.OtherVNIs = perVNI[1:]
	return first
}

func (n Node) gatherFacts(
	ctx context.Context, out *reconcile.Outcome, current *status.Status, ip netip.Addr,
) addressFacts {
	facts := addressFacts{ip: ip}
	for _, e := range current.Exposed {
		// A default route covers every address, and so explains none.
		if e.Prefix.Bits() > 0 && e.Prefix.Contains(ip) {
			facts.exposed = append(facts.exposed, e)
		}
	}
	for _, r := range current.Refused {
		if r.Prefix.Contains(ip) {
			facts.refused = append(facts.refused, r)
		}
	}

	// The driver monitors only the rows that this node needs. Unless the address is exposed
	// here as a host route, its rows may be among the others, so the database is asked.
	chassis := out.View.Local.Chassis
	isHostRoute := func(e status.Exposed) bool { return e.Prefix.IsSingleIP() }
	var inquiredRows []intent.Origin
	if !slices.ContainsFunc(facts.exposed, isHostRoute) {
		inquiry, err := n.Sources.Inquire(ctx, driver.Subject{IP: ip})
		inquiredRows = inquiry.Holders(ip, chassis)
		facts.inquiryErr = err
	}
	facts.rows = n.Driver.Explain(ip, chassis, mode.Policy(out.Config), inquiredRows...)
	return facts
}

// longestInEachVNI keeps the last prefix of each VNI, from a list in the order of addressFacts.
func longestInEachVNI(sorted []status.Exposed) []status.Exposed {
	var longest []status.Exposed
	for i, e := range sorted {
		lastOfVNI := i+1 == len(sorted) || sorted[i+1].VNI != e.VNI
		if lastOfVNI {
			longest = append(longest, e)
		}
	}
	return longest
}

// explainNotExposed explains an address that no exposed prefix covers.
func (n Node) explainNotExposed(out *reconcile.Outcome, facts addressFacts) status.Explanation {
	x := newExplainer(facts.ip, 0)
	x.addRows(facts.rows, nil)
	driversReason := ""
	if len(x.Steps) > 0 {
		driversReason = strings.TrimPrefix(x.Steps[0].Detail, "not exposed: ")
	}
	refusal := x.addRefusals(facts.refused)

	// The first of these that is known is the most useful to the operator.
	x.Cause = cmp.Or(
		refusal,
		whyIncomplete(out),
		driversReason,
		n.describeInquiryError(facts.inquiryErr),
		"no row of "+n.Driver.Database().Name+" that the agent reads holds this address",
	)
	return x.Explanation
}

// explainExposed explains an address in one VNI, where the prefix exposed covers it.
func (n Node) explainExposed(
	ctx context.Context, out *reconcile.Outcome, current *status.Status, facts addressFacts, exposed status.Exposed,
) status.Explanation {
	x := newExplainer(facts.ip, exposed.VNI)
	x.Prefix = exposed.Prefix
	switch exposed.Stage {
	case status.Held:
		x.Cause = exposed.Reason
	case status.Drained:
		x.Cause = drainedReason
	}

	inOtherVNI := func(r status.Refused) bool { return r.VNI != exposed.VNI }
	refusedHere := slices.DeleteFunc(slices.Clone(facts.refused), inOtherVNI)
	x.addRows(facts.rows, facts.exposed)
	x.addRefusals(refusedHere)
	x.addNodeProblems(current.Problems)
	x.addRouting(&out.Wired.State, current.Faults)
	x.addAnnouncement(&out.Wired.State, current.Faults)
	x.addRateLimits(out.View.Intent.RateLimits, current.Faults)

	query := state.TraceQuery{IP: facts.ip, Prefix: exposed.Prefix, VNI: exposed.VNI}
	trace, err := n.Speaker.Trace(ctx, n.Host, query)
	if err != nil {
		trace.FRRError = err.Error()
	}
	x.addFastPath(current.Dataplane, trace.FastPath)
	x.addFlowCache(current.Dataplane.FlowCache, n.tapOf(exposed, trace.Taps))
	x.addPeers(trace, exposed.Reason)
	return x.Explanation
}

// tapOf returns the tap device of the local VM that a prefix leads to, or "" if there is none.
// taps maps the name of each logical port to its device.
func (n Node) tapOf(e status.Exposed, taps map[string]state.Device) state.Device {
	if e.Kind != string(intent.KindFloatingIP) {
		return taps[e.Row]
	}
	// The row of a floating IP need not be its VM's port, so look for the port that has the address.
	for port, tap := range taps {
		_, addresses := n.Driver.Find(port)
		if slices.Contains(addresses, e.Prefix.Addr()) {
			return tap
		}
	}
	return ""
}

// describeInquiryError words the error of Sources.Inquire as a cause. It returns "" for nil.
func (n Node) describeInquiryError(err error) string {
	if err == nil {
		return ""
	}
	database := n.Driver.Database().Name
	return fmt.Sprintf("it is in none of this node's rows, and %s cannot be asked about the others: %v", database, err)
}
