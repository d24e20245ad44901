package lab

import (
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A SlowDatabase stands between a database and its clients, and delivers late
// all that the servers send. It limits no throughput, like a long link.
type SlowDatabase struct {
	remotes []string
	delay   atomic.Int64
	// clients has each open connection as a key.
	clients sync.Map
}

// Slow returns another way to the database, on which every reply and update
// arrives after a delay. Each server gets a Unix socket that all hosts can dial.
func (db *Database) Slow(delay time.Duration) *SlowDatabase {
	h := db.host
	h.t.Helper()
	slow := new(SlowDatabase)
	slow.SetDelay(delay)
	for _, server := range db.Servers {
		path := h.lab.path(db.Name + "-slow.sock")
		listener, err := net.Listen("unix", path)
		h.must(err)
		h.t.Cleanup(func() { listener.Close() })
		slow.remotes = append(slow.remotes, "unix:"+path)
		go slow.accept(listener, strings.TrimPrefix(server.Socket, "unix:"))
	}
	return slow
}

// Remote is like [Database.Remote].
func (s *SlowDatabase) Remote() string { return strings.Join(s.remotes, ",") }

// SetDelay sets the delay of all that the servers send from now on.
func (s *SlowDatabase) SetDelay(delay time.Duration) { s.delay.Store(int64(delay)) }

// Disconnect hangs up on all clients, which may then connect again.
func (s *SlowDatabase) Disconnect() {
	for client := range s.clients.Range {
		client.(net.Conn).Close()
	}
}

func (s *SlowDatabase) accept(listener net.Listener, serverSocket string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go s.relay(client, serverSocket)
	}
}

// lateChunk is what one read has taken from a server.
type lateChunk struct {
	data []byte
	due  time.Time
}

// relay joins a client to a server until either hangs up.
func (s *SlowDatabase) relay(client net.Conn, serverSocket string) {
	defer client.Close()
	s.clients.Store(client, nil)
	defer s.clients.Delete(client)
	server, err := net.Dial("unix", serverSocket)
	if err != nil {
		return // The client tries again.
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // Either end may hang up.
	}()

	chunks := make(chan lateChunk, 4096)
	go s.readChunks(server, chunks)
	for chunk := range chunks {
		time.Sleep(time.Until(chunk.due))
		_, _ = client.Write(chunk.data) // If the client has gone, the copy above ends the relay.
	}
}

func (s *SlowDatabase) readChunks(server net.Conn, chunks chan<- lateChunk) {
	defer close(chunks)
	buffer := make([]byte, 64<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		due := time.Now().Add(time.Duration(s.delay.Load()))
		chunks <- lateChunk{append([]byte(nil), buffer[:n]...), due}
	}
}
