package nb

import (
	"cmp"
	"net/netip"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// OVN's names are Neutron's IDs with these prefixes.
const (
	// neutronPrefix turns the ID of a network or a router into the name of its switch or router.
	neutronPrefix = "neutron-"
	// routerPortPrefix turns the name of a router's port on a switch into the name of the
	// Logical_Router_Port at the other end of the link.
	routerPortPrefix = "lrp-"
)

// routerID returns the Neutron ID of a router. Neutron has written references to routers both with and
// without the prefix, so both forms are accepted.
func routerID(name string) string { return strings.TrimPrefix(name, neutronPrefix) }

// isDisabled reads an enabled column. An empty column means enabled.
func isDisabled(enabled *bool) bool { return enabled != nil && !*enabled }

// parseSwitch reads a Logical_Switch, of which only the name matters.
func parseSwitch(r *switchRow) *driver.Row {
	var p driver.Parser
	return new(p.Row(tableSwitch, r.UUID, r.Name))
}

// port is a Logical_Switch_Port.
type port struct {
	driver.Port
	// noAddresses is set if the addresses column is empty.
	noAddresses bool
	// switchName is from neutron:network_name. A localnet port has none: see tables.localnetSwitches.
	switchName string
	// localnet is set only for a localnet port.
	localnet *driver.Localnet
	// scopes is set only for the switch's side of a router interface.
	scopes *driver.Scopes
}

// shared returns the part of a port that package driver works with, or nil for nil.
func (p *port) shared() *driver.Port {
	if p == nil {
		return nil
	}
	return &p.Port
}

// host returns where the Northbound database places the port, as a chassis name or a host name. It is ""
// for a subport, which is wherever its parent is.
func (p *port) host() string {
	if p.Parent != "" {
		return ""
	}
	return cmp.Or(p.RequestedChassis, p.NeutronHost)
}

func parsePort(r *portRow) *port {
	var p driver.Parser
	out := &port{
		noAddresses: len(r.Addresses) == 0,
		switchName:  p.Key(r.ExternalIDs, "neutron:network_name"),
	}

	if r.Type == "localnet" {
		// Until ovn-northd has copied tag_request to tag, a VLAN network must not look like a flat one.
		tag := cmp.Or(ovsdb.Value(r.Tag), ovsdb.Value(r.TagRequest))
		out.localnet = p.Localnet(r.Options, tag)
	} else {
		out.Port = p.Port("addresses", driver.PortColumns{
			Type:         r.Type,
			Parent:       ovsdb.Value(r.ParentName),
			Addresses:    r.Addresses,
			PortSecurity: r.PortSecurity,
			Options:      r.Options,
			ExternalIDs:  r.ExternalIDs,
		})
		out.Up = ovsdb.Value(r.Up)
	}
	if r.Type == "router" && out.RouterInterface {
		out.scopes = new(p.Scopes(r.ExternalIDs))
	}

	out.Disabled = isDisabled(r.Enabled)
	out.Row = p.PortRow(tablePort, r.UUID, r.Name, r.ExternalIDs)
	return out
}

// router is a Logical_Router.
type router struct {
	driver.Row
	disabled bool
	// pinnedTo is the chassis in options:chassis, which runs the whole router. OVN calls that a gateway
	// router. It is "" for a distributed router.
	pinnedTo string
}

func (r *router) pinned() bool { return r.pinnedTo != "" }

func parseRouter(r *routerRow) *router {
	var p driver.Parser
	out := &router{disabled: isDisabled(r.Enabled), pinnedTo: p.Key(r.Options, "chassis")}
	resource := driver.Resource(intent.ResourceRouter, routerID(r.Name), r.ExternalIDs["neutron:router_name"])
	out.Row = p.NeutronRow(tableRouter, r.UUID, r.Name, resource)
	return out
}

// routerPort is a Logical_Router_Port: the router's side of a gateway or an interface.
type routerPort struct {
	driver.Row
	disabled bool
	// isGateway is set if Neutron marks the port as an external gateway.
	isGateway bool
	// candidates holds the UUIDs of the port's Gateway_Chassis rows and of its HA_Chassis_Group. They
	// name the chassis that may host a distributed router's gateway.
	candidates []string
	// hostingChassis is the chassis on which the gateway is active. It may be stale: ovn-northd does not
	// clear it when the candidates are removed or the router is disabled.
	hostingChassis string
	// switchName is the switch that the port is linked to.
	switchName string
	mac        state.MAC
	cidrs      []netip.Prefix
}

// scheduled reports whether Neutron has named any chassis that may host the port.
func (p *routerPort) scheduled() bool { return len(p.candidates) > 0 }

// switchPortName returns the name of the Logical_Switch_Port at the other end of the link.
func (p *routerPort) switchPortName() string { return strings.TrimPrefix(p.Name, routerPortPrefix) }

func compareRouterPorts(a, b *routerPort) int { return strings.Compare(a.Name, b.Name) }

func parseRouterPort(r *routerPortRow) *routerPort {
	var p driver.Parser
	out := &routerPort{
		disabled:       isDisabled(r.Enabled),
		isGateway:      r.ExternalIDs["neutron:is_ext_gw"] == "True",
		candidates:     driver.SortedSet(r.GatewayChassis),
		hostingChassis: p.Key(r.Status, "hosting-chassis"),
		switchName:     p.Key(r.ExternalIDs, "neutron:network_name"),
		mac:            p.MAC("mac", r.MAC),
		cidrs:          p.CIDRSet("networks", r.Networks),
	}
	if r.HAChassisGroup != nil {
		out.candidates = append(out.candidates, *r.HAChassisGroup)
	}
	out.Row = p.Row(tableRouterPort, r.UUID, r.Name)
	return out
}

// loadBalancer is a Load_Balancer.
type loadBalancer struct {
	driver.LoadBalancer
	// routerIDs holds the Neutron IDs of the routers that the row is attached to.
	routerIDs []string

	// The fields below are set only for Octavia's load balancers.

	// vips holds all its virtual IPs, including those that no listener serves.
	vips []netip.Prefix
	// vipPort is the name of the port that reserves the first VIP, and so tells the VIPs' network.
	vipPort string
}

func parseLoadBalancer(r *loadBalancerRow) *loadBalancer {
	var p driver.Parser
	ids := r.ExternalIDs
	shared, resource := p.LoadBalancer(r.Name, r.VIPs)
	out := &loadBalancer{LoadBalancer: shared}

	// Neutron and Octavia name the routers under different keys.
	routersKey := "neutron:router_name"
	if !out.PortForwarding {
		routersKey = "lr_ref"
		out.vipPort = p.Key(ids, "neutron:vip_port_id")
		for _, key := range []string{"neutron:vip", "neutron:additional_vips"} {
			out.vips = append(out.vips, p.CIDRs(key, ids[key])...)
		}
	}
	for _, name := range p.Names(routersKey, ids[routersKey]) {
		out.routerIDs = append(out.routerIDs, routerID(name))
	}
	out.routerIDs = driver.SortedSet(out.routerIDs)

	out.Row = p.NeutronRow(tableLoadBalancer, r.UUID, r.Name, resource)
	return out
}
