package wiring

import (
	"math"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file says where frames from OVN meet the barrier. What it closes does not depend
// on the wiring.

// patchPortsOf returns the ports by which a network's frames come from OVN. For one that
// is only known from the kernel, that may be any patch port.
func patchPortsOf(bridge vswitch.Bridge, n intent.Network) (ports []state.OFPort) {
	for _, port := range bridge.Ports {
		if isPatchOf(port, n) || isInherited(n) && port.Type == "patch" && port.OFPort != 0 {
			ports = append(ports, state.OFPort(port.OFPort))
		}
	}
	return ports
}

// gatePatchPorts adds a copy of a gate for each patch port of a network.
func (w *Wired) gatePatchPorts(bridge vswitch.Bridge, n intent.Network, gate state.Gate) {
	gate.Bridge, gate.VLAN = n.Bridge, n.VLAN
	for _, gate.InPort = range patchPortsOf(bridge, n) {
		w.State.Barrier.Gates = append(w.State.Barrier.Gates, gate)
	}
}

// gateRoutedBridge is for a bridge whose networks the host routes.
func (w *Wired) gateRoutedBridge(bridge vswitch.Bridge, networks []intent.Network) {
	b, name := &w.State.Barrier, state.Device(bridge.Name)
	w.enterByHost(bridge)
	if !hasOnlyPatchPorts(bridge) {
		for _, n := range networks {
			w.gatePatchPorts(bridge, n, state.Gate{})
		}
		return
	}
	// Nothing but OVN can send here. A gate that names no port also holds for the next
	// patch port, from its first frame on and while no agent runs.
	b.Gates = append(b.Gates, state.Gate{Bridge: name})
	for _, n := range networks {
		if n.VLAN != 0 {
			b.Gates = append(b.Gates, state.Gate{Bridge: name, VLAN: n.VLAN})
		}
	}
}

// gateOwnDevice is for an EVPN mode's bridge, whose own device is on its flat networks.
// Frames for other stations on such a network are not the node's to judge.
func (w *Wired) gateOwnDevice(bridge vswitch.Bridge, mac state.MAC, networks []intent.Network) {
	w.enterByHost(bridge)
	hasNIC := slices.ContainsFunc(bridge.Ports, func(p vswitch.Port) bool { return isForeign(bridge, p) && !p.Ours })
	if !hasNIC {
		// This also holds for a flat network that is not served, which has nowhere else to go.
		w.State.Barrier.Gates = append(w.State.Barrier.Gates, state.Gate{Bridge: state.Device(bridge.Name)})
		return
	}
	for _, n := range networks {
		if isFlat(n) {
			w.gatePatchPorts(bridge, n, state.Gate{DstMAC: mac})
		}
	}
}

// isForeign is false for a bridge's own port and its patch ports.
func isForeign(bridge vswitch.Bridge, p vswitch.Port) bool {
	return p.Type != "patch" && p.Name != bridge.Name
}

// enterByHost makes entrances of the bridge's own port and of the operator's.
func (w *Wired) enterByHost(bridge vswitch.Bridge) {
	w.enter(state.Entrance{Bridge: state.Device(bridge.Name), Port: state.LocalPort})
	for _, p := range bridge.Ports {
		if isForeign(bridge, p) && !p.Ours {
			w.enter(state.Entrance{Bridge: state.Device(bridge.Name), Port: state.OFPort(p.OFPort)})
		}
	}
}

// enter skips a port that has no number yet.
func (w *Wired) enter(e state.Entrance) {
	if e.Port != 0 {
		w.State.Barrier.Entrances = append(w.State.Barrier.Entrances, e)
	}
}

// limitRates polices the ports whose limit OVN would keep only on a NIC.
func (w *Wired) limitRates(in intent.Intent) {
	for _, limit := range in.RateLimits {
		i := slices.IndexFunc(in.Networks, func(n intent.Network) bool { return n.ID == limit.Network })
		if i < 0 || limit.Max == 0 {
			continue
		}
		// A meter drops and does not queue, so TCP waits for its retransmission timer, 200 ms.
		// It reaches the rate only if the burst makes up for that. A burst must also hold two
		// of the largest GSO frames.
		const leastBurst = 2 * 64 * 1024 * 8
		burst := limit.Burst
		if burst == 0 {
			burst = limit.Max / 4
		}
		w.State.Barrier.Limits = append(w.State.Barrier.Limits, state.RateLimit{
			Bridge: in.Networks[i].Bridge, VLAN: in.Networks[i].VLAN, MACs: limit.MACs, IPs: limit.IPs,
			Rate: kilobits(limit.Max), Burst: kilobits(max(burst, leastBurst)),
		})
	}
}

// kilobits stays within what a meter can hold.
func kilobits(bits uint64) uint32 { return uint32(min(max(bits/1000, 1), math.MaxUint32)) }
