package privsep

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// This file has the request that carries a State, with its long lists. The agent and its helper both
// remember the last one, so the next request needs only patches to the lists.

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

// lists returns a listCodec for each list that is sent as a patch.
func (r *StateRequest) lists(last *state.State) []listCodec {
	next := &r.Rest
	return []listCodec{
		codecOf(&r.Routes, last.Routes, &next.Routes, same),
		codecOf(&r.Neighbours, last.Neighbours, &next.Neighbours, same),
		codecOf(&r.Rules, last.Rules, &next.Rules, same),
		codecOf(&r.Announcements, last.Announcements, &next.Announcements, same),
		codecOf(&r.FastEntries, last.FastPath.Entries, &next.FastPath.Entries, same),
		codecOf(&r.Flows, last.Flows, &next.Flows, same),
		codecOf(&r.Closed, last.Barrier.Closed, &next.Barrier.Closed, same),
		codecOf(&r.Limits, last.Barrier.Limits, &next.Barrier.Limits, state.RateLimit.Equal),
	}
}

// newStateRequest encodes next for a helper that has applied last. It modifies neither.
func newStateRequest(last, next *state.State) *StateRequest {
	r := &StateRequest{Rest: *next}
	for _, list := range r.lists(last) {
		list.encode()
	}
	return r
}

// decode returns the State that newStateRequest was given as next.
func (r *StateRequest) decode(last *state.State) (*state.State, error) {
	for _, list := range r.lists(last) {
		if err := list.decode(); err != nil {
			return nil, err
		}
	}
	return &r.Rest, nil
}

// listCodec converts one list of a request to and from its patch.
type listCodec struct {
	// encode replaces the list with a patch, and decode restores it.
	encode func()
	decode func() error
}

// codecOf returns the codec that stores the list *next in *p, as a patch to the list last.
func codecOf[T any](p *patch[T], last []T, next *[]T, equal func(a, b T) bool) listCodec {
	return listCodec{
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
