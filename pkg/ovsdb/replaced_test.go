//go:build lab

package ovsdb

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/ovsdb/schematest"
	"ovn-bgp-agent/test/lab"
)

// A replacement is one way in which a server comes by a new copy of its database.
type replacement struct {
	name    string
	members int
	replace func(*lab.Lab, *lab.Database)
}

var replacements = []replacement{
	{"a standalone server converts", 0, func(_ *lab.Lab, db *lab.Database) { db.Convert() }},
	{"a cluster converts", 3, func(_ *lab.Lab, db *lab.Database) { db.Convert() }},
	{"a follower installs a snapshot", 3, func(_ *lab.Lab, db *lab.Database) { db.InstallSnapshot(db.Servers[0], nil) }},
	{"the database is removed and added", 0, func(l *lab.Lab, db *lab.Database) {
		l.Local().Run("ovs-appctl", "-t", db.Servers[0].Control, "ovsdb-server/remove-db", db.Name)
		l.Local().Run("ovs-appctl", "-t", db.Servers[0].Control, "ovsdb-server/add-db", db.Servers[0].File)
	}},
}

// keepsFirstPort fails the test if a store is ever without the start of the chain.
func keepsFirstPort(t *testing.T) func(content) {
	return func(c content) {
		if !strings.HasPrefix(portNames(c), "a") {
			t.Errorf("the store had only the ports %q", portNames(c))
		}
	}
}

func TestLoadsAgainWhenTheServerReplacesItsDatabase(t *testing.T) {
	t.Parallel()
	for _, tt := range replacements {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.TCP, Members: tt.members})
			addChain(db)
			f := start(t, l, &mirror{needs: chain, inspect: keepsFirstPort(t)}, Options{Remote: db.Servers[0].Remote})
			f.waitPorts("a b c")

			// Neither change calls for new conditions, whose refusal would give the loss of the monitors away.
			tt.replace(l, db)
			db.Ctl("lsp-del", "c")
			f.waitPorts("a b")

			// An extra session is hit between its search and its download.
			search := Search{Table: Table{Name: "Logical_Switch"}, Where: All("Logical_Switch"), Found: func(Model) { tt.replace(l, db) }}
			if err := f.Inquire(t.Context(), &mirror{}, search); !errors.Is(err, errReplaced) {
				t.Errorf("the inquiry gave %v", err)
			}
			db.Ctl("lsp-del", "b")
			f.waitPorts("a")
			if s := f.Status(); s.Loads != 3 || s.Resumes != 0 {
				t.Errorf("status = %+v", s)
			}
		})
	}
}

func TestSeesWhatOnlyASnapshotHolds(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Members: 3})
	addChain(db)
	f := start(t, l, &mirror{needs: chain, inspect: keepsFirstPort(t)}, Options{Remote: db.Servers[0].Remote})
	f.waitPorts("a b c")
	db.InstallSnapshot(db.Servers[0], func(others *lab.Database) { others.Ctl("lsp-del", "c") })
	f.waitPorts("a b")
}

// A relay replaces its copy if the schema differs in any way, and otherwise rewrites all rows in place.
func TestFollowsARelayWhoseSourceConverts(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Members: 1})
	addChain(db)
	f := start(t, l, &mirror{needs: chain, inspect: keepsFirstPort(t)}, Options{Remote: db.Relay().Remote()})
	f.waitPorts("a b c")

	db.Convert()
	db.Ctl("lsp-del", "c")
	f.waitPorts("a b")

	l.Local().Run("ovsdb-client", "convert", db.Remote(), schematest.Without(t, lab.SchemaNB, "Logical_Switch_Port.tag"))
	db.Transact(`{"op":"update","table":"Logical_Switch_Port","where":[["name","==","b"]],"row":{"name":"renamed"}}`)
	f.waitPorts("a")
	if got := f.Status().Disabled; !slices.Equal(got, []string{"VLANs (no column Logical_Switch_Port.tag)"}) {
		t.Errorf("disabled = %q", got)
	}
}

func TestOtherDatabasesComeAndGoUnnoticed(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	f := start(t, l, &mirror{}, Options{Remote: db.Remote()})
	f.waitSwitches("")
	appctl := func(args ...string) {
		l.Local().Run(append([]string{"ovs-appctl", "-t", db.Servers[0].Control}, args...)...)
	}

	other := db.Servers[0].File + ".other"
	l.Local().Run("ovsdb-tool", "create", other, lab.SchemaSB)
	appctl("ovsdb-server/add-db", other)
	l.Local().Run("ovsdb-client", "convert", db.Remote(), lab.SchemaSB)
	appctl("ovsdb-server/remove-db", "OVN_Southbound")
	appctl("ovsdb-server/compact")
	db.Ctl("ls-add", "a")
	f.waitSwitches("a")
	if s := f.Status(); s.Loads != 1 {
		t.Errorf("status = %+v", s)
	}

	appctl("ovsdb-server/remove-db", db.Name)
	f.waitError("has no database")
	if got := f.switchNames(); got != "a" {
		t.Errorf("switches = %q", got)
	}
}

func TestTellsUpToWhenItsRowsWereRight(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	f := start(t, l, &mirror{}, Options{Remote: db.Remote(), SilenceTimeout: 4 * time.Second})
	wait := func(want bool) (until time.Time) {
		l.Until("a change of Current", func() (done bool) {
			var current bool
			current, until = f.Current()
			return current == want
		})
		return until
	}

	began := time.Now()
	wait(true)
	db.Servers[0].Pause()
	frozenAt := time.Now()
	if until := wait(false); until.Before(began.Add(-time.Second)) || until.After(frozenAt) {
		t.Errorf("the server froze at %v, and the rows count as right until %v", frozenAt, until)
	}

	db.Servers[0].Resume()
	db.Ctl("ls-add", "a")
	f.waitSwitches("a")
	wait(true)
	stoppedAt := time.Now()
	db.Stop()
	if until := wait(false); until.Before(stoppedAt) {
		t.Errorf("the server hung up after %v, and the rows count as right only until %v", stoppedAt, until)
	}
}
