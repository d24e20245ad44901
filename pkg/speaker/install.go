package speaker

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/task"
)

// This file writes the chosen routes (bestroutes.go) to the kernel. It runs beside the agent's passes, and
// works in batches, so that neither a pass nor a session waits for a large table.

const (
	// maxReadDelay is how long changed routes may put off the reading of a table that may have drifted.
	maxReadDelay = 2 * time.Second
	// What has failed is tried again after minRetryDelay. The delay then doubles, up to maxRetryDelay.
	minRetryDelay = 100 * time.Millisecond
	maxRetryDelay = 30 * time.Second
	// logInterval is the least time between two lines of the log about written routes.
	logInterval = time.Second
)

// installer keeps the kernel's learned routes equal to the speaker's choice. It belongs to one goroutine.
type installer struct {
	speaker *Embedded
	kernel  RouteTable

	// installed has the learned routes that are in the kernel, or are about to be. taken is
	// state.LearnedTable.Taken, with whether the speaker has a route to each prefix.
	installed prefixMap[kernelRoute]
	taken     map[netip.Prefix]bool
	// hasRead is set from the first reading of the kernel, and drift is that of the latest.
	hasRead bool
	drift   int64
	// mustRead is set while installed cannot be relied on, so that nothing is written.
	mustRead bool
	// doubtedAt is when installed was found to be possibly out of date, or zero. restUntil delays the next reading.
	doubtedAt time.Time
	restUntil time.Time

	// sweep yields every prefix that has a path or a route. It is nil unless that many are dirty.
	sweep    func() (netip.Prefix, bool)
	endSweep func()

	// failure is the last write or reading that has failed. failedAgain is set if that was since the last reading.
	failure     state.Fault
	failedAgain bool
	// retryAt is when a failed write or a refused hop is tried again, or zero.
	retryAt     time.Time
	retryDelays backoff.BackOff

	// written counts the writes that have not been logged yet, and firstWrite names the first of them.
	written    int
	firstWrite string
	nextLog    time.Time
}

// Install implements Speaker. It does nothing before the first call of Peering.
func (s *Embedded) Install(ctx context.Context, kernel RouteTable) {
	stopFollowing := s.followHost()
	defer stopFollowing()
	in := newInstaller(s, kernel)
	defer in.stopSweep()

	for ctx.Err() == nil {
		wakeAt, idle := in.step(time.Now())
		if !idle {
			continue
		}
		var due <-chan time.Time
		if !wakeAt.IsZero() {
			due = time.After(time.Until(wakeAt))
		}
		select {
		case <-ctx.Done():
		case <-s.wakeInstaller:
		case <-due:
		}
	}
}

// observeForRoutes takes from a pass what the learned routes depend on.
func (s *Embedded) observeForRoutes(seen state.Observed) {
	var sources bgp.PerFamily[netip.Addr]
	for _, source := range s.routeSources() {
		*sources.Of(source) = source
	}
	if sources != s.sources {
		s.sources = sources
		s.dirty.everything = true
	}
	bridges := slices.Sorted(maps.Keys(seen.Tables))
	if !slices.Equal(bridges, s.providerBridges) {
		s.providerBridges = bridges
		s.hostChanged()
	}
	s.drift = seen.LearnedDrift
	s.wakeInstaller.Send()
}

// SetServers implements Speaker.
func (s *Embedded) SetServers(servers []netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.servers = servers
}

// updateRoutes has the changes of the peers' paths installed.
func (s *Embedded) updateRoutes() {
	for _, sess := range s.sessions {
		sess.reviewRouteLimit()
	}
	s.resolveNextHops()
	if !s.dirty.isEmpty() {
		s.wakeInstaller.Send()
	}
}

func newInstaller(s *Embedded, kernel RouteTable) *installer {
	retryDelays := task.Backoff(minRetryDelay, maxRetryDelay)
	return &installer{speaker: s, kernel: kernel, mustRead: true, retryDelays: retryDelays}
}

// step reads the kernel, or writes one batch. If there is nothing to do, it says until when at the most.
func (in *installer) step(now time.Time) (wakeAt time.Time, idle bool) {
	s := in.speaker
	s.mu.Lock()
	canChoose := s.started && s.view.isRead()
	in.noteDoubts(now)
	s.mu.Unlock()

	isDoubted := !in.doubtedAt.IsZero()
	isOverdue := isDoubted && now.Sub(in.doubtedAt) > maxReadDelay
	mayRead := !now.Before(in.restUntil)
	switch {
	case !canChoose:
		return time.Time{}, true
	case mayRead && (in.mustRead || isOverdue):
		in.read()
	case in.mustRead:
		return in.restUntil, true
	case in.writeBatch():
	case isDoubted && mayRead:
		in.read()
	case isDoubted:
		return in.restUntil, true
	case in.written > 0 && (in.retryAt.IsZero() || in.nextLog.Before(in.retryAt)):
		return in.nextLog, true
	default:
		return in.retryAt, true
	}
	return time.Time{}, false
}

// noteDoubts finds out whether the kernel must be read again, and starts the retry that is due.
func (in *installer) noteDoubts(now time.Time) {
	s := in.speaker
	doubted := s.drift > in.drift || s.lostAddress
	s.lostAddress = false
	if !in.retryAt.IsZero() && !now.Before(in.retryAt) {
		in.retryAt = time.Time{}
		s.mayRetryRefused = true
		doubted = doubted || in.failedAgain
	}
	if doubted && in.doubtedAt.IsZero() {
		in.doubtedAt = now
	}
}

// read replaces installed with what the kernel has, and has every prefix looked at. The routes that the first
// reading finds are those of the previous process.
func (in *installer) read() {
	started := time.Now()
	table, err := in.kernel.ReadLearned()
	if err != nil {
		in.lostTrack(err)
		return
	}

	in.stopSweep()
	in.installed = prefixMap[kernelRoute]{}
	for _, group := range table.Routes {
		route := makeKernelRoute(group.Hops, group.Source)
		for to := range group.To.All {
			in.installed.set(to, route)
		}
	}
	in.taken = map[netip.Prefix]bool{}
	for to := range table.Taken.All {
		in.taken[to] = false
	}
	in.drift = table.Drift
	in.mustRead = false
	in.failedAgain = false
	in.doubtedAt = time.Time{}
	// However often others change the routes, reading them takes at most half of the time.
	in.restUntil = time.Now().Add(time.Since(started))

	var inherited inheritance
	if !in.hasRead {
		inherited = inheritanceOf(table, in.installed)
	}
	s := in.speaker
	s.mu.Lock()
	defer s.mu.Unlock()
	if !in.hasRead {
		s.inherited = inherited
	}
	in.hasRead = true
	s.refuse(table.Dead, true)
	s.dirty.everything = true
}

// lostTrack is called when a request to the dataplane has failed, as when the root helper is being replaced.
func (in *installer) lostTrack(err error) {
	const maxDelay = time.Second
	in.mustRead = true
	in.restUntil = time.Now().Add(min(in.retryDelays.NextBackOff(), maxDelay))
	in.failure = state.Fault{Object: "learned routes", Cause: err.Error()}
	in.report()
}

// writeBatch brings some dirty prefixes up to date in the kernel. It returns false if there were none.
func (in *installer) writeBatch() bool {
	s := in.speaker
	s.mu.Lock()
	s.resolveNextHops()
	if s.dirty.isEmpty() && in.sweep == nil {
		s.reviewRefused()
		hasRefusals := len(s.refused) > 0
		s.mu.Unlock()
		in.noteUpToDate(hasRefusals)
		return false
	}
	writes := in.chooseBatch()
	s.mu.Unlock()
	if len(writes) == 0 {
		return true
	}

	result, err := in.kernel.WriteLearned(writes)
	if err != nil {
		in.lostTrack(err)
		return true
	}
	in.noteResult(writes[0], result)
	return true
}

// noteResult takes in how a batch went, of which first is the first write.
func (in *installer) noteResult(first state.LearnedWrite, result state.LearnedResult) {
	s := in.speaker
	if in.written == 0 {
		for to := range first.Routes.To.All {
			in.firstWrite = fmt.Sprint(first.Op, " ", state.DescribeLearned(to))
			break
		}
	}
	in.written += result.Written
	s.routeWrites.Add(uint64(result.Written)) //nolint:gosec // It is a count.

	failed := result.Fault != state.Fault{}
	if (failed || len(result.Refused) > 0) && in.retryAt.IsZero() {
		in.retryAt = time.Now().Add(in.retryDelays.NextBackOff())
	}
	if failed && !in.failedAgain {
		in.failure = result.Fault
		in.failedAgain = true
		in.report()
	}
	if len(result.Refused) == 0 {
		return
	}

	// The routes are chosen again without those hops, starting from what the kernel has taken.
	in.mustRead = true
	in.restUntil = time.Time{}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuse(result.Refused, false)
}

// noteUpToDate is called when no prefix is dirty.
func (in *installer) noteUpToDate(hasRefusals bool) {
	if now := time.Now(); in.written > 0 && !now.Before(in.nextLog) {
		in.nextLog = now.Add(logInterval)
		in.speaker.log.Info("updated the host", "writes", in.written, "first", in.firstWrite)
		in.written = 0
	}
	if !in.failedAgain {
		in.failure = state.Fault{}
	}
	if !in.failedAgain && !hasRefusals {
		in.retryAt = time.Time{}
		in.retryDelays.Reset()
	}
	in.report()
}

// report publishes the faults, and asks for a pass if they have changed.
func (in *installer) report() {
	var faults []state.Fault
	if in.failure != (state.Fault{}) {
		faults = append(faults, in.failure)
	}
	var blocked []netip.Prefix
	for to, wanted := range in.taken {
		if wanted {
			blocked = append(blocked, to)
		}
	}
	if len(blocked) > 0 {
		cause := fmt.Sprintf("another route to it has the metric %d", state.LearnedMetric)
		if len(blocked) > 1 {
			cause += fmt.Sprintf("; so it is for %d prefixes in all", len(blocked))
		}
		first := slices.MinFunc(blocked, netip.Prefix.Compare)
		faults = append(faults, state.Fault{Object: state.DescribeLearned(first), Cause: cause, Minor: true})
	}

	s := in.speaker
	if slices.Equal(faults, s.Installation().Faults) {
		return
	}
	s.routeFaults.Store(&faults)
	if s.changed != nil {
		s.changed()
	}
}

// Installation implements Speaker. It takes no lock.
func (s *Embedded) Installation() Installation {
	installation := Installation{Writes: s.routeWrites.Load()}
	if faults := s.routeFaults.Load(); faults != nil {
		installation.Faults = *faults
	}
	return installation
}
