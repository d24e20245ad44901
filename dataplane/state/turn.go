package state

// Phase names a place in the order of writes at which the caller of a dataplane
// writes what needs no privilege: to its own BGP speaker and to the node-local OVN.
type Phase string

// The caller's phases, in their order.
const (
	// PhaseWithdraw takes from the speaker all that the State does not announce.
	// After a failure nothing is unwired.
	PhaseWithdraw Phase = "withdraw"
	// PhaseWireRouter writes State.LocalOVN, and keeps surplus MAC bindings. After
	// a failure no further prefix is announced.
	PhaseWireRouter Phase = "wire-router"
	// PhaseAnnounce gives the speaker all announcements but the held ones.
	PhaseAnnounce Phase = "announce"
	// PhaseUnwireRouter removes the surplus MAC bindings.
	PhaseUnwireRouter Phase = "unwire-router"
)

// A Turn asks the caller to do one of its phases.
type Turn struct {
	Phase Phase `json:"phase"`
	// Prune is unset while nothing may be removed.
	Prune bool `json:"prune,omitzero"`
	// Held has the announcements whose path is not whole.
	Held []VPNPrefix `json:"held,omitempty"`
}
