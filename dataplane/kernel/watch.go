package kernel

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// pollInterval is the time between two checks of the proxy entries and of rt_tables,
// for which the kernel sends no events.
const pollInterval = 500 * time.Millisecond

const watchedTopics = nlsock.Links | nlsock.Addresses | nlsock.Routes |
	nlsock.Rules | nlsock.Neighbours | nlsock.Netconf

// Watch calls drifted whenever the kernel may differ from the snapshot, until ctx ends.
// The events that the agent's own writes cause agree with the snapshot, and so are ignored.
func (k *Kernel) Watch(ctx context.Context, drifted func()) {
	w := watcher{Kernel: k, drifted: drifted}
	listen := func() (nlsock.Source, error) { return nlsock.Listen(watchedTopics) }

	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() { nlsock.Follow(ctx, listen, w.noteMissedEvents, w.noteEvent) })
	listening.Go(func() { w.renewSurveys(ctx) })

	poll := time.Tick(pollInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-poll:
			w.check(w.proxiesDiffer)
			w.check(w.tableNamesDiffer)
		}
	}
}

// watcher compares the kernel's events with the snapshot. It never changes the snapshot,
// but only marks it as stale.
type watcher struct {
	*Kernel
	drifted func()
}

// check runs a comparison with the snapshot locked, and reports drift if it finds a difference.
func (w watcher) check(differs func() bool) {
	w.mu.Lock()
	drift := differs()
	w.stale = w.stale || drift
	w.mu.Unlock()
	if drift {
		w.drifted()
	}
}

func (w watcher) noteMissedEvents() {
	w.Forget()
	w.drifted()
}

// noteEvent decodes an event before it takes the lock, for which a pass may be waiting.
// It skips an event that cannot be decoded.
func (w watcher) noteEvent(event nlsock.Message) {
	switch event.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		device, err := netlink.LinkDeserialize(&unix.NlMsghdr{Type: event.Type}, event.Data)
		if err == nil {
			w.check(func() bool { return w.linkDiffers(event, device) })
		}
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		w.check(func() bool { return w.addressDiffers(event) })
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		r, ok := nlsock.ParseRoute(event.Data)
		if ok {
			w.check(func() bool { return w.routeDiffers(r, event.Type == unix.RTM_DELROUTE) })
		}
	case nlsock.ManyLearnedRoutes:
		w.noteManyRoutes()
	case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH, unix.RTM_GETNEIGH:
		entry, err := netlink.NeighDeserialize(event.Data)
		if err == nil {
			w.check(func() bool { return w.neighbourDiffers(event, entry) })
		}
	case unix.RTM_NEWRULE, unix.RTM_DELRULE:
		w.check(func() bool { return w.ruleDiffers(event) })
	case unix.RTM_NEWNETCONF:
		w.check(func() bool { return w.forwardingChanged(event) || w.sysctlsDiffer() })
	}
}

func (w watcher) watchesIndex(index int) bool { return w.watchedDevices[w.have.names[index]] }

func (w watcher) linkDiffers(event nlsock.Message, device netlink.Link) bool {
	got := w.have.linkFrom(device)
	deleted := event.Type == unix.RTM_DELLINK
	// An event of the bridge family describes the device only as a port of a Linux bridge.
	aboutBridgePort := event.Data.Uint8At(0) == unix.AF_BRIDGE

	if got.index == loopbackIndex && hasDrainMark(device) != w.have.drained {
		return true
	}
	if !w.watchedDevices[got.Name] && !w.watchesIndex(got.index) {
		// Another's device matters only if it has addresses, and is renamed or enters or leaves a VRF.
		// Addresses are the host's own only outside a VRF, and the speaker chooses them by their device's name.
		name := w.have.names[got.index]
		hasAddresses := len(w.have.firstAddresses[name]) > 0
		moved := got.Name != name || got.Master != w.have.links[name].Master
		return !aboutBridgePort && hasAddresses && moved
	}
	if aboutBridgePort {
		return w.have.suppressing[got.Name] && (deleted || !isSuppressing(device))
	}
	known := w.have.links[got.Name]
	got.noIPv6 = known.noIPv6 // This comes from a sysctl, and not from the event.
	return deleted || got != known
}

func (w watcher) addressDiffers(event nlsock.Message) bool {
	added := event.Type == unix.RTM_NEWADDR
	index := nlsock.Ifindex(event.Data)
	address, inSnapshot := w.have.addressFrom(index, nlsock.ParseAddress(event.Data))
	if inSnapshot {
		return w.have.addresses.has(address) != added
	}
	// A link-local address comes when IPv6 is enabled on the device, and goes
	// when it is disabled.
	hadIPv6 := !w.have.links[address.Device].noIPv6
	return w.watchesIndex(index) && added != hadIPv6
}

func (w watcher) routeDiffers(r nlsock.Route, deleted bool) bool {
	direct, isDirect := w.have.directRouteFrom(r)
	if isDirect {
		return w.have.directRoutes[direct] == deleted
	}
	if r.Table == unix.RT_TABLE_MAIN {
		return w.gatewaysDiffer(r, deleted)
	}

	if w.sharingDiffers(r, deleted) {
		return true
	}
	got, inSnapshot := w.have.routeFrom(r)
	if !inSnapshot || !w.watchedTables[got.Table] {
		return false
	}
	known, exists := w.have.routes.lookup(got.key())
	// FRR's routes come and go all the time, and matter only in the place of another route.
	if got.protocol == unix.RTPROT_BGP && (!exists || known.protocol == unix.RTPROT_BGP) {
		return false
	}
	if deleted {
		return exists
	}
	return known != got
}

// gatewaysDiffer reports whether a route of the main table brings a new gateway, or may
// have taken a known one away. It ignores the deletion of a route from BGP, unless that is
// a default route: such routes are many, and share a few gateways.
func (w watcher) gatewaysDiffer(r nlsock.Route, deleted bool) bool {
	fromBGP := r.Protocol == unix.RTPROT_BGP || r.Protocol == state.LearnedProtocol
	return slices.ContainsFunc(w.have.gatewaysOf(r), func(gateway state.Gateway) bool {
		known := w.have.gateways[gateway]
		if deleted {
			return known && (gateway.Default || !fromBGP)
		}
		return !known
	})
}

func (w watcher) neighbourDiffers(event nlsock.Message, entry *netlink.Neigh) bool {
	isIP := entry.Family == unix.AF_INET || entry.Family == unix.AF_INET6
	if !isIP || !w.watchesIndex(entry.LinkIndex) {
		return false
	}
	mac, wasPermanent := w.have.neighbours.lookup(w.have.neighbourKeyFrom(entry))
	isPermanent := event.Type == unix.RTM_NEWNEIGH && entry.State&netlink.NUD_PERMANENT != 0
	if isPermanent {
		return mac != macFrom(entry.HardwareAddr)
	}
	return wasPermanent
}

func (w watcher) ruleDiffers(event nlsock.Message) bool {
	family := event.Data.Uint8At(nlsock.RtmFamily)
	bits := event.Data.Uint8At(nlsock.RtmDstLen)
	attrs := event.Data.From(unix.SizeofRtMsg)
	rule := state.Rule{
		To:    nlsock.ParsePrefix(family, attrs.Attr(unix.FRA_DST), bits),
		Table: state.Table(attrs.Attr(unix.FRA_TABLE).Uint32()),
	}
	if bits > 0 {
		// The snapshot keeps a rule's host bits, as the kernel does.
		rule.To = netip.PrefixFrom(attrs.Attr(unix.FRA_DST).Addr(), int(bits))
	}
	isInverted := event.Data.Uint32At(nlsock.RtmFlags)&unix.FIB_RULE_INVERT != 0
	if isInverted {
		rule.To = state.FamilyOf(rule.To.Addr()).Default() // The rule may be for a whole bridge.
	}

	priority := attrs.Attr(unix.FRA_PRIORITY).Uint32()
	if priority != state.RulePriority || !w.watchedTables[rule.Table] {
		return false
	}
	if bits == 0 {
		return true // The agent writes no rule without a destination.
	}
	known := w.have.rules.get(rule) > 0
	added := event.Type == unix.RTM_NEWRULE
	return known != added
}

// forwardingChanged reports whether forwarding was switched on a watched device, or on all.
func (w watcher) forwardingChanged(event nlsock.Message) bool {
	netconf := nlsock.ParseNetconf(event.Data)
	concernsUs := netconf.Ifindex == nlsock.AllDevices || w.watchesIndex(netconf.Ifindex)
	return netconf.HasForwarding && concernsUs
}

// sysctlsDiffer reports whether a sysctl that was on has been turned off.
func (w watcher) sysctlsDiffer() bool {
	for sysctl := range w.have.sysctls {
		if !sysctlIsOn(sysctl) {
			return true
		}
	}
	return false
}

// proxiesDiffer makes no dump on a host that had no proxy entries to lose.
func (w watcher) proxiesDiffer() bool {
	if len(w.have.proxies) == 0 {
		return false
	}
	now, err := w.listProxies(w.have)
	return err == nil && !maps.Equal(now, w.have.proxies)
}

func (w watcher) tableNamesDiffer() bool {
	return !w.stale && !slices.Equal(w.files.read(), w.have.tables)
}
