package vswitch

import (
	"maps"
	"testing"
)

func TestGatewayEdits(t *testing.T) {
	type ids = map[string]string
	const zones, own = "availability-zones=a:b", optionsKey + "-me"
	for name, tt := range map[string]struct {
		ids     ids
		drained bool
		want    ids
	}{
		"other options stay":    {ids{optionsKey: zones + ", " + gatewayOption}, true, ids{optionsKey: zones, drainedKey: "true"}},
		"the chassis's own key": {ids{"system-id": "me", optionsKey: zones, own: gatewayOption}, true, ids{own: "", drainedKey: "true"}},
		"no duty to take":       {ids{optionsKey: zones}, true, nil},
		"a second drain":        {ids{optionsKey: zones, drainedKey: "true"}, true, nil},
		"the duty comes back":   {ids{optionsKey: zones, drainedKey: "true"}, false, ids{optionsKey: gatewayOption + "," + zones, drainedKey: ""}},
		"it is back already":    {ids{optionsKey: gatewayOption, drainedKey: "true"}, false, ids{drainedKey: ""}},
		"it was never taken":    {ids{optionsKey: zones}, false, nil},
	} {
		if got := gatewayEdits(tt.ids, tt.drained); !maps.Equal(got, tt.want) {
			t.Errorf("%s: edits = %v, want %v", name, got, tt.want)
		}
	}
}
