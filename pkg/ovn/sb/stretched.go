package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// NewStretched returns ovn_stretched_l2_bgp_driver, with no rows loaded yet.
//
// The driver is for a provider network that the BGP peers reach at layer 2. It announces each routed tenant subnet
// with its router's gateway as the next hop, so every chassis announces the same subnets. It exposes no single
// addresses. Of the Policy it reads only AddressScopes and Operator. It cannot hide subnets behind SNAT, since the
// Southbound database does not show which those are.
func NewStretched() driver.Driver { return driver.New(stretchedDatabase(), newStretchedTables) }

// stretchedTables implements driver.Tables for ovn_stretched_l2_bgp_driver.
//
// Every chassis reads every gateway, but the subnets do not depend on where a gateway is active. So the bindings
// are stored without their chassis, and a failover causes a pass only on the two chassis involved.
type stretchedTables struct {
	topology
	// gateways holds all gateways under the key driver.AllRows.
	gateways            *driver.Index[*binding]
	localnetsByDatapath *driver.Index[*binding]

	// boundGateways holds the gateways a second time, with their chassis.
	boundGateways     *driver.Table[*binding]
	gatewaysByChassis *driver.Index[*binding]
}

func newStretchedTables(tracker *driver.Tracker) driver.Tables {
	t := &stretchedTables{topology: newTopology(tracker), boundGateways: driver.NewTable[*binding](tracker)}
	t.gateways = t.indexKind(kindGateway, func(*binding) string { return driver.AllRows })
	t.localnetsByDatapath = t.indexByDatapath(kindLocalnet)
	t.gatewaysByChassis = t.boundGateways.Index(func(b *binding) string { return b.chassis })
	return t
}

// Add implements driver.Tables.
func (t *stretchedTables) Add(c ovsdb.Change) {
	r, isBinding := c.Row.(*bindingRow)
	if !isBinding {
		t.addShared(c)
		return
	}

	b, _ := parseBinding(r)
	t.boundGateways.Put(new(*b), c.Deleted || b.kind != kindGateway)
	b.chassis = ""
	t.bindings.Put(b, c.Deleted)
}

// Needs implements driver.Tables. It requests all routers of the cloud, and leaves out the ports of VMs, which are
// most of the database.
func (*stretchedTables) Needs(n driver.Needs, _ *driver.Builder, chassis intent.Chassis, _ intent.Policy) {
	n.Require(ovsdb.Equals(tableChassis, "name", chassis.ID))
	n.Require(ovsdb.All(tableDatapath))
	for _, portType := range []string{typePatch, typeRedirect, typePinned, typeLocalnet} {
		n.Require(ovsdb.Equals(tableBinding, "type", portType))
	}
}

// Decide implements driver.Tables.
func (t *stretchedTables) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	if self := t.chassisByName.First(chassis.ID); self != nil {
		t.addRouters(b, t.gatewaysByChassis.All(self.ID))
	}

	d := stretchedDecider{stretchedTables: t, out: b, policy: policy}
	networks := map[string]externalNetwork{}
	for _, port := range t.gateways.All(driver.AllRows) {
		if !b.CheckRow(&port.Row) || len(port.Endpoints) == 0 {
			continue
		}
		switchSide := t.switchSideOf(port)

		// Many gateways share a network, which must be added only once.
		datapath := ovsdb.Value(switchSide).datapath
		network, added := networks[datapath]
		if !added {
			network = d.addExternalNetwork(datapath)
			networks[datapath] = network
		}

		gateway := stretchedGateway{cidrs: port.Addresses(), switchSide: switchSide, network: network}
		d.addGatewaySubnets(&gateway)
		for _, l := range t.linksOf(port.datapath) {
			d.exposeLink(l, &gateway)
		}
	}
}

// stretchedDecider holds the arguments of one derivation of an Intent.
type stretchedDecider struct {
	*stretchedTables
	out    *driver.Builder
	policy intent.Policy
}

// stretchedGateway is a router's gateway, on any chassis.
type stretchedGateway struct {
	// cidrs holds its addresses, which are the next hops of the router's subnets.
	cidrs []netip.Prefix
	// switchSide is its port on the external network, or nil.
	switchSide *binding
	network    externalNetwork
}

// externalNetwork is a network on which a router has its gateway.
type externalNetwork struct {
	datapath string
	// id is empty if the network has no localnet port.
	id intent.NetworkID
	// whyPrivate says why the network is not the operator's, or is empty.
	whyPrivate string
}

// addExternalNetwork adds the segments of a datapath to the Intent, up to the first that is the operator's. This
// driver wires nothing, so the segments need not be mapped on this chassis.
func (d *stretchedDecider) addExternalNetwork(datapath string) externalNetwork {
	network := externalNetwork{datapath: datapath}
	for _, port := range d.localnetsByDatapath.All(datapath) {
		noBridge := intent.Mapping{Physnet: port.localnet.Physnet}
		segment := driver.MappedNetwork(&port.Row, port.localnet, noBridge, d.networkOf(datapath))
		isProvider := d.out.AddNetwork(segment, d.policy)
		if isProvider {
			return externalNetwork{datapath: datapath, id: segment.ID}
		}
		network.id = segment.ID
		network.whyPrivate = segment.WhyPrivate()
	}
	return network
}

// addGatewaySubnets notes the subnets in which a gateway has its addresses. On the operator's networks those are
// provider subnets, which no tenant subnet may overlap.
func (d *stretchedDecider) addGatewaySubnets(gateway *stretchedGateway) {
	d.out.UseSubnets(gateway.network.id, gateway.cidrs)
	if gateway.network.whyPrivate != "" {
		return
	}
	for _, cidr := range gateway.cidrs {
		d.out.AddProviderSubnet(intent.ProviderSubnet{
			Prefix:   cidr.Masked(),
			Network:  d.networkOf(gateway.network.datapath),
			External: true,
		})
	}
}

// exposeLink exposes the subnets of a router's interface through one of the router's gateways.
func (d *stretchedDecider) exposeLink(l link, gateway *stretchedGateway) {
	cidrs := l.routerSide.Addresses()
	isGatewayItself := slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool {
		return driver.HasAddress(gateway.cidrs, cidr.Addr())
	})
	if isGatewayItself || !d.out.CheckRow(&l.routerSide.Row) {
		return
	}

	for _, cidr := range cidrs {
		if whyNot := d.whySubnetSkipped(l, cidr.Addr(), gateway); whyNot != "" {
			d.out.Skip(cidr.Masked(), l.routerSide.Origin(whyNot))
			continue
		}
		d.exposeSubnet(l, cidr, gateway)
	}
}

// whySubnetSkipped says why the subnet around an address of a router's interface is not exposed, or returns "".
func (d *stretchedDecider) whySubnetSkipped(l link, ip netip.Addr, gateway *stretchedGateway) string {
	gatewayDisabled := gateway.switchSide != nil && d.isDisabled(gateway.switchSide.Name)
	if gatewayDisabled || d.isDisabled(l.routerSide.patch.peer) {
		return "the router's interface or its gateway port is disabled"
	}
	if gateway.network.whyPrivate != "" {
		return "its router's gateway is on no provider network, since " + gateway.network.whyPrivate
	}
	if _, found := driver.NextHop(gateway.cidrs, ip); !found {
		return driver.WhyNoNextHop
	}

	scopes := l.switchSide.scopes()
	if why := driver.WhyOutOfScope(d.policy, scopes, ip); why != "" {
		return why
	}
	// Neutron routes without SNAT only within one address scope.
	sameScope := scopes.Of(ip) == gateway.switchSide.scopes().Of(ip)
	if len(d.policy.AddressScopes) > 0 && !sameScope {
		return "the subnet and the router's gateway are in different address scopes"
	}
	return ""
}

// exposeSubnet exposes one subnet of a router's interface that has passed all checks.
func (d *stretchedDecider) exposeSubnet(l link, cidr netip.Prefix, gateway *stretchedGateway) {
	// If the switch's side is missing, the link's own UUID keeps its network apart from all others.
	switchKey := l.routerSide.ID
	var project intent.Project
	if l.switchSide != nil {
		switchKey = l.switchSide.datapath
		project = l.switchSide.Project
	}

	nextHop, _ := driver.NextHop(gateway.cidrs, cidr.Addr())
	d.out.ExposeSubnet(switchKey, intent.Subnet{
		Prefix:   cidr.Masked(),
		Gateway:  nextHop,
		Announce: true,
		Neutron:  d.networkOf(switchKey),
		Origin:   l.routerSide.OriginInProject(project, "its router has a gateway"),
	})
}

// Holders implements driver.Tables. This driver exposes subnets, so an interface holds every address of its subnets.
func (t *stretchedTables) Holders(ip netip.Addr, _ intent.Chassis) []intent.Origin {
	var holders []intent.Origin
	for b := range t.bindings.Scan() {
		cidrs := b.Addresses()
		switch {
		case b.kind == kindGateway && driver.HasAddress(cidrs, ip):
			holders = append(holders, b.Holder("a gateway's address is the next hop of its router's subnets"))
		case b.kind == kindInterface && driver.InSubnets(cidrs, ip):
			holders = append(holders, b.Holder("it is not a tenant subnet of a router whose gateway has an address"))
		}
	}
	return holders
}

// Searches implements driver.Tables. There are none, since the driver already has all routers of the cloud.
func (*stretchedTables) Searches() []ovsdb.Search { return nil }

// InquiryNeeds implements driver.Tables. It requests nothing, for the same reason.
func (*stretchedTables) InquiryNeeds(driver.Needs, driver.Subject) {}
