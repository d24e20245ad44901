package api

import (
	"net"
	"net/http"
	"slices"
	"testing"
)

// fakeConn records that it was closed.
type fakeConn struct {
	net.Conn
	id     int
	closed *[]int
}

func (c fakeConn) Close() error {
	*c.closed = append(*c.closed, c.id)
	return nil
}

func TestANewConnectionAlwaysFindsRoom(t *testing.T) {
	type change struct {
		id    int
		state http.ConnState
	}
	arrival := func(n int) change { return change{maxConnections + n, http.StateNew} }

	// Each case begins at the limit, with every connection in the middle of a request.
	for name, tt := range map[string]struct {
		changes []change
		evicted []int
	}{
		"the oldest goes if all are busy": {[]change{arrival(0)}, []int{0}},
		"the longest idle goes first":     {[]change{{9, http.StateIdle}, {5, http.StateIdle}, arrival(0), arrival(1)}, []int{9, 5}},
		"a silent client counts as idle":  {[]change{arrival(0), arrival(1)}, []int{0, maxConnections}},
		"a closed one leaves room":        {[]change{{5, http.StateClosed}, arrival(0)}, nil},
		"an evicted one does not return": {
			[]change{arrival(0), {0, http.StateIdle}, {maxConnections, http.StateActive}, arrival(1)},
			[]int{0, 1},
		},
	} {
		var limiter connectionLimiter
		var evicted []int
		for id := range maxConnections {
			limiter.track(fakeConn{id: id, closed: &evicted}, http.StateNew)
			limiter.track(fakeConn{id: id, closed: &evicted}, http.StateActive)
		}
		for _, c := range tt.changes {
			limiter.track(fakeConn{id: c.id, closed: &evicted}, c.state)
		}
		if !slices.Equal(evicted, tt.evicted) {
			t.Errorf("%s: evicted %v, want %v", name, evicted, tt.evicted)
		}
	}
}
