//go:build lab

package driver_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/test/lab"
)

// whole gives a driver every row, whatever it asks for.
type whole struct{ driver.Driver }

func (w whole) with(needs ovsdb.Needs) ovsdb.Needs {
	all := slices.Clone(needs)
	for _, table := range w.Database().Tables {
		if table.Rows != ovsdb.Fixed {
			all = append(all, ovsdb.All(table.Name))
		}
	}
	return all
}

func (w whole) Needs() ovsdb.Needs { return w.with(w.Driver.Needs()) }

// pair is one kind of driver twice: with the rows that it requests, and with whole tables.
type pair struct{ narrow, whole driver.Driver }

func newPair(t *testing.T, l *lab.Lab, newDriver func() driver.Driver, db *lab.Database) pair {
	p := pair{newDriver(), newDriver()}
	follow(t, l, p.narrow, db)
	follow(t, l, whole{p.whole}, db)
	return p
}

// intent fails unless the two agree.
func (p pair) intent(chassis intent.Chassis) (intent.Intent, error) {
	want, wantErr := p.whole.Intent(chassis, allTenants)
	got, err := p.narrow.Intent(chassis, allTenants)
	if err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
		return got, fmt.Errorf("%s:\nnarrow %+v, %w\nwhole  %+v, %w", p.narrow.Database().Name, got, err, want, wantErr)
	}
	return got, nil
}
