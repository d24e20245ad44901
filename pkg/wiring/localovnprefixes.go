package wiring

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file exposes an Intent's prefixes through LocalOVN.

const tenantsUnsupported = "exposing_method ovn does not carry tenant networks"

// exposePrefixes announces the addresses that this wiring can carry, and reports the other prefixes.
func (b *localOVNBuilder) exposePrefixes(in intent.Intent) {
	networks := map[intent.NetworkID]intent.Network{}
	for _, network := range in.Networks {
		networks[network.ID] = network
	}

	var unsupported unsupportedPrefixes
	for i := range in.Addresses {
		address := &in.Addresses[i]
		network := networks[address.Network]
		mac := cmp.Or(address.MAC, address.Responder)
		if reason := b.whyUnsupported(address, mac, network); reason != "" {
			unsupported.add(reason, state.HostPrefix(address.IP))
			continue
		}
		b.exposeAddress(address, mac, network)
	}
	for _, subnet := range in.Subnets {
		if subnet.Announce {
			unsupported.add(tenantsUnsupported, subnet.Prefix)
		}
	}

	// These faults are minor, because a dual-stack VM must not take the node out of service.
	for _, group := range unsupported {
		object := group.first.String()
		if group.more > 0 {
			object += fmt.Sprintf(" and %d more", group.more)
		}
		b.addMinorFault(object, "not announced: %s", group.reason)
	}
}

// exposeAddress tells the node-local router the MAC of an address, and announces the address.
func (b *localOVNBuilder) exposeAddress(address *intent.Address, mac state.MAC, network intent.Network) {
	if b.hasInner() {
		binding := state.MACBinding{IP: address.IP, MAC: mac}
		b.State.LocalOVN.Bindings = append(b.State.LocalOVN.Bindings, binding)
	}
	exposed := Exposed{
		Prefix: state.HostPrefix(address.IP),
		Kind:   address.Kind,
		Origin: new(address.Origin),
		Device: network.Bridge,
		Held:   b.whyNotReady(network),
	}
	b.announce(b.Wired, exposed, state.Announcement{By: state.ByAddress, Path: state.Path{Bridge: network.Bridge}})
}

// whyUnsupported says why this wiring cannot carry an address at all. It returns "" if it can.
func (b *localOVNBuilder) whyUnsupported(address *intent.Address, mac state.MAC, network intent.Network) string {
	coversAddress := func(pool netip.Prefix) bool { return pool.Contains(address.IP) }
	switch {
	case address.TenantSubnet.IsValid():
		return tenantsUnsupported
	case address.IP.Is6():
		return "exposing_method ovn carries only IPv4"
	case !isFlat(network):
		return "exposing_method ovn carries only flat provider networks"
	case b.hasInner() && string(network.Bridge) != b.inner.Name:
		return fmt.Sprintf("bridge %s is not the inner bridge, %s", network.Bridge, b.inner.Name)
	case !slices.ContainsFunc(b.Pools, coversAddress):
		return "it is outside provider_networks_pool_prefixes"
	case mac.IsZero():
		return "OVN does not say which MAC it has"
	}
	return ""
}

// whyNotReady says why the addresses of a network must not be announced yet. It returns "" if they may be.
func (b *localOVNBuilder) whyNotReady(network intent.Network) string {
	switch {
	case !b.hasInner():
		return "there is no inner bridge"
	case !b.innerReady:
		const unpatched = "the ovn-controller of chassis %s has not made its patch port on %s yet"
		return fmt.Sprintf(unpatched, b.Chassis, b.inner.Name)
	case !b.outerReady:
		return "no outer bridge is wired"
	case !hasPatchPort(b.inner, network):
		return noPatchPortYet(network.ID, state.Device(b.inner.Name))
	}
	return ""
}

// unsupportedPrefixes groups the prefixes that are left out by their reason, so that each reason
// gives one fault. The groups are in the order in which their reasons first came up.
type unsupportedPrefixes []unsupportedGroup

type unsupportedGroup struct {
	reason string
	first  netip.Prefix
	// more counts the prefixes after the first.
	more int
}

func (groups *unsupportedPrefixes) add(reason string, prefix netip.Prefix) {
	i := slices.IndexFunc(*groups, func(group unsupportedGroup) bool { return group.reason == reason })
	if i < 0 {
		*groups = append(*groups, unsupportedGroup{reason: reason, first: prefix})
		return
	}
	(*groups)[i].more++
}
