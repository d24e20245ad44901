package main

import (
	"io"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

func majorFaults(faults []state.Fault) []state.Fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f state.Fault) bool { return f.Minor })
}

func printService(w io.Writer, s status.Status) error {
	t := newTable(w)
	t.service(s)
	t.faults(majorFaults(s.Faults))
	return t.Flush()
}

func (t table) service(s status.Status) {
	if s.Drained {
		t.row("The node is drained. Prefixes: %s.", stages(s.Exposed))
	} else {
		t.row("The node is in service. Prefixes: %s.", stages(s.Exposed))
	}
	if s.GatewaysDrained {
		t.row("It is out of gateway duty.")
	}
	if s.Speaker.Error != "" {
		t.row("FRR: %s", s.Speaker.Error)
	}
}

func (d *drain) print(w io.Writer, r status.DrainResult) error {
	if r.Drain == nil {
		return printService(w, r.Status)
	}
	v := *r.Drain
	t := newTable(w)
	t.service(r.Status)
	d.printOutcome(t, v)
	d.printFindings(t, v)
	if v.Refused {
		t.row("--force drains the node all the same.")
	}
	d.printPrefixes(t, v)
	d.printRouters(t, v.Routers)
	t.faults(majorFaults(r.Faults))
	return t.Flush()
}

// printOutcome says nothing of a drain that went as it was asked to.
func (d *drain) printOutcome(t table, v status.DrainVerdict) {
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

func (d *drain) printSteps(t table, v status.DrainVerdict) {
	prefixes := count(len(v.Prefixes), "prefix", "prefixes")
	if d.Gateways {
		gateways := count(countMovable(v.Routers), "gateway", "gateways")
		t.row("- take the chassis out of gateway duty, and wait up to %v for Neutron to move %s", d.timeout, gateways)
		prefixes = "what is left of " + prefixes
	}
	t.row("- lower the preference of %s, and withdraw after %v", prefixes, d.Wait)
	if !v.Safe {
		t.row("- cut off whatever lives only here, because of --force")
	}
}

// printFindings names what lives only on the node, and how to move it.
func (d *drain) printFindings(t table, v status.DrainVerdict) {
	for _, reason := range v.Unknown {
		t.row("What lives on the node is not known: %s", reason)
	}
	if len(v.Unknown) > 0 && v.Refused {
		t.row("Try again once the agent can read that.")
	}
	vms := v.PrefixesAt(status.HomeVM)
	if len(vms) > 0 {
		t.row("Addresses of VMs that live only here: %s. Migrate or stop those VMs.", kinds(vms))
	}
	routed := v.PrefixesAt(status.HomeRouter)
	switch {
	case len(routed) > 0 && d.Gateways:
		t.row("Addresses of routers that live only here: %s. They leave with their routers.", kinds(routed))
	case len(routed) > 0:
		t.row("Addresses of routers that live only here: %s. --gateways moves the routers first.", kinds(routed))
	case len(v.Unknown)+len(vms)+len(v.Routers) == 0:
		t.row("No address or router is left on it.")
	}
}

func kinds(prefixes []status.DrainPrefix) string {
	counts := map[string]uint64{}
	for _, p := range prefixes {
		counts[p.Kind]++
	}
	return counters(counts)
}

// printPrefixes lists all in a dry run, and otherwise the first of those that live only here.
func (d *drain) printPrefixes(t table, v status.DrainVerdict) {
	prefixes := slices.Concat(v.PrefixesAt(status.HomeVM), v.PrefixesAt(status.HomeRouter))
	if v.DryRun {
		prefixes = append(prefixes, v.PrefixesAt(status.HomeElsewhere)...)
	}
	if len(prefixes) > 0 {
		t.row("\nPREFIX\tKIND\tHOME\tOWNER")
	}
	for i, p := range prefixes {
		if i == shortList && !v.DryRun {
			t.row("%d more live only here; --dry-run lists them.", len(prefixes)-i)
			return
		}
		t.row("%s\t%s\t%s\t%s", state.VPNPrefix{VNI: p.VNI, Prefix: p.Prefix}, p.Kind, p.Home, owner(p.Neutron, p.Row))
	}
}

func (d *drain) printRouters(t table, routers []status.Router) {
	if len(routers) > 0 {
		t.row("\nROUTER HERE\tWAY ON")
	}
	for _, r := range routers {
		t.row("%s\t%s", owner(r.Neutron, r.Port), d.wayOn(r))
	}
}

func (d *drain) wayOn(r status.Router) string {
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

// owner falls back to the row's name if that does not say what it stands for.
func owner(r status.Resource, row string) string {
	if r.ID == "" {
		return row
	}
	return describe(r)
}
