package ovsdb

import "sync"

// Replica implements all of Store but the method Database, for a type that embeds it. It
// holds the last complete rows under a lock. R is the type that keeps those rows, in
// whatever form suits their readers.
type Replica[R interface{ Add(Change) }] struct {
	// New returns an R that has no rows. It is called for each download.
	New func() R
	// Changed is called under the lock, after a download and after each update.
	Changed func(R)
	// Select, if set, returns the clauses that some rows need. It is called under
	// the lock.
	Select func(R) Needs
	// Reselect, if set, receives when the result of Select has changed for another
	// reason than a change of rows.
	Reselect <-chan struct{}

	mu     sync.Mutex
	rows   R
	loaded bool
}

// Heir may be implemented by the R of a Replica, to take something over from the rows that a new
// download replaces. Inherit is called under the lock, before anyone else reads the new rows.
type Heir[R any] interface {
	Inherit(replaced R)
}

// Read calls use with the rows, under the lock. Before the first download is complete,
// it calls nothing and reports false.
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
func (r *Replica[R]) Needs() (needs Needs) {
	if r.Select != nil {
		r.Read(func(rows R) { needs = r.Select(rows) })
	}
	return needs
}

// NeedsChanged implements Store.
func (r *Replica[R]) NeedsChanged() <-chan struct{} { return r.Reselect }

// Load implements Store.
func (r *Replica[R]) Load() Loader {
	return replicaLoader[R]{replica: r, rows: r.New()}
}

// replicaLoader collects a download apart from the Replica's rows, which can still be
// read meanwhile.
type replicaLoader[R interface{ Add(Change) }] struct {
	replica *Replica[R]
	rows    R
}

func (l replicaLoader[R]) Add(change Change) { l.rows.Add(change) }

func (l replicaLoader[R]) Needs() Needs {
	if l.replica.Select == nil {
		return nil
	}
	l.replica.mu.Lock()
	defer l.replica.mu.Unlock()
	return l.replica.Select(l.rows)
}

func (l replicaLoader[R]) Commit() {
	l.replica.mu.Lock()
	defer l.replica.mu.Unlock()
	if heir, ok := any(l.rows).(Heir[R]); ok && l.replica.loaded {
		heir.Inherit(l.replica.rows)
	}
	l.replica.rows = l.rows
	l.replica.loaded = true
	l.replica.Changed(l.rows)
}
