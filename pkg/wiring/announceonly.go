package wiring

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// AnnounceOnly advertises tenant subnets with their router as the next hop, for
// peers that sit on the provider network. No traffic passes through the host.
type AnnounceOnly struct {
	Announcer
	// Connected also has FRR redistribute the addresses in the VRF.
	Connected bool
}

// Query implements Wiring.
func (o AnnounceOnly) Query(intent.Intent, vswitch.Snapshot) state.Query { return o.query() }

// Wire implements Wiring.
func (o AnnounceOnly) Wire(in intent.Intent, _ vswitch.Snapshot, seen state.Observed) *Wired {
	w := &Wired{}
	o.wire(w, seen, state.Leak{Kernel: true, Connected: o.Connected})
	done := map[netip.Prefix]bool{}
	// The kernel accepts a next hop only inside a route on the link. FRR then
	// advertises that route too, which the embedded speaker has no need for.
	for _, s := range in.Subnets {
		if link := s.Gateway.Masked(); !o.Embedded && !done[link] {
			done[link] = true
			o.announce(w, Exposed{Prefix: link, Kind: intent.KindGateway, Origin: new(s.Origin)}, state.Announcement{By: state.ByRoute})
		}
	}
	for _, s := range in.Subnets {
		if done[s.Prefix] {
			w.warn("subnet "+s.Prefix.String(), "a provider network has the same prefix, and is announced instead")
			continue
		}
		o.announce(w, Exposed{Prefix: s.Prefix, Kind: intent.KindTenantSubnet, Origin: new(s.Origin)},
			state.Announcement{By: state.ByRoute, NextHop: s.Gateway.Addr()})
	}
	return w
}
