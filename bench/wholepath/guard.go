package wholepath

import (
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/launch"
)

// agentBusy returns the CPU time of all the agent's threads, their system calls included.
func (s *site) agentBusy() time.Duration {
	const schedulerClock = 2 // As clock_getcpuclockid(3) encodes it.
	var busy unix.Timespec
	launch.Must(s.t, unix.ClockGettime(int32(^s.agent.PID()<<3|schedulerClock), &busy))
	return time.Duration(busy.Nano())
}

// guard measures the agent's own work: first while it is idle, and then while short connections cross the first path.
func (s *site) guard(trials []*trial) {
	trials[0].run((*trial).agentWork)
}

func (t *trial) agentWork() error {
	const (
		idleTime               = 10 * time.Second
		connections, groupSize = 20_000, 100
	)
	if err := t.warmUpConnections(); err != nil {
		return err
	}
	t.outliveEntries()
	before := t.agentBusy()
	time.Sleep(idleTime)
	idle := float64(t.agentBusy()-before) / idleTime.Seconds()
	t.note(agentIdle, sample{Cost: idle})

	before = t.agentBusy()
	start := time.Now()
	for range connections / groupSize {
		if err := t.play(t.newGroup(ipv4, groupSize).Whole(10)); err != nil {
			return err
		}
	}
	t.outliveEntries() // The guard has work with a connection after its last frame.
	busy := float64(t.agentBusy()-before) - idle*time.Since(start).Seconds()
	t.note(agentPerConnection, sample{Cost: max(busy, 0) / connections})
	return nil
}
