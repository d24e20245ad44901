package cache

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--measure=misses": `"--measure" flag: "misses" is not one of`,
		"--rounds=0":       "--rounds: 0 is less",
		"--flows=200000":   "--flows: 200000 is not between",
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestArmsAreComparedWithinEachRound(t *testing.T) {
	tables := results{Hits: []hitCase{{Flows: 10, Cores: 2, HitShares: []float64{1, 0.5, 0.99}, Nanoseconds: map[arm][]float64{
		slow: {3000, 6000, 3300}, cached: {1500, 3000, 1100}, floor: {1400, 2000, 1000},
	}}}}.tables()
	want := [][]string{{"10", "2", "3,300", "1,500", "1,400", "99.0%", "100", "2.00 (2.00–2.50)"}}
	if len(tables) != 1 {
		t.Fatalf("got %d tables, want only that of the hits", len(tables))
	}
	if diff := cmp.Diff(want, tables[0].Rows); diff != "" {
		t.Errorf("the table differs (-want +got):\n%s", diff)
	}
}
