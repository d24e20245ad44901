package lab

import (
	"fmt"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
)

// A VM is a host with one device, eth0, on a network of the cloud. Its logical
// switch port has the VM's name. It serves echo; see [Host.ServeEcho].
type VM struct {
	*Host
	Port
	Node *Node  // Where it runs.
	Tap  string // The other end of eth0, on the node.

	cloud *Cloud
}

// VM boots a VM on a node, and returns when its port is up.
func (n *Network) VM(name string, node *Node) *VM {
	n.cloud.t.Helper()
	return n.boot(name, node, Link)
}

// TapVM is [Network.VM] with a real tap device in place of a veth. It needs the
// OVS module, and cannot migrate.
func (n *Network) TapVM(name string, node *Node) *VM {
	n.cloud.t.Helper()
	return n.boot(name, node, linkByTaps)
}

// StartVM is [Network.VM] for a node that may be broken. It waits for nothing, and
// fails only if the node's database refuses the port.
func (n *Network) StartVM(name string, node *Node) (*VM, error) {
	n.cloud.t.Helper()
	vm := n.create(name, node, Link)
	node.isolateTap(vm.Tap)
	_, err := node.Try("ovs-vsctl", "--no-wait", "--timeout=5", "add-port", "br-int", vm.Tap,
		"--", "set", "Interface", vm.Tap, externalID("iface-id", vm.Name))
	return vm, err
}

func (n *Network) boot(name string, node *Node, link func(*Host, string, *Host, string)) *VM {
	n.cloud.t.Helper()
	vm := n.create(name, node, link)
	vm.Plug()
	return vm
}

func (n *Network) create(name string, node *Node, link func(*Host, string, *Host, string)) *VM {
	c := n.cloud
	c.t.Helper()
	vm := &VM{Host: c.lab.Host(name), Port: n.allocate(), Node: node, Tap: fmt.Sprint("tap", next()), cloud: c}
	link(vm.Host, "eth0", node.Host, vm.Tap)
	vm.setUpDevice()
	vm.ServeEcho()

	addresses := vm.HardwareAddr.String() + " " + strings.Join(addrStrings(vm.Addrs()), " ")
	var cmds commands
	vm.add(&cmds, name, "compute:nova", "server-"+name, placement(node)...)
	cmds.add("lsp-set-addresses", name, addresses)
	cmds.add("lsp-set-port-security", name, addresses)
	c.NBCtl(cmds...)
	return vm
}

func (vm *VM) setUpDevice() {
	vm.withLink("eth0", "set the MAC of", func(link netlink.Link) error {
		// The link-local address follows the MAC only when the device comes up.
		if err := netlink.LinkSetDown(link); err != nil {
			return err
		}
		return netlink.LinkSetHardwareAddr(link, vm.HardwareAddr)
	})
	vm.SetUp("eth0")
	if !KernelDatapath() {
		vm.DisableOffload("eth0")
	}
	// Moving the veth drops its carrier, which a migrating VM never sees.
	if _, err := os.Stat("/proc/sys/net/ipv4/conf/lo/arp_evict_nocarrier"); err == nil { // Since Linux 5.16.
		vm.Sysctl("net.ipv4.conf.eth0.arp_evict_nocarrier", "0")
		vm.Sysctl("net.ipv6.conf.eth0.ndisc_evict_nocarrier", "0")
	}
	vm.AddAddress("eth0", vm.cidrs()...)
	vm.AddDefaultRoute("eth0", addrStrings(vm.Network.Gateways())...)
}

// placement is how Neutron says that a port is on the first node, and is
// migrating to the second if there is one.
func placement(nodes ...*Node) []string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return []string{
		fmt.Sprintf("options:requested-chassis=%q", strings.Join(names, ",")),
		externalID("neutron:host_id", names[0]),
	}
}

func (vm *VM) set(settings ...string) {
	vm.t.Helper()
	vm.cloud.NBCtl(append([]string{"set", "Logical_Switch_Port", vm.Name}, settings...)...)
}

// Plug joins the VM to br-int, and waits until its port is up.
func (vm *VM) Plug() {
	vm.t.Helper()
	vm.attach()
	vm.waitUp()
}

func (vm *VM) attach() { vm.Node.AddTap("br-int", vm.Tap, externalID("iface-id", vm.Name)) }

func (vm *VM) waitUp() {
	switch c := vm.cloud; c.spec.Daemons {
	case AllDaemons:
		c.NBCtl("wait-until", "Logical_Switch_Port", vm.Name, "up=true")
	case NorthdOnly:
		c.bind(vm.Name, vm.Node)
	case NoDaemons:
		vm.set("up=true")
	}
}

// Unplug takes the VM off br-int, as a shutdown does, and waits until its
// port is down.
func (vm *VM) Unplug() {
	vm.t.Helper()
	c := vm.cloud
	vm.Node.VSCtl("del-port", vm.Tap)
	switch c.spec.Daemons {
	case NorthdOnly:
		c.SBCtl("set", "Port_Binding", vm.Name, "chassis=[]", "up=false")
	case NoDaemons:
		vm.set("up=false")
	}
	c.NBCtl("wait-until", "Logical_Switch_Port", vm.Name, "up=false")
}

// Delete removes the VM's port from the cloud.
func (vm *VM) Delete() {
	vm.t.Helper()
	vm.Node.VSCtl("--if-exists", "del-port", vm.Tap)
	vm.cloud.NBCtl("lsp-del", vm.Name)
}

// BeginMigration does what Neutron does before a live migration: it requests
// both chassis. The VM stays where it is until [VM.Migrate].
func (vm *VM) BeginMigration(to *Node) {
	vm.t.Helper()
	vm.set(placement(vm.Node, to)...)
	vm.cloud.Sync()
}

// Migrate moves the running VM, with its connections, to another node.
func (vm *VM) Migrate(to *Node) {
	vm.t.Helper()
	vm.BeginMigration(to)
	from := vm.Node
	from.withLink(vm.Tap, "move", func(link netlink.Link) error { return netlink.LinkSetNsFd(link, to.NetNS()) })
	vm.Node = to
	to.SetUp(vm.Tap)
	vm.attach()
	vm.set(placement(to)...)
	vm.cloud.Sync()
	from.VSCtl("del-port", vm.Tap)
	vm.waitUp()
}
