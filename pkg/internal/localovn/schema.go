package localovn

import "ovn-bgp-agent/pkg/internal/ovsdb"

const database = "OVN_Northbound"

// table is a table of the northbound database that the agent writes.
type table struct {
	name string
	// model has the columns whose change calls for a pass.
	model ovsdb.Model
	// key has the columns that identify a row, among those of its parent.
	key []string
	// A row of a table with a parent exists while that one's column names it.
	parent *table
	column string
	// holds has the columns in which an operator's rows would go with one of ours.
	holds []string
}

type (
	names = []string
	dict  = map[string]string
)

const sessionsColumn = "bfd_sessions"

var (
	routers = &table{
		name: "Logical_Router", key: names{"name"}, holds: names{"ports", "static_routes", "policies", "nat", "load_balancer"},
		model: &struct {
			UUID     string `ovsdb:"_uuid"`
			Name     string `ovsdb:"name"`
			Ports    names  `ovsdb:"ports"`
			Routes   names  `ovsdb:"static_routes"`
			Policies names  `ovsdb:"policies"`
		}{},
	}
	routerPorts = &table{
		name: "Logical_Router_Port", key: names{"name"}, parent: routers, column: "ports",
		model: &struct {
			UUID     string `ovsdb:"_uuid"`
			Name     string `ovsdb:"name"`
			MAC      string `ovsdb:"mac"`
			Networks names  `ovsdb:"networks"`
			Chassis  names  `ovsdb:"gateway_chassis"`
		}{},
	}
	gatewayChassis = &table{
		name: "Gateway_Chassis", key: names{"name"}, parent: routerPorts, column: "gateway_chassis",
		model: &struct {
			UUID     string `ovsdb:"_uuid"`
			Chassis  string `ovsdb:"chassis_name"`
			Priority int    `ovsdb:"priority"`
		}{},
	}
	sessions = &table{
		name: "BFD", key: names{"logical_port", "dst_ip"},
		model: &struct {
			UUID   string  `ovsdb:"_uuid"`
			Port   string  `ovsdb:"logical_port"`
			Peer   string  `ovsdb:"dst_ip"`
			Status *string `ovsdb:"status"`
		}{},
	}
	routes = &table{
		name: "Logical_Router_Static_Route", key: names{"ip_prefix", "nexthop"}, parent: routers, column: "static_routes",
		model: &struct {
			UUID    string  `ovsdb:"_uuid"`
			Prefix  string  `ovsdb:"ip_prefix"`
			NextHop string  `ovsdb:"nexthop"`
			Policy  *string `ovsdb:"policy"`
			Session *string `ovsdb:"bfd"`
		}{},
	}
	policies = &table{
		name: "Logical_Router_Policy", key: names{"priority", "match"}, parent: routers, column: "policies",
		model: &struct {
			UUID     string `ovsdb:"_uuid"`
			Priority int    `ovsdb:"priority"`
			Match    string `ovsdb:"match"`
			Action   string `ovsdb:"action"`
			NextHops names  `ovsdb:"nexthops"`
			Sessions names  `ovsdb:"bfd_sessions"`
		}{},
	}
	switches = &table{
		name: "Logical_Switch", key: names{"name"}, holds: names{"ports", "acls", "qos_rules", "load_balancer"},
		model: &struct {
			UUID  string `ovsdb:"_uuid"`
			Name  string `ovsdb:"name"`
			Ports names  `ovsdb:"ports"`
		}{},
	}
	switchPorts = &table{
		name: "Logical_Switch_Port", key: names{"name"}, parent: switches, column: "ports",
		model: &struct {
			UUID      string `ovsdb:"_uuid"`
			Name      string `ovsdb:"name"`
			Type      string `ovsdb:"type"`
			Addresses names  `ovsdb:"addresses"`
			Options   dict   `ovsdb:"options"`
		}{},
	}
	bindings = &table{
		name: "Static_MAC_Binding", key: names{"logical_port", "ip"},
		model: &struct {
			UUID     string `ovsdb:"_uuid"`
			Port     string `ovsdb:"logical_port"`
			IP       string `ovsdb:"ip"`
			MAC      string `ovsdb:"mac"`
			Override bool   `ovsdb:"override_dynamic_mac"`
		}{},
	}

	// tables has each child before its parent.
	tables = []*table{bindings, policies, routes, sessions, switchPorts, switches, gatewayChassis, routerPorts, routers}
)
