package prereq

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

const (
	// settleTime lets a burst of changes end before the kernel is read, such as the replacement of a route.
	settleTime = 100 * time.Millisecond
	// After a reading, the watcher rests restFactor times as long as that took, up to maxRest.
	restFactor = 20
	maxRest    = 2 * time.Second
	// lullTime is the pause that ends a burst of learned routes. An import of a large table causes one reading.
	lullTime = 250 * time.Millisecond
)

const watchedTopics = nlsock.Links | nlsock.Addresses | nlsock.Routes | nlsock.Nexthops | nlsock.Rules | nlsock.Netconf

// pathWatcher reads the path again after each event of the kernel that could change the findings. So it does
// nothing on an idle node, nor when a VM's tap or one of a fabric's many routes comes or goes.
type pathWatcher struct {
	stale task.Signal
	// filter is nil while every event counts: during a reading, and while something is wrong.
	filter atomic.Pointer[eventFilter]
	// lull sends stale after a burst of learned routes. It belongs to the goroutine that takes the events.
	lull *time.Timer
}

// run passes the findings to publish after each reading, until ctx ends.
func (w *pathWatcher) run(ctx context.Context, current func() Path, publish func([]state.Finding)) {
	listen := func() (nlsock.Source, error) { return nlsock.Listen(watchedTopics) }
	w.lull = time.AfterFunc(lullTime, w.stale.Send)
	w.lull.Stop()
	defer w.lull.Stop()
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() { nlsock.Follow(ctx, listen, w.stale.Send, w.noteEvent) })

	var rest time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.stale:
		}
		task.Sleep(ctx, rest)
		path := current()
		if path.Unknown {
			continue
		}

		started := time.Now()
		publish(w.read(path))
		rest = min(max(settleTime, restFactor*time.Since(started)), maxRest)
	}
}

func (w *pathWatcher) read(path Path) []state.Finding {
	w.filter.Store(nil)
	h, err := readPath(path)
	if err != nil {
		w.stale.Send()
		return []state.Finding{unreadablePath(err)}
	}
	findings := h.findings()
	if !slices.ContainsFunc(findings, isFailure) {
		w.filter.Store(newEventFilter(h))
	}
	return findings
}

func (w *pathWatcher) noteEvent(event nlsock.Message) {
	filter := w.filter.Load()
	switch {
	case event.Type == nlsock.ManyLearnedRoutes, filter == nil && event.IsOwn() && !isDefaultRoute(event):
		w.lull.Reset(lullTime)
	case filter == nil || filter.matters(event):
		w.stale.Send()
	}
}

func isDefaultRoute(event nlsock.Message) bool {
	return event.Data.Uint8At(nlsock.RtmDstLen) == 0
}

// eventFilter knows what the findings on a working path rest on.
type eventFilter struct {
	// devices holds the uplinks and the other devices of the path by ifindex, and names holds those that are
	// known by name, and may not exist yet.
	devices map[int]bool
	names   map[state.Device]bool
	// routes holds the destination of one route through each uplink, for each family.
	routes map[netip.Prefix]bool
	peers  []netip.Addr
}

func newEventFilter(h *hostPath) *eventFilter {
	f := &eventFilter{
		devices: map[int]bool{nlsock.AllDevices: true},
		names:   map[state.Device]bool{},
		routes:  map[netip.Prefix]bool{},
		peers:   h.peerAddresses(),
	}
	names := slices.Concat(h.namedDevices(), h.Wired, h.TunnelBridges, h.Announced[state.IPv4], h.Announced[state.IPv6])
	for _, name := range names {
		f.names[name] = true
		f.devices[h.linksByName[name].Index] = true
	}
	for _, uplink := range h.uplinks {
		f.devices[uplink.Index] = true
		for _, family := range families {
			f.routes[h.routes.exits[exit{family, uplink.Index}]] = true
		}
	}
	return f
}

func (f *eventFilter) matters(event nlsock.Message) bool {
	switch event.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		return f.devices[nlsock.Ifindex(event.Data)] || f.names[host.ParseLink(event.Data).Name]
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		return f.devices[nlsock.Ifindex(event.Data)] || containsAny(nlsock.ParseAddress(event.Data), f.peers)
	case unix.RTM_NEWNETCONF:
		return f.devices[nlsock.ParseNetconf(event.Data).Ifindex]
	case unix.RTM_NEWRULE, unix.RTM_DELRULE:
		r := parseRule(event.Data)
		return r.priority != state.RulePriority || r.action != unix.FR_ACT_TO_TBL
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		r, ok := nlsock.ParseRoute(event.Data)
		return ok && f.routeMatters(r)
	case unix.RTM_DELNEXTHOP:
		return true // The kernel removes the IPv4 routes of a nexthop object without an event.
	}
	return false
}

func (f *eventFilter) routeMatters(r nlsock.Route) bool {
	viaNewDevice := func(hop nlsock.Hop) bool { return !f.devices[hop.Device] }
	revealsUplink := r.Table == unix.RT_TABLE_MAIN && isLearned(r) && slices.ContainsFunc(r.Hops, viaNewDevice)
	return revealsUplink || f.routes[r.To] || containsAny(r.To, f.peers)
}
