package wholepath

import (
	"net"
	"net/netip"

	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/test/lab"
)

// A family is an index into addresses.
type family int

const (
	ipv4 family = iota
	ipv6
)

// addresses holds one address of each family. That of IPv6 may be missing.
type addresses [2]netip.Addr

func addressesOf(vm *lab.VM) addresses { return addresses{vm.IPv4, vm.IPv6} }

const client, server = traffic.Client, traffic.Server

// An end is the client or the server of a path.
type end struct {
	station *station
	// srcMAC and dstMAC are those of the frames that the end sends, inside the tunnel if it has one.
	srcMAC, dstMAC net.HardwareAddr
	// own is the end's address, and peer is the other end's as this one sees it. NAT may lie between.
	own, peer addresses
	// tunnel is nil unless the end is on the other chassis. Frames then reach it addressed to arrivalMAC.
	tunnel     *traffic.Tunnel
	arrivalMAC net.HardwareAddr
}

// A route is both ends of a path, by side.
type route [2]end

// families returns those that both ends have.
func (r route) families() []family {
	if r[client].peer[ipv6].IsValid() && r[server].peer[ipv6].IsValid() {
		return []family{ipv4, ipv6}
	}
	return []family{ipv4}
}

// group returns so many connections over the route.
func (r route) group(f family, firstPort, count int) *traffic.Group {
	// The lab's load balancer listens on the echo port, so all servers do.
	g := &traffic.Group{ServerPort: lab.EchoPort, FirstPort: firstPort, Count: count}
	for side, e := range r {
		g.Ends[side] = traffic.End{SrcMAC: e.srcMAC, DstMAC: e.dstMAC, Own: e.own[f], Peer: e.peer[f], Tunnel: e.tunnel}
	}
	return g
}

// A path is a way through the node.
type path struct {
	name, title string
	route       func(*site) route
}

var paths = []path{
	{"snat", "Gateway node, SNAT", func(s *site) route {
		return route{s.behindGateway(s.behindSNAT), s.onInternet(addresses{s.here.Gateway.IPv4})}
	}},
	{"fip", "Gateway node, floating IP", func(s *site) route {
		return route{s.onInternet(addresses{s.centralFIP}), s.behindGateway(s.behindFIP)}
	}},
	{"lb", "Gateway node, load balancer", func(s *site) route {
		return route{s.onInternet(addresses{s.vip}), s.behindGateway(s.member)}
	}},
	{"compute", "Compute node, to a gateway", func(s *site) route {
		gateway := end{srcMAC: s.routerMAC, dstMAC: s.plain.HardwareAddr, arrivalMAC: s.bridgeMAC, own: outside, peer: addressesOf(s.plain.VM)}
		return route{s.plain.end(s.routerMAC, outside), s.inTunnel(gateway, s.plain.Network.Switch, "there-near", s.plain.Name)}
	}},
	{"across", "VM to VM, across nodes", func(s *site) route {
		mac := s.across.HardwareAddr
		far := end{srcMAC: mac, dstMAC: s.plain.HardwareAddr, arrivalMAC: mac, own: addressesOf(s.across), peer: addressesOf(s.plain.VM)}
		return route{s.plain.end(mac, far.own), s.inTunnel(far, s.plain.Network.Switch, s.across.Name, s.plain.Name)}
	}},
	{"local", "VM to VM, on one node", func(s *site) route {
		return route{s.plain.end(s.neighbour.HardwareAddr, addressesOf(s.neighbour.VM)), s.neighbour.end(s.plain.HardwareAddr, addressesOf(s.plain.VM))}
	}},
	{"dvr", "Distributed floating IP", func(s *site) route {
		return route{s.onInternet(addresses{s.distributedFIP}), s.floating.end(s.routerMAC, outside)}
	}},
	{"provider", "Provider port with a security group", func(s *site) route {
		return route{s.onInternet(addressesOf(s.provider.VM)), s.provider.end(s.bridgeMAC, outside)}
	}},
}

func (v vm) end(nextHop net.HardwareAddr, peer addresses) end {
	return end{station: v.station, srcMAC: v.HardwareAddr, dstMAC: nextHop, own: addressesOf(v.VM), peer: peer}
}

func (s *site) onInternet(peer addresses) end {
	return end{station: s.internet, srcMAC: s.internet.mac, dstMAC: s.internet.nodeMAC, own: outside, peer: peer}
}

// behindGateway returns the end for a VM of the other chassis that talks to the outside through
// this node. That chassis has already routed the VM's frames, and sends them to the gateway port.
func (s *site) behindGateway(v *lab.VM) end {
	e := end{srcMAC: s.here.Gateway.HardwareAddr, dstMAC: s.bridgeMAC, arrivalMAC: v.HardwareAddr, own: addressesOf(v), peer: outside}
	return s.inTunnel(e, s.here.Name, "lrp-here-distant", "cr-"+s.here.GatewayPort)
}

// inTunnel puts an end on the other chassis. Its frames arrive for a logical datapath, from one port to another.
func (s *site) inTunnel(e end, datapath, inPort, outPort string) end {
	key := func(name string) uint32 {
		if s.keys[name] == 0 {
			s.t.Fatalf("the Southbound database has no tunnel key for %s, but %v", name, s.keys)
		}
		return s.keys[name]
	}
	e.station = s.leaf
	e.tunnel = &traffic.Tunnel{
		SrcMAC: s.leaf.mac, DstMAC: s.leaf.nodeMAC, Src: otherTunnelIP, Dst: nodeTunnelIP,
		Datapath: key(datapath), InPort: key(inPort), OutPort: key(outPort),
	}
	return e
}
