package ovsdb

import "sync"

// Replica is most of a Store: it holds the last complete rows under a lock, in
// whatever form R gives them.
type Replica[R interface{ Add(Change) }] struct {
	// New returns rows that are empty.
	New func() R
	// Changed is called under the lock, after a load and after each update.
	Changed func(R)
	// Select, if set, returns the Needs of some rows. It is called under the lock.
	Select func(R) Conditions
	// Reselect is NeedsChanged.
	Reselect <-chan struct{}

	mu     sync.Mutex
	rows   R
	loaded bool
}

// Read calls use under the lock. It reports false instead if nothing is loaded yet.
func (r *Replica[R]) Read(use func(R)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.loaded {
		use(r.rows)
	}
	return r.loaded
}

// Apply implements Store.
func (r *Replica[R]) Apply(batch []Change) {
	r.Read(func(rows R) {
		for _, change := range batch {
			rows.Add(change)
		}
		r.Changed(rows)
	})
}

// Needs implements Store.
func (r *Replica[R]) Needs() (needs Conditions) {
	if r.Select != nil {
		r.Read(func(rows R) { needs = r.Select(rows) })
	}
	return needs
}

// NeedsChanged implements Store.
func (r *Replica[R]) NeedsChanged() <-chan struct{} { return r.Reselect }

// Load implements Store.
func (r *Replica[R]) Load() Loader { return replicaLoader[R]{r, r.New()} }

type replicaLoader[R interface{ Add(Change) }] struct {
	into *Replica[R]
	rows R
}

func (l replicaLoader[R]) Add(c Change) { l.rows.Add(c) }

func (l replicaLoader[R]) Needs() Conditions {
	if l.into.Select == nil {
		return nil
	}
	l.into.mu.Lock()
	defer l.into.mu.Unlock()
	return l.into.Select(l.rows)
}

func (l replicaLoader[R]) Commit() {
	l.into.mu.Lock()
	defer l.into.mu.Unlock()
	l.into.rows, l.into.loaded = l.rows, true
	l.into.Changed(l.rows)
}
