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
		seen tally
		want string
	}{
		{result.Classic, tally{routed: 12500}, ""},
		{result.Bridge, tally{routed: 9950, upcalls: 3}, ""},
		{result.EBPF, tally{routed: 64}, ""},
		{result.Classic, tally{}, "forwarded only 0 of 10000"},
		{result.EBPF, tally{routed: 500}, "500 of 10000 frames fell back"},
		{result.Floor, tally{routed: 500}, "fell back"},
		{result.NoFlows, tally{upcalls: 500}, "missed OVS's kernel datapath"},
	} {
		err := c.seen.check(c.arm, delivered)
		if (err != nil) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %+v: the error is %v, want %q", c.arm, c.seen, err, c.want)
		}
	}
}
