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

	"ovn-bgp-agent/dataplane/rtnl"
	"ovn-bgp-agent/dataplane/state"
)

func readTable() (*table, error) { return rtnl.Dump("the main table and its devices", dumpTable) }

func dumpTable() (*table, error) {
	t := &table{
		devices: map[state.Device]device{}, names: map[int]state.Device{},
		ours: map[netip.Prefix]installed{}, taken: map[netip.Prefix]bool{},
	}
	links, err := netlink.LinkList()
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		a := link.Attrs()
		t.names[a.Index] = state.Device(a.Name)
		t.devices[state.Device(a.Name)] = device{index: a.Index, carrier: a.RawFlags&unix.IFF_LOWER_UP != 0}
	}
	err = netlink.RouteListFilteredIter(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_MAIN}, netlink.RT_FILTER_TABLE,
		func(r netlink.Route) bool {
			t.add(r)
			return true
		})
	return t, err
}

func (t *table) add(r netlink.Route) {
	to, ok := destination(r)
	switch {
	case !ok:
	case isLearned(r):
		got := t.decode(r)
		got.hops = append(got.hops, t.ours[to].hops...)
		slices.SortFunc(got.hops, state.Hop.Compare)
		t.ours[to] = got
	case r.Priority == state.LearnedMetric:
		t.taken[to] = true
	case isConnected(r):
		t.connected = append(t.connected, network{to, t.names[r.LinkIndex]})
	}
}

func isLearned(r netlink.Route) bool {
	return r.Priority == state.LearnedMetric && r.Protocol == state.LearnedProtocol
}

func (t *table) decode(r netlink.Route) installed {
	var hops []state.Hop
	paths := r.MultiPath
	if len(paths) == 0 {
		paths = []*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Gw: r.Gw, Via: r.Via}}
	}
	for _, h := range paths {
		gateway := h.Gw
		if via, ok := h.Via.(*netlink.Via); ok {
			gateway = via.Addr
		}
		addr, _ := netipx.FromStdIP(gateway)
		hops = append(hops, state.Hop{Gateway: addr, Device: t.names[h.LinkIndex]})
	}
	slices.SortFunc(hops, state.Hop.Compare)
	source, _ := netipx.FromStdIP(r.Src)
	return installed{hops, source}
}

// agrees reports whether a notification tells of a learned route what the table
// says already, as the echo of our own write does.
func (t *table) agrees(u netlink.RouteUpdate) bool {
	to, ok := destination(u.Route)
	if !ok || !isLearned(u.Route) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if u.Type == unix.RTM_DELROUTE {
		return t.ours[to].hops == nil
	}
	return t.ours[to].equal(t.decode(u.Route))
}

func destination(r netlink.Route) (netip.Prefix, bool) {
	if r.Dst == nil || r.Family != unix.AF_INET && r.Family != unix.AF_INET6 {
		return netip.Prefix{}, false
	}
	return netipx.FromStdIPNet(r.Dst)
}

// isConnected leaves out fe80::/64, which comes and goes with every VM.
func isConnected(r netlink.Route) bool {
	to, ok := destination(r)
	return ok && r.Type == unix.RTN_UNICAST && r.LinkIndex != 0 && r.Gw == nil && r.Via == nil &&
		(to.Addr().Is4() || !to.Addr().IsLinkLocalUnicast())
}

// expect notes a write ahead of its echo.
func (t *table) expect(s step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ours[s.to] = s.installed; len(s.hops) == 0 {
		delete(t.ours, s.to)
	}
}

// write leaves the table wrong if there are faults.
func (t *table) write(steps []step) (changes []state.Change, faults []state.Fault) {
	for _, s := range steps {
		t.expect(s)
		var err error
		switch route := t.encode(s); s.op {
		case state.Add:
			err = netlink.RouteAdd(route)
		case state.Update:
			err = netlink.RouteReplace(route)
		case state.Remove:
			route.Scope = netlink.SCOPE_NOWHERE // Matches any.
			if err = netlink.RouteDel(route); errors.Is(err, unix.ESRCH) {
				continue
			}
		}
		if err != nil {
			faults = append(faults, state.Fault{Object: describe(s.to), Cause: fmt.Sprintf("%s: %v", s.op, err)})
		} else {
			changes = append(changes, state.Change{Op: s.op, Object: describe(s.to)})
		}
	}
	return changes, faults
}

func (t *table) encode(r step) *netlink.Route {
	route := &netlink.Route{Dst: netipx.PrefixIPNet(r.to), Src: r.source.AsSlice(), Protocol: state.LearnedProtocol, Priority: state.LearnedMetric}
	for _, hop := range r.hops {
		info := &netlink.NexthopInfo{LinkIndex: t.devices[hop.Device].index}
		if gateway := net.IP(hop.Gateway.AsSlice()); hop.Gateway.Is4() == r.to.Addr().Is4() {
			info.Gw = gateway
		} else {
			info.Via = &netlink.Via{AddrFamily: unix.AF_INET6, Addr: gateway}
		}
		route.MultiPath = append(route.MultiPath, info)
	}
	return route
}
