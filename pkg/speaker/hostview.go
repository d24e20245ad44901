package speaker

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// This file keeps a copy of the host's devices and of its own routes, by which nexthops.go judges the
// peers' next hops. Asking the kernel for each next hop would not do: it answers with a learned route where
// there is one, and that may be the very route that is being judged.

// hostView is that copy. Each part is nil until it has been read.
type hostView struct {
	devices map[int]hostDevice
	routes  *staticRoutes
}

type hostDevice struct {
	nlsock.Device
	// parent is the index of the device that a VLAN device is on, or zero.
	parent int
}

// staticRoutes has the routes of the main table and of the VRFs' tables that the speaker has not learned.
// The connected ones are among them.
type staticRoutes struct {
	// to has the routes to each destination, in the order in which the kernel tries them.
	to map[destination][]nlsock.Route
	// local has the type of each prefix that the host receives itself: local, anycast or broadcast.
	local map[netip.Prefix]uint8
	// devices has the indexes of the devices that these routes use.
	devices map[int]bool
}

type destination struct {
	table  state.Table
	prefix netip.Prefix
}

func (h *hostView) isRead() bool { return h.devices != nil && h.routes != nil }

// tableOf returns the routing table of a VRF, or of the VRF that a device is in, or else the main table.
func (h *hostView) tableOf(index int) state.Table {
	d := h.devices[index]
	for _, table := range []state.Table{d.VRFTable, h.devices[d.Master].VRFTable} {
		if table != 0 {
			return table
		}
	}
	return unix.RT_TABLE_MAIN
}

func (h *hostView) deviceNamed(name state.Device) hostDevice {
	for _, d := range h.devices {
		if d.Name == name {
			return d
		}
	}
	return hostDevice{}
}

func parseHostDevice(data nlsock.Bytes) hostDevice {
	d := hostDevice{Device: nlsock.ParseDevice(data)}
	attrs := data.From(unix.SizeofIfInfomsg)
	isVLAN := attrs.Attr(unix.IFLA_LINKINFO).Attr(unix.IFLA_INFO_KIND).String() == "vlan"
	if isVLAN && attrs.Attr(unix.IFLA_LINK_NETNSID) == nil {
		d.parent = int(attrs.Attr(unix.IFLA_LINK).Uint32())
	}
	return d
}

func listHostDevices() (map[int]hostDevice, error) {
	devices := map[int]hostDevice{}
	err := nlsock.EachLink(func(data nlsock.Bytes) { devices[nlsock.Ifindex(data)] = parseHostDevice(data) })
	return devices, err
}

// isStaticRoute reports whether a route belongs in staticRoutes. Those of IPv6 that every tap brings do not.
func isStaticRoute(r nlsock.Route, vrfTables map[state.Table]bool) bool {
	inTable := r.Table == unix.RT_TABLE_MAIN || r.Table == unix.RT_TABLE_LOCAL || vrfTables[r.Table]
	ofEveryLink := isLinkLocal6(r.To.Addr()) || r.To.Addr().IsMulticast()
	return inTable && !ofEveryLink && !r.Selective && r.Protocol != state.LearnedProtocol
}

func isLinkLocal6(addr netip.Addr) bool {
	return addr.Is6() && !addr.Is4In6() && addr.IsLinkLocalUnicast()
}

func newStaticRoutes() *staticRoutes {
	return &staticRoutes{to: map[destination][]nlsock.Route{}, local: map[netip.Prefix]uint8{}, devices: map[int]bool{}}
}

func (o *staticRoutes) add(r nlsock.Route) {
	for _, hop := range r.Hops {
		o.devices[hop.Device] = true
	}
	switch r.Type {
	case unix.RTN_LOCAL, unix.RTN_ANYCAST, unix.RTN_BROADCAST:
		// A local default route serves a transparent proxy, and names no address.
		if r.To.Bits() > 0 {
			o.local[r.To] = r.Type
		}
	default:
		key := destination{table: r.Table, prefix: r.To}
		o.to[key] = append(o.to[key], r)
	}
}

// lacksAddressOf reports whether the host has lost an address since an earlier reading, which may be nil.
func (o *staticRoutes) lacksAddressOf(earlier *staticRoutes) bool {
	if earlier == nil {
		return false
	}
	for prefix, kind := range earlier.local {
		if o.local[prefix] != kind {
			return true
		}
	}
	return false
}

// hostFollower keeps the speaker's hostView up to date. Its methods take the speaker's lock themselves.
//
// The event of a device is applied at once, so that a lost carrier does not wait for a dump. The routes are
// dumped again, because the kernel sends no event for the IPv4 routes that go with a device or an address.
type hostFollower struct {
	speaker     *Embedded
	routesStale task.Signal
	// vrfTables has the table of each VRF. The speaker's lock guards it.
	vrfTables map[state.Table]bool
}

// hostRetryDelay is the time after which a failed dump is tried again.
const hostRetryDelay = 100 * time.Millisecond

// followHost keeps s.view up to date until stop is called.
func (s *Embedded) followHost() (stop func()) {
	f := &hostFollower{speaker: s, routesStale: task.NewSignal()}
	return task.Start(f.followEvents, f.followRoutes)
}

func (f *hostFollower) followEvents(ctx context.Context) {
	listen := func() (nlsock.Source, error) { return nlsock.Listen(nlsock.Links | nlsock.Routes | nlsock.Nexthops) }
	nlsock.Follow(ctx, listen, func() { f.readDevices(ctx) }, f.noteEvent)
}

func (f *hostFollower) readDevices(ctx context.Context) {
	devices, ok := untilRead(ctx, f.speaker, "the devices", listHostDevices)
	if !ok {
		return
	}
	s := f.speaker
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view.devices = devices
	f.vrfTables = map[state.Table]bool{}
	for d := range maps.Values(devices) {
		f.vrfTables[d.VRFTable] = true
	}
	f.routesStale.Send()
	s.hostChanged()
}

func (f *hostFollower) noteEvent(event nlsock.Message) {
	switch event.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		// The ports of a Linux bridge have further events in that family, which do not concern the device.
		if event.Data.Uint8At(0) == unix.AF_UNSPEC {
			f.noteDevice(parseHostDevice(event.Data), event.Type == unix.RTM_DELLINK)
		}
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		r, ok := nlsock.ParseRoute(event.Data)
		if ok && r.Protocol != state.LearnedProtocol && isStaticRoute(r, f.currentVRFTables()) {
			f.routesStale.Send()
		}
	case unix.RTM_NEWNEXTHOP, unix.RTM_DELNEXTHOP:
		f.routesStale.Send()
	}
}

func (f *hostFollower) noteDevice(d hostDevice, deleted bool) {
	s := f.speaker
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view.devices == nil || !deleted && s.view.devices[d.Index] == d {
		return
	}
	if deleted {
		delete(s.view.devices, d.Index)
	} else {
		s.view.devices[d.Index] = d
	}

	hasRoutes := s.view.routes == nil || s.view.routes.devices[d.Index]
	if d.VRFTable != 0 || hasRoutes && (deleted || d.Flags&unix.IFF_UP == 0) {
		f.routesStale.Send()
	}
	if !f.vrfTables[d.VRFTable] {
		f.vrfTables = maps.Clone(f.vrfTables) // A dump may be reading the old map.
		f.vrfTables[d.VRFTable] = true
	}
	s.hostChanged()
}

func (f *hostFollower) currentVRFTables() map[state.Table]bool {
	f.speaker.mu.Lock()
	defer f.speaker.mu.Unlock()
	return f.vrfTables
}

// followRoutes dumps the routes whenever they are stale. It then rests for as long as that took.
func (f *hostFollower) followRoutes(ctx context.Context) {
	s := f.speaker
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.routesStale:
		}
		started := time.Now()
		routes, ok := untilRead(ctx, s, "the routes", f.listRoutes)
		if !ok {
			return
		}
		s.mu.Lock()
		s.lostAddress = s.lostAddress || routes.lacksAddressOf(s.view.routes)
		s.view.routes = routes
		s.mayRetryRefused = true
		s.hostChanged()
		s.mu.Unlock()
		task.Sleep(ctx, time.Since(started))
	}
}

func (f *hostFollower) listRoutes() (*staticRoutes, error) {
	vrfTables := f.currentVRFTables()
	var list []nlsock.Route
	err := nlsock.EachUnlearnedRoute(nlsock.AllTables, func(r nlsock.Route) {
		if isStaticRoute(r, vrfTables) {
			list = append(list, r)
		}
	})
	if err != nil {
		return nil, err
	}
	err = nlsock.ResolveHops(list)
	routes := newStaticRoutes()
	for _, r := range list {
		routes.add(r)
	}
	return routes, err
}

// untilRead repeats a dump until it succeeds, or until ctx ends. It logs the first failure.
func untilRead[T any](ctx context.Context, s *Embedded, what string, list func() (T, error)) (result T, ok bool) {
	for attempt := 0; ; attempt++ {
		result, err := nlsock.Consistent(what, list)
		if err == nil {
			return result, true
		}
		if attempt == 0 {
			s.log.Warn("cannot judge the next hops of learned routes", "error", err)
		}
		if !task.Sleep(ctx, hostRetryDelay) {
			return result, false
		}
	}
}

// isConnected reports whether a route leads to a network on a link.
func isConnected(r nlsock.Route) bool {
	return r.Type == unix.RTN_UNICAST && len(r.Hops) > 0 && !slices.ContainsFunc(r.Hops, nlsock.Hop.HasGateway)
}
