package admission

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// filter returns the items that pass, and calls passes once for each item, in order. It never
// modifies items. If all pass, which is the usual case, it returns them without a copy.
func filter[T any](items []T, passes func(*T) bool) []T {
	for first := range items {
		if passes(&items[first]) {
			continue
		}

		kept := make([]T, 0, len(items)-1)
		kept = append(kept, items[:first]...)
		for i := first + 1; i < len(items); i++ {
			if passes(&items[i]) {
				kept = append(kept, items[i])
			}
		}
		return kept
	}
	return items
}

// filterWithFallbacks is filter for prefixes that several networks claim. The driver has put
// the strongest claim to each prefix in items, and the others in fallbacks, the strongest
// first. A prefix whose item does not pass goes to its first fallback that does.
func filterWithFallbacks[T any](items, fallbacks []T, keyOf func(*T) state.VPNPrefix, passes func(*T) bool) []T {
	kept := filter(items, passes)
	if len(fallbacks) == 0 {
		return kept
	}

	taken := make(map[state.VPNPrefix]bool, len(kept))
	for i := range kept {
		taken[keyOf(&kept[i])] = true
	}

	kept = slices.Clip(kept) // Otherwise append could write into the array of items.
	for i := range fallbacks {
		fallback := &fallbacks[i]
		key := keyOf(fallback)
		if taken[key] {
			continue
		}
		if passes(fallback) {
			taken[key] = true
			kept = append(kept, *fallback)
		}
	}
	return kept
}
