// Package wiring turns an Intent into the State of a host: the devices, routes, rules, flows
// and announcements that make the Intent's prefixes reachable. It does no I/O and knows nothing
// of databases, so equal inputs give equal results.
//
// Each mode of the agent has one wiring:
//
//	Underlay      exposing_method underlay: the kernel routes to the provider bridges
//	EVPNNetworks  exposing_method vrf: whole provider networks are in EVPN VRFs
//	LocalOVN      exposing_method ovn: a second OVN on the node does the routing
//	EVPNRouters   ovn_evpn_driver: tenant subnets are in EVPN VRFs
//	AnnounceOnly  ovn_stretched_l2_bgp_driver: no traffic passes through the host
//
// A wiring runs whole in every pass, before a new port can be announced. So the code that runs
// for each address should stay cheap.
package wiring

import (
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/barrier"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// Wiring is one way of making addresses reachable.
type Wiring interface {
	// Query says what Wire must know of the kernel. The dataplane answers with an Observed.
	Query(intent.Intent, vswitch.Snapshot) state.Query
	// Wire returns the State for an Intent, given the local Open vSwitch and the answer to Query.
	Wire(intent.Intent, vswitch.Snapshot, state.Observed) *Wired
}

// Wired is a State, together with what explains it and what had to be left out of it.
type Wired struct {
	State state.State
	// Exposed holds the prefixes that should be announced, including those that are held back.
	Exposed []Exposed
	// Faults are the things on the host that keep something from being wired.
	Faults []state.Fault
	// SharingBridges are the bridges to which rule_scope = auto gives a rule for each prefix, because their table
	// holds a route of someone else's.
	SharingBridges []state.Bridge

	// Wire leaves the remaining fields empty. Its caller fills them in.

	// Peering is what the embedded speaker needs of the host.
	Peering state.Peering
	// Refused holds the prefixes that admission has refused, sorted.
	Refused []intent.Refusal
	// Served holds the provider networks that were admitted, and Unserved the others.
	Served   []intent.Network
	Unserved []intent.Unserved
	// BarrierRules explains the prefixes of the State's barrier.
	BarrierRules []barrier.Rule
	// UnlistedVLANs is set if the State must not be applied, because it would withdraw VLAN networks
	// that the node serves at present, and provider_vlans is not set.
	UnlistedVLANs error
}

// Exposed is a prefix that should be announced.
type Exposed struct {
	Prefix netip.Prefix
	// VNI is set if the prefix is announced in an EVPN.
	VNI    state.VNI
	Kind   intent.Kind
	Origin *intent.Origin
	// Device is where the prefix's traffic is sent, if that traffic passes through this host.
	Device state.Device
	// Responder is the MAC that answers ARP or NDP for a floating IP. Such an address has no
	// permanent neighbour entry, so the kernel resolves it by itself.
	Responder state.MAC
	// Held says why the prefix is held back, that is, why the State has no announcement for it.
	// It is empty for a prefix that is announced.
	Held string
}

// VPNPrefix returns the prefix with its VNI, which together identify it on the node.
func (e *Exposed) VPNPrefix() state.VPNPrefix { return state.VPNPrefix{VNI: e.VNI, Prefix: e.Prefix} }

// addFault reports a problem with an object, which makes the node not ready.
func (w *Wired) addFault(object, format string, args ...any) {
	w.Faults = append(w.Faults, state.Fault{Object: object, Cause: fmt.Sprintf(format, args...)})
}

// addMinorFault reports a problem with an object, which leaves the node ready.
func (w *Wired) addMinorFault(object, format string, args ...any) {
	w.Faults = append(w.Faults, state.Fault{Object: object, Cause: fmt.Sprintf(format, args...), Minor: true})
}

// seenSet remembers what has been appended to a list. It is for the few kinds of object that
// several addresses share, since a State must hold each object only once.
type seenSet[T comparable] map[T]bool

// appendOnce appends an item to a list, unless the set has seen the item before.
func (seen seenSet[T]) appendOnce(list *[]T, item T) {
	if !seen[item] {
		seen[item] = true
		*list = append(*list, item)
	}
}
