// Package speaker puts the two programs that can speak BGP for the agent behind one interface: the
// node's FRR, and a speaker that is embedded in the agent.
//
// Nearly all of the package is the embedded speaker, which has three layers:
//
//   - A session is one configured peer. It lasts across connections, and holds the peer's routes.
//   - A session has a connector for each address at which the peer may be. The connector dials, accepts
//     connections and runs BFD.
//   - A connection is one TCP connection on which OPEN messages have been exchanged. At most one of a
//     session's connections is established.
//
// One lock, that of Embedded, guards the state of all three. The embedded speaker stores nothing: after
// a restart it reads the routes that it had learned back from the kernel.
package speaker

import (
	"context"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

// Speaker tells the node's BGP peers which prefixes the node announces. Report, Installation and Trace may
// be called from any goroutine.
type Speaker interface {
	// Peering takes what was observed on the host, and returns the speaker's part of the State.
	Peering(state.Observed) state.Peering
	// SetServers names the databases' servers and name servers. The routes to them are installed ahead of the others.
	SetServers([]netip.Addr)
	// Install keeps the learned routes in the kernel up to date, until ctx ends. It runs beside the other methods.
	Install(ctx context.Context, kernel RouteTable)
	// Installation tells how that has gone.
	Installation() Installation
	// Withdraw withdraws all routes but the given ones, and announces none.
	Withdraw(keep []Route)
	// Announce makes the given routes the whole set that is announced.
	Announce(context.Context, []Route) error
	// Report returns the state of the speaker and its peers.
	Report(state.Health) Report
	// Trace returns the host's trace of an address, together with the peers that were sent its prefix.
	Trace(context.Context, Tracer, state.TraceQuery) (state.Trace, error)
	// Reconfigure applies the options of a reloaded configuration.
	Reconfigure(Options) error
	// Close stops the speaker, and withdraws nothing.
	Close() error
}

// Route is an announcement that is handed to the speaker directly (state.BySpeaker), and not through an
// address or a route in the kernel.
type Route struct {
	Prefix netip.Prefix
	// NextHop is an address of the prefix's family. If it is unset, the next hop is this host.
	NextHop netip.Addr
	// Attributes is nil for a route without any. Routes share the value, so it must not be modified. A
	// route is sent again when this pointer changes.
	Attributes *state.Attributes
}

// Report is the state of a Speaker at one moment.
type Report struct {
	status.Speaker
	// Unsent returns the reason why an announced prefix has reached no peer, or "" if there is none.
	Unsent func(state.VPNPrefix) string
}

// RouteTable is the part of the dataplane that holds the learned routes.
type RouteTable interface {
	ReadLearned() (state.LearnedTable, error)
	WriteLearned([]state.LearnedWrite) (state.LearnedResult, error)
}

// Installation tells how the writing of the learned routes has gone.
type Installation struct {
	// Writes is the total since the start.
	Writes uint64
	Faults []state.Fault
}

// Tracer looks up what the host has for an address.
type Tracer interface {
	Trace(context.Context, state.TraceQuery) (state.Trace, error)
}
