package privsep

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// This file holds the requests that carry long lists. The agent and its helper each
// remember the last request of a kind, and the next one has patches to its lists.

// StateRequest carries a state.State to the helper.
type StateRequest struct {
	// Rest is the State without the lists below.
	Rest state.State `json:"rest"`

	Routes        patch[state.Route]        `json:"routes,omitempty"`
	Neighbours    patch[state.Neighbour]    `json:"neighbours,omitempty"`
	Rules         patch[state.Rule]         `json:"rules,omitempty"`
	Announcements patch[state.Announcement] `json:"announcements,omitempty"`
	FastEntries   patch[state.FastEntry]    `json:"fast_entries,omitempty"`
	Flows         patch[state.Flow]         `json:"flows,omitempty"`
	Closed        patch[netip.Prefix]       `json:"closed,omitempty"`
	Limits        patch[state.RateLimit]    `json:"limits,omitempty"`
}

// lists pairs each patch with its list in the last State, and in Rest.
func (r *StateRequest) lists(last *state.State) []list {
	next := &r.Rest
	return []list{
		listOf(&r.Routes, last.Routes, &next.Routes, same),
		listOf(&r.Neighbours, last.Neighbours, &next.Neighbours, same),
		listOf(&r.Rules, last.Rules, &next.Rules, same),
		listOf(&r.Announcements, last.Announcements, &next.Announcements, same),
		listOf(&r.FastEntries, last.FastPath.Entries, &next.FastPath.Entries, same),
		listOf(&r.Flows, last.Flows, &next.Flows, same),
		listOf(&r.Closed, last.Barrier.Closed, &next.Barrier.Closed, same),
		listOf(&r.Limits, last.Barrier.Limits, &next.Barrier.Limits, state.RateLimit.Equal),
	}
}

func newStateRequest(last, next *state.State) *StateRequest {
	r := &StateRequest{Rest: *next}
	for _, l := range r.lists(last) {
		l.encode()
	}
	return r
}

// decode returns the State that newStateRequest was given as next.
func (r *StateRequest) decode(last *state.State) (*state.State, error) {
	for _, l := range r.lists(last) {
		if err := l.decode(); err != nil {
			return nil, err
		}
	}
	return &r.Rest, nil
}

// PeeringRequest carries a state.Peering to the helper.
type PeeringRequest struct {
	// Rest is the Peering without its routes.
	Rest   state.Peering             `json:"rest"`
	Routes patch[state.LearnedRoute] `json:"routes,omitempty"`
}

func (r *PeeringRequest) routes(last state.Peering) list {
	return listOf(&r.Routes, last.Routes, &r.Rest.Routes, state.LearnedRoute.Equal)
}

func newPeeringRequest(last, next state.Peering) *PeeringRequest {
	r := &PeeringRequest{Rest: next}
	r.routes(last).encode()
	return r
}

// decode returns the Peering that newPeeringRequest was given as next.
func (r *PeeringRequest) decode(last state.Peering) (state.Peering, error) {
	err := r.routes(last).decode()
	return r.Rest, err
}

// list converts one list of a request.
type list struct {
	// encode replaces the list with a patch, and decode restores it.
	encode func()
	decode func() error
}

func listOf[T any](p *patch[T], last []T, next *[]T, equal func(a, b T) bool) list {
	return list{
		encode: func() {
			*p = makePatch(last, *next, equal)
			*next = nil
		},
		decode: func() (err error) {
			*next, err = p.apply(last)
			return err
		},
	}
}
