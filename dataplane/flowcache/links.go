package flowcache

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file tells which of the host's devices a cached packet would use or skip.

// datapathDevice stands for the kernel's OVS datapath, and is the master of the devices that are its ports.
const datapathDevice state.Device = "ovs-system"

// genevePort is the only UDP port on which the programs know Geneve.
const genevePort = 6081

// link is what the guard needs to know of a network device.
type link struct {
	name state.Device
	// kind is the kernel's name for the type of device. It is empty for a NIC.
	kind     state.LinkKind
	ethernet bool
	mtu      uint32
	xdp      bool
	// master is the ifindex of the bridge, bond, VRF or datapath to which the device belongs, or zero.
	master int
	// lower is the ifindex of the device on which this one is stacked, or of a veth's peer. It is zero if there
	// is none in this network namespace.
	lower int
	// port is the UDP port of a Geneve device.
	port uint16
}

// parseLink decodes the data of an RTM_NEWLINK message.
func parseLink(data nlsock.Bytes) link {
	common := host.ParseLink(data)
	attrs := data.From(unix.SizeofIfInfomsg)
	info := attrs.Attr(unix.IFLA_LINKINFO)
	l := link{
		name:     common.Name,
		kind:     state.LinkKind(info.Attr(unix.IFLA_INFO_KIND).String()),
		ethernet: common.Ethernet,
		mtu:      common.MTU4,
		xdp:      common.XDP,
		master:   int(attrs.Attr(unix.IFLA_MASTER).Uint32()),
	}
	if attrs.Attr(unix.IFLA_LINK_NETNSID) == nil {
		l.lower = int(attrs.Attr(unix.IFLA_LINK).Uint32())
	}
	if port := info.Attr(unix.IFLA_INFO_DATA).Attr(unix.IFLA_GENEVE_PORT); l.kind == "geneve" && len(port) == 2 {
		l.port = binary.BigEndian.Uint16(port)
	}
	return l
}

// leadsToGuest reports whether a port of OVS leads to a VM, which has a tun device, or to a container, which has
// a veth whose peer is in another network namespace.
func (l link) leadsToGuest() bool {
	return l.kind == "tun" || (l.kind == state.KindVeth && l.lower == 0)
}

// isStacked reports whether the device sends its packets through its lower one, as a VLAN device does.
func (l link) isStacked() bool { return l.lower != 0 && l.kind != state.KindVeth }

// use says how a device takes part in the flows.
type use uint8

const (
	unused use = iota
	// The programs are attached to the ends of flows: taps, uplinks and the Geneve device.
	useTap
	useUplink
	useTunnel
	// useCrossed is for a device that the host routes across, such as a provider bridge.
	useCrossed
	// useStacked is for any other device on top of an uplink or a crossed device. The programs cannot tell that a
	// packet has been sent through it.
	useStacked
)

func (u use) isEnd() bool { return u == useTap || u == useUplink || u == useTunnel }

// findUses returns the use of each device that has one, by ifindex. datapath is the ifindex of the datapath's
// device, and carriers are those of the devices that lead to the tunnels' peers.
func findUses(links map[int]link, want *Want, datapath int, carriers []int) map[int]use {
	named := map[state.Device]use{}
	for _, name := range want.Uplinks {
		named[name] = useUplink
	}
	for _, name := range want.Crossed {
		named[name] = useCrossed
	}

	uses := map[int]use{}
	for ifindex, l := range links {
		inSwitch := datapath != 0 && l.master == datapath
		switch {
		case named[l.name] != unused:
			uses[ifindex] = named[l.name]
		case inSwitch && l.leadsToGuest():
			uses[ifindex] = useTap
		case inSwitch && l.port == genevePort:
			uses[ifindex] = useTunnel
		case slices.Contains(carriers, ifindex) && l.ethernet && l.kind != state.KindOVS:
			uses[ifindex] = useUplink
		}
	}
	for ifindex := range links {
		if uses[ifindex] == unused && baseOf(ifindex, links, uses) != 0 {
			uses[ifindex] = useStacked
		}
	}
	return uses
}

// baseOf returns the nearest uplink or crossed device on which a device is stacked, or zero.
func baseOf(ifindex int, links map[int]link, uses map[int]use) int {
	const maxNesting = 8 // The kernel's MAX_NEST_DEV.
	for range maxNesting {
		if !links[ifindex].isStacked() {
			break
		}
		ifindex = links[ifindex].lower
		if uses[ifindex] == useUplink || uses[ifindex] == useCrossed {
			return ifindex
		}
	}
	return 0
}

// findCarriers returns, sorted, the devices by which the host sends packets to the tunnels' peers.
func findCarriers(want *Want) []int {
	var carriers []int
	for _, peer := range want.TunnelPeers {
		// The route as its table has it names all next hops. A peer without a route has no carrier.
		route, err := nlsock.RouteQuery{To: peer}.Route(unix.RTM_F_FIB_MATCH)
		routes := []nlsock.Route{route}
		if err != nil || route.Type != unix.RTN_UNICAST || nlsock.ResolveHops(routes) != nil {
			continue
		}
		for _, hop := range routes[0].Hops {
			carriers = append(carriers, hop.Device)
		}
	}
	slices.Sort(carriers)
	return slices.Compact(carriers)
}
