package localovn

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// The names are those of the Python agent, whose rows are thereby adopted.
const (
	routerName = "bgp-router"
	innerPort  = routerName + "-" + string(wiring.InnerName)
)

// row is a row that should exist. Columns that it does not name are left alone.
type row struct {
	table   *table
	parent  *row
	columns columns
}

// columns holds values of the types string, int, bool, names, dict and []*row.
// A dict leaves other keys alone.
type columns map[string]any

// rowSet lists each row after its parent and after those that it refers to.
type rowSet []*row

func (s *rowSet) add(t *table, parent *row, c columns) *row {
	r := &row{t, parent, c}
	*s = append(*s, r)
	return r
}

// rowsOf returns nothing for a cluster that has no inner network to route for.
func rowsOf(c state.LocalOVN, have *view) rowSet {
	if c.Inner == "" || len(c.Pools) == 0 {
		return nil
	}
	var s rowSet
	router := s.add(routers, nil, columns{"name": routerName})
	connect := func(network, as intent.Physnet, mac string, networks names, options dict) string {
		port := portName(as)
		lrp := s.add(routerPorts, router, columns{"name": port, "mac": mac, "networks": networks})
		s.add(gatewayChassis, lrp, columns{"name": port + "_" + c.Chassis, "chassis_name": c.Chassis, "priority": 1})
		sw := s.add(switches, nil, columns{"name": string(network)})
		s.add(switchPorts, sw, columns{
			"name": string(network) + "-localnet", "type": "localnet", "addresses": names{"unknown"},
			"options": dict{"network_name": string(network)},
		})
		options["router-port"] = port
		s.add(switchPorts, sw, columns{"name": string(as) + "-" + routerName, "type": "router", "addresses": names{"router"}, "options": options})
		return port
	}

	var pools names
	for _, pool := range c.Pools {
		if !slices.Contains(pools, pool.String()) {
			pools = append(pools, pool.String())
		}
	}
	connect(c.Inner, wiring.InnerName, wiring.RouterMAC.String(), pools, dict{"arp_proxy": strings.Join(pools, " ")})
	var peers names
	var guards []*row
	for _, u := range c.Uplinks {
		port := connect(u.Network, u.Network, u.MAC.String(), names{u.Address.String()}, dict{})
		for _, peer := range u.Peers {
			session := s.add(sessions, nil, columns{"logical_port": port, "dst_ip": peer.String()})
			s.add(routes, router, columns{"ip_prefix": "0.0.0.0/0", "nexthop": peer.String(), "policy": "dst-ip", "bfd": []*row{session}})
			peers, guards = append(peers, peer.String()), append(guards, session)
		}
	}
	if len(peers) > 0 {
		s.add(policies, router, policy(peers, guards, have))
	}
	for _, b := range c.Bindings {
		s.add(bindings, nil, columns{"logical_port": innerPort, "ip": b.IP.String(), "mac": b.MAC.String(), "override_dynamic_mac": true})
	}
	return s
}

// policy sends all that leaves the cloud to a peer, even if it is for a pool: the
// address may be on another node. It overrides the routes, so it needs BFD too.
// Where OVN cannot tie a policy to BFD, the dead peers are left out of it.
func policy(peers names, guards []*row, have *view) columns {
	c := columns{"priority": 10, "match": `inport=="` + innerPort + `"`, "action": "reroute", "nexthop": names{}, "nexthops": peers}
	if have.guardsPolicies {
		c[sessionsColumn] = guards
		return c
	}
	var alive names
	for i, session := range guards {
		if have.statusOf(session) == statusUp {
			alive = append(alive, peers[i])
		}
	}
	if len(alive) > 0 {
		c["nexthops"] = alive
	}
	return c
}

const statusUp = "up"

// statusOf returns what ovn-northd has reported of a BFD session.
func (v *view) statusOf(session *row) string {
	return cmp.Or(strings.Join(atoms(v.find(session, nil)["status"]), ""), "unknown")
}

// Session is the state of the router's BFD session with a peer.
type Session struct {
	Peer   netip.Addr
	Status string
}

// Up reports whether the router sends traffic to the peer.
func (s Session) Up() bool { return s.Status == statusUp }

func (v *view) sessionsOf(c state.LocalOVN) []Session {
	var list []Session
	for _, u := range c.Uplinks {
		for _, peer := range u.Peers {
			session := &row{table: sessions, columns: columns{"logical_port": portName(u.Network), "dst_ip": peer.String()}}
			list = append(list, Session{peer, v.statusOf(session)})
		}
	}
	return list
}

func portName(network intent.Physnet) string { return routerName + "-" + string(network) }
