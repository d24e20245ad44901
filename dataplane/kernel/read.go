package kernel

import (
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/rtnl"
	"ovn-bgp-agent/dataplane/state"
)

var families = map[state.Family]int{state.IPv4: netlink.FAMILY_V4, state.IPv6: netlink.FAMILY_V6}

// read takes a whole snapshot, or none.
func (k *Kernel) read() (*snapshot, error) {
	s := newSnapshot()
	// Links come first: the other objects name theirs by index.
	for _, part := range []func(*snapshot) error{
		k.readLinks, k.readBridgePorts, k.readAddresses, k.readRoutes, k.readRules, k.readNeighbours,
	} {
		if err := part(s); err != nil {
			return nil, err
		}
	}
	var err error
	if s.proxies, err = k.listProxies(s); err != nil {
		return nil, err
	}
	// Without the names, tables are still recognised by their routes.
	s.tables = k.files.read()
	return s, nil
}

func (k *Kernel) readLinks(s *snapshot) error {
	links, err := rtnl.Dump("links", k.netlink.LinkList)
	if err != nil {
		return err
	}
	for _, l := range links {
		s.names[l.Attrs().Index] = state.Device(l.Attrs().Name)
	}
	for _, l := range links {
		got := s.linkFrom(l)
		if k.watched[got.Name] || got.Kind == state.KindVLAN {
			got.noIPv6 = ipv6Disabled(got.Name)
			s.readSysctls(got.Name, state.ProxyARP, state.ProxyNDP)
			if got.overlay {
				s.readSysctls(got.Name, state.Forward4, state.Forward6)
			}
		}
		s.links[got.Name] = got
	}
	s.readSysctls(state.AllDevices, state.Forward4, state.Forward6)
	return nil
}

func (s *snapshot) readSysctls(device state.Device, switches ...state.SysctlName) {
	for _, sw := range switches {
		if ctl := (state.Sysctl{Device: device, Switch: sw}); sysctlIsOn(ctl) {
			s.sysctls[ctl] = true
		}
	}
}

func (s *snapshot) linkFrom(l netlink.Link) link {
	attrs := l.Attrs()
	got := link{
		Link: state.Link{
			Name:   state.Device(attrs.Name),
			Kind:   state.LinkKind(l.Type()),
			Master: s.names[attrs.MasterIndex],
			MTU:    attrs.MTU,
		},
		index:   attrs.Index,
		up:      attrs.Flags&net.FlagUp != 0,
		mac:     macFrom(attrs.HardwareAddr),
		marked:  attrs.Alias == alias,
		overlay: attrs.Alias == overlayAlias,
	}
	switch l := l.(type) {
	case *netlink.Vrf:
		got.Table = state.Table(l.Table)
	case *netlink.Vlan:
		got.Parent, got.VLAN = s.names[attrs.ParentIndex], state.VLAN(l.VlanId)
		got.QinQ = l.VlanProtocol == netlink.VLAN_PROTOCOL_8021AD
	case *netlink.Vxlan:
		got.VNI, got.Local, got.Port = state.VNI(l.VxlanId), addrFrom(l.SrcAddr), uint16(l.Port)
	case *netlink.Veth:
		if attrs.NetNsID < 0 {
			got.Peer = s.names[attrs.ParentIndex]
		}
	}
	return got
}

// maxObserved keeps the thousands of addresses of an announcer out of an answer.
const maxObserved = 16

func (k *Kernel) readAddresses(s *snapshot) error {
	addrs, err := rtnl.Dump("addresses", func() ([]netlink.Addr, error) { return k.netlink.AddrList(nil, netlink.FAMILY_ALL) })
	for _, a := range addrs {
		if got, ok := s.addressFrom(a.LinkIndex, a.IPNet); ok {
			s.addresses[got] = true
			if first := s.firstAddresses[got.Device]; len(first) < maxObserved {
				s.firstAddresses[got.Device] = append(first, got.Prefix)
			}
		}
	}
	return err
}

func (s *snapshot) addressFrom(index int, n *net.IPNet) (state.Address, bool) {
	p := prefixFrom(n)
	automatic := p.Addr().Is6() && p.Addr().IsLinkLocalUnicast() && p != s.links[s.names[index]].mac.LinkLocal()
	return state.Address{Device: s.names[index], Prefix: p}, p.IsValid() && !automatic
}

func (k *Kernel) readRoutes(s *snapshot) error {
	for _, family := range families {
		routes, err := rtnl.Dump("routes", func() (routes []route, err error) {
			// The main table may be huge, so it is dropped as it streams by.
			err = k.netlink.RouteListFilteredIter(family, &netlink.Route{}, netlink.RT_FILTER_TABLE, func(r netlink.Route) bool {
				if got, ok := s.routeFrom(r); ok {
					routes = append(routes, got)
				}
				for _, g := range s.gatewaysOf(r) {
					s.gateways[g] = true
				}
				if direct, ok := s.directRouteFrom(r); ok {
					s.directRoutes[direct] = true
				}
				return true
			})
			return routes, err
		})
		if err != nil {
			return err
		}
		for _, r := range routes {
			// Of two routes with one key, the first is the one in use.
			if _, taken := s.routes[r.key()]; !taken {
				s.routes[r.key()] = r
			}
		}
	}
	return nil
}

func (s *snapshot) routeFrom(r netlink.Route) (route, bool) {
	to := prefixFrom(r.Dst)
	if !to.IsValid() || r.Table == unix.RT_TABLE_MAIN || r.Table == unix.RT_TABLE_LOCAL ||
		r.Protocol == unix.RTPROT_KERNEL && !s.isConnected(r, to) {
		return route{}, false
	}
	got := route{
		Route:    state.Route{Table: state.Table(r.Table), To: to, Via: addrFrom(r.Gw), Device: s.names[r.LinkIndex], Class: state.ClassOfMetric(r.Priority)},
		metric:   r.Priority,
		protocol: int(r.Protocol),
		kind:     r.Type,
	}
	if got.kind == unix.RTN_UNREACHABLE && to.Bits() == 0 && got.metric == unreachableMetric {
		got.Unreachable, got.Device = true, ""
	}
	got.plain = got.protocol == unix.RTPROT_BOOT && got.kind == unix.RTN_UNICAST && got.key() == keyOf(got.Route) &&
		got.Device != "" && r.Src == nil && r.Tos == 0 && r.MTU == 0 && r.Via == nil && r.Encap == nil
	return got, true
}

func (k *Kernel) readRules(s *snapshot) error {
	for family, af := range families {
		rules, err := rtnl.Dump("rules", func() ([]netlink.Rule, error) { return k.netlink.RuleList(af) })
		if err != nil {
			return err
		}
		earlier := set[state.Rule]{}
		for _, r := range rules {
			if r.Family != af { // A kernel without IPv6 answers with every family.
				continue
			}
			got := state.Rule{To: family.Default(), Table: state.Table(r.Table)}
			if r.Dst != nil {
				got.To = prefixFrom(r.Dst)
			}
			if !isPlainRule(r) {
				s.foreignRules[got] = true
				earlier[got] = earlier[got] || r.Priority == state.RulePriority && r.Dst != nil
				continue
			}
			s.rules[got]++
			if earlier[got] {
				s.shadowed[got] = true
			}
		}
	}
	return nil
}

// isPlainRule reports whether r has one of the two shapes of state.Rule.
func isPlainRule(r netlink.Rule) bool {
	suppress := -1
	if r.Dst == nil {
		suppress = 0
	}
	return r.Priority == state.RulePriority && r.Table > 0 && r.SuppressPrefixlen == suppress &&
		r.Src == nil && r.Mark == 0 && r.Mask == nil && r.Tos == 0 && r.TunID == 0 && r.Goto < 0 && r.Flow < 0 &&
		r.IifName == "" && r.OifName == "" && r.SuppressIfgroup < 0 && !r.Invert &&
		r.Dport == nil && r.Sport == nil && r.IPProto == 0 && r.UIDRange == nil
}

func (k *Kernel) readNeighbours(s *snapshot) error {
	for _, family := range families {
		entries, err := rtnl.Dump("neighbours", func() ([]netlink.Neigh, error) { return k.netlink.NeighList(0, family) })
		if err != nil {
			return err
		}
		for _, n := range entries {
			if n.State&netlink.NUD_PERMANENT != 0 {
				s.neighbours[neighbourKey{s.names[n.LinkIndex], addrFrom(n.IP)}] = macFrom(n.HardwareAddr)
			}
		}
	}
	return nil
}

func (k *Kernel) listProxies(s *snapshot) (set[state.Proxy], error) {
	entries, err := rtnl.Dump("proxy neighbours", func() ([]netlink.Neigh, error) {
		return k.netlink.NeighProxyList(0, netlink.FAMILY_V6)
	})
	proxies := set[state.Proxy]{}
	for _, n := range entries {
		proxies[state.Proxy{Device: s.names[n.LinkIndex], IP: addrFrom(n.IP)}] = true
	}
	return proxies, err
}

func addrFrom(ip net.IP) netip.Addr {
	addr, _ := netipx.FromStdIP(ip)
	return addr
}

// prefixFrom keeps the host bits. It returns the invalid prefix for nil.
func prefixFrom(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	ones, _ := n.Mask.Size()
	return netip.PrefixFrom(addrFrom(n.IP), ones)
}

func macFrom(hw net.HardwareAddr) state.MAC {
	if len(hw) != len(state.MAC{}) {
		return state.MAC{}
	}
	return state.MAC(hw)
}
