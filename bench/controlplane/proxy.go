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

// proxy passes an agent's connections on to a database server. It records the agent's
// requests, and counts what the server sends.
type proxy struct {
	// remote is the address that the agent connects to.
	remote string

	mu          sync.Mutex
	server      *lab.DatabaseServer
	connections []*connection
}

// connection records what has passed on one connection through a proxy.
type connection struct {
	mu       sync.Mutex
	requests []byte
	received int
	// updates counts the server's update notifications.
	updates int
	// tail holds the end of the last read, in case a notification's name is split between two reads.
	tail []byte
}

func newProxy(t lab.T, l *lab.Lab, server *lab.DatabaseServer) *proxy {
	listener, err := net.Listen("unix", filepath.Join(l.Dir(), "proxy.sock"))
	if err != nil {
		t.Fatalf("listen for the agent: %v", err)
	}
	t.Cleanup(func() { listener.Close() })
	p := &proxy{remote: "unix:" + listener.Addr().String(), server: server}
	go func() {
		for {
			agent, err := listener.Accept()
			if err != nil {
				return
			}
			go p.pass(agent)
		}
	}()
	return p
}

func (p *proxy) pass(agent net.Conn) {
	defer agent.Close()
	c := new(connection)
	p.mu.Lock()
	p.connections = append(p.connections, c)
	socket := strings.TrimPrefix(p.server.Socket, "unix:")
	p.mu.Unlock()
	server, err := net.Dial("unix", socket)
	if err != nil {
		return // The agent tries again.
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, io.TeeReader(agent, writerFunc(c.recordRequest))) // Either end may hang up.
	}()
	_, _ = io.Copy(agent, io.TeeReader(server, writerFunc(c.recordReply)))
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

func (c *connection) recordRequest(data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = append(c.requests, data...)
}

func (c *connection) recordReply(data []byte) {
	const update = `"method":"update`
	c.mu.Lock()
	defer c.mu.Unlock()
	text := append(c.tail, data...)
	c.received += len(data)
	c.updates += bytes.Count(text, []byte(update))
	c.tail = slices.Clone(text[max(0, len(text)-len(update)+1):])
}

// redirect sends later connections to another server, and forgets the earlier ones.
func (p *proxy) redirect(server *lab.DatabaseServer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = server
	p.connections = nil
}

// record is what has passed on one connection so far.
type record struct {
	requests          []byte
	received, updates int
}

// busiest returns the record of the connection that has received the most. That leaves
// out the Northbound driver's attempts to find a Southbound database.
func (p *proxy) busiest() (most record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.connections {
		c.mu.Lock()
		if c.received > most.received {
			most = record{slices.Clone(c.requests), c.received, c.updates}
		}
		c.mu.Unlock()
	}
	return most
}
