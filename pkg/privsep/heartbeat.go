package privsep

import (
	"sync/atomic"
	"time"
)

// The agent gives up on a helper that has left maxMissedHeartbeats unanswered. It counts
// heartbeats instead of measuring time, so that an agent that was itself stopped for a while
// does not blame its helper.
const (
	heartbeatInterval   = time.Second
	maxMissedHeartbeats = 8
)

// watchHeartbeat detects a helper that still exists but does not run, for example after a
// SIGSTOP. It returns once the helper has ended or has been given up.
func (p *process) watchHeartbeat() {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()

	// ticksWaited counts the ticks since the last answer. Only one request is outstanding.
	var ticksWaited atomic.Int32
	sendHeartbeat := func() {
		err := p.client.Call(serviceName+".Version", none{}, new(string))
		if err == nil {
			ticksWaited.Store(0)
		}
	}

	for p.failure() == nil {
		missed := ticksWaited.Add(1) - 1
		switch missed {
		case 0:
			go sendHeartbeat()
		case maxMissedHeartbeats:
			p.frozen.Store(true)
			p.stop()
			return
		}

		select {
		case <-ticker.C:
		case <-p.ended:
		}
	}
}
