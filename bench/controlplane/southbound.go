package controlplane

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/test/lab"
)

const (
	bindings  = "Port_Binding"
	datapaths = "Datapath_Binding"
	chassis   = "Chassis"
)

// southbound writes the rows that ovn-northd and ovn-controller would write, except
// for the logical flows.
type southbound struct {
	// keys holds the last tunnel key of a port in each datapath. The entry "" holds the
	// last tunnel key of a datapath.
	keys map[string]int
}

func (*southbound) file() string   { return lab.SchemaSB }
func (*southbound) driver() string { return lab.DriverSB }

func (*southbound) columns() map[string]string {
	return map[string]string{
		bindings:  "logical_port type datapath chassis up tag mac port_security parent_port virtual_parent nat_addresses options external_ids",
		datapaths: "external_ids",
		chassis:   "name hostname",
	}
}

func (sb *southbound) fill(db *client, c *cloud) {
	sb.keys = map[string]int{}
	db.transact(insert("SB_Global", "", row{}))
	for h := thisNode; h <= thisNode+otherHosts; h++ {
		id := h.systemID()
		db.transact(
			insert("Encap", id, row{"type": "geneve", "ip": fmt.Sprint("198.18.0.", int(h)), "chassis_name": id}),
			insert(chassis, id, row{"name": id, "hostname": h.name(), "encaps": ref("Encap", id)}),
			insert("Chassis_Private", id, row{"name": id, "chassis": ref(chassis, id)}))
	}
	db.transact(sb.physicalNetwork(c.provider, mappedPhysnet, set())...)
	for i, n := range c.vlans {
		db.transact(sb.physicalNetwork(n, unmappedPhysnet, set(i+1))...)
	}
	for vms := range slices.Chunk(c.provider.vms, fillChunk) {
		db.transact(sb.vms(vms)...)
	}
	for _, r := range c.routers {
		db.transact(sb.router(r)...)
	}
}

// physicalNetwork inserts a network with its localnet port.
func (sb *southbound) physicalNetwork(n *network, physnet string, tag []any) []operation {
	return []operation{
		sb.datapath(n.id, "logical-switch"),
		sb.port(n.id, n.localnet(), row{
			"type": "localnet", "mac": "unknown", "up": false, "tag": tag,
			"options": pairs(map[string]string{"network_name": physnet}),
		}),
	}
}

func (sb *southbound) datapath(id, kind string) operation {
	sb.keys[""]++
	return insert(datapaths, id, row{"tunnel_key": sb.keys[""], "external_ids": pairs(map[string]string{
		kind: uuid(kind, id), "name": "neutron-" + id, "name2": id[:8],
	})})
}

func (sb *southbound) port(datapath, name string, r row) operation {
	sb.keys[datapath]++
	r["logical_port"], r["datapath"], r["tunnel_key"] = name, ref(datapaths, datapath), sb.keys[datapath]
	return insert(bindings, name, r)
}

func (sb *southbound) vms(vms []*port) []operation {
	var ops []operation
	for _, vm := range vms {
		r := sb.binding(vm, vm.host)
		r["mac"], r["port_security"] = vm.address(), vm.address()
		ops = append(ops, sb.port(vm.network.id, vm.id, r))
	}
	return ops
}

func (*southbound) binding(vm *port, on host) row {
	return row{
		"up": on != 0, "chassis": on.ref(), "requested_chassis": on.ref(),
		"options": pairs(vmOptions(on)), "external_ids": pairs(vm.vmExternalIDs(on)),
	}
}

func (h host) ref() []any {
	if h == 0 {
		return set()
	}
	return ref(chassis, h.systemID())
}

func (sb *southbound) router(r *router) []operation {
	gateway, redirect := r.gateway, "cr-lrp-"+r.gateway.id
	var translated strings.Builder
	for _, ip := range r.exposed(false) {
		fmt.Fprint(&translated, " ", ip)
	}
	ops := []operation{
		sb.datapath(r.id, "logical-router"),
		sb.routerSide(r, gateway, map[string]string{"peer": gateway.id, "chassis-redirect-port": redirect}),
		sb.switchSide(r, gateway, "network:router_gateway", fmt.Sprintf("%s%s is_chassis_resident(%q)", gateway.mac, &translated, redirect)),
		sb.port(r.id, redirect, row{
			"type": "chassisredirect", "mac": gateway.mac + " " + gateway.cidr(), "up": true, "chassis": gateway.host.ref(),
			"options": pairs(map[string]string{"distributed-port": "lrp-" + gateway.id, "always-redirect": "true"}),
		}),
	}
	for _, n := range r.networks {
		ops = append(ops,
			sb.datapath(n.id, "logical-switch"),
			sb.routerSide(r, n.uplink, map[string]string{"peer": n.uplink.id}),
			sb.switchSide(r, n.uplink, "network:router_interface"))
		ops = append(ops, sb.vms(n.vms)...)
	}
	return ops
}

func (sb *southbound) routerSide(r *router, p *port, options map[string]string) operation {
	return sb.port(r.id, "lrp-"+p.id, row{"type": "patch", "mac": p.mac + " " + p.cidr(), "up": false, "options": pairs(options)})
}

func (sb *southbound) switchSide(r *router, p *port, owner string, nat ...any) operation {
	return sb.port(p.network.id, p.id, row{
		"type": "patch", "mac": "router", "up": false, "nat_addresses": set(nat...),
		"options": pairs(map[string]string{"peer": "lrp-" + p.id}), "external_ids": pairs(p.externalIDs(owner, r.id)),
	})
}

func (sb *southbound) bind(vm *port, on host) operation {
	return update(bindings, vm.id, sb.binding(vm, on))
}

func (*southbound) moveGateway(r *router, to host) operation {
	return update(bindings, "cr-lrp-"+r.gateway.id, row{"chassis": to.ref()})
}

func (*southbound) standBy(r *router, add bool) []operation {
	const members, groups = "HA_Chassis", "HA_Chassis_Group"
	join := func(group []any) operation {
		return update(bindings, "cr-lrp-"+r.gateway.id, row{"ha_chassis_group": group})
	}
	if !add {
		return []operation{join(set()), {"op": "delete", "table": groups, "where": whereID(groups, r.id)}}
	}
	return []operation{
		insert(members, r.id, row{"chassis": thisNode.ref()}),
		insert(groups, r.id, row{"name": r.id, "ha_chassis": ref(members, r.id)}), join(ref(groups, r.id)),
	}
}

func (sb *southbound) distribute(r *router, vm *port, add bool) []operation {
	mutator, bound := "insert", *vm
	if !add {
		mutator, bound.fip = "delete", netip.Addr{}
	}
	return []operation{sb.bind(&bound, vm.host), {
		"op": "mutate", "table": bindings, "where": whereID(bindings, r.gateway.id),
		"mutations": []any{[]any{"nat_addresses", mutator, fmt.Sprintf("%s %s is_chassis_resident(%q)", vm.mac, vm.fip, vm.id)}},
	}}
}
