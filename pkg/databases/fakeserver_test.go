package databases

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"

	"ovn-bgp-agent/pkg/ovsdb"
)

// tables is the content of a database: by table and then by UUID, a row in the notation of OVSDB.
type tables map[string]map[string]row

type row map[string]any

func pairs(keysAndValues ...string) any {
	list := [][]string{}
	for i := 0; i < len(keysAndValues); i += 2 {
		list = append(list, keysAndValues[i:i+2])
	}
	return []any{"map", list}
}

// fakeServer is a standalone OVSDB server on a Unix socket. It ignores conditions and
// sends no updates: a client sees new content by losing its connection.
type fakeServer struct {
	remote   string
	schema   any
	listener net.Listener

	mu      sync.Mutex
	content tables
	clients []net.Conn
	// held, while it is open, keeps the server from answering.
	held chan struct{}
}

// socketPath returns a path that is short enough for a socket, whatever the test's name.
func socketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "db") //nolint:usetesting // That of the test may be too long.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "sock")
}

// startServer serves the tables and columns that a store asks for.
func startServer(t *testing.T, store ovsdb.Store, content tables) *fakeServer {
	t.Helper()
	path := socketPath(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	if err != nil {
		t.Fatal(err)
	}
	s := &fakeServer{remote: "unix:" + path, schema: schemaOf(store.Database()), listener: listener, content: content}

	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.mu.Lock()
			s.clients = append(s.clients, conn)
			s.mu.Unlock()
			running.Go(func() { s.serve(t, conn) })
		}
	})
	t.Cleanup(func() {
		s.stop()
		running.Wait()
	})
	return s
}

func schemaOf(db ovsdb.Database) any {
	atoms := map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer"}
	schemas := map[string]any{}
	for _, table := range db.Tables {
		columns := map[string]any{}
		for field := range reflect.TypeOf(table.Model).Elem().Fields() {
			var columnType any
			switch field.Type.Kind() {
			case reflect.Pointer:
				columnType = row{"key": atoms[field.Type.Elem().Kind()], "min": 0}
			case reflect.Slice:
				columnType = row{"key": "string", "min": 0, "max": "unlimited"}
			case reflect.Map:
				columnType = row{"key": "string", "value": "string", "min": 0, "max": "unlimited"}
			default:
				columnType = atoms[field.Type.Kind()]
			}
			columns[field.Tag.Get("ovsdb")] = row{"type": columnType}
		}
		schemas[table.Name] = row{"columns": columns}
	}
	return row{"name": db.Name, "version": "1.2.3", "tables": schemas}
}

// replace changes the content, and disconnects all clients.
func (s *fakeServer) replace(content tables) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.content = content
	for _, conn := range s.clients {
		conn.Close()
	}
}

func (s *fakeServer) stop() {
	s.listener.Close()
	s.replace(nil)
}

// hold keeps the server from answering until release is called, or the test ends.
func (s *fakeServer) hold() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := make(chan struct{})
	s.held = held
	return func() { close(held) }
}

func (s *fakeServer) serve(t *testing.T, conn net.Conn) {
	defer conn.Close()
	s.mu.Lock()
	content := s.content
	held := s.held
	s.mu.Unlock()
	if held != nil {
		select {
		case <-held:
		case <-t.Context().Done():
		}
	}

	requests := json.NewDecoder(conn)
	for {
		var request struct {
			Method string `json:"method"`
			Params []any  `json:"params"`
		}
		if requests.Decode(&request) != nil {
			return
		}
		reply := row{"id": 0, "result": s.answer(content, request.Method, request.Params)}
		if json.NewEncoder(conn).Encode(reply) != nil {
			return
		}
	}
}

func (s *fakeServer) answer(content tables, method string, params []any) any {
	switch {
	case method == "get_schema":
		return s.schema
	case method == "transact" && params[0] == "_Server":
		return []row{{"rows": []row{{"model": "standalone", "connected": true}}}}
	case method == "transact":
		var results []row
		for _, operation := range params[1:] {
			rows := []row{}
			for uuid := range content[operation.(map[string]any)["table"].(string)] {
				rows = append(rows, row{"_uuid": []string{"uuid", uuid}})
			}
			results = append(results, row{"rows": rows})
		}
		return results
	case method == "monitor_cond_since":
		updates := map[string]row{}
		for table := range params[2].(map[string]any) {
			updates[table] = row{}
			for uuid, columns := range content[table] {
				updates[table][uuid] = row{"initial": columns}
			}
		}
		return []any{false, "00000000-0000-0000-0000-000000000000", updates}
	default:
		return row{}
	}
}
