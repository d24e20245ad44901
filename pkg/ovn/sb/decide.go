package sb

import (
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// pass is one derivation of an Intent.
type pass struct {
	*view
	out    *driver.Builder
	policy intent.Policy
	judge  driver.Ports
	// providers holds the mapped provider networks by datapath, and mapped every
	// datapath with a mapped localnet port.
	providers map[string]intent.NetworkID
	mapped    map[string]bool
	// operators holds all datapaths of the cloud that are the operator's.
	operators func() map[string]bool
	// interfaces holds the results of interfacesOf.
	interfaces map[string][]driver.Interface
}

func (v *view) newPass(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) *pass {
	p := &pass{
		view: v, out: b, policy: policy, judge: v.workloads(),
		providers: map[string]intent.NetworkID{}, mapped: map[string]bool{}, interfaces: map[string][]driver.Interface{},
		operators: driver.KeysOf(func() []driver.Segment { return v.providerSegments(policy) }),
	}
	for _, m := range chassis.Mappings {
		p.providerNetworks(m)
	}
	return p
}

func (v *view) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	p := v.newPass(b, chassis, policy)
	self := v.chassisByName.First(chassis.ID)
	if self == nil {
		return
	}
	for _, port := range v.claimedBy(self) {
		if b.Usable(&port.Row) {
			p.localPort(v.seenFrom(self, port))
		}
	}
	routers := p.localRouters(p.hostedBy(self))
	if policy.Tenants != intent.TenantsNone {
		for _, r := range routers {
			p.tenantSubnets(r)
		}
		p.tenantPorts()
	}
	for _, r := range routers {
		p.centralisedFIPs(r, p.loadBalancers(r))
	}
	b.ProviderSubnets(v.subnets, v.providerSegments(policy))
}

// providerSegments lists those of the whole cloud.
func (v *view) providerSegments(policy intent.Policy) (segments []driver.Segment) {
	for _, port := range v.localnets.All(tableBinding) {
		s := driver.Segment{Localnet: port.localnet, Key: port.datapath, Network: v.networkOf(port.datapath)}
		if policy.Operator.Include(s.Network, s.Physnet, s.VLAN) {
			segments = append(segments, s)
		}
	}
	return segments
}

// claimedBy includes the workloads that are migrating to a chassis.
func (v *view) claimedBy(self *chassis) []*binding {
	return append(slices.Clip(v.workloadsByChassis.All(self.ID)), v.workloadsByAdditional.All(self.ID)...)
}

// seenFrom gives a migrating port its Move. Rows must not be modified, so that is a copy.
func (v *view) seenFrom(self *chassis, port *binding) *binding {
	if port.migration == nil {
		return port
	}
	moving := *port
	moving.Move = port.migration.Move(self.ID, self.Name)
	if parent := v.byName.First(port.Parent); parent != nil {
		moving.Move = driver.MoveOfSubport(moving.Move, parent.migration.Move(self.ID, self.Name))
	}
	return &moving
}

// hostedBy notes the gateways of a chassis, and returns them.
func (p *pass) hostedBy(self *chassis) []*binding {
	gateways := p.gatewaysByChassis.All(self.ID)
	for _, port := range gateways {
		p.out.Host(p.hosted(port))
	}
	return gateways
}

// providerNetworks gives a switch with several mapped segments the first one.
func (p *pass) providerNetworks(m intent.Mapping) {
	for _, port := range p.localnetsByPhysnet.All(string(m.Physnet)) {
		if !p.out.Usable(&port.Row) {
			continue
		}
		network := driver.MappedNetwork(&port.Row, port.localnet, m, p.networkOf(port.datapath))
		p.mapped[port.datapath] = true
		if p.out.NetworkIfOperators(network, p.policy) && p.providers[port.datapath] == "" {
			p.providers[port.datapath] = network.ID
		}
	}
}

func (p *pass) localPort(port *binding) {
	refusal := p.judge.Refusal(&port.Port)
	switch network, provider := p.providers[port.datapath]; {
	case refusal != "":
		p.out.MissAll(port.Addresses(), port.Origin("the port is "+refusal))
	case !provider:
		p.out.MissAll(port.Addresses(), port.Origin(p.out.NotExposedHere(p.networkOf(port.datapath), p.policy)))
	default:
		p.judge.ExposeProvider(p.out, network, &port.Port, false, "the port is bound to this chassis")
	}
	p.distributedFIPs(port, refusal)
}

func (p *pass) tenantPorts() {
	for _, datapath := range p.out.Segments() {
		for _, port := range p.workloadsByDatapath.All(datapath) {
			p.judge.ExposeTenant(p.out, datapath, &port.Port)
		}
	}
}
