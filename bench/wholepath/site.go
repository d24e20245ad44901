package wholepath

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/test/lab"
)

const (
	bridge, vmNIC = "br-ex", "eth0"
	// otherChassis exists only as rows of the Southbound database. The generator speaks for it.
	otherChassis = "chassis-2"
	// underlayMTU leaves room for Geneve around a full frame.
	underlayMTU = 1600
	// usualAddresses is the number of IPv4 addresses that the node exposes, unless a load says otherwise.
	usualAddresses = 10
)

var (
	nodeTunnelIP  = netip.MustParseAddr("198.18.0.1")
	otherTunnelIP = netip.MustParseAddr("198.18.0.2")
	// outside has the addresses of the client outside the cloud. They are the leaf's own.
	outside = addresses{netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("2001:db8:ffff::1")}
)

// A station is a device outside the node, which sends frames to it and counts those that come from it.
type station struct {
	host *lab.Host // Nil for a VM under vhost-net.
	mac  net.HardwareAddr
	// prepare returns a function that sends the frames at as little cost as it can.
	prepare func([]traffic.Frame) (send func() error)
	count   func() (filter.Count, error)
	// nodeDevice is the node's end of the link, and nodeMAC is that device's MAC.
	nodeDevice string
	nodeMAC    net.HardwareAddr
}

// A site is one node under a leaf. The node is both a compute node and a gateway node:
//
//	router "here", whose gateway is on the node      ── network "distant", with VMs on the other chassis
//	router "there", with its gateway on the other one ── network "near", with VMs on both
//
// Both routers are on the provider network "public". The provider network "guarded" has one VM.
type site struct {
	*lab.Lab
	*lab.Cloud
	t    lab.T
	plan plan
	// busy is the clock by which costs are measured.
	busy func() (time.Duration, error)

	node      *lab.Node
	datapath  *datapath
	providers []*lab.Network
	// leaf is the other end of the node's uplink. Tunnels always cross it.
	leaf *station
	// internet is where traffic from outside the cloud comes from. It is the leaf,
	// unless the node has its uplink inside OVS.
	internet *station
	// remote holds the sockets of whatever is behind the tunnel. It is made on first use.
	remote *lab.Host
	// nicsTaken counts the guest's virtio NICs that are in use.
	nicsTaken int
	scenery

	agent   *lab.Agent
	arm     arm
	results results
}

// scenery is what the cloud has of VMs and routers.
type scenery struct {
	here, there *lab.Router
	// These run on the node.
	plain, neighbour, floating, provider vm
	// filler gets as many addresses as the node should expose besides those of the paths.
	filler *lab.VM
	// These run on the other chassis.
	behindSNAT, behindFIP, member, across *lab.VM

	centralFIP, distributedFIP, vip netip.Addr
	bridgeMAC                       net.HardwareAddr
	// routerMAC is the MAC of the router "there" on the network "near".
	routerMAC net.HardwareAddr
	// keys has the tunnel keys of logical ports, switches and routers, by name.
	keys map[string]uint32
}

// A vm runs on the node.
type vm struct {
	*lab.VM
	station *station
}

func newSite(t lab.T, p plan) *site {
	s := &site{Lab: lab.New(t), t: t, plan: p}
	s.Cloud = s.Lab.Cloud(lab.CloudSpec{})
	s.node = s.Nodes[0]
	s.bridgeMAC = s.node.MAC(bridge)
	s.addUnderlay()
	s.addScenery()
	s.fill(usualAddresses)
	s.readKeys()
	s.datapath = s.openDatapath()

	core, err := traffic.Pin(0, traffic.ThreadClock)
	launch.Must(t, err)
	s.busy = core.Busy
	if p.Virtio {
		s.busy = guestBusy
	}
	return s
}

// addUnderlay gives the node and the other chassis their tunnel addresses. As in a
// routed fabric, those are loopback addresses, and Geneve crosses the uplink.
func (s *site) addUnderlay() {
	if s.plan.Virtio {
		s.replaceUplink()
	}
	s.node.SetMTU(lab.Uplink, underlayMTU)
	s.Leaf.SetMTU(s.node.LeafDevice, underlayMTU)
	s.node.AddAddress("lo", nodeTunnelIP.String()+"/32")
	s.Leaf.AddAddress("lo", otherTunnelIP.String()+"/32")
	s.Leaf.Run("ip", "route", "add", nodeTunnelIP.String(), "via", s.node.IPv4.String())
	s.leaf = s.newStation(s.Leaf.Host, s.node.LeafDevice, lab.Uplink)
	s.internet = s.leaf
	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-encap-ip="+nodeTunnelIP.String(),
		// The datapath's flows must not be touched during a measurement.
		"other_config:max-idle=3600000", "other_config:max-revalidator=60000")
	s.SBCtl("chassis-add", otherChassis, "geneve", otherTunnelIP.String())
}

func (s *site) addScenery() {
	// The VM has a provider network of its own, because one stateful rule makes OVN send the
	// packets of all VMs on a network through conntrack.
	public := s.ProviderNetwork(lab.NetworkSpec{Name: "public", Subnets: []string{"198.19.0.0/20", "2001:db8:100::/64"}})
	guarded := s.ProviderNetwork(lab.NetworkSpec{Name: "guarded", Subnets: []string{"198.19.16.0/24", "2001:db8:101::/64"}})
	s.providers = []*lab.Network{public, guarded}
	distant := s.TenantNetwork(lab.NetworkSpec{Name: "distant", Subnets: []string{"198.18.66.0/24"}})
	near := s.TenantNetwork(lab.NetworkSpec{Name: "near", Subnets: []string{"198.18.67.0/24", "2001:db8:102::/64"}})

	s.here = s.Router(lab.RouterSpec{Name: "here", External: public, Gateways: s.Nodes}, distant)
	lab.Parallel(
		func() {
			s.there = s.Router(lab.RouterSpec{Name: "there", External: public, Gateways: []*lab.Node{{SystemID: otherChassis}}}, near)
		},
		func() { s.bindToOtherChassis("cr-lrp-there-gw") },
	)
	var err error
	s.routerMAC, err = net.ParseMAC(s.NBCtl("--bare", "--columns=mac", "list", "Logical_Router_Port", "lrp-there-near"))
	launch.Must(s.t, err)

	s.behindSNAT = s.addRemoteVM(distant, "behind-snat", 1)
	s.behindFIP = s.addRemoteVM(distant, "behind-fip", 2)
	s.member = s.addRemoteVM(distant, "member", 3)
	s.across = s.addRemoteVM(near, "across", 4)
	s.bindToOtherChassis(s.behindSNAT.Name, s.behindFIP.Name, s.member.Name, s.across.Name)
	s.plain = s.addVM(near, "plain")
	s.neighbour = s.addVM(near, "neighbour")
	s.floating = s.addVM(near, "floating")
	s.provider = s.addVM(guarded, "provider")
	s.filler = public.VM("filler", s.node)

	s.distributedFIP = s.there.FloatingIP(s.floating.VM).Addr
	s.centralFIP = s.here.FloatingIP(s.behindFIP).Addr
	s.vip = s.here.LoadBalancer("balancer", public, s.member).VIP
	centralNAT := s.NBCtl("--bare", "--columns=_uuid", "find", "NAT", "external_ip="+s.centralFIP.String())
	s.nbctl(`clear NAT %[1]s external_mac -- lb-add udp %[2]v:%[4]d %[3]v:%[4]d udp -- lr-lb-add %[5]s udp`,
		centralNAT, s.vip, s.member.IPv4, lab.EchoPort, s.here.Name)
	s.SecurityGroup("group", []string{"icmp", "udp", "tcp"},
		s.plain.VM, s.neighbour.VM, s.floating.VM, s.provider.VM, s.behindSNAT, s.behindFIP, s.member, s.across)
	s.bindNextHops(public)
	s.routeProviders(s.Leaf.Host, addresses{s.node.IPv4, s.node.IPv6})
}

// nbctl formats the arguments of ovn-nbctl, none of which may hold a space, and runs it.
func (s *site) nbctl(format string, args ...any) {
	s.NBCtl(strings.Fields(fmt.Sprintf(format, args...))...)
}

func (s *site) addVM(network *lab.Network, name string) vm {
	v := network.VM(name, s.node)
	if s.plan.Virtio {
		return vm{VM: v, station: s.replaceTap(v)}
	}
	return vm{VM: v, station: s.newStation(v.Host, vmNIC, v.Tap)}
}

// addRemoteVM adds only the port of a VM. Each such VM needs a number of its own.
func (s *site) addRemoteVM(network *lab.Network, name string, number byte) *lab.VM {
	v := &lab.VM{Host: &lab.Host{Name: name}}
	v.Network = network
	v.HardwareAddr = net.HardwareAddr{0xfa, 0x16, 0x3e, 0xff, 0, number}
	entry := v.HardwareAddr.String()
	for i, addr := range []*netip.Addr{&v.IPv4, &v.IPv6}[:len(network.Subnets)] {
		*addr = offset(network.Subnets[i].Addr(), 100+int(number))
		entry += " " + addr.String()
	}
	s.NBCtl("lsp-add", network.Switch, name, "--", "lsp-set-addresses", name, entry, "--", "lsp-set-port-security", name, entry)
	return v
}

func offset(addr netip.Addr, by int) netip.Addr {
	for range by {
		addr = addr.Next()
	}
	return addr
}

// bindToOtherChassis waits for the ports to reach the Southbound database, and claims them.
func (s *site) bindToOtherChassis(ports ...string) {
	var args []string
	for _, port := range ports {
		args = append(args, "--", "wait-until", "Port_Binding", port, "--", "lsp-bind", port, otherChassis)
	}
	s.SBCtl(args...)
}

// bindNextHops tells both routers the MAC of their next hop, which the other chassis cannot ask for.
func (s *site) bindNextHops(public *lab.Network) {
	var args []string
	for _, router := range []*lab.Router{s.here, s.there} {
		for _, hop := range public.Gateways() {
			args = append(args, "--", "static-mac-binding-add", router.GatewayPort, hop.String(), s.bridgeMAC.String())
		}
	}
	s.NBCtl(args...)
}

// routeProviders gives a host static routes to the provider networks.
func (s *site) routeProviders(host *lab.Host, via addresses) {
	var script strings.Builder
	for _, n := range s.providers {
		for f, subnet := range n.Subnets {
			fmt.Fprintf(&script, "route add %v via %v\n", subnet, via[f])
		}
	}
	host.Sh("ip -batch - <<E\n%sE", script.String())
}

func (s *site) newStation(host *lab.Host, device, nodeDevice string) *station {
	st := &station{host: host, mac: host.MAC(device), nodeDevice: nodeDevice, nodeMAC: s.node.MAC(nodeDevice)}
	host.Do(func() {
		sink, err := filter.NewSink(device)
		launch.Must(s.t, err)
		s.t.Cleanup(sink.Close)
		st.count = sink.Count

		sender, err := traffic.NewSender(device)
		launch.Must(s.t, err)
		s.t.Cleanup(sender.Close)
		st.prepare = func(frames []traffic.Frame) func() error {
			batch := traffic.NewBatch(frames)
			return func() error { return sender.Send(batch) }
		}
	})
	return st
}

func (s *site) readKeys() {
	s.keys = map[string]uint32{}
	rows := s.SBCtl("--format=csv", "--data=bare", "--no-headings",
		"--", "--columns=tunnel_key,logical_port", "list", "Port_Binding",
		"--", "--columns=tunnel_key,external_ids", "list", "Datapath_Binding")
	for row := range strings.Lines(rows) {
		number, rest, _ := strings.Cut(strings.TrimSpace(row), ",")
		key, err := strconv.ParseUint(number, 10, 32)
		if err != nil {
			continue // A blank line parts the two tables.
		}
		if _, name, isDatapath := strings.Cut(rest, "name="); isDatapath {
			rest, _, _ = strings.Cut(name, " ")
		}
		s.keys[rest] = uint32(key)
	}
}

// fill has the node expose so many IPv4 addresses.
func (s *site) fill(count int) {
	const taken = 5 // A gateway, a load balancer, two floating IPs and a VM have one each.
	entry := s.filler.HardwareAddr.String()
	addr := offset(s.filler.IPv4, 100)
	for range count - taken {
		addr = addr.Next()
		entry += " " + addr.String()
	}
	s.NBCtl("--wait=hv", "set", "Logical_Switch_Port", s.filler.Name, "addresses="+strconv.Quote(entry))
}
