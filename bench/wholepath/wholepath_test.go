package wholepath

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--arms=fast,quick":          `"--arms" flag: "quick" is not one of`,
		"--arms=":                    `"--arms" flag: "" is not one of`,
		"--measure=udp":              `"--measure" flag: "udp" is not one of`,
		"--paths=nat":                `"--paths" flag: "nat" is not one of`,
		"--arms=floor --measure=tcp": "none of these loads",
		"--virtio --measure=tcp":     "--virtio only counts",
		"--sets=0":                   "--sets: 0 is not between",
		"cache":                      `unexpected argument "cache"`,
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestTablesHoldWhatWasMeasured(t *testing.T) {
	r := results{Lifetime: 5 * time.Second}
	note := func(arm, path string, q quantity, cost, lookups float64) {
		r.Figures = append(r.Figures, figure{Arm: arm, Path: path, Quantity: q, sample: sample{cost, lookups}})
	}
	note(floor, "snat", established4, 5000, 0)
	note(insideOVS, "snat", established4, 15000, 3)
	note(byDefault, "snat", established4, 6000, 0)
	note(byDefault, "local", established4, 6500, 0)
	note(insideOVS, "snat", amongMany, 18000, 3)
	note(byDefault, "snat", amongMany, 7000, 0.06)
	note(byDefault, "snat", missingAmongMany, 19000, 3)
	note(byDefault, "snat", learningAmongMany, 22000, 3)

	var got [][]string
	for _, table := range r.tables() {
		got = append(append(got, table.Header), table.Rows...)
	}
	want := [][]string{
		{"Path", "Uplink inside OVS", "Default", "Floor", "Uplink inside OVS ÷ default", "Uplink inside OVS ÷ floor"},
		{"Gateway node, SNAT", "15.0", "6.00", "5.00", "2.50", "3.00"},
		{"VM to VM, on one node", "", "6.50", "", "", ""},
		{"Path", "Uplink inside OVS", "Default", "Uplink inside OVS ÷ default", "Hits", "With renewals, at 10 frames a second", "At 1 frame a second"},
		{"Gateway node, SNAT", "18.0", "7.00", "2.57", "98.0%", "2.47", "1.80"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the tables differ (-want +got):\n%s", diff)
	}
}
