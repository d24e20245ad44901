package state

import "fmt"

// FlowCacheWant says whether the flow cache is to run, and how large it is. The zero value turns it off.
type FlowCacheWant struct {
	Mode FlowCacheMode `json:"mode,omitzero"`
	// Flows is how many flows the cache holds. Each direction of a connection is a flow.
	Flows int `json:"flows,omitzero"`
}

// FlowCacheMode is the value of the option fastpath_flow_cache.
type FlowCacheMode string

// The modes of the flow cache.
const (
	// FlowCacheOff never runs the cache.
	FlowCacheOff FlowCacheMode = ""
	// FlowCacheAuto runs the cache wherever it is exact.
	FlowCacheAuto FlowCacheMode = "auto"
	// FlowCacheOn does the same, but it is a problem if the cache cannot run.
	FlowCacheOn FlowCacheMode = "on"
)

// These are the sizes that the flow cache can have, in flows.
const (
	DefaultFlows = 120_000
	MinFlows     = 1024
	MaxFlows     = 4_000_000
)

// Validate fails for an unknown mode, and for a cache that is to run with a size that it cannot have.
func (w FlowCacheWant) Validate() error {
	if w.Mode == FlowCacheOff {
		return nil
	}
	if w.Mode != FlowCacheAuto && w.Mode != FlowCacheOn {
		return fmt.Errorf("%.40q is not a mode of the flow cache", w.Mode)
	}
	if w.Flows < MinFlows || w.Flows > MaxFlows {
		return fmt.Errorf("%d flows are not between %d and %d", w.Flows, MinFlows, MaxFlows)
	}
	return nil
}
