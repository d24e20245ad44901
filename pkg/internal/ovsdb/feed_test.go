//go:build lab

package ovsdb

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/cache"

	"ovn-bgp-agent/test/lab"
)

// Each transaction replaces a switch with all its ports, so a torn one leaves a
// port without a switch or the reverse.
func TestStoreSeesOnlyWholeTransactions(t *testing.T) {
	eachDecoding(t, testStoreSeesOnlyWholeTransactions)
}

func testStoreSeesOnlyWholeTransactions(t *testing.T, d decoding) {
	const ports, rounds = 400, 30
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	replace := func(round int) {
		ops := []string{`{"op":"delete","table":"Logical_Switch","where":[]}`}
		var refs []string
		for i := range ports {
			ops = append(ops, fmt.Sprintf(`{"op":"insert","table":"Logical_Switch_Port","uuid-name":"p%d","row":{"name":"%d-%d"}}`, i, round, i))
			refs = append(refs, fmt.Sprintf(`["named-uuid","p%d"]`, i))
		}
		db.Transact(append(ops, fmt.Sprintf(`{"op":"insert","table":"Logical_Switch","row":{"name":"%d","ports":["set",[%s]]}}`,
			round, strings.Join(refs, ",")))...)
	}
	replace(0)
	f := start(t, l, &mirror{decoding: d, inspect: func(c content) {
		if len(c.Switches) != 1 || len(c.Ports) != ports {
			t.Errorf("the store saw %d switches and %d ports", len(c.Switches), len(c.Ports))
		}
	}}, Options{Remote: db.Remote()})
	f.waitSwitches("0")
	for round := 1; round <= rounds; round++ {
		replace(round)
	}
	f.waitSwitches(fmt.Sprint(rounds))
	if loads := f.Status().Loads; loads != 1 {
		t.Errorf("loads = %d, want 1", loads)
	}
}

func TestStoreEqualsTheServerAfterChurn(t *testing.T) {
	eachDecoding(t, testStoreEqualsTheServerAfterChurn)
}

func testStoreEqualsTheServerAfterChurn(t *testing.T, d decoding) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	db.Ctl("ls-add", "s")
	f := start(t, l, &mirror{decoding: d}, Options{Remote: db.Remote()})
	f.waitSwitches("s")
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	for round := range 6 {
		for range 15 {
			var args []string
			for range 1 + r.IntN(8) {
				port := fmt.Sprint("p", r.IntN(6))
				args = append(args, "--", "--may-exist", "lsp-add", "s", port, "--")
				if r.IntN(8) == 0 {
					args = append(args, "lsp-del", port)
					continue
				}
				args = append(args, "set", "Logical_Switch_Port", port,
					"up="+pick("true", "false", "[]"), "tag="+pick("1", "2", "[]"), "type="+pick(`""`, "virtual"),
					"addresses="+pick("[]", "a", "a,b", "b,c,d"), "options="+pick("{}", "a=1", `a=""`, "a=2,b=1", "b=1", `b="é\"\\\n😀"`))
			}
			db.Ctl(args...)
		}
		if round%2 == 1 {
			l.Local().Run("ovs-appctl", "-t", db.Servers[0].Control, pick("ovsdb-server/reconnect", "ovsdb-server/compact"))
		}
		// A first download involves none of the update logic, and this one none of our decoder.
		fresh := start(t, l, &mirror{decoding: unstreamed}, Options{Remote: db.Remote()})
		fresh.waitSwitches("s")
		fresh.stop()
		l.Eventually("equal copies", func() error { return diffContent(fresh.content(), f.content()) })
	}
}

// overflow is more rows than libovsdb's event queue holds.
const overflow = 68_000

func TestMoreRowsThanTheEventQueueHolds(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	const chunk = 2000
	for range overflow / chunk {
		db.Transact(slices.Repeat([]string{`{"op":"insert","table":"DHCP_Options","row":{}}`}, chunk)...)
	}
	conn, err := New(&mirror{}, Options{Remote: db.Remote()})
	if err != nil {
		t.Fatal(err)
	}
	ctx, fail := context.WithCancelCause(t.Context())
	s := &session{remote: conn.members[0], opts: conn.opts, fail: fail}
	defer s.wg.Wait()
	defer fail(nil)
	fitted, err := s.fit(ctx, conn.db)
	if err != nil {
		t.Fatal(err)
	}
	store := &mirror{}
	changes, err := s.load(ctx, fitted, store)
	if err != nil {
		t.Fatal(err)
	}
	if got := len(store.content().DHCP); got != overflow {
		t.Fatalf("loaded %d rows, want %d", got, overflow)
	}

	// With the queue stalled, one large transaction must end the session.
	changes.cache.AddEventHandler(&cache.EventHandlerFuncs{DeleteFunc: func(string, Model) { <-ctx.Done() }})
	db.Transact(`{"op":"delete","table":"DHCP_Options","where":[]}`)
	if err := changes.follow(ctx, store); !strings.Contains(err.Error(), "lost an update") {
		t.Errorf("the session ended with %q, want a lost update", err)
	}
	if got := len(store.content().DHCP); got != overflow {
		t.Errorf("the store has %d rows: it took part of a transaction", got)
	}
}
