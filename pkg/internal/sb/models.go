package sb

import (
	"slices"

	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

const (
	databaseName      = "OVN_Southbound"
	tableBinding      = "Port_Binding"
	tableChassis      = "Chassis"
	tableDatapath     = "Datapath_Binding"
	tableLoadBalancer = "Load_Balancer"
	tableFlow         = "Logical_Flow"
	tableGroup        = "Logical_DP_Group"
)

// bindingTable keeps the external_ids that every driver reads, and some more.
func bindingTable(moreKeys ...string) ovsdb.Table {
	return ovsdb.Table{
		Name: tableBinding, Model: &bindingRow{},
		Keys: map[string][]string{
			"options":      slices.Concat(driver.PortOptions(), driver.LocalnetOptions(), []string{"peer", "chassis-redirect-port"}),
			"external_ids": slices.Concat(driver.PortKeys(), []string{"neutron:port_fip", "neutron:is_ext_gw"}, moreKeys),
		},
		Optional:   map[string]string{"port_security": ""},
		LongValues: map[string]int{"nat_addresses": driver.MaxNATText},
	}
}

var datapathTable = ovsdb.Table{
	Name: tableDatapath, Model: &datapathRow{}, Keys: map[string][]string{"external_ids": {"name", "name2", "logical-router"}},
}

// dropTable tells which ports are disabled, which a Port_Binding does not. From
// OVN 22.06, such a port has a flow that fails its port security check outright.
var dropTable = ovsdb.Table{
	Name: tableFlow, Model: &flowRow{}, Where: []ovsdb.Match{{Column: "actions", Value: "reg0[15] = 1; next;"}},
}

func database(moreKeys ...string) ovsdb.Database {
	const balancers = "load balancers and port forwarding"
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{
		bindingTable(moreKeys...),
		{Name: tableChassis, Model: &chassisRow{}},
		datapathTable,
		dropTable,
		// Each release has some of these columns, and any one of them will do.
		{Name: tableLoadBalancer, Model: &balancerRow{}, Without: balancers, Optional: map[string]string{
			"datapaths": "", "datapath_group": "", "ls_datapath_group": "", "lr_datapath_group": "",
		}},
		{Name: tableGroup, Model: &groupRow{}, Without: balancers},
	}}
}

// stretchedDatabase leaves out the ports of VMs, which are most of a cloud.
func stretchedDatabase() ovsdb.Database {
	bindings := bindingTable()
	bindings.Where = []ovsdb.Match{{Column: "type", Value: "patch"}, {Column: "type", Value: "chassisredirect"}, {Column: "type", Value: typePinned}}
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{bindings, datapathTable, dropTable}}
}

type bindingRow struct {
	UUID          string            `ovsdb:"_uuid"`
	LogicalPort   string            `ovsdb:"logical_port"`
	Type          string            `ovsdb:"type"`
	Datapath      string            `ovsdb:"datapath"`
	Chassis       *string           `ovsdb:"chassis"`
	Up            *bool             `ovsdb:"up"`
	Tag           *int              `ovsdb:"tag"`
	MAC           []string          `ovsdb:"mac"`
	PortSecurity  []string          `ovsdb:"port_security"`
	ParentPort    *string           `ovsdb:"parent_port"`
	VirtualParent *string           `ovsdb:"virtual_parent"`
	NATAddresses  []string          `ovsdb:"nat_addresses"`
	Options       map[string]string `ovsdb:"options"`
	ExternalIDs   map[string]string `ovsdb:"external_ids"`
}

type chassisRow struct {
	UUID     string `ovsdb:"_uuid"`
	Name     string `ovsdb:"name"`
	Hostname string `ovsdb:"hostname"`
}

type datapathRow struct {
	UUID        string            `ovsdb:"_uuid"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type flowRow struct {
	UUID  string `ovsdb:"_uuid"`
	Match string `ovsdb:"match"`
}

type balancerRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	VIPs        map[string]string `ovsdb:"vips"`
	Datapaths   []string          `ovsdb:"datapaths"`
	Group       *string           `ovsdb:"datapath_group"`
	SwitchGroup *string           `ovsdb:"ls_datapath_group"`
	RouterGroup *string           `ovsdb:"lr_datapath_group"`
}

type groupRow struct {
	UUID      string   `ovsdb:"_uuid"`
	Datapaths []string `ovsdb:"datapaths"`
}
