//go:build lab && full

package cache

import (
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// The run itself fails if a frame is lost in any arm.
func TestTheTimedFramesHit(t *testing.T) {
	r := carryOut(t, plan{Measure: []string{measureHits}, Rounds: 3, Flows: 1000})
	if len(r.Hits) < 2 {
		t.Fatalf("want a case for each number of flows: %+v", r)
	}
	for _, c := range r.Hits {
		if share := median(c.HitShares); share < 0.9 {
			t.Errorf("with %d flows on %d cores, only %.2f of the frames hit", c.Flows, c.Cores, share)
		}
	}
}
