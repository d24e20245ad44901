package drivertest

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// CheckConditions is a property test that a driver requests all the rows that it needs. It compares a driver that
// gets only the rows that it requests with one that has the whole database.
//
// The database changes from one random case to another, at times while requested rows are still on their way. No
// Intent in between may expose a prefix too soon, or withdraw a prefix that the new case still has. Once all rows
// have arrived, the two Intents must be equal.
func CheckConditions(t *testing.T, newDriver func() driver.Driver, cases []Case) {
	t.Helper()
	useFixedSeed(t)
	rapid.Check(t, func(t *rapid.T) {
		d := newDriver()
		server := Serve(d, nil)
		var exposed []string

		for range 20 {
			c := drawCase(t, cases)
			want, wantErr := c.intentOf(Load(newDriver(), c.Rows))
			server.Replace(c.Rows)

			// With few steps, the next case comes before all rows of this one have arrived.
			for steps := rapid.IntRange(0, 12).Draw(t, "steps"); steps >= 0; steps-- {
				got, err := c.intentOf(d)
				if err == nil {
					now := prefixesOf(got)
					checkTransition(t, c.Name, exposed, now, prefixesOf(want))
					exposed = now
				}

				conditionsChanged := server.Step()
				if conditionsChanged {
					continue
				}
				if !reflect.DeepEqual(got, want) || !errors.Is(err, wantErr) {
					t.Fatalf("%s:\nrequested rows %+v, %v\nwhole database %+v, %v", c.Name, got, err, want, wantErr)
				}
				break
			}
		}
	})
}

// checkTransition checks that a change of the exposed prefixes, from before to now, only moves towards the final ones.
func checkTransition(t *rapid.T, name string, before, now, final []string) {
	for _, prefix := range now {
		if !slices.Contains(final, prefix) {
			t.Fatalf("%s: %s is exposed too soon", name, prefix)
		}
	}
	for _, prefix := range before {
		if slices.Contains(final, prefix) && !slices.Contains(now, prefix) {
			t.Fatalf("%s: %s is withdrawn for lack of a row", name, prefix)
		}
	}
}

// prefixesOf lists the addresses and subnets of an Intent.
func prefixesOf(in intent.Intent) []string {
	in.Faults = nil
	lines := Lines(in)
	for i, line := range lines {
		lines[i], _, _ = strings.Cut(line, " ")
	}
	return lines
}
