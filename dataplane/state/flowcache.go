package state

// FlowCacheStatus tells whether the flow cache works, and what it has done.
type FlowCacheStatus struct {
	Active bool `json:"active"`
	// Reason says why the cache is not active.
	Reason  string         `json:"reason,omitempty"`
	Devices []CachedDevice `json:"devices,omitempty"`
	// Packets counts the packets that came in by a tap or an uplink, by result: "hit", "miss",
	// "refused" for a device that is left out, and "unfit" for a kind of packet that is never cached.
	Packets map[string]uint64 `json:"packets,omitempty"`
	// Learned counts the times that a flow was entered into the cache or renewed.
	Learned uint64 `json:"learned"`
	// NoRoom counts the times that a flow was not entered, because its part of the table was full.
	NoRoom uint64 `json:"no_room"`
}

// CachedDevice is a tap or an uplink that the flow cache knows of.
type CachedDevice struct {
	Device Device   `json:"device"`
	Role   HookRole `json:"role"`
	// LeftOut says why the device's flows are not cached. It is empty if they are.
	LeftOut string `json:"left_out,omitempty"`
}
