package neutron

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/test/lab"
)

// A Router joins networks to an external one, without SNAT.
type Router struct {
	Resource
	Gateway *Port
}

// Router creates a router with a gateway, and an interface on each of the networks.
func (c *Cloud) Router(name string, external *Network, networks ...*Network) *Router {
	c.t.Helper()
	// On a routed network, Neutron gives an address only from a subnet that is named.
	var subnets []Attrs
	for i, subnet := range external.Subnets {
		if i == 0 || subnet.CIDR.Addr().Is6() {
			subnets = append(subnets, Attrs{"subnet_id": subnet.ID})
		}
	}
	id := create[struct{ ID string }](c, "routers", "router", Attrs{
		"name": name, "external_gateway_info": Attrs{"network_id": external.ID, "enable_snat": false, "external_fixed_ips": subnets},
	}).ID
	gateway := list[portBody](c, "ports?device_id="+id, "ports")[0]
	r := &Router{
		Resource: c.resource("routers", "router", id),
		Gateway:  &Port{Resource: c.resource("ports", "port", gateway.ID), MAC: gateway.MAC, Addrs: gateway.addrs(), Network: external},
	}
	for _, n := range networks {
		r.Attach(n)
	}
	return r
}

// Gateways returns all gateway ports of the router.
func (r *Router) Gateways() (gateways []*Port) {
	c := r.cloud
	c.t.Helper()
	for _, p := range list[portBody](c, "ports?device_owner=network:router_gateway&device_id="+r.ID, "ports") {
		gateways = append(gateways, &Port{Resource: c.resource("ports", "port", p.ID), MAC: p.MAC, Addrs: p.addrs()})
	}
	return gateways
}

// WaitCandidates waits until OVN knows so many chassis for the gateway, and one has
// claimed it. It returns that one.
func (r *Router) WaitCandidates(count int) (active *lab.Node) {
	c := r.cloud
	c.t.Helper()
	c.lab.Until(fmt.Sprintf("the gateway to have %d chassis", count), func() bool {
		columns := strings.Fields(c.SBCtl("--bare", "--columns=chassis,ha_chassis_group", "find", "Port_Binding", "logical_port=cr-lrp-"+r.Gateway.ID))
		if len(columns) != 2 || len(strings.Fields(c.SBCtl("--bare", "--columns=ha_chassis", "list", "HA_Chassis_Group", columns[1]))) != count {
			return false
		}
		name := c.SBCtl("--bare", "--columns=name", "list", "Chassis", columns[0])
		active = c.Nodes[slices.IndexFunc(c.Nodes, func(n *lab.Node) bool { return n.SystemID == name })]
		return true
	})
	return active
}

// Attach adds an interface for each subnet of a network, and returns their ports.
func (r *Router) Attach(n *Network) (interfaces []Resource) {
	r.cloud.t.Helper()
	for _, subnet := range n.Subnets {
		var reply struct {
			Port string `json:"port_id"`
		}
		r.cloud.call(http.MethodPut, r.path+"/add_router_interface", Attrs{"subnet_id": subnet.ID}, &reply)
		interfaces = append(interfaces, r.cloud.resource("ports", "port", reply.Port))
	}
	return interfaces
}

// SyncRouterPort does for a router's port what neutron-ovn-db-sync-util does when
// it makes the row. An update through the API reaches only the router's side.
func (c *Cloud) SyncRouterPort(port Resource) {
	c.t.Helper()
	var reply struct {
		Port struct {
			Owner   string `json:"device_owner"`
			Enabled bool   `json:"admin_state_up"`
		}
	}
	c.call(http.MethodGet, port.path, nil, &reply)
	c.NBCtl("set", "Logical_Switch_Port", port.ID,
		fmt.Sprint("enabled=", reply.Port.Enabled), fmt.Sprintf(`external_ids:"neutron:device_owner"=%q`, reply.Port.Owner))
}

// A FloatingIP is an address of an external network that leads to a port.
type FloatingIP struct {
	Resource
	Addr netip.Addr
}

// FloatingIP allocates a floating IP on the network. The port may be nil.
func (n *Network) FloatingIP(port *Port, more ...Attrs) *FloatingIP {
	n.cloud.t.Helper()
	attrs := Attrs{"floating_network_id": n.ID}.with(more...)
	if port != nil {
		attrs["port_id"] = port.ID
	}
	body := create[struct {
		ID   string
		Addr netip.Addr `json:"floating_ip_address"`
	}](n.cloud, "floatingips", "floatingip", attrs)
	return &FloatingIP{Resource: n.cloud.resource("floatingips", "floatingip", body.ID), Addr: body.Addr}
}

// Forward adds a port forwarding to the UDP echo port of a VM.
func (f *FloatingIP) Forward(to *Port) Resource {
	f.cloud.t.Helper()
	// The policy lets a member do this, but Neutron 26 fails as it checks the rule.
	defer f.cloud.elevate()()
	var reply map[string]struct{ ID string }
	path := f.path + "/port_forwardings"
	f.cloud.call(http.MethodPost, path, Attrs{"port_forwarding": Attrs{
		"protocol": "udp", "external_port": lab.EchoPort, "internal_port": lab.EchoPort,
		"internal_port_id": to.ID, "internal_ip_address": to.Addrs[0],
	}}, &reply)
	return f.cloud.resource(path, "port_forwarding", reply["port_forwarding"].ID)
}
