package state

// RoleTap is the role of a VM's device. Only the flow cache hooks those.
const RoleTap HookRole = "tap"

// FlowCacheStatus tells whether the flow cache works, and what it has done.
type FlowCacheStatus struct {
	Active bool `json:"active"`
	// Reason says why it is not active.
	Reason  string         `json:"reason,omitempty"`
	Devices []CachedDevice `json:"devices,omitempty"`
	// Packets counts those that came in by a tap or an uplink: "hit", "miss",
	// "refused" for a port that is left out, and "unfit" for a kind that is never cached.
	Packets map[string]uint64 `json:"packets,omitempty"`
	// Learned counts the times that a flow was entered or renewed, and NoRoom those
	// that its part of the table was full.
	Learned uint64 `json:"learned"`
	NoRoom  uint64 `json:"no_room"`
}

// CachedDevice is a tap or an uplink.
type CachedDevice struct {
	Device Device   `json:"device"`
	Role   HookRole `json:"role"`
	// LeftOut says why its flows are not cached. It is empty if they are.
	LeftOut string `json:"left_out,omitempty"`
}
