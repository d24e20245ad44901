package state

import "maps"

// Op is a kind of write.
type Op string

// The kinds of write.
const (
	Add    Op = "add"
	Update Op = "update"
	Remove Op = "remove"
)

// Change is one write that was made, or that a dry run would make.
type Change struct {
	Op     Op     `json:"op"`
	Object string `json:"object"`
}

// Fault is an object that is not as it should be, and why.
type Fault struct {
	Object string `json:"object"`
	Cause  string `json:"cause"`
	// Minor is set when traffic does not depend on the object.
	Minor bool `json:"minor,omitzero"`
	// Announcement is set if the object is an address or a route that FRR announces, so that a prefix
	// could not be announced or withdrawn.
	Announcement bool `json:"announcement,omitzero"`
}

// Result tells how a pass went.
type Result struct {
	Changes []Change `json:"changes,omitempty"`
	Faults  []Fault  `json:"faults,omitempty"`
	// Held has the announcements that were held back, each with the reason.
	Held map[VPNPrefix]string `json:"held,omitempty"`
	// WithdrawalFailed is set if FRR may still announce a prefix that should have been withdrawn.
	WithdrawalFailed bool `json:"withdrawal_failed,omitzero"`
}

// Add merges the result of another part of the same pass into r.
func (r *Result) Add(part Result) {
	r.Changes = append(r.Changes, part.Changes...)
	r.Faults = append(r.Faults, part.Faults...)
	r.WithdrawalFailed = r.WithdrawalFailed || part.WithdrawalFailed
	if r.Held == nil {
		r.Held = part.Held
	} else {
		maps.Copy(r.Held, part.Held)
	}
}
