package fabric

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// This file says which routes a site should have. It knows nothing of either speaker.

// A condition is what the events so far have done to an uplink.
type condition struct {
	// Each of these faults ends the session.
	noCarrier, setDown, deleted, addressesRemoved, silent, killed, shutDown bool

	renumbered, hasSpareAddresses, everKilled bool

	// These decide what the leaf offers.
	defaultsWithdrawn, longPath, unusableNextHop, moreRoutes bool
	marker                                                   int
}

// wired reports whether the link is there, up at both ends, and has its addresses.
func (c condition) wired() bool {
	return !c.noCarrier && !c.setDown && !c.deleted && !c.addressesRemoved
}

func (c condition) works() bool { return c.wired() && !c.silent && !c.killed && !c.shutDown }

// An offer is how a leaf announces a prefix. It is the name of the leaf's route map for it.
type offer string

const (
	plain    offer = "plain"
	long     offer = "long"
	unusable offer = "unusable" // Its path is as short as a plain one.
)

func (u *uplink) offers() map[netip.Prefix]offer {
	offers := map[netip.Prefix]offer{}
	add := func(o offer, list []netip.Prefix) {
		for _, prefix := range list {
			offers[prefix] = o
		}
	}
	usual := plain
	if u.longPath {
		usual = long
	}
	add(plain, u.markerRoutes())
	add(usual, serviceRoutes)
	switch {
	case u.defaultsWithdrawn:
	case u.unusableNextHop:
		add(unusable, defaultRoutes)
	default:
		add(usual, defaultRoutes)
	}
	if u.moreRoutes {
		add(plain, manyRoutes)
	}
	return offers
}

// A table has a kernel's BGP routes, each with the sorted devices of its next hops.
type table map[netip.Prefix][]string

// wantOnNode has each prefix through those working leaves that offer the shortest usable path.
func (s *Site) wantOnNode() table {
	want := table{}
	for _, o := range []offer{long, plain} {
		tied := table{}
		for _, u := range s.uplinks {
			for prefix, offered := range u.offers() {
				if u.works() && offered == o {
					tied[prefix] = append(tied[prefix], u.device())
				}
			}
		}
		maps.Copy(want, tied)
	}
	return want
}

// reachable returns the addresses to which a leaf can send packets through the node.
func (s *Site) reachable() []netip.Addr {
	if s.spec.VM {
		return slices.Concat(nodeAddresses, vmAddresses)
	}
	return nodeAddresses
}

func (u *uplink) wantOnLeaf() table {
	want := table{}
	if u.works() {
		for _, prefix := range slices.Concat(hostPrefixes(u.site.reachable()), nodeMarker(u.site.nodeMarker)) {
			want[prefix] = []string{leafDevice}
		}
	}
	return want
}

// compare returns an error that names the first few routes in which a host's table differs from want.
func (got table) compare(host string, want table) error {
	if maps.EqualFunc(got, want, slices.Equal) {
		return nil
	}
	all := maps.Clone(want)
	maps.Copy(all, got)
	var lines []string
	for _, prefix := range slices.SortedFunc(maps.Keys(all), netip.Prefix.Compare) {
		if !slices.Equal(got[prefix], want[prefix]) {
			lines = append(lines, fmt.Sprintf("%v through %v, want %v", prefix, got[prefix], want[prefix]))
		}
	}
	const shown = 6
	return fmt.Errorf("%s has %d wrong routes: %s", host, len(lines), strings.Join(lines[:min(shown, len(lines))], "; "))
}
