package fabric

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

// An Event is something that happens to one uplink, or to its leaf.
type Event struct {
	*Kind
	Uplink int // 1 or 2.
}

func (e Event) String() string { return fmt.Sprintf("%s on uplink %d", e.Name, e.Uplink) }

// A Kind is a kind of event.
type Kind struct {
	Name string
	// repairs is set if the event ends a fault.
	repairs bool
	// startsProcess is set if the event takes effect only at the end of a slow command.
	startsProcess bool
	possible      func(*uplink) bool
	apply         func(*uplink)
}

// The events of a link.
var (
	CarrierLost = &Kind{
		Name:     "carrier lost",
		possible: func(u *uplink) bool { return !u.noCarrier && u.canChangeState() },
		apply:    func(u *uplink) { u.setCarrier(false) },
	}
	CarrierBack = &Kind{
		Name: "carrier back", repairs: true,
		possible: func(u *uplink) bool { return u.noCarrier },
		apply:    func(u *uplink) { u.setCarrier(true) },
	}
	SetDown = &Kind{
		Name:     "device set down",
		possible: func(u *uplink) bool { return !u.setDown && u.canChangeState() },
		apply:    func(u *uplink) { u.setDeviceUp(false) },
	}
	SetUp = &Kind{
		Name: "device set up", repairs: true,
		possible: func(u *uplink) bool { return u.setDown },
		apply:    func(u *uplink) { u.setDeviceUp(true) },
	}
	Deleted = &Kind{
		Name:     "device deleted",
		possible: func(u *uplink) bool { return !u.deleted },
		apply:    (*uplink).deleteDevice,
	}
	Created = &Kind{
		Name: "device created", repairs: true,
		possible: func(u *uplink) bool { return u.deleted },
		apply:    (*uplink).restoreDevice,
	}
	// Replaced is a new network card: the device is made anew at once, with another MAC.
	Replaced = &Kind{
		Name:     "device replaced",
		possible: func(u *uplink) bool { return !u.deleted },
		apply: func(u *uplink) {
			u.deleteDevice()
			u.site.shelf.setMAC(u.device(), u.site.newMAC())
			u.restoreDevice()
			u.nextMarker()
		},
	}
	Silenced = &Kind{
		Name: "link silent", startsProcess: true,
		possible: func(u *uplink) bool { return !u.silent },
		apply: func(u *uplink) {
			u.silent = true
			u.leaf.Run("nft", fmt.Sprintf(`table inet silence {
				chain in { type filter hook prerouting priority 0; iifname %[1]s drop; }
				chain out { type filter hook postrouting priority 0; oifname %[1]s drop; }
			}`, leafDevice))
		},
	}
	Heard = &Kind{
		Name: "silence over", repairs: true, startsProcess: true,
		possible: func(u *uplink) bool { return u.silent },
		apply: func(u *uplink) {
			u.silent = false
			u.leaf.Run("nft", "delete table inet silence")
		},
	}
)

// The events of addresses and MACs.
var (
	AddressesRemoved = &Kind{
		Name:     "addresses removed",
		possible: (*uplink).canChangeAddresses,
		apply: func(u *uplink) {
			u.addressesRemoved = true
			u.takenAway = u.sessionAddresses()
			u.site.node.removeAddresses(u.device(), u.takenAway...)
		},
	}
	AddressesBack = &Kind{
		Name: "addresses back", repairs: true,
		possible: func(u *uplink) bool { return u.addressesRemoved },
		apply: func(u *uplink) {
			u.addressesRemoved = false
			u.site.node.addAddresses(u.device(), u.takenAway...)
		},
	}
	AddressesChanged = &Kind{
		Name:     "addresses changed",
		possible: func(u *uplink) bool { return u.canChangeAddresses() && u.leafFollowsLinkLocal() },
		apply:    (*uplink).renumber,
	}
	SpareAddressesAdded = &Kind{
		Name:     "further addresses added",
		possible: func(u *uplink) bool { return u.wired() && !u.hasSpareAddresses },
		apply: func(u *uplink) {
			u.hasSpareAddresses = true
			u.site.node.addAddresses(u.device(), u.spareAddresses()...)
		},
	}
	SpareAddressesRemoved = &Kind{
		Name:     "further addresses removed",
		possible: func(u *uplink) bool { return u.wired() && u.hasSpareAddresses },
		apply: func(u *uplink) {
			u.hasSpareAddresses = false
			u.site.node.removeAddresses(u.device(), u.spareAddresses()...)
		},
	}
	// LoopbackChanged replaces an address that the node announces. It concerns both uplinks.
	LoopbackChanged = &Kind{
		Name:     "announced address changed",
		possible: func(*uplink) bool { return true },
		apply:    func(u *uplink) { u.site.nextNodeMarker() },
	}
	NodeMACChanged = &Kind{
		Name:     "node's MAC changed",
		possible: func(u *uplink) bool { return !u.deleted },
		apply:    func(u *uplink) { u.site.node.setMAC(u.device(), u.site.newMAC()) },
	}
	// LeafMACChanged needs a link on which the node hears of it. Otherwise only the kernel's
	// timers could mend the node's neighbour entries.
	LeafMACChanged = &Kind{
		Name:     "leaf's MAC changed",
		possible: func(u *uplink) bool { return u.wired() && !u.silent },
		apply:    func(u *uplink) { u.leaf.setMAC(leafDevice, u.site.newMAC()) },
	}
)

// The events of a leaf's bgpd.
var (
	// LeafRestarted is a graceful restart. The leaf comes back with other routes than it had.
	LeafRestarted = &Kind{
		Name: "leaf restarted", startsProcess: true,
		possible: (*uplink).leafRuns,
		apply: func(u *uplink) {
			u.killLeaf()
			u.reviveLeaf()
		},
	}
	LeafKilled = &Kind{
		Name:     "leaf killed",
		possible: (*uplink).leafRuns,
		apply:    (*uplink).killLeaf,
	}
	LeafStarted = &Kind{
		Name: "leaf started", repairs: true, startsProcess: true,
		possible: func(u *uplink) bool { return u.killed },
		apply:    (*uplink).reviveLeaf,
	}
	ShutDown = &Kind{
		Name:     "session shut down",
		possible: func(u *uplink) bool { return u.leafRuns() && !u.shutDown },
		apply: func(u *uplink) {
			u.shutDown = true
			u.configureLeaf(u.forNeighbours(shutDownCommand))
		},
	}
	Enabled = &Kind{
		Name: "session enabled", repairs: true,
		possible: func(u *uplink) bool { return u.leafRuns() && u.shutDown },
		apply: func(u *uplink) {
			u.shutDown = false
			u.configureLeaf(u.forNeighbours("no neighbor %s shutdown"))
		},
	}
	Cleared = &Kind{
		Name:     "session cleared",
		possible: (*uplink).leafRuns,
		apply: func(u *uplink) {
			u.frr.Tell("bgpd", "clear bgp *")
			u.nextMarker()
		},
	}
)

// The events of a leaf's routes.
var (
	Withdrawn, Announced   = offerChanges("default routes withdrawn", "default routes announced", func(u *uplink) *bool { return &u.defaultsWithdrawn })
	LongerPath, ShortPath  = offerChanges("AS path longer", "AS path shorter", func(u *uplink) *bool { return &u.longPath })
	BadNextHop, OwnNextHop = offerChanges("next hop unusable", "next hop usable", (*uplink).nextHopSwitch)
	MoreRoutes, FewRoutes  = offerChanges("many routes announced", "many routes withdrawn", func(u *uplink) *bool { return &u.moreRoutes })
)

// Kinds lists every kind of event.
var Kinds = []*Kind{
	CarrierLost, CarrierBack, SetDown, SetUp, Deleted, Created, Replaced, Silenced, Heard,
	AddressesRemoved, AddressesBack, AddressesChanged, SpareAddressesAdded, SpareAddressesRemoved, LoopbackChanged,
	NodeMACChanged, LeafMACChanged,
	LeafRestarted, LeafKilled, LeafStarted, ShutDown, Enabled, Cleared,
	Withdrawn, Announced, LongerPath, ShortPath, BadNextHop, OwnNextHop, MoreRoutes, FewRoutes,
}

// offerChanges returns the events that turn a switch of the leaf's offers on and off.
// The switch is nil on an uplink that does not have it.
func offerChanges(onName, offName string, switchOf func(*uplink) *bool) (on, off *Kind) {
	kind := func(name string, to bool) *Kind {
		return &Kind{
			Name:     name,
			possible: func(u *uplink) bool { return u.leafRuns() && switchOf(u) != nil && *switchOf(u) != to },
			apply:    func(u *uplink) { u.changeOffers(func() { *switchOf(u) = to }) },
		}
	}
	return kind(onName, true), kind(offName, false)
}

// nextHopSwitch is nil on an unnumbered link, where the next hop is always the leaf itself.
func (u *uplink) nextHopSwitch() *bool {
	if u.Addressing == Unnumbered {
		return nil
	}
	return &u.unusableNextHop
}

// Possible reports whether the event can happen in the site's present condition.
func (s *Site) Possible(e Event) bool { return e.possible(s.uplinks[e.Uplink-1]) }

// Apply lets an event happen, and returns when it did. It does not wait for any effect.
func (s *Site) Apply(e Event) time.Time {
	s.t.Helper()
	if !s.Possible(e) {
		s.t.Fatalf("%v cannot happen now", e)
	}
	began := time.Now()
	e.apply(s.uplinks[e.Uplink-1])
	if e.startsProcess {
		return time.Now()
	}
	return began
}

// RandomEvent picks an event that can happen now. It favours repairs, so that an uplink works
// most of the time. The choice depends only on random and on the events so far.
func (s *Site) RandomEvent(random *rand.Rand) Event {
	const repairWeight = 20
	var choices []Event
	for _, kind := range Kinds {
		for _, u := range s.uplinks {
			weight := 1
			if kind.repairs {
				weight = repairWeight
			}
			if kind.possible(u) {
				choices = append(choices, slices.Repeat([]Event{{kind, u.number}}, weight)...)
			}
		}
	}
	return choices[random.IntN(len(choices))]
}

// NextMarkers changes a route of the node and of each leaf. Once the site has settled again,
// each session that should work has carried an update in both directions.
func (s *Site) NextMarkers() {
	s.nextNodeMarker()
	for _, u := range s.uplinks {
		u.nextMarker()
	}
}

func (s *Site) nextNodeMarker() {
	s.node.removeAddresses("lo", nodeMarker(s.nodeMarker)...)
	s.nodeMarker++
	s.node.addAddresses("lo", nodeMarker(s.nodeMarker)...)
}

func (u *uplink) nextMarker() { u.changeOffers(func() { u.marker++ }) }

func (u *uplink) changeOffers(change func()) {
	before := u.offers()
	change()
	if u.leafRuns() {
		u.configureLeaf(networkCommands(before, u.offers()))
	}
}

// canChangeState is false while the addresses are removed, since the kernel would make a new link-local one.
func (u *uplink) canChangeState() bool { return !u.deleted && !u.addressesRemoved }

// canChangeAddresses is false if a spare address would become the device's first IPv4 address, and
// FRR would take that as its next hop.
func (u *uplink) canChangeAddresses() bool {
	return u.wired() && (u.Addressing != OverIPv6 || !u.hasSpareAddresses)
}

// beforeCarrierChange keeps the leaf's port down for flapTime at least.
func (u *uplink) beforeCarrierChange(on bool) {
	if on {
		// If zebra misses that the port was down, it does not put back the routes that the kernel has dropped.
		time.Sleep(time.Until(u.carrierChangedAt.Add(flapTime)))
	}
	u.carrierChangedAt = time.Now()
}

func (u *uplink) setCarrier(on bool) {
	u.beforeCarrierChange(on)
	u.noCarrier = !on
	u.leaf.setUp(leafDevice, on)
}

func (u *uplink) setDeviceUp(up bool) {
	u.beforeCarrierChange(up)
	u.setDown = !up
	u.site.node.setUp(u.device(), up)
}

// deleteDevice also ends all that belonged to the old device.
func (u *uplink) deleteDevice() {
	u.deleted = true
	u.setDown, u.addressesRemoved, u.hasSpareAddresses = false, false, false
	u.site.node.move(u.device(), u.site.shelf, u.site.newIndex())
}

func (u *uplink) restoreDevice() {
	u.deleted = false
	u.installDevice()
}

// sessionAddresses returns the node's addresses on the link that the session and its next hops use.
func (u *uplink) sessionAddresses() []netip.Prefix {
	if u.Addressing != Unnumbered {
		return u.linkAddresses(u.nodeHost())
	}
	var linkLocal []netip.Prefix
	u.site.lab.Until("a link-local address on "+u.device(), func() bool {
		linkLocal = slices.DeleteFunc(u.site.node.addresses(u.device()), func(p netip.Prefix) bool { return !p.Addr().IsLinkLocalUnicast() })
		return len(linkLocal) > 0
	})
	return linkLocal
}

// flapTime is long enough for zebra to see that a port was down.
const flapTime = 100 * time.Millisecond

func (u *uplink) renumber() {
	node := u.site.node
	node.removeAddresses(u.device(), u.sessionAddresses()...)
	if u.Addressing == Unnumbered {
		u.site.serial++
		node.addAddresses(u.device(), prefixes(fmt.Sprintf("fe80::%x/64", u.site.serial))...)
		// An FRR leaf forgets the old address only when its port goes down.
		u.setCarrier(false)
		u.setCarrier(true)
	} else {
		u.renumbered = !u.renumbered
		node.addAddresses(u.device(), u.sessionAddresses()...)
	}
	u.nextMarker()
}

func (u *uplink) leafRuns() bool { return !u.killed }

func (u *uplink) killLeaf() {
	// If bgpd dies just as the port comes up, the next one finds no way to the node.
	time.Sleep(time.Until(u.carrierChangedAt.Add(3 * flapTime)))
	u.killed, u.everKilled = true, true
	u.frr.BGPd.Kill()
}

func (u *uplink) reviveLeaf() {
	u.nextMarker()
	u.killed = false
	u.leaf.WriteFile(frrConfigFile, u.leafConfig())
	u.frr.Start()
}
