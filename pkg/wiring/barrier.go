package wiring

import (
	"math"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file says where on a bridge the barrier applies. Package barrier decides which addresses
// it closes, which does not depend on the wiring.
//
// A gate selects frames that come from OVN, and sends them through the barrier. An entrance is a
// port by which frames go towards OVN. The barrier tracks the connections that closed addresses
// open through an entrance, so that a VM can reply.

// addRoutedBridgeGates puts the barrier on a bridge whose networks the host routes.
func (w *Wired) addRoutedBridgeGates(bridge vswitch.Bridge, networks []intent.Network) {
	w.addHostEntrances(bridge)
	if !hasOnlyPatchPorts(bridge) {
		for _, network := range networks {
			w.addPatchPortGates(bridge, network, state.Gate{})
		}
		return
	}

	// Apart from the host, only OVN can send on this bridge, so the gates need not name a port. They
	// then also apply to a new patch port from its first frame on, even while no agent runs.
	name := state.Device(bridge.Name)
	w.addGate(state.Gate{Bridge: name})
	for _, network := range networks {
		if !isFlat(network) {
			w.addGate(state.Gate{Bridge: name, VLAN: network.VLAN})
		}
	}
}

// addBridgeDeviceGates puts the barrier before a bridge's own device in the EVPN wirings, where VMs
// on the bridge's flat networks could reach that device. mac is the MAC of the device.
func (w *Wired) addBridgeDeviceGates(bridge vswitch.Bridge, mac state.MAC, networks []intent.Network) {
	w.addHostEntrances(bridge)
	if !hasOperatorPort(bridge) {
		// This gate also covers a flat network that is not served, whose frames can go nowhere else.
		w.addGate(state.Gate{Bridge: state.Device(bridge.Name)})
		return
	}

	// Frames for the other stations behind the NIC do not enter the host, so they are not filtered.
	for _, network := range networks {
		if isFlat(network) {
			w.addPatchPortGates(bridge, network, state.Gate{DstMAC: mac})
		}
	}
}

// addPatchPortGates adds a copy of a gate for each port by which a network's frames come from OVN.
// For a network that is known only from the kernel, that may be any patch port of the bridge.
func (w *Wired) addPatchPortGates(bridge vswitch.Bridge, network intent.Network, gate state.Gate) {
	gate.Bridge = network.Bridge
	gate.VLAN = network.VLAN
	for _, port := range bridge.Ports {
		guessed := isInherited(network) && port.Type == "patch" && port.OFPort != 0
		if guessed || isPatchPortOf(port, network.ID) {
			gate.InPort = state.OFPort(port.OFPort)
			w.addGate(gate)
		}
	}
}

func (w *Wired) addGate(gate state.Gate) {
	w.State.Barrier.Gates = append(w.State.Barrier.Gates, gate)
}

// addHostEntrances makes an entrance of the bridge's own port, and of each of the operator's ports.
func (w *Wired) addHostEntrances(bridge vswitch.Bridge) {
	name := state.Device(bridge.Name)
	w.addEntrance(state.Entrance{Bridge: name, Port: state.LocalPort})
	for _, port := range bridge.Ports {
		if isOperatorPort(bridge, port) {
			w.addEntrance(state.Entrance{Bridge: name, Port: state.OFPort(port.OFPort)})
		}
	}
}

// addEntrance adds an entrance, unless OVS has not given its port a number yet.
func (w *Wired) addEntrance(entrance state.Entrance) {
	if entrance.Port != 0 {
		w.State.Barrier.Entrances = append(w.State.Barrier.Entrances, entrance)
	}
}

// addRateLimits has the barrier's meters enforce the QoS limits that OVN leaves to a NIC of the
// provider bridge. Routed traffic passes through no such NIC, and would otherwise be unlimited.
func (w *Wired) addRateLimits(in intent.Intent) {
	for _, limit := range in.RateLimits {
		network, found := findNetwork(in.Networks, limit.Network)
		if !found || limit.Max == 0 {
			continue
		}
		w.State.Barrier.Limits = append(w.State.Barrier.Limits, state.RateLimit{
			Bridge: network.Bridge,
			VLAN:   network.VLAN,
			MACs:   limit.MACs,
			IPs:    limit.IPs,
			Rate:   kilobits(limit.Max),
			Burst:  kilobits(burstBits(limit.Rates)),
		})
	}
}

// burstBits returns the burst size for a port's meter.
func burstBits(rates intent.Rates) uint64 {
	burst := rates.Burst
	if burst == 0 {
		// A meter drops packets instead of queueing them, so TCP waits 200 ms for its retransmission
		// timer. It reaches the rate only if the burst makes up for that time.
		burst = rates.Max / 4
	}
	const twoLargestGSOFrames = 2 * 64 * 1024 * 8
	return max(burst, twoLargestGSOFrames)
}

// kilobits converts a number of bits, and keeps the result within what a meter can hold.
func kilobits(bits uint64) uint32 {
	atLeastOne := max(bits/1000, 1)
	return uint32(min(atLeastOne, math.MaxUint32))
}
