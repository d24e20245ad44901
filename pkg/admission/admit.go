// Package admission decides which of an Intent's prefixes may reach the wiring. Rows
// are the tenants' input: a prefix is refused if it would take traffic that belongs
// to someone else, or if the operator has not chosen it. It does no I/O.
package admission

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Result is an Intent without what is refused.
type Result struct {
	Intent intent.Intent
	// Refused leaves out the tenant addresses that only go with their subnet.
	Refused []intent.Refusal
	// Unserved holds the provider networks that were taken out of the Intent.
	Unserved []intent.Unserved
	// Quiet holds the refused gateways that stay in the Intent, because a subnet
	// behind them is admitted. They are to be wired, but not announced.
	Quiet map[state.VPNPrefix]bool
}

// claim is an address or a subnet, as far as the rules go.
type claim struct {
	state.VPNPrefix
	kind   intent.Kind
	origin *intent.Origin
	// network holds the prefix, and way leads to it.
	network intent.NeutronNetwork
	way     *intent.Network
	// routed is set for a subnet behind a router, and for an address in that.
	routed    bool
	announced bool
}

// verdict is zero for a claim that is admitted.
type verdict struct {
	reason intent.Reason
	detail string
}

// judge is one run of Admit.
type judge struct {
	node      Node
	rules     config.Admission
	networks  map[intent.NetworkID]*intent.Network
	providers providerIndex
	refused   []intent.Refusal
	// served holds the subnets of the cloud's served networks, and outranked the
	// networks that overlap one of those.
	served    servedSubnets
	outranked map[intent.NeutronNetwork]verdict
	// unserved holds the mapped networks that are outranked, or that the lists refuse.
	unserved map[intent.NetworkID]verdict
	// unlisted holds the gateways that only the lists refuse.
	unlisted map[state.VPNPrefix]intent.Address
}

// Admit judges an Intent, which it does not modify.
func Admit(in intent.Intent, node Node, rules config.Admission) Result {
	j := &judge{
		node: node, rules: rules, networks: make(map[intent.NetworkID]*intent.Network, len(in.Networks)),
		providers: indexProviders(in.ProviderSubnets, rules), unlisted: map[state.VPNPrefix]intent.Address{},
	}
	for i := range in.Networks {
		j.networks[in.Networks[i].ID] = &in.Networks[i]
	}
	j.judgeNetworks(in.Networks)
	j.reroute(&in)
	rivals := in.Rivals
	in.Rivals = intent.Rivals{}

	in.Subnets = choose(in.Subnets, rivals.Subnets, subnetKey, j.admitsSubnet)
	subnets := subnetsOf(in)
	in.Addresses = choose(in.Addresses, rivals.Addresses, addressKey, func(a *intent.Address) bool { return j.admitsAddress(a, subnets) })
	if len(j.refused) > 0 {
		j.dropOrphans(&in)
	}
	j.applyLimits(&in)

	quiet := map[state.VPNPrefix]bool{}
	for _, s := range in.Subnets {
		if gateway, needed := j.unlisted[gatewayKey(&s)]; needed && !quiet[gatewayKey(&s)] {
			quiet[gatewayKey(&s)], in.Addresses = true, append(slices.Clip(in.Addresses), gateway)
		}
	}
	slices.SortStableFunc(j.refused, func(a, b intent.Refusal) int { return a.Compare(b.VPNPrefix) })
	unserved := j.dropUnserved(&in)
	return Result{Intent: in, Refused: j.refused, Unserved: unserved, Quiet: quiet}
}

func addressKey(a *intent.Address) state.VPNPrefix { return hostKey(a.VPN, a.IP) }
func gatewayKey(s *intent.Subnet) state.VPNPrefix  { return hostKey(s.VPN, s.Gateway.Addr()) }

func hostKey(vpn intent.VPN, ip netip.Addr) state.VPNPrefix {
	return state.VPNPrefix{VNI: vpn.VNI, Prefix: state.HostPrefix(ip)}
}

func subnetKey(s *intent.Subnet) state.VPNPrefix {
	return state.VPNPrefix{VNI: s.VPN.VNI, Prefix: s.Prefix}
}

// subnetNetworks maps each admitted subnet to its network.
type subnetNetworks map[state.VPNPrefix]intent.NeutronNetwork

func subnetsOf(in intent.Intent) subnetNetworks {
	subnets := make(subnetNetworks, len(in.Subnets))
	for i := range in.Subnets {
		subnets[subnetKey(&in.Subnets[i])] = in.Subnets[i].Neutron
	}
	return subnets
}

// carries is true for any address that is not behind a router.
func (subnets subnetNetworks) carries(a *intent.Address) bool {
	if !a.Behind.IsValid() {
		return true
	}
	network, admitted := subnets[state.VPNPrefix{VNI: a.VPN.VNI, Prefix: a.Behind}]
	return admitted && network == a.Neutron
}

// keep returns the items that pass. It copies them only if one does not.
func keep[T any](items []T, passes func(*T) bool) []T {
	for i := range items {
		if passes(&items[i]) {
			continue
		}
		kept := append(make([]T, 0, len(items)-1), items[:i]...)
		for i++; i < len(items); i++ {
			if passes(&items[i]) {
				kept = append(kept, items[i])
			}
		}
		return kept
	}
	return items
}

// choose keeps the winners that are admitted, and gives each place that is then
// free to its first rival that is.
func choose[T any](winners, rivals []T, key func(*T) state.VPNPrefix, admits func(*T) bool) []T {
	chosen := keep(winners, admits)
	if len(rivals) == 0 {
		return chosen
	}
	taken := make(map[state.VPNPrefix]bool, len(chosen))
	for i := range chosen {
		taken[key(&chosen[i])] = true
	}
	chosen = slices.Clip(chosen)
	for i := range rivals {
		if rival := &rivals[i]; !taken[key(rival)] && admits(rival) {
			taken[key(rival)], chosen = true, append(chosen, *rival)
		}
	}
	return chosen
}

// passes records a verdict against a claim.
func (j *judge) passes(c *claim, v verdict) bool {
	if v.reason != "" {
		j.refused = append(j.refused, intent.Refusal{VPNPrefix: c.VPNPrefix, Kind: c.kind, Origin: *c.origin, Reason: v.reason, Detail: v.detail})
	}
	return v.reason == ""
}

var noWay intent.Network

func (j *judge) way(id intent.NetworkID) *intent.Network { return cmp.Or(j.networks[id], &noWay) }

func (j *judge) subnetClaim(s *intent.Subnet) claim {
	return claim{
		VPNPrefix: subnetKey(s), kind: intent.KindTenantSubnet, origin: &s.Origin,
		network: s.Neutron, way: j.way(s.Network), routed: true, announced: s.Announce,
	}
}

func (j *judge) addressClaim(a *intent.Address) claim {
	way := j.way(a.Network)
	return claim{
		VPNPrefix: addressKey(a), kind: a.Kind, origin: &a.Origin,
		network: cmp.Or(a.Neutron, way.Neutron), way: way, routed: a.Behind.IsValid(), announced: !a.Unannounced,
	}
}

func (j *judge) admitsSubnet(s *intent.Subnet) bool {
	c := new(j.subnetClaim(s))
	return j.passes(c, j.safety(c)) && j.passes(c, j.denial(c)) && j.passes(c, j.allowance(c))
}

func (j *judge) admitsAddress(a *intent.Address, subnets subnetNetworks) bool {
	c := new(j.addressClaim(a))
	if c.routed { // Its subnet has passed the other rules for it.
		return subnets.carries(a) && j.passes(c, j.ownAddressInVNI(c)) && j.passes(c, j.denial(c)) && j.passes(c, j.allowedProject(c))
	}
	if !j.passes(c, j.safety(c)) {
		return false
	}
	byLists := cmp.Or(j.denial(c), j.allowance(c))
	if byLists.reason == "" {
		delete(j.unlisted, c.VPNPrefix)
		return true
	}
	if c.announced {
		j.passes(c, byLists)
	}
	if a.Kind == intent.KindGateway {
		j.unlisted[c.VPNPrefix] = *a
	}
	return false
}

// dropOrphans refuses the subnets behind a gateway that is not wired, and drops
// the addresses in them.
func (j *judge) dropOrphans(in *intent.Intent) {
	gateways := map[state.VPNPrefix]verdict{}
	for _, r := range j.refused {
		if _, wired := j.unlisted[r.VPNPrefix]; r.Kind == intent.KindGateway && !wired {
			gateways[r.VPNPrefix] = verdict{r.Reason, fmt.Sprintf("its router's gateway %s is refused: %s", r.Prefix.Addr(), r.Detail)}
		}
	}
	if len(gateways) == 0 {
		return
	}
	in.Subnets = keep(in.Subnets, func(s *intent.Subnet) bool { return j.passes(new(j.subnetClaim(s)), gateways[gatewayKey(s)]) })
	in.Addresses = keep(in.Addresses, subnetsOf(*in).carries)
}
