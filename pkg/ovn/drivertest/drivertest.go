// Package drivertest holds what the tests of the drivers share.
package drivertest

import (
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Here is the chassis under test.
var Here = intent.Chassis{ID: "id-a", Hostname: "a.example.org", Mappings: []intent.Mapping{
	{Physnet: "public", Bridge: "br-ex", Position: 1},
	{Physnet: "storage", Bridge: "br-storage", Position: 2},
}}

// Rows is the content of a database. A later row replaces one of its table with the same UUID.
type Rows []ovsdb.Model

// With returns a longer copy.
func (r Rows) With(more ...ovsdb.Model) Rows { return slices.Concat(r, more) }

// Without returns a copy that lacks the rows with these UUIDs.
func (r Rows) Without(ids ...string) Rows {
	return slices.DeleteFunc(slices.Clone(r), func(row ovsdb.Model) bool { return slices.Contains(ids, ovsdb.UUIDOf(row)) })
}

func keyOf(row ovsdb.Model) string { return fmt.Sprintf("%T %s", row, ovsdb.UUIDOf(row)) }

func tableOf(store ovsdb.Store, row ovsdb.Model) (ovsdb.Table, bool) {
	for _, table := range store.Database().Tables {
		if reflect.TypeOf(table.Model) == reflect.TypeOf(row) {
			return table, true
		}
	}
	return ovsdb.Table{}, false
}

// Edit returns a changed copy of a row.
func Edit[R any](row *R, edits ...func(*R)) *R {
	row = new(*row)
	for _, field := range reflect.ValueOf(row).Elem().Fields() {
		switch value := field.Addr().Interface().(type) {
		case *[]string:
			*value = slices.Clone(*value)
		case *map[string]string:
			*value = maps.Clone(*value)
		}
	}
	for _, edit := range edits {
		edit(row)
	}
	return row
}

// asReceived drops the columns and keys that a driver has not asked for, as a Conn does.
func asReceived(store ovsdb.Store, row ovsdb.Model) ovsdb.Model {
	table, _ := tableOf(store, row)
	received := reflect.New(reflect.TypeOf(row).Elem())
	received.Elem().Set(reflect.ValueOf(row).Elem())
	for field, value := range received.Elem().Fields() {
		column := field.Tag.Get("ovsdb")
		if slices.Contains(table.Omit, column) {
			value.SetZero()
		} else if keys, narrowed := table.Keys[column]; narrowed {
			pairs := maps.Clone(value.Interface().(map[string]string))
			maps.DeleteFunc(pairs, func(key, _ string) bool { return !slices.Contains(keys, key) })
			value.Set(reflect.ValueOf(pairs))
		}
	}
	return received.Interface()
}

// Load gives a driver a view of whole tables, and takes the signal that follows.
func Load(d driver.Driver, rows Rows) driver.Driver {
	loader := d.Load()
	for _, row := range rows {
		loader.Add(ovsdb.Change{Row: asReceived(d, row)})
	}
	loader.Commit()
	<-d.Changed()
	return d
}

// Apply gives a driver one transaction, and reports whether it signalled.
func Apply(d driver.Driver, changes ...ovsdb.Change) bool {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Row = asReceived(d, changes[i].Row)
	}
	d.Apply(changes)
	select {
	case <-d.Changed():
		return true
	default:
		return false
	}
}

// Lines describes the addresses, subnets and faults of an Intent.
func Lines(in intent.Intent) []string {
	var lines []string
	for _, a := range in.Addresses {
		line := fmt.Sprint(a.IP, " ", a.Kind, " ", a.Network, inVPN(a.VPN))
		if !a.MAC.IsZero() {
			line += fmt.Sprint(" ", a.MAC)
		}
		if len(a.Proxies) > 0 {
			line += fmt.Sprint(" proxy ", a.Proxies)
		}
		if a.Behind.IsValid() {
			line += fmt.Sprint(" behind ", a.Behind)
		}
		lines = append(lines, line+[]string{"", " leaving", " left", " arriving", " arrived", " claiming"}[a.Move])
	}
	for _, s := range in.Subnets {
		line := strings.TrimSpace(fmt.Sprint(s.Prefix, " via ", s.Gateway, " ", s.Network, inVPN(s.VPN)))
		if s.Announce {
			line += " announced"
		}
		lines = append(lines, line)
	}
	for _, f := range in.Faults {
		lines = append(lines, "fault "+f.Origin.Row+": "+f.Origin.Why)
	}
	return lines
}

func inVPN(vpn intent.VPN) string {
	if vpn == (intent.VPN{}) {
		return ""
	}
	return fmt.Sprintf(" vpn %d/%d", vpn.VNI, vpn.AS)
}

// Case is a database and what Here should expose of it.
type Case struct {
	Name   string
	Rows   Rows
	Policy intent.Policy
	// PrivateVLANs leaves Policy.Operator as it is. Otherwise that is AllVLANs.
	PrivateVLANs bool
	// Bound is what the Southbound database has bound to Here, if that is known.
	Bound *intent.Bindings
	// Want is in the form of Lines, in any order.
	Want []string
	// Explain holds, by IP, a text that one of its explanations must contain.
	Explain map[string]string
}

// AllVLANs makes each VLAN network of Here a provider network.
var AllVLANs = intent.OperatorNetworks{VLANs: intent.VLANRanges{
	{Physnet: "public", First: 1, Last: intent.MaxVLAN}, {Physnet: "storage", First: 1, Last: intent.MaxVLAN},
}}

func (c Case) policy() intent.Policy {
	if !c.PrivateVLANs {
		c.Policy.Operator = AllVLANs
	}
	return c.Policy
}

func (c Case) chassis() intent.Chassis {
	chassis := Here
	chassis.Bound = c.Bound
	return chassis
}

// Run checks each case on a new driver, which gets only the rows that it asks for.
func Run(t *testing.T, newDriver func() driver.Driver, cases []Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			d := newDriver()
			d.Follow(c.chassis(), c.policy())
			Serve(d, c.Rows).Settle()
			in, err := d.Intent(c.chassis(), c.policy())
			if err != nil {
				t.Fatal(err)
			}
			if diff := Diff(c.Want, in); diff != "" {
				t.Error(diff)
			}
			for ip, want := range c.Explain {
				if got := fmt.Sprint(explainNarrow(d, netip.MustParseAddr(ip), c)); !strings.Contains(got, want) {
					t.Errorf("Explain(%s) = %s, want %q in it", ip, got, want)
				}
			}
		})
	}
}

// Diff compares the Lines of an Intent, in any order. It is empty if they match.
func Diff(want []string, in intent.Intent) string {
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(Lines(in)))); diff != "" {
		return "Intent (-want +got):\n" + diff
	}
	return ""
}

// CheckFind compares what an inquiry finds for each ID.
func CheckFind(t *testing.T, d driver.Driver, rows Rows, want map[string]string) {
	t.Helper()
	for id, want := range want {
		if got := fmt.Sprint(Inquire(d, driver.Subject{ID: id}, rows).Find(id)); got != want {
			t.Errorf("Find(%s) = %s, want %s", id, got, want)
		}
	}
}
