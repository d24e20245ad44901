package speaker

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file tells the speaker when the kernel may have a new answer to one of its questions.

// hostWatcher follows the devices that the speaker has looked up, and the routes to the addresses that
// it has named. Any other event, such as that of a VM's tap, costs a few map look-ups.
//
// Something is watched from before it is read, so no change can slip in between. It is forgotten once a
// whole round of locatePeers has not asked about it. The zero value is ready for use. The watcher has a
// lock of its own, so that events never wait for the speaker.
type hostWatcher struct {
	mu sync.Mutex
	// asked is what has been asked about since the last round began. earlier is what had been asked about
	// before that, and is empty between two rounds.
	asked, earlier interests
	// changed is set by an event that matters, until the next round begins.
	changed bool
	// failed has the watched devices that have stopped working since the last round began, by index. They
	// may work again by now.
	failed map[int]bool
}

// interests is a set of things to watch.
type interests struct {
	indexes map[int]bool
	names   map[state.Device]bool
	// addresses is sorted.
	addresses []netip.Addr
}

// run follows the kernel's events until ctx ends. It calls wake when it has set changed.
func (w *hostWatcher) run(ctx context.Context, wake func()) {
	listen := func() (nlsock.Source, error) {
		return nlsock.Listen(nlsock.Links | nlsock.Addresses | nlsock.Routes | nlsock.Rules)
	}
	markChanged := func() {
		w.mu.Lock()
		w.changed = true
		w.mu.Unlock()
		wake()
	}
	nlsock.Follow(ctx, listen, markChanged, func(event nlsock.Message) {
		if w.note(event) {
			markChanged()
		}
	})
}

// note reports whether an event matters, and records the failure of a watched device.
func (w *hostWatcher) note(event nlsock.Message) (matters bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.asked.include(event) && !w.earlier.include(event) {
		return false
	}
	if event.Type != unix.RTM_NEWLINK && event.Type != unix.RTM_DELLINK {
		return true
	}
	// The kernel sets a device down, with an event of its own, before it deletes it or gives it to a VRF.
	d := nlsock.ParseDevice(event.Data)
	if d.Check() != nil {
		setEntry(&w.failed, d.Index, true)
	}
	return true
}

// include reports whether an event is about something in the set.
func (in *interests) include(event nlsock.Message) bool {
	data := event.Data
	switch event.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		hasName := func(name state.Device) bool { return in.names[name] }
		return in.indexes[nlsock.Ifindex(data)] || nlsock.IsNamed(data, hasName)
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		return in.indexes[nlsock.Ifindex(data)]
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE, unix.RTM_NEWRULE, unix.RTM_DELRULE:
		isRule := event.Type == unix.RTM_NEWRULE || event.Type == unix.RTM_DELRULE
		if isRule && data.Uint32At(nlsock.RtmFlags)&unix.FIB_RULE_INVERT != 0 {
			return len(in.addresses) > 0 // The rule covers what its destination does not.
		}
		// A rule has its destination in the same places as a route.
		destination := data.From(unix.SizeofRtMsg).Attr(unix.RTA_DST)
		prefix := nlsock.ParsePrefix(data.Uint8At(nlsock.RtmFamily), destination, data.Uint8At(nlsock.RtmDstLen))
		i, _ := slices.BinarySearchFunc(in.addresses, prefix.Addr(), netip.Addr.Compare)
		return i < len(in.addresses) && prefix.Contains(in.addresses[i])
	}
	return false
}

// hasChanged reports whether a watched thing may have changed since the last round began.
func (w *hostWatcher) hasChanged() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed
}

// beginRound returns the devices that have stopped working since the last round began, if only for a moment.
func (w *hostWatcher) beginRound() (failed map[int]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	failed = w.failed
	w.failed = nil
	w.changed = false
	w.earlier = w.asked
	w.asked = interests{}
	return failed
}

// endRound stops watching what has not been asked about in this round.
func (w *hostWatcher) endRound() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.earlier = interests{}
}

// watchAddress watches the routes and rules that cover an address, in any table. Call it before the
// route is looked up.
func (w *hostWatcher) watchAddress(addr netip.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i, found := slices.BinarySearchFunc(w.asked.addresses, addr, netip.Addr.Compare)
	if !found {
		w.asked.addresses = slices.Insert(w.asked.addresses, i, addr)
	}
}

// deviceByIndex reads a device, and watches it and its addresses.
func (w *hostWatcher) deviceByIndex(index int) (nlsock.Device, error) {
	w.mu.Lock()
	setEntry(&w.asked.indexes, index, true)
	w.mu.Unlock()
	return nlsock.DeviceByIndex(index)
}

// deviceByName reads a device, and watches it and its addresses. It also watches for any other device
// that takes the name.
func (w *hostWatcher) deviceByName(name state.Device) (nlsock.Device, error) {
	w.mu.Lock()
	setEntry(&w.asked.names, name, true)
	w.mu.Unlock()

	d, err := nlsock.DeviceByName(name)
	if err != nil {
		return d, err
	}
	w.mu.Lock()
	setEntry(&w.asked.indexes, d.Index, true)
	w.mu.Unlock()
	return d, nil
}
