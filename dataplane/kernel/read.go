package kernel

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file fills a snapshot from the kernel's dumps. The methods named ...From convert one
// object, and the watcher uses them for events too, so that the two cannot disagree.

var families = map[state.Family]int{state.IPv4: netlink.FAMILY_V4, state.IPv6: netlink.FAMILY_V6}

// read returns a complete snapshot, or an error.
func (k *Kernel) read() (*snapshot, error) {
	// Links come first, because the other objects name their device by its index.
	// Routes come after the addresses, with which they are compared.
	steps := []func(*snapshot) error{
		k.readLinks,
		k.readBridgePorts,
		k.readAddresses,
		k.readRoutes,
		k.readRules,
		k.readNeighbours,
	}
	s := newSnapshot()
	for _, step := range steps {
		err := step(s)
		if err != nil {
			return nil, err
		}
	}

	proxies, err := k.listProxies(s)
	if err != nil {
		return nil, err
	}
	s.proxies = proxies
	// An unreadable rt_tables is no error: a bridge's table is still recognised by its routes.
	s.tables = k.files.read()
	return s, nil
}

func (k *Kernel) readLinks(s *snapshot) error {
	links, err := nlsock.Consistent("links", k.netlink.LinkList)
	if err != nil {
		return err
	}
	// A link refers to its master, parent and peer by index, so all names must be known first.
	for _, l := range links {
		s.names[l.Attrs().Index] = state.Device(l.Attrs().Name)
	}

	for _, l := range links {
		got := s.linkFrom(l)
		// Each sysctl costs a file read, so those of the many taps are left out.
		if k.watchedDevices[got.Name] || got.Kind == state.KindVLAN {
			got.noIPv6 = ipv6Disabled(got.Name)
			s.readSysctls(got.Name, state.ProxyARP, state.ProxyNDP)
			if got.hasEVPNAlias {
				s.readSysctls(got.Name, state.Forward4, state.Forward6)
			}
		}
		s.links[got.Name] = got
		if got.index == loopbackIndex {
			s.drained = hasDrainMark(l)
		}
	}
	s.readSysctls(state.AllDevices, state.Forward4, state.Forward6)
	return nil
}

// readSysctls notes which of some sysctls of a device are on.
func (s *snapshot) readSysctls(device state.Device, names ...state.SysctlName) {
	for _, name := range names {
		sysctl := state.Sysctl{Device: device, Name: name}
		if sysctlIsOn(sysctl) {
			s.sysctls[sysctl] = true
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
		index:         attrs.Index,
		up:            attrs.Flags&net.FlagUp != 0,
		mac:           macFrom(attrs.HardwareAddr),
		hasAgentAlias: attrs.Alias == agentAlias,
		hasEVPNAlias:  attrs.Alias == evpnAlias,
	}
	switch l := l.(type) {
	case *netlink.Vrf:
		got.Table = state.Table(l.Table)
	case *netlink.Vlan:
		got.Parent = s.names[attrs.ParentIndex]
		got.VLAN = state.VLAN(l.VlanId)
		got.QinQ = l.VlanProtocol == netlink.VLAN_PROTOCOL_8021AD
	case *netlink.Vxlan:
		got.VNI = state.VNI(l.VxlanId)
		got.Local = addrFrom(l.SrcAddr)
		got.Port = uint16(l.Port)
	case *netlink.Veth:
		peerIsInThisNamespace := attrs.NetNsID < 0
		if peerIsInThisNamespace {
			got.Peer = s.names[attrs.ParentIndex]
		}
	}
	return got
}

// readBridgePorts finds the ports of Linux bridges that neither learn MACs nor flood ARP and NDP. The
// dump of links does not have these flags. Only the agent's VXLAN devices need them.
func (k *Kernel) readBridgePorts(s *snapshot) error {
	if !k.watchesVXLAN(s) {
		return nil
	}
	messages, err := nlsock.Consistent("bridge ports", dumpBridgePorts)
	if err != nil {
		return err
	}
	for _, message := range messages {
		port, err := netlink.LinkDeserialize(&unix.NlMsghdr{Type: unix.RTM_NEWLINK}, message)
		if err != nil {
			return fmt.Errorf("list bridge ports: %w", err)
		}
		if isSuppressing(port) {
			s.suppressing[state.Device(port.Attrs().Name)] = true
		}
	}
	return nil
}

func (k *Kernel) watchesVXLAN(s *snapshot) bool {
	for name, l := range s.links {
		if l.Kind == state.KindVXLAN && k.watchedDevices[name] {
			return true
		}
	}
	return false
}

func dumpBridgePorts() ([][]byte, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_DUMP)
	request.AddData(nl.NewIfInfomsg(unix.AF_BRIDGE))
	return request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
}

// isSuppressing reports whether a bridge port has "neigh_suppress on" and "learning off".
func isSuppressing(port netlink.Link) bool {
	flags := port.Attrs().Protinfo
	return flags != nil && flags.NeighSuppress && !flags.Learning
}

// maxObserved limits how many addresses of one device Observe returns. The device whose
// addresses FRR announces may have thousands.
const maxObserved = 16

func (k *Kernel) readAddresses(s *snapshot) error {
	addrs, err := nlsock.Consistent("addresses", func() ([]netlink.Addr, error) {
		return k.netlink.AddrList(nil, netlink.FAMILY_ALL)
	})
	if err != nil {
		return err
	}
	for _, a := range addrs {
		got, inSnapshot := s.addressFrom(a.LinkIndex, prefixFrom(a.IPNet))
		if isIPv6LinkLocal(got.Prefix) && a.Flags&unix.IFA_F_DADFAILED == 0 {
			s.hasLinkLocal[got.Device] = true
		}
		if !inSnapshot {
			continue
		}
		s.addresses.put(got, struct{}{})
		first := s.firstAddresses[got.Device]
		if len(first) < maxObserved {
			s.firstAddresses[got.Device] = append(first, got.Prefix)
		}
	}
	return nil
}

// addressFrom also reports whether the address belongs in a snapshot. Of the IPv6 link-local
// addresses, only the two that the agent may have added do.
func (s *snapshot) addressFrom(index int, prefix netip.Prefix) (address state.Address, inSnapshot bool) {
	device := s.names[index]
	mayBeOurs := prefix == state.SpareLinkLocal || prefix == s.links[device].mac.LinkLocal()
	otherLinkLocal := isIPv6LinkLocal(prefix) && !mayBeOurs
	inSnapshot = prefix.IsValid() && !prefix.Addr().Is4In6() && !otherLinkLocal
	return state.Address{Device: device, Prefix: prefix}, inSnapshot
}

func isIPv6LinkLocal(p netip.Prefix) bool { return p.Addr().Is6() && p.Addr().IsLinkLocalUnicast() }

func (k *Kernel) readRoutes(s *snapshot) error {
	routes, err := nlsock.Consistent("routes", func() ([]route, error) { return k.dumpRoutes(s) })
	if err != nil {
		return err
	}
	for _, r := range routes {
		// Of two routes with the same key, the kernel uses the first.
		_, taken := s.routes.lookup(r.key())
		if !taken {
			s.routes.put(r.key(), r)
		}
	}
	return nil
}

// dumpRoutes returns the routes that belong in the snapshot. Of the main table, it notes only the
// gateways and the direct routes.
func (k *Kernel) dumpRoutes(s *snapshot) ([]route, error) {
	var routes []route
	err := k.eachRoute(func(r nlsock.Route) {
		got, inSnapshot := s.routeFrom(r)
		if inSnapshot {
			routes = append(routes, got)
		}
		s.noteTableUse(r, got)
		for _, gateway := range s.gatewaysOf(r) {
			s.gateways[gateway] = true
		}
		direct, isDirect := s.directRouteFrom(r)
		if isDirect {
			s.directRoutes[direct] = true
		}
	})
	return routes, err
}

// routeFrom also reports whether the route belongs in a snapshot. Those of the main and
// local tables do not, nor do most that the kernel adds by itself.
func (s *snapshot) routeFrom(r nlsock.Route) (got route, inSnapshot bool) {
	inSystemTable := r.Table == unix.RT_TABLE_MAIN || r.Table == unix.RT_TABLE_LOCAL
	// The library that writes routes would take an IPv4-mapped prefix for an IPv4 one.
	if inSystemTable || r.To.Addr().Is4In6() {
		return route{}, false
	}
	if r.Protocol == unix.RTPROT_KERNEL && !s.isForEVPNAddress(r) {
		return route{}, false
	}

	hop := r.OnlyHop()
	got = route{
		Route: state.Route{
			Table:  r.Table,
			To:     r.To,
			Device: s.names[hop.Device],
			Class:  state.ClassOfMetric(int(r.Metric)),
		},
		metric:   int(r.Metric),
		protocol: int(r.Protocol),
		kind:     int(r.Type),
	}
	if !r.HasForeignGateway() {
		got.Via = hop.Gateway
	}
	if got.kind == unix.RTN_UNREACHABLE && r.To.Bits() == 0 && got.metric == unreachableMetric {
		got.Unreachable = true
		got.Device = "" // IPv6 reports such a route on the loopback device.
	}

	hasUsualMetric := got.key() == keyOf(got.Route)
	hasOptions := r.Source.IsValid() || r.Selective || r.MTU != 0 || r.Encapsulates || r.HasForeignGateway()
	isStaticUnicast := got.protocol == unix.RTPROT_BOOT && got.kind == unix.RTN_UNICAST
	got.plain = isStaticUnicast && got.Device != "" && hasUsualMetric && !hasOptions
	return got, true
}

// isForEVPNAddress reports whether one of the kernel's own routes came with an address on a VNI's dummy
// device. The agent must remove such a route.
func (s *snapshot) isForEVPNAddress(r nlsock.Route) bool {
	device := s.links[s.names[r.OnlyHop().Device]]
	return device.isEVPNDummy() && r.To.IsSingleIP() && r.To.Addr().IsGlobalUnicast()
}

// readNeighbours reads the permanent entries.
func (k *Kernel) readNeighbours(s *snapshot) error {
	for _, family := range families {
		entries, err := nlsock.Consistent("neighbours", func() ([]netlink.Neigh, error) {
			return k.netlink.NeighList(0, family)
		})
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if entry.State&netlink.NUD_PERMANENT != 0 {
				s.neighbours.put(s.neighbourKeyFrom(&entry), macFrom(entry.HardwareAddr))
			}
		}
	}
	return nil
}

func (s *snapshot) neighbourKeyFrom(entry *netlink.Neigh) neighbourKey {
	return neighbourKey{device: s.names[entry.LinkIndex], ip: addrFrom(entry.IP)}
}

// listProxies returns the IPv6 proxy entries. It takes the names of devices from s.
func (k *Kernel) listProxies(s *snapshot) (set[state.Proxy], error) {
	entries, err := nlsock.Consistent("proxy neighbours", func() ([]netlink.Neigh, error) {
		return k.netlink.NeighProxyList(0, netlink.FAMILY_V6)
	})
	if err != nil {
		return nil, err
	}
	proxies := set[state.Proxy]{}
	for _, entry := range entries {
		proxy := state.Proxy{Device: s.names[entry.LinkIndex], IP: addrFrom(entry.IP)}
		proxies[proxy] = true
	}
	return proxies, nil
}

// addrFrom returns the invalid address for nil.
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

// macFrom returns the zero MAC for a hardware address that is not Ethernet's.
func macFrom(hw net.HardwareAddr) state.MAC {
	if len(hw) != len(state.MAC{}) {
		return state.MAC{}
	}
	return state.MAC(hw)
}
