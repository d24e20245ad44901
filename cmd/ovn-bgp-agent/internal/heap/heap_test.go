package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestHeadroomFollowsTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	waitPercent := func(want uint64) {
		t.Helper()
		got := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		deadline := time.Now().Add(time.Minute)
		for metrics.Read(got); got[0].Value.Uint64() != want; metrics.Read(got) {
			if time.Now().After(deadline) {
				t.Fatalf("the headroom is %d%%, want %d%%", got[0].Value.Uint64(), want)
			}
			runtime.GC()
		}
	}
	Pace()
	waitPercent(mostPercent)
	ballast := make([]byte, budget)
	waitPercent(leastPercent)
	runtime.KeepAlive(ballast)
	waitPercent(mostPercent)
}
