package localovn

const database = "OVN_Northbound"

// sessionsColumn ties a router policy's next hops to BFD sessions. OVN has it since 24.03.
const sessionsColumn = "bfd_sessions"

// table describes a table of the Northbound database that the agent writes.
type table struct {
	name string
	// key names the columns that identify a row, among the rows that have the same parent.
	key []string
	// monitored names the columns whose change calls for a pass.
	monitored []string
	// parent is set for a table that is not a root table. The server keeps a row of such a
	// table only while parentColumn of a row of parent refers to it.
	parent       *table
	parentColumn string
	// childColumns names the columns that can refer to an operator's rows, which would be lost
	// or cut off if the agent removed its own row.
	childColumns []string
}

var (
	routers = &table{
		name:         "Logical_Router",
		key:          []string{"name"},
		monitored:    []string{"name", "ports", "static_routes", "policies"},
		childColumns: []string{"ports", "static_routes", "policies", "nat", "load_balancer"},
	}
	routerPorts = &table{
		name:         "Logical_Router_Port",
		key:          []string{"name"},
		monitored:    []string{"name", "mac", "networks", "gateway_chassis"},
		parent:       routers,
		parentColumn: "ports",
	}
	gatewayChassis = &table{
		name:         "Gateway_Chassis",
		key:          []string{"name"},
		monitored:    []string{"chassis_name", "priority"},
		parent:       routerPorts,
		parentColumn: "gateway_chassis",
	}
	bfdSessions = &table{
		name:      "BFD",
		key:       []string{"logical_port", "dst_ip"},
		monitored: []string{"logical_port", "dst_ip", "status"},
	}
	routes = &table{
		name:         "Logical_Router_Static_Route",
		key:          []string{"ip_prefix", "nexthop"},
		monitored:    []string{"ip_prefix", "nexthop", "policy", "bfd"},
		parent:       routers,
		parentColumn: "static_routes",
	}
	policies = &table{
		name:         "Logical_Router_Policy",
		key:          []string{"priority", "match"},
		monitored:    []string{"priority", "match", "action", "nexthops", sessionsColumn},
		parent:       routers,
		parentColumn: "policies",
	}
	switches = &table{
		name:         "Logical_Switch",
		key:          []string{"name"},
		monitored:    []string{"name", "ports"},
		childColumns: []string{"ports", "acls", "qos_rules", "load_balancer"},
	}
	switchPorts = &table{
		name:         "Logical_Switch_Port",
		key:          []string{"name"},
		monitored:    []string{"name", "type", "addresses", "options"},
		parent:       switches,
		parentColumn: "ports",
	}
	macBindings = &table{
		name:      "Static_MAC_Binding",
		key:       []string{"logical_port", "ip"},
		monitored: []string{"logical_port", "ip", "mac", "override_dynamic_mac"},
	}

	// tables is the order of removal. It has each table before its parent.
	tables = []*table{
		macBindings, policies, routes, bfdSessions, switchPorts, switches, gatewayChassis, routerPorts, routers,
	}
)
