package status

import "ovn-bgp-agent/dataplane/state"

// Problem is a reason why an agent is not ready, or something that it cannot be sure of.
type Problem struct {
	Cause  state.Cause `json:"cause"`
	Detail string      `json:"detail"`
	// Remedy tells the operator what to do. It is empty if the Detail says all that the agent knows.
	Remedy string `json:"remedy,omitempty"`
}

// ProblemOf converts a warning or a failure, so that the status has it in the words of the subcommand check.
func ProblemOf(f state.Finding) Problem {
	return Problem{Cause: f.Cause, Detail: f.Subject + ": " + f.Detail, Remedy: f.Remedy}
}

// String returns the Detail and the Remedy in one line.
func (p Problem) String() string {
	if p.Remedy == "" {
		return p.Detail
	}
	return p.Detail + "; " + p.Remedy
}
