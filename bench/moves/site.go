package moves

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

const publicSubnet, privateSubnet = "192.0.2.0/24", "198.19.0.0/24"

// An arm is one way for the client to reach the provider network.
type arm struct {
	name, title string
	// frr makes the nodes speak BGP through FRR, and not through the embedded speaker.
	frr bool
	// bird makes the leaf run BIRD in place of FRR.
	bird bool
	// released runs a released agent in place of this tree's.
	released bool
	// start runs an agent on a node. It is nil for the arm without BGP, in which the
	// provider network is switched at layer 2.
	start func(*lab.Node, lab.AgentSpec) *lab.Process
}

func startOurs(n *lab.Node, spec lab.AgentSpec) *lab.Process { return n.StartAgent(spec).Process }

var arms = []arm{
	{name: "ovn", title: "OVN alone, on L2"},
	{name: "embedded", title: "Embedded speaker", start: startOurs},
	{name: "embedded-released", title: "Embedded, released", released: true, start: startOurs},
	{name: "embedded-bird", title: "Embedded, BIRD leaf", bird: true, start: startOurs},
	{name: "frr", title: "FRR", frr: true, start: startOurs},
	{name: "frr-released", title: "FRR, released", frr: true, released: true, start: startOurs},
	{name: "python", title: "Python agent", frr: true, start: (*lab.Node).StartOriginal},
}

func armNamed(name string) arm {
	return arms[slices.IndexFunc(arms, func(a arm) bool { return a.name == name })]
}

// site is a cloud of two nodes, both of which can host a router's gateway.
type site struct {
	*neutron.Cloud
	// bystander is a third chassis, without an agent. It is needed because a chassis takes
	// over no gateway unless it has a working BFD session with some other chassis.
	bystander       *lab.Node
	lab             *lab.Lab
	public, private *neutron.Network
	router          *neutron.Router
	// agents is empty without BGP.
	agents map[*lab.Node]*lab.Process
	// leafPorts names, for each node, the leaf's end of the link that carries its provider traffic.
	leafPorts map[*lab.Node]string
}

func newSite(t lab.T, a arm, release lab.Release) *site {
	s := &site{lab: lab.New(t), agents: map[*lab.Node]*lab.Process{}, leafPorts: map[*lab.Node]string{}}
	s.Cloud = neutron.Start(t, s.lab, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: a.frr}, {FRR: a.frr}, {}}})
	s.bystander = s.Nodes[2]
	s.OfferGateways(s.Nodes[1])
	s.public = s.ProviderNetwork("public", neutron.Segment{Physnet: "public", Subnets: []string{publicSubnet}})
	s.private = s.TenantNetwork("private", privateSubnet)
	s.router = s.Router("router", s.public, s.private)
	s.Leaf.Sysctl("net.ipv6.conf.all.keep_addr_on_down", "1")
	if a.start == nil {
		s.switchProviderNetwork()
		return s
	}
	if a.bird {
		s.replaceLeafByBIRD()
	}
	spec := lab.AgentSpec{Config: "expose_tenant_networks = true", ForkHelpers: true}
	if a.released {
		spec.Release = release
	}
	for _, node := range s.Nodes[:2] {
		if a.frr {
			node.RouteAroundStandIns()
		}
		s.leafPorts[node] = node.LeafDevice
		s.agents[node] = a.start(node, spec)
	}
	return s
}

// switchProviderNetwork makes the leaf a learning switch, and the subnet's gateway.
func (s *site) switchProviderNetwork() {
	s.Leaf.Sh("ip link add provider up type bridge")
	s.Leaf.DisableOffload("provider")
	s.Leaf.AddAddress("provider", netip.PrefixFrom(s.public.Subnets[0].Gateway, 24).String())
	s.Leaf.Sh("ip route add %s via %s", privateSubnet, s.router.Gateway.Addrs[0])
	for i, node := range s.Nodes[:2] {
		port := fmt.Sprint("provider", i+1)
		s.leafPorts[node] = port
		lab.Link(node.Host, "provider", s.Leaf.Host, port)
		s.Leaf.DisableOffload(port)
		s.Leaf.Run("ip", "link", "set", port, "master", "provider")
		node.AddTap(node.Bridge("public"), "provider")
	}
}

// replaceLeafByBIRD gives the nodes a peer that acts on an update at once. FRR collects
// updates for 50 ms.
func (s *site) replaceLeafByBIRD() {
	s.Leaf.FRR.Stop()
	config := "router id 203.0.113.1; protocol device {}; protocol kernel { ipv4 { export all; }; };\n"
	for _, node := range s.Nodes[:2] {
		config += fmt.Sprintf(`protocol bgp { local as %d; neighbor %s as %d; passive; error wait time 1, 1;
			ipv4 { import filter { if (65535, 0) ~ bgp_community then bgp_local_pref = 0; accept; }; export none; }; };
			`, lab.LeafAS, node.IPv4, lab.NodeAS)
	}
	s.Leaf.WriteFile("/run/bird.conf", config)
	s.Leaf.Start("bird", "-f", "-c", "/run/bird.conf", "-s", "/run/bird.ctl")
}

func (s *site) other(node *lab.Node) *lab.Node {
	if node == s.Nodes[0] {
		return s.Nodes[1]
	}
	return s.Nodes[0]
}

// noAnswer stands in place of a count of lost packets when an address never answered steadily.
const noAnswer = -1

// lostIn probes an address from before a move until it answers steadily again, and
// returns the number of probes that got no answer.
func (s *site) lostIn(addr netip.Addr, move func()) int {
	const (
		interval = time.Millisecond
		timeout  = 30 * time.Second
		// The path counts as steady after this many answers in a row.
		answersBefore = 500
		answersAfter  = 1500
	)
	warmUp := s.Client.StreamEvery(addr, interval)
	reached := warmUp.Steadies(answersBefore, timeout)
	warmUp.Stop()
	if !reached {
		return noAnswer
	}

	stream := s.Client.StreamEvery(addr, interval)
	move()
	recovered := stream.Steadies(answersAfter, timeout)
	_, lost := stream.Stop()
	if !recovered {
		return noAnswer
	}
	return len(lost)
}
