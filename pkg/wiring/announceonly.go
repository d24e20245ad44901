package wiring

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// AnnounceOnly is the wiring of the stretched L2 driver. It announces each tenant subnet with
// its router's gateway as the next hop, for BGP peers that are on the provider network
// themselves. No traffic passes through the host.
type AnnounceOnly struct {
	Announcer
	// RedistributeConnected has FRR redistribute the addresses in the VRF as well as its routes.
	RedistributeConnected bool
}

// Query implements Wiring.
func (a AnnounceOnly) Query(intent.Intent, vswitch.Snapshot) state.Query { return a.query() }

// Wire implements Wiring.
func (a AnnounceOnly) Wire(in intent.Intent, _ vswitch.Snapshot, observed state.Observed) *Wired {
	w := &Wired{}
	a.wireVRF(w, observed, state.Leak{RedistributeKernel: true, RedistributeConnected: a.RedistributeConnected})

	// The kernel accepts a next hop only within a route on the link, so each gateway's provider
	// subnet gets such a route. FRR then announces that route too. The embedded speaker does not
	// go through the kernel, and needs none.
	providerSubnets := map[netip.Prefix]bool{}
	for _, subnet := range in.Subnets {
		prefix := subnet.Gateway.Masked()
		if a.Embedded || providerSubnets[prefix] {
			continue
		}
		providerSubnets[prefix] = true
		exposed := Exposed{Prefix: prefix, Kind: intent.KindGateway, Origin: new(subnet.Origin)}
		a.announce(w, exposed, state.Announcement{By: state.ByRoute})
	}

	for _, subnet := range in.Subnets {
		if providerSubnets[subnet.Prefix] {
			object := "subnet " + subnet.Prefix.String()
			w.addMinorFault(object, "a provider network has the same prefix, and is announced instead")
			continue
		}
		exposed := Exposed{Prefix: subnet.Prefix, Kind: intent.KindTenantSubnet, Origin: new(subnet.Origin)}
		a.announce(w, exposed, state.Announcement{By: state.ByRoute, NextHop: subnet.Gateway.Addr()})
	}
	return w
}
