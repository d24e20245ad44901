// Package speaker puts the two programs that can speak BGP for the agent behind
// one interface: the node's FRR, and an embedded speaker.
package speaker

import (
	"context"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

// Speaker tells the peers what the node announces. Report and Trace are safe for
// any goroutine.
type Speaker interface {
	// Ask adds to a query what Need must know of the host.
	Ask(*state.Query)
	// Need returns the speaker's part of the State.
	Need(state.Observed) state.Peering
	// Withdraw takes back all routes but the given ones, and adds none.
	Withdraw(keep []Route)
	// Announce makes the given routes the whole set.
	Announce(context.Context, []Route) error
	Report(state.Health) Report
	// Trace adds to the host's trace of an address which peers were sent its prefix.
	Trace(context.Context, Tracer, state.TraceQuery) (state.Trace, error)
	Reconfigure(Options) error
	Close() error
}

// Route is an announcement whose carrier is state.BySpeaker.
type Route struct {
	Prefix netip.Prefix
	// NextHop is of the prefix's family, or unset for this host.
	NextHop netip.Addr
	// Attributes is nil for a plain route. It is shared, and sent again when the pointer changes.
	Attributes *state.Attributes
}

// Report is the state of a Speaker at one moment.
type Report struct {
	status.Speaker
	// Unsent says why an announced prefix has reached no peer, or "".
	Unsent func(state.VPNPrefix) string
}

// Tracer is the host.
type Tracer interface {
	Trace(context.Context, state.TraceQuery) (state.Trace, error)
}
