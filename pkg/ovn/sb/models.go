package sb

import (
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

const (
	databaseName      = "OVN_Southbound"
	tableBinding      = "Port_Binding"
	tableChassis      = "Chassis"
	tableDatapath     = "Datapath_Binding"
	tableLoadBalancer = "Load_Balancer"
	tableFlow         = "Logical_Flow"
	tableGroup        = "Logical_DP_Group"

	// columnAdditional has the destination of a live migration.
	columnAdditional = "additional_chassis"
)

// bindingTable keeps the external_ids that every driver reads, and some more.
func bindingTable(moreKeys ...string) ovsdb.Table {
	return ovsdb.Table{
		Name: tableBinding, Model: &bindingRow{}, Rows: ovsdb.ByPattern,
		Keys: map[string][]string{
			"options":      slices.Concat(driver.PortOptions(), driver.LocalnetOptions(), []string{"peer", "chassis-redirect-port", driver.ActivatedOption}),
			"external_ids": slices.Concat(driver.PortKeys(), []string{"neutron:port_fip", "neutron:is_ext_gw"}, moreKeys),
		},
		Optional:   map[string]string{"port_security": "", columnAdditional: "", "requested_chassis": ""},
		LongValues: map[string]int{"nat_addresses": driver.MaxNATText},
	}
}

var chassisTable = ovsdb.Table{Name: tableChassis, Model: &chassisRow{}, Rows: ovsdb.ByValue}

var datapathTable = ovsdb.Table{
	Name: tableDatapath, Model: &datapathRow{}, Rows: ovsdb.ByValue, Keys: map[string][]string{"external_ids": {"name", "name2", "logical-router"}},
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
		chassisTable,
		{Name: driver.TableMember, Model: &memberRow{}, Rows: ovsdb.ByValue},
		driver.GroupTable(),
		datapathTable,
		dropTable,
		// Each release has some of these columns, and any one of them will do.
		{Name: tableLoadBalancer, Model: &balancerRow{}, Rows: ovsdb.ByValue, Without: balancers, Optional: map[string]string{
			"datapaths": "", "datapath_group": "", "ls_datapath_group": "", "lr_datapath_group": "",
		}},
		{Name: tableGroup, Model: &groupRow{}, Rows: ovsdb.ByValue, Without: balancers},
	}}
}

func stretchedDatabase() ovsdb.Database {
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{bindingTable(), chassisTable, datapathTable, dropTable}}
}

type bindingRow struct {
	UUID          string            `ovsdb:"_uuid"`
	LogicalPort   string            `ovsdb:"logical_port"`
	Type          string            `ovsdb:"type"`
	Datapath      string            `ovsdb:"datapath"`
	Chassis       *string           `ovsdb:"chassis"`
	Additional    []string          `ovsdb:"additional_chassis"`
	Requested     *string           `ovsdb:"requested_chassis"`
	Group         *string           `ovsdb:"ha_chassis_group"`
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

type memberRow struct {
	UUID    string  `ovsdb:"_uuid"`
	Chassis *string `ovsdb:"chassis"`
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
