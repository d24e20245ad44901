package bfd

import (
	"context"
	"slices"
	"sync"

	"ovn-bgp-agent/pkg/task"
)

// reporter calls the functions of a Session from a goroutine of its own, since they may wait for the speaker's
// lock for longer than the peer waits for a packet.
type reporter struct {
	session Session
	wake    task.Signal

	mu sync.Mutex
	// events are those that have not been reported: at most a failure, and the last event after it.
	events          []Event
	oldSessionEnded bool
}

func newReporter(s Session) *reporter {
	return &reporter{session: s, wake: task.NewSignal()}
}

// change has an event reported. It takes the place of the events that it makes needless.
func (r *reporter) change(event Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = slices.DeleteFunc(r.events, func(old Event) bool { return event.Failed || !old.Failed })
	r.events = append(r.events, event)
	r.wake.Send()
}

func (r *reporter) endOldSession() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.oldSessionEnded = true
	r.wake.Send()
}

func (r *reporter) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		events, oldSessionEnded := r.take()
		for _, event := range events {
			r.session.Changed(event)
		}
		if oldSessionEnded {
			r.session.OldSessionEnded()
		}
	}
}

func (r *reporter) take() (events []Event, oldSessionEnded bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	events = r.events
	oldSessionEnded = r.oldSessionEnded
	r.events = nil
	r.oldSessionEnded = false
	return events, oldSessionEnded
}
