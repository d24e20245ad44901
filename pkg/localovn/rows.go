package localovn

import (
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// This file says which rows a state.LocalOVN needs.

// The names are those of the Python agent, so that its rows are adopted.
const (
	routerName = "bgp-router"
	// innerPort is the router's port on the network that it shares with the cloud.
	innerPort = routerName + "-" + string(wiring.InnerName)
)

func routerPortName(network intent.Physnet) string { return routerName + "-" + string(network) }

// wantedRow is a row that should exist. Columns that it does not name are left alone.
type wantedRow struct {
	table *table
	// parent is the row that must refer to this one, or nil in a root table.
	parent  *wantedRow
	columns columns
}

// columns holds a row's values by column. A value is a string, an int, a bool, a []string for a set,
// a []*wantedRow for references, or a map[string]string. Keys that such a map lacks are left alone.
type columns map[string]any

// wantedRows lists each row after its parent, and after the rows that it refers to.
type wantedRows []*wantedRow

func (w *wantedRows) add(t *table, parent *wantedRow, c columns) *wantedRow {
	row := &wantedRow{table: t, parent: parent, columns: c}
	*w = append(*w, row)
	return row
}

// rowsOf returns the rows for want, or none if want has no inner network or no pool to route for.
// With an old schema the rows depend on the BFD states in have.
func rowsOf(want state.LocalOVN, have *snapshot) wantedRows {
	if want.Inner == "" || len(want.Pools) == 0 {
		return nil
	}
	var rows wantedRows
	router := rows.add(routers, nil, columns{"name": routerName})
	rows.addNetwork(router, want.Chassis, innerNetwork(want))

	var hops []nextHop
	for _, uplink := range want.Uplinks {
		rows.addNetwork(router, want.Chassis, uplinkNetwork(uplink))
		for _, peer := range uplink.Peers {
			hop := nextHop{
				address: peer.String(),
				session: rows.add(bfdSessions, nil, sessionColumns(uplink, peer)),
			}
			rows.add(routes, router, defaultRoute(hop))
			hops = append(hops, hop)
		}
	}
	if len(hops) > 0 {
		rows.add(policies, router, reroutePolicy(hops, have))
	}

	for _, binding := range want.Bindings {
		rows.add(macBindings, nil, columns{
			"logical_port":         innerPort,
			"ip":                   binding.IP.String(),
			"mac":                  binding.MAC.String(),
			"override_dynamic_mac": true,
		})
	}
	return rows
}

// network is a physical network to which the router is attached.
type network struct {
	physnet intent.Physnet
	// alias stands for the network in the names of the two ports that join it to the router.
	alias intent.Physnet
	// mac and addresses are those of the router's port.
	mac       string
	addresses []string
	// arpProxy, if set, lists the prefixes for which the router answers ARP requests.
	arpProxy string
}

func innerNetwork(want state.LocalOVN) network {
	var pools []string
	for _, pool := range want.Pools {
		if !slices.Contains(pools, pool.String()) {
			pools = append(pools, pool.String())
		}
	}
	return network{
		physnet:   want.Inner,
		alias:     wiring.InnerName,
		mac:       wiring.RouterMAC.String(),
		addresses: pools,
		arpProxy:  strings.Join(pools, " "),
	}
}

func uplinkNetwork(uplink state.RouterUplink) network {
	return network{
		physnet:   uplink.Network,
		alias:     uplink.Network,
		mac:       uplink.MAC.String(),
		addresses: []string{uplink.Address.String()},
	}
}

// addNetwork adds a router port that is bound to the chassis, and a switch that joins that
// port to the physical network.
func (w *wantedRows) addNetwork(router *wantedRow, chassis string, n network) {
	portName := routerPortName(n.alias)
	port := w.add(routerPorts, router, columns{"name": portName, "mac": n.mac, "networks": n.addresses})
	w.add(gatewayChassis, port, columns{"name": portName + "_" + chassis, "chassis_name": chassis, "priority": 1})

	logicalSwitch := w.add(switches, nil, columns{"name": string(n.physnet)})
	w.add(switchPorts, logicalSwitch, columns{
		"name":      string(n.physnet) + "-localnet",
		"type":      "localnet",
		"addresses": []string{"unknown"},
		"options":   map[string]string{"network_name": string(n.physnet)},
	})

	options := map[string]string{"router-port": portName}
	if n.arpProxy != "" {
		options["arp_proxy"] = n.arpProxy
	}
	w.add(switchPorts, logicalSwitch, columns{
		"name":      string(n.alias) + "-" + routerName,
		"type":      "router",
		"addresses": []string{"router"},
		"options":   options,
	})
}

// nextHop is a peer of the router, with the BFD session that watches it.
type nextHop struct {
	address string
	session *wantedRow
}

func defaultRoute(hop nextHop) columns {
	return columns{
		"ip_prefix": "0.0.0.0/0",
		"nexthop":   hop.address,
		"policy":    "dst-ip",
		"bfd":       []*wantedRow{hop.session},
	}
}

// reroutePolicy sends every packet that leaves the cloud to a peer, even a packet for a pool,
// since its address may be on another node.
//
// A policy overrides the routes, so it needs the BFD sessions too. Where OVN cannot tie a policy
// to BFD, the agent itself leaves out the peers that are down, unless all are.
func reroutePolicy(hops []nextHop, have *snapshot) columns {
	var all, up []string
	var sessions []*wantedRow
	for _, hop := range hops {
		all = append(all, hop.address)
		sessions = append(sessions, hop.session)
		if have.statusOf(hop.session) == statusUp {
			up = append(up, hop.address)
		}
	}

	policy := columns{
		"priority": 10,
		"match":    `inport=="` + innerPort + `"`,
		"action":   "reroute",
		"nexthop":  []string{}, // This older column takes only one address, and is kept empty.
		"nexthops": all,
	}
	if have.policiesHaveBFD {
		policy[sessionsColumn] = sessions
	} else if len(up) > 0 {
		policy["nexthops"] = up
	}
	return policy
}
