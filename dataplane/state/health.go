package state

// Health describes the parts of the dataplane that keep working between passes.
type Health struct {
	FastPath FastPathStatus `json:"fast_path"`
	FRR      FRRStatus      `json:"frr"`
	// Prerequisites is about what the agent relies on and does not provide.
	Prerequisites Prerequisites `json:"prerequisites,omitzero"`
	// FlowCache is nil while the State turns it off.
	FlowCache *FlowCacheStatus `json:"flow_cache,omitempty"`
	// NetlinkOverruns counts the times that the kernel dropped events because a socket was full.
	NetlinkOverruns uint64 `json:"netlink_overruns"`
	// HelperRestarts counts the times that the root helper was replaced. It stays zero if the
	// dataplane runs in the agent's own process.
	HelperRestarts uint64 `json:"helper_restarts,omitzero"`
	// HelperFailure says why the root helper was last replaced.
	HelperFailure string `json:"helper_failure,omitempty"`
}

// Prerequisites is the result of the checks that run between passes.
type Prerequisites struct {
	// Pending is set until each check has run once.
	Pending bool `json:"pending,omitzero"`
	// Findings lists the warnings and the failures.
	Findings []Finding `json:"findings,omitempty"`
}
