package moves

import (
	"strings"
	"testing"
)

func TestTableShowsMedianAndRange(t *testing.T) {
	table := results{
		{Arm: "ovn", Move: "gateway", Lost: []int{9, 1, 2500}}, {Arm: "python", Move: "gateway", Lost: []int{4, noAnswer}},
	}.table().Markdown()
	if want := "| Planned gateway move | 9 (1–2,500) | no answer |"; !strings.Contains(table, want) || strings.Contains(table, "migration") {
		t.Errorf("the table is\n%s\nwant only the row %q", table, want)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--rounds=0":                            "--rounds",
		"--arms=quagga":                         "quagga",
		"--measure=reboot":                      "reboot",
		"gateway":                               "gateway",
		"--arms=frr-released --release=0000000": "make released RELEASES=0000000",
		"--arms=frr-released --out=/elsewhere":  "below the working directory",
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", args, err)
		}
	}
}
