//go:build lab && full

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// blueScopeID is the address scope of some of the catalogue's tenant subnets.
const blueScopeID = "b10eb10e-0000-4000-8000-00000000b10e"

// catalogue is a cloud with every kind of object that the underlay drivers
// know, seen from its first node. ovn-northd runs, but no ovn-controller.
type catalogue struct {
	*site
	other           *lab.Node
	private, routed *lab.Network
	router          *lab.Router
	server, marker  *lab.VM
	fip             *lab.FloatingIP
	balancer        *lab.LoadBalancer
}

// neutronKey sets one of Neutron's keys in external_ids.
func neutronKey(key, value string) string {
	return fmt.Sprintf("external_ids:%q=%q", "neutron:"+key, value)
}

// newCatalogue builds the cloud. The comments give each object's addresses: .N
// is 192.0.2.N and, for a port, the Nth address of 2001:db8:100::/64.
func newCatalogue(t *testing.T, spec lab.CloudSpec, frr bool) *catalogue {
	t.Helper()
	spec.Daemons = lab.NorthdOnly
	spec.Nodes = []lab.NodeSpec{{FRR: frr, Mappings: "public:br-ex,malformed,storage:br-provider"}, {}}
	c := &catalogue{site: newSite(t, spec)} // .10
	c.other = c.Nodes[1]
	c.addProviderPorts()
	c.addRouters()
	c.addBalancers()
	c.Sync()
	return c
}

func (c *catalogue) addProviderPorts() {
	c.public.VM("remote", c.other)                          // .11
	c.public.VM("arriving", c.other).BeginMigration(c.node) // .12
	c.public.VM("down", c.node)                             // .13
	c.SBCtl("set", "Port_Binding", "down", "up=false")

	c.public.VM("config-drive", c.node) // .14
	c.NBCtl("lsp-set-addresses", "config-drive", "unknown", "--", "lsp-set-port-security", "config-drive")
	older := c.addVirtualPort(c.public, "vip-old", "host_id")         // .15
	newer := c.addVirtualPort(c.public, "vip-new", "parent_hostname") // .16
	// Their addresses are allowed address pairs of their parent.
	allowed := c.vm.HardwareAddr.String()
	for _, ip := range slices.Concat(c.vm.Addrs(), older.Addrs(), newer.Addrs()) {
		allowed += " " + ip.String()
	}
	c.NBCtl("lsp-set-port-security", "vm", allowed)
	c.public.VM("sriov", c.node) // .17
	c.NBCtl("lsp-set-type", "sriov", "external")

	storage := c.ProviderNetwork(lab.NetworkSpec{Name: "storage", Physnet: "storage", Subnets: []string{"198.19.0.0/24"}})
	c.marker = storage.VM("marker", c.node)
	c.ProviderNetwork(lab.NetworkSpec{Name: "unmapped", Physnet: "far", Subnets: []string{"198.19.9.0/24"}}).VM("far", c.node)
}

// addVirtualPort adds a virtual port that the first node holds, located by key.
func (c *catalogue) addVirtualPort(network *lab.Network, name, key string) *lab.VM {
	vip := network.VM(name, c.node)
	c.NBCtl("remove", "Logical_Switch_Port", name, "external_ids", `"neutron:host_id"`,
		"--", "clear", "Logical_Switch_Port", name, "options",
		"--", "set", "Logical_Switch_Port", name, "type=virtual", neutronKey(key, c.node.Name),
		"options:virtual-ip="+vip.IPv4.String(), "options:virtual-parents=vm")
	c.bindPort(name, c.node)
	return vip
}

func (c *catalogue) bindPort(name string, node *lab.Node) {
	c.Sync()
	c.SBCtl("--id=@chassis", "get", "Chassis", node.SystemID, "--", "set", "Port_Binding", name, "chassis=@chassis", "up=true")
}

func (c *catalogue) addRouters() {
	tenant := func(name string, subnets ...string) *lab.Network {
		return c.TenantNetwork(lab.NetworkSpec{Name: name, Subnets: subnets})
	}
	router := func(name string, node *lab.Node, tenants ...*lab.Network) *lab.Router {
		return c.Router(lab.RouterSpec{Name: name, External: c.public, Gateways: []*lab.Node{node}, NoSNAT: true}, tenants...)
	}

	// The gateway is here. One network is behind SNAT, and one is in no scope.
	c.private = tenant("private", "198.19.1.0/24", "3fff:1::/64")
	c.routed = tenant("routed", "198.19.2.0/24")
	unscoped := tenant("unscoped", "198.19.3.0/24")
	c.router = router("here", c.node, c.private, c.routed, unscoped) // .18
	c.NBCtl("lr-nat-add", c.router.Name, "snat", c.router.Gateway.IPv4.String(), "198.19.1.0/24")
	for _, port := range []string{"here-gw", "here-private", "here-routed"} {
		c.NBCtl("set", "Logical_Switch_Port", port, neutronKey("subnet_pool_addr_scope4", blueScopeID))
	}
	c.server = c.private.VM("server", c.node)
	c.fip = c.router.FloatingIP(c.server)                 // .19
	c.router.FloatingIP(c.routed.VM("distant", c.other))  // .20
	c.router.FloatingIP(unscoped.VM("portless", c.other)) // .21
	c.NBCtl("clear", "NAT", c.natOf("192.0.2.21"), "gateway_port", "external_mac")
	c.addVirtualPort(c.routed, "vip-tenant", "host_id")

	// The gateway is on the other node, and the ports are here.
	away := tenant("away", "198.19.4.0/24")
	there := router("there", c.other, away)                        // .22
	there.FloatingIP(away.VM("guest", c.node))                     // .23
	there.FloatingIP(c.addVirtualPort(away, "vip-fip", "host_id")) // .24

	// Neutron 2025.2 names the router in full.
	recent := tenant("recent", "198.19.5.0/24")
	prefixed := router("prefixed", c.node, recent) // .25
	c.NBCtl("set", "Logical_Router_Port", prefixed.GatewayPort, neutronKey("router_name", prefixed.Name))
	recent.VM("modern", c.other)
}

func (c *catalogue) natOf(externalIP string) string {
	return c.NBCtl("--bare", "--columns=_uuid", "find", "NAT", "external_ip="+externalIP)
}

func (c *catalogue) addBalancers() {
	c.balancer = c.router.LoadBalancer("outer", c.public, c.server) // .26
	inner := c.router.LoadBalancer("inner", c.private, c.server)

	// Neutron gives no MAC to the floating IP of a port that is never up.
	const fip, forwarded = "192.0.2.40", "192.0.2.41"
	c.NBCtl("--id=@gateway", "get", "Logical_Router_Port", c.router.GatewayPort,
		"--", "--id=@nat", "create", "NAT", "type=dnat_and_snat", "gateway_port=@gateway", "external_ip="+fip,
		"logical_ip="+inner.VIP.String(), "logical_port="+inner.VIPPort, neutronKey("fip_network_id", c.public.Name),
		"--", "add", "Logical_Router", c.router.Name, "nat", "@nat",
		"--", "set", "Logical_Switch_Port", inner.VIPPort, neutronKey("port_fip", fip),
		"--", "set", "Load_Balancer", inner.Name, neutronKey("vip_fip", fip),
		"--", "lb-add", inner.Name, fmt.Sprint(fip, ":", lab.EchoPort), fmt.Sprint(c.server.IPv4, ":", lab.EchoPort), "tcp")

	for _, protocol := range []string{"tcp", "udp"} {
		name := "pf-floatingip-x-" + protocol
		c.NBCtl("lb-add", name, forwarded+":2222", c.server.IPv4.String()+":22", protocol,
			"--", "set", "Load_Balancer", name, neutronKey("router_name", c.router.Name),
			"--", "lr-lb-add", c.router.Name, name)
	}
}

// unwire takes from the first node all that an agent has put there.
func (c *catalogue) unwire() {
	c.t.Helper()
	c.node.Sh(`
		for family in -4 -6; do
			while ip $family rule del priority 32000 2>/dev/null; do :; done
			for table in 10 br-ex br-provider; do ip $family route flush table $table 2>/dev/null || true; done
		done
		for bridge in br-ex br-provider; do
			ip address flush dev $bridge scope global
			ip neighbour flush dev $bridge nud permanent
			ip -6 neighbour flush proxy dev $bridge
			sysctl -w net.ipv4.conf.$bridge.proxy_arp=0 net.ipv6.conf.$bridge.proxy_ndp=0
			ovs-ofctl del-flows $bridge cookie=999/-1
			ovs-ofctl del-flows $bridge cookie=0x3e5000000000000/0xffff000000000000
		done
		echo '200 br-ex' > /etc/iproute2/rt_tables`)
	if c.node.FRR == nil {
		return
	}
	c.node.Sh("ip address flush dev bgp-nic scope global; ip link set bgp-nic nomaster; ip link set bgp-vrf down")
	if instance := fmt.Sprint("router bgp ", lab.NodeAS); strings.Contains(c.node.FRR.Vtysh("show running-config"), "import vrf") {
		c.node.FRR.Vtysh("configure", instance, "address-family ipv4 unicast", "no import vrf bgp-vrf", "exit",
			"address-family ipv6 unicast", "no import vrf bgp-vrf", "exit", "exit", "no "+instance+" vrf bgp-vrf")
	}
}
