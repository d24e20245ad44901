package logging

import (
	"sync"
	"time"
)

const (
	// maxQueued is how many bytes may wait for a slow reader: some 20,000 lines.
	maxQueued = 8 << 20
	// flushTimeout is how long a reader that has stalled may delay the exit.
	flushTimeout = 2 * time.Second
)

// queue runs jobs in order, beside its callers, who never wait for one.
type queue struct {
	mu      sync.Mutex
	jobs    []job
	size    int
	working bool
	dropped uint64
}

type job struct {
	size int
	run  func()
}

// add drops a job that does not fit. One of size 0 always does.
func (q *queue) add(size int, run func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size+size > maxQueued {
		q.dropped++
		return
	}
	q.jobs, q.size = append(q.jobs, job{size, run}), q.size+size
	if !q.working {
		q.working = true
		go q.work()
	}
}

func (q *queue) work() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.jobs) > 0 {
		next := q.jobs[0]
		q.jobs[0], q.jobs = job{}, q.jobs[1:]
		q.mu.Unlock()
		next.run()
		q.mu.Lock()
		q.size -= next.size
	}
	q.jobs, q.working = nil, false
}

func (q *queue) droppedJobs() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// flush waits for the jobs so far, but no longer than flushTimeout.
func (q *queue) flush() {
	done := make(chan struct{})
	q.add(0, func() { close(done) })
	select {
	case <-done:
	case <-time.After(flushTimeout):
	}
}
