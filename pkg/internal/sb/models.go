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
	tableGroup        = "Logical_DP_Group"
)

// bindingTable keeps the external_ids that every driver reads, and some more.
func bindingTable(moreKeys ...string) ovsdb.Table {
	return ovsdb.Table{
		Name: tableBinding, Model: &bindingRow{}, Streamed: true,
		Keys: map[string][]string{
			"options":      {"peer", "network_name", "chassis-redirect-port"},
			"external_ids": slices.Concat([]string{"neutron:cidrs", "neutron:port_name"}, driver.ScopeKeys(), moreKeys),
		},
		LongValues: map[string]int{"nat_addresses": driver.MaxNATText},
	}
}

func database(moreKeys ...string) ovsdb.Database {
	const providerLBs = "load balancers on provider networks"
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{
		bindingTable(moreKeys...),
		{Name: tableChassis, Model: &chassisRow{}},
		{Name: tableDatapath, Model: &datapathRow{}},
		// Each release has some of these columns, and any one of them will do.
		{Name: tableLoadBalancer, Model: &balancerRow{}, Without: providerLBs, Optional: map[string]string{
			"datapaths": "", "datapath_group": "", "ls_datapath_group": "", "lr_datapath_group": "",
		}},
		{Name: tableGroup, Model: &groupRow{}, Without: providerLBs},
	}}
}

// stretchedDatabase leaves out the ports of VMs, which are most of a cloud.
func stretchedDatabase() ovsdb.Database {
	bindings := bindingTable()
	bindings.Where = []ovsdb.Match{{Column: "type", Value: "patch"}, {Column: "type", Value: "chassisredirect"}}
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{bindings, {Name: tableDatapath, Model: &datapathRow{}}}}
}

type bindingRow struct {
	UUID         string            `ovsdb:"_uuid"`
	LogicalPort  string            `ovsdb:"logical_port"`
	Type         string            `ovsdb:"type"`
	Datapath     string            `ovsdb:"datapath"`
	Chassis      *string           `ovsdb:"chassis"`
	Up           *bool             `ovsdb:"up"`
	Tag          *int              `ovsdb:"tag"`
	MAC          []string          `ovsdb:"mac"`
	NATAddresses []string          `ovsdb:"nat_addresses"`
	Options      map[string]string `ovsdb:"options"`
	ExternalIDs  map[string]string `ovsdb:"external_ids"`
}

type chassisRow struct {
	UUID     string `ovsdb:"_uuid"`
	Name     string `ovsdb:"name"`
	Hostname string `ovsdb:"hostname"`
}

// datapathRow has a column only because a monitor needs one.
type datapathRow struct {
	UUID      string `ovsdb:"_uuid"`
	TunnelKey int    `ovsdb:"tunnel_key"`
}

type balancerRow struct {
	UUID        string   `ovsdb:"_uuid"`
	Name        string   `ovsdb:"name"`
	Datapaths   []string `ovsdb:"datapaths"`
	Group       *string  `ovsdb:"datapath_group"`
	SwitchGroup *string  `ovsdb:"ls_datapath_group"`
	RouterGroup *string  `ovsdb:"lr_datapath_group"`
}

type groupRow struct {
	UUID      string   `ovsdb:"_uuid"`
	Datapaths []string `ovsdb:"datapaths"`
}

func (r *groupRow) CloneModel() ovsdb.Model        { return ovsdb.Clone(r) }
func (r *groupRow) CloneModelInto(dst ovsdb.Model) { ovsdb.CloneInto(r, dst) }
