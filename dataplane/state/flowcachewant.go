package state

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
