package task

// A Signal lets any goroutine tell one other that there is work for it.
// The channel delivers one value after any number of calls of Send.
type Signal chan struct{}

// NewSignal returns a Signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send wakes the receiver, or leaves the signal pending if the receiver is busy. It never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
