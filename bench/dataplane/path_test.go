package dataplane

import (
	"strings"
	"testing"

	"ovn-bgp-agent/bench/dataplane/result"
)

func TestFramesOnAnotherPathAreRefused(t *testing.T) {
	const delivered = 10000
	for _, c := range []struct {
		arm  result.Arm
		seen pathCounters
		want string
	}{
		{result.Classic, pathCounters{routed: 12500}, ""},
		{result.Bridge, pathCounters{routed: 9950, upcalls: 3}, ""},
		{result.EBPF, pathCounters{routed: 64}, ""},
		{result.Classic, pathCounters{}, "forwarded only 0 of 10000"},
		{result.EBPF, pathCounters{routed: 500}, "500 of 10000 frames fell back"},
		{result.Floor, pathCounters{routed: 500}, "fell back"},
		{result.NoFlows, pathCounters{upcalls: 500}, "missed OVS's kernel datapath"},
	} {
		err := c.seen.check(c.arm, delivered)
		if (err != nil) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %+v: the error is %v, want %q", c.arm, c.seen, err, c.want)
		}
	}
}
