package nb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

const (
	tableSwitch         = "Logical_Switch"
	tablePort           = "Logical_Switch_Port"
	tableRouter         = "Logical_Router"
	tableRouterPort     = "Logical_Router_Port"
	tableNAT            = "NAT"
	tableLoadBalancer   = "Load_Balancer"
	tableGatewayChassis = "Gateway_Chassis"
)

// database lists the tables, columns and map keys that the driver monitors. It omits the columns that only
// the EVPN driver reads.
func database() ovsdb.Database {
	return ovsdb.Database{Name: "OVN_Northbound", Tables: []ovsdb.Table{
		{
			Name:  tableSwitch,
			Model: &switchRow{},
			Rows:  ovsdb.ByValue,
			Omit:  []string{"external_ids"},
		},
		{
			Name:  tablePort,
			Model: &portRow{},
			Rows:  ovsdb.ByPattern,
			Parents: ovsdb.Parents{
				NamedIn: "external_ids", Key: "neutron:network_name",
				Table: tableSwitch, ListedIn: "ports",
			},
			Omit: []string{"dhcpv4_options", "dhcpv6_options"},
			Keys: map[string][]string{
				"options":      append(driver.PortOptions(), driver.LocalnetOptions()...),
				"external_ids": append(driver.PortKeys(), "neutron:network_name"),
			},
		},
		{
			Name:  tableRouter,
			Model: &routerRow{},
			Rows:  ovsdb.ByPattern,
			Keys: map[string][]string{
				"options":      {"chassis"},
				"external_ids": {"neutron:router_name"},
			},
		},
		{
			Name:  tableRouterPort,
			Model: &routerPortRow{},
			Rows:  ovsdb.ByPattern,
			Keys: map[string][]string{
				"external_ids": {"neutron:is_ext_gw", "neutron:network_name"},
			},
			Optional: map[string]string{
				"status": "router gateways and all that follows them, unless the Southbound bindings can be read",
			},
		},
		{
			Name:  tableNAT,
			Model: &natRow{},
			Rows:  ovsdb.ByValue,
			Keys: map[string][]string{
				"external_ids": {"neutron:fip_network_id", "neutron:fip_id", "neutron:fip_port_id"},
			},
			// Nothing is lost without gateway_port, since the gateway is then found through the router.
			Optional: map[string]string{"gateway_port": ""},
		},
		{
			Name:            tableLoadBalancer,
			Model:           &loadBalancerRow{},
			Rows:            ovsdb.ByValue,
			DisabledWithout: "load balancers and port forwarding",
		},
		{Name: tableGatewayChassis, Model: &gatewayChassisRow{}, Rows: ovsdb.ByValue},
		{Name: driver.TableHAChassis, Model: &haChassisRow{}, Rows: ovsdb.ByValue},
		driver.HAGroupTable(),
	}}
}

// The types below are the rows as they arrive from the server. rows.go parses them.

// switchRow lacks the ports column on purpose: it is as long as the network is large. A port names its
// switch in neutron:network_name instead.
type switchRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type portRow struct {
	UUID         string            `ovsdb:"_uuid"`
	Name         string            `ovsdb:"name"`
	Type         string            `ovsdb:"type"`
	Addresses    []string          `ovsdb:"addresses"`
	PortSecurity []string          `ovsdb:"port_security"`
	ParentName   *string           `ovsdb:"parent_name"`
	Enabled      *bool             `ovsdb:"enabled"`
	Up           *bool             `ovsdb:"up"`
	Tag          *int              `ovsdb:"tag"`
	TagRequest   *int              `ovsdb:"tag_request"`
	DHCPv4       *string           `ovsdb:"dhcpv4_options"`
	DHCPv6       *string           `ovsdb:"dhcpv6_options"`
	Options      map[string]string `ovsdb:"options"`
	ExternalIDs  map[string]string `ovsdb:"external_ids"`
}

type routerRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Ports       []string          `ovsdb:"ports"`
	NAT         []string          `ovsdb:"nat"`
	Enabled     *bool             `ovsdb:"enabled"`
	Options     map[string]string `ovsdb:"options"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type routerPortRow struct {
	UUID           string            `ovsdb:"_uuid"`
	Name           string            `ovsdb:"name"`
	MAC            string            `ovsdb:"mac"`
	Networks       []string          `ovsdb:"networks"`
	Enabled        *bool             `ovsdb:"enabled"`
	GatewayChassis []string          `ovsdb:"gateway_chassis"`
	HAChassisGroup *string           `ovsdb:"ha_chassis_group"`
	Status         map[string]string `ovsdb:"status"`
	ExternalIDs    map[string]string `ovsdb:"external_ids"`
}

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

type loadBalancerRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	VIPs        map[string]string `ovsdb:"vips"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type gatewayChassisRow struct {
	UUID    string `ovsdb:"_uuid"`
	Chassis string `ovsdb:"chassis_name"`
}

// haChassisRow has the same columns, but each table needs a type of its own.
type haChassisRow gatewayChassisRow
