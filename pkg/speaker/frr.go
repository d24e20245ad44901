package speaker

import (
	"context"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/status"
)

// FRR is the Speaker that runs beside the agent. It picks announcements up from
// the kernel, and only root may ask it. So the dataplane does all the work, and
// what is left here is to read its results.
type FRR struct{}

// Ask implements Speaker.
func (FRR) Ask(*state.Query) {}

// Need implements Speaker. It wants none of the routes that an embedded speaker
// has learned earlier, which FRR would prefer to its own.
func (FRR) Need(state.Observed) state.Peering { return state.Peering{} }

// Withdraw implements Speaker.
func (FRR) Withdraw([]Route) {}

// Announce implements Speaker.
func (FRR) Announce(context.Context, []Route) error { return nil }

// Reconfigure implements Speaker.
func (FRR) Reconfigure(Options) error { return nil }

// Close implements Speaker.
func (FRR) Close() error { return nil }

// UnsentAt says why a prefix at a stage in FRR has reached no peer.
var UnsentAt = map[state.Advertised]string{
	state.NotInRIB: "it is in the kernel, but not in FRR's RIB",
	state.NoPeer:   "FRR has no established session for its family",
	state.Filtered: "it is in FRR's RIB, but no peer is sent it; check the export filter",
}

// Report implements Speaker.
func (FRR) Report(health state.Health) Report {
	frr := health.FRR
	r := Report{
		Speaker: status.Speaker{Kind: string(config.SpeakerFRR), Error: frr.Error},
		Unsent:  func(p state.VPNPrefix) string { return UnsentAt[frr.Advertised[p]] },
	}
	if !frr.Checked {
		r.Error = "it has not been checked yet"
	}
	for _, p := range frr.Peers {
		r.Peers = append(r.Peers, status.Peer{Name: p.Name, State: strings.ToLower(p.State), Sent: p.Sent})
	}
	return r
}

// Trace implements Speaker.
func (FRR) Trace(ctx context.Context, host Tracer, q state.TraceQuery) (state.Trace, error) {
	q.FRR = true
	return host.Trace(ctx, q)
}
