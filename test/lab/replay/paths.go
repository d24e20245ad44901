package replay

import (
	"net/netip"
	"regexp"
	"slices"
)

// A path is the way of a connection from its client to its server.
type path struct {
	name string
	// client is nil if the client is outside. Its frames then come in at the first of the nodes.
	client *end
	// server is the address that the client uses. That of a server outside is only an example.
	server netip.Addr
	// nodes are those that the frames cross, in order.
	nodes []*node
}

func (s *site) listPaths() (paths []*path) {
	compute, gateway := []*node{s.compute}, []*node{s.gateway}
	out, in := []*node{s.compute, s.gateway}, []*node{s.gateway, s.compute}
	add := func(name string, client *end, nodes []*node, servers ...netip.Addr) {
		for _, server := range servers {
			family := ", IPv4"
			if server.Is6() {
				family = ", IPv6"
			}
			paths = append(paths, &path{name + family, client, server, nodes})
		}
	}
	peer4, peer6 := peers4.Addr(), peers6.Addr()
	add("uplink to tap, flat network", nil, compute, s.flat.vm.Addrs()...)
	add("tap to uplink, VLAN", s.tagged, compute, peer4, peer6)
	add("uplink to tap, floating IP", nil, compute, s.floatingIP)
	add("tap to uplink, SNAT", s.remote, gateway, peer4)
	add("tunnel to uplink, SNAT", s.plain, out, peer4)
	add("tunnel to uplink, routed", s.plain, out, peer6)
	add("uplink to tunnel, central floating IP", nil, in, s.centralIP)
	add("uplink to tunnel, load balancer", nil, in, s.outerVIP)
	add("tap to tunnel, switched", s.plain, out, s.remote.vm.Addrs()...)
	add("tap to tunnel, routed", s.remote, in, s.central.vm.IPv6)
	add("tap to tunnel, load balancer", s.remote, in, innerVIP6)
	add("tap to tap, switched", s.plain, compute, s.floating.vm.Addrs()...)
	add("tap to tap, routed", s.plain, compute, s.central.vm.IPv4)
	add("tap to tap, load balancer", s.floating, compute, innerVIP4)
	add("tap to tap, through the host", s.flat, compute, s.tagged.vm.IPv4)
	return paths
}

func (p *path) leadsOutside() bool { return isPeer(p.server) }

func isPeer(addr netip.Addr) bool { return peers4.Contains(addr) || peers6.Contains(addr) }

// pathsLike returns the paths whose names match a regular expression.
func (s *site) pathsLike(pattern string) []*path {
	like := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(s.paths), func(p *path) bool { return !like.MatchString(p.name) })
}
