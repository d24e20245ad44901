package sb

import (
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Lookup tells where the Southbound database holds Neutron's IDs.
func Lookup() driver.Lookup { return driver.Lookup{PortTable: tableBinding, Switch: searchSwitch} }

// searchSwitch passes over a router, whose datapath is named in the same way.
func searchSwitch(name string, found func()) ovsdb.Search {
	search := driver.Search(ovsdb.Has(tableDatapath, "external_ids", "name", name), "external_ids")
	search.Found = func(row ovsdb.Model) {
		datapath, ok := row.(*datapathRow)
		if ok && parseDatapath(datapath).Neutron.Kind != intent.ResourceRouter {
			found()
		}
	}
	return search
}
