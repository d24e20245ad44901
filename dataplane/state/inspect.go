package state

import "net/netip"

// Trial is what a host is checked against.
type Trial struct {
	Settings Settings `json:"settings"`
	State    State    `json:"state"`
	// FastPathOnly leaves out the checks of other subjects.
	FastPathOnly bool `json:"fast_path_only,omitzero"`
}

// Level says how much a Finding matters.
type Level string

// The levels. Only a Failure keeps addresses from being reached.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failure Level = "failure"
)

// SubjectFastPath is the Subject of each Finding about the fast path.
const SubjectFastPath = "fast path"

// Finding is the outcome of one check.
type Finding struct {
	Subject string `json:"subject"`
	Level   Level  `json:"level"`
	Detail  string `json:"detail"`
	// Remedy is set unless all is well.
	Remedy string `json:"remedy,omitempty"`
}

// TraceQuery asks what the host does with one address.
type TraceQuery struct {
	IP netip.Addr `json:"ip"`
	// Prefix is the announcement that covers it. FRR asks to follow it to the peers.
	Prefix netip.Prefix `json:"prefix"`
	FRR    bool         `json:"frr,omitzero"`
	// VNI is that of the announcement. Zero follows the prefix in every VNI.
	VNI VNI `json:"vni,omitzero"`
}

// Trace answers a TraceQuery.
type Trace struct {
	// FastPath is what the maps hold for the address, if anything.
	FastPath *FastMatch  `json:"fast_path,omitempty"`
	Stage    Advertised  `json:"stage,omitempty"`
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
}
