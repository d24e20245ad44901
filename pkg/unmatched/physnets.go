// Package unmatched finds the entries of the configuration that match nothing: a
// physical network that this node does not map, or an ID that no row of the cloud has.
//
// Such an entry is often a typing error, but it need not be: one file may serve nodes
// with different mappings, and a project may have no port yet. So every fault is minor.
package unmatched

import (
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Physnets returns a fault for each physical network that the configuration names and
// the chassis's ovn-bridge-mappings lacks. It returns none until the chassis is known
// from the local database.
func Physnets(named []config.NamedPhysnet, chassis intent.Chassis) (faults []state.Fault) {
	if len(named) == 0 || chassis.ID == "" {
		return nil
	}
	var mapped []string
	for _, mapping := range chassis.Mappings {
		mapped = append(mapped, string(mapping.Physnet))
	}

	for _, entry := range named {
		if slices.Contains(mapped, string(entry.Physnet)) {
			continue
		}
		fault := state.Fault{
			Object: fmt.Sprint(entry.Option, " ", entry.Physnet),
			Cause:  "this node's ovn-bridge-mappings has no such physical network" + hint(entry, mapped),
			Minor:  true,
		}
		if !slices.Contains(faults, fault) {
			faults = append(faults, fault)
		}
	}
	return faults
}

// hint returns the end of a fault's cause. It suggests a mapped name that is nearly the
// same as the entry's, or else lists all that the node maps.
func hint(entry config.NamedPhysnet, mapped []string) string {
	near, ok := entry.ClosestSpelling(mapped)
	switch {
	case ok:
		return "; did you mean " + near + "?"
	case len(mapped) > 0:
		return "; it has " + strings.Join(mapped, ", ")
	}
	return ""
}
