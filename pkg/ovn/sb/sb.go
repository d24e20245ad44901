// Package sb implements the drivers that read the OVN Southbound database: ovn_bgp_driver, ovn_evpn_driver and
// ovn_stretched_l2_bgp_driver. It also provides Bindings, from which the Northbound driver learns what is bound
// to its chassis. Package driver describes the steps that all drivers share.
//
// In ovn_bgp_driver, these references lead from a chassis to its addresses:
//
//	Chassis → Port_Binding (a workload) → its addresses, if its datapath is a provider network
//	                                    → entries of nat_addresses that name it (distributed floating IPs)
//	Chassis → Port_Binding (a gateway)  → its addresses
//	                                    → entries of nat_addresses that name it (centralised floating IPs)
//	                                    → the router's datapath → Load_Balancer (VIPs, port forwardings)
//	                                                            → interfaces → tenant subnets → workloads
//
// decide.go is the place to start reading, and portbinding.go explains the kinds of Port_Binding. needs.go follows
// the same references to request the rows, so a new look-up in Decide must have its counterpart there.
package sb

import (
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

// New returns ovn_bgp_driver, with no rows loaded yet.
func New() driver.Driver {
	return driver.New(database(), func(tracker *driver.Tracker) driver.Tables { return newTables(tracker) })
}

// tables holds the parsed rows of the Southbound database, and implements driver.Tables for ovn_bgp_driver.
type tables struct {
	topology
	natEntries     *natTable
	portFIPs       *driver.Table[*portFIP]
	loadBalancers  *driver.Table[*loadBalancer]
	datapathGroups *driver.Table[*datapathGroup]
	standby        *driver.Standby

	workloadsByChassis           *driver.Index[*binding]
	workloadsByAdditionalChassis *driver.Index[*binding]
	workloadsByDestination       *driver.Index[*binding]
	workloadsByDatapath          *driver.Index[*binding]
	// reservationsByAddress holds the ports that only reserve an address, as for a VIP.
	reservationsByAddress *driver.Index[*binding]

	gatewaysByChassis *driver.Index[*binding]
	gatewaysByHAGroup *driver.Index[*binding]
	// gatewayLRPsByRouter holds the router's side of each gateway, wherever the gateway is active.
	gatewayLRPsByRouter *driver.Index[*binding]
	patchesByDatapath   *driver.Index[*binding]

	localnetsByPhysnet *driver.Index[*binding]
	// localnets holds all localnet ports under the key driver.AllRows.
	localnets *driver.Index[*binding]
	subnets   *driver.SubnetIndex

	portFIPsByAddress       *driver.Index[*portFIP]
	loadBalancersByGroup    *driver.Index[*loadBalancer]
	loadBalancersByDatapath *driver.Index[*loadBalancer]
}

func newTables(tracker *driver.Tracker) *tables {
	t := &tables{
		topology:       newTopology(tracker),
		natEntries:     newNATTable(tracker),
		portFIPs:       driver.NewTable[*portFIP](tracker),
		loadBalancers:  driver.NewTable[*loadBalancer](tracker),
		datapathGroups: driver.NewTable[*datapathGroup](tracker),
		standby:        driver.NewStandby(tracker),
	}
	t.indexWorkloads()
	t.indexRouters()
	t.indexNetworks()
	t.portFIPsByAddress = t.portFIPs.Index(func(f *portFIP) string { return f.ip.String() })
	t.loadBalancersByGroup = t.loadBalancers.Index(func(lb *loadBalancer) string { return lb.group })
	t.loadBalancersByDatapath = t.loadBalancers.MultiIndex(func(lb *loadBalancer) []string { return lb.datapaths })
	return t
}

func (t *tables) indexWorkloads() {
	t.workloadsByChassis = t.indexByChassis(kindWorkload)
	t.workloadsByAdditionalChassis = t.bindings.MultiIndex(func(b *binding) []string {
		return ovsdb.Value(b.migration).Additional
	})
	t.workloadsByDestination = t.indexKind(kindWorkload, func(b *binding) string { return b.DestinationChassis })
	t.workloadsByDatapath = t.indexByDatapath(kindWorkload)
	t.reservationsByAddress = t.bindings.MultiIndex((*binding).reservedAddresses)
}

func (t *tables) indexRouters() {
	t.gatewaysByChassis = t.indexByChassis(kindGateway)
	t.gatewaysByHAGroup = t.indexKind(kindGateway, func(b *binding) string { return b.haGroup })
	t.gatewayLRPsByRouter = t.bindings.Index(func(b *binding) string {
		if !b.isGatewayLRP {
			return ""
		}
		return b.datapath
	})
	t.patchesByDatapath = t.indexByDatapath(kindPatch)
}

func (t *tables) indexNetworks() {
	t.localnetsByPhysnet = t.bindings.Index(func(b *binding) string { return string(ovsdb.Value(b.localnet).Physnet) })
	t.localnets = t.indexKind(kindLocalnet, func(*binding) string { return driver.AllRows })
	t.subnets = t.bindings.SubnetIndex(func(b *binding) (string, *driver.Port) { return b.datapath, &b.Port })
}

// Add implements driver.Tables.
func (t *tables) Add(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *bindingRow:
		t.putBinding(r, c.Deleted)
	case *haChassisRow:
		t.standby.PutCandidate(driver.TableHAChassis, r.UUID, ovsdb.Value(r.Chassis), c.Deleted)
	case *driver.HAGroupRow:
		t.standby.PutGroup(r, c.Deleted)
	case *loadBalancerRow:
		t.putLoadBalancer(*parseLoadBalancer(r), c.Deleted)
	case *datapathGroupRow:
		t.putDatapathGroup(r, c.Deleted)
	default:
		t.addShared(c)
	}
}

// putBinding stores or deletes a Port_Binding, and the parts of it that have tables of their own.
func (t *tables) putBinding(r *bindingRow, deleted bool) {
	b, natEntries := parseBinding(r)
	t.bindings.Put(b, deleted)

	fip, hasFIP := parsePortFIP(b, r)
	t.portFIPs.Put(fip, deleted || !hasFIP)

	if deleted {
		natEntries = nil
	}
	t.natEntries.replace(b.ID, natEntries)
}

// putLoadBalancer stores or deletes a load balancer, and copies the datapaths of its group into it. That saves an
// index of the groups by datapath, which would be large: most groups serve logical flows.
func (t *tables) putLoadBalancer(lb loadBalancer, deleted bool) {
	if lb.group != "" {
		lb.datapaths = ovsdb.Value(t.datapathGroups.Get(lb.group)).datapaths
	}
	t.loadBalancers.Put(&lb, deleted)
}

// putDatapathGroup stores or deletes a group, and updates the load balancers that refer to it.
func (t *tables) putDatapathGroup(r *datapathGroupRow, deleted bool) {
	t.datapathGroups.Put(parseDatapathGroup(r), deleted)

	// The loop modifies the index, so it runs over a copy.
	for _, lb := range slices.Clone(t.loadBalancersByGroup.All(r.UUID)) {
		t.putLoadBalancer(*lb, false)
	}
}
