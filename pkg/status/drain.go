package status

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

const (
	// DefaultDrainWait is the default of DrainOptions.Wait.
	DefaultDrainWait = 5 * time.Second
	// MaxDrainWait is the longest wait that an agent accepts.
	MaxDrainWait = time.Hour
)

// DrainOptions say how a node is to be drained.
type DrainOptions struct {
	// Wait is the time between lowering the routes' preference and withdrawing them.
	Wait time.Duration
	// Gateways also has Neutron move every router's gateway away from the chassis.
	Gateways bool
	// Force drains a node even if that is not safe.
	Force bool
}

// DrainResult is the agent's answer to a step of a drain: its status afterwards, and its
// verdict on the step.
type DrainResult struct {
	Status
	// Drain is nil if the agent is of an older version, which does not check whether a drain is safe.
	Drain *DrainVerdict `json:"drain,omitempty"`
}

// Refused reports whether the agent has refused the step or, in a dry run, would refuse it.
func (r DrainResult) Refused() bool { return r.Drain != nil && r.Drain.Refused }

// DrainVerdict says whether a step of a drain is safe, and what it would cut off.
type DrainVerdict struct {
	// DryRun is set if the agent was only asked what it would do.
	DryRun bool `json:"dry_run"`
	// Safe is set if the agent has a current view of the databases, and the step cuts nothing off.
	Safe bool `json:"safe"`
	// Refused is set if the step was neither safe nor forced, and so was not taken.
	Refused bool `json:"refused"`
	// Unknown gives each reason why the lists below may be incomplete or out of date.
	Unknown []string `json:"unknown,omitempty"`
	// Prefixes lists every prefix that the node exposes, sorted by VNI and prefix.
	Prefixes []DrainPrefix `json:"prefixes,omitempty"`
	// Routers lists the gateways that are active on this chassis.
	Routers []Router `json:"routers,omitempty"`
}

// PrefixesAt returns those of the Prefixes that have the given Home.
func (v DrainVerdict) PrefixesAt(home Home) []DrainPrefix {
	return slices.DeleteFunc(slices.Clone(v.Prefixes), func(p DrainPrefix) bool { return p.Home != home })
}

// DrainPrefix is a prefix that a drain withdraws.
type DrainPrefix struct {
	Prefix netip.Prefix `json:"prefix"`
	VNI    state.VNI    `json:"vni,omitzero"`
	Kind   string       `json:"kind"`
	// Row names the database row that asks for the prefix.
	Row     string   `json:"row"`
	Neutron Resource `json:"neutron,omitzero"`
	Home    Home     `json:"home"`
}

// Home says what ties a prefix to this node, and so what must move before the node is drained.
type Home string

// The values of Home.
const (
	// HomeVM marks the address of a VM on this node. It moves only if the VM does.
	HomeVM Home = "vm"
	// HomeRouter marks a prefix that is reached through a router's gateway on this chassis.
	// It moves only if the gateway does.
	HomeRouter Home = "router"
	// HomeElsewhere marks a prefix that stays reachable without this node.
	HomeElsewhere Home = "elsewhere"
)

// StaleDatabases returns a sentence for each database whose last view may be out of date, because the
// connection is lost or the server is silent. The database of the bindings counts only while
// the driver uses them. bindings may be nil.
func StaleDatabases(databases []Database, bindings *Bindings) []string {
	var reasons []string
	for _, db := range AllDatabases(databases, bindings) {
		switch {
		case !db.Connected:
			reasons = append(reasons, db.NotConnectedReason())
		case !db.SilentSince.IsZero():
			since := db.SilentSince.Format(time.RFC3339)
			reasons = append(reasons, fmt.Sprintf("%s has not answered since %s", db.Name, since))
		}
	}
	return reasons
}
