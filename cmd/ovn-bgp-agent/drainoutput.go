package main

import (
	"io"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

// printServiceState prints whether the node is drained, and its major faults.
func printServiceState(w io.Writer, s status.Status) error {
	t := newTable(w)
	printServiceSummary(t, s)
	printFaults(t, majorFaults(s.Faults))
	return t.Flush()
}

func printServiceSummary(t table, s status.Status) {
	if s.Drained {
		t.row("The node is drained. Prefixes: %s.", countByStage(s.Exposed))
	} else {
		t.row("The node is in service. Prefixes: %s.", countByStage(s.Exposed))
	}
	if s.GatewaysDrained {
		t.row("It is out of gateway duty.")
	}
	if s.Speaker.Error != "" {
		t.row("FRR: %s", s.Speaker.Error)
	}
}

// print is the text output of drain.
func (d *drainCommand) print(w io.Writer, r status.DrainResult) error {
	if r.Drain == nil {
		// An agent of an older version gives no verdict.
		return printServiceState(w, r.Status)
	}

	v := *r.Drain
	t := newTable(w)
	printServiceSummary(t, r.Status)
	d.printOutcome(t, v)
	d.printBlockers(t, v)
	if v.Refused {
		t.row("--force drains the node all the same.")
	}
	d.printPrefixes(t, v)
	d.printRouters(t, v.Routers)
	printFaults(t, majorFaults(r.Faults))
	return t.Flush()
}

// printOutcome explains a dry run, a refusal or an unsafe drain. A safe drain needs no remark.
func (d *drainCommand) printOutcome(t table, v status.DrainVerdict) {
	switch {
	case v.DryRun && v.Refused:
		t.row("This is a dry run. The drain would be refused.")
	case v.DryRun:
		t.row("This is a dry run. The drain would:")
		d.printSteps(t, v)
	case v.Refused && d.waitedForGateways:
		t.row("The drain is refused, and nothing was withdrawn. \"undrain\" gives back the gateway duty.")
	case v.Refused:
		t.row("The drain is refused, and nothing was changed.")
	case !v.Safe && d.Force:
		t.row("The drain was forced. Whatever lives only here is cut off until \"undrain\".")
	case !v.Safe:
		t.row("The drain was safe when it began, and no longer is. \"undrain\" announces again.")
	}
}

// printSteps lists what the drain would do, for a dry run.
func (d *drainCommand) printSteps(t table, v status.DrainVerdict) {
	prefixes := countOf(len(v.Prefixes), "prefix", "prefixes")
	if d.Gateways {
		gateways := countOf(countMovable(v.Routers), "gateway", "gateways")
		t.row("- take the chassis out of gateway duty, and wait up to %v for Neutron to move %s",
			d.gatewayTimeout, gateways)
		prefixes = "what is left of " + prefixes
	}
	t.row("- lower the preference of %s, and withdraw after %v", prefixes, d.Wait)
	if !v.Safe {
		t.row("- cut off whatever lives only here, because of --force")
	}
}

// printBlockers says what a drain cuts off, and how the operator can move it away.
func (d *drainCommand) printBlockers(t table, v status.DrainVerdict) {
	for _, reason := range v.Unknown {
		t.row("What lives on the node is not known: %s", reason)
	}
	if len(v.Unknown) > 0 && v.Refused {
		t.row("Try again once the agent can read that.")
	}

	ofVMs := v.PrefixesAt(status.HomeVM)
	if len(ofVMs) > 0 {
		t.row("Addresses of VMs that live only here: %s. Migrate or stop those VMs.", countByKind(ofVMs))
	}

	ofRouters := v.PrefixesAt(status.HomeRouter)
	switch {
	case len(ofRouters) > 0 && d.Gateways:
		t.row("Addresses of routers that live only here: %s. They leave with their routers.",
			countByKind(ofRouters))
	case len(ofRouters) > 0:
		t.row("Addresses of routers that live only here: %s. --gateways moves the routers first.",
			countByKind(ofRouters))
	case len(v.Unknown)+len(ofVMs)+len(v.Routers) == 0:
		t.row("No address or router is left on it.")
	}
}

func countByKind(prefixes []status.DrainPrefix) string {
	counts := map[string]uint64{}
	for _, p := range prefixes {
		counts[p.Kind]++
	}
	return formatCounts(counts)
}

// printPrefixes lists the first few prefixes that only this node can serve. A dry run lists
// every prefix.
func (d *drainCommand) printPrefixes(t table, v status.DrainVerdict) {
	prefixes := slices.Concat(v.PrefixesAt(status.HomeVM), v.PrefixesAt(status.HomeRouter))
	if v.DryRun {
		prefixes = append(prefixes, v.PrefixesAt(status.HomeElsewhere)...)
	}
	if len(prefixes) > 0 {
		t.row("\nPREFIX\tKIND\tHOME\tOWNER")
	}
	for i, p := range prefixes {
		if i == shortListLength && !v.DryRun {
			t.row("%d more live only here; --dry-run lists them.", len(prefixes)-i)
			return
		}
		prefix := state.VPNPrefix{VNI: p.VNI, Prefix: p.Prefix}
		t.row("%s\t%s\t%s\t%s", prefix, p.Kind, p.Home, describeOwner(p.Neutron, p.Row))
	}
}

func (d *drainCommand) printRouters(t table, routers []status.Router) {
	if len(routers) > 0 {
		t.row("\nROUTER HERE\tWAY ON")
	}
	for _, r := range routers {
		t.row("%s\t%s", describeOwner(r.Neutron, r.Port), d.howToMove(r))
	}
}

// howToMove says what it takes for a router to leave this chassis.
func (d *drainCommand) howToMove(r status.Router) string {
	switch {
	case r.Pinned:
		return "it is pinned to this chassis, so only an operator can move it"
	case !d.Gateways:
		return "only --gateways moves it"
	case d.waitedForGateways:
		return "Neutron has not moved it; is another chassis on gateway duty?"
	}
	return "Neutron moves it, if another chassis is on gateway duty"
}

// describeOwner names the Neutron resource behind an OVN row, or else the row itself.
func describeOwner(r status.Resource, row string) string {
	if r.ID == "" {
		return row
	}
	return describeResource(r)
}
