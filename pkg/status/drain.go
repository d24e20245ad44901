package status

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

const (
	// DefaultDrainWait is how long a drain leaves the routes announced with a low
	// preference, unless it is told otherwise.
	DefaultDrainWait = 5 * time.Second
	// MaxDrainWait is the longest wait that an agent accepts.
	MaxDrainWait = time.Hour
)

// DrainOptions say how a node is to be drained.
type DrainOptions struct {
	// Wait is the time between lowering the routes' preference and withdrawing them.
	Wait time.Duration
	// Gateways asks that no router be left on the chassis.
	Gateways bool
	// Force drains a node even if that is not safe.
	Force bool
}

// DrainResult is the status after a step of a drain, with the verdict on that step.
type DrainResult struct {
	Status
	// Drain is nil if the agent is of a version that does not judge a drain.
	Drain *DrainVerdict `json:"drain,omitempty"`
}

// Refused reports whether the agent has not taken the step, or would not.
func (r DrainResult) Refused() bool { return r.Drain != nil && r.Drain.Refused }

// DrainVerdict says what a drain cuts off.
type DrainVerdict struct {
	// DryRun is set if the agent was only asked what it would do.
	DryRun bool `json:"dry_run"`
	// Safe is set if the agent has a current view, and that shows nothing in the way.
	Safe bool `json:"safe"`
	// Refused is set if the step was neither safe nor forced, and so was not taken.
	Refused bool `json:"refused"`
	// Unknown gives each reason why the lists below may be incomplete or out of date.
	Unknown []string `json:"unknown,omitempty"`
	// Prefixes lists all that the node exposes, in order.
	Prefixes []DrainPrefix `json:"prefixes,omitempty"`
	// Routers lists the gateways that are active on this chassis.
	Routers []Router `json:"routers,omitempty"`
}

// PrefixesAt returns the prefixes that have one home.
func (v DrainVerdict) PrefixesAt(home Home) []DrainPrefix {
	return slices.DeleteFunc(slices.Clone(v.Prefixes), func(p DrainPrefix) bool { return p.Home != home })
}

// DrainPrefix is a prefix that a drain withdraws.
type DrainPrefix struct {
	Prefix netip.Prefix `json:"prefix"`
	VNI    state.VNI    `json:"vni,omitzero"`
	Kind   string       `json:"kind"`
	// Row names the database row that asks for it.
	Row     string   `json:"row"`
	Neutron Resource `json:"neutron,omitzero"`
	Home    Home     `json:"home"`
}

// Home says what ties a prefix to this node.
type Home string

// The homes of a prefix.
const (
	// HomeVM is a VM on this node. The prefix leaves only with that.
	HomeVM Home = "vm"
	// HomeRouter is a router's gateway on this chassis. The prefix leaves only with that.
	HomeRouter Home = "router"
	// HomeElsewhere is for a prefix that does not depend on this node.
	HomeElsewhere Home = "elsewhere"
)

// Stale names each database whose last view may be out of date, with the reason.
// The bindings may be nil, and count only while the driver decides by them.
func Stale(databases []Database, bindings *Bindings) []string {
	if bindings != nil && bindings.Used {
		databases = append(slices.Clip(databases), bindings.Database)
	}
	var reasons []string
	for _, db := range databases {
		switch {
		case !db.Connected:
			reasons = append(reasons, fmt.Sprintf("%s is not connected: %s", db.Name, cmp.Or(db.Error, "connecting")))
		case !db.SilentSince.IsZero():
			reasons = append(reasons, fmt.Sprintf("%s has not answered since %s", db.Name, db.SilentSince.Format(time.RFC3339)))
		}
	}
	return reasons
}
