package sb

import (
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file derives the Intent from the Southbound rows: it finds what this chassis should expose, and
// tells a driver.Builder.
//
// A workload is a port whose addresses a guest uses, such as a VM's. A network is mapped if
// ovn-bridge-mappings names its physical network. It is a provider network if the configuration says
// that it is the operator's (see intent.OperatorNetworks), and otherwise a project's private network.

// decider holds the state of one derivation of an Intent.
type decider struct {
	*tables
	out    *driver.Builder
	policy intent.Policy
	rules  driver.PortRules

	// providers holds the provider networks of this chassis, by datapath.
	providers map[string]intent.NetworkID
	// bridged holds every datapath with a localnet port that is mapped here, private networks too.
	bridged map[string]bool
	// operatorSwitches returns the datapaths of the operator's networks in the whole cloud.
	operatorSwitches func() map[string]bool
	// interfaces caches the results of interfacesOf.
	interfaces map[string][]driver.Interface
}

func (t *tables) newDecider(b *driver.Builder, policy intent.Policy) *decider {
	return &decider{
		tables:           t,
		out:              b,
		policy:           policy,
		rules:            t.portRules(),
		providers:        map[string]intent.NetworkID{},
		bridged:          map[string]bool{},
		operatorSwitches: driver.LazySwitchKeys(func() []driver.Segment { return t.providerSegments(policy) }),
		interfaces:       map[string][]driver.Interface{},
	}
}

// Decide implements driver.Tables.
func (t *tables) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	d := t.newDecider(b, policy)
	d.addNetworks(chassis.Mappings)

	self := t.chassisByName.First(chassis.ID)
	if self == nil {
		b.SetUnknownChassis()
		return
	}

	for _, port := range t.workloadsOf(self) {
		if b.CheckRow(&port.Row) {
			d.exposeWorkload(t.withMove(port, self))
		}
	}

	gateways := t.gatewaysByChassis.All(self.ID)
	t.addRouters(b, gateways)
	routers := d.exposeGateways(gateways)

	if policy.Tenants != intent.TenantsNone {
		for _, r := range routers {
			d.exposeTenantSubnets(r)
		}
		d.exposeTenantPorts()
	}

	// Load balancers come after the tenant subnets, since a VIP may lie in one of them.
	for _, r := range routers {
		servedVIPs := d.exposeLoadBalancers(r)
		d.exposeCentralisedFIPs(r, servedVIPs)
	}

	segments := t.providerSegments(policy)
	b.AddProviderSubnets(t.subnets, segments)
	b.AddUnmapped(d.unmappedPorts(segments, chassis.Mappings, self))
}

// providerSegments lists the segments of the operator's networks in the whole cloud.
func (t *tables) providerSegments(policy intent.Policy) (segments []driver.Segment) {
	for _, port := range t.localnets.All(driver.AllRows) {
		if !policy.Operator.MayInclude(port.localnet.Physnet, port.localnet.VLAN) {
			continue
		}
		s := driver.Segment{Localnet: port.localnet, SwitchKey: port.datapath, Network: t.networkOf(port.datapath)}
		if policy.Operator.Include(s.Network, s.Physnet, s.VLAN) {
			segments = append(segments, s)
		}
	}
	return segments
}

// addNetworks adds a network for each localnet port on a physical network that this chassis maps.
func (d *decider) addNetworks(mappings []intent.Mapping) {
	for _, m := range mappings {
		for _, localnet := range d.localnetsByPhysnet.All(string(m.Physnet)) {
			d.addNetwork(m, localnet)
		}
	}
}

// addNetwork adds the network of one localnet port. If a switch has several mapped segments, its addresses are
// exposed on the first that is the operator's.
func (d *decider) addNetwork(m intent.Mapping, localnet *binding) {
	if !d.out.CheckRow(&localnet.Row) {
		return
	}
	datapath := localnet.datapath
	network := driver.MappedNetwork(&localnet.Row, localnet.localnet, m, d.networkOf(datapath))
	isProvider := d.out.AddNetwork(network, d.policy)

	d.bridged[datapath] = true
	if isProvider && d.providers[datapath] == "" {
		d.providers[datapath] = network.ID
	}
}

// workloadsOf returns the workloads that a chassis has claimed, including those that are migrating to it.
func (t *tables) workloadsOf(self *chassis) []*binding {
	bound := slices.Clip(t.workloadsByChassis.All(self.ID)) // The append must not write into the index's slice.
	return append(bound, t.workloadsByAdditionalChassis.All(self.ID)...)
}

// withMove returns a workload with the Move that it has on a chassis. A stored row must not be modified, so the
// result is a copy if the port is migrating.
func (t *tables) withMove(port *binding, self *chassis) *binding {
	if port.migration == nil {
		return port
	}
	moving := *port
	moving.Move = port.migration.Move(self.ID, self.Name)
	if parent := t.bindingsByName.First(port.Parent); parent != nil {
		parentMove := parent.migration.Move(self.ID, self.Name)
		moving.Move = driver.MoveOfSubport(moving.Move, parentMove)
	}
	return &moving
}

// exposeWorkload exposes the distributed floating IPs of a workload of this chassis, and its own addresses if it
// is on a provider network.
func (d *decider) exposeWorkload(port *binding) {
	whyInactive := d.rules.WhyInactive(&port.Port)
	network, onProvider := d.providers[port.datapath]
	switch {
	case whyInactive != "":
		d.out.SkipAddresses(port.Addresses(), port.Origin("the port is "+whyInactive))
	case !onProvider:
		why := d.out.WhyTenantSkipped(d.networkOf(port.datapath), d.policy)
		d.out.SkipAddresses(port.Addresses(), port.Origin(why))
	default:
		const why = "the port is bound to this chassis"
		d.rules.ExposeProviderPort(d.out, network, &port.Port, driver.ResolvedNeighbours, why)
	}

	d.exposeDistributedFIPs(port, whyInactive)
}
