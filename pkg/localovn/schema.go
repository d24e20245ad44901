package localovn

const database = "OVN_Northbound"

// table is a table of the northbound database that the agent writes.
type table struct {
	name string
	// watched has the columns whose change calls for a pass.
	watched []string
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
		watched: names{"name", "ports", "static_routes", "policies"},
	}
	routerPorts = &table{
		name: "Logical_Router_Port", key: names{"name"}, parent: routers, column: "ports",
		watched: names{"name", "mac", "networks", "gateway_chassis"},
	}
	gatewayChassis = &table{
		name: "Gateway_Chassis", key: names{"name"}, parent: routerPorts, column: "gateway_chassis",
		watched: names{"chassis_name", "priority"},
	}
	sessions = &table{
		name: "BFD", key: names{"logical_port", "dst_ip"},
		watched: names{"logical_port", "dst_ip", "status"},
	}
	routes = &table{
		name: "Logical_Router_Static_Route", key: names{"ip_prefix", "nexthop"}, parent: routers, column: "static_routes",
		watched: names{"ip_prefix", "nexthop", "policy", "bfd"},
	}
	policies = &table{
		name: "Logical_Router_Policy", key: names{"priority", "match"}, parent: routers, column: "policies",
		watched: names{"priority", "match", "action", "nexthops", "bfd_sessions"},
	}
	switches = &table{
		name: "Logical_Switch", key: names{"name"}, holds: names{"ports", "acls", "qos_rules", "load_balancer"},
		watched: names{"name", "ports"},
	}
	switchPorts = &table{
		name: "Logical_Switch_Port", key: names{"name"}, parent: switches, column: "ports",
		watched: names{"name", "type", "addresses", "options"},
	}
	bindings = &table{
		name: "Static_MAC_Binding", key: names{"logical_port", "ip"},
		watched: names{"logical_port", "ip", "mac", "override_dynamic_mac"},
	}

	// tables has each child before its parent.
	tables = []*table{bindings, policies, routes, sessions, switchPorts, switches, gatewayChassis, routerPorts, routers}
)
