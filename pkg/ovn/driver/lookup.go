package driver

import "ovn-bgp-agent/pkg/ovsdb"

// Lookup tells how to find out whether any row of the cloud has an ID. Each method
// returns searches for one exact spelling, which call found for each such row.
type Lookup struct {
	// PortTable holds the ports, to which Neutron gives their project and address scopes.
	PortTable string
	// Switch searches for the logical switch of a name.
	Switch func(name string, found func()) ovsdb.Search
}

// Network searches for the logical switch of a Neutron network.
func (l Lookup) Network(id string, found func()) []ovsdb.Search {
	return []ovsdb.Search{l.Switch("neutron-"+id, found)}
}

// Project searches for the ports of a project.
func (l Lookup) Project(id string, found func()) []ovsdb.Search {
	return []ovsdb.Search{l.ports("neutron:project_id", id, found)}
}

// Scope searches for the ports in an address scope of either family.
func (l Lookup) Scope(id string, found func()) []ovsdb.Search {
	return []ovsdb.Search{l.ports(scopeKey4, id, found), l.ports(scopeKey6, id, found)}
}

// ports reads only a short column, since a project may have many ports.
func (l Lookup) ports(key, value string, found func()) ovsdb.Search {
	search := Search(ovsdb.Has(l.PortTable, "external_ids", key, value), "type")
	search.Found = func(ovsdb.Model) { found() }
	return search
}
