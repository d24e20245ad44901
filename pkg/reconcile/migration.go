package reconcile

import (
	"maps"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file handles the destination's side of a VM's live migration.

// migrationGraceTime is how long OVN gets to show a port as up again after its migration.
const migrationGraceTime = 5 * time.Second

// migrationGrace keeps the addresses of a port exposed that has just migrated here.
//
// When the port's binding moves, OVN marks the port as down until the destination has checked
// its flows, and the source may even clear the destination's claim. The addresses then leave
// the Intent for a moment, although OVN delivers their packets all the while.
type migrationGrace struct {
	addresses map[state.VPNPrefix]graceEntry
	// arriving has the addresses that the last Intent showed as migrating here.
	arriving prefixSet
	// nextExpiry is when extend will next give another result for the same Intent. It is
	// zero if extend has added no address.
	nextExpiry time.Time
}

type graceEntry struct {
	address intent.Address
	// start is when the grace time began. It is zero while the Intent marks the address as MayFlap.
	start time.Time
}

// extend returns an Intent with the addresses added that are missing from it, and that were
// marked as MayFlap or have finished a migration within the grace time.
func (g *migrationGrace) extend(in intent.Intent, now time.Time) intent.Intent {
	g.advance(now)
	g.noteArrivals(in, now)

	missing := maps.Clone(g.addresses)
	for i := range in.Addresses {
		address := &in.Addresses[i]
		if !address.MayFlap && len(g.addresses) == 0 {
			continue // This is the usual case, in which nothing migrates.
		}
		g.update(address)
		delete(missing, address.VPNPrefix())
	}

	// The slice is shared with the View, so append must not write to its spare capacity.
	in.Addresses = slices.Clip(in.Addresses)
	g.nextExpiry = time.Time{}
	for _, prefix := range slices.SortedFunc(maps.Keys(missing), state.VPNPrefix.Compare) {
		entry := missing[prefix]
		entry.address.MayFlap = false
		in.Addresses = append(in.Addresses, entry.address)
		g.nextExpiry = earliest(g.nextExpiry, entry.start.Add(migrationGraceTime))
	}
	return in
}

// advance starts the grace time of each entry that has none yet, and drops the entries whose
// time is over. update then resets the time of an address that is still marked as MayFlap.
func (g *migrationGrace) advance(now time.Time) {
	for prefix, entry := range g.addresses {
		if entry.start.IsZero() {
			entry.start = now
			g.addresses[prefix] = entry
		} else if now.Sub(entry.start) >= migrationGraceTime {
			delete(g.addresses, prefix)
		}
	}
}

// noteArrivals starts the grace time of each address whose migration here has ended since the
// last Intent. OVN can pass so quickly through the steps that set MayFlap that no Intent shows them.
func (g *migrationGrace) noteArrivals(in intent.Intent, now time.Time) {
	wasArriving := g.arriving
	g.arriving = prefixSet{}
	for i := range in.Addresses {
		address := &in.Addresses[i]
		switch {
		case address.Move == intent.Arriving:
			g.arriving[address.VPNPrefix()] = true
		case len(wasArriving) > 0 && address.Move == intent.Staying && wasArriving[address.VPNPrefix()]:
			g.add(graceEntry{address: *address, start: now})
		}
	}
}

func (g *migrationGrace) add(entry graceEntry) {
	if g.addresses == nil {
		g.addresses = map[state.VPNPrefix]graceEntry{}
	}
	g.addresses[entry.address.VPNPrefix()] = entry
}

// update brings the entry of an address in line with what the Intent says of it.
func (g *migrationGrace) update(address *intent.Address) {
	prefix := address.VPNPrefix()
	entry, known := g.addresses[prefix]
	switch {
	case address.MayFlap:
		g.add(graceEntry{address: *address})
	case address.Move != intent.Staying:
		// The VM has begun another migration.
		delete(g.addresses, prefix)
	case known:
		// The port is up, but may still go down once more. Its grace time runs on.
		entry.address = *address
		g.addresses[prefix] = entry
	}
}

// notYetArrived returns the addresses that are migrating here, and must not be announced yet.
// If backup paths are enabled, a port's address is announced as one. A floating IP never is,
// because OVN does not translate it on this chassis yet.
func notYetArrived(in intent.Intent, backupPaths bool) prefixSet {
	prefixes := prefixSet{}
	for i := range in.Addresses {
		address := &in.Addresses[i]
		if address.Move != intent.Arriving {
			continue
		}
		isBackupPath := backupPaths && address.Kind != intent.KindFloatingIP
		if !isBackupPath {
			prefixes[address.VPNPrefix()] = true
		}
	}
	return prefixes
}
