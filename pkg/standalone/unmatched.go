package standalone

import (
	"context"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/unmatched"
)

// unmatched returns a minor fault for each entry of the configuration that matches nothing.
func (c Command) unmatched(ctx context.Context, sources *databases.Sources, v databases.View) []state.Fault {
	faults := unmatched.Physnets(c.Config.NamedPhysnets(), v.Local.Chassis)
	if !v.Loaded {
		return faults // The caller reports that the database cannot be read.
	}
	ids, err := unmatched.IDs(ctx, sources, c.Config, v.Intent)
	if err != nil {
		return append(faults, state.Fault{Object: "configured IDs", Cause: err.Error(), Minor: true})
	}
	return append(faults, ids...)
}

func (c *checklist) unmatched(faults []state.Fault) {
	for _, f := range faults {
		c.add("configuration", state.Warning, f.Object+": "+f.Cause, "check the spelling; an entry that matches nothing allows and denies nothing")
	}
}
