package reconcile

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/wiring"
)

// moved lists the floating IPs that have another MAC than in the last pass. One
// that changes between distributed and centralised on the same chassis does, and
// OVN sends no gratuitous ARP for it.
func moved(last, next []wiring.Exposed) (neighbours []state.Neighbour) {
	was := map[netip.Prefix]state.MAC{}
	for i := range last {
		if e := &last[i]; !e.Responder.IsZero() {
			was[e.Prefix] = e.Responder
		}
	}
	for i := range next {
		e := &next[i]
		if e.Responder.IsZero() || e.Device == "" {
			continue
		}
		if mac, known := was[e.Prefix]; known && mac != e.Responder {
			neighbours = append(neighbours, state.Neighbour{Device: e.Device, IP: e.Prefix.Addr(), MAC: e.Responder})
		}
	}
	return neighbours
}
