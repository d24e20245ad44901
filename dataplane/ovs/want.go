package ovs

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// Want is the flows, meters and static MAC entries that the agent wants on one bridge.
type Want struct {
	Bridge     state.Device
	Flows      []state.Flow
	StaticMACs []state.StaticMAC
	// Barrier has only the gates, entrances and limits of this bridge.
	Barrier state.Barrier
	// Responder is zero on a bridge on which nothing is to be answered.
	Responder state.Responder
	// PatchPortsUnknown is set while the agent does not know which patch port leads to which network.
	// The flows that select OVN's frames are then written only to a bridge that has none left.
	PatchPortsUnknown bool
	// Prune also removes what is the agent's but is not wanted.
	Prune bool
}

// equal runs on every pass, and the barrier can have 50,000 prefixes. So it compares the
// long lists without reflection.
func (w *Want) equal(other Want) bool {
	return w.Bridge == other.Bridge &&
		w.PatchPortsUnknown == other.PatchPortsUnknown &&
		w.Prune == other.Prune &&
		slices.Equal(w.Flows, other.Flows) &&
		slices.Equal(w.StaticMACs, other.StaticMACs) &&
		w.Responder.Equal(other.Responder) &&
		equalBarriers(w.Barrier, other.Barrier)
}

func equalBarriers(a, b state.Barrier) bool {
	return slices.Equal(a.Gates, b.Gates) &&
		slices.Equal(a.Entrances, b.Entrances) &&
		slices.Equal(a.Closed, b.Closed) &&
		slices.Equal(a.Denied, b.Denied) &&
		slices.Equal(a.Opened, b.Opened) &&
		slices.Equal(a.OnLink, b.OnLink) &&
		slices.Equal(a.TunnelPorts, b.TunnelPorts) &&
		slices.EqualFunc(a.Limits, b.Limits, equalLimits)
}

func equalLimits(a, b state.RateLimit) bool {
	return a.Bridge == b.Bridge &&
		a.VLAN == b.VLAN &&
		a.Rate == b.Rate &&
		a.Burst == b.Burst &&
		slices.Equal(a.MACs, b.MACs) &&
		slices.Equal(a.IPs, b.IPs)
}

// clone returns a copy that shares no memory with w, so that the caller may reuse its slices.
func (w Want) clone() *Want {
	w.Flows = slices.Clone(w.Flows)
	w.StaticMACs = slices.Clone(w.StaticMACs)

	r := &w.Responder
	r.PatchPorts = slices.Clone(r.PatchPorts)
	r.Networks = slices.Clone(r.Networks)
	r.NICs = slices.Clone(r.NICs)

	b := &w.Barrier
	b.Gates = slices.Clone(b.Gates)
	b.Entrances = slices.Clone(b.Entrances)
	b.Closed = slices.Clone(b.Closed)
	b.Denied = slices.Clone(b.Denied)
	b.Opened = slices.Clone(b.Opened)
	b.OnLink = slices.Clone(b.OnLink)
	b.TunnelPorts = slices.Clone(b.TunnelPorts)
	b.Limits = slices.Clone(b.Limits)
	for i, limit := range b.Limits {
		b.Limits[i].MACs = slices.Clone(limit.MACs)
		b.Limits[i].IPs = slices.Clone(limit.IPs)
	}
	return &w
}
