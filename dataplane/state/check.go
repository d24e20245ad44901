package state

// CheckQuery asks whether a host could carry out a State with the given Settings.
type CheckQuery struct {
	Settings Settings `json:"settings"`
	State    State    `json:"state"`
	// FastPathOnly leaves out all checks but those of the fast path.
	FastPathOnly bool `json:"fast_path_only,omitzero"`
	// Controllers is as in a Query.
	Controllers []Controller `json:"controllers,omitempty"`
	// Networks lists the provider networks whose MTU is known.
	Networks []NetworkMTU `json:"networks,omitempty"`
}

// NetworkMTU is the MTU that Neutron has given a provider network.
type NetworkMTU struct {
	MTU uint32 `json:"mtu"`
	// Devices are those of the host that the network's packets pass, apart from the uplinks.
	Devices []Device `json:"devices,omitempty"`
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
	// Cause is set if a running agent reports the same finding. A Failure then makes the node not ready.
	Cause  Cause  `json:"cause,omitempty"`
	Detail string `json:"detail"`
	// Remedy tells the operator what to do. It is empty if the level is OK.
	Remedy string `json:"remedy,omitempty"`
}
