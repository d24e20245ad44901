//go:build lab

package ovsdb

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

const portTable = "Logical_Switch_Port"

func portNames(c content) string {
	var names []string
	for _, p := range c.Ports {
		names = append(names, p.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (f *follower) waitPorts(want string) {
	f.lab.Eventually("ports "+want, func() error {
		if status, got := f.Status(), portNames(f.content()); !status.Connected || got != want {
			return fmt.Errorf("ports = %q, status = %+v", got, status)
		}
		return nil
	})
}

// chain needs the ports that are marked as first, and each that one of its ports names as next.
func chain(c content) Conditions {
	needs := Conditions{IncludesPairs(portTable, "options", "first", "yes"): true}
	for _, p := range c.Ports {
		if next := p.Options["next"]; next != "" {
			needs[Equals(portTable, "name", next)] = true
		}
	}
	return needs
}

func addChain(db *lab.Database) {
	db.Ctl(strings.Fields(`ls-add s -- lsp-add s a -- lsp-add s b -- lsp-add s c -- lsp-add s d -- lsp-add s e
		-- lsp-set-options a first=yes next=b -- lsp-set-options b next=c`)...)
}

func TestConditionsFollowTheRows(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	addChain(db)
	var first atomic.Pointer[string]
	f := start(t, l, &mirror{needs: chain, inspect: func(c content) { first.CompareAndSwap(nil, new(portNames(c))) }},
		Options{Remote: db.Remote(), PruneInterval: 100 * time.Millisecond, SilenceTimeout: 2 * time.Second})
	f.waitPorts("a b c")
	if got := *first.Load(); got != "a b c" {
		t.Errorf("the first view had only %q", got)
	}
	db.Ctl("lsp-set-options", "c", "next=d")
	f.waitPorts("a b c d")
	db.Ctl("lsp-set-options", "a", "first=yes")
	f.waitPorts("a")
}

func TestEachKindOfClause(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	addChain(db)
	const odd = "\"}],[é\\\n"
	db.Ctl("lsp-set-addresses", "d", "unknown", "--", "lsp-set-options", "e", "key="+odd)
	uuidOf := func(table, name string) string { return strings.TrimSpace(db.Ctl("get", table, name, "_uuid")) }
	many := Conditions{IncludesPairs(portTable, "options", "next", "b"): true}
	for i := range 2000 {
		many[IncludesPairs(portTable, "options", "next", fmt.Sprint(i))] = true
	}
	var needs atomic.Pointer[Conditions]
	needs.Store(&Conditions{})
	m := &mirror{needs: func(content) Conditions { return *needs.Load() }, reselect: make(chan struct{})}
	f := start(t, l, m, Options{Remote: db.Remote(), PruneInterval: time.Nanosecond})
	for _, tt := range []struct {
		needs Conditions
		want  string
	}{
		{Conditions{ByUUID(portTable, uuidOf(portTable, "c")): true}, "c"},
		{Conditions{IncludesPairs(portTable, "options", "first", "yes", "next", "b"): true, IncludesPairs(portTable, "options", "first", "yes", "next", "c"): true}, "a"},
		{Conditions{IncludesPairs(portTable, "options", "key", odd): true, Equals(portTable, "name", odd): true}, "e"},
		{Conditions{NotEmpty(portTable, "addresses"): true, Equals(portTable, "no_such_column", "x"): true, All("No_Such_Table"): true}, "d"},
		{Conditions{Empty(portTable, "addresses"): true}, "a b c e"},
		{many, "a"},
		{Conditions{ReferrerOf("Logical_Switch", "ports", uuidOf(portTable, "a")): true}, ""},
	} {
		needs.Store(&tt.needs)
		m.reselect <- struct{}{}
		f.waitPorts(tt.want)
	}
	if got, want := f.content().Owners, map[string]string{uuidOf(portTable, "a"): uuidOf("Logical_Switch", "s")}; !maps.Equal(got, want) {
		t.Errorf("owners = %v, want %v", got, want)
	}
	if loads := f.Status().Loads; loads != 1 {
		t.Errorf("loads = %d, want 1", loads)
	}
}

// Each transaction moves two ports between the monitors, in opposite directions.
func TestATransactionAcrossBothMonitorsArrivesWhole(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	db.Ctl(strings.Fields("ls-add s -- lsp-add s a -- lsp-add s b -- lsp-add s both -- lsp-set-type both virtual")...)
	swap := func(round int) {
		byValue, byPattern, n := "a", "b", fmt.Sprint("n=", round)
		if round%2 == 1 {
			byValue, byPattern = byPattern, byValue
		}
		db.Ctl("lsp-set-type", byValue, "virtual", "--", "lsp-set-options", byValue, n, "--", "lsp-set-type", byPattern, "",
			"--", "lsp-set-options", byPattern, n, "first=yes", "--", "lsp-set-options", "both", n, "first=yes")
	}
	swap(0)
	f := start(t, l, &mirror{
		needs: func(content) Conditions {
			return Conditions{Equals(portTable, "type", "virtual"): true, IncludesPairs(portTable, "options", "first", "yes"): true}
		},
		inspect: func(c content) {
			rounds := map[string]bool{}
			for _, p := range c.Ports {
				rounds[p.Options["n"]] = true
			}
			if len(c.Ports) != 3 || len(rounds) != 1 {
				t.Errorf("the store saw %+v", c.Ports)
			}
		},
	}, Options{Remote: db.Remote()})
	f.waitPorts("a b both")
	for round := 1; round <= 40; round++ {
		swap(round)
	}
	f.waitPort("the last round", func(p testPort) bool { return p.Options["n"] == "40" })
}

func TestResumes(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"cluster", "relay"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.TCP, Members: 3})
			servers := db.Servers
			if kind == "relay" {
				servers = []*lab.DatabaseServer{db.Relay().Servers[0], db.Relay().Servers[0]}
			}
			// A server remembers no more than its database holds.
			db.Transact(slices.Repeat([]string{`{"op":"insert","table":"DHCP_Options","row":{"cidr":"x"}}`}, 500)...)
			addChain(db)
			f := start(t, l, &mirror{needs: chain}, Options{Remote: servers[0].Remote + "," + servers[1].Remote, SilenceTimeout: 4 * time.Second})
			f.waitPorts("a b c")

			// These are more than a server remembers, and change no row of the store.
			for i := range 110 {
				db.Transact(fmt.Sprintf(`{"op":"update","table":%q,"where":[["name","==","e"]],"row":{"tag":%d}}`, portTable, i+1))
			}
			since := time.Now()
			l.Until("two probes", func() bool { return f.session.lastHeard.Load().Sub(since) > 2*f.session.probeInterval() })

			servers[slices.IndexFunc(servers, func(s *lab.DatabaseServer) bool { return s.Remote == f.Status().Remote })].Kill()
			db.Leader()
			db.Ctl("lsp-set-options", "c", "next=d", "--", "lsp-del", "b", "--", "lsp-set-options", "e", "first=yes")
			l.Until("the changes", func() bool {
				return strings.HasSuffix(portNames(f.content()), "e") && !strings.Contains(portNames(f.content()), "b")
			})
			if s := f.Status(); s.Loads != 1 || s.Resumes != 1 {
				t.Errorf("status = %+v", s)
			}
		})
	}
}

func TestLoadsAgainWhatTheServerHasForgotten(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Members: 1})
	addChain(db)
	relay := db.Relay()
	f := start(t, l, &mirror{needs: chain}, Options{Remote: relay.Remote()})
	db.Ctl("lsp-set-options", "c", "next=d")
	f.waitPorts("a b c d")
	relay.Stop()
	db.Ctl("lsp-del", "d")
	relay.Start()
	f.waitPorts("a b c")
	if s := f.Status(); s.Loads != 2 || s.Resumes != 0 {
		t.Errorf("status = %+v", s)
	}
}

// The store's needs never settle: it wants another port each time that it is asked.
func TestLoadsAndPrunesWhileTheNeedsKeepChanging(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	addChain(db)
	var asked atomic.Int64
	var wantsFirst atomic.Bool
	wantsFirst.Store(true)
	needs := func(content) Conditions {
		needs := Conditions{Equals(portTable, "name", fmt.Sprint(asked.Add(1))): true}
		if wantsFirst.Load() {
			needs[IncludesPairs(portTable, "options", "first", "yes")] = true
		}
		return needs
	}
	slow := db.Slow(10 * time.Millisecond)
	f := start(t, l, &mirror{needs: needs}, Options{Remote: slow.Remote(), PruneInterval: 100 * time.Millisecond})
	f.waitPorts("a")

	// No new clause goes to the monitor of the patterns, so only the pruning can drop this one.
	wantsFirst.Store(false)
	f.waitPorts("")
}

func TestLateRepliesShowAsLag(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	addChain(db)
	slow := db.Slow(0)
	f := start(t, l, &mirror{needs: chain}, Options{Remote: slow.Remote()})
	f.waitPorts("a b c")

	// The lag outlasts the batch that brings the change.
	slow.SetDelay(lateBatch)
	db.Ctl("lsp-del", "c")
	f.waitPorts("a b")
	if since := f.Status().BehindSince; since.IsZero() || time.Since(since) < lateBatch {
		t.Errorf("behind since %v, want for at least %v", since, lateBatch)
	}

	slow.SetDelay(0)
	l.Until("the end of the lag", func() bool { return f.Status().BehindSince.IsZero() })
}
