package reconcile

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/wiring"
)

// changedMACs returns the addresses for which another MAC answers than in the last pass, so
// that the dataplane can correct the kernel's neighbour entries.
//
// That happens when a floating IP changes between distributed and centralised on the same
// chassis. OVN sends no gratuitous ARP in that case.
func changedMACs(last, next []wiring.Exposed) []state.Neighbour {
	lastMACs := map[netip.Prefix]state.MAC{}
	for i := range last {
		exposed := &last[i]
		if !exposed.Responder.IsZero() {
			lastMACs[exposed.Prefix] = exposed.Responder
		}
	}

	var changed []state.Neighbour
	for i := range next {
		exposed := &next[i]
		if exposed.Responder.IsZero() || exposed.Device == "" {
			continue
		}
		lastMAC, known := lastMACs[exposed.Prefix]
		if known && lastMAC != exposed.Responder {
			changed = append(changed, state.Neighbour{
				Device: exposed.Device,
				IP:     exposed.Prefix.Addr(),
				MAC:    exposed.Responder,
			})
		}
	}
	return changed
}
