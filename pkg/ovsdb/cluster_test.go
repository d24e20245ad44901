package ovsdb

import (
	"testing"
	"time"
)

func TestAcceptsOnlyMembersThatAreCurrent(t *testing.T) {
	member := func(cluster string, index int, leader bool) serverRow {
		return serverRow{Model: "clustered", Connected: true, ClusterID: &cluster, Index: &index, Leader: leader}
	}
	var h clusterHistory
	start := time.Now()
	for _, step := range []struct {
		name string
		at   time.Duration
		db   serverRow
		want bool
	}{
		{"a follower", 0, member("a", 10, false), true},
		{"one at the same index", 0, member("a", 10, false), true},
		{"a member without its cluster", 0, serverRow{Model: "clustered"}, false},
		{"a relay without its source", 0, serverRow{Model: "relay"}, false},
		{"a standalone server", 0, serverRow{Model: "standalone", Connected: true}, true},
		{"a lagging follower", 0, member("a", 9, false), false},
		{"a lagging follower, much later", time.Hour, member("a", 9, false), false},
		{"a lagging leader", time.Hour, member("a", 5, true), false},
		{"a leader that stays behind", time.Hour + rollbackTimeout, member("a", 5, true), true},
		{"a follower of the restored cluster", 2 * time.Hour, member("a", 6, false), true},
		{"a new cluster", 2 * time.Hour, member("b", 1, false), true},
	} {
		if err := h.accept(&step.db, start.Add(step.at)); (err == nil) != step.want {
			t.Errorf("%s: error = %v, want accepted = %v", step.name, err, step.want)
		}
	}
}
