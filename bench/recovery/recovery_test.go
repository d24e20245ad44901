package recovery

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/test/lab/fabric"
)

func TestTablesShowMedianAndWorst(t *testing.T) {
	tables := results{
		{"ipv4", fabric.Embedded, "The carrier returns", []float64{80, 1200, 70}},
		{"ipv4", fabric.Embedded, "The carrier is lost", []float64{1.5}},
		{"ipv4", fabric.FRR, "The carrier returns", []float64{75, noRecovery, 75}},
		{"ipv6-bfd", fabric.FRR, "The silence ends", []float64{500}},
	}.tables()
	if len(tables) != 2 {
		t.Fatalf("got %d tables, want one for each of two kinds of session", len(tables))
	}
	want := [][]string{
		{"Event", "Embedded", "FRR"},
		{"The carrier is lost", "1.50 (1.50)", ""},
		{"The carrier returns", "80.0 (1,200)", "stuck in 1 of 3"},
	}
	if diff := cmp.Diff(want, append([][]string{tables[0].Header}, tables[0].Rows...)); diff != "" {
		t.Errorf("the table differs (-want +got):\n%s", diff)
	}
}

func TestEveryKindOfEventIsTimed(t *testing.T) {
	var steps []step
	for _, s := range scenarios {
		steps = append(steps, s.steps...)
	}
	for _, kind := range fabric.Kinds {
		if !slices.ContainsFunc(steps, func(st step) bool { return st.event.Kind == kind && st.title != "" }) {
			t.Errorf("no scenario times %q", kind.Name)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--rounds=0":                        "--rounds",
		"--cutoff=0s":                       "--cutoff",
		"--arms=quagga":                     "quagga",
		"--sessions=ipx":                    "ipx",
		"--measure=flood":                   "flood",
		"--arms=released --release=0000000": "make released RELEASES=0000000",
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", args, err)
		}
	}
}
