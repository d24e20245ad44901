package sb

import (
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

const (
	databaseName = "OVN_Southbound"

	tableBinding       = "Port_Binding"
	tableChassis       = "Chassis"
	tableDatapath      = "Datapath_Binding"
	tableLoadBalancer  = "Load_Balancer"
	tableFlow          = "Logical_Flow"
	tableDatapathGroup = "Logical_DP_Group"

	// failPortSecurity is the actions of a logical flow that marks packets as failing port security.
	failPortSecurity = "reg0[15] = 1; next;"

	// columnAdditional is the column of a Port_Binding that names the destination of a live migration.
	columnAdditional = "additional_chassis"
)

// database lists the tables, columns and map keys that ovn_bgp_driver monitors. Another driver may ask for more
// of a Port_Binding's external_ids.
func database(moreExternalIDs ...string) ovsdb.Database {
	const loadBalancing = "load balancers and port forwarding"
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{
		bindingTable(moreExternalIDs...),
		chassisTable,
		{Name: driver.TableHAChassis, Model: &haChassisRow{}, Rows: ovsdb.ByValue},
		driver.HAGroupTable(),
		datapathTable,
		flowTable,
		{
			Name:            tableLoadBalancer,
			Model:           &loadBalancerRow{},
			Rows:            ovsdb.ByValue,
			DisabledWithout: loadBalancing,
			// Each release of OVN has some of these columns, and any one of them is enough.
			Optional: map[string]string{
				"datapaths":         "",
				"datapath_group":    "",
				"ls_datapath_group": "",
				"lr_datapath_group": "",
			},
		},
		{Name: tableDatapathGroup, Model: &datapathGroupRow{}, Rows: ovsdb.ByValue, DisabledWithout: loadBalancing},
	}}
}

// stretchedDatabase lists what ovn_stretched_l2_bgp_driver monitors.
func stretchedDatabase() ovsdb.Database {
	return ovsdb.Database{
		Name:   databaseName,
		Tables: []ovsdb.Table{bindingTable(), chassisTable, datapathTable, flowTable},
	}
}

// bindingTable describes Port_Binding, with the external_ids that every driver reads and some more.
func bindingTable(moreExternalIDs ...string) ovsdb.Table {
	options := []string{"peer", "chassis-redirect-port", driver.ActivatedOption}
	externalIDs := []string{"neutron:port_fip", "neutron:is_ext_gw"}
	return ovsdb.Table{
		Name:  tableBinding,
		Model: &bindingRow{},
		Rows:  ovsdb.ByPattern,
		Keys: map[string][]string{
			"options":      slices.Concat(driver.PortOptions(), driver.LocalnetOptions(), options),
			"external_ids": slices.Concat(driver.PortKeys(), externalIDs, moreExternalIDs),
		},
		Optional:   map[string]string{"port_security": "", columnAdditional: "", "requested_chassis": ""},
		MaxLengths: map[string]int{"nat_addresses": driver.MaxNATText},
	}
}

var chassisTable = ovsdb.Table{Name: tableChassis, Model: &chassisRow{}, Rows: ovsdb.ByValue}

var datapathTable = ovsdb.Table{
	Name:  tableDatapath,
	Model: &datapathRow{},
	Rows:  ovsdb.ByValue,
	Keys:  map[string][]string{"external_ids": {"name", "name2", "logical-router"}},
}

// flowTable selects the logical flows that reveal a disabled port, since a Port_Binding has no enabled
// column. From OVN 22.06, such a port has a flow that marks all its packets as failing port security, by setting
// bit 15 of register 0. The flows of a router with several gateways are requested besides: see routerflows.go.
var flowTable = ovsdb.Table{
	Name:  tableFlow,
	Model: &flowRow{},
	Rows:  ovsdb.ByValue,
	Where: []ovsdb.Match{{Column: "actions", Value: failPortSecurity}},
	Keys:  map[string][]string{"external_ids": {stageKey}},
}

// The types below are the rows as they arrive from the server. portbinding.go and rows.go parse them.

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

type haChassisRow struct {
	UUID    string  `ovsdb:"_uuid"`
	Chassis *string `ovsdb:"chassis"`
}

type datapathRow struct {
	UUID        string            `ovsdb:"_uuid"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type flowRow struct {
	UUID    string `ovsdb:"_uuid"`
	Match   string `ovsdb:"match"`
	Actions string `ovsdb:"actions"`
	// Datapath is never read. It is here because a condition can use only a monitored column.
	Datapath    *string           `ovsdb:"logical_datapath"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type loadBalancerRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	VIPs        map[string]string `ovsdb:"vips"`
	Datapaths   []string          `ovsdb:"datapaths"`
	Group       *string           `ovsdb:"datapath_group"`
	SwitchGroup *string           `ovsdb:"ls_datapath_group"`
	RouterGroup *string           `ovsdb:"lr_datapath_group"`
}

type datapathGroupRow struct {
	UUID      string   `ovsdb:"_uuid"`
	Datapaths []string `ovsdb:"datapaths"`
}
