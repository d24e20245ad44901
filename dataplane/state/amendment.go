package state

import (
	"reflect"
	"slices"
)

// Amendment turns the State that was applied last into the next one. Old holds
// the objects that go or change, and New those that come or take their place.
type Amendment struct {
	Old Exposure `json:"old,omitzero"`
	New Exposure `json:"new,omitzero"`
}

// Exposure is the part of a State that grows with its addresses and subnets, and
// with the routes that its peers offer.
type Exposure struct {
	Routes        []Route        `json:"routes,omitempty"`
	Neighbours    []Neighbour    `json:"neighbours,omitempty"`
	Rules         []Rule         `json:"rules,omitempty"`
	Announcements []Announcement `json:"announcements,omitempty"`
	FastEntries   []FastEntry    `json:"fast_entries,omitempty"`
	Learned       []LearnedRoute `json:"learned,omitempty"`
}

// Amended tells how far an Amendment has come.
type Amended struct {
	// Done is unset if the whole of the next State has to be applied.
	Done    bool     `json:"done,omitzero"`
	Changes []Change `json:"changes,omitempty"`
}

// With returns a copy of s that has another Exposure.
func (s State) With(e Exposure) *State {
	s.Routes, s.Neighbours, s.Rules, s.Announcements, s.FastPath.Entries = e.Routes, e.Neighbours, e.Rules, e.Announcements, e.FastEntries
	s.Peering.Routes = e.Learned
	return &s
}

// maxAmended is the most objects of one kind that come or go in an Amendment.
// Beyond that, applying the whole State is as fast.
const maxAmended = 256

// Diff returns the Amendment from one State to the next. It reports false if
// they differ in more than an Amendment can say.
func Diff(last, next *State) (change Amendment, ok bool) {
	rest, nextRest := last.With(Exposure{}), next.With(Exposure{})
	rest.LocalOVN = nextRest.LocalOVN // The caller compares that in each Turn.
	old, now := &change.Old, &change.New
	ok = reflect.DeepEqual(rest, nextRest) &&
		diff(last.Routes, next.Routes, &old.Routes, &now.Routes) &&
		diff(last.Neighbours, next.Neighbours, &old.Neighbours, &now.Neighbours) &&
		diff(last.Rules, next.Rules, &old.Rules, &now.Rules) &&
		diff(last.Announcements, next.Announcements, &old.Announcements, &now.Announcements) &&
		diff(last.FastPath.Entries, next.FastPath.Entries, &old.FastEntries, &now.FastEntries) &&
		diffLearned(last.Peering.Routes, next.Peering.Routes, &old.Learned, &now.Learned)
	return change, ok && !old.marksATable() && !now.marksATable()
}

// marksATable reports a default route, or the rule for a whole family. Those
// decide which routing tables are the agent's.
func (e Exposure) marksATable() bool {
	return slices.ContainsFunc(e.Routes, func(r Route) bool { return r.To.Bits() == 0 }) ||
		slices.ContainsFunc(e.Rules, func(r Rule) bool { return r.To.Bits() == 0 })
}

// diff compares two sets, and reports whether they differ little. Wirings keep
// their order from pass to pass, so equal ends are cut off first.
func diff[T comparable](last, next []T, gone, come *[]T) bool {
	for len(last) > 0 && len(next) > 0 && last[0] == next[0] {
		last, next = last[1:], next[1:]
	}
	for len(last) > 0 && len(next) > 0 && last[len(last)-1] == next[len(next)-1] {
		last, next = last[:len(last)-1], next[:len(next)-1]
	}
	*gone, *come = without(last, next), without(next, last)
	return len(*gone) <= maxAmended && len(*come) <= maxAmended
}

// diffLearned walks two lists that are sorted by prefix. In any other order, a
// route that stays may be listed as both going and coming, which does no harm.
func diffLearned(last, next []LearnedRoute, gone, come *[]LearnedRoute) bool {
	for len(last)+len(next) > 0 {
		switch {
		case len(last) > 0 && len(next) > 0 && last[0].Equal(next[0]):
			last, next = last[1:], next[1:]
			continue
		case len(next) == 0 || len(last) > 0 && last[0].To.Compare(next[0].To) <= 0:
			*gone, last = append(*gone, last[0]), last[1:]
		default:
			*come, next = append(*come, next[0]), next[1:]
		}
		if len(*gone) > maxAmended || len(*come) > maxAmended {
			return false
		}
	}
	return true
}

func without[T comparable](items, others []T) (rest []T) {
	excluded := make(map[T]bool, len(others))
	for _, other := range others {
		excluded[other] = true
	}
	for _, item := range items {
		if !excluded[item] {
			rest = append(rest, item)
		}
	}
	return rest
}
