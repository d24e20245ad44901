package driver

import (
	"net/netip"
	"sync"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// Doubt says how far the addresses of a router can be trusted whose rows name no network,
// as those of port forwardings do.
//
// A router may have several gateways, and any project can make a network of its own
// external, with any subnet. An address from there must not be taken for one of the
// provider network at the router's other gateway.
type Doubt uint8

// The degrees of doubt. A router has the highest of its gateways.
const (
	// NoDoubt is for a gateway on a provider network of this chassis.
	NoDoubt Doubt = iota
	// DoubtOffLink is for one on another network of the operator's.
	DoubtOffLink
	// DoubtAll is for one on any other network.
	DoubtAll
)

// DoubtOf judges a gateway by its network, given as in a Segment's Key.
func DoubtOf(network string, providers map[string]intent.NetworkID, operators func() map[string]bool) Doubt {
	switch {
	case providers[network] != "":
		return NoDoubt
	case operators()[network]:
		return DoubtOffLink
	}
	return DoubtAll
}

// KeysOf returns a function that lists the segments when it is first called, and gives
// the set of their keys.
func KeysOf(segments func() []Segment) func() map[string]bool {
	return sync.OnceValue(func() map[string]bool {
		keys := map[string]bool{}
		for _, s := range segments() {
			keys[s.Key] = true
		}
		return keys
	})
}

// Refusal says why an address is not exposed at a gateway with some addresses, or "".
func (d Doubt) Refusal(ip netip.Addr, gateway []netip.Prefix) string {
	switch {
	case d == DoubtAll:
		return "no row names its network, and its router also has a gateway on a network that is not known to be the operator's"
	case d == DoubtOffLink && !Covers(gateway, ip):
		return "no row names its network, and it may be that of the router's gateway on a network that is not mapped here"
	}
	return ""
}
