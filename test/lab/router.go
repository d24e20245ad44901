package lab

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// RouterSpec describes a router.
type RouterSpec struct {
	Name     string // The logical router is neutron-NAME.
	External *Network
	Gateways []*Node // The gateway chassis, the active one first.
	NoSNAT   bool    // Lets tenant IPv4 addresses out as they are.
}

// A Router is a logical router with a gateway on a provider network.
type Router struct {
	Name        string // Of the Logical_Router row.
	Gateway     Port
	GatewayPort string // The name of the gateway's Logical_Router_Port.

	cloud    *Cloud
	spec     RouterSpec
	gateways []*Node
}

// Router adds a router and attaches tenant networks to it.
func (c *Cloud) Router(spec RouterSpec, tenants ...*Network) *Router {
	c.t.Helper()
	r := &Router{Name: "neutron-" + spec.Name, Gateway: spec.External.allocate(), cloud: c, spec: spec}
	var cmds commands
	cmds.add("lr-add", r.Name)
	cmds.add("set", "Logical_Router", r.Name, externalID("neutron:router_name", spec.Name),
		"options:always_learn_from_arp_request=false", "options:dynamic_neigh_routers=true")
	r.GatewayPort = r.addPort(&cmds, spec.Name+"-gw", r.Gateway, "network:router_gateway",
		"options:nat-addresses=router", "options:exclude-lb-vips-from-garp=true")
	cmds.add("set", "Logical_Router_Port", r.GatewayPort, externalID("neutron:is_ext_gw", "True"))
	for _, gateway := range spec.External.Gateways() {
		cmds.add("lr-route-add", r.Name, netip.PrefixFrom(gateway, 0).Masked().String(), gateway.String())
	}
	c.NBCtl(cmds...)
	r.SetGateways(spec.Gateways...)
	for _, tenant := range tenants {
		r.Attach(tenant)
	}
	return r
}

// addPort adds a router port and its peer on the switch. It returns the name
// of the former.
func (r *Router) addPort(cmds *commands, name string, p Port, owner string, settings ...string) string {
	lrp := "lrp-" + name
	cmds.add(append([]string{"lrp-add", r.Name, lrp, p.HardwareAddr.String()}, p.cidrs()...)...)
	cmds.add("set", "Logical_Router_Port", lrp,
		externalID("neutron:network_name", p.Network.Switch), externalID("neutron:router_name", r.spec.Name))
	settings = append(settings, "type=router", "addresses=router", "options:router-port="+lrp)
	if r.cloud.spec.Daemons == NoDaemons {
		settings = append(settings, "up=true")
	}
	p.add(cmds, name, owner, r.spec.Name, settings...)
	return lrp
}

// Attach gives the router an interface on a tenant network. Its logical
// switch port is named ROUTER-NETWORK, after the names in their specs.
func (r *Router) Attach(tenant *Network) {
	r.cloud.t.Helper()
	var cmds commands
	r.addPort(&cmds, r.spec.Name+"-"+tenant.Name, tenant.newPort(tenant.Gateways()), "network:router_interface")
	for _, subnet := range tenant.Subnets {
		if subnet.Addr().Is4() && r.Gateway.IPv4.IsValid() && !r.spec.NoSNAT {
			cmds.add("lr-nat-add", r.Name, "snat", r.Gateway.IPv4.String(), subnet.String())
		}
	}
	r.cloud.NBCtl(cmds...)
}

// SetGateways replaces the gateway chassis, and waits until the first is
// active. A new first one makes the gateway fail over.
func (r *Router) SetGateways(nodes ...*Node) {
	c := r.cloud
	c.t.Helper()
	if len(nodes) == 0 {
		c.t.Fatalf("router %s needs a gateway chassis", r.spec.Name)
	}
	priorities := make(map[*Node]int)
	var cmds commands
	for i, n := range nodes {
		priorities[n] = len(nodes) - i
		cmds.add("lrp-set-gateway-chassis", r.GatewayPort, n.SystemID, strconv.Itoa(priorities[n]))
	}
	for _, n := range r.gateways {
		if priorities[n] == 0 {
			cmds.add("lrp-del-gateway-chassis", r.GatewayPort, n.SystemID)
		}
	}
	r.gateways = nodes
	c.NBCtl(cmds...)

	hosting := "status:hosting-chassis=" + nodes[0].SystemID
	switch c.spec.Daemons {
	case NorthdOnly:
		c.bind("cr-"+r.GatewayPort, nodes[0])
	case NoDaemons:
		c.NBCtl("set", "Logical_Router_Port", r.GatewayPort, hosting)
		return
	}
	// Debian 12's ovn-northd does not fill the column, even where the schema has it.
	if os.Getenv("LAB_NODE_SUITE") != "bookworm" && strings.Contains(c.NBCtl("list", "Logical_Router_Port", r.GatewayPort), "\nstatus ") {
		c.NBCtl("wait-until", "Logical_Router_Port", r.GatewayPort, hosting)
	} else { // OVN before 23.09.
		c.SBCtl("wait-until", "Port_Binding", "cr-"+r.GatewayPort, "chassis="+c.SBCtl("get", "Chassis", nodes[0].SystemID, "_uuid"))
	}
}

// A FloatingIP is an address of the router's external network that leads to a VM.
type FloatingIP struct {
	Addr         netip.Addr
	HardwareAddr net.HardwareAddr // Nil if the cloud has CentralFIPs.

	router *Router
	vm     *VM
}

// FloatingIP gives a VM behind the router a floating IP.
func (r *Router) FloatingIP(vm *VM) *FloatingIP {
	c := r.cloud
	c.t.Helper()
	port := r.spec.External.allocate()
	fip := &FloatingIP{Addr: port.IPv4, router: r, vm: vm}
	nat := []string{
		"--id=@nat", "create", "NAT", "type=dnat_and_snat", "gateway_port=@gateway",
		"external_ip=" + fip.Addr.String(), "logical_ip=" + vm.IPv4.String(), fmt.Sprintf("logical_port=%q", vm.Name),
		externalID("neutron:fip_id", "fip-"+vm.Name), externalID("neutron:fip_port_id", vm.Name),
		externalID("neutron:fip_network_id", r.spec.External.Name), externalID("neutron:router_name", r.Name),
		externalID("neutron:fip_external_mac", port.HardwareAddr.String()),
	}
	if !c.spec.CentralFIPs {
		fip.HardwareAddr = port.HardwareAddr
		nat = append(nat, fmt.Sprintf("external_mac=%q", fip.HardwareAddr))
	}
	var cmds commands
	cmds.add("--id=@gateway", "get", "Logical_Router_Port", r.GatewayPort)
	cmds.add(nat...)
	cmds.add("add", "Logical_Router", r.Name, "nat", "@nat")
	cmds.add("set", "Logical_Switch_Port", vm.Name, externalID("neutron:port_fip", fip.Addr.String()))
	c.NBCtl(cmds...)
	return fip
}

// Delete takes the floating IP away.
func (f *FloatingIP) Delete() {
	c := f.router.cloud
	c.t.Helper()
	c.NBCtl("lr-nat-del", f.router.Name, "dnat_and_snat", f.Addr.String(),
		"--", "remove", "Logical_Switch_Port", f.vm.Name, "external_ids", `"neutron:port_fip"`)
}

// A LoadBalancer spreads TCP connections to its echo port over its members.
type LoadBalancer struct {
	Name    string
	VIP     netip.Addr
	VIPPort string // The name of the logical switch port that reserves the VIP.

	cloud *Cloud
}

// LoadBalancer adds a load balancer as Octavia's OVN provider does. Its IPv4
// VIP is on the router's external network or on one of its tenant networks.
func (r *Router) LoadBalancer(name string, network *Network, members ...*VM) *LoadBalancer {
	c := r.cloud
	c.t.Helper()
	port := network.allocate()
	port.IPv6 = netip.Addr{}
	lb := &LoadBalancer{Name: name, VIP: port.IPv4, VIPPort: name + "-vip", cloud: c}
	var backends []string
	for _, vm := range members {
		backends = append(backends, netip.AddrPortFrom(vm.IPv4, EchoPort).String())
	}
	var cmds commands
	port.add(&cmds, lb.VIPPort, "", "lb-"+name, externalID("neutron:port_name", "ovn-lb-vip-"+name), "up=false")
	cmds.add("lb-add", name, netip.AddrPortFrom(lb.VIP, EchoPort).String(), strings.Join(backends, ","), "tcp")
	cmds.add("set", "Load_Balancer", name, externalID("lr_ref", r.Name),
		externalID("neutron:vip", lb.VIP.String()), externalID("neutron:vip_port_id", lb.VIPPort))
	cmds.add("lr-lb-add", r.Name, name)
	for _, vm := range members {
		cmds.add("--may-exist", "ls-lb-add", vm.Network.Switch, name)
	}
	c.NBCtl(cmds...)
	return lb
}

// Delete removes the load balancer and its VIP's port.
func (lb *LoadBalancer) Delete() {
	lb.cloud.t.Helper()
	lb.cloud.NBCtl("lb-del", lb.Name, "--", "lsp-del", lb.VIPPort)
}
