package state

import "net/netip"

// FlowCacheStatus tells whether the flow cache works, and what it has done.
type FlowCacheStatus struct {
	// Active is set while the cache runs, even if some paths or devices are left out.
	Active bool `json:"active"`
	// Reason says why the cache is not active.
	Reason  string         `json:"reason,omitempty"`
	Paths   []CachedPath   `json:"paths,omitempty"`
	Devices []CachedDevice `json:"devices,omitempty"`
	// Packets counts the packets that came in by a tap, an uplink or a tunnel, by result: "hit", "miss",
	// "refused" for a device that is left out, and "unfit" for a kind of packet that is never cached.
	Packets map[string]uint64 `json:"packets,omitempty"`
	// Flows is how many flows the table can hold.
	Flows int `json:"flows,omitzero"`
	// Learned counts the times that a flow was entered into the cache or renewed.
	Learned uint64 `json:"learned"`
	// NoRoom counts the times that a flow was not entered, because its part of the table was full.
	NoRoom uint64 `json:"no_room"`
	// Revoked counts the entries that were dropped because their flow in OVS or their connection had changed.
	Revoked uint64 `json:"revoked"`
	// NotRepeatable counts the times that a flow was not entered, because the slow path did more than forward it.
	NotRepeatable uint64 `json:"not_repeatable"`
	// Forged counts the TCP segments that the cache has dropped in conntrack's place.
	Forged uint64 `json:"forged"`
}

// PathKind is a part of a packet's way that the flow cache can skip.
type PathKind string

// The kinds of path. A flow between a tunnel and an uplink is both routed and tunnelled.
const (
	// PathLocal leads from one tap to another through Open vSwitch alone.
	PathLocal PathKind = "local"
	// PathRouted crosses a provider bridge or the devices of a VNI.
	PathRouted PathKind = "routed"
	// PathToTunnel leads into a Geneve tunnel, and PathFromTunnel out of one.
	PathToTunnel   PathKind = "to_tunnel"
	PathFromTunnel PathKind = "from_tunnel"
)

// Describe names the flows on such a path for an operator.
func (k PathKind) Describe() string {
	switch k {
	case PathLocal:
		return "flows between taps"
	case PathRouted:
		return "flows that the host routes"
	case PathToTunnel:
		return "flows into tunnels"
	case PathFromTunnel:
		return "flows out of tunnels"
	}
	return string(k)
}

// CachedPath says whether the flow cache skips one kind of path.
type CachedPath struct {
	Kind PathKind `json:"kind"`
	// LeftOut says why flows on such a path are not cached, or some are not. It is empty if they are.
	LeftOut string `json:"left_out,omitempty"`
}

// CachedDevice is a tap or an uplink that the flow cache knows of.
type CachedDevice struct {
	Device Device   `json:"device"`
	Role   HookRole `json:"role"`
	// LeftOut says why the device's flows are not cached. It is empty if they are.
	LeftOut string `json:"left_out,omitempty"`
}

// SampleTunnelPeers picks a few of the sorted remote ends of the tunnels, which may be thousands. It takes
// one of each subnet of the usual size, since the routes within such a subnet hardly differ.
func SampleTunnelPeers(sorted []netip.Addr) []netip.Addr {
	const maxPeers = 32
	if len(sorted) <= maxPeers {
		return sorted
	}

	var firsts []netip.Addr
	var subnet netip.Prefix
	for _, peer := range sorted {
		if subnet.Contains(peer) {
			continue
		}
		firsts = append(firsts, peer)
		subnet = netip.PrefixFrom(peer, 64)
		if peer.Is4() {
			subnet = netip.PrefixFrom(peer, 24)
		}
	}

	sample := make([]netip.Addr, min(len(firsts), maxPeers))
	for i := range sample {
		sample[i] = firsts[i*len(firsts)/len(sample)]
	}
	return sample
}
