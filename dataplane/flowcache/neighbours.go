package flowcache

import (
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file follows the kernel's neighbours and the bridges' forwarding entries. Tenants can change those at
// will, so such a change voids only the entries of the cache that have the old MAC. An event lacks that MAC,
// which is why the guard keeps a table of its own.

// borrowedMACInterval is the least time between two times that a MAC of the fabric is forgotten because a
// neighbour elsewhere had it too. A VM could otherwise keep the cache empty by claiming that MAC over and over.
const borrowedMACInterval = time.Second

// neighbourKey identifies a neighbour by its device and address, or a forwarding entry by its bridge, MAC and VLAN.
type neighbourKey struct {
	device  int
	address netip.Addr
	mac     state.MAC
	vlan    uint16
}

// station is a MAC behind a device.
type station struct {
	mac    state.MAC
	device int
}

// neighbours belongs to the guard's goroutine.
type neighbours struct {
	known map[neighbourKey]station
	// holders counts the neighbours that have each MAC, by their device.
	holders map[state.MAC]map[int]int
	// stale is set when the kernel's tables must be read again.
	stale bool
	// outdated has the stations that an entry has stopped naming, until their MAC is forgotten.
	outdated map[station]bool
	// nextBorrowed is the earliest time at which a borrowed MAC is forgotten again.
	nextBorrowed time.Time
}

func newNeighbours() *neighbours {
	return &neighbours{stale: true, outdated: map[station]bool{}}
}

// catchUp applies the queued events. If it reports lost ones, any MAC may be outdated.
func (n *neighbours) catchUp(events *nlsock.Socket) (lostEvents bool, err error) {
	err = drain(events, n.noteEvent, func() { n.stale = true })
	if err != nil || !n.stale {
		return false, err
	}

	n.known = map[neighbourKey]station{}
	n.holders = map[state.MAC]map[int]int{}
	for _, family := range []uint8{unix.AF_UNSPEC, unix.AF_BRIDGE} {
		request := make([]byte, unix.SizeofNdMsg)
		request[0] = family
		err = errors.Join(err, nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETNEIGH, request, func(data nlsock.Bytes) {
			n.note(data, true)
		}))
	}
	n.stale = err != nil
	return true, err
}

func (n *neighbours) noteEvent(event nlsock.Message) {
	if !n.stale && (event.Type == unix.RTM_NEWNEIGH || event.Type == unix.RTM_DELNEIGH) {
		n.note(event.Data, event.Type == unix.RTM_NEWNEIGH)
	}
}

func (n *neighbours) note(data nlsock.Bytes, exists bool) {
	key, now, matters := parseNeighbour(data)
	if !matters {
		return
	}
	if !exists {
		now = station{}
	}
	before, known := n.known[key]
	if before == now {
		return
	}

	if known {
		n.outdated[before] = true
		delete(n.known, key)
		n.count(key, before, -1)
	}
	if now != (station{}) {
		n.known[key] = now
		n.count(key, now, +1)
	}
}

func (n *neighbours) count(key neighbourKey, s station, change int) {
	if isForwardingEntry := !key.address.IsValid(); isForwardingEntry {
		return
	}
	if n.holders[s.mac] == nil {
		n.holders[s.mac] = map[int]int{}
	}
	byDevice := n.holders[s.mac]
	byDevice[s.device] += change
	if byDevice[s.device] == 0 {
		delete(byDevice, s.device)
	}
	if len(byDevice) == 0 {
		delete(n.holders, s.mac)
	}
}

// parseNeighbour decodes the data of a message about a neighbour or a forwarding entry. The station is zero for a
// neighbour that is being resolved or has failed.
//
// A proxy entry does not matter. Nor does a VXLAN device's own forwarding entry, since cached packets pass that
// device.
func parseNeighbour(data nlsock.Bytes) (key neighbourKey, s station, matters bool) {
	const flagsOffset = 10 // In struct ndmsg.
	attrs := data.From(unix.SizeofNdMsg)
	if mac := attrs.Attr(unix.NDA_LLADDR); len(mac) == len(s.mac) {
		s = station{mac: state.MAC(mac), device: nlsock.Ifindex(data)}
	}

	if data.Uint8At(0) == unix.AF_BRIDGE {
		bridge := int(attrs.Attr(unix.NDA_MASTER).Uint32())
		return neighbourKey{device: bridge, mac: s.mac, vlan: attrs.Attr(unix.NDA_VLAN).Uint16At(0)}, s, bridge != 0
	}
	key = neighbourKey{device: nlsock.Ifindex(data), address: attrs.Attr(unix.NDA_DST).Addr()}
	return key, s, data.Uint8At(flagsOffset)&unix.NTF_PROXY == 0
}

// takeOutdated returns the MACs whose entries must be voided now. isFabric tells the devices that face the fabric.
func (n *neighbours) takeOutdated(isFabric func(ifindex int) bool, now time.Time) (macs []state.MAC) {
	mayTakeBorrowed := !now.Before(n.nextBorrowed)
	for s := range n.outdated {
		if !isFabric(s.device) && n.isHeldBehind(s.mac, isFabric) {
			if !mayTakeBorrowed {
				continue
			}
			n.nextBorrowed = now.Add(borrowedMACInterval)
		}
		macs = append(macs, s.mac)
		delete(n.outdated, s)
	}
	return macs
}

func (n *neighbours) isHeldBehind(mac state.MAC, matches func(ifindex int) bool) bool {
	for ifindex := range n.holders[mac] {
		if matches(ifindex) {
			return true
		}
	}
	return false
}
