package driver

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/intent"
)

// precedence decides between rows that ask for the same IP.
var precedence = []intent.Kind{
	intent.KindGateway, intent.KindPort, intent.KindVirtualPort, intent.KindFloatingIP,
	intent.KindLoadBalancer, intent.KindPortForwarding, intent.KindTenantPort,
}

// Builder collects a View's decisions. Among equal claims the first one wins,
// so they must come in an order that depends only on the database.
type Builder struct {
	networks []intent.Network
	claims   []intent.Address
	subnets  map[netip.Prefix]placedSubnet
	segments map[string][]intent.Subnet
	misses   []intent.Miss
	faults   []intent.Fault
}

type placedSubnet struct {
	intent.Subnet
	segment string
}

func newBuilder() *Builder {
	return &Builder{subnets: map[netip.Prefix]placedSubnet{}, segments: map[string][]intent.Subnet{}}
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
	b.misses = append(b.misses, intent.Miss{Prefix: p, Origin: o})
}

// MissAll is Miss for the address of each CIDR.
func (b *Builder) MissAll(cidrs []netip.Prefix, o intent.Origin) {
	for _, cidr := range cidrs {
		b.Miss(Host(cidr.Addr()), o)
	}
}

// Network adds the provider network of a localnet port.
func (b *Builder) Network(localnet *Row, m intent.Mapping, vlan state.VLAN) intent.NetworkID {
	id := intent.NetworkID(localnet.Name)
	b.networks = append(b.networks, intent.Network{
		ID: id, Bridge: m.Bridge, VLAN: vlan,
		Origin: localnet.Origin("physical network " + string(m.Physnet) + " is mapped on this chassis"),
	})
	return id
}

// Expose claims an address.
func (b *Builder) Expose(a intent.Address) { b.claims = append(b.claims, a) }

// Gateway exposes the addresses of a router's gateway port.
func (b *Builder) Gateway(row *Row, g Gateway, mac state.MAC) {
	for _, cidr := range g.CIDRs {
		b.Expose(intent.Address{
			IP: cidr.Addr(), Kind: intent.KindGateway, Network: g.Network, MAC: mac,
			Proxies: Proxies(cidr.Addr(), g.CIDRs), Origin: row.Origin("the gateway is on this chassis"),
		})
	}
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
// network is a fault, since only one of the two can be reached.
func (b *Builder) Subnet(segment string, s intent.Subnet) {
	switch first, taken := b.subnets[s.Prefix]; {
	case !taken:
		b.subnets[s.Prefix] = placedSubnet{s, segment}
		b.segments[segment] = append(b.segments[segment], s)
	case first.segment != segment:
		s.Origin.Why = fmt.Sprintf("%s is already exposed for another network, through %s", s.Prefix, first.Origin.Row)
		b.Fault(s.Origin)
	}
}

// winners returns the claim that counts for each IP, in order.
func (b *Builder) winners() []intent.Address {
	rank := func(a intent.Address) int {
		if a.Behind.IsValid() {
			return len(precedence)
		}
		return slices.Index(precedence, a.Kind)
	}
	var winners []intent.Address
	position := make(map[netip.Addr]int, len(b.claims))
	for _, claim := range b.claims {
		if i, ok := position[claim.IP]; !ok {
			position[claim.IP] = len(winners)
			winners = append(winners, claim)
		} else if rank(claim) < rank(winners[i]) {
			winners[i] = claim
		}
	}
	slices.SortFunc(winners, func(a, b intent.Address) int { return a.IP.Compare(b.IP) })
	return winners
}

func (b *Builder) intent() intent.Intent {
	in := intent.Intent{Networks: b.networks, Addresses: b.winners(), Faults: b.faults}
	for _, s := range b.subnets {
		in.Subnets = append(in.Subnets, s.Subnet)
	}
	for _, miss := range b.misses {
		_, exposed := b.subnets[miss.Prefix]
		if !exposed && miss.Prefix.IsSingleIP() {
			_, exposed = findAddress(in.Addresses, miss.Prefix.Addr())
		}
		if !exposed {
			in.Misses = append(in.Misses, miss)
		}
	}
	slices.SortStableFunc(in.Networks, func(a, b intent.Network) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(in.Subnets, func(a, b intent.Subnet) int { return a.Prefix.Compare(b.Prefix) })
	slices.SortFunc(in.Misses, func(a, b intent.Miss) int {
		if c := a.Prefix.Compare(b.Prefix); c != 0 {
			return c
		}
		return compareOrigins(a.Origin, b.Origin)
	})
	slices.SortFunc(in.Faults, func(a, b intent.Fault) int { return compareOrigins(a.Origin, b.Origin) })
	in.Misses, in.Faults = slices.Compact(in.Misses), slices.Compact(in.Faults)
	return in
}

func findAddress(sorted []intent.Address, ip netip.Addr) (int, bool) {
	return slices.BinarySearchFunc(sorted, ip, func(a intent.Address, ip netip.Addr) int { return a.IP.Compare(ip) })
}

func compareOrigins(a, b intent.Origin) int {
	return cmp.Or(strings.Compare(a.Table, b.Table), strings.Compare(a.Row, b.Row), strings.Compare(a.Why, b.Why))
}

// explain gives one verdict for each row that holds ip or a subnet around it,
// the most telling first.
func (b *Builder) explain(ip netip.Addr, holders []intent.Origin) []intent.Origin {
	var verdicts []intent.Origin
	sameRow := func(a intent.Origin) func(intent.Origin) bool {
		return func(b intent.Origin) bool { return a.Table == b.Table && a.Row == b.Row }
	}
	say := func(verdict string, o intent.Origin) {
		if !slices.ContainsFunc(verdicts, sameRow(o)) {
			o.Why = verdict + ": " + o.Why
			verdicts = append(verdicts, o)
		}
	}
	in := b.intent()
	if i, ok := findAddress(in.Addresses, ip); ok {
		say("exposed as "+string(in.Addresses[i].Kind), in.Addresses[i].Origin)
	}
	for _, claim := range b.claims {
		if claim.IP == ip {
			say("also wanted as "+string(claim.Kind), claim.Origin)
		}
	}
	for _, s := range in.Subnets {
		if s.Prefix.Contains(ip) {
			say("subnet "+s.Prefix.String()+" is exposed", s.Origin)
		}
	}
	for _, miss := range slices.Backward(b.misses) { // Later steps know more.
		if miss.Prefix == Host(ip) {
			say("not exposed", miss.Origin)
		} else if miss.Prefix.Contains(ip) {
			say("subnet "+miss.Prefix.String()+" is not exposed", miss.Origin)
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
