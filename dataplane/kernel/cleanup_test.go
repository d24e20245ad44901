package kernel

import "testing"

func TestOnlyMarkedTableNamesAreRemoved(t *testing.T) {
	const ours = tableMark + "\n252 br-ex\n"
	for _, tt := range []struct {
		text, kept string
		removed    int
	}{
		{"", "", 0},
		{"200 br-ex\n", "200 br-ex\n", 0},
		{ours, "", 1},
		{"255 local\n" + ours + ours + "77 operator", "255 local\n77 operator", 2},
		{tableMark + "\n\n77 operator\n", tableMark + "\n\n77 operator\n", 0},
		{tableMark + "\n" + ours + "77 operator\n", tableMark + "\n77 operator\n", 1},
	} {
		if kept, removed := withoutMarked(tt.text); kept != tt.kept || len(removed) != tt.removed {
			t.Errorf("%q: kept %q and removed %v, want %q and %d", tt.text, kept, removed, tt.kept, tt.removed)
		}
	}
}
