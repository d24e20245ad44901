package agent

import (
	"slices"
	"sync"

	"ovn-bgp-agent/pkg/internal/wiring"
)

// exposedList is what a whole pass has exposed, in no order. Amendments change
// it in place, so it is safe for concurrent use.
type exposedList struct {
	mu   sync.Mutex
	list []wiring.Exposed
}

func (l *exposedList) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.list)
}

// all lends each item for one round of the loop, which must not use the list.
func (l *exposedList) all(yield func(*wiring.Exposed) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.list {
		if !yield(&l.list[i]) {
			return
		}
	}
}

func (l *exposedList) amend(change wiring.Amendment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, old := range change.OldExposed {
		l.list = slices.DeleteFunc(l.list, func(e wiring.Exposed) bool { return e.Prefix == old.Prefix })
	}
	l.list = append(l.list, change.NewExposed...)
}
