package privsep

import (
	"fmt"
	"slices"
)

// A patch describes a list by what it shares with the list that was sent before.
// Encoding a thousand routes as JSON takes longer than all the rest of a pass, and
// from one pass to the next nearly all of them stay.
type patch[T any] []run[T]

// A run is one part of the new list: some new items, followed by a range of the old list.
type run[T any] struct {
	New []T `json:"new,omitempty"`
	// From and To delimit the items of the old list, as in old[From:To].
	From int `json:"from,omitzero"`
	To   int `json:"to,omitzero"`
}

// maxSkipped is how far makePatch looks ahead in the old list. If more adjacent items than
// that have been removed, it sends the rest as new items, which is slower but still correct.
const maxSkipped = 256

// makePatch returns the patch that turns old into next.
func makePatch[T any](old, next []T, equal func(a, b T) bool) patch[T] {
	var p patch[T]
	position := 0 // The next item of old to compare.
	for len(next) > 0 {
		// A run starts with the items that are not found in the next part of old.
		candidates := old[position:min(position+maxSkipped+1, len(old))]
		newItems := 0
		for _, item := range next {
			skipped := slices.IndexFunc(candidates, func(candidate T) bool { return equal(candidate, item) })
			if skipped >= 0 {
				position += skipped
				break
			}
			newItems++
		}
		r := run[T]{New: next[:newItems], From: position}
		next = next[newItems:]

		// The run goes on for as long as both lists agree.
		for len(next) > 0 && position < len(old) && equal(old[position], next[0]) {
			next = next[1:]
			position++
		}
		r.To = position
		p = append(p, r)
	}
	return p
}

// apply returns the new list, and does not modify old. It refuses runs that do not move forward
// through old, so that a short request cannot make the helper build a huge list.
func (p patch[T]) apply(old []T) ([]T, error) {
	position := 0
	length := 0
	for _, r := range p {
		if r.From < position || r.To < r.From || r.To > len(old) {
			return nil, fmt.Errorf("items %d to %d are not in the last list, which has %d", r.From, r.To, len(old))
		}
		position = r.To
		length += len(r.New) + r.To - r.From
	}

	next := slices.Grow([]T(nil), length)
	for _, r := range p {
		next = append(next, r.New...)
		next = append(next, old[r.From:r.To]...)
	}
	return next, nil
}

// same is the comparison for items that have no method Equal.
func same[T comparable](a, b T) bool { return a == b }
