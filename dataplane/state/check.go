package state

// CheckQuery asks whether a host could carry out a State with the given Settings.
type CheckQuery struct {
	Settings Settings `json:"settings"`
	State    State    `json:"state"`
	// FastPathOnly leaves out all checks but those of the fast path.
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
	// Remedy tells the operator what to do. It is empty if the level is OK.
	Remedy string `json:"remedy,omitempty"`
}
