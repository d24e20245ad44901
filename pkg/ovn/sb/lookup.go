package sb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Lookup returns the queries that find Neutron's IDs in the Southbound database.
func Lookup() driver.Lookup { return driver.Lookup{PortTable: tableBinding, Switch: searchSwitch} }

// searchSwitch returns the query for the switch with a name. Routers are in the same table and are named in the
// same way, so it ignores them.
func searchSwitch(name string, found func()) ovsdb.Search {
	search := driver.Search(ovsdb.IncludesPairs(tableDatapath, "external_ids", "name", name), "external_ids")
	search.Found = func(row ovsdb.Model) {
		datapath, ok := row.(*datapathRow)
		if ok && parseDatapath(datapath).Neutron.Kind != intent.ResourceRouter {
			found()
		}
	}
	return search
}
