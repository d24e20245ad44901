package nb

import (
	"cmp"
	"net/netip"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

// neutronPrefix turns the ID of a network or router into its name in OVN.
const neutronPrefix = "neutron-"

// routerID accepts both forms: Neutron has written its keys with and without
// the prefix.
func routerID(name string) string { return strings.TrimPrefix(name, neutronPrefix) }

type global struct {
	driver.Row
	centralised bool
}

func parseGlobal(r *globalRow) *global {
	return &global{
		Row:         driver.Row{Table: tableGlobal, ID: r.UUID, Name: r.UUID},
		centralised: strings.EqualFold(r.ExternalIDs["neutron:fip-distributed"], "false"),
	}
}

// parseNamed reads a switch or a router.
func parseNamed(table, id, name string) *driver.Row {
	var p driver.Parser
	return new(p.Row(table, id, name))
}

type portKind uint8

const (
	portOther portKind = iota
	portVM
	portVirtual
	portLocalnet
	portInterface
)

// port is a Logical_Switch_Port.
type port struct {
	driver.Row
	kind portKind
	up   bool
	// bare is set when the addresses column is empty.
	bare bool
	vlan state.VLAN
	// network is the name of the port's switch.
	network string
	// hosts is where the port is placed: two hosts during a live migration.
	hosts     []string
	endpoints []driver.Endpoint
	cidrs     []netip.Prefix
	// physnet is set for a localnet port, and attachment for a router interface.
	physnet    string
	attachment *attachment
}

type attachment struct {
	router string
	scopes driver.Scopes
}

// active ignores the moment of a live migration at which OVN marks the port down.
func (p *port) active() bool { return p.up || len(p.hosts) > 1 }

func (p *port) workload() bool { return p.kind == portVM || p.kind == portVirtual }

func parsePort(r *portRow) *port {
	var p driver.Parser
	ids := r.ExternalIDs
	out := &port{up: ovsdb.Value(r.Up), bare: len(r.Addresses) == 0, network: p.Key(ids, "neutron:network_name")}
	var host string
	switch r.Type {
	case "":
		out.kind = portVM
		out.hosts = p.Names("requested-chassis", r.Options["requested-chassis"])
		host = p.Key(ids, "neutron:host_id")
	case "virtual":
		out.kind = portVirtual
		host = cmp.Or(p.Key(ids, "neutron:parent_hostname"), p.Key(ids, "neutron:host_id"))
	case "localnet":
		out.kind, out.up = portLocalnet, false
		out.physnet = p.Key(r.Options, "network_name")
		// Until northd has copied the request, the network must not look flat.
		out.vlan = p.VLAN(cmp.Or(ovsdb.Value(r.Tag), ovsdb.Value(r.TagRequest)))
	case "router":
		if ids["neutron:device_owner"] == "network:router_interface" {
			out.kind = portInterface
			out.attachment = &attachment{router: routerID(p.Key(ids, "neutron:device_id")), scopes: p.Scopes(ids)}
		}
	}
	if len(out.hosts) == 0 && host != "" {
		out.hosts = []string{host}
	}
	if out.kind != portLocalnet {
		out.cidrs = p.CIDRs("neutron:cidrs", ids["neutron:cidrs"])
		out.endpoints = p.Endpoints("addresses", r.Addresses, out.cidrs)
	}
	out.Row = p.Row(tablePort, r.UUID, r.Name)
	return out
}

// routerPort is a Logical_Router_Port.
type routerPort struct {
	driver.Row
	// chassis hosts the port, if it is a gateway.
	chassis string
	network string
	router  string
	mac     state.MAC
	cidrs   []netip.Prefix
}

func parseRouterPort(r *routerPortRow) *routerPort {
	var p driver.Parser
	out := &routerPort{
		chassis: p.Key(r.Status, "hosting-chassis"),
		network: p.Key(r.ExternalIDs, "neutron:network_name"),
		router:  routerID(p.Key(r.ExternalIDs, "neutron:router_name")),
		mac:     p.MAC("mac", r.MAC),
		cidrs:   p.CIDRSet("networks", r.Networks),
	}
	out.Row = p.Row(tableRouterPort, r.UUID, r.Name)
	return out
}

// nat is a floating IP or an SNAT rule.
type nat struct {
	driver.Row
	floating, snat bool
	// translated is the inner side of an SNAT rule.
	translated netip.Prefix

	ip      netip.Addr
	mac     state.MAC
	port    string
	network string
	// gateway is the UUID of a router port, where Neutron and the schema give one.
	gateway string
}

// distributed reports that OVN handles the floating IP where its port is.
func (n *nat) distributed() bool { return n.port != "" && !n.mac.IsZero() }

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
		out.gateway = ovsdb.Value(r.GatewayPort)
		if id := p.Key(r.ExternalIDs, "neutron:fip_network_id"); id != "" {
			out.network = neutronPrefix + id
		} else {
			p.Failf("neutron:fip_network_id", "the key is missing")
		}
	}
	out.Row = p.Row(tableNAT, r.UUID, "")
	return out
}

// balancer is a Load_Balancer: one of Octavia, or a port forwarding.
type balancer struct {
	driver.Row
	forwarding bool
	// idle is set while vips is empty.
	idle    bool
	routers []string
	vips    []netip.Prefix
	fips    []netip.Prefix
	// port holds the first VIP, and morePorts the additional ones.
	port      string
	morePorts []string
}

func parseBalancer(r *balancerRow) *balancer {
	var p driver.Parser
	ids := r.ExternalIDs
	out := &balancer{forwarding: strings.HasPrefix(r.Name, "pf-floatingip-"), idle: len(r.VIPs) == 0}
	cidrs := func(key, more string) []netip.Prefix {
		return append(p.CIDRs(key, ids[key]), p.CIDRs(more, ids[more])...)
	}
	routersKey := "lr_ref"
	if out.forwarding {
		routersKey = "neutron:router_name"
		out.vips = p.VIPs(r.VIPs)
	} else {
		out.vips = cidrs("neutron:vip", "neutron:additional_vips")
		out.fips = cidrs("neutron:vip_fip", "neutron:additional_vip_fips")
		out.port = p.Key(ids, "neutron:vip_port_id")
		out.morePorts = p.Names("neutron:additional_vip_port_ids", ids["neutron:additional_vip_port_ids"])
	}
	for _, name := range p.Names(routersKey, ids[routersKey]) {
		out.routers = append(out.routers, routerID(name))
	}
	out.routers = driver.Sorted(out.routers)
	out.Row = p.Row(tableLoadBalancer, r.UUID, r.Name)
	return out
}
