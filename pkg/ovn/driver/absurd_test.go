//go:build lab

package driver_test

import (
	"encoding/json"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/test/lab"
)

// transact is lab.Database.Transact for more text than a command line holds.
func transact(t *testing.T, db *lab.Database, operations ...string) {
	t.Helper()
	conn, err := net.Dial("unix", strings.TrimPrefix(db.Servers[0].Socket, "unix:"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, `{"id":1,"method":"transact","params":[%q,%s]}`, db.Name, strings.Join(operations, ","))
	var reply json.RawMessage
	if err := json.NewDecoder(conn).Decode(&reply); err != nil || strings.Contains(string(reply), `"error":"`) {
		t.Fatalf("the transaction failed: %.500s %v", reply, err)
	}
}

func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestAbsurdRowsAreRefusedByNameAndNotKept(t *testing.T) {
	const (
		mac       = "fa:16:3e:00:00:01"
		oversized = 16
	)
	for _, tt := range []struct {
		schema, table, name, column string
		newDriver                   func() driver.Driver
		// cloud makes a provider network with VMs on this chassis, from their names.
		cloud func(vms []string) []string
	}{
		{lab.SchemaNB, "Logical_Switch_Port", "name", "addresses", nb.New, northboundVMs},
		{lab.SchemaSB, "Port_Binding", "logical_port", "mac", sb.New, southboundVMs},
	} {
		l := lab.New(t)
		db := l.Database(lab.DatabaseSpec{Schema: tt.schema})
		vms := []string{"healthy", "wide", "many"}
		for i := range oversized {
			vms = append(vms, fmt.Sprint("long", i))
		}
		transact(t, db, tt.cloud(vms)...)
		set := func(vm, value string) {
			transact(t, db, fmt.Sprintf(`{"op":"update","table":%q,"where":[[%q,"==",%q]],"row":{%q:%s}}`, tt.table, tt.name, vm, tt.column, value))
		}
		set("healthy", `"`+mac+` 192.0.2.10"`)

		before, early := liveHeap(), tt.newDriver()
		follow(t, l, early, db)
		want := []string{
			"192.0.2.10",
			"fault wide: " + tt.column + ": 110017 bytes are more than the limit of 65536",
			"fault many: " + tt.column + ": more items than the limit of 1024",
		}
		var entries []string
		for i := range 10_000 {
			entries = append(entries, fmt.Sprintf(`"%s 2001:db8::%x"`, mac, i+1))
		}
		set("many", `["set",[`+strings.Join(entries, ",")+`]]`)
		set("wide", `"`+mac+strings.Repeat(" 192.0.2.11", 10_000)+`"`)
		for _, vm := range vms[3:] {
			set(vm, `"`+strings.Repeat("x", 1<<20)+`"`)
			want = append(want, "fault "+vm+": "+tt.column+": 1048576 bytes are more than the limit of 65536")
		}
		late := tt.newDriver()
		follow(t, l, late, db)
		expect := func(want ...string) {
			t.Helper()
			for _, d := range []driver.Driver{early, late} {
				l.Eventually("the faults in "+db.Name, func() error { return differsIn(d, want) })
			}
		}
		expect(want...)
		if grown := liveHeap() - before; grown > oversized<<20/2 {
			t.Errorf("%s: two downloads of %d MiB of values hold %d bytes", db.Name, oversized, grown)
		}

		for _, vm := range vms[1:] {
			set(vm, `"`+mac+` 192.0.2.11"`)
		}
		expect("192.0.2.10", "192.0.2.11")
	}
}

// differsIn compares the addresses and the faults of an Intent.
func differsIn(d driver.Driver, want []string) error {
	in, err := d.Intent(drivertest.Here, allTenants)
	if err != nil {
		return err
	}
	got := drivertest.Lines(in)
	for i, a := range in.Addresses {
		got[i] = a.IP.String()
	}
	if !slices.Equal(driver.SortedSet(got), driver.SortedSet(want)) {
		return fmt.Errorf("\n got %q\nwant %q", got, want)
	}
	return nil
}

func northboundVMs(vms []string) []string {
	ops := []string{`{"op":"insert","table":"Logical_Switch_Port","uuid-name":"localnet",
		"row":{"name":"provnet","type":"localnet","options":["map",[["network_name","public"]]]}}`}
	members := `["named-uuid","localnet"]`
	for _, vm := range vms {
		members += fmt.Sprintf(`,["named-uuid",%q]`, vm)
		ops = append(ops, fmt.Sprintf(`{"op":"insert","table":"Logical_Switch_Port","uuid-name":%[1]q,"row":{"name":%[1]q,"up":true,
			"external_ids":["map",[["neutron:host_id",%q],["neutron:network_name","ext"]]]}}`, vm, drivertest.Here.Hostname))
	}
	return append(ops, `{"op":"insert","table":"Logical_Switch","row":{"name":"ext","ports":["set",[`+members+`]]}}`)
}

func southboundVMs(vms []string) []string {
	ops := []string{
		`{"op":"insert","table":"Encap","uuid-name":"encap","row":{"type":"geneve","ip":"198.18.0.1"}}`,
		fmt.Sprintf(`{"op":"insert","table":"Chassis","uuid-name":"here","row":{"name":%q,"encaps":["named-uuid","encap"]}}`, drivertest.Here.ID),
		`{"op":"insert","table":"Datapath_Binding","uuid-name":"ext","row":{"tunnel_key":1}}`,
		`{"op":"insert","table":"Port_Binding","row":{"logical_port":"provnet","type":"localnet","tunnel_key":1,
			"datapath":["named-uuid","ext"],"options":["map",[["network_name","public"]]]}}`,
	}
	for i, vm := range vms {
		ops = append(ops, fmt.Sprintf(`{"op":"insert","table":"Port_Binding","row":{"logical_port":%q,"up":true,"tunnel_key":%d,
			"datapath":["named-uuid","ext"],"chassis":["named-uuid","here"]}}`, vm, i+2))
	}
	return ops
}
