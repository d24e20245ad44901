package nb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Lookup returns the queries that find Neutron's IDs in the Northbound database.
func Lookup() driver.Lookup { return driver.Lookup{PortTable: tablePort, Switch: searchSwitch} }

func searchSwitch(name string, found func()) ovsdb.Search {
	search := driver.Search(ovsdb.Equals(tableSwitch, "name", name), "name")
	search.Found = func(ovsdb.Model) { found() }
	return search
}
