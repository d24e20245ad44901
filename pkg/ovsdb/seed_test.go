//go:build lab

package ovsdb

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

const seededSwitches = 4 * manyScans

// addPort returns the arguments of ovn-nbctl for a port that names its switch.
func addPort(sw int, name string) string {
	return fmt.Sprintf(" -- lsp-add s%d %s -- lsp-set-options %[2]s switch=s%[1]d", sw, name)
}

// addSwitches adds the switches s0, s1 and so on, each with the one port p0, p1 and so on.
func addSwitches(db *lab.Database) {
	var args strings.Builder
	for i := range seededSwitches {
		fmt.Fprintf(&args, " -- ls-add s%d%s", i, addPort(i, fmt.Sprint("p", i)))
	}
	db.Ctl(strings.Fields(args.String())...)
}

// The needs jump by many switches at a time while ports come, change and go. The ports of the
// wanted switches must always end up as a monitor of the whole table has them.
func TestManyParentsAreSeededUnderChurn(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Members: 1})
	addSwitches(db)
	// One port is also selected by value, one by another pattern, and one names no existing switch.
	db.Ctl(strings.Fields("lsp-set-type p0 virtual -- lsp-add s0 odd -- lsp-set-options odd first=yes" +
		" -- lsp-add s0 orphan -- lsp-set-options orphan switch=gone")...)

	var needs atomic.Pointer[Conditions]
	choose := func(first, count int) {
		conditions := Conditions{
			Equals(portTable, "type", "virtual"):                  true,
			IncludesPairs(portTable, "options", "first", "yes"):   true,
			IncludesPairs(portTable, "options", "switch", "gone"): true,
		}
		for i := range count {
			conditions[IncludesPairs(portTable, "options", "switch", fmt.Sprint("s", first+i))] = true
		}
		needs.Store(&conditions)
	}
	choose(0, 2*manyScans)
	m := &mirror{needs: func(content) Conditions { return *needs.Load() }, reselect: make(chan struct{}, 1)}
	narrow := start(t, l, m, Options{Remote: db.Remote(), PruneInterval: time.Nanosecond})
	allPorts := func(content) Conditions { return Conditions{All(portTable): true} }
	whole := start(t, l, &mirror{needs: allPorts}, Options{Remote: db.Remote()})

	waitEqual := func() {
		t.Helper()
		l.Eventually("the ports of the wanted switches", func() error {
			want := whole.content()
			maps.DeleteFunc(want.Ports, func(_ string, p testPort) bool {
				ofWantedSwitch := (*needs.Load())[IncludesPairs(portTable, "options", "switch", p.Options["switch"])]
				return !ofWantedSwitch && p.Name != "p0" && p.Name != "odd"
			})
			if len(want.Ports) == 0 {
				return fmt.Errorf("the whole table has not arrived: %+v", whole.Status())
			}
			return diffContent(want, narrow.content())
		})
	}
	waitEqual()

	random := rand.New(rand.NewPCG(1, 2))
	for round := range 6 {
		var churn strings.Builder
		for i := range seededSwitches {
			fmt.Fprintf(&churn, " -- set %s p%d options:round=%d", portTable, i, round)
			fmt.Fprintf(&churn, " -- --if-exists lsp-del q%d-%d", i, round-1)
			churn.WriteString(addPort(i, fmt.Sprintf("q%d-%d", i, round)))
		}

		// The needs keep changing for as long as the transaction takes, so that it lands in a seeding.
		written := make(chan struct{})
		go func() {
			defer close(written)
			db.Ctl(strings.Fields(churn.String())...)
		}()
		for writing := true; writing; {
			choose(random.IntN(2*manyScans), random.IntN(2*manyScans))
			select {
			case m.reselect <- struct{}{}:
			case <-written:
				writing = false
			}
		}
		m.reselect <- struct{}{}
		waitEqual()
	}
	if status := narrow.Status(); status.Loads != 1 || status.Resumes != 0 {
		t.Errorf("status = %+v, want a single connection", status)
	}

	// A monitor that was started without its rows can be resumed like any other.
	choose(0, seededSwitches)
	m.reselect <- struct{}{}
	waitEqual()
	l.Local().Run("ovs-appctl", "-t", db.Servers[0].Control, "ovsdb-server/reconnect")
	db.Ctl(strings.Fields("lsp-del p1 -- lsp-set-type p2 remote" + addPort(3, "late"))...)
	l.Until("the new port", func() bool { return strings.Contains(portNames(narrow.content()), "late") })
	waitEqual()
}

// A port that names a switch without being listed by it tells the two ways of loading apart.
func TestManyParentsAreNotScannedFor(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	db.Ctl(strings.Fields("ls-add s0 -- ls-add other -- lsp-add other stray -- lsp-set-options stray switch=s0" +
		addPort(0, "listed"))...)
	for parents, want := range map[int]string{manyScans: "listed stray", manyScans + 1: "listed"} {
		conditions := Conditions{}
		for i := range parents {
			conditions[IncludesPairs(portTable, "options", "switch", fmt.Sprint("s", i))] = true
		}
		m := &mirror{needs: func(content) Conditions { return conditions }}
		start(t, l, m, Options{Remote: db.Remote()}).waitPorts(want)
	}
}

func TestManyReferrers(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	addSwitches(db)
	const unlisted = "11111111-1111-1111-1111-111111111111"
	m := &mirror{needs: func(c content) Conditions {
		conditions := Conditions{All(portTable): true}
		for id := range c.Ports {
			conditions[ReferrerOf("Logical_Switch", "ports", id)] = true
			conditions[ReferrerOf("Logical_Switch", "ports", unlisted)] = true
		}
		return conditions
	}}
	f := start(t, l, m, Options{Remote: db.Remote()})
	l.Until("all referrers", func() bool { return len(f.content().Owners) == seededSwitches+1 })

	want := map[string]string{unlisted: ""}
	for _, sw := range f.content().Switches {
		want[sw.Ports[0]] = sw.UUID
	}
	if got := f.content().Owners; !maps.Equal(got, want) {
		t.Errorf("owners = %v, want %v", got, want)
	}
}
