package neutron

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/google/uuid"

	"ovn-bgp-agent/test/lab"
)

// A Server is a VM as Nova runs it. It serves echo; see [lab.Host.ServeEcho].
//
// Its eth0 is a bridge with one veth to the node that it runs on. A migration
// adds a second veth, so that both nodes have a port, as they do with QEMU.
type Server struct {
	*lab.Host
	*Port
	Node *lab.Node

	cloud *Cloud
	// taps holds the veth to each node, which has one name at both ends.
	taps map[*lab.Node]string
}

// Server creates a port as Nova does, and starts a VM on it.
func (n *Network) Server(name string, node *lab.Node, more ...Attrs) *Server {
	n.cloud.t.Helper()
	defer n.cloud.elevate()()
	s := n.Port(name, placement(node).with(more...)).guest(name, node)
	s.Start()
	return s
}

func placement(node *lab.Node) Attrs {
	return Attrs{"binding:host_id": node.Name, "device_owner": "compute:nova", "device_id": uuid.NewString()}
}

// guest makes the host behind a port, which is not plugged in yet.
func (p *Port) guest(name string, node *lab.Node) *Server {
	s := &Server{Host: p.cloud.lab.Host(name), Port: p, Node: node, cloud: p.cloud, taps: map[*lab.Node]string{}}
	s.Sysctl("net.ipv6.conf.default.disable_ipv6", "1") // For the veths, which must be silent.
	s.Sh("ip link add eth0 address %s mtu %d type bridge mcast_snooping 0", p.MAC, mtu)
	s.Sysctl("net.ipv6.conf.eth0.disable_ipv6", "0")
	s.DisableOffload("eth0")
	s.SetUp("eth0")
	for _, addr := range p.Addrs {
		subnet := p.Network.subnetOf(addr)
		s.AddAddress("eth0", netip.PrefixFrom(addr, subnet.CIDR.Bits()).String())
		s.AddDefaultRoute("eth0", subnet.Gateway.String())
	}
	s.ServeEcho()
	s.connect(node)
	s.Run("ip", "link", "set", s.taps[node], "master", "eth0")
	return s
}

func (c *Cloud) deviceName(prefix string) string { return fmt.Sprint(prefix, c.devices.Add(1)) }

func (s *Server) connect(node *lab.Node) {
	s.taps[node] = s.cloud.deviceName("tap")
	lab.Link(s.Host, s.taps[node], node.Host, s.taps[node])
	s.DisableOffload(s.taps[node])
}

func (s *Server) plug(node *lab.Node) {
	node.AddTap("br-int", s.taps[node], "external_ids:iface-id="+s.ID)
}

// waitStatus waits until Neutron has acted on what OVN says of the port.
func (p *Port) waitStatus(want string) {
	p.cloud.t.Helper()
	p.cloud.lab.Until("port "+p.ID+" to be "+want, func() bool {
		var reply struct{ Port struct{ Status string } }
		p.cloud.call(http.MethodGet, p.path+"?fields=status", nil, &reply)
		return reply.Port.Status == want
	})
}

// Start plugs the VM in, and waits until OVN has its port up.
func (s *Server) Start() {
	s.cloud.t.Helper()
	s.plug(s.Node)
	s.cloud.NBCtl("wait-until", "Logical_Switch_Port", s.ID, "up=true")
}

// Stop unplugs the VM, and waits until its port is down.
func (s *Server) Stop() {
	s.cloud.t.Helper()
	s.Node.VSCtl("del-port", s.taps[s.Node])
	s.waitStatus("DOWN")
}

// Delete stops the VM and deletes its port.
func (s *Server) Delete() {
	s.cloud.t.Helper()
	s.Stop()
	s.Port.Delete()
}

// BeginMigration prepares a live migration up to the point at which the VM's
// memory is copied: the destination is plugged, and the VM runs on the source.
func (s *Server) BeginMigration(to *lab.Node) {
	s.cloud.t.Helper()
	s.cloud.call(http.MethodPost, s.path+"/bindings", Attrs{"binding": Attrs{"host": to.Name}}, nil)
	s.Update(Attrs{"binding:profile": Attrs{"migrating_to": to.Name}})
	s.connect(to)
	s.plug(to)
	s.cloud.SBCtl("wait-until", "Port_Binding", s.ID, "additional_chassis!=[]")
	s.cloud.Sync()
}

// FinishMigration resumes the VM on the destination, and moves the binding.
func (s *Server) FinishMigration(to *lab.Node) {
	s.cloud.t.Helper()
	from := s.Node
	s.Resume(to)
	s.MoveBinding(from)
}

// Resume lets the VM run on the destination of a migration, where it announces itself.
func (s *Server) Resume(to *lab.Node) {
	s.cloud.t.Helper()
	s.Sh("ip link set %s master eth0; ip link set %s nomaster", s.taps[to], s.taps[s.Node])
	s.Node = to
	s.send(rarp(s.Host.MAC("eth0")))
}

// MoveBinding is what Nova does once the VM has resumed.
func (s *Server) MoveBinding(from *lab.Node) {
	s.cloud.t.Helper()
	to := s.Node
	s.cloud.call(http.MethodPut, s.path+"/bindings/"+to.Name+"/activate", nil, nil)
	from.VSCtl("del-port", s.taps[from])
	s.Update(Attrs{"binding:profile": Attrs{}})
	s.cloud.call(http.MethodDelete, s.path+"/bindings/"+from.Name, nil, nil)
}

func (s *Server) send(frame []byte) {
	socket := s.cloud.openLink(s.Host, "eth0")
	defer socket.Close()
	s.cloud.must(socket.send(frame))
}

// A VirtualIP is an address that keepalived moves between servers.
type VirtualIP struct {
	*Port
	Master *Server
}

// VirtualIP reserves addresses with a port, and lets the servers use them.
func (n *Network) VirtualIP(name string, servers []*Server, more ...Attrs) *VirtualIP {
	n.cloud.t.Helper()
	v := &VirtualIP{Port: n.Port(name, more...)}
	var pairs []Attrs
	for _, addr := range v.Addrs {
		pairs = append(pairs, Attrs{"ip_address": addr})
	}
	for _, s := range servers {
		s.Update(Attrs{"allowed_address_pairs": pairs})
	}
	return v
}

// MoveTo makes a server the master. Like keepalived, it repeats its
// announcement; it stops once OVN has bound the port there.
func (v *VirtualIP) MoveTo(master *Server) {
	c := v.cloud
	c.t.Helper()
	for _, addr := range v.Addrs {
		host := netip.PrefixFrom(addr, addr.BitLen()).String()
		if v.Master != nil {
			v.Master.Run("ip", "address", "del", host, "dev", "eth0")
		}
		// Being deprecated keeps an IPv6 address from becoming the server's source.
		master.Run("ip", "address", "add", host, "dev", "eth0", "preferred_lft", "0")
	}
	v.Master = master
	c.lab.Until("OVN to bind "+v.ID+" to its master", func() bool {
		for _, addr := range slices.Backward(v.Addrs) {
			master.send(advertisement(master.Host.MAC("eth0"), addr))
		}
		return c.SBCtl("--bare", "--columns=virtual_parent", "list", "Port_Binding", v.ID) == master.ID
	})
}

// Trunk starts a VM whose port is the parent of a trunk, with one subport on
// another network. The subport is a host of its own, since not every kernel has
// VLAN devices: a bridge on the node tags its frames.
func (n *Network) Trunk(name string, node *lab.Node, subNetwork *Network) (parent, subport *Server) {
	c := n.cloud
	c.t.Helper()
	const tag = 42
	bound := placement(node)
	if isNeutron21() { // It makes no trunk of a bound port.
		bound = nil
	}
	parent = n.Port(name, bound).guest(name, node)
	subport = subNetwork.Port(name+"-sub").guest(name+"-sub", node)
	create[struct{}](c, "trunks", "trunk", Attrs{
		"port_id": parent.ID, "sub_ports": []Attrs{{"port_id": subport.ID, "segmentation_type": "vlan", "segmentation_id": tag}},
	})
	if bound == nil {
		parent.Update(placement(node))
	}

	bridge, inner, outer := c.deviceName("br-guest"), c.deviceName("trunk"), c.deviceName("tap")
	node.AddBridge(bridge)
	node.Run("ip", "link", "set", bridge, "down")
	lab.Link(node.Host, inner, node.Host, outer)
	for _, device := range []string{inner, parent.taps[node], subport.taps[node]} {
		node.AddTap(bridge, device)
	}
	node.VSCtl("set", "Port", parent.taps[node], "tag=0", "--", "set", "Port", subport.taps[node], fmt.Sprint("tag=", tag))
	parent.taps[node] = outer
	parent.Start()
	return parent, subport
}
