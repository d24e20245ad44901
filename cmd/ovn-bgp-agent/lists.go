package main

import (
	"cmp"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

// This file prints the lists that several subcommands share. An empty list prints nothing,
// not even its heading. The parameter all is the flag --all.

// shortListLength is how many similar lines a list shows without --all.
const shortListLength = 20

func printChanges(t table, changes []state.Change) {
	if len(changes) > 0 {
		t.row("\nCHANGE\tOBJECT")
	}
	for _, c := range changes {
		t.row("%s\t%s", c.Op, c.Object)
	}
}

// countByStage sums up the exposed prefixes: "announced 3, held 1".
func countByStage(exposed []status.Exposed) string {
	counts := map[string]uint64{}
	for _, e := range exposed {
		counts[string(e.Stage)]++
	}
	return formatCounts(counts)
}

// printExposed lists every prefix that has a problem, and the first few of the healthy ones.
func printExposed(t table, exposed []status.Exposed, all bool) {
	if len(exposed) == 0 {
		return
	}
	if all {
		t.row("\nPREFIX\tKIND\tDEVICE\tROW\tSTAGE\tNEUTRON")
	} else {
		t.row("\nPREFIX\tKIND\tDEVICE\tROW\tSTAGE")
	}

	healthy := 0
	for _, e := range exposed {
		if e.Stage == status.Announced || e.Stage == status.Drained {
			healthy++
			if healthy > shortListLength && !all {
				continue
			}
		}
		printExposedRow(t, e, all)
	}
	if healthy > shortListLength && !all {
		t.row("%d more are alike; --all lists them.", healthy-shortListLength)
	}
}

func printExposedRow(t table, e status.Exposed, withNeutron bool) {
	prefix := state.VPNPrefix{VNI: e.VNI, Prefix: e.Prefix}
	device := cmp.Or(e.Device, "-")
	stage := withNote(string(e.Stage), e.Reason)
	if withNeutron {
		neutron := cmp.Or(describeResource(e.Neutron), "-")
		t.row("%s\t%s\t%s\t%s\t%s\t%s", prefix, e.Kind, device, e.Row, stage, neutron)
	} else {
		t.row("%s\t%s\t%s\t%s\t%s", prefix, e.Kind, device, e.Row, stage)
	}
}

func printRefused(t table, refused []status.Refused, all bool) {
	if len(refused) > 0 {
		t.row("\nREFUSED\tKIND\tROW\tREASON")
	}
	for i, r := range refused {
		if i == shortListLength && !all {
			t.row("%d more are refused; --all lists them.", len(refused)-i)
			return
		}
		prefix := state.VPNPrefix{VNI: r.VNI, Prefix: r.Prefix}
		t.row("%s\t%s\t%s\t%s", prefix, r.Kind, r.Row, r.Detail)
	}
}

func printUnserved(t table, networks []status.UnservedNetwork, all bool) {
	if len(networks) > 0 {
		t.row("\nUNSERVED NETWORK\tREASON")
	}
	for i, n := range networks {
		if i == shortListLength && !all {
			t.row("%d more are not served; --all lists them.", len(networks)-i)
			return
		}
		t.row("%s\t%s", n.ID, n.Detail)
	}
}

// printBarrier lists the prefixes that are closed to VMs, and the exceptions. The list is
// shortened for each reason separately. Otherwise the tunnel endpoints, of which a cloud has
// one for each chassis, would crowd out everything else.
func printBarrier(t table, rules []status.BarrierRule, all bool) {
	if len(rules) > 0 {
		t.row("\nFOR VMS\tPREFIX\tREASON")
	}
	perReason := map[string]int{}
	hidden := 0
	for _, rule := range rules {
		perReason[rule.Reason]++
		switch {
		case perReason[rule.Reason] > shortListLength && !all:
			hidden++
		case rule.Open:
			t.row("open\t%s\t%s", rule.Prefix, rule.Reason)
		default:
			t.row("closed\t%s\t%s", rule.Prefix, rule.Reason)
		}
	}
	if hidden > 0 {
		t.row("%d more are alike; --all lists them.", hidden)
	}
}

func printFaults(t table, faults []state.Fault) {
	if len(faults) > 0 {
		t.row("\nFAULT\tCAUSE")
	}
	for _, f := range faults {
		t.row("%s\t%s", f.Object, f.Cause)
	}
}

// majorFaults returns a copy of the list without the minor faults.
func majorFaults(faults []state.Fault) []state.Fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f state.Fault) bool { return f.Minor })
}
