package status

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// Explanation says why an address is or is not announced by a node.
type Explanation struct {
	IP netip.Addr `json:"ip"`
	// Prefix is the exposed prefix that covers the address, if there is one.
	Prefix netip.Prefix `json:"prefix,omitzero"`
	// VNI is set if that prefix is in an EVPN. If the address is exposed in several VNIs, this
	// is the lowest, and OtherVNIs holds an explanation for each of the others.
	VNI       state.VNI     `json:"vni,omitzero"`
	OtherVNIs []Explanation `json:"other_vnis,omitempty"`
	// Announced is set if a peer was sent that prefix. Otherwise Cause says why not.
	Announced bool   `json:"announced"`
	Cause     string `json:"cause,omitempty"`
	// Steps lists what the address depends on, from the database to the peers.
	Steps []Step `json:"steps"`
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
	// Cause says why Addresses is empty, if it is.
	Cause string `json:"cause,omitempty"`
}

// Layer is the part of the system that a Step belongs to.
type Layer string

// The layers, in order from the database to the peers.
const (
	LayerOVN       Layer = "ovn"
	LayerAdmission Layer = "admission"
	LayerKernel    Layer = "kernel"
	LayerOVS       Layer = "ovs"
	LayerFastPath  Layer = "fast-path"
	LayerFlowCache Layer = "flow-cache"
	LayerBGP       Layer = "bgp"
)

// Step is one object that an address depends on, such as a row, a route or a BGP session.
type Step struct {
	Layer  Layer  `json:"layer"`
	Object string `json:"object"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
	// Neutron is set if the object is an OVN row that names its Neutron resource.
	Neutron Resource `json:"neutron,omitzero"`
}
