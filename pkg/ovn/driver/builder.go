package driver

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// precedence decides between rows that ask for the same IP.
var precedence = []intent.Kind{
	intent.KindGateway, intent.KindPort, intent.KindVirtualPort, intent.KindFloatingIP,
	intent.KindLoadBalancer, intent.KindPortForwarding, intent.KindTenantPort,
}

// Builder collects a View's decisions. Among equal claims the first one wins,
// so they must come in an order that depends only on the database.
type Builder struct {
	networks  []intent.Network
	private   []intent.Network
	limits    []intent.RateLimit
	claims    []intent.Address
	subnets   map[state.VPNPrefix]placedSubnet
	segments  map[string][]placedSubnet
	rivals    intent.Rivals
	providers []intent.ProviderSubnet
	routers   []intent.Router
	faults    []intent.Fault
	// misses are kept only while explaining.
	misses     []miss
	explaining bool
	// vpns holds the networks that are in a VPN as a whole.
	vpns map[intent.NetworkID]intent.VPN
	// inUse holds the subnets of each network in which this chassis has an address.
	inUse map[intent.NetworkID][]netip.Prefix
}

// miss is an address or subnet that is not exposed; its origin says why not.
type miss struct {
	prefix netip.Prefix
	origin intent.Origin
}

type placedSubnet struct {
	intent.Subnet
	segment string
	// rival is set if another network has the prefix.
	rival bool
}

func newBuilder() *Builder {
	return &Builder{
		subnets:  map[state.VPNPrefix]placedSubnet{},
		segments: map[string][]placedSubnet{},
		vpns:     map[intent.NetworkID]intent.VPN{},
		inUse:    map[intent.NetworkID][]netip.Prefix{},
	}
}

// Usable reports the fault of a row that has one.
func (b *Builder) Usable(r *Row) bool {
	if r.Fault != "" {
		b.Fault(r.Origin(r.Fault))
	}
	return r.Fault == ""
}

// Fault reports a row that cannot be used.
func (b *Builder) Fault(o intent.Origin) { b.faults = append(b.faults, intent.Fault{Origin: o}) }

// Miss records why something is rightly not exposed.
func (b *Builder) Miss(p netip.Prefix, o intent.Origin) {
	if b.explaining {
		b.misses = append(b.misses, miss{p, o})
	}
}

// MissAll is Miss for the address of each CIDR.
func (b *Builder) MissAll(cidrs []netip.Prefix, o intent.Origin) {
	for _, cidr := range cidrs {
		b.Miss(Host(cidr.Addr()), o)
	}
}

// Host notes a gateway that is active on this chassis.
func (b *Builder) Host(r intent.Router) { b.routers = append(b.routers, r) }

// Expose claims an address.
func (b *Builder) Expose(a intent.Address) {
	a.VPN = cmp.Or(a.VPN, b.vpns[a.Network])
	b.claims = append(b.claims, a)
}

// Proxies returns the neighbour proxies that go with an IPv6 address of a port:
// the network address of each of the port's IPv6 subnets.
func Proxies(ip netip.Addr, cidrs []netip.Prefix) []netip.Addr {
	var proxies []netip.Addr
	for _, cidr := range cidrs {
		if ip.Is6() && cidr.Addr().Is6() {
			proxies = append(proxies, cidr.Masked().Addr())
		}
	}
	slices.SortFunc(proxies, netip.Addr.Compare)
	return slices.Compact(proxies)
}

// Subnet claims a prefix for a tenant network. The same prefix on another
// network of its VPN is a fault, since only one of the two can be reached.
func (b *Builder) Subnet(segment string, s intent.Subnet) {
	s.VPN = cmp.Or(s.VPN, b.vpns[s.Network])
	key := state.VPNPrefix{VNI: s.VPN.VNI, Prefix: s.Prefix}
	switch first, taken := b.subnets[key]; {
	case !taken:
		b.subnets[key] = placedSubnet{Subnet: s, segment: segment}
		b.segments[segment] = append(b.segments[segment], b.subnets[key])
	case first.segment != segment:
		b.segments[segment] = append(b.segments[segment], placedSubnet{Subnet: s, segment: segment, rival: true})
		b.rivals.Subnets = append(b.rivals.Subnets, s)
		s.Origin.Why = fmt.Sprintf("%s is already exposed for another network, through %s", s.Prefix, first.Origin.Row)
		b.Fault(s.Origin)
	}
}

// winners returns the claim that counts for each IP, in order, and the others.
func (b *Builder) winners() (winners, rivals []intent.Address) {
	rank := func(a *intent.Address) int {
		switch {
		case a.Move == intent.Arriving:
			return len(precedence) + 1
		case a.Behind.IsValid():
			return len(precedence)
		}
		return slices.Index(precedence, a.Kind)
	}
	// Claims are large, so their positions are sorted in their place.
	order := make([]int, len(b.claims))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		x, y := &b.claims[i], &b.claims[j]
		if c := x.IP.Compare(y.IP); c != 0 {
			return c
		}
		return cmp.Or(cmp.Compare(x.VPN.VNI, y.VPN.VNI), cmp.Compare(rank(x), rank(y)), cmp.Compare(i, j))
	})
	winners = slices.Grow(winners, len(order))
	var last *intent.Address
	for _, i := range order {
		if claim := &b.claims[i]; last == nil || last.IP != claim.IP || last.VPN.VNI != claim.VPN.VNI {
			last, winners = claim, append(winners, *claim)
		} else if claim.Network != last.Network || claim.Neutron != last.Neutron {
			rivals = append(rivals, *claim)
		}
	}
	return winners, rivals
}

func (b *Builder) intent() intent.Intent {
	in := intent.Intent{
		Networks: b.finished(b.networks), PrivateNetworks: b.finished(b.private), RateLimits: b.limits,
		ProviderSubnets: b.providerSubnets(), Routers: b.routers, Faults: b.faults,
	}
	in.Addresses, in.Rivals.Addresses = b.winners()
	in.Rivals.Addresses, in.Rivals.Subnets = append(in.Rivals.Addresses, b.rivals.Addresses...), b.rivals.Subnets
	for _, s := range b.subnets {
		in.Subnets = append(in.Subnets, s.Subnet)
	}
	slices.SortStableFunc(in.RateLimits, func(a, b intent.RateLimit) int { return strings.Compare(a.Port, b.Port) })
	slices.SortFunc(in.Subnets, func(a, b intent.Subnet) int {
		return cmp.Or(a.Prefix.Compare(b.Prefix), cmp.Compare(a.VPN.VNI, b.VPN.VNI))
	})
	slices.SortFunc(in.Routers, func(a, b intent.Router) int { return strings.Compare(a.Row, b.Row) })
	slices.SortFunc(in.Faults, func(a, b intent.Fault) int { return compareOrigins(a.Origin, b.Origin) })
	in.Faults = slices.Compact(in.Faults)
	return in
}

func compareOrigins(a, b intent.Origin) int {
	return cmp.Or(strings.Compare(a.Table, b.Table), strings.Compare(a.Row, b.Row), strings.Compare(a.Why, b.Why))
}

func sameRow(a intent.Origin) func(intent.Origin) bool {
	return func(b intent.Origin) bool { return a.Table == b.Table && a.Row == b.Row }
}

func inVPN(vpn intent.VPN) string {
	if vpn.VNI == 0 {
		return ""
	}
	return fmt.Sprintf(" in VNI %d", vpn.VNI)
}

// explain gives one verdict for each row that holds ip or a subnet around it,
// the most telling first.
func (b *Builder) explain(ip netip.Addr, holders []intent.Origin) []intent.Origin {
	var verdicts []intent.Origin
	say := func(verdict string, o intent.Origin) {
		if !slices.ContainsFunc(verdicts, sameRow(o)) {
			o.Why = verdict + ": " + o.Why
			verdicts = append(verdicts, o)
		}
	}
	in := b.intent()
	for _, a := range in.Addresses {
		if a.IP == ip {
			say("exposed as "+string(a.Kind)+inVPN(a.VPN), a.Origin)
		}
	}
	for _, claim := range b.claims {
		if claim.IP == ip {
			say("also wanted as "+string(claim.Kind), claim.Origin)
		}
	}
	for _, s := range in.Subnets {
		if s.Prefix.Contains(ip) {
			say("subnet "+s.Prefix.String()+" is exposed"+inVPN(s.VPN), s.Origin)
		}
	}
	for _, miss := range slices.Backward(b.misses) { // Later steps know more.
		if miss.prefix == Host(ip) {
			say("not exposed", miss.origin)
		} else if miss.prefix.Contains(ip) {
			say("subnet "+miss.prefix.String()+" is not exposed", miss.origin)
		}
	}
	slices.SortFunc(holders, compareOrigins)
	for _, holder := range holders {
		if i := slices.IndexFunc(in.Faults, func(f intent.Fault) bool { return sameRow(holder)(f.Origin) }); i >= 0 {
			holder = in.Faults[i].Origin
		}
		say("not exposed", holder)
	}
	return verdicts
}
