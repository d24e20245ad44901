package wiring

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// RouterMAC is the MAC of the node-local router on the provider network.
var RouterMAC = state.MAC{0x40, 0x44, 0, 0, 0, 0x06}

// InnerName stands for the inner bridge's network in the names of the node-local router's ports.
const InnerName intent.Physnet = "openstack"

// LocalOVN is the wiring of exposing_method ovn. The kernel forwards nothing. Instead, the router of
// a second OVN on the node connects one provider bridge, the inner bridge, with an outer bridge for
// each uplink:
//
//	the cloud's OVN -- inner bridge -- node-local router -- outer bridge -- NIC
type LocalOVN struct {
	Announcer
	// Chassis is the chassis name of the second ovn-controller.
	Chassis string
	// NICs are the uplinks, each of which is a port of an outer bridge.
	NICs []state.Device
	// Peers are the router's next hops in the fabric.
	Peers []netip.Addr
	// Pools are prefixes that cover the provider networks. They may have host bits.
	Pools []netip.Prefix
}

// Query implements Wiring.
func (l LocalOVN) Query(_ intent.Intent, local vswitch.Snapshot) state.Query {
	query := l.query()
	mappings, _ := local.MappingsOf(l.Chassis) // Wire reports the entries that were skipped.
	for _, mapping := range mappings {
		query.Devices = append(query.Devices, mapping.Bridge)
	}
	return query
}

// localOVNBuilder builds the State of LocalOVN in one pass.
type localOVNBuilder struct {
	LocalOVN
	*Wired
	// inner is the inner bridge, if hasInner reports that there is one.
	inner vswitch.Bridge
	// innerReady is set if the inner bridge has its patch port to the node-local router, and
	// outerReady if any outer bridge has.
	innerReady, outerReady bool
	// unpatched holds the outer bridges that have no such patch port yet.
	unpatched []state.Device
}

// Wire implements Wiring.
func (l LocalOVN) Wire(in intent.Intent, local vswitch.Snapshot, observed state.Observed) *Wired {
	b := &localOVNBuilder{LocalOVN: l, Wired: &Wired{}}
	b.State.LocalOVN = state.LocalOVN{Chassis: l.Chassis, Pools: l.Pools}
	b.State.Claims = state.Claims{OVS: true, HostAddresses: true}
	l.wireVRF(b.Wired, observed, state.Leak{RedistributeConnected: true})
	if local.Chassis.ID == "" {
		return b.Wired // Open vSwitch has not been read, so no bridge can be reported as missing.
	}

	b.wireBridges(in.Networks, local, observed)
	b.reportMissingParts()
	b.exposePrefixes(in)
	b.addRateLimits(in)
	return b.Wired
}

// mappingsKey returns the key in the local database that holds the second chassis's bridge mappings.
func (l LocalOVN) mappingsKey() string { return "external_ids:ovn-bridge-mappings-" + l.Chassis }

// hasInner reports whether the inner bridge has been found.
func (b *localOVNBuilder) hasInner() bool { return b.State.LocalOVN.Inner != "" }

// reportMissingParts adds a fault for each thing that the router needs and that wireBridges did not find.
func (b *localOVNBuilder) reportMissingParts() {
	const unpatched = "the ovn-controller of chassis %s has not made its patch port yet"
	for _, bridge := range b.unpatched {
		if b.outerReady {
			b.addFault(bridgeObject(bridge), unpatched, b.Chassis)
		} else {
			// While no outer bridge is wired, as on a new node, nothing is announced, and so no
			// traffic is lost.
			b.addMinorFault(bridgeObject(bridge), unpatched, b.Chassis)
		}
	}
	if !b.hasInner() {
		b.addFault(b.mappingsKey(), "it names no bridge that is also in ovn-bridge-mappings")
	}
	if len(b.Pools) == 0 {
		b.addFault("provider_networks_pool_prefixes", "it is empty, so nothing can be routed to the provider networks")
	}
	for _, peer := range b.Peers {
		if !b.hasUplinkTo(peer) {
			b.addFault("peer "+peer.String(), "no outer bridge has an address in its subnet")
		}
	}
}
