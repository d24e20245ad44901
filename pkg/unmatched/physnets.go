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

// Physnets returns a fault for each named physical network that a chassis does not map.
// It returns none while the local database has not told who the chassis is.
func Physnets(named []config.NamedPhysnet, chassis intent.Chassis) (faults []state.Fault) {
	if len(named) == 0 || chassis.ID == "" {
		return nil
	}
	var mapped []string
	for _, m := range chassis.Mappings {
		mapped = append(mapped, string(m.Physnet))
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

// hint suggests the near miss, or else lists what the node maps.
func hint(entry config.NamedPhysnet, mapped []string) string {
	near, ok := entry.NearMiss(mapped)
	switch {
	case ok:
		return "; did you mean " + near + "?"
	case len(mapped) > 0:
		return "; it has " + strings.Join(mapped, ", ")
	}
	return ""
}
