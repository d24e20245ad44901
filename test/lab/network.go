package lab

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
)

// NetworkSpec describes a network.
type NetworkSpec struct {
	// Name stands where Neutron has the network's ID: the switch is neutron-NAME
	// and a provider network's localnet port is provnet-NAME.
	Name    string
	Subnets []string // At most one of each family, such as "192.0.2.0/24".
	Physnet string   // Of a provider network; "public" if empty.
	VLAN    int      // Of a provider network; flat if zero.
}

// PublicNetwork is the flat provider network, with both families, that most tests use.
var PublicNetwork = NetworkSpec{Name: "public", Subnets: []string{"192.0.2.0/24", "2001:db8:100::/64"}}

// A Network is a logical switch as Neutron makes it.
type Network struct {
	Name    string
	Switch  string
	Subnets []netip.Prefix

	cloud    *Cloud
	provider bool

	mu   sync.Mutex
	last []netip.Addr // Of each subnet, the last address given out.
}

func (c *Cloud) newNetwork(spec NetworkSpec) (*Network, commands) {
	c.t.Helper()
	n := &Network{Name: spec.Name, Switch: "neutron-" + spec.Name, cloud: c}
	for _, s := range spec.Subnets {
		subnet, err := netip.ParsePrefix(s)
		c.lab.must(err)
		first := subnet.Addr()
		for range 9 {
			first = first.Next()
		}
		n.Subnets, n.last = append(n.Subnets, subnet), append(n.last, first)
	}
	var cmds commands
	cmds.add("ls-add", n.Switch)
	cmds.add("set", "Logical_Switch", n.Switch, externalID("neutron:network_name", spec.Name))
	return n, cmds
}

// TenantNetwork adds a network that only a router can reach.
func (c *Cloud) TenantNetwork(spec NetworkSpec) *Network {
	c.t.Helper()
	n, cmds := c.newNetwork(spec)
	c.NBCtl(cmds...)
	return n
}

// ProviderNetwork adds a flat or VLAN network on a provider bridge.
func (c *Cloud) ProviderNetwork(spec NetworkSpec) *Network {
	c.t.Helper()
	n, cmds := c.newNetwork(spec)
	n.provider = true
	physnet, localnet := cmp.Or(spec.Physnet, "public"), "provnet-"+spec.Name
	cmds.add("lsp-add", n.Switch, localnet)
	cmds.add("set", "Logical_Switch_Port", localnet, "type=localnet", "addresses=unknown", "options:network_name="+physnet)
	if spec.VLAN != 0 {
		cmds.add("set", "Logical_Switch_Port", localnet, fmt.Sprint("tag=", spec.VLAN))
	}
	c.NBCtl(cmds...)
	if c.spec.Daemons != AllDaemons {
		for _, node := range c.Nodes {
			if bridge, ok := node.bridges()[physnet]; ok {
				node.AddPatchPorts(bridge, localnet)
			}
		}
	}
	return n
}

// Gateways returns the default gateway of each subnet. On a provider network
// nobody has these addresses, and the node answers for them. In IPv6 it is the
// subnet's own address there, the only one that the Python agent answers for.
func (n *Network) Gateways() []netip.Addr {
	var gateways []netip.Addr
	for _, subnet := range n.Subnets {
		gateway := subnet.Addr()
		if gateway.Is4() || !n.provider {
			gateway = gateway.Next()
		}
		gateways = append(gateways, gateway)
	}
	return gateways
}

// A Port holds the addresses of something on a network. Each subnet gives
// them out in order, from its tenth.
type Port struct {
	IPv4, IPv6   netip.Addr // Not valid if the network lacks the family.
	HardwareAddr net.HardwareAddr
	Network      *Network
}

func (n *Network) newPort(addrs []netip.Addr) Port {
	p := Port{HardwareAddr: n.cloud.newMAC(), Network: n}
	for _, addr := range addrs {
		if addr.Is4() {
			p.IPv4 = addr
		} else {
			p.IPv6 = addr
		}
	}
	return p
}

func (n *Network) allocate() Port {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i := range n.last {
		n.last[i] = n.last[i].Next()
	}
	return n.newPort(n.last)
}

// Addrs returns the port's valid addresses, IPv4 first.
func (p Port) Addrs() (addrs []netip.Addr) {
	for _, addr := range []netip.Addr{p.IPv4, p.IPv6} {
		if addr.IsValid() {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// cidrs returns the addresses with the lengths of their subnets.
func (p Port) cidrs() (cidrs []string) {
	for _, addr := range p.Addrs() {
		for _, subnet := range p.Network.Subnets {
			if subnet.Contains(addr) {
				cidrs = append(cidrs, netip.PrefixFrom(addr, subnet.Bits()).String())
			}
		}
	}
	return cidrs
}

// add adds the logical switch port with the keys that Neutron gives every port.
func (p Port) add(cmds *commands, name, owner, device string, settings ...string) {
	cmds.add("lsp-add", p.Network.Switch, name)
	cmds.add(append([]string{
		"set", "Logical_Switch_Port", name,
		externalID("neutron:cidrs", strings.Join(p.cidrs(), " ")),
		externalID("neutron:network_name", p.Network.Switch),
		externalID("neutron:device_owner", owner),
		externalID("neutron:device_id", device),
		externalID("neutron:port_name", ""),
		externalID("neutron:revision_number", "1"),
		externalID("neutron:subnet_pool_addr_scope4", ""),
		externalID("neutron:subnet_pool_addr_scope6", ""),
	}, settings...)...)
}

func addrStrings(addrs []netip.Addr) (out []string) {
	for _, addr := range addrs {
		out = append(out, addr.String())
	}
	return out
}
