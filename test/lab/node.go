package lab

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Uplink is the device that joins a node to the leaf.
const Uplink = "eth0"

// TunnelNIC is the device that joins a node to [Cloud.TunnelSwitch].
const TunnelNIC = "eth1"

const ovsSocket = "/run/openvswitch/db.sock"

// NodeSpec describes a chassis.
type NodeSpec struct {
	Name     string // The host name; node1, node2 and so on if empty.
	SystemID string // The chassis's name; chassis-1, chassis-2 and so on if empty.
	Mappings string // The value of ovn-bridge-mappings; "public:br-ex" if empty.
	// FRR runs FRR as deployers configure it, peering with the leaf. Where the
	// kernel has no VRF, a bridge and a veth stand in for bgp-vrf and bgp-nic:
	// addresses are then announced, but the node swallows their traffic.
	FRR bool
	// LearnDefaults leaves the default routes to BGP. Otherwise they are static.
	LearnDefaults bool
}

// A Node is a chassis. Its OVS uses the kernel's datapath if there is one,
// and the userspace datapath otherwise.
type Node struct {
	*Host
	SystemID           string
	IPv4, IPv6         netip.Addr // On the uplink.
	LeafIPv4, LeafIPv6 netip.Addr // At the uplink's other end.
	LeafDevice         string     // The uplink's other end.

	OVSDB      *Database // Also at unix:/run/openvswitch/db.sock and tcp:127.0.0.1:6640.
	VSwitchd   *Process
	Controller *Process // Nil unless the cloud has AllDaemons.
	FRR        *FRR     // Nil unless asked for.

	cloud *Cloud
	spec  NodeSpec
	index int
	// standIns is set if other devices stand in for FRR's VRF and dummy device.
	standIns bool
}

// KernelDatapath reports whether the kernel has the OVS module.
func KernelDatapath() bool { return kernelDatapath() }

var kernelDatapath = sync.OnceValue(func() bool {
	_, err := netlink.GenlFamilyGet("ovs_datapath")
	return err == nil
})

func datapathType() string {
	if KernelDatapath() {
		return "system"
	}
	return "netdev"
}

func (c *Cloud) addNode(index int, spec NodeSpec) *Node {
	spec.Name = cmp.Or(spec.Name, fmt.Sprintf("node%d", index))
	spec.Mappings = cmp.Or(spec.Mappings, "public:br-ex")
	leaf4 := netip.AddrFrom4([4]byte{198, 18, byte(index), 1})
	leaf6 := netip.MustParseAddr(fmt.Sprintf("2001:db8:ff00:%d::1", index))
	n := &Node{
		Host: c.lab.Host(spec.Name), SystemID: cmp.Or(spec.SystemID, fmt.Sprintf("chassis-%d", index)),
		IPv4: leaf4.Next(), IPv6: leaf6.Next(), LeafIPv4: leaf4, LeafIPv6: leaf6,
		LeafDevice: fmt.Sprintf("swp%d", index),
		cloud:      c, spec: spec, index: index,
	}
	n.EnableForwarding()
	Link(n.Host, Uplink, c.Leaf.Host, n.LeafDevice)
	n.AddAddress(Uplink, n.IPv4.String()+"/24", n.IPv6.String()+"/64")
	c.Leaf.AddAddress(n.LeafDevice, leaf4.String()+"/24", leaf6.String()+"/64")
	if !spec.LearnDefaults {
		n.AddDefaultRoute(Uplink, leaf4.String(), leaf6.String())
	}
	return n
}

// TunnelIP is the node's address on its [TunnelNIC].
func (n *Node) TunnelIP() string { return fmt.Sprintf("198.18.0.%d", n.index) }

// Bridge returns the node's bridge for a physical network, or "".
func (n *Node) Bridge(physnet string) string { return n.bridges()[physnet] }

// bridges maps the node's physical networks to their bridges.
func (n *Node) bridges() map[string]string {
	bridges := make(map[string]string)
	for mapping := range strings.SplitSeq(n.spec.Mappings, ",") {
		if physnet, bridge, ok := strings.Cut(strings.TrimSpace(mapping), ":"); ok {
			bridges[physnet] = bridge
		}
	}
	return bridges
}

func (n *Node) startOVS() {
	n.mkdir("/run/openvswitch", "/run/ovn")
	n.OVSDB = n.database(DatabaseSpec{Schema: SchemaOVS}, "--remote=punix:"+ovsSocket, "--remote=ptcp:6640:127.0.0.1")

	// The userspace datapath sends tunnel packets only through a bridge of its own.
	tunnelDevice := TunnelNIC
	var cmds commands
	cmds.add("init")
	cmds.add("set", "Open_vSwitch", ".",
		externalID("system-id", n.SystemID), externalID("hostname", n.Name),
		externalID("ovn-remote", n.cloud.SB.Remote()), externalID("ovn-nb-remote", n.cloud.NB.Remote()),
		externalID("ovn-encap-type", "geneve"), externalID("ovn-encap-ip", n.TunnelIP()),
		externalID("ovn-bridge-mappings", n.spec.Mappings), externalID("ovn-bridge-datapath-type", datapathType()),
		"other_config:n-handler-threads=1", "other_config:n-revalidator-threads=1")
	addBridge(&cmds, "br-int", "fail_mode=secure", "other_config:disable-in-band=true")
	for _, bridge := range n.bridges() {
		addBridge(&cmds, bridge)
	}
	if n.cloud.hasTunnels() && !KernelDatapath() {
		tunnelDevice = "br-tunnels"
		addBridge(&cmds, tunnelDevice)
		cmds.add("add-port", tunnelDevice, TunnelNIC)
		// Otherwise the kernel too answers for the tunnel address, with a MAC
		// at which OVS does not take tunnel packets.
		n.Sysctl("net.ipv4.conf."+TunnelNIC+".arp_ignore", "8")
	}
	n.OVSDB.Ctl(cmds...)

	n.VSwitchd = n.daemon("/run/openvswitch/br-int.mgmt", "ovs-vswitchd", "--pidfile", "-vsyslog:off")
	n.VSCtl("init") // Returns once ovs-vswitchd has made every bridge.
	for _, bridge := range n.bridges() {
		n.SetUp(bridge)
	}
	if n.cloud.hasTunnels() {
		n.SetUp(tunnelDevice)
		n.AddAddress(tunnelDevice, n.TunnelIP()+"/24")
	}
	if n.cloud.spec.Daemons == AllDaemons {
		n.Controller = n.newProcess("ovn-controller", []string{"ovn-controller", "--pidfile", "-vsyslog:off"})
		n.Controller.Start()
	}
}

// register returns once the southbound database, if in use, knows the chassis.
func (n *Node) register() {
	switch c := n.cloud; c.spec.Daemons {
	case AllDaemons:
		c.SBCtl("wait-until", "Chassis", n.SystemID)
	case NorthdOnly:
		c.SBCtl("chassis-add", n.SystemID, "geneve", n.TunnelIP(), "--", "set", "Chassis", n.SystemID, fmt.Sprintf("hostname=%q", n.Name))
		c.SBCtl("--id=@chassis", "get", "Chassis", n.SystemID, "--", "create", "Chassis_Private", "name="+n.SystemID, "chassis=@chassis")
	}
}

func addBridge(cmds *commands, name string, settings ...string) {
	cmds.add("--may-exist", "add-br", name)
	cmds.add(append([]string{"set", "Bridge", name, "datapath_type=" + datapathType()}, settings...)...)
}

// AddBridge adds an OVS bridge on the node's datapath. It does not map it.
func (n *Node) AddBridge(name string) {
	n.t.Helper()
	var cmds commands
	addBridge(&cmds, name)
	n.VSCtl(cmds...)
	n.SetUp(name)
}

// AddPatchPorts joins a provider bridge to br-int as ovn-controller would for
// a localnet port.
func (n *Node) AddPatchPorts(bridge, localnet string) {
	n.t.Helper()
	outer, inner := "patch-"+localnet+"-to-br-int", "patch-br-int-to-"+localnet
	var cmds commands
	for _, end := range []struct{ bridge, name, peer string }{{bridge, outer, inner}, {"br-int", inner, outer}} {
		cmds.add("--may-exist", "add-port", end.bridge, end.name)
		cmds.add("set", "Interface", end.name, "type=patch", "options:peer="+end.peer)
		cmds.add("set", "Port", end.name, externalID("ovn-localnet-port", localnet))
	}
	n.VSCtl(cmds...)
}

// AddTap makes one end of a veth a port of a bridge, as a VM's tap device would
// be. The settings are for its Interface row.
func (n *Node) AddTap(bridge, tap string, settings ...string) {
	n.t.Helper()
	n.isolateTap(tap)
	var cmds commands
	cmds.add("add-port", bridge, tap)
	for _, setting := range settings {
		cmds.add("set", "Interface", tap, setting)
	}
	n.VSCtl(cmds...)
}

func (n *Node) isolateTap(tap string) {
	n.t.Helper()
	// The userspace datapath only copies frames, so the node's own stack sees
	// them too. It must not answer them, nor route them past OVS.
	n.Sysctl("net.ipv6.conf."+tap+".disable_ipv6", "1")
	n.Sysctl("net.ipv4.conf."+tap+".arp_ignore", "8")
	n.Sysctl("net.ipv4.conf."+tap+".forwarding", "0")
}

// VSCtl runs ovs-vsctl, which waits for ovs-vswitchd to apply a change.
func (n *Node) VSCtl(args ...string) string {
	n.t.Helper()
	return n.Run(append([]string{"ovs-vsctl"}, args...)...)
}

// OFCtl runs ovs-ofctl.
func (n *Node) OFCtl(args ...string) string {
	n.t.Helper()
	return n.Run(append([]string{"ovs-ofctl"}, args...)...)
}

func (n *Node) startFRR() {
	n.addVRFStandIns()
	n.FRR = n.StartFRR(render(nodeFRRConfig, n))
}

func (n *Node) addVRFStandIns() {
	n.must(n.try(func() error {
		probe := &netlink.Vrf{LinkAttrs: netlink.LinkAttrs{Name: "probe"}, Table: 1}
		if err := netlink.LinkAdd(probe); err == nil {
			return netlink.LinkDel(probe)
		} else if !errors.Is(err, unix.EOPNOTSUPP) {
			return fmt.Errorf("probe for VRF: %w", err)
		}
		n.standIns = true
		Link(n.Host, "bgp-nic", n.Host, "bgp-nic-peer")
		return netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "bgp-vrf"}})
	}))
}

// ForwardDespiteStandIns keeps a node without VRF from taking the announced addresses
// for its own. Its rules then come before the table of local addresses, and the fast
// path stands down for them.
func (n *Node) ForwardDespiteStandIns() {
	n.t.Helper()
	if !n.standIns {
		return
	}
	n.Sysctl("net.ipv4.conf.all.accept_local", "1")
	n.Sh("for family in -4 -6; do ip $family rule add priority 32001 lookup local; ip $family rule del priority 0; done")
}

// RouteAroundStandIns is [Node.ForwardDespiteStandIns], and also has zebra copy the
// IPv4 routes of bgp_vrf_table_id to the main table.
func (n *Node) RouteAroundStandIns() {
	n.t.Helper()
	if !n.standIns {
		return
	}
	n.ForwardDespiteStandIns()
	// As in a VRF, zebra must choose between a route and an address of one prefix. Read from
	// two tables, the removal of the one can take the other out of bgpd.
	n.FRR.Vtysh("configure", "ip import-table 10", "bgp route-map delay-timer 1", "route-map ovn-bgp-agent deny 65535", "exit",
		"router bgp", "address-family ipv4 unicast", "redistribute table 10 route-map ovn-bgp-agent")
}
