package driver

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

func TestAPortHasOneLimitOnEachNetwork(t *testing.T) {
	a := &Port{Row: Row{Name: "a"}, rates: &intent.Rates{Max: 1000}}
	b := &Port{Row: Row{Name: "b"}, rates: &intent.Rates{Max: 2000}}
	unlimited := &Port{Row: Row{Name: "c"}}
	want := []string{"a flat 1000 [192.0.2.1 192.0.2.3]", "a vlan 1000 [198.51.100.1]", "b flat 2000 [192.0.2.2]"}

	// The second Builder takes over the buffers of the first, as in consecutive passes.
	var reused buffers
	for pass := range 2 {
		reused.reset()
		builder := newBuilder()
		builder.buffers = reused
		builder.LimitSource(b, "flat", netip.MustParseAddr("192.0.2.2"), state.MAC{})
		builder.LimitSource(a, "flat", netip.MustParseAddr("192.0.2.1"), state.MAC{})
		builder.LimitSource(a, "vlan", netip.MustParseAddr("198.51.100.1"), state.MAC{})
		builder.LimitSource(unlimited, "flat", netip.MustParseAddr("192.0.2.4"), state.MAC{})
		builder.LimitSource(a, "flat", netip.MustParseAddr("192.0.2.3"), state.MAC{})
		reused = builder.buffers

		var got []string
		for _, limit := range builder.finish().RateLimits {
			got = append(got, fmt.Sprint(limit.Port, " ", limit.Network, " ", limit.Max, " ", limit.IPs))
		}
		if !slices.Equal(got, want) {
			t.Errorf("pass %d: limits = %q, want %q", pass, got, want)
		}
	}
}
