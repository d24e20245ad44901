package speaker

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/status"
)

// FRR is the Speaker for a node that runs FRR. FRR picks the announcements up from the kernel, and only
// root may talk to it. So the dataplane does all the work, and this type only reads the results.
type FRR struct{}

// Peering implements Speaker. The empty result removes any routes that an embedded speaker has learned
// earlier, which FRR would prefer to its own.
func (FRR) Peering(state.Observed) state.Peering { return state.Peering{} }

// SetServers implements Speaker, and does nothing.
func (FRR) SetServers([]netip.Addr) {}

// Install implements Speaker, and returns at once. FRR installs its routes itself.
func (FRR) Install(context.Context, RouteTable) {}

// Installation implements Speaker.
func (FRR) Installation() Installation { return Installation{} }

// Withdraw implements Speaker, and does nothing.
func (FRR) Withdraw([]Route) {}

// Announce implements Speaker, and does nothing.
func (FRR) Announce(context.Context, []Route) error { return nil }

// Reconfigure implements Speaker, and does nothing.
func (FRR) Reconfigure(Options) error { return nil }

// Close implements Speaker, and does nothing.
func (FRR) Close() error { return nil }

// UnsentReasons has, for each stage in FRR, the reason why a prefix at that stage has reached no peer.
var UnsentReasons = map[state.FRRStage]string{
	state.VNIDown:  "its VNI is not up in bgpd",
	state.NotInRIB: "it is in the kernel, but not in FRR's RIB",
	state.NoPeer:   "FRR has no established session for its family",
	state.Filtered: "it is in FRR's RIB, but no peer is sent it; check the export filter",
}

// Report implements Speaker. It passes on what the dataplane's last check of FRR found.
func (FRR) Report(health state.Health) Report {
	frr := health.FRR
	report := Report{
		Speaker: status.Speaker{Kind: string(config.SpeakerFRR), Error: frr.Error},
	}
	if !frr.Checked {
		report.Error = cmp.Or(frr.Error, "it has not been checked yet")
	}
	cannotTell := report.Error != ""
	report.Unsent = func(p state.VPNPrefix) string {
		stage, asked := frr.Stages[p]
		if !asked && cannotTell {
			return "FRR has not confirmed that a peer is sent it"
		}
		return UnsentReasons[stage]
	}
	for _, peer := range frr.Peers {
		report.Peers = append(report.Peers, status.Peer{
			Name:  peer.Name,
			State: strings.ToLower(peer.State),
			Sent:  peer.Sent,
		})
	}
	return report
}

// Trace implements Speaker. It has the dataplane ask FRR about the peers.
func (FRR) Trace(ctx context.Context, host Tracer, q state.TraceQuery) (state.Trace, error) {
	q.FRR = true
	return host.Trace(ctx, q)
}
