// Package wake lets any goroutine tell one other that there is work for it.
package wake

// A Signal receives once after any number of calls of Send.
type Signal chan struct{}

// New returns a Signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
