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
	subnets  map[scoped]placedSubnet
	segments map[string][]intent.Subnet
	misses   []miss
	faults   []intent.Fault
	// vpns holds the networks that are in a VPN as a whole.
	vpns map[intent.NetworkID]intent.VPN
}

// scoped is a prefix in the address space of a VNI, or of none.
type scoped struct {
	vni    state.VNI
	prefix netip.Prefix
}

// miss is an address or subnet that is not exposed; its origin says why not.
type miss struct {
	prefix netip.Prefix
	origin intent.Origin
}

type placedSubnet struct {
	intent.Subnet
	segment string
}

func newBuilder() *Builder {
	return &Builder{subnets: map[scoped]placedSubnet{}, segments: map[string][]intent.Subnet{}, vpns: map[intent.NetworkID]intent.VPN{}}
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
	b.misses = append(b.misses, miss{p, o})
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

// EVPNNetwork is Network for one whose addresses and subnets are all in a VPN.
func (b *Builder) EVPNNetwork(localnet *Row, m intent.Mapping, vlan state.VLAN, evpn *intent.EVPN) intent.NetworkID {
	id := b.Network(localnet, m, vlan)
	b.networks[len(b.networks)-1].EVPN, b.vpns[id] = evpn, intent.VPN{VNI: evpn.VNI}
	return id
}

// Expose claims an address.
func (b *Builder) Expose(a intent.Address) {
	a.VPN = cmp.Or(a.VPN, b.vpns[a.Network])
	b.claims = append(b.claims, a)
}

// Gateway exposes the addresses of a router's gateway port.
func (b *Builder) Gateway(row *Row, g Gateway, mac state.MAC) {
	for _, cidr := range g.CIDRs {
		b.Expose(intent.Address{
			IP: cidr.Addr(), Kind: intent.KindGateway, Network: g.Network, VPN: g.VPN, MAC: mac,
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
// network of its VPN is a fault, since only one of the two can be reached.
func (b *Builder) Subnet(segment string, s intent.Subnet) {
	s.VPN = cmp.Or(s.VPN, b.vpns[s.Network])
	key := scoped{s.VPN.VNI, s.Prefix}
	switch first, taken := b.subnets[key]; {
	case !taken:
		b.subnets[key] = placedSubnet{s, segment}
		b.segments[segment] = append(b.segments[segment], s)
	case first.segment != segment:
		s.Origin.Why = fmt.Sprintf("%s is already exposed for another network, through %s", s.Prefix, first.Origin.Row)
		b.Fault(s.Origin)
	}
}

// winners returns the claim that counts for each IP, in order.
func (b *Builder) winners() []intent.Address {
	rank := func(a *intent.Address) int {
		if a.Behind.IsValid() {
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
	order = slices.CompactFunc(order, func(i, j int) bool {
		return b.claims[i].IP == b.claims[j].IP && b.claims[i].VPN.VNI == b.claims[j].VPN.VNI
	})
	winners := slices.Grow([]intent.Address(nil), len(order))
	for _, i := range order {
		winners = append(winners, b.claims[i])
	}
	return winners
}

func (b *Builder) intent() intent.Intent {
	in := intent.Intent{Networks: b.networks, Addresses: b.winners(), Faults: b.faults}
	for _, s := range b.subnets {
		in.Subnets = append(in.Subnets, s.Subnet)
	}
	slices.SortStableFunc(in.Networks, func(a, b intent.Network) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(in.Subnets, func(a, b intent.Subnet) int {
		return cmp.Or(a.Prefix.Compare(b.Prefix), cmp.Compare(a.VPN.VNI, b.VPN.VNI))
	})
	slices.SortFunc(in.Faults, func(a, b intent.Fault) int { return compareOrigins(a.Origin, b.Origin) })
	in.Faults = slices.Compact(in.Faults)
	return in
}

func compareOrigins(a, b intent.Origin) int {
	return cmp.Or(strings.Compare(a.Table, b.Table), strings.Compare(a.Row, b.Row), strings.Compare(a.Why, b.Why))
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
