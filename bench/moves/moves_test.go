package moves

import (
	"strings"
	"testing"
)

func TestTableShowsMedianAndRange(t *testing.T) {
	table := results{
		{Arm: "ovn", Move: "gateway", Lost: []int{9, 1, 2500}}, {Arm: "python", Move: "gateway", Lost: []int{4, never}},
	}.table().Markdown()
	if want := "| Planned gateway move | 9 (1–2,500) | no answer |"; !strings.Contains(table, want) || strings.Contains(table, "migration") {
		t.Errorf("the table is\n%s\nwant only the row %q", table, want)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{"--rounds=0": "--rounds", "--arms=quagga": "quagga", "--measure=reboot": "reboot", "gateway": "gateway"} {
		if _, err := parseOptions([]string{args}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", args, err)
		}
	}
}
