package wiring

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file says on which networks of a bridge the responder answers ARP and NDP, and with which MAC.

// answerAs has the responder of a bridge answer on some networks with the MAC of a device.
func (w *Wired) answerAs(
	device state.ObservedDevice, bridge vswitch.Bridge, networks []intent.Network, patchPorts []state.OFPort,
) {
	responder := w.responderOn(bridge)
	responder.PatchPorts = append(responder.PatchPorts, patchPorts...)
	for _, network := range networks {
		responder.Networks = append(responder.Networks, state.ResponderNetwork{
			VLAN:      network.VLAN,
			PatchPort: patchPortOf(bridge, network.ID),
			MAC:       device.MAC,
			NoIPv6:    device.NoIPv6,
		})
	}
}

// responderOn returns the responder of a bridge, and adds it to the State at the first call. The pointer
// is valid until the next call.
func (w *Wired) responderOn(bridge vswitch.Bridge) *state.Responder {
	name := state.Device(bridge.Name)
	i := slices.IndexFunc(w.State.Responders, func(r state.Responder) bool { return r.Bridge == name })
	if i >= 0 {
		return &w.State.Responders[i]
	}

	responder := state.Responder{Bridge: name}
	for _, port := range bridge.Ports {
		// The frames of an access port have no tag yet when the flows see them, so their network is unknown.
		isTrunk := port.Tag == 0
		if isOperatorPort(bridge, port) && isTrunk && port.OFPort != 0 {
			responder.NICs = append(responder.NICs, state.OFPort(port.OFPort))
		}
	}
	w.State.Responders = append(w.State.Responders, responder)
	return &w.State.Responders[len(w.State.Responders)-1]
}
