package logging

import (
	"sync"
	"time"
)

const (
	// maxQueued is how many bytes may wait for a slow destination. That is some 20,000 lines.
	maxQueued = 8 << 20
	// flushTimeout is how long a stalled destination may delay the agent's exit.
	flushTimeout = 2 * time.Second
)

// queue runs jobs one at a time and in order, in a goroutine of its own, so that whoever adds
// a job never waits for it. The goroutine exists only while there are jobs.
type queue struct {
	mu   sync.Mutex
	jobs []job
	// size is the sum of the sizes of the waiting jobs and the running one.
	size int
	// working is set while the goroutine exists.
	working bool
	dropped uint64
}

type job struct {
	// size is how many bytes of memory the job holds.
	size int
	run  func()
}

// add queues a job, or drops it if the queue is full. A job of size 0 is never dropped.
func (q *queue) add(size int, run func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size+size > maxQueued {
		q.dropped++
		return
	}

	q.jobs = append(q.jobs, job{size: size, run: run})
	q.size += size
	if !q.working {
		q.working = true
		go q.work()
	}
}

// work runs jobs until none is left. It does not hold the lock while a job runs.
func (q *queue) work() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.jobs) > 0 {
		next := q.jobs[0]
		q.jobs[0] = job{} // Otherwise the array would keep the job's memory alive.
		q.jobs = q.jobs[1:]

		q.mu.Unlock()
		next.run()
		q.mu.Lock()

		q.size -= next.size
	}
	q.jobs = nil
	q.working = false
}

func (q *queue) droppedJobs() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// flush waits until the jobs that were added so far have run, but no longer than flushTimeout.
func (q *queue) flush() {
	done := make(chan struct{})
	q.add(0, func() { close(done) })
	select {
	case <-done:
	case <-time.After(flushTimeout):
	}
}
