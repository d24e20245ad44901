package sb

import (
	"cmp"
	"strconv"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// chassis is a Chassis row.
type chassis struct {
	driver.Row
	hostname string
}

func parseChassis(r *chassisRow) *chassis {
	var p driver.Parser
	hostname := p.Name("hostname", r.Hostname)
	return &chassis{Row: p.Row(tableChassis, r.UUID, r.Name), hostname: hostname}
}

// parseDatapath reads a Datapath_Binding, which is a logical switch or a logical router. Both are named
// neutron-ID, and ovn-northd copies the name that the user gave to name2.
func parseDatapath(r *datapathRow) *driver.Row {
	name := r.ExternalIDs["name"]
	row := &driver.Row{Table: tableDatapath, ID: r.UUID, Name: cmp.Or(name, r.UUID)}

	id, fromNeutron := strings.CutPrefix(name, "neutron-")
	isRouter := r.ExternalIDs["logical-router"] != ""
	if fromNeutron && isRouter {
		row.Neutron = driver.Resource(intent.ResourceRouter, id, r.ExternalIDs["name2"])
	}
	return row
}

// parseDropFlow reads a flow of flowTable. The flow disables a port only if its whole match is
// `inport == "NAME"`. The row is then named after that port.
func parseDropFlow(r *flowRow) (_ *driver.Row, disablesPort bool) {
	port, err := strconv.Unquote(strings.TrimPrefix(r.Match, "inport == "))
	return &driver.Row{Table: tableFlow, ID: r.UUID, Name: port}, err == nil && r.Actions == failPortSecurity
}

// loadBalancer is a Load_Balancer.
type loadBalancer struct {
	driver.LoadBalancer
	// datapaths holds the UUIDs of its routers or, where OVN does not list those, of its switches.
	datapaths []string
	// group is the UUID of its Logical_DP_Group, if it has one. The datapaths are then those of the group.
	group string
}

func parseLoadBalancer(r *loadBalancerRow) *loadBalancer {
	var p driver.Parser
	shared, resource := p.LoadBalancer(r.Name, r.VIPs)
	shared.Row = p.NeutronRow(tableLoadBalancer, r.UUID, r.Name, resource)
	return &loadBalancer{
		LoadBalancer: shared,
		datapaths:    driver.SortedSet(r.Datapaths),
		group:        ovsdb.Value(cmp.Or(r.RouterGroup, r.SwitchGroup, r.Group)),
	}
}

// datapathGroup is a Logical_DP_Group.
type datapathGroup struct {
	driver.Row
	datapaths []string
}

func parseDatapathGroup(r *datapathGroupRow) *datapathGroup {
	return &datapathGroup{
		Row:       driver.Row{Table: tableDatapathGroup, ID: r.UUID, Name: r.UUID},
		datapaths: driver.SortedSet(r.Datapaths),
	}
}
