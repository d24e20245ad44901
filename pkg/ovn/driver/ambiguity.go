package driver

import (
	"fmt"
	"net/netip"
	"sync"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file keeps a project from passing off an address as that of a provider network. A switch key
// identifies a logical switch in either database. The operator's switches are those of the provider
// networks; see intent.OperatorNetworks.

// Ambiguity says how uncertain it is which external network an address of a router belongs to. It matters
// where no row names that network: for a port forwarding, and in the Southbound database also for a
// floating IP and a load balancer.
//
// A router may have several gateways, and any project can make a network of its own external, with any
// subnet. An address from such a network must not be mistaken for an address of the provider network at
// the router's other gateway. The project could otherwise have any address announced.
type Ambiguity uint8

// The levels of Ambiguity, in rising order. Each gateway has a level, and a router has the highest level
// among its gateways.
const (
	// Unambiguous is the level of a gateway on a provider network of this chassis.
	Unambiguous Ambiguity = iota
	// AmbiguousOffLink is the level of a gateway on a network of the operator's that is not mapped here.
	// An address is then exposed only if it lies in a subnet of the gateway that is to expose it.
	AmbiguousOffLink
	// AlwaysAmbiguous is the level of a gateway on any other network. No address is then exposed.
	AlwaysAmbiguous
)

// AmbiguityOf returns the level of a gateway on a switch. providers holds the provider networks of this
// chassis by switch key, and operatorSwitches returns the keys of the operator's switches in the whole cloud.
func AmbiguityOf(
	switchKey string, providers map[string]intent.NetworkID, operatorSwitches func() map[string]bool,
) Ambiguity {
	switch {
	case providers[switchKey] != "":
		return Unambiguous
	case operatorSwitches()[switchKey]:
		return AmbiguousOffLink
	}
	return AlwaysAmbiguous
}

// LazySwitchKeys returns a function that gives the set of the switch keys of some segments. The segments
// are listed at its first call, which most passes never make.
func LazySwitchKeys(listSegments func() []Segment) func() map[string]bool {
	return sync.OnceValue(func() map[string]bool {
		keys := map[string]bool{}
		for _, segment := range listSegments() {
			keys[segment.SwitchKey] = true
		}
		return keys
	})
}

// Fault returns the text of a fault if an address is too ambiguous to be exposed on a network with the
// given subnets. Otherwise it returns "".
func (a Ambiguity) Fault(ip netip.Addr, subnets []netip.Prefix) string {
	var why string
	switch {
	case a == AlwaysAmbiguous:
		why = "its router also has a gateway on a network that is not known to be the operator's"
	case a == AmbiguousOffLink && !InSubnets(subnets, ip):
		why = "it may be that of the router's gateway on a network that is not mapped here"
	default:
		return ""
	}
	return fmt.Sprintf("%s is not exposed: no row names its network, and %s", ip, why)
}
