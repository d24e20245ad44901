package flowcache

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/task"
)

// This file attaches the programs to the ends of the flows, and gives the devices their roles.

// roles says what the programs take a device for. A stacked device has no role.
var roles = map[use]cacheloader.Role{
	useTap:     cacheloader.Tap,
	useUplink:  cacheloader.Uplink,
	useTunnel:  cacheloader.Tunnel,
	useCrossed: cacheloader.Bridge,
}

// attachment is the programs on one device.
type attachment struct {
	programs *cacheloader.Programs
	ifindex  int
	device   *device

	// These belong to the worker until it reports the attachment as finished.
	attached *cacheloader.Attachment
	err      error
	// finished is set once the guard has that report.
	finished bool
}

func (a *attachment) role() cacheloader.Role { return roles[a.device.use] }

// skipsOtherProgram reports whether a tcx program has come between the cache's and the slow path. a may be nil.
func (a *attachment) skipsOtherProgram() bool {
	return a != nil && a.finished && a.err == nil && !a.programs.IsInnermost(a.ifindex, a.role())
}

// whyNotAttached says why an end lacks the programs, and is empty if it has them.
func whyNotAttached(d *device) string {
	switch {
	case d.attachment == nil || !d.attachment.finished:
		return "the programs are not attached yet"
	case d.attachment.err != nil:
		return "the programs cannot be attached: " + d.attachment.err.Error()
	}
	return ""
}

// ends belongs to the guard's goroutine. The kernel takes many milliseconds to attach or detach a program, so a
// worker does that, and the lease does not wait for it.
type ends struct {
	programs    *cacheloader.Programs
	attachments map[int]*attachment
	// caching has the devices that have a role, by ifindex.
	caching map[int]*device

	stopWorker func()
	hasWork    task.Signal
	// mu guards the three lists, which the guard shares with the worker.
	mu                           sync.Mutex
	toAttach, toDetach, finished []*attachment
}

// newEnds starts the worker, which calls wake when there is something to collect. The caller must close the result.
func newEnds(programs *cacheloader.Programs, wake func()) *ends {
	e := &ends{
		programs:    programs,
		attachments: map[int]*attachment{},
		caching:     map[int]*device{},
		hasWork:     task.NewSignal(),
	}
	e.stopWorker = task.Start(func(ctx context.Context) { e.work(ctx, wake) })
	return e
}

// close detaches the programs from every device.
func (e *ends) close() {
	e.stopWorker()
	e.follow(nil)
	for _, a := range e.toDetach {
		a.detach()
	}
}

// follow has the programs attached to the ends among the devices, and detached from all others.
func (e *ends) follow(devices map[int]*device) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for ifindex, a := range e.attachments {
		if devices[ifindex] != a.device {
			delete(e.attachments, ifindex)
			e.toAttach = slices.DeleteFunc(e.toAttach, func(other *attachment) bool { return other == a })
			e.toDetach = append(e.toDetach, a)
			e.hasWork.Send()
		}
	}

	for ifindex, d := range devices {
		if !d.use.isEnd() || d.attachment != nil {
			continue
		}
		d.attachment = &attachment{programs: e.programs, ifindex: ifindex, device: d}
		e.attachments[ifindex] = d.attachment
		if d.use == useTap {
			e.toAttach = append(e.toAttach, d.attachment)
		} else {
			e.toAttach = slices.Insert(e.toAttach, 0, d.attachment) // Most flows of all taps need this end.
		}
		e.hasWork.Send()
	}
}

// collect takes the worker's reports, and tells whether there were any.
func (e *ends) collect() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, a := range e.finished {
		a.finished = true
		a.device.programsKnown = false
	}
	found := len(e.finished) > 0
	e.finished = nil
	return found
}

// apply tells the programs what they may cache. A device that cannot be given its role is left out in the verdicts.
func (e *ends) apply(v verdicts, devices map[int]*device) error {
	var errs []error
	for ifindex, d := range e.caching {
		if devices[ifindex] != d || v.leftOut[ifindex] != "" {
			errs = append(errs, e.programs.StopCaching(ifindex))
			delete(e.caching, ifindex)
		}
	}
	errs = append(errs, e.programs.SetPolicy(v.policy))

	for ifindex, d := range devices {
		role, hasRole := roles[d.use]
		if !hasRole || v.leftOut[ifindex] != "" || e.caching[ifindex] != nil {
			continue
		}
		if err := e.programs.StartCaching(ifindex, role); err != nil {
			v.leftOut[ifindex] = err.Error()
			continue
		}
		e.caching[ifindex] = d
	}
	return errors.Join(errs...)
}

// work attaches and detaches until ctx ends. The kernel holds the RTNL lock meanwhile, which the passes need for
// each write. So the worker rests as long as it has worked.
func (e *ends) work(ctx context.Context, wake func()) {
	for ctx.Err() == nil {
		began := time.Now()
		if e.workOnce(wake) {
			task.Sleep(ctx, time.Since(began))
			continue
		}
		select {
		case <-ctx.Done():
		case <-e.hasWork:
		}
	}
}

// workOnce returns false if there is nothing to do. Detaching comes first, because a device whose use has changed
// is on both lists.
func (e *ends) workOnce(wake func()) bool {
	a, detaches := e.takeWork()
	if a == nil {
		return false
	}
	if detaches {
		a.detach()
		return true
	}

	a.attached, a.err = e.programs.Attach(a.ifindex, a.role())
	e.mu.Lock()
	defer e.mu.Unlock()
	e.finished = append(e.finished, a)
	wake()
	return true
}

func (e *ends) takeWork() (a *attachment, detaches bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	detaches = len(e.toDetach) > 0
	list := &e.toAttach
	if detaches {
		list = &e.toDetach
	}
	if len(*list) == 0 {
		return nil, false
	}
	a = (*list)[0]
	*list = (*list)[1:]
	return a, detaches
}

func (a *attachment) detach() {
	if a.attached != nil {
		a.attached.Close()
	}
}
