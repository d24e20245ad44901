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
	// VNI is set if that prefix is in an EVPN. If the address is exposed in several,
	// this is the lowest, and OtherVNIs explains it in each of the others.
	VNI       state.VNI     `json:"vni,omitzero"`
	OtherVNIs []Explanation `json:"other_vnis,omitempty"`
	// Announced is set if a peer was sent that prefix. Otherwise Cause says why not.
	Announced bool   `json:"announced"`
	Cause     string `json:"cause,omitempty"`
	Steps     []Step `json:"steps"`
}

// InEachVNI returns x and its OtherVNIs as one list.
func (x Explanation) InEachVNI() []Explanation {
	others := x.OtherVNIs
	x.OtherVNIs = nil
	return append([]Explanation{x}, others...)
}

// ResourceExplanation explains each address of a Neutron resource.
type ResourceExplanation struct {
	Resource
	Addresses []Explanation `json:"addresses"`
	// Cause says why there is no address.
	Cause string `json:"cause,omitempty"`
}

// Layer is a stretch of the way from the database to the peers.
type Layer string

// The layers, in order.
const (
	LayerOVN       Layer = "ovn"
	LayerAdmission Layer = "admission"
	LayerKernel    Layer = "kernel"
	LayerOVS       Layer = "ovs"
	LayerFastPath  Layer = "fast-path"
	LayerFlowCache Layer = "flow-cache"
	LayerBGP       Layer = "bgp"
)

// Step is one thing that an address depends on.
type Step struct {
	Layer  Layer  `json:"layer"`
	Object string `json:"object"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
	// Neutron is set if the object is a row that says what it stands for.
	Neutron Resource `json:"neutron,omitzero"`
}

// Plan is what a run of the agent would do.
type Plan struct {
	Changes []state.Change `json:"changes"`
	// Exposed is what would be announced, or held back, afterwards.
	Exposed []Exposed `json:"exposed"`
	Refused []Refused `json:"refused,omitempty"`
	// UnservedNetworks would be left alone, and Closed would be kept from VMs.
	UnservedNetworks []UnservedNetwork `json:"unserved_networks,omitempty"`
	Closed           []Closed          `json:"closed,omitempty"`
	// FastPath says in a sentence whether the fast path would be used.
	FastPath string        `json:"fast_path"`
	Faults   []state.Fault `json:"faults,omitempty"`
}

// Closed is a prefix that VMs cannot reach, or an exception to that.
type Closed struct {
	Prefix netip.Prefix `json:"prefix"`
	// Open is set for an exception.
	Open   bool   `json:"open,omitzero"`
	Reason string `json:"reason"`
}
