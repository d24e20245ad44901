package agent

import (
	"context"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/speaker"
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
	a.wrote(out, result.Changes)
	out.faults = append(out.faults, result.Faults...)
	out.failed = out.failed || slices.ContainsFunc(result.Faults, func(f state.Fault) bool { return !f.Minor })
}

// spoken lists the routes for the embedded speaker.
func spoken(announcements []state.Announcement, except func(netip.Prefix) bool) []speaker.Route {
	var routes []speaker.Route
	for _, ann := range announcements {
		if ann.By == state.BySpeaker && !except(ann.Prefix) {
			routes = append(routes, speaker.Route{Prefix: ann.Prefix, NextHop: ann.NextHop})
		}
	}
	return routes
}

func prefixSet(announcements []state.Announcement) map[netip.Prefix]bool {
	set := make(map[netip.Prefix]bool, len(announcements))
	for _, ann := range announcements {
		set[ann.Prefix] = true
	}
	return set
}

// withdrawSpoken takes back the routes whose wiring is about to go.
func (a *Agent) withdrawSpoken(ctx context.Context, out *outcome, goes func(netip.Prefix) bool) {
	before := len(a.memory.spoken)
	if kept := slices.DeleteFunc(a.memory.spoken, func(r speaker.Route) bool { return goes(r.Prefix) }); len(kept) < before {
		a.speak(ctx, out, kept)
	}
}

func (a *Agent) speak(ctx context.Context, out *outcome, routes []speaker.Route) {
	if a.speaker == nil {
		return
	}
	a.memory.spoken = routes
	if err := a.speaker.Announce(ctx, routes); err != nil {
		out.fail("BGP speaker", err)
	}
}
