package controlplane

import (
	"fmt"
	"slices"

	"ovn-bgp-agent/test/lab"
)

// A schema writes a cloud as one of OVN's databases holds it.
type schema interface {
	file() string
	driver() string
	// columns lists, by table, the columns that a client of whole tables would monitor.
	columns() map[string]string
	fill(*client, *cloud)
	// bind plugs a VM in on a host. With noHost it unplugs the VM.
	bind(*port, host) operation
	moveGateway(*router, host) operation
	// standBy makes the node a candidate for a gateway, or undoes that.
	standBy(_ *router, add bool) []operation
	// distribute gives a VM its floating IP as a distributed one, or takes that away.
	distribute(_ *router, _ *port, add bool) []operation
}

// fillChunk is how many of the provider network's ports go in one transaction.
const fillChunk = 1000

const (
	mappedPhysnet   = "public"
	unmappedPhysnet = "trunk"
)

const (
	switches    = "Logical_Switch"
	switchPorts = "Logical_Switch_Port"
	routerPorts = "Logical_Router_Port"
	nats        = "NAT"
)

type northbound struct{}

func (northbound) file() string   { return lab.SchemaNB }
func (northbound) driver() string { return lab.DriverNB }

func (northbound) columns() map[string]string {
	return map[string]string{
		switches:         "name ports",
		switchPorts:      "name type addresses port_security parent_name enabled up tag tag_request options external_ids",
		"Logical_Router": "name ports nat enabled options external_ids",
		routerPorts:      "name mac networks enabled gateway_chassis ha_chassis_group status external_ids",
		nats:             "type external_ip external_mac logical_ip logical_port gateway_port external_ids",
	}
}

func (nb northbound) fill(db *client, c *cloud) {
	db.transact(insert("NB_Global", "", row{"external_ids": pairs(map[string]string{"neutron:fip-distributed": "False"})}))
	db.transact(nb.physicalNetwork(c.provider, mappedPhysnet, set())...)
	for i, n := range c.vlans {
		db.transact(nb.physicalNetwork(n, unmappedPhysnet, set(i+1))...)
	}
	for vms := range slices.Chunk(c.provider.vms, fillChunk) {
		db.transact(nb.attach(c.provider, nb.vms(vms)...)...)
	}
	for _, r := range c.routers {
		db.transact(nb.router(r)...)
	}
}

func (northbound) network(n *network) operation {
	return insert(switches, n.id, row{"name": n.name(), "external_ids": pairs(map[string]string{
		"neutron:network_name": "net-" + n.id[:8], "neutron:mtu": "1500", "neutron:revision_number": "2",
	})})
}

// physicalNetwork inserts a network with its localnet port.
func (nb northbound) physicalNetwork(n *network, physnet string, tag []any) []operation {
	localnet := insert(switchPorts, n.localnet(), row{
		"name": n.localnet(), "type": "localnet", "addresses": "unknown", "tag": tag,
		"options": pairs(map[string]string{"network_name": physnet}),
	})
	return append([]operation{nb.network(n)}, nb.attach(n, localnet)...)
}

// attach returns the insertions of the ports, and an operation that adds them to the network's switch.
func (northbound) attach(n *network, ports ...operation) []operation {
	return append(ports, operation{
		"op": "mutate", "table": switches, "where": whereID(switches, n.id),
		"mutations": []any{[]any{"ports", "insert", refsTo(switchPorts, ports)}},
	})
}

func refsTo(table string, ops []operation) []any {
	var refs []any
	for _, op := range ops {
		if op["op"] == "insert" && op["table"] == table {
			refs = append(refs, []any{"uuid", op["uuid"]})
		}
	}
	return set(refs...)
}

func (nb northbound) vms(vms []*port) []operation {
	var ops []operation
	for _, vm := range vms {
		r := nb.binding(vm, vm.host)
		r["name"], r["addresses"], r["port_security"], r["enabled"] = vm.id, vm.address(), vm.address(), true
		ops = append(ops, insert(switchPorts, vm.id, r))
	}
	return ops
}

func (northbound) binding(vm *port, on host) row {
	return row{"up": on != 0, "options": pairs(vmOptions(on)), "external_ids": pairs(vm.vmExternalIDs(on))}
}

func (nb northbound) router(r *router) []operation {
	ops := nb.routerPort(r, r.gateway, "network:router_gateway")
	ops = append(ops,
		insert("Gateway_Chassis", r.id, row{"name": r.id, "chassis_name": r.gateway.host.systemID(), "priority": 1}),
		update(routerPorts, r.gateway.id, row{"gateway_chassis": ref("Gateway_Chassis", r.id)}),
		nb.moveGateway(r, r.gateway.host))
	for _, n := range r.networks {
		ops = slices.Concat(ops, []operation{nb.network(n)}, nb.attach(n, nb.vms(n.vms)...),
			nb.routerPort(r, n.uplink, "network:router_interface"))
		ops = append(ops, insert(nats, n.id, row{"type": "snat", "external_ip": r.gateway.ip.String(), "logical_ip": n.subnet.String()}))
		for _, vm := range n.vms {
			if vm.fip.IsValid() {
				ops = append(ops, nb.floatingIP(r, vm))
			}
		}
	}
	return append(ops, insert("Logical_Router", r.id, row{
		"name": r.name(), "ports": refsTo(routerPorts, ops), "nat": refsTo(nats, ops),
		"external_ids": pairs(map[string]string{"neutron:router_name": "router-" + r.id[:8], "neutron:gw_port_id": r.gateway.id}),
	}))
}

// routerPort inserts a port of a router, and its peer on the switch.
func (nb northbound) routerPort(r *router, p *port, owner string) []operation {
	ids := map[string]string{
		"neutron:network_name": p.network.name(), "neutron:router_name": r.id, "neutron:revision_number": "3",
		"neutron:subnet_ids": uuid("subnet", p.network.id), "neutron:is_ext_gw": "False",
	}
	if p == r.gateway {
		ids["neutron:is_ext_gw"] = "True"
	}
	return append(
		nb.attach(p.network, insert(switchPorts, p.id, row{
			"name": p.id, "type": "router", "addresses": "router", "up": true, "enabled": true,
			"options": pairs(map[string]string{"router-port": "lrp-" + p.id}), "external_ids": pairs(p.externalIDs(owner, r.id)),
		})),
		insert(routerPorts, p.id, row{"name": "lrp-" + p.id, "mac": p.mac, "networks": p.cidr(), "external_ids": pairs(ids)}))
}

func (northbound) floatingIP(r *router, vm *port) operation {
	return insert(nats, vm.id, row{
		"type": "dnat_and_snat", "external_ip": vm.fip.String(), "logical_ip": vm.ip.String(),
		"logical_port": vm.id, "gateway_port": ref(routerPorts, r.gateway.id),
		"external_ids": pairs(map[string]string{
			"neutron:fip_id": uuid("fip", vm.id), "neutron:fip_port_id": vm.id, "neutron:fip_network_id": r.gateway.network.id,
			"neutron:fip_external_mac": fmt.Sprint("fa:16:3f", vm.mac[8:]), "neutron:router_name": r.name(), "neutron:revision_number": "2",
		}),
	})
}

func (nb northbound) bind(vm *port, on host) operation {
	return update(switchPorts, vm.id, nb.binding(vm, on))
}

func (northbound) moveGateway(r *router, to host) operation {
	return update(routerPorts, r.gateway.id, row{"status": pairs(map[string]string{"hosting-chassis": to.systemID()})})
}

func (northbound) standBy(r *router, add bool) []operation {
	const candidates = "Gateway_Chassis"
	list := func(ids ...any) operation {
		return update(routerPorts, r.gateway.id, row{"gateway_chassis": set(ids...)})
	}
	if !add {
		return []operation{list(ref(candidates, r.id))}
	}
	id := r.id + " standby"
	return []operation{insert(candidates, id, row{"name": id, "chassis_name": thisNode.systemID()}), list(ref(candidates, r.id), ref(candidates, id))}
}

func (nb northbound) distribute(r *router, vm *port, add bool) []operation {
	list := func(mutator string) operation {
		return operation{
			"op": "mutate", "table": "Logical_Router", "where": whereID("Logical_Router", r.id),
			"mutations": []any{[]any{"nat", mutator, ref(nats, vm.id)}},
		}
	}
	if !add {
		return []operation{list("delete")}
	}
	return []operation{nb.floatingIP(r, vm), update(nats, vm.id, row{"external_mac": vm.mac}), list("insert")}
}
