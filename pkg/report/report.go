// Package report turns the Outcome of a pass into what an operator sees: the status, the
// explanation of an address, and the log lines about each change. It never waits for a pass,
// and changes nothing on the node.
package report

import (
	"context"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
)

// Sources is what a report needs of databases.Sources.
type Sources interface {
	Databases() []status.Database
	Bindings(*databases.View) *status.Bindings
	Inquire(context.Context, driver.Subject) (*driver.Inquiry, error)
}

// Node holds the parts of a running agent whose state changes between passes. Its methods join
// their present state with the Outcome of a pass, and are safe for any goroutine.
type Node struct {
	Version string
	Sources Sources
	Driver  driver.Driver
	Host    privsep.Host
	Speaker speaker.Speaker
	// Router is the connection to the node-local OVN. It is nil in a mode that has none.
	Router *reconcile.Router
	// DroppedLogLines counts the lines that the log has lost. It may be nil.
	DroppedLogLines func() uint64
	// FailedReload returns the last reload if that has failed. It may be nil.
	FailedReload func() *status.FailedReload
}

// Drops asks the host how many packets from VMs the barrier has dropped.
func (n Node) Drops(ctx context.Context, out *reconcile.Outcome) (state.Drops, error) {
	var bridges []state.Device
	for _, gate := range out.Wired.State.Barrier.Gates {
		if !slices.Contains(bridges, gate.Bridge) {
			bridges = append(bridges, gate.Bridge)
		}
	}
	return n.Host.Drops(ctx, bridges)
}

// whyIncomplete says why a pass had no complete view of the databases, or returns "" if it had.
func whyIncomplete(out *reconcile.Outcome) string {
	if out.View.Incomplete == nil {
		return ""
	}
	return out.View.Incomplete.Error()
}
