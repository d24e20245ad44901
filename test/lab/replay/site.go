package replay

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const (
	// Hand-made connections go to serverPort, which the security group admits.
	serverPort      = 22000
	firstClientPort = 24000
	clientPorts     = 4000
	openRule        = "tcp.dst == 22000 || udp.dst == 22000"

	secondUplink = "eth9"
	// underlayMTU has room for a tunnel's headers around a full frame.
	underlayMTU = 1600
	gatewayMTU  = 1400

	// A busy machine must not end the fast path's lease, since the kernel may choose another uplink.
	agentConfig = lab.NoTimers + "expose_tenant_networks = true\nfastpath_lease = 60\n"
)

// The hand-made connections' peers outside the cloud have these addresses.
var peers4, peers6 = netip.MustParsePrefix("198.19.0.0/24"), netip.MustParsePrefix("2001:db8:eeee::/64")

// The load balancers' addresses for clients in the tenant networks.
var innerVIP4, innerVIP6 = netip.MustParseAddr("198.18.66.1"), netip.MustParseAddr("2001:db8:202::1")

// A site is a compute node and a gateway node, each with two uplinks to the leaf.
type site struct {
	*lab.Lab
	*lab.Cloud
	t                lab.T
	compute, gateway *node
	nodes            []*node
	router           *lab.Router
	group            *lab.SecurityGroup

	// The VMs run on the compute node, except for remote.
	flat, tagged, plain, floating, central, remote *end
	floatingIP, centralIP, outerVIP                netip.Addr

	ends  []*end
	paths []*path
	cpus  []chan<- func()
	// handlers are the directories in /proc of the threads that take upcalls.
	handlers []string
	current  setting
	// scoutPort and scoutNumber belong to the frames that only find out whether a path works.
	scoutPort, scoutNumber uint16
	diagnoses              int
}

type node struct {
	*lab.Node
	index int
	agent *lab.Agent
	// uplinks are the leaf's ends of the node's two links.
	uplinks [2]*end
	// The leaf's addresses on the second link.
	secondLeaf4, secondLeaf6 string
	// The addresses of the tunnels that cross the leaf.
	loopback4, loopback6 string
}

// An end sends and captures frames: on a VM, on the leaf, or on the tunnels' own switch.
type end struct {
	name           string
	wire, offloads *lab.Wire
	mac            net.HardwareAddr
	// nextHop is the MAC of the router that the end sends to.
	nextHop net.HardwareAddr
	vm      *lab.VM // Nil unless the end is a VM.
}

func newSite(t lab.T) *site {
	t.Helper()
	s := &site{Lab: lab.New(t), t: t}
	s.Cloud = s.Lab.Cloud(lab.CloudSpec{Nodes: []lab.NodeSpec{{Name: "compute"}, {Name: "gateway"}}})
	s.compute, s.gateway = s.addNode(0), s.addNode(1)
	s.nodes = []*node{s.compute, s.gateway}
	lab.Parallel(s.addWorkloads, func() { s.onEachNode(s.startNode) })
	s.Leaf.Sh("ip route add blackhole %s; ip route add blackhole %s", peers4, peers6)
	// A veth hands on a checksum that is only begun, and nobody verifies it. These devices finish it.
	s.Leaf.DisableOffload("client")
	s.compute.DisableOffload(s.floating.vm.Tap)
	// Real connections then need not discover the gateway's MTU.
	s.Client.SetMTU("eth0", gatewayMTU)
	// Both nodes answer for the provider network's gateway, and the router would believe the last.
	for _, gateway := range s.router.Gateway.Network.Gateways() {
		s.NBCtl("create", "Static_MAC_Binding", "logical_port="+s.router.GatewayPort, "override_dynamic_mac=true",
			fmt.Sprintf("ip=%q", gateway), fmt.Sprintf("mac=%q", s.gateway.MAC("br-ex")))
	}
	s.Sync()
	s.onEachNode(func(n *node) { n.agent.WaitReady() })
	s.flat.nextHop = s.compute.MAC("br-ex")
	s.tagged.nextHop = s.flat.nextHop
	s.paths = s.listPaths()
	s.startSenders()
	return s
}

func (s *site) addNode(index int) *node {
	number := index + 1
	n := &node{
		Node: s.Nodes[index], index: index,
		secondLeaf4: fmt.Sprintf("198.18.10%d.1", number), secondLeaf6: fmt.Sprintf("2001:db8:e00%d::1", number),
		loopback4: fmt.Sprint("198.18.31.", number), loopback6: fmt.Sprint("2001:db8:ff00:ff::", number),
	}
	second := fmt.Sprint("second", number)
	lab.Link(n.Host, secondUplink, s.Leaf.Host, second)
	n.Sysctl("net.ipv6.conf."+secondUplink+".keep_addr_on_down", "1")
	n.AddAddress(secondUplink, fmt.Sprintf("198.18.10%d.2/24", number), fmt.Sprintf("2001:db8:e00%d::2/64", number))
	s.Leaf.AddAddress(second, n.secondLeaf4+"/24", n.secondLeaf6+"/64")
	n.AddAddress("lo", n.loopback4+"/32", n.loopback6+"/128")
	for i, link := range [][2]string{{lab.Uplink, n.LeafDevice}, {secondUplink, second}} {
		n.SetMTU(link[0], underlayMTU)
		s.Leaf.SetMTU(link[1], underlayMTU)
		s.addHeadroom(link[1])
		name := fmt.Sprintf("the leaf from %s of %s", link[0], n.Name)
		n.uplinks[i] = &end{name: name, wire: s.Leaf.Wire(link[1]), offloads: s.offloadWire(s.Leaf.Host, link[1]), mac: s.Leaf.MAC(link[1]), nextHop: n.MAC(link[0])}
	}
	onSwitch := &end{name: "the tunnels' switch from " + n.Name, wire: s.TunnelSwitch.Wire(fmt.Sprint("port", number))}
	s.ends = append(s.ends, n.uplinks[0], n.uplinks[1], onSwitch)
	return n
}

// addHeadroom gives the leaf's hand-made IPv6 frames the room in front that a NIC's driver leaves,
// by pushing tags and popping them. Without it, a node copies a frame that it routes to a VLAN,
// and the cache cannot follow the copy.
func (s *site) addHeadroom(dev string) {
	s.Leaf.Sh("tc qdisc add dev %[1]s clsact; tc filter add dev %[1]s egress protocol ipv6 flower src_ip %[2]s "+
		"action vlan push id 1 action vlan push id 1 action vlan pop action vlan pop", dev, peers6)
}

func (s *site) startNode(n *node) {
	n.routeOverBothUplinks()
	// Each change of OVN waits for two passes of the revalidator.
	n.VSCtl("set", "Open_vSwitch", ".", "other_config:max-revalidator=250")
	s.Leaf.Sh("ip route add %s via %s; ip route add %s via %s", n.loopback4, n.IPv4, n.loopback6, n.IPv6)
	n.Sysctl("net.netfilter.nf_conntrack_acct", "1")
	n.agent = n.StartAgent(lab.AgentSpec{Config: agentConfig + "fastpath_flow_cache = false\n", NoWait: true})
}

func (n *node) routeOverBothUplinks() {
	n.Sh("ip route replace default nexthop via %s nexthop via %s; ip -6 route replace default nexthop via %s nexthop via %s",
		n.LeafIPv4, n.secondLeaf4, n.LeafIPv6, n.secondLeaf6)
}

func (s *site) addWorkloads() {
	public := s.ProviderNetwork(lab.PublicNetwork)
	vlan := s.ProviderNetwork(lab.NetworkSpec{Name: "vlan", Subnets: []string{"198.51.100.0/24", "2001:db8:101::/64"}, VLAN: 123})

	red := s.TenantNetwork(lab.NetworkSpec{Name: "red", Subnets: []string{"198.18.64.0/24", "2001:db8:200::/64"}})
	blue := s.TenantNetwork(lab.NetworkSpec{Name: "blue", Subnets: []string{"198.18.65.0/24", "2001:db8:201::/64"}})
	s.router = s.Router(lab.RouterSpec{Name: "router", External: public, Gateways: []*lab.Node{s.gateway.Node}}, red, blue)
	// Each network's VMs start in turn, so that they get the same addresses in each run.
	lab.Parallel(
		func() { s.flat, s.tagged = s.addVM("flat", public, s.compute), s.addVM("tagged", vlan, s.compute) },
		func() { s.plain, s.floating = s.addVM("plain", red, s.compute), s.addVM("floating", red, s.compute) },
		func() { s.central = s.addVM("central", blue, s.compute) },
	)
	s.remote = s.addVM("remote", red, s.gateway)
	var vms []*lab.VM
	for _, e := range []*end{s.flat, s.tagged, s.plain, s.floating, s.central, s.remote} {
		s.ends, vms = append(s.ends, e), append(vms, e.vm)
	}
	s.plain.nextHop, s.central.nextHop = s.routerMAC(red), s.routerMAC(blue)
	s.floating.nextHop, s.remote.nextHop = s.plain.nextHop, s.plain.nextHop

	s.floatingIP, s.centralIP = s.router.FloatingIP(s.floating.vm).Addr, s.router.FloatingIP(s.central.vm).Addr
	s.NBCtl("clear", "NAT", s.natRow(s.centralIP), "external_mac")
	s.addLoadBalancers(public)
	s.group = s.SecurityGroup("guarded", []string{openRule, fmt.Sprint("icmp || tcp.dst == ", lab.EchoPort)}, vms...)
}

// addVM keeps the VM's own stack from answering the hand-made frames.
func (s *site) addVM(name string, network *lab.Network, n *node) *end {
	vm := network.VM(name, n.Node)
	vm.Run("nft", fmt.Sprintf("table inet mute { chain early { type filter hook prerouting priority 0; "+
		"meta l4proto { tcp, udp } th dport >= %[1]d th sport >= %[1]d drop; }; }", serverPort))
	return &end{name: "the VM " + name, wire: vm.Wire("eth0"), offloads: s.offloadWire(vm.Host, "eth0"), mac: vm.HardwareAddr, vm: vm}
}

func (s *site) routerMAC(network *lab.Network) net.HardwareAddr {
	mac, err := net.ParseMAC(strings.Trim(s.NBCtl("get", "Logical_Router_Port", "lrp-router-"+network.Name, "mac"), `"`))
	s.must(err)
	return mac
}

func (s *site) natRow(external netip.Addr) string {
	return s.NBCtl("--bare", "--columns=_uuid", "find", "NAT", fmt.Sprintf("external_ip=%q", external))
}

// addLoadBalancers makes the VM plain the member behind each VIP, with a row for TCP and one for UDP.
func (s *site) addLoadBalancers(public *lab.Network) {
	s.outerVIP = s.router.LoadBalancer("tcp", public, s.plain.vm).VIP
	var args []string
	for _, vip := range []netip.Addr{innerVIP4, innerVIP6} {
		args = append(args, "--", "lb-add", "tcp", at(vip, lab.EchoPort), at(s.plain.addr(vip.Is6()), lab.EchoPort), "tcp")
	}
	args = append(args, s.balanceTo(s.plain)...)
	s.NBCtl(append(args, "--", "lr-lb-add", s.router.Name, "udp", "--", "ls-lb-add", s.plain.vm.Network.Switch, "udp")...)
}

// balanceTo returns the commands of ovn-nbctl that send the hand-made connections to a member.
func (s *site) balanceTo(member *end) (args []string) {
	for _, protocol := range []string{"tcp", "udp"} {
		for _, vip := range []netip.Addr{s.outerVIP, innerVIP4, innerVIP6} {
			args = append(args, "--", "--may-exist", "lb-add", protocol, at(vip, serverPort), at(member.addr(vip.Is6()), serverPort), protocol)
		}
	}
	return args
}

func at(addr netip.Addr, port uint16) string { return netip.AddrPortFrom(addr, port).String() }

func (e *end) addr(ipv6 bool) netip.Addr {
	if ipv6 {
		return e.vm.IPv6
	}
	return e.vm.IPv4
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

func (s *site) onEachNode(fn func(*node)) {
	lab.Parallel(func() { fn(s.compute) }, func() { fn(s.gateway) })
}

func (s *site) other(n *node) *node { return s.nodes[1-n.index] }

// revalidate returns once the datapaths agree with the OpenFlow tables. The first wait
// may end with a pass that began before the change.
func (s *site) revalidate() {
	s.onEachNode(func(n *node) { n.Sh("ovs-appctl revalidator/wait; ovs-appctl revalidator/wait") })
}

// startCache gives both agents the default setting of the cache.
func (s *site) startCache() {
	s.onEachNode(func(n *node) {
		n.WriteAgentConfig(lab.AgentSpec{Config: agentConfig})
		n.agent.Signal(syscall.SIGHUP)
	})
	for _, n := range s.nodes {
		s.Eventually("the cache of "+n.Name, func() error {
			c := s.cache(n)
			if !c.Active && c.Reason != "" && !strings.Contains(c.Reason, "starting") {
				s.t.Fatalf("%s goes on without the cache: %s", n.Name, c.Reason)
			}
			if !c.Active {
				return fmt.Errorf("its status is %+v", c)
			}
			return nil
		})
	}
}

// status asks over the socket, since starting a process is slow in the guest.
func (s *site) status(n *node) status.Status {
	st, err := status.Client{Socket: n.Path("/run/ovn-bgp-agent/agent.sock")}.Status(context.Background())
	s.must(err)
	return st
}

func (s *site) cache(n *node) state.FlowCacheStatus {
	if c := s.status(n).Dataplane.FlowCache; c != nil {
		return *c
	}
	return state.FlowCacheStatus{}
}

// A count has a number for each node.
type count [2]int

func (c count) minus(d count) count { return count{c[0] - d[0], c[1] - d[1]} }

func (c count) covers(d count) bool { return c[0] >= d[0] && c[1] >= d[1] }

func (s *site) hits() (c count) {
	s.onEachNode(func(n *node) { c[n.index] = int(s.cache(n).Packets["hit"]) })
	return c
}
