package status

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// Plan is what a run of the agent would do.
type Plan struct {
	Changes []state.Change `json:"changes"`
	// Exposed lists the prefixes that would be announced or held back after the changes.
	Exposed []Exposed `json:"exposed"`
	Refused []Refused `json:"refused,omitempty"`
	// UnservedNetworks lists the networks that would not be wired.
	UnservedNetworks []UnservedNetwork `json:"unserved_networks,omitempty"`
	// Closed lists what the barrier would keep VMs from reaching.
	Closed []BarrierRule `json:"closed,omitempty"`
	// FastPath says in a sentence whether the fast path would be used.
	FastPath string        `json:"fast_path"`
	Faults   []state.Fault `json:"faults,omitempty"`
}

// BarrierRule is a rule of the barrier: a prefix that VMs cannot reach, or an exception to such a rule.
type BarrierRule struct {
	Prefix netip.Prefix `json:"prefix"`
	// Open is set for an exception.
	Open   bool   `json:"open,omitzero"`
	Reason string `json:"reason"`
}
