package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// NewStretched returns ovn_stretched_l2_bgp_driver, with nothing loaded. Its
// Intent exposes only subnets, the same on every chassis. Of the Policy it
// reads AddressScopes and Operator; the Southbound database does not tell of SNAT.
func NewStretched() driver.Driver { return driver.New(stretchedDatabase(), newStretched) }

type stretched struct {
	topology
	// gateways has every gateway under the key tableBinding.
	gateways            *driver.Index[*binding]
	localnetsByDatapath *driver.Index[*binding]
	// placed has the gateways once more, with their chassis. So a failover concerns
	// only two nodes.
	placed          *driver.Table[*binding]
	chassis         *driver.Table[*chassis]
	placedByChassis *driver.Index[*binding]
	chassisByName   *driver.Index[*chassis]
}

func newStretched(w *driver.Watch) driver.View {
	v := &stretched{topology: newTopology(w), placed: driver.NewTable[*binding](w), chassis: driver.NewTable[*chassis](w)}
	v.placedByChassis = v.placed.Index(func(b *binding) string { return b.chassis })
	v.chassisByName = v.chassis.Index(func(c *chassis) string { return c.Name })
	v.localnetsByDatapath = v.byDatapath(kindLocalnet)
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
		b, _ := parseBinding(r)
		v.placed.Put(new(*b), c.Deleted || b.kind != kindGateway)
		b.chassis = ""
		v.bindings.Put(b, c.Deleted)
	case *chassisRow:
		v.chassis.Put(parseChassis(r), c.Deleted)
	default:
		v.add(c)
	}
}

// Needs takes every router, and leaves out the ports of VMs, which are most of a cloud.
func (*stretched) Needs(n driver.Needs, _ *driver.Builder, self intent.Chassis, _ intent.Policy) {
	n.Require(ovsdb.Equals(tableChassis, "name", self.ID))
	n.Require(ovsdb.All(tableDatapath))
	for _, kind := range []string{"patch", "chassisredirect", typePinned, "localnet"} {
		n.Require(ovsdb.Equals(tableBinding, "type", kind))
	}
}

// Searches has none, since all that concerns the driver is at hand.
func (*stretched) Searches() []ovsdb.Search { return nil }

func (*stretched) Surroundings(driver.Needs, driver.Subject) {}

func (v *stretched) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	if self := v.chassisByName.First(chassis.ID); self != nil {
		for _, gateway := range v.placedByChassis.All(self.ID) {
			b.Host(v.hosted(gateway))
		}
	}
	networks := map[string]externalNetwork{}
	for _, gateway := range v.gateways.All(tableBinding) {
		if !b.Usable(&gateway.Row) || len(gateway.Endpoints) == 0 {
			continue
		}
		outside, hops := v.switchSide(gateway), gateway.Addresses()
		datapath := ovsdb.Value(outside).datapath
		network, known := networks[datapath]
		if !known {
			network = v.externalNetwork(b, policy, datapath)
			networks[datapath] = network
		}
		b.UsesSubnets(network.id, hops)
		for _, cidr := range hops {
			if network.private == "" {
				b.ProviderSubnet(intent.ProviderSubnet{Prefix: cidr.Masked(), Network: v.networkOf(datapath), External: true})
			}
		}
		for _, l := range v.links(gateway.datapath) {
			cidrs := l.router.Addresses()
			isOwn := slices.ContainsFunc(cidrs, func(c netip.Prefix) bool { return driver.Holds(hops, c.Addr()) })
			if isOwn || !b.Usable(&l.router.Row) {
				continue
			}
			for _, cidr := range cidrs {
				switch {
				case outside != nil && v.disabled(outside.Name) || v.disabled(l.router.patch.peer):
					b.Miss(cidr.Masked(), l.router.Origin("the router's interface or its gateway port is disabled"))
				case network.private != "":
					b.Miss(cidr.Masked(), l.router.Origin("its router's gateway is on no provider network, since "+network.private))
				default:
					v.stretch(b, policy, l, cidr, hops, scopesOf(outside))
				}
			}
		}
	}
}

// externalNetwork is one that a router has its gateway on.
type externalNetwork struct {
	// id is empty if the network has no localnet port.
	id intent.NetworkID
	// private says why it is no provider network, or is empty.
	private string
}

// externalNetwork adds the network of a datapath, by its first segment that is the operator's.
func (v *stretched) externalNetwork(b *driver.Builder, policy intent.Policy, datapath string) (found externalNetwork) {
	for _, port := range v.localnetsByDatapath.All(datapath) {
		n := driver.MappedNetwork(&port.Row, port.localnet, intent.Mapping{Physnet: port.localnet.Physnet}, v.networkOf(datapath))
		if b.NetworkIfOperators(n, policy) {
			return externalNetwork{id: n.ID}
		}
		found = externalNetwork{id: n.ID, private: n.WhyPrivate()}
	}
	return found
}

// stretch announces one subnet of a link through a gateway, whose addresses are
// hops and whose network has the scopes outside.
func (v *stretched) stretch(b *driver.Builder, policy intent.Policy, l link, cidr netip.Prefix, hops []netip.Prefix, outside driver.Scopes) {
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
		Neutron: v.networkOf(segment), Origin: l.router.OriginFor(ovsdb.Value(l.peer).Project, "its router has a gateway"),
	})
}

func (v *stretched) Holders(ip netip.Addr, _ intent.Chassis) []intent.Origin {
	var holders []intent.Origin
	for b := range v.bindings.Scan() {
		cidrs := b.Addresses()
		switch {
		case b.kind == kindGateway && driver.Holds(cidrs, ip):
			holders = append(holders, b.Holder("a gateway's address is the next hop of its router's subnets"))
		case b.kind == kindInterface && driver.Covers(cidrs, ip):
			holders = append(holders, b.Holder("it is not a tenant subnet of a router whose gateway has an address"))
		}
	}
	return holders
}
