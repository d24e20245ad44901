package nb

import (
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

const (
	tableGlobal       = "NB_Global"
	tableSwitch       = "Logical_Switch"
	tablePort         = "Logical_Switch_Port"
	tableRouter       = "Logical_Router"
	tableRouterPort   = "Logical_Router_Port"
	tableNAT          = "NAT"
	tableLoadBalancer = "Load_Balancer"
)

// database omits the columns that only the EVPN driver reads.
func database() ovsdb.Database {
	return ovsdb.Database{Name: "OVN_Northbound", Tables: []ovsdb.Table{
		{Name: tableGlobal, Model: &globalRow{}},
		{Name: tableSwitch, Model: &switchRow{}, Streamed: true, Omit: []string{"external_ids"}},
		{Name: tablePort, Model: &portRow{}, Streamed: true, Omit: []string{"dhcpv4_options", "dhcpv6_options"}, Keys: map[string][]string{
			"options": {"requested-chassis", "network_name"},
			"external_ids": append([]string{
				"neutron:network_name", "neutron:cidrs", "neutron:host_id", "neutron:parent_hostname",
				"neutron:device_owner", "neutron:device_id",
			}, driver.ScopeKeys()...),
		}},
		{Name: tableRouter, Model: &routerRow{}},
		{Name: tableRouterPort, Model: &routerPortRow{}, Optional: map[string]string{
			"status": "router gateways, centralised floating IPs, tenant networks, load balancers and port forwarding",
		}},
		// Without gateway_port, a NAT row is found through its router.
		{Name: tableNAT, Model: &natRow{}, Optional: map[string]string{"gateway_port": ""}, Streamed: true, Keys: map[string][]string{
			"external_ids": {"neutron:fip_network_id"},
		}},
		{Name: tableLoadBalancer, Model: &balancerRow{}, Without: "load balancers and port forwarding"},
	}}
}

type globalRow struct {
	UUID        string            `ovsdb:"_uuid"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type switchRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Ports       []string          `ovsdb:"ports"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type portRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Type        string            `ovsdb:"type"`
	Addresses   []string          `ovsdb:"addresses"`
	Up          *bool             `ovsdb:"up"`
	Tag         *int              `ovsdb:"tag"`
	TagRequest  *int              `ovsdb:"tag_request"`
	DHCPv4      *string           `ovsdb:"dhcpv4_options"`
	DHCPv6      *string           `ovsdb:"dhcpv6_options"`
	Options     map[string]string `ovsdb:"options"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type routerRow struct {
	UUID  string   `ovsdb:"_uuid"`
	Name  string   `ovsdb:"name"`
	Ports []string `ovsdb:"ports"`
	NAT   []string `ovsdb:"nat"`
}

func (r *routerRow) CloneModel() ovsdb.Model        { return ovsdb.Clone(r) }
func (r *routerRow) CloneModelInto(dst ovsdb.Model) { ovsdb.CloneInto(r, dst) }

type routerPortRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	MAC         string            `ovsdb:"mac"`
	Networks    []string          `ovsdb:"networks"`
	Status      map[string]string `ovsdb:"status"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

func (r *routerPortRow) CloneModel() ovsdb.Model        { return ovsdb.Clone(r) }
func (r *routerPortRow) CloneModelInto(dst ovsdb.Model) { ovsdb.CloneInto(r, dst) }

type natRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Type        string            `ovsdb:"type"`
	ExternalIP  string            `ovsdb:"external_ip"`
	ExternalMAC *string           `ovsdb:"external_mac"`
	LogicalIP   string            `ovsdb:"logical_ip"`
	LogicalPort *string           `ovsdb:"logical_port"`
	GatewayPort *string           `ovsdb:"gateway_port"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type balancerRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	VIPs        map[string]string `ovsdb:"vips"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}
