package lab

import (
	"fmt"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/vishvananda/netlink"
)

// Daemons says how much of OVN runs. The lab writes by hand what a missing
// daemon would have written.
type Daemons int

const (
	// AllDaemons runs ovn-northd and every ovn-controller. Only then can VMs
	// send and receive.
	AllDaemons Daemons = iota
	// NorthdOnly fills both databases. The lab binds ports and adds patch ports.
	NorthdOnly
	// NoDaemons leaves the southbound database empty. The lab marks ports as
	// up and adds patch ports.
	NoDaemons
)

// CloudSpec describes a cloud. The zero value is one node, with all of OVN
// and without FRR.
type CloudSpec struct {
	Nodes   []NodeSpec
	Daemons Daemons
	// CentralFIPs has gateway chassis handle the floating IPs.
	CentralFIPs bool
	// Members makes each of the two databases a cluster of that size.
	Members int
}

// A Cloud is an OVN deployment under one leaf router:
//
//	client ── leaf ─┬─ eth0 of node 1 ··· br-ex ── br-int ── VMs
//	                └─ eth0 of node 2 ··· br-ex ── br-int ── VMs
//
// The dots are what the agent has to provide. Tunnels between nodes take a
// network of their own. The cloud itself uses 203.0.113.0/24, 198.18.0.0/19
// and 2001:db8:ff00::/40.
type Cloud struct {
	NB, SB *Database
	Northd *Process // Nil with NoDaemons.
	Nodes  []*Node
	Leaf   *Leaf
	Client *Host // Outside the cloud, at ClientIPv4 and ClientIPv6.
	// TunnelSwitch joins the nodes' [TunnelNIC]s, at port1, port2 and so on. Nil without tunnels.
	TunnelSwitch *Host

	lab  *Lab
	t    T
	spec CloudSpec
	macs atomic.Uint32
}

// The addresses of [Cloud.Client].
const (
	ClientIPv4 = "203.0.113.2"
	ClientIPv6 = "2001:db8:ffff::2"
)

// Cloud boots a cloud that has no networks yet.
func (l *Lab) Cloud(spec CloudSpec) *Cloud {
	l.t.Helper()
	if len(spec.Nodes) == 0 {
		spec.Nodes = []NodeSpec{{}}
	}
	c := &Cloud{lab: l, t: l.t, spec: spec}
	c.Leaf = &Leaf{Host: l.Host("leaf"), cloud: c}
	c.addClient()
	for i, node := range spec.Nodes {
		c.Nodes = append(c.Nodes, c.addNode(i+1, node))
	}
	if c.hasTunnels() {
		c.addTunnelNetwork()
	}

	Parallel(
		func() { c.NB = l.Database(DatabaseSpec{Schema: SchemaNB, Members: spec.Members}) },
		func() { c.SB = l.Database(DatabaseSpec{Schema: SchemaSB, Members: spec.Members}) },
	)
	steps := []func(){c.startCentral, c.Leaf.start}
	for _, n := range c.Nodes {
		steps = append(steps, n.startOVS)
		if n.spec.FRR {
			steps = append(steps, n.startFRR)
		}
	}
	Parallel(steps...)
	for _, n := range c.Nodes {
		n.register()
	}
	return c
}

func (c *Cloud) addClient() {
	c.Client = c.lab.Host("client")
	Link(c.Client, "eth0", c.Leaf.Host, "client")
	c.Leaf.AddAddress("client", "203.0.113.1/24", "2001:db8:ffff::1/64")
	c.Client.AddAddress("eth0", ClientIPv4+"/24", ClientIPv6+"/64")
	c.Client.AddDefaultRoute("eth0", "203.0.113.1", "2001:db8:ffff::1")
	c.Client.ServeEcho()
}

func (c *Cloud) hasTunnels() bool { return c.spec.Daemons == AllDaemons && len(c.Nodes) > 1 }

// addTunnelNetwork joins the nodes by a switch, with room for a tunnel's
// headers around a full frame.
func (c *Cloud) addTunnelNetwork() {
	const mtu = 1600
	sw := c.lab.Host("tunnels")
	c.TunnelSwitch = sw
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name = "br0"
	sw.must(sw.try(func() error { return netlink.LinkAdd(bridge) }))
	sw.SetUp("br0")
	for _, n := range c.Nodes {
		port := "port" + strconv.Itoa(n.index)
		Link(n.Host, TunnelNIC, sw, port)
		n.SetMTU(TunnelNIC, mtu)
		sw.SetMTU(port, mtu)
		sw.DisableOffload(port)
		sw.withLink(port, "enslave", func(link netlink.Link) error { return netlink.LinkSetMaster(link, bridge) })
	}
}

func (c *Cloud) startCentral() {
	distributed := "True"
	if c.spec.CentralFIPs {
		distributed = "False"
	}
	c.NBCtl("init", "--", "set", "NB_Global", ".", externalID("neutron:fip-distributed", distributed))
	if c.spec.Daemons == NoDaemons {
		c.SBCtl("init")
		return
	}
	control := c.lab.path("northd.ctl")
	c.Northd = c.lab.local.daemon(control, "ovn-northd", "-vsyslog:off", "--unixctl="+control,
		"--ovnnb-db="+c.NB.Remote(), "--ovnsb-db="+c.SB.Remote())
}

// NBCtl runs ovn-nbctl.
func (c *Cloud) NBCtl(args ...string) string {
	c.t.Helper()
	return c.NB.Ctl(args...)
}

// SBCtl runs ovn-sbctl.
func (c *Cloud) SBCtl(args ...string) string {
	c.t.Helper()
	return c.SB.Ctl(args...)
}

// Sync waits until the OVN daemons have acted on everything in the
// northbound database.
func (c *Cloud) Sync() {
	c.t.Helper()
	switch c.spec.Daemons {
	case AllDaemons:
		c.NBCtl("--wait=hv", "sync")
	case NorthdOnly:
		c.NBCtl("--wait=sb", "sync")
	}
}

// bind does to a southbound port what ovn-controller does when it claims it.
func (c *Cloud) bind(port string, n *Node) {
	c.t.Helper()
	c.Sync()
	c.SBCtl("--id=@chassis", "get", "Chassis", n.SystemID, "--", "set", "Port_Binding", port, "chassis=@chassis", "up=true")
	c.Sync()
}

func (c *Cloud) newMAC() net.HardwareAddr {
	n := c.macs.Add(1)
	return net.HardwareAddr{0xfa, 0x16, 0x3e, byte(n >> 16), byte(n >> 8), byte(n)}
}

// commands gathers the commands of one ctl transaction.
type commands []string

func (c *commands) add(args ...string) { *c = append(append(*c, "--"), args...) }

func externalID(key, value string) string { return fmt.Sprintf("external_ids:%q=%q", key, value) }
