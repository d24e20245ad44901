package fastpath

import (
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/firewall"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// watcher reads the kernel's events. They only mark parts as stale, except that
// the rules and routes of single addresses, and the routes of the fabric, which
// come by the thousand, are applied to the mirror one by one and so cause no dump.
type watcher struct {
	sockets []*nlsock.Socket
	readers sync.WaitGroup
	// failed receives the error that ended a reader.
	failed chan error
}

// eventLag is longer than an event waits in its socket.
const eventLag = time.Second

type eventSource struct {
	protocol int
	groups   []int
	covers   part
	note     func(nlsock.Message) part
}

func (f *FastPath) eventSources() []eventSource {
	sources := []eventSource{
		{unix.NETLINK_ROUTE, []int{
			unix.RTNLGRP_LINK, unix.RTNLGRP_TC, unix.RTNLGRP_NEXTHOP,
			unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_NETCONF,
			unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV6_NETCONF,
		}, allParts, f.noteRouting},
		{unix.NETLINK_XFRM, host.PolicyGroups, partIPsec, func(nlsock.Message) part { return partIPsec }},
	}
	if f.opts.BypassFirewall {
		return sources
	}
	return append(sources, eventSource{unix.NETLINK_NETFILTER, []int{unix.NFNLGRP_NFTABLES}, partNftables, func(m nlsock.Message) part {
		if firewall.Matters(m) {
			return partNftables
		}
		return 0
	}})
}

// watch subscribes to every source, and sends work when there is work.
func (f *FastPath) watch(work task.Signal) (*watcher, error) {
	sources := f.eventSources()
	w := &watcher{failed: make(chan error, len(sources))}
	for _, source := range sources {
		socket, err := nlsock.Subscribe(source.protocol, source.groups...)
		if errors.Is(err, unix.EPROTONOSUPPORT) {
			continue
		} else if err != nil {
			w.stop()
			return nil, err
		}
		w.sockets = append(w.sockets, socket)
		w.readers.Go(func() { w.failed <- f.follow(socket, source, work) })
	}
	return w, nil
}

func (w *watcher) stop() {
	for _, socket := range w.sockets {
		socket.Close()
	}
	w.readers.Wait()
}

func (f *FastPath) follow(socket *nlsock.Socket, source eventSource, work task.Signal) error {
	mark := func(stale func() part) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if fresh := stale() &^ f.stale; fresh != 0 {
			f.stale |= fresh
			work.Send()
		}
	}
	for {
		err := socket.Receive(func(m nlsock.Message) { mark(func() part { return source.note(m) }) })
		if errors.Is(err, unix.ENOBUFS) {
			// What is still queued is older than the gap, and must not be
			// applied on top of the dump that closes it.
			if err = socket.Discard(); err == nil {
				mark(func() part { return source.covers })
			}
		}
		if err != nil {
			return err
		}
	}
}

// noteRouting returns the parts that an rtnetlink event makes stale.
func (f *FastPath) noteRouting(m nlsock.Message) part {
	switch m.Type {
	case unix.RTM_NEWRULE, unix.RTM_DELRULE:
		return f.noteRule(m)
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		return f.noteRoute(m)
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		// A device that goes down takes its IPv4 routes along, with no event.
		if f.concerns(host.ParseLink(m.Data)) {
			return partLinks | partLocal | partMain | partTables
		}
	case unix.RTM_NEWNETCONF:
		const header, attrIfindex = 4, 1
		ifindex := int(int32(m.Data.From(header).Attr(attrIfindex).Uint32())) // Negative for "all".
		if _, ours := f.plan.devices[ifindex]; ours || ifindex < 0 {
			return partLinks | partSysctls
		}
	case unix.RTM_NEWNEXTHOP, unix.RTM_DELNEXTHOP:
		return partMain
	case unix.RTM_NEWTFILTER, unix.RTM_DELTFILTER, unix.RTM_NEWQDISC, unix.RTM_DELQDISC, unix.RTM_DELCHAIN:
		ifindex := int(m.Data.Uint32At(4))
		_, known := f.plan.devices[ifindex]
		if _, hooked := f.attached[ifindex]; known || hooked {
			return partFilters
		}
	}
	return 0
}

// concerns tells our devices from the many of VMs and containers. Any other
// that comes to matter does so through a route, which has its own event.
func (f *FastPath) concerns(link host.Link) bool {
	_, known := f.plan.devices[link.Index]
	_, hooked := f.attached[link.Index]
	_, onHooked := f.attached[link.Parent]
	return known || hooked || onHooked ||
		slices.ContainsFunc(f.plan.hooks, func(h hook) bool { return h.Device == link.Name })
}

func (f *FastPath) noteRule(m nlsock.Message) part {
	rule, ok := host.ParseRule(m.Data)
	if !ok {
		return 0
	}
	if !agentShaped(rule) || rule.SkipsDefault || !f.isBridgeTable(rule.Table) || f.mirror.rules == nil {
		return partRules
	}
	if m.Type == unix.RTM_NEWRULE {
		f.mirror.rules[rule] = struct{}{}
		return partPlanSoon
	}
	delete(f.mirror.rules, rule)
	// The kernel resumes a dump of rules by position and does not flag it, so a
	// deletion during one can hide another rule.
	if time.Since(f.mirror.rulesReadAt) < eventLag {
		return partRulesSoon | partPlanSoon
	}
	return partPlanSoon
}

func (f *FastPath) noteRoute(m nlsock.Message) part {
	route, ok := host.ParseRoute(m.Data)
	switch {
	case !ok, route.To.Addr().Is6() && neverForwarded(route.To):
		return 0
	case route.Table == unix.RT_TABLE_LOCAL:
		stale := partLocal
		if f.applyRoute(&f.mirror.local, route, m.Type) {
			stale = partPlan
		}
		if m.Type == unix.RTM_DELROUTE {
			stale |= partMain // Routes that used the address as their source have gone, silently.
		}
		return stale
	case route.Table == unix.RT_TABLE_MAIN:
		return f.noteMainRoute(route, m.Type)
	case !f.isBridgeTable(route.Table):
		return 0
	case !route.Plain || m.Flags&unix.NLM_F_REPLACE != 0 || f.mirror.tables == nil:
		return partTables
	case m.Type == unix.RTM_NEWROUTE:
		f.mirror.tables[newTableRoute(route)] = struct{}{}
	default:
		delete(f.mirror.tables, newTableRoute(route))
	}
	return partPlanSoon
}

func (f *FastPath) noteMainRoute(route host.Route, event uint16) part {
	// The links are read with the table, so another gateway's may not be known yet.
	offUplink := slices.ContainsFunc(route.Hops, func(h host.Hop) bool { return h.Gateway && !f.plan.devices[h.Device].Uplink })
	switch {
	case offUplink || !f.applyRoute(&f.mirror.main, route, event):
		return partMain
	case f.plan.holdsWithOrWithout(route, f.mirror.main):
		return 0
	}
	return partPlanSoon
}

// applyRoute takes the arrival or the end of the first route to a prefix. Only a
// dump shows where another one ranks, and for a burst a dump is cheaper.
func (f *FastPath) applyRoute(routes *[]host.Route, route host.Route, event uint16) bool {
	const burst = 64
	if f.applied++; route.Unresolved() || f.applied > burst {
		return false
	}
	switch at := slices.IndexFunc(*routes, func(r host.Route) bool { return r.To == route.To }); {
	case event == unix.RTM_NEWROUTE && at < 0:
		*routes = append(*routes, route)
	case event == unix.RTM_DELROUTE && at >= 0 && deepEqual((*routes)[at], route):
		*routes = slices.Delete(*routes, at, at+1)
	default:
		return false
	}
	return true
}

func (f *FastPath) isBridgeTable(table state.Table) bool {
	return slices.ContainsFunc(f.want.Bridges, func(b state.FastBridge) bool { return b.Table == table })
}
