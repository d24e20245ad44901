package lab

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// This file has the ways in which a server replaces its copy of a database
// while it keeps running.

// Convert converts the database to the schema that it already has, as the
// start scripts of OVN may do. The members of a cluster then cancel all
// monitors, and disconnect nobody.
func (db *Database) Convert() {
	h := db.host
	h.t.Helper()
	schema := h.lab.path(db.Name + ".ovsschema")
	h.must(os.WriteFile(schema, []byte(h.Run("ovsdb-client", "get-schema", db.sockets(), db.Name)), 0o600))
	h.Run("ovsdb-client", "convert", db.sockets(), schema)
}

// InstallSnapshot freezes a member of an OVN cluster until it is so far behind
// that the leader sends it a snapshot in place of the log. The member keeps its
// clients. It misses what change does to the other members, which may be nil.
func (db *Database) InstallSnapshot(member *DatabaseServer, change func(others *Database)) {
	h := db.host
	h.t.Helper()
	appctl := func(s *DatabaseServer, args ...string) string {
		return h.Run(append([]string{"ovs-appctl", "-t", s.Control}, args...)...)
	}
	logStart := func() string {
		_, log, _ := strings.Cut(appctl(member, "cluster/status", db.Name), "Log: [")
		start, _, _ := strings.Cut(log, ",")
		return start
	}
	h.lab.Until("another leader", func() bool {
		leads := db.Leader() == member
		if leads {
			appctl(member, "cluster/failure-test", "transfer-leadership")
		}
		return !leads
	})
	others := &Database{Name: db.Name, host: h}
	others.Servers = slices.DeleteFunc(slices.Clone(db.Servers), func(s *DatabaseServer) bool { return s == member })

	before := logStart()
	member.Pause()
	others.dropSilentMembers()
	if change != nil {
		change(others)
	}
	for _, s := range others.Servers {
		appctl(s, "ovsdb-server/compact", db.Name)
	}
	member.Resume()
	h.lab.Until("a snapshot", func() bool { return logStart() != before })
}

// dropSilentMembers makes the leader hang up on the members that do not read,
// and so discard the transactions that it has queued for them. It does that once
// their sockets are full and more than 50 messages wait.
func (db *Database) dropSilentMembers() {
	h := db.host
	h.t.Helper()
	leader := db.Leader()
	h.Run("ovs-appctl", "-t", leader.Control, "cluster/set-backlog-threshold", db.Name, "50", "52428800")

	global := map[string]string{"OVN_Northbound": "NB_Global", "OVN_Southbound": "SB_Global"}[db.Name]
	for i := range 60 {
		padding := fmt.Sprint(i)
		if i < 5 {
			padding += strings.Repeat("x", 100_000)
		}
		db.Transact(fmt.Sprintf(`{"op":"mutate","table":%q,"where":[],"mutations":[
			["external_ids","delete","padding"],["external_ids","insert",["map",[["padding",%q]]]]]}`, global, padding))
	}
}

// SetElectionTimer raises a cluster's election timer from its default of a
// second, so that a busy machine does not cost it its leader.
func (db *Database) SetElectionTimer(timer time.Duration) {
	h := db.host
	h.t.Helper()
	leader := db.Leader()
	// A server at most doubles the timer, and refuses while a change is under way.
	for now := time.Second; now < timer; {
		now = min(2*now, timer)
		h.lab.Eventually("a longer election timer", func() error {
			milliseconds := fmt.Sprint(now.Milliseconds())
			_, err := h.Try("ovs-appctl", "-t", leader.Control, "cluster/change-election-timer", db.Name, milliseconds)
			return err
		})
	}
}
