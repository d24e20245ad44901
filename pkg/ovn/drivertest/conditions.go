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

// CheckNarrowView turns one case into another at random, also while the conditions are
// still widening. Each Intent on the way must hold nothing that the whole view's lacks,
// and must keep what the whole view's keeps. Once they have settled, the two must be equal.
func CheckNarrowView(t *testing.T, newDriver func() driver.Driver, cases []Case) {
	t.Helper()
	seedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		d := newDriver()
		server := Serve(d, nil)
		var have []string
		for range 20 {
			c := cases[rapid.IntRange(0, 1<<20).Draw(t, "case")%len(cases)]
			whole, wholeErr := Load(newDriver(), c.Rows).Intent(c.chassis(), c.policy())
			want := prefixes(whole)
			server.Replace(c.Rows)
			for steps := rapid.IntRange(0, 12).Draw(t, "steps"); steps >= 0; steps-- {
				in, err := d.Intent(c.chassis(), c.policy())
				if err == nil {
					now := prefixes(in)
					if i := slices.IndexFunc(now, func(p string) bool { return !slices.Contains(want, p) }); i >= 0 {
						t.Fatalf("%s: %s is exposed too soon", c.Name, now[i])
					}
					if i := slices.IndexFunc(have, func(p string) bool { return slices.Contains(want, p) && !slices.Contains(now, p) }); i >= 0 {
						t.Fatalf("%s: %s is withdrawn for want of a row", c.Name, have[i])
					}
					have = now
				}
				if server.Step() {
					continue
				}
				if !reflect.DeepEqual(in, whole) || !errors.Is(err, wholeErr) {
					t.Fatalf("%s:\nnarrow %+v, %v\nwhole  %+v, %v", c.Name, in, err, whole, wholeErr)
				}
				break
			}
		}
	})
}

func prefixes(in intent.Intent) []string {
	in.Faults = nil
	lines := Lines(in)
	for i, line := range lines {
		lines[i], _, _ = strings.Cut(line, " ")
	}
	return lines
}
