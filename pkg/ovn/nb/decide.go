package nb

import (
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file derives the Intent from the Northbound rows: it finds what this chassis should expose, and
// tells a driver.Builder.
//
// A workload is a port whose addresses a guest uses, such as a VM's. A network is mapped if
// ovn-bridge-mappings names its physical network. It is a provider network if the configuration says
// that it is the operator's (see intent.OperatorNetworks), and otherwise a project's private network.

// decider holds the state of one derivation of an Intent.
type decider struct {
	*tables
	out     *driver.Builder
	chassis intent.Chassis
	policy  intent.Policy
	rules   driver.PortRules

	// providers holds the provider networks of this chassis, by the name of their switch.
	providers map[string]intent.NetworkID
	// bridged holds the name of every switch with a localnet port that is mapped here, private networks too.
	bridged map[string]bool
	// operatorSwitches returns the names of the operator's switches in the whole cloud.
	operatorSwitches func() map[string]bool
	// interfaces caches the results of interfacesOf.
	interfaces map[*router][]driver.Interface
}

func (t *tables) newDecider(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) *decider {
	return &decider{
		tables:           t,
		out:              b,
		chassis:          chassis,
		policy:           policy,
		rules:            t.portRules(),
		providers:        map[string]intent.NetworkID{},
		bridged:          map[string]bool{},
		operatorSwitches: driver.LazySwitchKeys(func() []driver.Segment { return t.providerSegments(policy) }),
		interfaces:       map[*router][]driver.Interface{},
	}
}

// Decide implements driver.Tables.
func (t *tables) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	d := t.newDecider(b, chassis, policy)
	d.addNetworks()
	d.exposeAll()
	segments := t.providerSegments(policy)
	b.AddProviderSubnets(t.subnets, segments)
	b.AddUnmapped(d.unmappedPorts(segments))
}

// providerSegments lists the segments of the operator's networks in the whole cloud.
func (t *tables) providerSegments(policy intent.Policy) (segments []driver.Segment) {
	for _, port := range t.localnets.All(driver.AllRows) {
		if !policy.Operator.MayInclude(port.localnet.Physnet, port.localnet.VLAN) {
			continue
		}
		sw := t.switchOf(port)
		if sw == nil {
			continue
		}
		s := driver.Segment{Localnet: port.localnet, SwitchKey: sw.Name, Network: intent.NetworkOfSwitch(sw.Name)}
		if policy.Operator.Include(s.Network, s.Physnet, s.VLAN) {
			segments = append(segments, s)
		}
	}
	return segments
}

// addNetworks adds a network for each localnet port on a physical network that this chassis maps.
func (d *decider) addNetworks() {
	for _, m := range d.chassis.Mappings {
		for _, localnet := range d.localnetsByPhysnet.All(string(m.Physnet)) {
			d.addNetwork(m, localnet)
		}
	}
}

// addNetwork adds the network of one localnet port. If a switch has several mapped segments, its addresses
// are exposed on the first that is the operator's.
func (d *decider) addNetwork(m intent.Mapping, localnet *port) {
	if !d.out.CheckRow(&localnet.Row) {
		return
	}
	sw := d.switchOf(localnet)
	neutronID := intent.NetworkOfSwitch(ovsdb.Value(sw).Name)
	network := driver.MappedNetwork(&localnet.Row, localnet.localnet, m, neutronID)
	isProvider := d.out.AddNetwork(network, d.policy)

	// Without its switch the network is still in the Intent, but no port can be matched to it.
	if sw == nil || !d.out.CheckRow(sw) {
		return
	}
	d.bridged[sw.Name] = true
	if isProvider && d.providers[sw.Name] == "" {
		d.providers[sw.Name] = network.ID
	}
}

// exposeAll exposes the workloads and gateways of this chassis, and all that follows them. The networks must
// have been added before. It returns the routers that have an exposed gateway.
func (d *decider) exposeAll() []*localRouter {
	workloads, gateways := d.placedHere()
	for _, port := range workloads {
		d.exposeWorkload(port)
	}

	for _, port := range gateways {
		r := ovsdb.Value(d.routerOf(port))
		d.out.AddRouter(intent.Router{Neutron: r.Neutron, GatewayPort: port.Name, Pinned: r.pinned()})
	}
	routers := d.exposeGateways(gateways)

	if d.policy.Tenants != intent.TenantsNone {
		for _, r := range routers {
			d.exposeTenantSubnets(r)
		}
		if !d.policy.AdvertiseSubnets {
			d.exposeTenantPorts()
		}
	}

	// Load balancers come after the tenant subnets, since a VIP may lie in one of them.
	for _, r := range routers {
		servedVIPs := d.exposeLoadBalancers(r)
		d.exposeCentralisedFIPs(r, servedVIPs)
	}
	return routers
}

// exposeWorkload exposes the distributed floating IPs of a workload of this chassis, and its own addresses
// if it is on a provider network.
func (d *decider) exposeWorkload(port *port) {
	if !d.out.CheckRow(&port.Row) {
		return
	}

	whyInactive := d.rules.WhyInactive(&port.Port)
	network, onProvider := d.providers[port.switchName]
	switch {
	case whyInactive != "":
		d.out.SkipAddresses(port.Addresses(), port.Origin("the port is "+whyInactive))
	case !onProvider:
		why := d.out.WhyTenantSkipped(intent.NetworkOfSwitch(port.switchName), d.policy)
		d.out.SkipAddresses(port.Addresses(), port.Origin(why))
	case port.noAddresses:
		d.out.AddFault(port.Origin("addresses: the column is empty"))
	default:
		why := "the port is up on this chassis"
		if port.Migrating {
			why = "the port is migrating from this chassis"
		}
		d.rules.ExposeProviderPort(d.out, network, &port.Port, driver.PermanentNeighbours, why)
	}

	for _, fip := range d.fipsByPort.All(port.Name) {
		d.exposeDistributedFIP(fip, port, whyInactive)
	}
}

// whyNotProvider is like driver.Builder.WhyNotProvider, and adds the name of the switch to the reason.
func (d *decider) whyNotProvider(switchName string) string {
	if switchName == "" {
		return "it has no neutron:network_name"
	}
	why := d.out.WhyNotProvider(intent.NetworkOfSwitch(switchName))
	return strings.Replace(why, "its network", "its network "+switchName, 1)
}
