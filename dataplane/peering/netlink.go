package peering

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file reads the kernel's main table into a table, and writes learned routes to the kernel.

func readTable() (*table, error) {
	return nlsock.Consistent("the main table and its devices", dumpTable)
}

func dumpTable() (*table, error) {
	t := &table{
		devices: map[state.Device]device{},
		names:   map[int]state.Device{},
		ours:    map[netip.Prefix]installed{},
		taken:   map[netip.Prefix]bool{},
	}
	links, err := netlink.LinkList()
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		attrs := link.Attrs()
		name := state.Device(attrs.Name)
		t.names[attrs.Index] = name
		t.devices[name] = device{index: attrs.Index, carrier: attrs.RawFlags&unix.IFF_LOWER_UP != 0}
	}
	err = nlsock.EachRoute(unix.RT_TABLE_MAIN, t.add)
	return t, err
}

// add records a route from a dump, if it is of a kind that the table holds.
func (t *table) add(route nlsock.Route) {
	switch {
	case isLearned(route):
		// The kernel may list the hops to one prefix as several routes.
		got := t.installedFrom(route)
		got.hops = append(got.hops, t.ours[route.To].hops...)
		slices.SortFunc(got.hops, state.Hop.Compare)
		t.ours[route.To] = got
	case route.Metric == state.LearnedMetric:
		t.taken[route.To] = true
	case isConnected(route):
		t.connected = append(t.connected, network{prefix: route.To, device: t.names[route.OnlyHop().Device]})
	}
}

func isLearned(route nlsock.Route) bool {
	return route.Metric == state.LearnedMetric && route.Protocol == state.LearnedProtocol
}

// isConnected reports whether a route leads to a network on a link. It leaves out fe80::/64,
// whose routes come and go with every VM's tap.
func isConnected(route nlsock.Route) bool {
	hop := route.OnlyHop()
	onLink := route.Type == unix.RTN_UNICAST && hop.Device != 0 && !hop.HasGateway()
	isLinkLocal6 := route.To.Addr().Is6() && route.To.Addr().IsLinkLocalUnicast()
	return onLink && !isLinkLocal6
}

func (t *table) installedFrom(route nlsock.Route) installed {
	var hops []state.Hop
	for _, hop := range route.Hops {
		hops = append(hops, state.Hop{Gateway: hop.Gateway, Device: t.names[hop.Device]})
	}
	if hops == nil {
		// A route without hops, such as a blackhole, must not be mistaken for a missing one.
		hops = []state.Hop{{}}
	}
	slices.SortFunc(hops, state.Hop.Compare)
	return installed{hops: hops, source: route.Source}
}

// agrees reports whether an event is about a learned route, and says only what the table
// already holds. The events that the agent's own writes cause are of that kind.
func (t *table) agrees(route nlsock.Route, deleted bool) bool {
	if !isLearned(route) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	known, exists := t.ours[route.To]
	if deleted {
		return !exists
	}
	return known.equal(t.installedFrom(route))
}

// write carries out the steps. After a fault the table no longer matches the kernel, and
// the caller must read a new one.
func (t *table) write(steps []step) (changes []state.Change, faults []state.Fault) {
	for _, s := range steps {
		t.record(s)
		err := t.send(s)
		alreadyGone := s.op == state.Remove && errors.Is(err, unix.ESRCH)
		switch {
		case alreadyGone:
		case err != nil:
			faults = append(faults, state.Fault{Object: describe(s.to), Cause: fmt.Sprintf("%s: %v", s.op, err)})
		default:
			changes = append(changes, state.Change{Op: s.op, Object: describe(s.to)})
		}
	}
	return changes, faults
}

// record puts a step's result in the table. That must happen before the write, because the
// watcher may get the write's event at once, and would otherwise take it for drift.
func (t *table) record(s step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.op == state.Remove {
		delete(t.ours, s.to)
	} else {
		t.ours[s.to] = s.installed
	}
}

func (t *table) send(s step) error {
	route := t.encode(s)
	switch s.op {
	case state.Add:
		return netlink.RouteAdd(route)
	case state.Update:
		return netlink.RouteReplace(route)
	default:
		route.Scope = netlink.SCOPE_NOWHERE // In a deletion, this matches a route of any scope.
		return netlink.RouteDel(route)
	}
}

func (t *table) encode(s step) *netlink.Route {
	route := &netlink.Route{
		Dst:      netipx.PrefixIPNet(s.to),
		Src:      s.source.AsSlice(),
		Protocol: state.LearnedProtocol,
		Priority: state.LearnedMetric,
	}
	for _, hop := range s.hops {
		info := &netlink.NexthopInfo{LinkIndex: t.devices[hop.Device].index}
		gateway := net.IP(hop.Gateway.AsSlice())
		if hop.Gateway.Is4() == s.to.Addr().Is4() {
			info.Gw = gateway
		} else {
			// An IPv4 route with an IPv6 gateway, as from an unnumbered peer (RFC 8950).
			info.Via = &netlink.Via{AddrFamily: unix.AF_INET6, Addr: gateway}
		}
		route.MultiPath = append(route.MultiPath, info)
	}
	return route
}
