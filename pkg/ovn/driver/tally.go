package driver

import (
	"maps"
	"slices"
)

// Tally finds the distinct values that rows give for a key, such as the subnets
// in use on a switch. Unlike with an Index, one more row with a known value
// concerns nobody.
type Tally struct {
	watch  *Watch
	id     int
	rows   map[string]vote
	counts map[string]map[string]int
}

type vote struct {
	key    string
	values []string
}

// NewTally returns an empty Tally.
func NewTally(w *Watch) *Tally {
	return &Tally{watch: w, id: w.newIndex(), rows: map[string]vote{}, counts: map[string]map[string]int{}}
}

// Put replaces what a row gives. A deleted row gives no values.
func (t *Tally) Put(row, key string, values []string) {
	old, now := t.rows[row], vote{key, values}
	delete(t.rows, row)
	if len(values) > 0 {
		t.rows[row] = now
	}
	t.count(now, 1)
	t.count(old, -1)
}

func (t *Tally) count(v vote, by int) {
	for _, value := range v.values {
		counts := t.counts[v.key]
		if counts == nil {
			counts = map[string]int{}
			t.counts[v.key] = counts
		}
		before := counts[value]
		if counts[value] += by; counts[value] == 0 {
			delete(counts, value)
		}
		if before == 0 || before+by == 0 {
			t.watch.wrote(t.id, v.key)
		}
		if len(counts) == 0 {
			delete(t.counts, v.key)
		}
	}
}

// Values returns the values for a key, in order.
func (t *Tally) Values(key string) []string {
	t.watch.read(t.id, key)
	return slices.Sorted(maps.Keys(t.counts[key]))
}
