package wholepath

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/test/lab"
)

const bridge, vmNIC = "br-ex", "eth0"

// A scene says what OVN applies to a VM's packets: a security group, NAT, or neither.
type scene string

const (
	noGroup  scene = "No security group"
	group    scene = "A security group"
	floating scene = "A security group and a floating IP"
)

// An end is a device that sends frames, and counts those that it receives. It sends them
// from its own mac to the next hop's.
type end struct {
	host     *lab.Host
	device   string
	mac, hop net.HardwareAddr
	sink     *filter.Sink
}

// A target is the VM of one scene.
type target struct {
	scene scene
	vm    *lab.VM
	end   end
	// outside has the addresses under which the leaf reaches it: IPv4, and perhaps IPv6.
	outside []netip.Addr
}

// A site is one node under a leaf, with a VM for each scene.
type site struct {
	*lab.Lab
	*lab.Cloud
	t         lab.T
	node      *lab.Node
	providers []*lab.Network
	targets   []*target
	leaf      end
	// filler is a VM that gets as many addresses as the node needs to reach an arm's number.
	filler *lab.VM
	agent  *lab.Agent
	sets   int
}

func newSite(t lab.T, sets int) *site {
	s := &site{Lab: lab.New(t), t: t, sets: sets}
	s.Cloud = s.Lab.Cloud(lab.CloudSpec{})
	s.node = s.Nodes[0]
	// There are two networks, because one stateful rule makes OVN send the packets of all
	// ports on its network through conntrack.
	open, guarded := s.addProvider("open", "198.18.64.0/24", "2001:db8:100::/64"), s.addProvider("guarded", "198.18.65.0/24", "2001:db8:101::/64")
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.18.66.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "router", External: open, Gateways: s.Nodes}, tenant)
	plain, member, inner := open.VM("plain", s.node), guarded.VM("member", s.node), tenant.VM("inner", s.node)
	s.filler = open.VM("filler", s.node)
	fip := router.FloatingIP(inner)
	s.SecurityGroup("group", []string{"icmp", "udp", "tcp"}, member, inner)

	gateway := s.node.MAC(bridge)
	routerMAC, err := net.ParseMAC(s.NBCtl("--bare", "--columns=mac", "list", "Logical_Router_Port", "lrp-router-tenant"))
	launch.Must(t, err)
	s.addTarget(noGroup, plain, gateway, plain.Addrs()...)
	s.addTarget(group, member, gateway, member.Addrs()...)
	s.addTarget(floating, inner, routerMAC, fip.Addr)
	s.leaf = s.newEnd(s.Leaf.Host, s.node.LeafDevice, s.node.MAC(lab.Uplink), s.node.IPv4, s.node.IPv6)
	// The datapath's flows must not be touched during a measurement.
	s.node.VSCtl("set", "Open_vSwitch", ".", "other_config:max-idle=3600000", "other_config:max-revalidator=60000")
	return s
}

// addProvider adds a provider network. It gives the leaf static routes to it, for the arms
// without an agent.
func (s *site) addProvider(name, v4, v6 string) *lab.Network {
	n := s.ProviderNetwork(lab.NetworkSpec{Name: name, Subnets: []string{v4, v6}})
	s.Leaf.Sh("ip route add %s via %v; ip route add %s via %v", v4, s.node.IPv4, v6, s.node.IPv6)
	s.providers = append(s.providers, n)
	return n
}

func (s *site) addTarget(sc scene, vm *lab.VM, hop net.HardwareAddr, outside ...netip.Addr) {
	s.targets = append(s.targets, &target{scene: sc, vm: vm, outside: outside, end: s.newEnd(vm.Host, vmNIC, hop, vm.Network.Gateways()...)})
}

// newEnd makes a device an end. It adds permanent neighbours for the gateways, because
// a floor answers no neighbour discovery.
func (s *site) newEnd(host *lab.Host, device string, hop net.HardwareAddr, gateways ...netip.Addr) end {
	e := end{host: host, device: device, mac: host.MAC(device), hop: hop}
	for _, gateway := range gateways {
		host.Run("ip", "neighbour", "replace", gateway.String(), "lladdr", hop.String(), "dev", device)
	}
	host.Do(func() {
		var err error
		e.sink, err = filter.NewSink(device)
		launch.Must(s.t, err)
	})
	s.t.Cleanup(e.sink.Close)
	return e
}

// fill has the node expose so many IPv4 addresses, and about as many of IPv6. Half
// of them sort before the targets' addresses, whose rules are then in the middle of the list.
func (s *site) fill(addresses int) {
	const taken = 4 // The three targets and the router's gateway have an address already.
	entry := s.filler.HardwareAddr.String()
	for i := range addresses - taken {
		entry += fmt.Sprintf([]string{" 192.0.2.%[1]d 2001:db8:50::%[1]d", " 198.51.100.%[1]d 2001:db8:200::%[1]d"}[i%2], 10+i)
	}
	s.NBCtl("--wait=hv", "set", "Logical_Switch_Port", s.filler.Name, "addresses="+strconv.Quote(entry))
}
