package status

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// Explanation says why an address is or is not announced by a node.
type Explanation struct {
	IP netip.Addr `json:"ip"`
	// Prefix is the exposed prefix that covers it, if there is one.
	Prefix netip.Prefix `json:"prefix,omitzero"`
	// Announced is set if a peer was sent that prefix. Otherwise Cause says why not.
	Announced bool   `json:"announced"`
	Cause     string `json:"cause,omitempty"`
	Steps     []Step `json:"steps"`
}

// Layer is a stretch of the way from the database to the peers.
type Layer string

// The layers, in order.
const (
	LayerOVN      Layer = "ovn"
	LayerKernel   Layer = "kernel"
	LayerOVS      Layer = "ovs"
	LayerFastPath Layer = "fast-path"
	LayerBGP      Layer = "bgp"
)

// Step is one thing that an address depends on.
type Step struct {
	Layer  Layer  `json:"layer"`
	Object string `json:"object"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
}

// Plan is what a run of the agent would do.
type Plan struct {
	Changes []state.Change `json:"changes"`
	// Exposed is what would be announced, or held back, afterwards.
	Exposed []Exposed `json:"exposed"`
	// FastPath says in a sentence whether the fast path would be used.
	FastPath string        `json:"fast_path"`
	Faults   []state.Fault `json:"faults,omitempty"`
}
