package nlsock

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/pkg/task"
)

const (
	// maxQueueSize bounds the memory that a listener's queue takes, in bytes. It is enough
	// for the events of 50,000 learned routes with a few next hops each.
	maxQueueSize = 16 << 20
	// eventOverhead is roughly what a queued event takes beside its data.
	eventOverhead = 64
)

// Listener is a queue of rtnetlink events, which [Listen] returns. If the queue overflows,
// this listener alone loses events, and is told so. One goroutine takes the events, with
// either Forward or Drain.
type Listener struct {
	monitor *monitor
	topics  Topics
	// ready is sent when take has something new to return.
	ready task.Signal

	mu        sync.Mutex
	queue     []Message
	queueSize int
	// lost is set from a loss of events until take reports it. Nothing is queued meanwhile,
	// because the listener will then read the kernel anyway.
	lost bool
	// ended is the reason why no more events will come.
	ended error
}

func newListener(m *monitor, topics Topics) *Listener {
	return &Listener{monitor: m, topics: topics, ready: task.NewSignal()}
}

// Close implements [Source].
func (l *Listener) Close() error {
	l.end(os.ErrClosed)
	return l.monitor.remove(l)
}

// Forward implements [Source].
func (l *Listener) Forward(lost func(), each func(Message)) error {
	for {
		<-l.ready
		err := l.passOn(each)
		if errors.Is(err, unix.ENOBUFS) {
			lost()
		} else if err != nil {
			return err
		}
	}
}

// Drain passes on every event that the kernel has sent before the call, and waits for no
// other. It reads the shared socket itself, so the caller is up to date afterwards, however
// late the monitor's goroutine runs. The error unix.ENOBUFS says that events were lost, and
// leaves the listener usable.
func (l *Listener) Drain(each func(Message)) error {
	err := l.monitor.readSocket()
	if err != nil {
		return err
	}
	return l.passOn(each)
}

// passOn holds no lock while it calls each, which may block for as long as it likes.
func (l *Listener) passOn(each func(Message)) error {
	events, err := l.take()
	for _, event := range events {
		each(event)
	}
	return err
}

// take empties the queue. It returns either events or an error.
func (l *Listener) take() ([]Message, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended != nil {
		return nil, l.ended
	}
	if l.lost {
		l.lost = false
		return nil, unix.ENOBUFS
	}
	events := l.queue
	l.clearQueue()
	return events, nil
}

func (l *Listener) enqueue(event Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost {
		return
	}
	l.queue = append(l.queue, event)
	l.queueSize += len(event.Data) + eventOverhead
	if l.queueSize > maxQueueSize {
		overruns.Add(1)
		l.lost = true
		l.clearQueue()
	}
	l.ready.Send()
}

// noteOverrun records that the shared socket has lost events.
func (l *Listener) noteOverrun() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost = true
	l.clearQueue()
	l.ready.Send()
}

func (l *Listener) end(reason error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = reason
	l.ready.Send()
}

func (l *Listener) clearQueue() {
	l.queue = nil
	l.queueSize = 0
}
