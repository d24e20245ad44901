// Package heap paces the garbage collector for a process with a memory cap.
//
// By default a heap may grow to twice what is live, and an agent that reloads a
// large cloud holds two views of it. A fixed memory limit would have a still
// larger cloud collect without pause. So the headroom shrinks as the live heap
// nears a budget, but never below a share of it.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	budget = 100 << 20
	// The least and the most headroom, in percent of the live heap.
	leastPercent = 20
	mostPercent  = 200
)

// Pace lasts as long as the process. It leaves the collector to an operator who
// has set GOGC or GOMEMLIMIT.
func Pace() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		adjust(struct{}{})
	}
}

// adjust runs again after each collection.
func adjust(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percent(float64(live[0].Value.Uint64())))
	runtime.AddCleanup(new(*byte), adjust, struct{}{})
}

func percent(live float64) int {
	return int(min(max(100*(budget-live)/max(live, 1), leastPercent), mostPercent))
}
