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

// neutronPrefix turns the ID of a network or router into its name in OVN.
const neutronPrefix = "neutron-"

// routerID accepts both forms: Neutron has written its keys with and without
// the prefix.
func routerID(name string) string { return strings.TrimPrefix(name, neutronPrefix) }

// parseSwitch reads only the name.
func parseSwitch(r *switchRow) *driver.Row {
	var p driver.Parser
	return new(p.Row(tableSwitch, r.UUID, r.Name))
}

// isDisabled reads an enabled column, whose default is true.
func isDisabled(enabled *bool) bool { return enabled != nil && !*enabled }

// port is a Logical_Switch_Port.
type port struct {
	driver.Port
	// bare is set when the addresses column is empty.
	bare bool
	// network is the name of the port's switch.
	network string
	// localnet is set for a localnet port, and scopes for a router interface.
	localnet *driver.Localnet
	scopes   *driver.Scopes
}

// host is where the Northbound database places the port, by the name of the
// chassis or of its host. A subport has no place of its own.
func (p *port) host() string {
	if p.Parent != "" {
		return ""
	}
	return cmp.Or(p.Requested, p.Host)
}

func parsePort(r *portRow) *port {
	var p driver.Parser
	ids := r.ExternalIDs
	out := &port{bare: len(r.Addresses) == 0, network: p.Key(ids, "neutron:network_name")}
	if r.Type == "localnet" {
		// Until northd has copied the request, the network must not look flat.
		out.localnet = p.Localnet(r.Options, cmp.Or(ovsdb.Value(r.Tag), ovsdb.Value(r.TagRequest)))
	} else {
		out.Port = p.Port("addresses", driver.PortColumns{
			Type: r.Type, Parent: ovsdb.Value(r.ParentName), Addresses: r.Addresses, PortSecurity: r.PortSecurity,
			Options: r.Options, ExternalIDs: ids,
		})
		out.Up = ovsdb.Value(r.Up)
	}
	if r.Type == "router" && out.RouterInterface {
		out.scopes = new(p.Scopes(ids))
	}
	out.Row, out.Disabled = p.PortRow(tablePort, r.UUID, r.Name, ids), isDisabled(r.Enabled)
	return out
}

// router is a Logical_Router.
type router struct {
	driver.Row
	disabled bool
	// pinned is the chassis that runs the whole router, if it is not distributed.
	pinned string
}

func parseRouter(r *routerRow) *router {
	var p driver.Parser
	out := &router{disabled: isDisabled(r.Enabled), pinned: p.Key(r.Options, "chassis")}
	out.Row = p.NeutronRow(tableRouter, r.UUID, r.Name, driver.Resource(intent.ResourceRouter, routerID(r.Name), r.ExternalIDs["neutron:router_name"]))
	return out
}

// routerPortPrefix turns the name of a router's port on a switch into that of
// its Logical_Router_Port.
const routerPortPrefix = "lrp-"

// routerPort is a Logical_Router_Port.
type routerPort struct {
	driver.Row
	disabled bool
	// external is set for what Neutron calls a gateway.
	external bool
	// schedulers has the UUIDs of a distributed gateway port's Gateway_Chassis rows and its group.
	schedulers []string
	// chassis is the one that is active. ovn-northd does not clear it when
	// the schedulers go, or the router is disabled.
	chassis string
	network string
	mac     state.MAC
	cidrs   []netip.Prefix
}

func (p *routerPort) scheduled() bool { return len(p.schedulers) > 0 }

// peer is the name of the port's other side, on a switch.
func (p *routerPort) peer() string { return strings.TrimPrefix(p.Name, routerPortPrefix) }

func parseRouterPort(r *routerPortRow) *routerPort {
	var p driver.Parser
	out := &routerPort{
		disabled:   isDisabled(r.Enabled),
		external:   r.ExternalIDs["neutron:is_ext_gw"] == "True",
		schedulers: driver.Sorted(r.GatewayChassis),
		chassis:    p.Key(r.Status, "hosting-chassis"),
		network:    p.Key(r.ExternalIDs, "neutron:network_name"),
		mac:        p.MAC("mac", r.MAC),
		cidrs:      p.CIDRSet("networks", r.Networks),
	}
	if r.HAChassisGroup != nil {
		out.schedulers = append(out.schedulers, *r.HAChassisGroup)
	}
	out.Row = p.Row(tableRouterPort, r.UUID, r.Name)
	return out
}

// nat is a floating IP or an SNAT rule.
type nat struct {
	driver.Row
	// routers holds the UUIDs of those that list the row. Neutron gives it one.
	routers        []string
	floating, snat bool
	// translated is the inner side of an SNAT rule.
	translated netip.Prefix

	ip      netip.Addr
	mac     state.MAC
	network string
	// port is the logical_port. Neutron clears it for a load balancer's member, so
	// target is the port that the address leads to in any case.
	port, target string
	// gateway is the UUID of a router port, where Neutron and the schema give one.
	gateway string
}

// distributed reports that a distributed router translates the floating IP where
// its port is. OVN goes by the row alone, whatever Neutron's option says.
func (n *nat) distributed() bool { return n.port != "" && !n.mac.IsZero() }

// uses reports whether the floating IP is reached through a port of its router.
func (n *nat) uses(port *routerPort) bool {
	return n.gateway == port.ID || n.gateway == "" && n.network == port.network
}

func parseNAT(r *natRow) *nat {
	var p driver.Parser
	out := &nat{floating: r.Type == "dnat_and_snat", snat: r.Type == "snat"}
	if out.snat {
		out.translated = p.Prefix("logical_ip", r.LogicalIP).Masked()
	}
	if out.floating {
		if out.ip = p.CIDR("external_ip", r.ExternalIP).Addr(); !out.ip.IsValid() {
			p.Failf("external_ip", "%.60q cannot be announced", r.ExternalIP)
		}
		out.mac = p.MAC("external_mac", ovsdb.Value(r.ExternalMAC))
		out.port = p.Name("logical_port", ovsdb.Value(r.LogicalPort))
		out.target = cmp.Or(out.port, p.Key(r.ExternalIDs, "neutron:fip_port_id"))
		out.gateway = ovsdb.Value(r.GatewayPort)
		if id := p.Key(r.ExternalIDs, "neutron:fip_network_id"); id != "" {
			out.network = neutronPrefix + id
		} else {
			p.Failf("neutron:fip_network_id", "the key is missing")
		}
	}
	out.Row = p.NeutronRow(tableNAT, r.UUID, "", driver.Resource(intent.ResourceFloatingIP, r.ExternalIDs["neutron:fip_id"], ""))
	return out
}

// balancer is a Load_Balancer.
type balancer struct {
	driver.Balancer
	routers []string
	// vips are Octavia's, whether or not they are served, and port holds the first.
	vips []netip.Prefix
	port string
}

func parseBalancer(r *balancerRow) *balancer {
	var p driver.Parser
	ids := r.ExternalIDs
	common, resource := p.Balancer(r.Name, r.VIPs)
	out := &balancer{Balancer: common}
	routersKey := "neutron:router_name"
	if !out.Forwarding {
		routersKey, out.port = "lr_ref", p.Key(ids, "neutron:vip_port_id")
		for _, key := range []string{"neutron:vip", "neutron:additional_vips"} {
			out.vips = append(out.vips, p.CIDRs(key, ids[key])...)
		}
	}
	for _, name := range p.Names(routersKey, ids[routersKey]) {
		out.routers = append(out.routers, routerID(name))
	}
	out.routers = driver.Sorted(out.routers)
	out.Row = p.NeutronRow(tableLoadBalancer, r.UUID, r.Name, resource)
	return out
}
