package lab

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// A Leaf is the router above the nodes. It knows the cloud's addresses only
// from BGP. It waits for an eBGP session per node and family, offers a default
// route on each, and helps with graceful restart.
type Leaf struct {
	*Host
	FRR *FRR

	cloud *Cloud
}

func (l *Leaf) start() {
	l.EnableForwarding()
	l.FRR = l.StartFRR(render(leafFRRConfig, l.cloud.Nodes))
}

// A Path is one node's announcement of a prefix.
type Path struct {
	Node    string // The node's name; the peer's address if it is not a node.
	NextHop netip.Addr
	Stale   bool // Kept only because the node is restarting gracefully.
}

// Routes returns all that the leaf has learned by BGP.
func (l *Leaf) Routes() map[netip.Prefix][]Path {
	l.t.Helper()
	routes := make(map[netip.Prefix][]Path)
	for _, family := range []string{"ipv4", "ipv6"} {
		var table struct {
			Routes map[netip.Prefix][]struct {
				PeerID   string
				Stale    bool
				Removed  bool
				Nexthops []struct{ IP netip.Addr }
			}
		}
		reply, err := l.FRR.askBGPd("show bgp " + family + " unicast json")
		l.must(err)
		l.must(json.Unmarshal(reply, &table))
		for prefix, paths := range table.Routes {
			for _, p := range paths {
				if !p.Removed && len(p.Nexthops) > 0 {
					routes[prefix] = append(routes[prefix], Path{Node: l.peerName(p.PeerID), NextHop: p.Nexthops[0].IP, Stale: p.Stale})
				}
			}
		}
	}
	return routes
}

func (l *Leaf) peerName(address string) string {
	for _, n := range l.cloud.Nodes {
		if address == n.IPv4.String() || address == n.IPv6.String() {
			return n.Name
		}
	}
	return address
}

// Announcers returns the sorted names of the nodes from which the leaf holds
// a host route to addr.
func (l *Leaf) Announcers(addr netip.Addr) []string {
	l.t.Helper()
	return l.announcers(hostPrefix(addr))
}

func (l *Leaf) announcers(prefix netip.Prefix) (names []string) {
	for _, p := range l.Routes()[prefix] {
		names = append(names, p.Node)
	}
	slices.Sort(names)
	return names
}

// WaitRoute waits until exactly these nodes announce addr, and the leaf's
// kernel routes it accordingly.
func (l *Leaf) WaitRoute(addr netip.Addr, nodes ...*Node) {
	l.t.Helper()
	l.WaitPrefix(hostPrefix(addr), nodes...)
}

// WaitWithdrawn waits until no node announces addr.
func (l *Leaf) WaitWithdrawn(addr netip.Addr) {
	l.t.Helper()
	l.WaitPrefix(hostPrefix(addr))
}

// WaitPrefix is [Leaf.WaitRoute] for a prefix of any length.
func (l *Leaf) WaitPrefix(prefix netip.Prefix, nodes ...*Node) {
	l.t.Helper()
	var want, devices []string
	for _, n := range nodes {
		want, devices = append(want, n.Name), append(devices, n.LeafDevice)
	}
	slices.Sort(want)
	l.lab.Eventually(fmt.Sprintf("the leaf to hold %v from %v", prefix, want), func() error {
		if got := l.announcers(prefix); !slices.Equal(got, want) {
			return fmt.Errorf("it holds it from %v", got)
		}
		got := l.kernelDevices(prefix)
		foreign := slices.ContainsFunc(got, func(dev string) bool { return !slices.Contains(devices, dev) })
		if foreign || (len(got) == 0 && len(want) > 0) {
			return fmt.Errorf("its kernel routes it through %v", got)
		}
		return nil
	})
}

func (l *Leaf) kernelDevices(prefix netip.Prefix) (devices []string) {
	family := netlink.FAMILY_V6
	if prefix.Addr().Is4() {
		family = netlink.FAMILY_V4
	}
	l.Do(func() {
		filter := &netlink.Route{Dst: netipx.PrefixIPNet(prefix), Protocol: unix.RTPROT_BGP}
		// A dump that a change interrupted is still good for a caller that polls.
		routes, _ := netlink.RouteListFiltered(family, filter, netlink.RT_FILTER_DST|netlink.RT_FILTER_PROTOCOL)
		for _, r := range routes {
			for _, hop := range append(r.MultiPath, &netlink.NexthopInfo{LinkIndex: r.LinkIndex}) {
				if hop.LinkIndex != 0 {
					link, err := netlink.LinkByIndex(hop.LinkIndex)
					l.must(err)
					devices = append(devices, link.Attrs().Name)
				}
			}
		}
	})
	return devices
}

func hostPrefix(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }
