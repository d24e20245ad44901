package state

import "net/netip"

// TraceQuery asks what the host does with one address.
type TraceQuery struct {
	IP netip.Addr `json:"ip"`
	// Prefix is the announced prefix that covers the address.
	Prefix netip.Prefix `json:"prefix"`
	// FRR asks how far the prefix has come in FRR, and which peers were sent it.
	FRR bool `json:"frr,omitzero"`
	// VNI is the announcement's VNI. With zero, the prefix is looked for in every VNI.
	VNI VNI `json:"vni,omitzero"`
}

// Trace answers a TraceQuery.
type Trace struct {
	// FastPath is what the fast path's maps hold for the address, or nil.
	FastPath *FastMatch  `json:"fast_path,omitempty"`
	Stage    FRRStage    `json:"stage,omitempty"`
	Peers    []PeerTrace `json:"peers,omitempty"`
	// Taps has the device of each logical port, while the flow cache is active.
	Taps map[string]Device `json:"taps,omitempty"`
	// FRRError says why FRR could not be asked.
	FRRError string `json:"frr_error,omitempty"`
}

// PeerTrace says whether a peer was sent a prefix.
type PeerTrace struct {
	Name string `json:"name"`
	// State is the BGP state in lower case.
	State string `json:"state"`
	Sent  bool   `json:"sent"`
	// Aggregate is set if the peer was sent the prefix only inside this aggregate.
	Aggregate netip.Prefix `json:"aggregate,omitzero"`
}
