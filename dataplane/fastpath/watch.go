package fastpath

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/firewall"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/pkg/task"
)

// This file subscribes to the kernel's events for the guard (guard.go). An event marks a part of the
// snapshot as stale, which means that the guard must read that part from the host again.

// watcher holds the guard's subscriptions to the kernel's events, with a goroutine for each.
type watcher struct {
	sources []nlsock.Source
	readers sync.WaitGroup
	// failed receives the error that ended a reader.
	failed chan error
}

// subscription describes one stream of events.
type subscription struct {
	open func() (nlsock.Source, error)
	// covers holds the parts that are stale when events have been lost.
	covers part
	// note returns the parts that an event makes stale. It is called with the FastPath locked.
	note func(nlsock.Message) part
}

func (f *FastPath) subscriptions() []subscription {
	all := []subscription{
		{open: listenToRouting, covers: allParts, note: f.noteRoutingEvent},
		{open: subscribeToIPsec, covers: partIPsec, note: noteIPsecEvent},
	}
	if !f.opts.BypassFirewall {
		all = append(all, subscription{open: subscribeToNftables, covers: partNftables, note: noteNftablesEvent})
	}
	return all
}

func listenToRouting() (nlsock.Source, error) {
	return nlsock.Listen(nlsock.Links | nlsock.TrafficControl | nlsock.Nexthops |
		nlsock.Rules | nlsock.Routes | nlsock.Netconf)
}

func subscribeToIPsec() (nlsock.Source, error) {
	return nlsock.Subscribe(unix.NETLINK_XFRM, host.PolicyGroups...)
}

func subscribeToNftables() (nlsock.Source, error) {
	return nlsock.Subscribe(unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES)
}

func noteIPsecEvent(nlsock.Message) part { return partIPsec }

func noteNftablesEvent(event nlsock.Message) part {
	if firewall.Matters(event) {
		return partNftables
	}
	return noParts
}

// watch opens every subscription. From then on, work is sent whenever a part becomes stale.
func (f *FastPath) watch(work task.Signal) (*watcher, error) {
	subscriptions := f.subscriptions()
	w := &watcher{failed: make(chan error, len(subscriptions))}
	for _, sub := range subscriptions {
		source, err := sub.open()
		if errors.Is(err, unix.EPROTONOSUPPORT) {
			continue // The kernel has no IPsec, or no nftables.
		}
		if err != nil {
			w.stop()
			return nil, err
		}
		w.sources = append(w.sources, source)
		w.readers.Go(func() { w.failed <- f.readEvents(source, sub, work) })
	}
	return w, nil
}

func (w *watcher) stop() {
	for _, source := range w.sources {
		source.Close()
	}
	w.readers.Wait()
}

// readEvents marks parts as stale until the source is closed or fails.
func (f *FastPath) readEvents(source nlsock.Source, sub subscription, work task.Signal) error {
	lost := func() {
		f.guarding.Lock()
		defer f.guarding.Unlock()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.markStale(sub.covers, work)
	}
	each := func(event nlsock.Message) {
		f.guarding.Lock()
		defer f.guarding.Unlock()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.markStale(sub.note(event), work)
	}
	return source.Forward(lost, each)
}

// markStale wakes the guard only for a part that was not stale yet.
func (f *FastPath) markStale(parts part, work task.Signal) {
	if parts&^f.stale != 0 {
		f.stale |= parts
		work.Send()
	}
}
