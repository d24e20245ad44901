package driver

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// PortColumns holds the columns that ovn-northd copies from a Logical_Switch_Port to its Port_Binding.
// They let both drivers apply the same rules to a port.
type PortColumns struct {
	Type, Parent            string
	Addresses, PortSecurity []string
	Options, ExternalIDs    map[string]string
}

// PortOptions lists the options that Parser.Port reads.
func PortOptions() []string {
	return []string{"requested-chassis", "virtual-ip", "virtual-parents", maxRateOption, minRateOption, burstOption}
}

// PortKeys lists the external_ids that Parser.Port, Parser.PortRow and Parser.Scopes read.
func PortKeys() []string {
	return []string{
		"neutron:cidrs", "neutron:host_id", "neutron:parent_hostname", "neutron:port_name", "neutron:project_id",
		"neutron:device_owner", scopeKey4, scopeKey6,
	}
}

// These are values of a port's type column.
const (
	typeVM       = "" // Also the type of a trunk's subport.
	typeVirtual  = "virtual"
	typeMetadata = "localport"
)

// gatewayOwner is the neutron:device_owner of a router's gateway port.
const gatewayOwner = "network:router_gateway"

// interfaceOwners holds the values of neutron:device_owner that mark a router's interface. A cloud that
// was converted from ML2/OVS still has the last three.
var interfaceOwners = []string{
	"network:router_interface",
	"network:router_interface_distributed",
	"network:ha_router_replicated_interface",
	"network:router_ha_interface",
}

// InterfaceOwners lists the values of neutron:device_owner that mark a router's interface.
func InterfaceOwners() []string { return slices.Clone(interfaceOwners) }

// Port is a port of a logical switch, as either database describes it.
type Port struct {
	Row
	// Workload is set for the port of a VM, the subport of a trunk, and a virtual port.
	Workload bool
	// Up says that OVN has bound the port and installed its flows.
	Up bool
	// Disabled is set if the enabled column is false. Only the Northbound database has that column.
	Disabled bool
	// Migrating is set while requested-chassis names a second chassis, for a live migration.
	Migrating bool
	// Move is this chassis's part in that migration. It is never set in a stored row, only in a copy
	// that Decide makes.
	Move intent.Move
	// RouterGateway and RouterInterface are set for the switch's side of a link to a router.
	RouterGateway, RouterInterface bool
	// metadata is set for the port on which a network serves metadata to its guests.
	metadata bool
	// takesUnknownMACs is set if the port's addresses include "unknown". OVN then also delivers to it the
	// frames for MACs that no port has.
	takesUnknownMACs bool

	// RequestedChassis is the first entry of requested-chassis: the name or the host name of the chassis
	// that may bind the port. During a migration that is the source.
	RequestedChassis string
	// DestinationChassis is the second entry of requested-chassis, which is the destination of a migration.
	DestinationChassis string
	// NeutronHost is the host on which Neutron last saw the port up.
	NeutronHost string

	// Parent is set for a subport, and is the name of its trunk's parent port.
	Parent string
	// Virtual is set for a virtual port.
	Virtual *Virtual

	// Endpoints holds the addresses for which OVN delivers packets to the port.
	Endpoints []Endpoint
	// CIDRs holds the addresses that Neutron has allocated to the port, each with the prefix length of its
	// subnet. A port that only reserves an address, as for a load balancer, has CIDRs but no Endpoints.
	CIDRs []netip.Prefix

	// rates is nil unless the port has QoS options, which few have.
	rates *intent.Rates
	// portSecurity holds the entries of port_security. Few decisions need them, so portsecurity.go
	// parses them on demand.
	portSecurity []string
	// mayHavePairs is set unless portSecurity is a single entry, with no more addresses than the port's own.
	mayHavePairs bool
}

// Virtual describes a virtual port: an address that moves between the ports of VMs, as with keepalived.
type Virtual struct {
	// IP is the address whose ARP or neighbour advertisements tell OVN which parent has the port.
	IP netip.Addr
	// Parents holds the names of the ports that may take the address.
	Parents []string
	// Master is the parent that has the address at present, or "" if that is not known.
	Master string
}

// Port reads a switch port. The caller fills in Row, Up and Disabled. addressColumn is the name that the
// database has for c.Addresses, and is used in faults.
func (p *Parser) Port(addressColumn string, c PortColumns) Port {
	owner := c.ExternalIDs["neutron:device_owner"]
	port := Port{
		Workload:         c.Type == typeVM || c.Type == typeVirtual,
		RouterGateway:    owner == gatewayOwner,
		RouterInterface:  slices.Contains(interfaceOwners, owner),
		metadata:         c.Type == typeMetadata,
		takesUnknownMACs: slices.Contains(c.Addresses, "unknown"),
	}
	port.CIDRs = p.CIDRs("neutron:cidrs", c.ExternalIDs["neutron:cidrs"])
	port.Endpoints = p.Endpoints(addressColumn, c.Addresses, port.CIDRs)

	switch c.Type {
	case typeVM:
		p.vmPort(&port, c)
	case typeVirtual:
		p.virtualPort(&port, c)
	}
	return port
}

// vmPort reads the columns that only the port of a VM or a subport has.
func (p *Parser) vmPort(port *Port, c PortColumns) {
	port.Parent = p.Name("parent_name", c.Parent)
	port.NeutronHost = p.Key(c.ExternalIDs, "neutron:host_id")
	port.rates = parseRates(c.Options)
	port.portSecurity = SortedSet(c.PortSecurity[:min(len(c.PortSecurity), MaxItems)])
	onlyOwnAddresses := len(port.portSecurity) == 1 && strings.Count(port.portSecurity[0], " ") <= len(port.Endpoints)
	port.mayHavePairs = !onlyOwnAddresses || strings.HasPrefix(port.portSecurity[0], vrrpKeyword)

	requested := p.list("requested-chassis", c.Options["requested-chassis"])
	if len(requested) > 0 {
		port.RequestedChassis = p.Name("requested-chassis", requested[0])
	}
	if len(requested) > 1 {
		port.Migrating = true
		port.DestinationChassis = p.Name("requested-chassis", requested[1])
	}
}

// virtualPort reads the columns that only a virtual port has.
func (p *Parser) virtualPort(port *Port, c PortColumns) {
	port.NeutronHost = cmp.Or(p.Key(c.ExternalIDs, "neutron:parent_hostname"), p.Key(c.ExternalIDs, "neutron:host_id"))
	port.Virtual = &Virtual{
		IP:      p.Prefix("virtual-ip", c.Options["virtual-ip"]).Addr(),
		Parents: p.Names("virtual-parents", c.Options["virtual-parents"]),
	}
}

// PortRow is like Row, for a switch port. It adds the port's project and its Neutron resource.
func (p *Parser) PortRow(table, id, name string, externalIDs map[string]string) Row {
	project := intent.Project(p.Key(externalIDs, "neutron:project_id"))
	row := p.NeutronRow(table, id, name, portResource(name, externalIDs))
	row.Project = project
	return row
}

// portResource returns the Neutron port that a row stands for. The row's name is that port's ID. A row
// without neutron:cidrs, such as a localnet port, stands for none.
func portResource(name string, externalIDs map[string]string) intent.Resource {
	if externalIDs["neutron:cidrs"] == "" {
		return intent.Resource{}
	}
	return Resource(intent.ResourcePort, name, externalIDs["neutron:port_name"])
}

// Addresses returns the addresses of the port's endpoints.
func (p *Port) Addresses() []netip.Prefix { return CIDRsOf(p.Endpoints) }

// HasAddress reports whether the port uses or reserves an address.
func (p *Port) HasAddress(ip netip.Addr) bool {
	return HasAddress(p.CIDRs, ip) || HasAddress(p.Addresses(), ip)
}
