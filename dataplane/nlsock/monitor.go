package nlsock

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// monitorBufferSize is the size of the shared socket's buffer. The monitor never waits for
// a listener, so the buffer only has to last while the process gets no CPU time.
const monitorBufferSize = 8 << 20

// monitor is the one subscription to the rtnetlink events of a network namespace. It puts
// each event in the queues of the listeners that want it. It runs none of their code, so
// a listener that is slow or blocked delays nobody else.
//
// All topics come through one socket, so each listener sees them in the kernel's order.
type monitor struct {
	namespace namespaceID
	socket    *Socket
	reader    sync.WaitGroup

	// mu is held from reading an event until it is in every queue. So whoever holds mu and
	// finds the socket empty knows that no event is on its way.
	mu        sync.Mutex
	listeners []*Listener
	// failure is the error after which the socket is no longer read.
	failure error
}

// namespaceID is the inode number of a network namespace.
type namespaceID uint64

// monitors holds the monitor of each namespace that has a listener. The agent lives in
// one namespace, but a test may run parts of it in several. This lock is taken before
// a monitor's, and a monitor's before a listener's.
var monitors = struct {
	sync.Mutex
	byNamespace map[namespaceID]*monitor
}{byNamespace: map[namespaceID]*monitor{}}

var overruns atomic.Uint64

// Overruns counts the times that this process has lost rtnetlink events, because either
// the socket's buffer or the queue of a listener was full.
func Overruns() uint64 { return overruns.Load() }

// Listen starts to queue the rtnetlink events of some topics. The first listener opens the
// subscription, and closing the last one ends it.
func Listen(topics Topics) (*Listener, error) {
	namespace, err := currentNamespace()
	if err != nil {
		return nil, err
	}

	monitors.Lock()
	defer monitors.Unlock()
	m := monitors.byNamespace[namespace]
	if m == nil || m.hasFailed() {
		m, err = startMonitor(namespace)
		if err != nil {
			return nil, err
		}
		monitors.byNamespace[namespace] = m
	}
	return m.add(topics), nil
}

func currentNamespace() (namespaceID, error) {
	var stat unix.Stat_t
	err := unix.Stat("/proc/thread-self/ns/net", &stat)
	if err != nil {
		return 0, fmt.Errorf("identify the network namespace: %w", err)
	}
	return namespaceID(stat.Ino), nil
}

// publish gives this process's listeners an event that the kernel has not sent.
func publish(namespace namespaceID, event Message) {
	monitors.Lock()
	defer monitors.Unlock()
	if m := monitors.byNamespace[namespace]; m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.distribute(event)
	}
}

func startMonitor(namespace namespaceID) (*monitor, error) {
	socket, err := subscribe(unix.NETLINK_ROUTE, monitorBufferSize, rtnetlinkGroups)
	if err != nil {
		return nil, err
	}
	if err := socket.conn.SetBPF(quietFilter()); err != nil {
		socket.Close()
		return nil, fmt.Errorf("filter the kernel's events: %w", err)
	}
	m := &monitor{namespace: namespace, socket: socket}
	m.reader.Go(func() { m.fail(socket.whenReadable(m.readSocket)) })
	return m, nil
}

func (m *monitor) add(topics Topics) *Listener {
	m.mu.Lock()
	defer m.mu.Unlock()
	listener := newListener(m, topics)
	if m.failure != nil {
		listener.end(m.failure)
	}
	m.listeners = append(m.listeners, listener)
	return listener
}

// remove forgets a listener, and stops the monitor if that was the last.
func (m *monitor) remove(listener *Listener) error {
	monitors.Lock()
	defer monitors.Unlock()

	m.mu.Lock()
	m.listeners = slices.DeleteFunc(m.listeners, func(other *Listener) bool { return other == listener })
	inUse := len(m.listeners) > 0
	m.mu.Unlock()
	if inUse {
		return nil
	}

	if monitors.byNamespace[m.namespace] == m { // A failed monitor may have been replaced.
		delete(monitors.byNamespace, m.namespace)
	}
	err := m.socket.Close()
	m.reader.Wait()
	return err
}

// readSocket moves every event that the kernel has sent so far into the listeners' queues.
func (m *monitor) readSocket() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.socket.Drain(m.distribute)
	if !errors.Is(err, unix.ENOBUFS) {
		return err
	}
	// The socket is empty now, so no event from before the overrun can follow this notice.
	overruns.Add(1)
	for _, listener := range m.listeners {
		listener.noteOverrun()
	}
	return nil
}

func (m *monitor) distribute(event Message) {
	event.Data = bytes.Clone(event.Data) // The socket reuses its buffer.
	topic := topicOf(event.Type)
	for _, listener := range m.listeners {
		if listener.topics&topic != 0 {
			listener.enqueue(event)
		}
	}
}

// fail passes the error that has ended the subscription to every listener.
func (m *monitor) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = err
	for _, listener := range m.listeners {
		listener.end(err)
	}
}

func (m *monitor) hasFailed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure != nil
}
