package cache

import (
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/bench/traffic"
	cacheloader "ovn-bgp-agent/loader/flowcache"
)

const (
	connectionsPerSecond = 10_000
	// framesPerConnection counts the handshake and the close too.
	framesPerConnection = 10
	// beat is the time between two groups of new connections.
	beat = 10 * time.Millisecond
)

// guard measures the guard's share of a core, with a table of the default size.
func (s *site) guard(progress *report.Progress) *guardShares {
	cache := s.startCache(cacheloader.DefaultFlows)
	defer cache.Close()
	var shares guardShares

	progress.Step("The guard, idle")
	debug.FreeOSMemory() // Otherwise the Go runtime would do that during the measurement.
	shares.Idle, _ = s.otherThreads(func() { time.Sleep(cacheloader.Lifetime) })

	progress.Step("The guard, with new connections")
	// The first half lasts as long as an entry lives, and brings the guard's work to its steady level.
	first, second := s.cached.prepareBeats(traffic.DiscardPort), s.cached.prepareBeats(traffic.DiscardPort+1)
	debug.FreeOSMemory()
	s.cached.deliver(first)
	learned := cache.Status().Learned
	var elapsed time.Duration
	shares.Busy, elapsed = s.otherThreads(func() { s.cached.deliver(second) })
	shares.ConnectionsPerSecond = clientPorts / elapsed.Seconds()
	if cache.Status().Learned == learned {
		s.t.Fatalf("the cache learned none of the connections: %+v", cache.Status())
	}
	return &shares
}

// prepareBeats returns a function that sends one short connection from each client port, at an even rate.
func (l *lane) prepareBeats(serverPort uint16) func() int {
	const perBeat = connectionsPerSecond / int(time.Second/beat)
	var beats []func() int
	for port := firstPort; port < firstPort+clientPorts; port += perBeat {
		g := &traffic.Group{Ends: l.ends, ServerPort: serverPort, FirstPort: port, Count: perBeat}
		beats = append(beats, l.prepare(g.Whole(framesPerConnection)))
	}
	return func() (frames int) {
		start := time.Now()
		for i, send := range beats {
			frames += send()
			if pause := time.Until(start.Add(time.Duration(i+1) * beat)); pause > 0 {
				// time.Sleep would wake other threads, whose time would pass for the guard's.
				_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil) // The next beat makes up for an early end.
			}
		}
		return frames
	}
}

// otherThreads runs work, and returns the share of a core that the rest of this process took meanwhile.
// That is the guard, with its system calls, and the Go runtime.
func (s *site) otherThreads(work func()) (share float64, elapsed time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	others := func() time.Duration {
		var process, thread unix.Timespec
		launch.Must(s.t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &process))
		launch.Must(s.t, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &thread))
		return time.Duration(process.Nano() - thread.Nano())
	}
	before, start := others(), time.Now()
	work()
	elapsed = time.Since(start)
	return float64(others()-before) / float64(elapsed), elapsed
}
