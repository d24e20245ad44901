package driver

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// PortColumns are those that ovn-northd copies from a Logical_Switch_Port to its
// Port_Binding, so that both drivers can judge a port by the same rules.
type PortColumns struct {
	Type, Parent            string
	Addresses, PortSecurity []string
	Options, ExternalIDs    map[string]string
}

// PortOptions lists the options that Parser.Port reads.
func PortOptions() []string {
	return []string{"requested-chassis", "virtual-ip", "virtual-parents", maxRateOption, minRateOption, burstOption}
}

// PortKeys lists the external_ids that Parser.Port and Parser.Scopes read.
func PortKeys() []string {
	return []string{
		"neutron:cidrs", "neutron:host_id", "neutron:parent_hostname", "neutron:port_name", "neutron:project_id",
		"neutron:device_owner", scopeKey4, scopeKey6,
	}
}

const gatewayOwner, typeMetadata = "network:router_gateway", "localport"

var interfaceOwners = []string{
	"network:router_interface", "network:router_interface_distributed",
	"network:ha_router_replicated_interface", "network:router_ha_interface",
}

// InterfaceOwners lists the device owners that Neutron counts as a router's interface.
// A cloud that was converted from ML2/OVS still has the last three.
func InterfaceOwners() []string { return slices.Clone(interfaceOwners) }

// Port is a port of a logical switch.
type Port struct {
	Row
	// Workload is set for the port of a VM, a trunk's subport or a virtual port.
	Workload bool
	// Up says that OVN has bound the port and installed its flows.
	Up bool
	// Disabled is the enabled column, which only the Northbound database has.
	Disabled bool
	// Migrating is set while a live migration requests a second chassis.
	Migrating bool
	// Move is set only in a copy that is made for the chassis at either end of that.
	Move intent.Move
	// RouterGateway and RouterInterface are set for the ports that a router has on a switch.
	RouterGateway, RouterInterface bool
	// metadata is set for the port from which a network serves its guests' metadata.
	metadata bool
	// anyMAC is set if the port takes frames for addresses that OVN does not know.
	anyMAC bool
	// Requested is the chassis that may bind the port, by its name or its host's. In
	// a migration it is the source. Host is where Neutron last saw the port up.
	Requested, Host string
	// Destination is the second chassis of a migration.
	Destination string
	// Parent is the port of a subport's trunk.
	Parent    string
	Virtual   *Virtual
	Endpoints []Endpoint
	CIDRs     []netip.Prefix
	// rates is nil for nearly all ports.
	rates *intent.Rates
	// security is parsed on demand, since only the parents of virtual ports need it.
	security []string
}

// Virtual is an address that moves between ports, as with keepalived.
type Virtual struct {
	// IP is the address whose ARP or neighbour advertisement OVN follows.
	IP      netip.Addr
	Parents []string
	// Master is the parent that has the address, where that is known.
	Master string
}

// Port reads all but Row and Up. The addresses column has the name what.
func (p *Parser) Port(what string, c PortColumns) Port {
	port := Port{Workload: c.Type == "" || c.Type == "virtual", anyMAC: slices.Contains(c.Addresses, "unknown")}
	owner := c.ExternalIDs["neutron:device_owner"]
	port.RouterGateway, port.RouterInterface, port.metadata = owner == gatewayOwner, slices.Contains(interfaceOwners, owner), c.Type == typeMetadata
	port.CIDRs = p.CIDRs("neutron:cidrs", c.ExternalIDs["neutron:cidrs"])
	port.Endpoints = p.Endpoints(what, c.Addresses, port.CIDRs)
	switch c.Type {
	case "":
		port.Parent, port.Host = p.Name("parent_name", c.Parent), p.Key(c.ExternalIDs, "neutron:host_id")
		port.rates = parseRates(c.Options)
		port.security = Sorted(c.PortSecurity[:min(len(c.PortSecurity), MaxItems)])
		if requested := p.list("requested-chassis", c.Options["requested-chassis"]); len(requested) > 0 {
			port.Requested, port.Migrating = p.Name("requested-chassis", requested[0]), len(requested) > 1
			if port.Migrating {
				port.Destination = p.Name("requested-chassis", requested[1])
			}
		}
	case "virtual":
		port.Host = cmp.Or(p.Key(c.ExternalIDs, "neutron:parent_hostname"), p.Key(c.ExternalIDs, "neutron:host_id"))
		port.Virtual = &Virtual{
			IP:      p.Prefix("virtual-ip", c.Options["virtual-ip"]).Addr(),
			Parents: p.Names("virtual-parents", c.Options["virtual-parents"]),
		}
	}
	return port
}

// PortRow is Row for a port of a switch.
func (p *Parser) PortRow(table, id, name string, externalIDs map[string]string) Row {
	project := intent.Project(p.Key(externalIDs, "neutron:project_id"))
	row := p.NeutronRow(table, id, name, portResource(name, externalIDs))
	row.Project = project
	return row
}

// portResource describes a port by its row, if Neutron has written that.
func portResource(name string, externalIDs map[string]string) intent.Resource {
	if externalIDs["neutron:cidrs"] == "" {
		return intent.Resource{}
	}
	return Resource(intent.ResourcePort, name, externalIDs["neutron:port_name"])
}

// Resource is zero without an ID. Its texts are only shown, so an over-long one
// is cut and is no fault.
func Resource(kind intent.ResourceKind, id, name string) intent.Resource {
	if id == "" {
		return intent.Resource{}
	}
	cut := func(s string) string { return strings.ToValidUTF8(s[:min(len(s), MaxName)], "") }
	return intent.Resource{Kind: kind, ID: cut(id), Name: cut(name)}
}

// Addresses returns those of the port's endpoints.
func (p *Port) Addresses() []netip.Prefix { return CIDRsOf(p.Endpoints) }

// Holds reports whether the port has or reserves an address.
func (p *Port) Holds(ip netip.Addr) bool { return Holds(p.CIDRs, ip) || Holds(p.Addresses(), ip) }

// admits returns the MAC under which port security lets the port use an address.
func (p *Port) admits(ip netip.Addr) (mac state.MAC, admitted bool) {
	for _, entry := range p.security {
		var parser Parser // OVN ignores a malformed item too.
		fields := parser.list("", entry)
		for _, item := range fields[min(1, len(fields)):] {
			if parser.Prefix("", item).Contains(ip) {
				return parser.MAC("", fields[0]), true
			}
		}
	}
	if len(p.security) == 0 && len(p.Endpoints) > 0 {
		mac = p.Endpoints[0].MAC
	}
	return mac, len(p.security) == 0
}

// Pairs returns the single addresses that port security allows besides the port's own.
func (p *Port) Pairs() (pairs []netip.Addr) {
	if len(p.security) == 1 && strings.Count(p.security[0], " ") <= len(p.Endpoints) {
		return nil // As for nearly all ports.
	}
	for _, entry := range p.security {
		var parser Parser
		for _, item := range parser.list("", entry) {
			if ip, err := netip.ParseAddr(item); err == nil && !p.Holds(ip) {
				pairs = append(pairs, ip)
			}
		}
	}
	return pairs
}

// Ports finds the ports of one view, and judges those that depend on others.
type Ports struct {
	// Named returns nil for a port that does not exist.
	Named    func(name string) *Port
	Disabled func(*Port) bool
}

// Carrier returns the port that a VM is plugged into: a subport's parent, or
// else the port itself.
func (ports Ports) Carrier(p *Port) *Port {
	if p.Parent != "" {
		return cmp.Or(ports.Named(p.Parent), p)
	}
	return p
}

// masters returns the parents of a virtual port that may have its address.
func (ports Ports) masters(v *Virtual) (masters []*Port) {
	for _, name := range v.Parents {
		if v.Master == "" || v.Master == name {
			if parent := ports.Named(name); parent != nil {
				masters = append(masters, parent)
			}
		}
	}
	return masters
}

// disabled ignores a virtual port's own flag, since no packet passes that port.
// Octavia's amphorae, for one, keep theirs disabled.
func (ports Ports) disabled(p *Port) bool {
	if p.Virtual == nil {
		return ports.Disabled(p)
	}
	masters := ports.masters(p.Virtual)
	return len(masters) > 0 && !slices.ContainsFunc(masters, func(m *Port) bool { return !ports.Disabled(m) })
}

// Refusal says why a workload takes no packets, or "". OVN marks a port down for
// a moment during a live migration, which does not count.
func (ports Ports) Refusal(p *Port) string {
	switch {
	case !p.Up && !ports.Carrier(p).Migrating && p.Move == intent.Staying:
		return "down"
	case ports.disabled(p):
		return "disabled"
	}
	return ""
}

// RemoteRefusal is Refusal for the port behind a centralised floating IP, which
// is withdrawn only if it is certain that the router cannot reach that port.
// Bridged says that the port's network has a localnet port on this chassis.
func (ports Ports) RemoteRefusal(p *Port, bridged bool) string {
	switch {
	case !p.Workload:
		return ""
	case ports.disabled(p):
		return "disabled"
	// OVN sends to an unbound port through the localnet port, as for bare metal, or
	// to whoever answers for it.
	case bridged, p.anyMAC && p.Requested == "":
		return ""
	// Neutron forgets the host of a VM that stays down, but not in the moment that
	// its binding takes to move.
	case p.Virtual == nil && ports.Carrier(p).Host != "":
		return ""
	}
	return ports.Refusal(p)
}

// InUse returns the endpoints of a workload that a guest may use. For a virtual
// port, those have the MAC of the master, or none if it is not known.
func (ports Ports) InUse(b *Builder, p *Port) []Endpoint {
	if p.Virtual == nil {
		return p.Endpoints
	}
	var used []Endpoint
	masters := ports.masters(p.Virtual)
	for _, e := range p.Endpoints {
		ip := e.CIDR.Addr()
		e.MAC = state.MAC{}
		admitted := ip == p.Virtual.IP || len(masters) == 0
		for _, master := range masters {
			mac, ok := master.admits(ip)
			if admitted = admitted || ok; len(masters) == 1 {
				e.MAC = mac
			}
		}
		if admitted {
			used = append(used, e)
		} else {
			b.Miss(Host(ip), p.Origin("it is no allowed address pair of the virtual port's parent"))
		}
	}
	return used
}

// ExposeTenant announces the addresses of a workload on a tenant network,
// wherever it is bound.
func (ports Ports) ExposeTenant(b *Builder, segment string, p *Port) {
	if !b.Usable(&p.Row) {
		return
	}
	if why := ports.Refusal(p); why != "" {
		b.MissAll(p.Addresses(), p.Origin("the port is "+why))
		return
	}
	for _, e := range ports.InUse(b, p) {
		b.tenant(segment, intent.Address{IP: e.CIDR.Addr(), Kind: intent.KindTenantPort, Unsteady: ports.Carrier(p).Migrating, Origin: p.Origin("")})
	}
}

// ExposeProvider announces the addresses of a local workload on a provider
// network. With pin, a VM's neighbour entries are permanent. A virtual port's
// never are: the kernel follows the master's own announcements.
func (ports Ports) ExposeProvider(b *Builder, network intent.NetworkID, p *Port, pin bool, why string) {
	b.UsesSubnets(network, p.CIDRs)
	b.limitPort(p, network)
	for _, e := range ports.InUse(b, p) {
		ip := e.CIDR.Addr()
		a := intent.Address{IP: ip, Kind: intent.KindPort, Network: network, Proxies: Proxies(ip, p.CIDRs), Origin: p.Origin(Reason(p.Move, why))}
		a.Move, a.Unsteady = p.Move, p.Move >= intent.Arrived
		switch {
		case p.Virtual != nil:
			a.Kind, a.Responder = intent.KindVirtualPort, e.MAC
		case pin:
			a.MAC = e.MAC
		}
		b.Expose(a)
	}
}
