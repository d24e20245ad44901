package agent

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// learn gives the host the embedded speaker's routes, and the speaker what the
// host knows of its peers. With FRR it removes the routes of an earlier run,
// which FRR would prefer to its own.
func (a *Agent) learn(out *outcome) {
	var want state.Fabric
	if a.speaker != nil {
		want = a.speaker.Fabric()
	}
	result, err := a.host.Fabric(want)
	if err != nil {
		out.fail("learned routes", err)
		return
	}
	if a.speaker != nil {
		a.speaker.Observe(result)
	}
	if want.Partial {
		a.poke()
	}
	a.writes += uint64(len(result.Changes))
	out.writes, out.changes = a.writes, append(out.changes, result.Changes...)
	out.faults = append(out.faults, result.Faults...)
	out.failed = out.failed || slices.ContainsFunc(result.Faults, func(f state.Fault) bool { return !f.Minor })
}
