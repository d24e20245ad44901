package driver

import "ovn-bgp-agent/pkg/ovsdb"

// Lookup makes the queries that tell whether an ID from the configuration exists anywhere in the cloud.
// Each method searches for one exact spelling of the ID, and its queries call found for each matching row.
type Lookup struct {
	// PortTable is the table of the switch ports, in which Neutron notes projects and address scopes.
	PortTable string
	// Switch returns the query for the logical switch with a name.
	Switch func(name string, found func()) ovsdb.Search
}

// Network returns the queries for the logical switch of a Neutron network.
func (l Lookup) Network(id string, found func()) []ovsdb.Search {
	return []ovsdb.Search{l.Switch("neutron-"+id, found)}
}

// Project returns the queries for the ports of a project.
func (l Lookup) Project(id string, found func()) []ovsdb.Search {
	return []ovsdb.Search{l.portsWith("neutron:project_id", id, found)}
}

// Scope returns the queries for the ports in an IPv4 or IPv6 address scope.
func (l Lookup) Scope(id string, found func()) []ovsdb.Search {
	return []ovsdb.Search{l.portsWith(scopeKey4, id, found), l.portsWith(scopeKey6, id, found)}
}

// portsWith returns the query for the ports that have a key and value in their external_ids. There may be
// many, and only their existence matters, so it reads one short column.
func (l Lookup) portsWith(key, value string, found func()) ovsdb.Search {
	search := Search(ovsdb.IncludesPairs(l.PortTable, "external_ids", key, value), "type")
	search.Found = func(ovsdb.Model) { found() }
	return search
}
