//go:build lab

package ovsdb

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/mapper"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/test/lab"
)

// Each transaction replaces a switch with all its ports, so half of one leaves a
// port without a switch or the reverse.
func TestStoreSeesOnlyWholeTransactions(t *testing.T) {
	t.Parallel()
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
	f := start(t, l, &mirror{inspect: func(c content) {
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
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	db.Ctl("ls-add", "s")
	f := start(t, l, &mirror{}, Options{Remote: db.Remote()})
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
		want := selectPorts(t, db)
		l.Eventually("equal copies", func() error { return diffContent(content{Ports: want}, content{Ports: f.content().Ports}) })
	}
}

// selectPorts involves none of the update logic, and none of our decoder.
func selectPorts(t *testing.T, db *lab.Database) map[string]testPort {
	t.Helper()
	const table = "Logical_Switch_Port"
	schemaText, err := os.ReadFile(lab.SchemaNB)
	if err != nil {
		t.Fatal(err)
	}
	var schema wire.DatabaseSchema
	if err := json.Unmarshal(schemaText, &schema); err != nil {
		t.Fatal(err)
	}
	reply := db.Transact(`{"op":"select","table":"` + table + `","where":[]}`)
	var results []wire.OperationResult
	if err := json.Unmarshal([]byte(reply), &results); err != nil {
		t.Fatal(err)
	}
	ports := map[string]testPort{}
	for _, row := range results[0].Rows {
		port := testPort{UUID: row["_uuid"].(wire.UUID).GoUUID}
		info, err := mapper.NewInfo(table, schema.Table(table), &port)
		if err == nil {
			err = mapper.NewMapper(schema).GetRowData(&row, info)
		}
		if err != nil {
			t.Fatal(err)
		}
		ports[port.UUID] = port
	}
	return ports
}

func TestAHugeTransactionArrivesWhole(t *testing.T) {
	const rows, chunk = 68_000, 2000
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	for range rows / chunk {
		db.Transact(slices.Repeat([]string{`{"op":"insert","table":"DHCP_Options","row":{}}`}, chunk)...)
	}
	f := start(t, l, &mirror{inspect: func(c content) {
		if len(c.DHCP) != 0 && len(c.DHCP) != rows {
			t.Errorf("the store has %d rows: it took part of a transaction", len(c.DHCP))
		}
	}}, Options{Remote: db.Remote()})
	l.Until("all rows", func() bool { return len(f.content().DHCP) == rows })
	db.Transact(`{"op":"delete","table":"DHCP_Options","where":[]}`)
	l.Until("no row", func() bool { return len(f.content().DHCP) == 0 })
	if loads := f.Status().Loads; loads != 1 {
		t.Errorf("loads = %d, want 1", loads)
	}
}
