// Package admission decides which prefixes and provider networks of an Intent may reach
// the wiring. It does no I/O.
//
// Any tenant can cause rows in OVN, so an Intent is untrusted input. A prefix is refused
// if it would take traffic that belongs to someone else, or if the operator has not
// chosen it. docs/security.md describes the rules.
package admission

import (
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Result is what admission lets through, and what it refuses.
type Result struct {
	// Intent is the input without the refused prefixes and the unserved networks.
	Intent intent.Intent
	// Refused holds the refused prefixes, sorted. A tenant address that is dropped only
	// because its subnet was refused has no entry of its own.
	Refused []intent.Refusal
	// Unserved holds the provider networks that were taken out of the Intent.
	Unserved []intent.Unserved
	// UnannouncedGateways holds the router gateways that the operator's lists refuse, but that stay in
	// the Intent because a subnet behind them is admitted. They are to be wired, but not
	// announced.
	UnannouncedGateways map[state.VPNPrefix]bool
}

// refusal says why a check refuses a prefix or a network. The zero value means that the
// check has passed, so cmp.Or picks the first refusal of several checks.
type refusal struct {
	reason intent.Reason
	detail string
}

// applies reports whether the check has refused.
func (r refusal) applies() bool { return r.reason != "" }

// admitter holds the inputs and the findings of one call of Admit.
type admitter struct {
	node  Node
	rules config.Admission
	// networks holds the provider networks that are mapped to a bridge on this node.
	networks map[intent.NetworkID]*intent.Network
	// providers holds the subnets of all the cloud's provider networks, mapped here or not.
	providers providerIndex

	// servedSubnets holds the subnets of the cloud's provider networks that are served.
	servedSubnets disjointSubnets
	// overlapLosers holds the networks that overlap a served network, and so are not served.
	overlapLosers map[intent.NeutronNetwork]refusal
	// unserved holds the mapped networks that lost an overlap, or that the lists refuse.
	unserved map[intent.NetworkID]refusal
	// unlistedGateways holds the router gateways that are safe, but that the operator's
	// lists refuse.
	unlistedGateways map[state.VPNPrefix]intent.Address
	refused          []intent.Refusal
}

// Admit applies the safety rules, the operator's lists and the limits to an Intent. It does
// not modify the Intent, but the result may share its slices.
func Admit(in intent.Intent, node Node, rules config.Admission) Result {
	ad := &admitter{
		node:             node,
		rules:            rules,
		networks:         make(map[intent.NetworkID]*intent.Network, len(in.Networks)),
		providers:        indexProviders(in.ProviderSubnets, rules),
		unlistedGateways: map[state.VPNPrefix]intent.Address{},
	}
	for i := range in.Networks {
		ad.networks[in.Networks[i].ID] = &in.Networks[i]
	}

	ad.resolveOverlaps()
	ad.findUnservedNetworks(in.Networks)
	ad.preferServedGateways(&in)

	ad.admitPrefixes(&in)
	ad.applyLimits(&in)

	unannounced := ad.restoreNeededGateways(&in)
	unserved := ad.dropUnservedNetworks(&in)
	slices.SortStableFunc(ad.refused, func(a, b intent.Refusal) int { return a.Compare(b.VPNPrefix) })

	return Result{Intent: in, Refused: ad.refused, Unserved: unserved, UnannouncedGateways: unannounced}
}

// admitPrefixes takes the refused subnets and addresses out of an Intent. Subnets go first,
// because an address behind a router is admitted only with its subnet.
func (ad *admitter) admitPrefixes(in *intent.Intent) {
	duplicates := in.Duplicates
	in.Duplicates = intent.Duplicates{}

	in.Subnets = filterWithFallbacks(in.Subnets, duplicates.Subnets, subnetKey, ad.admitSubnet)

	subnets := indexSubnets(in.Subnets)
	admitAddress := func(address *intent.Address) bool { return ad.admitAddress(address, subnets) }
	in.Addresses = filterWithFallbacks(in.Addresses, duplicates.Addresses, addressKey, admitAddress)

	if len(ad.refused) > 0 {
		ad.dropBehindRefusedGateways(in)
	}
}

// admitSubnet reports whether a tenant subnet is admitted, and records the refusal if not.
func (ad *admitter) admitSubnet(subnet *intent.Subnet) bool {
	c := ad.subnetCandidate(subnet)
	return ad.admitUnless(&c, ad.checkSafety(&c)) &&
		ad.admitUnless(&c, ad.checkDenyLists(&c)) &&
		ad.admitUnless(&c, ad.checkAllowLists(&c))
}

// admitAddress reports whether an address is admitted, and records the refusal if not.
func (ad *admitter) admitAddress(address *intent.Address, subnets admittedSubnets) bool {
	c := ad.addressCandidate(address)
	if c.behindRouter {
		// The address's subnet has already passed the checks that are left out here.
		return subnets.allow(address) &&
			ad.admitUnless(&c, ad.checkNodeAddressInVNI(&c)) &&
			ad.admitUnless(&c, ad.checkDenyLists(&c)) &&
			ad.admitUnless(&c, ad.checkAllowedProject(&c))
	}
	if !ad.admitUnless(&c, ad.checkSafety(&c)) {
		return false
	}

	byLists := ad.checkLists(&c)
	if !byLists.applies() {
		// This address may replace another network's gateway that has the same IP.
		delete(ad.unlistedGateways, c.VPNPrefix)
		return true
	}
	if c.toAnnounce {
		ad.record(&c, byLists)
	}
	if address.Kind == intent.KindGateway {
		ad.unlistedGateways[c.VPNPrefix] = *address
	}
	return false
}

// admitUnless reports whether a candidate has passed a check, and records the refusal if not.
func (ad *admitter) admitUnless(c *candidate, r refusal) bool {
	if r.applies() {
		ad.record(c, r)
		return false
	}
	return true
}

// record adds a refused candidate to the result.
func (ad *admitter) record(c *candidate, r refusal) {
	ad.refused = append(ad.refused, intent.Refusal{
		VPNPrefix: c.VPNPrefix,
		Kind:      c.kind,
		Origin:    *c.origin,
		Reason:    r.reason,
		Detail:    r.detail,
	})
}

// dropBehindRefusedGateways refuses the subnets whose router gateway will not be wired, and
// drops the addresses in those subnets.
func (ad *admitter) dropBehindRefusedGateways(in *intent.Intent) {
	byGateway := map[state.VPNPrefix]refusal{}
	for _, refused := range ad.refused {
		// A gateway that only the lists refuse is still wired if a subnet needs it.
		_, onlyUnlisted := ad.unlistedGateways[refused.VPNPrefix]
		if refused.Kind == intent.KindGateway && !onlyUnlisted {
			detail := fmt.Sprintf("its router's gateway %s is refused: %s", refused.Prefix.Addr(), refused.Detail)
			byGateway[refused.VPNPrefix] = refusal{refused.Reason, detail}
		}
	}
	if len(byGateway) == 0 {
		return
	}

	in.Subnets = filter(in.Subnets, func(subnet *intent.Subnet) bool {
		c := ad.subnetCandidate(subnet)
		return ad.admitUnless(&c, byGateway[gatewayKey(subnet)])
	})
	subnets := indexSubnets(in.Subnets)
	in.Addresses = filter(in.Addresses, subnets.allow)
}

// restoreNeededGateways puts a gateway that only the lists refuse back into the Intent, if it
// is the next hop of an admitted subnet. It returns those gateways, which must not be announced.
func (ad *admitter) restoreNeededGateways(in *intent.Intent) map[state.VPNPrefix]bool {
	restored := map[state.VPNPrefix]bool{}
	for i := range in.Subnets {
		key := gatewayKey(&in.Subnets[i])
		gateway, unlisted := ad.unlistedGateways[key]
		if unlisted && !restored[key] {
			restored[key] = true
			// Clip keeps append from writing into the array of the caller's Intent.
			in.Addresses = append(slices.Clip(in.Addresses), gateway)
		}
	}
	return restored
}
