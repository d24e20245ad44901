package driver

import (
	"maps"
	"slices"
)

// This file holds an index of values rather than of rows. Like a Table, it reports look-ups and writes
// to the Tracker (tracker.go), which decides whether an update causes a pass.

// valueCounts counts, for each key, how many rows have each value. It reports a write to the
// Tracker only when a key gains its first row with a value, or loses its last.
type valueCounts[V comparable] struct {
	tracker *Tracker
	id      int
	counts  map[string]map[V]int
}

func newValueCounts[V comparable](tracker *Tracker) valueCounts[V] {
	return valueCounts[V]{tracker: tracker, id: tracker.newIndexID(), counts: map[string]map[V]int{}}
}

// add changes the count of a value by delta, which is 1 or -1.
func (c *valueCounts[V]) add(key string, value V, delta int) {
	counts := c.counts[key]
	if counts == nil {
		counts = map[V]int{}
		c.counts[key] = counts
	}

	before := counts[value]
	after := before + delta
	if before == 0 || after == 0 {
		c.tracker.wrote(c.id, key)
	}

	if after != 0 {
		counts[value] = after
		return
	}
	delete(counts, value)
	if len(counts) == 0 {
		delete(c.counts, key)
	}
}

// of returns the values of a key, as the keys of a map that must not be modified.
func (c *valueCounts[V]) of(key string) map[V]int {
	c.tracker.read(c.id, key)
	return c.counts[key]
}

// ValueIndex finds the distinct values that rows have under a key, such as the DHCP_Options rows
// that the ports of a switch refer to. Unlike with an Index, one more row with a known value
// causes no pass.
type ValueIndex struct {
	counts valueCounts[string]
	// rows holds, by UUID, what each row has contributed to the counts.
	rows map[string]keyedValues
}

type keyedValues struct {
	key    string
	values []string
}

// NewValueIndex returns an empty ValueIndex.
func NewValueIndex(tracker *Tracker) *ValueIndex {
	return &ValueIndex{counts: newValueCounts[string](tracker), rows: map[string]keyedValues{}}
}

// Put replaces the key and the values of the row with a UUID. A deleted row has no values.
func (x *ValueIndex) Put(id, key string, values []string) {
	old := x.rows[id]
	if len(values) > 0 {
		x.rows[id] = keyedValues{key, values}
	} else {
		delete(x.rows, id)
	}

	// The new values are counted first, so that the count of a value that stays never reaches zero.
	for _, value := range values {
		x.counts.add(key, value, 1)
	}
	for _, value := range old.values {
		x.counts.add(old.key, value, -1)
	}
}

// Values returns the distinct values under a key, sorted.
func (x *ValueIndex) Values(key string) []string { return slices.Sorted(maps.Keys(x.counts.of(key))) }
