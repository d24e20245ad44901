package speaker

import (
	"iter"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file makes the batches that install.go writes. Its functions expect the speaker's lock to be held.

// maxBatch is how many prefixes are looked at while that lock is held.
const maxBatch = 512

// chooseBatch returns the next writes. While more routes have changed than fit in a batch, those on which the
// node itself depends go ahead of the others, in a batch of their own.
func (in *installer) chooseBatch() []state.LearnedWrite {
	s := in.speaker
	b := &batch{installer: in}
	if s.dirty.everything || in.sweep != nil || len(s.dirty.listed) > maxBatch {
		for prefix := range s.urgentPrefixes {
			b.consider(prefix)
		}
		if len(b.writes) > 0 {
			return b.sorted()
		}
	}

	listed := s.dirty.listed[:min(len(s.dirty.listed), maxBatch)]
	s.dirty.listed = s.dirty.listed[len(listed):]
	for _, prefix := range listed {
		b.consider(prefix)
	}
	if s.dirty.everything && in.sweep == nil {
		s.dirty.everything = false
		in.sweep, in.endSweep = iter.Pull(in.allPrefixes())
	}
	// A sweep goes on even while the list fills as fast as it is emptied.
	for range max(maxBatch-len(listed), maxBatch/2) {
		if in.sweep == nil {
			break
		}
		if prefix, more := in.sweep(); more {
			b.consider(prefix)
		} else {
			in.stopSweep()
		}
	}
	return b.sorted()
}

// urgentPrefixes yields the default routes, and all that can lead to a database or to a multihop peer.
func (s *Embedded) urgentPrefixes(yield func(netip.Prefix) bool) {
	if !yield(state.IPv4.Default()) || !yield(state.IPv6.Default()) {
		return
	}
	addresses := slices.Clone(s.servers)
	for _, sess := range s.sessions {
		if sess.peer.Address.IsValid() && !sess.nextHops.link.onLink {
			addresses = append(addresses, sess.peer.Address.Addr())
		}
	}
	for _, addr := range addresses {
		for prefix := range covering(addr) {
			if !yield(prefix) {
				return
			}
		}
	}
}

// allPrefixes returns the prefixes that have a path or a route. Those that have only a route come last, so
// that a new route which covers them is there before they go. What changes after the call is dirty anyway.
func (in *installer) allPrefixes() iter.Seq[netip.Prefix] {
	var parts []iter.Seq[netip.Prefix]
	for _, sess := range in.speaker.sessions {
		for _, table := range sess.ribIn.tables() {
			parts = append(parts, table.paths.prefixes)
		}
	}
	parts = append(parts, in.speaker.inherited.routes.prefixes, in.installed.prefixes)
	return func(yield func(netip.Prefix) bool) {
		for _, part := range parts {
			for prefix := range part {
				if !yield(prefix) {
					return
				}
			}
		}
	}
}

func (in *installer) stopSweep() {
	if in.sweep != nil {
		in.endSweep()
		in.sweep = nil
		in.endSweep = nil
	}
}

// batch collects writes, with one entry for all prefixes that get the same route.
type batch struct {
	*installer
	writes []state.LearnedWrite
	groups map[writeGroup]int
	buffer []state.Hop
	// last is the route that was last wanted, with its hops and source. The next prefix is likely to want the same.
	last       kernelRoute
	lastHops   []state.Hop
	lastSource netip.Addr
}

type writeGroup struct {
	op     state.Op
	family state.Family
	route  kernelRoute
}

// consider chooses the route to a prefix, and adds a write if the kernel has another.
func (b *batch) consider(prefix netip.Prefix) {
	want := b.choose(prefix)
	have, _ := b.installed.get(prefix)
	if _, isTaken := b.taken[prefix]; isTaken {
		b.taken[prefix] = want != noRoute
		if want != noRoute {
			return
		}
	}

	switch {
	case want == have:
	case want == noRoute:
		b.installed.delete(prefix)
		b.add(state.Remove, prefix, want)
	case have == noRoute:
		b.installed.set(prefix, want)
		b.add(state.Add, prefix, want)
	default:
		b.installed.set(prefix, want)
		b.add(state.Update, prefix, want)
	}
}

func (b *batch) choose(prefix netip.Prefix) kernelRoute {
	b.buffer = b.speaker.hopsTo(prefix, b.buffer)
	if len(b.buffer) == 0 {
		return noRoute
	}
	source := *b.speaker.sources.Of(prefix.Addr())
	if source != b.lastSource || !slices.Equal(b.buffer, b.lastHops) {
		b.last = makeKernelRoute(b.buffer, source)
		b.lastHops = append(b.lastHops[:0], b.buffer...)
		b.lastSource = source
	}
	return b.last
}

func (b *batch) add(op state.Op, prefix netip.Prefix, route kernelRoute) {
	group := writeGroup{op: op, family: familyOf(prefix), route: route}
	index, exists := b.groups[group]
	if !exists {
		index = len(b.writes)
		setEntry(&b.groups, group, index)
		write := state.LearnedWrite{Op: op}
		if route != noRoute {
			write.Routes = state.LearnedRoutes{Hops: slices.Collect(route.hops), Source: b.lastSource}
		}
		b.writes = append(b.writes, write)
	}
	b.writes[index].Routes.To.Append(prefix)
}

// sorted returns the writes with the removals last, so that a new route which covers their prefixes is there
// before they go.
func (b *batch) sorted() []state.LearnedWrite {
	var others, removals []state.LearnedWrite
	for _, write := range b.writes {
		if write.Op == state.Remove {
			removals = append(removals, write)
		} else {
			others = append(others, write)
		}
	}
	return append(others, removals...)
}
