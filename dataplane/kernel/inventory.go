package kernel

import "iter"

// inventory is a map of the kernel's objects of one kind. The zero value is empty.
//
// It can also mark the objects that a State wants, and then list the others. Every pass
// compares all objects, and with the marks that builds no set, and rarely needs the map.
type inventory[K comparable, V any] struct {
	position map[K]int
	entries  []inventoryEntry[K, V]
	// lastMarked is the position of the entry that markWanted found last.
	lastMarked int
}

type inventoryEntry[K comparable, V any] struct {
	key    K
	value  V
	wanted bool
	// successor is the position of the entry that was marked after this one the last time.
	// It is only a guess, and may be out of date.
	successor int
}

func (in *inventory[K, V]) lookup(key K) (value V, exists bool) {
	i, exists := in.position[key]
	if !exists {
		return value, false
	}
	return in.entries[i].value, true
}

// get returns the zero value for an object that does not exist.
func (in *inventory[K, V]) get(key K) V {
	value, _ := in.lookup(key)
	return value
}

func (in *inventory[K, V]) has(key K) bool {
	_, exists := in.position[key]
	return exists
}

func (in *inventory[K, V]) put(key K, value V) {
	if i, exists := in.position[key]; exists {
		in.entries[i].value = value
		return
	}
	if in.position == nil {
		in.position = map[K]int{}
	}
	in.position[key] = len(in.entries)
	in.entries = append(in.entries, inventoryEntry[K, V]{key: key, value: value})
}

func (in *inventory[K, V]) remove(key K) {
	i, exists := in.position[key]
	if !exists {
		return
	}
	// The last entry fills the gap.
	last := len(in.entries) - 1
	in.entries[i] = in.entries[last]
	in.position[in.entries[i].key] = i
	in.entries = in.entries[:last]
	delete(in.position, key)
}

// all lists the objects in no particular order.
func (in *inventory[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for i := range in.entries {
			if !yield(in.entries[i].key, in.entries[i].value) {
				return
			}
		}
	}
}

// clearMarks starts a new comparison, in which no object is wanted yet.
func (in *inventory[K, V]) clearMarks() {
	for i := range in.entries {
		in.entries[i].wanted = false
	}
}

// markWanted is lookup, and also marks the object if it exists. Successive States list their
// objects in the same order, so it first tries the entry that came next the last time.
func (in *inventory[K, V]) markWanted(key K) (value V, exists bool) {
	if len(in.entries) == 0 {
		return value, false
	}
	previous := &in.entries[min(in.lastMarked, len(in.entries)-1)]
	i := previous.successor
	if i >= len(in.entries) || in.entries[i].key != key {
		i, exists = in.position[key]
		if !exists {
			return value, false
		}
		previous.successor = i
	}
	in.lastMarked = i
	in.entries[i].wanted = true
	return in.entries[i].value, true
}

// isWanted reports whether an object exists and is marked.
func (in *inventory[K, V]) isWanted(key K) bool {
	i, exists := in.position[key]
	return exists && in.entries[i].wanted
}

// unwanted lists the objects that have no mark, in no particular order.
func (in *inventory[K, V]) unwanted() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for i := range in.entries {
			entry := &in.entries[i]
			if !entry.wanted && !yield(entry.key, entry.value) {
				return
			}
		}
	}
}
