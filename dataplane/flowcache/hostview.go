package flowcache

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/firewall"
	"ovn-bgp-agent/dataplane/flowcache/conntrack"
	"ovn-bgp-agent/dataplane/nlsock"
)

// This file keeps the guard's view of the host. An event marks a part of it as stale, and only that part is
// read again.

// part is a set of parts of a hostView.
type part uint16

const (
	partLinks part = 1 << iota
	partCarriers
	// partUses is the use of each device, and partVerdicts is only what the guard concludes from the view.
	partUses
	partVerdicts
	// partPrograms is the tcx and XDP programs of all devices.
	partPrograms
	partFirewall
	partIPVS
	partConntrack
	partIPsec
	partAddresses

	allParts = partAddresses<<1 - 1
)

// recheckInterval is the least time between two readings of what can wait, because a stale answer only leaves
// flows uncached.
const recheckInterval = time.Second

// device is a device that has a use.
type device struct {
	use use
	// skippedTC and skippedTCX name what cached packets would skip on the device, or are empty.
	skippedTC, skippedTCX string
	// tcKnown and programsKnown are cleared when those must be read again.
	tcKnown, programsKnown bool
	// attachment is nil until the programs are to be attached to the device.
	attachment *attachment
}

// hostView is what the guard knows of the host.
type hostView struct {
	want  *Want
	stale part

	// links has all of the host's devices by ifindex, and devices has those with a use.
	links   map[int]link
	devices map[int]*device
	// datapath is the ifindex of the datapath's device, or zero.
	datapath int
	// carriers are the devices that lead to the tunnels' peers.
	carriers []int

	inspector firewall.CacheInspector
	firewall  firewall.Obstacles
	// liberalConntrack is set if conntrack does not check the windows of TCP.
	liberalConntrack bool
	hasIPVS          bool
	ipsec            []host.Policy
	// addresses has the host's own addresses, sorted, but only while there are IPsec policies.
	addresses []netip.Addr

	// routesChanged is set if the carriers may have changed.
	routesChanged bool
	// awaitsRemoval is set while there is an obstacle that can go without any sign, such as a tcx program.
	awaitsRemoval bool
	nextRecheck   time.Time
}

func newHostView() *hostView {
	return &hostView{stale: allParts, devices: map[int]*device{}}
}

func (h *hostView) isStale() bool { return h.stale != 0 }

func (h *hostView) isUplink(ifindex int) bool {
	d := h.devices[ifindex]
	return d != nil && d.use == useUplink
}

func (h *hostView) follow(want *Want) {
	if want != h.want {
		h.want = want
		h.stale |= partCarriers | partUses | partFirewall
	}
}

func (h *hostView) forgetAll() {
	h.stale = allParts
	h.forgetAllTC()
	h.forgetNftables()
}

func (h *hostView) forgetNftables() {
	h.stale |= partFirewall
	h.inspector.ForgetNftables()
}

func (h *hostView) forgetAllTC() {
	h.stale |= partVerdicts
	for _, d := range h.devices {
		d.tcKnown = false
	}
}

// noteSilentChange marks all that can change without an event.
func (h *hostView) noteSilentChange() {
	h.stale |= partPrograms | partFirewall | partIPVS | partConntrack
}

// expire marks what has waited for its next reading.
func (h *hostView) expire(now time.Time) {
	if now.Before(h.nextRecheck) || !h.routesChanged && !h.awaitsRemoval {
		return
	}
	h.nextRecheck = now.Add(recheckInterval)
	if h.routesChanged && len(h.want.TunnelPeers) > 0 {
		h.stale |= partCarriers
	}
	h.routesChanged = false

	if !h.awaitsRemoval {
		return
	}
	h.stale |= partIPVS
	for ifindex, d := range h.devices {
		if d.skippedTCX != "" || h.links[ifindex].xdp {
			d.programsKnown = false
		}
	}
}

// drain takes in the queued events about the host, and reports whether there were any.
func (h *hostView) drain(e *events) (anyEvent bool, err error) {
	take := func(socket *nlsock.Socket, each func(nlsock.Message), lost func()) {
		noteEvent := func(event nlsock.Message) {
			anyEvent = true
			each(event)
		}
		noteLoss := func() {
			anyEvent = true
			lost()
		}
		err = errors.Join(err, drain(socket, noteEvent, noteLoss))
	}
	noteRouting := func() { h.routesChanged = true }
	noteIPsec := func() { h.stale |= partIPsec }

	take(e.routing, func(nlsock.Message) { noteRouting() }, noteRouting)
	take(e.ipsec, func(nlsock.Message) { noteIPsec() }, noteIPsec)
	take(e.devices, h.noteDeviceEvent, h.forgetAll)
	take(e.nftables, func(nlsock.Message) { h.forgetNftables() }, h.forgetNftables)
	return anyEvent, err
}

func (h *hostView) noteDeviceEvent(event nlsock.Message) {
	ifindex := nlsock.Ifindex(event.Data)
	switch event.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		h.noteLinkEvent(event)
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		if len(h.ipsec) > 0 && h.links[ifindex].master == 0 {
			h.stale |= partAddresses
		}
	case unix.RTM_NEWACTION, unix.RTM_DELACTION:
		// An action counts only through the filter that uses it.
	default:
		if uint32(ifindex) == sharedBlock {
			h.forgetAllTC()
		} else if d := h.devices[ifindex]; d != nil {
			d.tcKnown = false
			h.stale |= partVerdicts
		}
	}
}

func (h *hostView) noteLinkEvent(event nlsock.Message) {
	// A link that goes down takes its IPv4 routes with it, and they send no events.
	h.routesChanged = true
	isAboutBridgePort := event.Data.Uint8At(0) == unix.AF_BRIDGE
	if isAboutBridgePort || h.stale&partLinks != 0 {
		return
	}

	ifindex := nlsock.Ifindex(event.Data)
	h.stale |= partUses
	if event.Type == unix.RTM_DELLINK {
		delete(h.links, ifindex)
		delete(h.devices, ifindex)
		return
	}
	now := parseLink(event.Data)
	if before, known := h.links[ifindex]; known && before.name != now.name {
		h.stale |= partFirewall // Its obstacles go by the names of devices.
	}
	h.links[ifindex] = now
	if d := h.devices[ifindex]; d != nil {
		d.tcKnown = false // A device gets its default qdisc when it comes up, without another event.
	}
}

// refresh reads the stale parts. After an error, those that it has not read are still stale.
func (h *hostView) refresh() error {
	steps := []struct {
		parts part
		what  string
		read  func() error
	}{
		{partLinks, "the devices", h.readLinks},
		{partCarriers, "the routes of the tunnels", h.readCarriers},
		{partUses, "the devices", h.assignUses},
		{partFirewall, "the firewall", h.readFirewall},
		{partIPVS, "the services of IPVS", h.readIPVS},
		{partConntrack, "the host's sysctls", h.readConntrack},
		{partIPsec, "the IPsec policies", h.readIPsec},
		{partAddresses, "the host's addresses", h.readAddresses},
		{allParts, "the filters and programs of the devices", h.readHooks},
	}
	for _, step := range steps {
		if h.stale&step.parts == 0 {
			continue
		}
		h.stale |= partVerdicts
		if err := step.read(); err != nil {
			return fmt.Errorf("read %s: %w", step.what, err)
		}
		h.stale &^= step.parts
	}
	return nil
}

func (h *hostView) readLinks() error {
	h.links = map[int]link{}
	h.stale |= partUses
	return nlsock.EachLink(func(data nlsock.Bytes) { h.links[nlsock.Ifindex(data)] = parseLink(data) })
}

func (h *hostView) readCarriers() error {
	carriers := findCarriers(h.want)
	if !slices.Equal(carriers, h.carriers) {
		h.carriers = carriers
		h.stale |= partUses
	}
	return nil
}

// assignUses keeps what is known of a device whose use stays the same.
func (h *hostView) assignUses() error {
	h.datapath = 0
	for ifindex, l := range h.links {
		if l.name == datapathDevice {
			h.datapath = ifindex
		}
	}

	uses := findUses(h.links, h.want, h.datapath, h.carriers)
	for ifindex, d := range h.devices {
		if uses[ifindex] != d.use {
			delete(h.devices, ifindex)
		}
	}
	for ifindex, u := range uses {
		if h.devices[ifindex] == nil {
			h.devices[ifindex] = &device{use: u}
		}
	}
	return nil
}

func (h *hostView) readFirewall() (err error) {
	h.firewall, err = h.inspector.Obstacles()
	if err == nil || errors.Is(err, nlsock.ErrInterrupted) || !h.want.SkipsFirewall {
		return err
	}
	// Some firewalls can be read only by root, and skipping them is the remedy for that. That does not cover tunnels.
	unread := fmt.Sprintf("a firewall that cannot be read (%v)", err)
	h.firewall = firewall.Obstacles{Forward: unread, TunnelIn: unread, TunnelOut: unread, ReadsState: true}
	return nil
}

func (h *hostView) readIPVS() (err error) {
	h.hasIPVS, err = hasIPVSService()
	return err
}

func (h *hostView) readConntrack() (err error) {
	h.liberalConntrack, err = conntrack.IsLiberal()
	return err
}

func (h *hostView) readIPsec() (err error) {
	h.stale |= partAddresses
	h.ipsec, err = host.AllPolicies()
	return err
}

// readAddresses leaves out the addresses in VRFs, such as those that are there only to be announced.
func (h *hostView) readAddresses() error {
	h.addresses = nil
	if len(h.ipsec) == 0 {
		return nil
	}
	request := make([]byte, unix.SizeofIfAddrmsg)
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETADDR, request, func(data nlsock.Bytes) {
		if h.links[nlsock.Ifindex(data)].master == 0 {
			h.addresses = append(h.addresses, nlsock.ParseAddress(data).Addr())
		}
	})
	slices.SortFunc(h.addresses, netip.Addr.Compare)
	return err
}

// readHooks reads the filters, qdiscs and programs of the devices on which they may have changed.
func (h *hostView) readHooks() error {
	qdiscs := sync.OnceValues(listQdiscs)
	h.awaitsRemoval = h.hasIPVS
	for ifindex, d := range h.devices {
		if !d.tcKnown {
			if err := d.readTC(ifindex, qdiscs); err != nil {
				return err
			}
		}
		if !d.programsKnown || h.stale&partPrograms != 0 {
			if err := h.readPrograms(ifindex, d); err != nil {
				return err
			}
		}
		hasXDP := d.use.skipsEgress() && h.links[ifindex].xdp
		h.awaitsRemoval = h.awaitsRemoval || d.skippedTCX != "" || hasXDP
	}
	return nil
}

func (d *device) readTC(ifindex int, listQdiscs func() (map[int][]qdisc, error)) (err error) {
	var qdiscs map[int][]qdisc
	if d.use.skipsEgress() {
		qdiscs, err = listQdiscs()
	}
	if err == nil {
		d.skippedTC, err = findSkippedTC(ifindex, d.use, qdiscs[ifindex])
	}
	d.tcKnown = err == nil
	return err
}

func (h *hostView) readPrograms(ifindex int, d *device) (err error) {
	d.skippedTCX = ""
	if d.use.skipsEgress() {
		// An XDP program that is attached by a BPF link causes no event.
		err = nlsock.GetLink(ifindex, func(data nlsock.Bytes) {
			l := h.links[ifindex]
			l.xdp = parseLink(data).xdp
			h.links[ifindex] = l
		})
		if err == nil {
			d.skippedTCX, err = findSkippedTCX(ifindex, d.use)
		}
	}
	if errors.Is(err, unix.ENODEV) {
		err = nil // The device's event is on its way.
	}
	if d.skippedTCX == "" && d.use.isEnd() && d.attachment.skipsOtherProgram() {
		d.skippedTCX = "another tcx program"
	}
	d.programsKnown = err == nil
	return err
}
