package neutron

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/test/lab"
)

// A target is an address of Neutron's API, and where to ask OVN for it.
type target struct {
	addr netip.Addr
	name string
	// neighbour is the address itself or, on a tenant network, its router's
	// gateway. It is in subnet, on a provider network with these segments.
	neighbour netip.Addr
	subnet    netip.Prefix
	segments  []segmentBody
	// macs is set for an address of a router with two gateways on its network. OVN
	// gives a solicitation to either of them, so the probes go straight to these MACs.
	macs []net.HardwareAddr
}

type segmentBody struct {
	Network string `json:"network_id"`
	Physnet string `json:"physical_network"`
	VLAN    uint16 `json:"segmentation_id"`
}

// targets lists the addresses of all ports, which includes floating IPs, VIPs and
// gateways. It leaves out the routers' interfaces, which no agent announces.
func (c *Cloud) targets(tenants bool) []target {
	ports := list[portBody](c, "ports", "ports")
	subnets, segments := map[string]netip.Prefix{}, map[string][]segmentBody{}
	for _, s := range list[Subnet](c, "subnets?fields=id&fields=cidr", "subnets") {
		subnets[s.ID] = s.CIDR
	}
	for _, s := range list[segmentBody](c, "segments", "segments") {
		if s.Physnet != "" {
			segments[s.Network] = append(segments[s.Network], s)
		}
	}
	isInterface := func(p portBody) bool { return strings.Contains(p.Owner, "_interface") }
	gatewayOf := func(network string) (gateway portBody) {
		if i := slices.IndexFunc(ports, func(p portBody) bool { return isInterface(p) && p.Network == network }); i >= 0 {
			for _, p := range ports {
				if p.Owner == "network:router_gateway" && p.Device == ports[i].Device {
					gateway = p
				}
			}
		}
		return gateway
	}

	var all []target
	for _, p := range slices.DeleteFunc(slices.Clone(ports), isInterface) {
		for _, ip := range p.FixedIPs {
			t := target{addr: ip.Addr, name: p.Name + " " + p.Owner, neighbour: ip.Addr, subnet: subnets[ip.Subnet], segments: segments[p.Network]}
			if t.segments == nil && tenants {
				gateway := gatewayOf(p.Network)
				for _, hop := range gateway.FixedIPs {
					if hop.Addr.Is4() == ip.Addr.Is4() {
						t.neighbour, t.subnet, t.segments = hop.Addr, subnets[hop.Subnet], segments[gateway.Network]
					}
				}
			}
			t.macs = c.twinGatewayMACs(p, ports)
			all = append(all, t)
		}
	}
	return all
}

// twinGatewayMACs returns the MACs at which a router with several gateways on a port's
// network may serve that port's addresses.
func (c *Cloud) twinGatewayMACs(port portBody, ports []portBody) (macs []net.HardwareAddr) {
	isGateway := func(p portBody) bool { return p.Owner == "network:router_gateway" && p.Network == port.Network }
	for _, gateway := range ports {
		isTwin := func(p portBody) bool { return isGateway(p) && p.Device == gateway.Device && p.ID != gateway.ID }
		mayServe := gateway.ID == port.ID || !isGateway(port) && !strings.HasPrefix(port.Owner, "compute:")
		if isGateway(gateway) && mayServe && slices.ContainsFunc(ports, isTwin) {
			mac, err := net.ParseMAC(gateway.MAC)
			c.must(err)
			macs = append(macs, mac)
		}
	}
	return macs
}

// echoes collects the texts that come back to the client.
type echoes struct {
	// from4 and from6 are where the requests must claim to come from.
	from4, from6 netip.AddrPort
	sockets      []net.PacketConn
	readers      sync.WaitGroup

	mu   sync.Mutex
	seen map[string]bool
}

const echoMark = "probe:"

// Each probe has a port of its own, below those that the kernel hands out. Before 3.1.3,
// the userspace datapath of OVS aborts on a packet of a NAT connection that has just expired.
// The stride leaves room for NAT, which tries the next ports when two connections collide.
const firstProbePort, probePorts, probeStride = 10000, 20000, 97

var probesMade atomic.Uint32

func (c *Cloud) listenForEchoes() *echoes {
	port := uint16(firstProbePort + probesMade.Add(1)*probeStride%probePorts)
	e := &echoes{
		from4: netip.AddrPortFrom(netip.MustParseAddr(lab.ClientIPv4), port),
		from6: netip.AddrPortFrom(netip.MustParseAddr(lab.ClientIPv6), port),
		seen:  map[string]bool{},
	}
	c.Client.Do(func() {
		for _, at := range [][2]string{
			{"udp4", e.from4.String()}, {"udp6", e.from6.String()}, {"ip4:icmp", lab.ClientIPv4}, {"ip6:ipv6-icmp", lab.ClientIPv6},
		} {
			socket, err := net.ListenPacket(at[0], at[1])
			c.must(err)
			e.sockets = append(e.sockets, socket)
			e.readers.Go(func() { e.read(socket) })
		}
	})
	return e
}

func (e *echoes) read(socket net.PacketConn) {
	const icmpHeader = 8
	for buffer := make([]byte, 1500); ; {
		n, from, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		// An ICMP error quotes the text too, but further in.
		before, text, found := strings.Cut(string(buffer[:n]), echoMark)
		if found && len(before) <= icmpHeader {
			e.mu.Lock()
			e.seen[text] = true
			e.seen[text+" from "+sourceOf(from)] = true
			e.mu.Unlock()
		}
	}
}

func sourceOf(from net.Addr) string {
	if udp, isUDP := from.(*net.UDPAddr); isUDP {
		return udp.IP.String()
	}
	return from.String()
}

func (e *echoes) requests(h header, to netip.Addr, way string) [][]byte {
	from := e.from4
	if to.Is6() {
		from = e.from6
	}
	return h.echoRequests(from, to, echoMark+way+to.String())
}

// close ends the collection, after which seen may be read.
func (e *echoes) close() {
	for _, socket := range e.sockets {
		socket.Close()
	}
	e.readers.Wait()
}

// A probe is repeated, since OVN drops a packet while it resolves a neighbour.
const (
	probeRounds = 3
	probePause  = 120 * time.Millisecond
)

// probeNode asks OVN on one node for each target, past the agent's wiring: it
// solicits the neighbour on the provider bridge, and sends echo requests to
// whichever of Neutron's MACs answers.
func (c *Cloud) probeNode(index int, bridge string, targets []target, e *echoes) {
	node := c.Nodes[index]
	socket := c.openLink(node.Host, bridge)
	own := net.HardwareAddr{0x02, 0, 0, 0, 0xfe, byte(index)}
	vlans := map[netip.Addr]uint16{}
	for _, t := range targets {
		if i := slices.IndexFunc(t.segments, func(s segmentBody) bool { return node.Bridge(s.Physnet) == bridge }); i >= 0 {
			vlans[t.neighbour] = t.segments[i].VLAN
		}
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	defer socket.Close()
	reader.Go(func() {
		for buffer := make([]byte, 1500); ; {
			n, _, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			neighbour, mac := answerOf(buffer[:n])
			for _, t := range targets {
				if t.neighbour == neighbour && bytes.HasPrefix(mac, []byte{0xfa, 0x16, 0x3e}) {
					for _, frame := range e.requests(header{own, mac, vlans[neighbour]}, t.addr, node.Name) {
						_ = socket.send(frame) // The round may be over.
					}
				}
			}
		}
	})
	for range probeRounds {
		for _, t := range targets {
			vlan, here := vlans[t.neighbour]
			if !here || t.neighbour != t.addr {
				continue
			}
			if t.macs == nil {
				c.must(socket.send(header{from: own, vlan: vlan}.solicitation(nth(t.subnet, 200+index), t.neighbour)))
			}
			for _, mac := range t.macs {
				for _, frame := range e.requests(header{own, mac, vlan}, t.addr, node.Name) {
					c.must(socket.send(frame))
				}
			}
		}
		time.Sleep(lab.Scale(probePause))
	}
}

// throughLeaf names the way that the leaf's routes lead.
const throughLeaf = "leaf"

func (c *Cloud) probeLeaf(targets []target, e *echoes) {
	socket := c.openLink(c.Client, "eth0")
	defer socket.Close()
	h := header{from: c.Client.MAC("eth0"), to: c.Leaf.MAC("client")}
	for range probeRounds {
		for _, t := range targets {
			for _, frame := range e.requests(h, t.addr, throughLeaf) {
				c.must(socket.send(frame))
			}
		}
		time.Sleep(lab.Scale(probePause))
	}
}

// probe returns which targets answer through which node, and through the leaf.
func (c *Cloud) probe(targets []target) (answered func(way string, addr netip.Addr) bool) {
	// Each way has its own source port. Otherwise the NAT connection of one way's
	// request could translate the reply to another's.
	listeners := map[string]*echoes{throughLeaf: c.listenForEchoes()}
	for _, node := range c.Nodes {
		listeners[node.Name] = c.listenForEchoes()
	}
	probes := []func(){func() { c.probeLeaf(targets, listeners[throughLeaf]) }}
	for index, node := range c.Nodes {
		bridges := map[string]bool{"": true}
		for _, t := range targets {
			for _, s := range t.segments {
				if bridge := node.Bridge(s.Physnet); !bridges[bridge] {
					bridges[bridge] = true
					probes = append(probes, func() { c.probeNode(index, bridge, targets, listeners[node.Name]) })
				}
			}
		}
	}
	lab.Parallel(probes...)
	for _, e := range listeners {
		e.close()
	}
	// A reply that NAT has missed comes from another address, and no real client would take it. A tenant
	// address is let off, since OVN sends its replies from the port's floating IP if that is distributed.
	return func(way string, addr netip.Addr) bool {
		text := way + addr.String()
		if !slices.ContainsFunc(targets, func(t target) bool { return t.addr == addr && t.neighbour != addr }) {
			text += " from " + addr.String()
		}
		return listeners[way].seen[text]
	}
}
