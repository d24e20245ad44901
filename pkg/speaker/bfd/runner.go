package bfd

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/task"
)

// settleTime is how long a peer's BGP is given to learn that its BFD session has gone down. In FRR, that news
// passes through three processes.
const settleTime = 200 * time.Millisecond

// sendFunc sends a packet without waiting. confirm is set if the peer is known to get our packets.
type sendFunc func(p packet, confirm bool)

// runner drives the state machine of one session with its packets and its timers.
//
// A packet is processed by the goroutine that has read it, so there is no queue but the socket's. The timers
// belong to the goroutine that calls run.
type runner struct {
	Session
	send     sendFunc
	reporter *reporter
	// wake tells run that a packet has changed the deadlines.
	wake task.Signal

	// mu guards the fields below. Nothing waits while it is held.
	mu      sync.Mutex
	machine *machine
	// linkDown is set while the link has no carrier.
	linkDown bool
	// lastSent is the time of the last packet other than a Final, or zero if the next is due at once.
	lastSent time.Time
	// jitter is the fraction by which the interval after that packet is shortened.
	jitter float64
	// expiresAt is the end of the detection time, or zero if the peer is silent.
	expiresAt time.Time
	// peerDownBy is the time by which the peer will have this session down, if it gets no more packets.
	peerDownBy time.Time
	// oldSessionEndsAt is the time at which OldSessionEnded is due, or zero once it has been reported.
	oldSessionEndsAt time.Time
}

func newRunner(s Session, discriminator uint32, send sendFunc) *runner {
	r := &runner{
		Session:  s,
		send:     send,
		reporter: newReporter(s),
		wake:     task.NewSignal(),
		machine:  newMachine(s.Timers, discriminator),
	}
	r.oldSessionEndsAt = time.Now().Add(r.oldSessionTimeout())
	r.reporter.change(Event{State: r.machine.state})
	return r
}

// oldSessionTimeout is the silence after which a session that this process knows nothing of counts as ended.
func (r *runner) oldSessionTimeout() time.Duration {
	return max(slowInterval, time.Duration(r.Timers.Multiplier)*r.Timers.Receive)
}

// handover is what a session leaves for the next one with the same peer.
type handover struct {
	// remote is the peer's last packet, which counts until expiresAt (RFC 5880, section 6.8.1).
	remote    packet
	expiresAt time.Time
	// peerDownBy is the time by which the peer will have every earlier session down, and its BGP will know.
	peerDownBy time.Time
}

func (r *runner) handover() handover {
	r.mu.Lock()
	defer r.mu.Unlock()
	ends := []time.Time{r.oldSessionEndsAt, r.peerDownBy.Add(settleTime), time.Now()}
	return handover{
		remote:     r.machine.remote,
		expiresAt:  r.expiresAt,
		peerDownBy: slices.MaxFunc(ends, time.Time.Compare),
	}
}

// takeOver must be called before the runner is used. With the peer's discriminator, its first packet ends
// what is left of the previous session at the peer. FRR ignores a packet without it until that session expires.
func (r *runner) takeOver(previous handover) {
	r.machine.remote = previous.remote
	r.expiresAt = previous.expiresAt
	r.oldSessionEndsAt = previous.peerDownBy
}

// run keeps the timers until ctx ends, and then shuts the session down. drain must pass the packets that wait
// in the socket to receive.
func (r *runner) run(ctx context.Context, drain func()) {
	stopReporting := task.Start(r.reporter.run)
	defer stopReporting()
	defer r.shutDown()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case up := <-r.LinkUp:
			r.setLink(up)
		case <-r.wake:
		case <-timer.C:
		}
		// If the process has not been running, the detection time may be over while the peer's packets wait. So
		// the time is taken first, and every packet that has arrived by then counts.
		now := time.Now()
		drain()
		timer.Reset(time.Until(r.tick(now)))
	}
}

func (r *runner) setLink(up bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.linkDown = !up
	r.lastSent = time.Time{}
}

// tick does what is due at now, and returns the time at which more will be.
func (r *runner) tick(now time.Time) (next time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := func(deadline time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

	if due(r.expiresAt) {
		r.expiresAt = time.Time{}
		r.step(r.machine.expire)
	}
	if due(r.oldSessionEndsAt) {
		r.oldSessionEndsAt = time.Time{}
		r.reporter.endOldSession()
	}
	if !now.Before(r.nextTransmission()) {
		r.transmit()
	}

	next = r.nextTransmission()
	for _, deadline := range []time.Time{r.expiresAt, r.oldSessionEndsAt} {
		if !deadline.IsZero() && deadline.Before(next) {
			next = deadline
		}
	}
	return next
}

// receive processes a packet that has this session's discriminator, or that comes from its peer.
//
// The detection time starts now, even if the packet has waited. Asking the kernel for the time of arrival would
// make it read the clock for every packet that the host receives.
func (r *runner) receive(p packet) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.wake.Send()
	now := time.Now()
	m := r.machine

	ours := p.yourDiscriminator == 0 || p.yourDiscriminator == m.discriminator
	switch {
	case r.oldSessionEndsAt.IsZero():
	case p.state == Up && !ours:
		r.oldSessionEndsAt = now.Add(r.oldSessionTimeout())
	case now.Add(settleTime).Before(r.oldSessionEndsAt):
		// The peer has only one session on this path (RFC 5881, section 3), and that is not an old one which is up.
		r.oldSessionEndsAt = now.Add(settleTime)
	}
	if !ours {
		return
	}

	r.step(func() bool { return m.receive(p) })
	r.expiresAt = now.Add(m.detectionTime())
	if m.state == AdminDown {
		if !p.state.hearsPeer() {
			r.peerDownBy = now
		}
		return
	}
	if p.flags.has(poll) {
		r.write(m.finalPacket())
	}
}

// step applies an event to the state machine. A new state is reported, and is sent without waiting for the timer.
func (r *runner) step(event func() (failed bool)) {
	m := r.machine
	oldState := m.state
	failed := event()
	if m.state == oldState {
		return
	}
	r.transmit()
	r.reporter.change(Event{
		State:                   m.state,
		Failed:                  failed,
		SaidByPeer:              failed && m.diagnostic == neighbourSignalledDown,
		ControlPlaneIndependent: m.remote.flags.has(controlPlaneIndependent),
	})
}

// nextTransmission follows the present interval, so a change of that takes effect at once.
func (r *runner) nextTransmission() time.Time {
	interval := float64(r.machine.transmitInterval())
	return r.lastSent.Add(time.Duration(interval * (1 - r.jitter)))
}

// transmit sends the present state, if the peer wants it, and starts the next interval.
func (r *runner) transmit() {
	// RFC 5880, section 6.8.7, asks for more with a multiplier of 1, which the configuration does not allow.
	const maxJitter = 0.25
	r.lastSent = time.Now()
	r.jitter = maxJitter * rand.Float64()
	if r.machine.mayTransmit() {
		r.write(r.machine.periodicPacket())
	}
}

func (r *runner) write(p packet) {
	if r.linkDown {
		return
	}
	m := r.machine
	if p.state.hearsPeer() {
		r.peerDownBy = time.Now().Add(m.peerDetectionTime())
	}
	r.send(p, m.state == Up && m.remote.state == Up)
}

// shutDown tells the peer that the session is shut down on purpose. It repeats that a few times unless the peer
// answers, since a peer that misses it takes the silence for a failure. It does not go on for the detection time
// that RFC 5880, section 6.8.16, suggests, because the next session has to wait for it.
func (r *runner) shutDown() {
	const (
		attempts = 3
		pause    = 50 * time.Millisecond
	)
	for range attempts {
		r.sendAdminDown()
		timeout := time.After(pause)
		for waiting := true; waiting; {
			if !r.awaitsAnswer() {
				return
			}
			select {
			case <-r.wake:
			case <-timeout:
				waiting = false
			}
		}
	}
}

func (r *runner) sendAdminDown() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machine.enter(AdminDown, administrativelyDown)
	r.transmit()
}

// awaitsAnswer reports whether the peer may still count on this session, and can be told not to.
func (r *runner) awaitsAnswer() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.linkDown && time.Now().Before(r.peerDownBy)
}
