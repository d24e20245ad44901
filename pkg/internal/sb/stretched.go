package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

// NewStretched returns ovn_stretched_l2_bgp_driver, with nothing loaded. Its
// Intent holds only subnets, and is the same on every chassis. Of the Policy it
// reads AddressScopes; the Southbound database does not tell of SNAT.
func NewStretched() driver.Driver { return driver.New(stretchedDatabase(), newStretched) }

type stretched struct {
	topology
	// gateways has every gateway under the key tableBinding.
	gateways *driver.Index[*binding]
}

func newStretched(w *driver.Watch) driver.View {
	v := &stretched{topology: newTopology(w)}
	v.gateways = v.bindings.Index(func(b *binding) string {
		if b.kind != kindGateway {
			return ""
		}
		return b.Table
	})
	return v
}

func (v *stretched) Add(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *bindingRow:
		// Forgetting these keeps failovers and floating IPs from waking every node.
		b := parseBinding(r)
		b.chassis, b.up = "", false
		if b.patch != nil {
			b.patch.nat = nil
		}
		v.bindings.Put(b, c.Deleted)
	case *datapathRow:
		v.datapaths.Put(parseDatapath(r), c.Deleted)
	}
}

func (v *stretched) Decide(b *driver.Builder, _ intent.Chassis, policy intent.Policy) {
	for _, gateway := range v.gateways.All(tableBinding) {
		if !b.Usable(&gateway.Row) || len(gateway.endpoints) == 0 {
			continue
		}
		outside, hops := scopesOf(v.switchSide(gateway)), gateway.addresses()
		for _, l := range v.links(gateway.datapath) {
			cidrs := l.router.addresses()
			isOwn := slices.ContainsFunc(cidrs, func(c netip.Prefix) bool { return driver.Holds(hops, c.Addr()) })
			if isOwn || !b.Usable(&l.router.Row) {
				continue
			}
			for _, cidr := range cidrs {
				stretch(b, policy, l, cidr, hops, outside)
			}
		}
	}
}

// stretch announces one subnet of a link through a gateway, whose addresses are
// hops and whose network has the scopes outside.
func stretch(b *driver.Builder, policy intent.Policy, l link, cidr netip.Prefix, hops []netip.Prefix, outside driver.Scopes) {
	ip, inside := cidr.Addr(), scopesOf(l.peer)
	via, _, routed := driver.NextHop([]driver.Gateway{{CIDRs: hops}}, ip)
	why := driver.ScopeRefusal(policy, inside, ip)
	switch {
	case !routed:
		why = driver.NoNextHop
	case why == "" && len(policy.AddressScopes) > 0 && inside.Of(ip) != outside.Of(ip):
		why = "the subnet and the router's gateway are in different address scopes"
	}
	if why != "" {
		b.Miss(cidr.Masked(), l.router.Origin(why))
		return
	}
	segment := l.router.ID
	if l.peer != nil {
		segment = l.peer.datapath
	}
	b.Subnet(segment, intent.Subnet{
		Prefix: cidr.Masked(), Gateway: via, Announce: true,
		Origin: l.router.Origin("its router has a gateway"),
	})
}

func (v *stretched) Holders(ip netip.Addr) []intent.Origin {
	var holders []intent.Origin
	for b := range v.bindings.Scan() {
		cidrs := b.addresses()
		switch {
		case b.kind == kindGateway && driver.Holds(cidrs, ip):
			holders = append(holders, b.Holder("a gateway's address is the next hop of its router's subnets"))
		case b.kind == kindInterface && slices.ContainsFunc(cidrs, func(c netip.Prefix) bool { return c.Contains(ip) }):
			holders = append(holders, b.Holder("it is not a tenant subnet of a router whose gateway has an address"))
		}
	}
	return holders
}
