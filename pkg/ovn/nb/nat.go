package nb

import (
	"cmp"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file parses and indexes the NAT rows. floatingips.go decides which of their addresses are
// exposed.

// nat is a NAT row: a floating IP or an SNAT rule.
type nat struct {
	driver.Row
	// routers holds the UUIDs of the routers that list the row. With Neutron there is just one.
	routers              []string
	isFloatingIP, isSNAT bool
	// snatPrefix is the logical_ip of an SNAT rule: the tenant addresses that it translates.
	snatPrefix netip.Prefix

	// The fields below are set only for a floating IP.

	externalIP  netip.Addr
	externalMAC state.MAC
	// switchName is the external network that the address belongs to.
	switchName string
	// logicalPort is the column of that name. Neutron clears it if the port is a load balancer's member.
	logicalPort string
	// targetPort is the port that the address leads to, even if logicalPort has been cleared.
	targetPort string
	// gatewayPort is the UUID of a Logical_Router_Port. It is "" if Neutron or the schema gives none.
	gatewayPort string
}

// distributed reports whether a distributed router translates the floating IP on the chassis of its port,
// and not at the gateway. OVN goes by the row alone, whatever Neutron's configuration says.
func (n *nat) distributed() bool { return n.logicalPort != "" && !n.externalMAC.IsZero() }

func parseNAT(r *natRow) *nat {
	var p driver.Parser
	out := new(nat)
	switch r.Type {
	case "snat":
		out.isSNAT = true
		out.snatPrefix = p.Prefix("logical_ip", r.LogicalIP).Masked()
	case "dnat_and_snat":
		out.isFloatingIP = true
		out.parseFloatingIP(&p, r)
	}
	resource := driver.Resource(intent.ResourceFloatingIP, r.ExternalIDs["neutron:fip_id"], "")
	out.Row = p.NeutronRow(tableNAT, r.UUID, "", resource)
	return out
}

func (n *nat) parseFloatingIP(p *driver.Parser, r *natRow) {
	n.externalIP = p.CIDR("external_ip", r.ExternalIP).Addr()
	if !n.externalIP.IsValid() {
		p.Failf("external_ip", "%.60q cannot be announced", r.ExternalIP)
	}
	n.externalMAC = p.MAC("external_mac", ovsdb.Value(r.ExternalMAC))
	n.logicalPort = p.Name("logical_port", ovsdb.Value(r.LogicalPort))
	n.targetPort = cmp.Or(n.logicalPort, p.Key(r.ExternalIDs, "neutron:fip_port_id"))
	n.gatewayPort = ovsdb.Value(r.GatewayPort)

	networkID := p.Key(r.ExternalIDs, "neutron:fip_network_id")
	if networkID == "" {
		p.Failf("neutron:fip_network_id", "the key is missing")
		return
	}
	n.switchName = neutronPrefix + networkID
}

// natTable holds the NAT rows, and copies into each the routers that list it. So the chassis of a gateway
// need not read its router's whole nat column, and runs no pass when a distributed floating IP of another
// chassis comes or goes.
type natTable struct {
	*driver.Table[*nat]
	// ofRouter holds Logical_Router.nat.
	ofRouter *driver.References
	// routersOf is the reverse of ofRouter. It may name a NAT row that has not arrived yet.
	routersOf map[string][]string

	// centralisedByRouter holds the SNAT rules and the centralised floating IPs.
	centralisedByRouter *driver.Index[*nat]
	// distributedByRouter and distributedByAddress hold the distributed floating IPs.
	distributedByRouter, distributedByAddress *driver.Index[*nat]
}

func newNATTable(tracker *driver.Tracker) *natTable {
	t := &natTable{
		Table:     driver.NewTable[*nat](tracker),
		ofRouter:  driver.NewReferences(tracker),
		routersOf: map[string][]string{},
	}
	t.ofRouter.OnChange = t.updateRouters

	t.centralisedByRouter = t.MultiIndex(func(n *nat) []string {
		if n.distributed() {
			return nil
		}
		return n.routers
	})
	t.distributedByRouter = t.MultiIndex(func(n *nat) []string {
		if !n.distributed() {
			return nil
		}
		return n.routers
	})
	t.distributedByAddress = t.Index(func(n *nat) string {
		if !n.distributed() {
			return ""
		}
		return n.externalIP.String()
	})
	return t
}

// put stores a row together with its routers, or deletes it.
func (t *natTable) put(n *nat, deleted bool) {
	n.routers = t.routersOf[n.ID]
	t.Put(n, deleted)
}

// updateRouters is called when a NAT row is added to a router's nat column, or removed from it.
func (t *natTable) updateRouters(router, natID string, added bool) {
	routers := slices.Clone(t.routersOf[natID])
	routers = slices.DeleteFunc(routers, func(other string) bool { return other == router })
	if added {
		routers = append(routers, router)
	}

	delete(t.routersOf, natID)
	if len(routers) > 0 {
		t.routersOf[natID] = driver.SortedSet(routers)
	}

	// A stored row must not be modified, so a copy replaces it.
	if n := t.Get(natID); n != nil {
		t.put(new(*n), false)
	}
}

// atGateway returns the rows that a router translates on its gateway's chassis. Besides the centralised
// rows, two kinds of floating IP are translated there although they look distributed:
//
//   - all those of a pinned router, which runs on one chassis only;
//   - those among servedVIPs, because the port of a load balancer is bound to no chassis.
func (t *natTable) atGateway(r *router, servedVIPs []netip.Prefix) []*nat {
	rows := slices.Clone(t.centralisedByRouter.All(r.ID))
	if r.pinned() {
		return append(rows, t.distributedByRouter.All(r.ID)...)
	}
	for _, vip := range servedVIPs {
		for _, n := range t.distributedByAddress.All(vip.Addr().String()) {
			if slices.Contains(n.routers, r.ID) && !slices.Contains(rows, n) {
				rows = append(rows, n)
			}
		}
	}
	return rows
}

// routerOfNAT returns the router that lists a NAT row, or nil.
func (t *tables) routerOfNAT(n *nat) *router {
	if len(n.routers) == 0 {
		return nil
	}
	return t.routers.Get(n.routers[0])
}

// gatewayOfFIP returns a floating IP's gateway_port or, if it has none, its router's first port on its external
// network. The result may be nil.
func (t *tables) gatewayOfFIP(r *router, fip *nat) *routerPort {
	if fip.gatewayPort != "" {
		return t.routerPorts.Get(fip.gatewayPort)
	}
	for _, port := range t.portsOf(r) {
		if port.switchName == fip.switchName {
			return port
		}
	}
	return nil
}
