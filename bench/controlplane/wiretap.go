package controlplane

import (
	"bytes"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"ovn-bgp-agent/test/lab"
)

// wiretap passes an agent's connections on to a server, and keeps what it asks.
type wiretap struct {
	remote string

	mu     sync.Mutex
	server *lab.DatabaseServer
	calls  []*call
}

// call is one connection through a wiretap.
type call struct {
	mu       sync.Mutex
	requests []byte
	received int
	// updates counts the server's notifications, of which tail may hold the start.
	updates int
	tail    []byte
}

func newWiretap(t lab.T, l *lab.Lab, server *lab.DatabaseServer) *wiretap {
	listener, err := net.Listen("unix", filepath.Join(l.Dir(), "wiretap.sock"))
	if err != nil {
		t.Fatalf("listen for the agent: %v", err)
	}
	t.Cleanup(func() { listener.Close() })
	w := &wiretap{remote: "unix:" + listener.Addr().String(), server: server}
	go func() {
		for {
			agent, err := listener.Accept()
			if err != nil {
				return
			}
			go w.pass(agent)
		}
	}()
	return w
}

func (w *wiretap) pass(agent net.Conn) {
	defer agent.Close()
	c := new(call)
	w.mu.Lock()
	w.calls = append(w.calls, c)
	socket := strings.TrimPrefix(w.server.Socket, "unix:")
	w.mu.Unlock()
	server, err := net.Dial("unix", socket)
	if err != nil {
		return // The agent tries again.
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, io.TeeReader(agent, writerFunc(c.ask))) // Either end may hang up.
	}()
	_, _ = io.Copy(agent, io.TeeReader(server, writerFunc(c.hear)))
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func (c *call) ask(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = append(c.requests, p...)
}

func (c *call) hear(p []byte) {
	const update = `"method":"update`
	c.mu.Lock()
	defer c.mu.Unlock()
	text := append(c.tail, p...)
	c.received, c.updates = c.received+len(p), c.updates+bytes.Count(text, []byte(update))
	c.tail = slices.Clone(text[max(0, len(text)-len(update)+1):])
}

// redirect sends later connections to another server, and forgets the earlier ones.
func (w *wiretap) redirect(server *lab.DatabaseServer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.server, w.calls = server, nil
}

// heard is what has passed on one connection so far.
type heard struct {
	requests          []byte
	received, updates int
}

// busiest leaves out the Northbound driver's attempts to find a Southbound database.
func (w *wiretap) busiest() (most heard) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.calls {
		c.mu.Lock()
		if c.received > most.received {
			most = heard{slices.Clone(c.requests), c.received, c.updates}
		}
		c.mu.Unlock()
	}
	return most
}
