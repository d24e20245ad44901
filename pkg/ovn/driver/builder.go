package driver

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Builder collects what Tables.Decide finds, and assembles the Intent from it.
//
// Several rows may ask for the same address or subnet. Among rows of equal rank the first one wins,
// so the order of the calls must depend only on the content of the database.
type Builder struct {
	buffers

	providerNetworks []intent.Network
	privateNetworks  []intent.Network
	// vpns holds the VPN of each provider network that is in an EVPN as a whole.
	vpns map[intent.NetworkID]intent.VPN
	// subnetsInUse holds, for each network, the subnets in which this chassis has an address.
	subnetsInUse map[intent.NetworkID][]netip.Prefix

	// subnets holds the exposed tenant subnets. subnetsBySwitch holds them again by switch key,
	// together with those that were not exposed because they are duplicates.
	subnets         map[state.VPNPrefix]tenantSubnet
	subnetsBySwitch map[string][]tenantSubnet
	// duplicates holds the tenant subnets whose prefix another network has taken, and the
	// addresses in them.
	duplicates intent.Duplicates

	providerSubnets []intent.ProviderSubnet
	limits          []intent.RateLimit
	routers         []intent.Router
	faults          []intent.Fault
	wantedFlows     []string
	unmapped        []intent.UnmappedPort

	unknownChassis bool

	// explaining is set if the Builder serves Driver.Explain. Only then is skipped filled.
	explaining bool
	skipped    []skippedPrefix
}

// buffers holds the large parts of a Builder that do not end up in its Intent. The next Builder
// uses their memory again.
type buffers struct {
	// candidates holds every address that a row asks for, duplicates included.
	candidates []intent.Address
	// limitPositions holds the position of each rate limit in Builder.limits.
	limitPositions map[limitKey]int
}

func (b *buffers) reset() {
	clear(b.candidates) // Otherwise the unused part would keep deleted rows in memory.
	b.candidates = b.candidates[:0]
	clear(b.limitPositions)
}

func newBuilder() *Builder {
	return &Builder{
		vpns:            map[intent.NetworkID]intent.VPN{},
		subnetsInUse:    map[intent.NetworkID][]netip.Prefix{},
		subnets:         map[state.VPNPrefix]tenantSubnet{},
		subnetsBySwitch: map[string][]tenantSubnet{},
	}
}

// CheckRow reports whether a row can be used. If not, it adds the row's fault to the Intent.
func (b *Builder) CheckRow(r *Row) bool {
	if r.Fault != "" {
		b.AddFault(r.Origin(r.Fault))
		return false
	}
	return true
}

// AddFault reports a row that concerns this chassis and cannot be used.
func (b *Builder) AddFault(origin intent.Origin) {
	b.faults = append(b.faults, intent.Fault{Origin: origin})
}

// SetUnknownChassis notes that ovn-controller has not registered this chassis, so that nothing is bound to it.
func (b *Builder) SetUnknownChassis() { b.unknownChassis = true }

// AddRouter notes that a gateway of a router is active on this chassis, whether or not it is exposed.
func (b *Builder) AddRouter(r intent.Router) { b.routers = append(b.routers, r) }

// AddUnmapped notes ports of this chassis whose provider network it does not map.
func (b *Builder) AddUnmapped(ports []intent.UnmappedPort) { b.unmapped = append(b.unmapped, ports...) }

// WantFlows asks for the logical flows of the router with a name.
func (b *Builder) WantFlows(router string) { b.wantedFlows = append(b.wantedFlows, router) }

// Expose asks for an address to be exposed. Unless the address names a VPN, it gets the VPN of its
// provider network.
func (b *Builder) Expose(a intent.Address) {
	a.VPN = cmp.Or(a.VPN, b.vpns[a.Network])
	b.candidates = append(b.candidates, a)
}

// kindPrecedence decides between rows that ask for the same IP. An earlier kind wins.
var kindPrecedence = []intent.Kind{
	intent.KindGateway,
	intent.KindPort,
	intent.KindVirtualPort,
	intent.KindFloatingIP,
	intent.KindLoadBalancer,
	intent.KindPortForwarding,
	intent.KindTenantPort,
}

// rank orders the candidates for one IP. The lowest rank wins.
func rank(a *intent.Address) int {
	switch {
	case a.Move == intent.Arriving: // This chassis does not serve the address yet.
		return len(kindPrecedence) + 1
	case a.TenantSubnet.IsValid(): // A tenant address loses to any address on a provider network.
		return len(kindPrecedence)
	}
	return slices.Index(kindPrecedence, a.Kind)
}

// candidateKey stands for a candidate while the candidates are sorted. An Address is large, so
// sorting the candidates themselves would be slower.
type candidateKey struct {
	ip netip.Addr
	// position is the candidate's index in Builder.candidates.
	position int
}

// candidateOrder returns a key for each candidate, sorted by IP, VNI and rank.
func (b *Builder) candidateOrder() []candidateKey {
	order := make([]candidateKey, len(b.candidates))
	for i := range order {
		order[i] = candidateKey{ip: b.candidates[i].IP, position: i}
	}
	slices.SortFunc(order, func(i, j candidateKey) int {
		if byIP := i.ip.Compare(j.ip); byIP != 0 {
			return byIP
		}
		x := &b.candidates[i.position]
		y := &b.candidates[j.position]
		return cmp.Or(
			cmp.Compare(x.VPN.VNI, y.VPN.VNI),
			cmp.Compare(rank(x), rank(y)),
			cmp.Compare(i.position, j.position))
	})
	return order
}

// finishAddresses returns the winning candidate for each IP in each VPN, sorted. It also returns the
// losers that are on another network than their winner, since admission may yet refuse the winner.
func (b *Builder) finishAddresses() (winners, losers []intent.Address) {
	winners = slices.Grow(winners, len(b.candidates))
	var winner *intent.Address
	for _, key := range b.candidateOrder() {
		candidate := &b.candidates[key.position]
		isDuplicate := winner != nil && candidate.IP == winner.IP && candidate.VPN.VNI == winner.VPN.VNI
		switch {
		case !isDuplicate:
			winner = candidate
			winners = append(winners, *candidate)
		case candidate.Network != winner.Network || candidate.Neutron != winner.Neutron:
			losers = append(losers, *candidate)
		}
	}
	return winners, losers
}

// finishSubnets returns the exposed tenant subnets, sorted.
func (b *Builder) finishSubnets() (subnets []intent.Subnet) {
	for _, s := range b.subnets {
		subnets = append(subnets, s.Subnet)
	}
	slices.SortFunc(subnets, compareSubnets)
	return subnets
}

// finish assembles the Intent. Nothing may be added to the Builder afterwards.
func (b *Builder) finish() intent.Intent {
	addresses, losers := b.finishAddresses()
	duplicates := intent.Duplicates{
		Addresses: append(losers, b.duplicates.Addresses...),
		Subnets:   b.duplicates.Subnets,
	}

	slices.SortStableFunc(b.limits, func(x, y intent.RateLimit) int { return strings.Compare(x.Port, y.Port) })
	slices.SortFunc(b.routers, func(x, y intent.Router) int { return strings.Compare(x.GatewayPort, y.GatewayPort) })
	slices.SortFunc(b.faults, func(x, y intent.Fault) int { return compareOrigins(x.Origin, y.Origin) })

	return intent.Intent{
		Networks:        b.finishNetworks(b.providerNetworks),
		PrivateNetworks: b.finishNetworks(b.privateNetworks),
		RateLimits:      b.limits,
		Addresses:       addresses,
		Subnets:         b.finishSubnets(),
		Duplicates:      duplicates,
		ProviderSubnets: b.finishProviderSubnets(),
		Routers:         b.routers,
		WantedFlows:     SortedSet(b.wantedFlows),
		Unmapped:        b.unmapped,
		UnknownChassis:  b.unknownChassis,
		Faults:          slices.Compact(b.faults), // A faulty row may have been reached on several paths.
	}
}

func compareAddresses(a, b intent.Address) int {
	return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.VPN.VNI, b.VPN.VNI))
}

func compareSubnets(a, b intent.Subnet) int {
	return cmp.Or(a.Prefix.Compare(b.Prefix), cmp.Compare(a.VPN.VNI, b.VPN.VNI))
}

func compareOrigins(a, b intent.Origin) int {
	return cmp.Or(strings.Compare(a.Table, b.Table), strings.Compare(a.Row, b.Row), strings.Compare(a.Why, b.Why))
}
