package wholepath

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--arms=fast,quick": `"--arms" flag: "quick" is not one of`,
		"--arms=":           `"--arms" flag: "" is not one of`,
		"--measure=udp":     `"--measure" flag: "udp" is not one of`,
		"--sets=0":          "--sets: 0 is not between",
		"cache":             `unexpected argument "cache"`,
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestTablesHoldWhatWasMeasured(t *testing.T) {
	tables := results{Figures: []figure{
		{floor, noGroup, "IPv4 out", 5000},
		{fast, group, "IPv4 out", 12000},
		{cache, group, "IPv4 out", 6000},
		{fast, group, "A short connection", 200000},
	}}.tables()
	if len(tables) != 2 {
		t.Fatalf("got %d tables, want one for each of two scenes", len(tables))
	}
	want := [][]string{
		{"Load", "Floor", "Fast path", "Flow cache", "Fast path ÷ cache", "Cache ÷ floor"},
		{"IPv4 out", "5,000", "12,000", "6,000", "2.00", "1.20"},
		{"A short connection", "", "200,000", "", "", ""},
	}
	if diff := cmp.Diff(want, append([][]string{tables[1].Header}, tables[1].Rows...)); diff != "" {
		t.Errorf("the table differs (-want +got):\n%s", diff)
	}
}
