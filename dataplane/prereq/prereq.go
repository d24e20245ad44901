// Package prereq checks what the agent relies on and does not provide: routes through the uplinks, IP
// forwarding, a working ovs-vswitchd and ovn-controller, a path that nothing blocks, and the absence of the Python
// agent. It changes nothing.
//
// A running agent has a Monitor, which repeats the checks beside the passes. The subcommand check calls Check,
// which runs the same ones once.
package prereq

import (
	"context"
	"slices"
	"sync"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// pollInterval is the time between two checks of what sends no events: the daemons and the list of processes.
const pollInterval = 2 * time.Second

// Check runs every check once. It takes some seconds if a daemon is dead or does not answer. It also finds two
// things that need not make a node unready: a missing device of a peer, and an MTU below that of a network.
func Check(ctx context.Context, needs Needs, networks []state.NetworkMTU) []state.Finding {
	var ofSwitch, ofController []state.Finding
	var wg sync.WaitGroup
	wg.Go(func() { ofSwitch = checkSwitch(ctx, needs) })
	wg.Go(func() { ofController = new(controllerCheck).run(ctx, needs) })
	wg.Wait()

	path, err := readPath(needs.Path)
	ofPath := []state.Finding{unreadablePath(err)}
	if err == nil {
		ofPath = slices.Concat(path.findings(), path.checkNamedDevices(), path.checkMTUs(networks))
	}
	findings := slices.Concat(ofPath, ofSwitch, ofController, newPythonCheck().run())
	if !slices.ContainsFunc(findings, isFailure) {
		if obstacle := new(walker).walk(ctx, needs); isFailure(obstacle) {
			findings = append(findings, obstacle)
		}
	}
	return findings
}

// A part is one of the checks that a Monitor runs side by side, so that a daemon that hangs delays no other.
type part int

const (
	partPath part = iota
	partSwitch
	partController
	partPython
	partWalk
	partCount
)

// Monitor keeps the findings up to date. Its methods are safe for any goroutine.
type Monitor struct {
	changed func()
	// started is closed by the first call of Set.
	started chan struct{}
	path    pathWatcher

	mu    sync.Mutex
	needs *Needs
	// findings holds the warnings and failures of each part that has run.
	findings map[part][]state.Finding
}

// NewMonitor returns a Monitor that checks nothing until Set. It calls changed when Report has a new answer.
func NewMonitor(changed func()) *Monitor {
	return &Monitor{
		changed:  changed,
		started:  make(chan struct{}),
		path:     pathWatcher{stale: task.NewSignal()},
		findings: map[part][]state.Finding{},
	}
}

// Set says what to check from now on. It does not wait for a check.
func (m *Monitor) Set(needs Needs) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.needs == nil {
		close(m.started)
	}
	if m.needs == nil || !m.needs.Path.sameDevices(needs.Path) {
		m.path.stale.Send()
	}
	m.needs = &needs
}

// Reread has the path read again, in case an event was missed.
func (m *Monitor) Reread() { m.path.stale.Send() }

// Report returns the latest warnings and failures.
func (m *Monitor) Report() state.Prerequisites {
	m.mu.Lock()
	defer m.mu.Unlock()
	report := state.Prerequisites{Pending: len(m.findings) < int(partCount)}
	for p := range partCount {
		report.Findings = append(report.Findings, m.findings[p]...)
	}
	return report
}

// Run does the checks until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	select {
	case <-m.started:
	case <-ctx.Done():
		return
	}

	var controller controllerCheck
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { m.poll(ctx, partSwitch, func() []state.Finding { return checkSwitch(ctx, m.current()) }) })
	wg.Go(func() {
		m.poll(ctx, partController, func() []state.Finding { return controller.run(ctx, m.current()) })
	})
	wg.Go(func() { m.poll(ctx, partPython, newPythonCheck().run) })
	wg.Go(func() {
		var w walker
		m.poll(ctx, partWalk, func() []state.Finding { return m.checkWalk(ctx, &w) })
	})

	pathNeeds := func() Path { return m.current().Path }
	m.path.run(ctx, pathNeeds, func(findings []state.Finding) { m.publish(partPath, findings) })
}

func (m *Monitor) current() Needs {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *m.needs
}

// poll repeats a check until ctx ends.
func (m *Monitor) poll(ctx context.Context, p part, check func() []state.Finding) {
	for {
		findings := check()
		if ctx.Err() != nil {
			return
		}
		m.publish(p, findings)
		task.Sleep(ctx, pollInterval)
	}
}

func (m *Monitor) publish(p part, findings []state.Finding) {
	findings = slices.DeleteFunc(findings, func(f state.Finding) bool { return f.Level == state.OK })

	m.mu.Lock()
	defer m.mu.Unlock()
	previous, hasRun := m.findings[p]
	m.findings[p] = findings
	isLastToReport := !hasRun && len(m.findings) == int(partCount)
	if isLastToReport || !slices.Equal(previous, findings) {
		m.changed()
	}
}

// A subject is the thing that some findings are about, with the cause that their failure is reported under.
type subject struct {
	name  string
	cause state.Cause
}

func (s subject) ok(detail string) state.Finding {
	return state.Finding{Subject: s.name, Level: state.OK, Detail: detail}
}

func (s subject) warning(detail, remedy string) state.Finding {
	return state.Finding{Subject: s.name, Level: state.Warning, Cause: s.cause, Detail: detail, Remedy: remedy}
}

func (s subject) failure(detail, remedy string) state.Finding {
	return state.Finding{Subject: s.name, Level: state.Failure, Cause: s.cause, Detail: detail, Remedy: remedy}
}

func isFailure(f state.Finding) bool { return f.Level == state.Failure }
