package controlplane

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"time"

	"ovn-bgp-agent/test/lab"
)

// serverTimeout bounds every exchange with the server.
const serverTimeout = 10 * time.Minute

type (
	row       map[string]any
	operation map[string]any
)

func insert(table, id string, r row) operation {
	return operation{"op": "insert", "table": table, "uuid": uuid(table, id), "row": r}
}

// update selects its row by UUID, because the server would scan the table for any other condition.
func update(table, id string, r row) operation {
	return operation{"op": "update", "table": table, "where": whereID(table, id), "row": r}
}

func whereID(table, id string) []any { return []any{[]any{"_uuid", "==", ref(table, id)}} }

func ref(table, id string) []any { return []any{"uuid", uuid(table, id)} }

func set(members ...any) []any { return []any{"set", append([]any{}, members...)} }

func pairs(m map[string]string) []any {
	list := [][2]string{}
	for key, value := range m {
		list = append(list, [2]string{key, value})
	}
	return []any{"map", list}
}

// client speaks just enough OVSDB to write rows at a known moment. A tool or a
// library would add its own start-up and its own cache to each figure.
type client struct {
	t        lab.T
	database string
	conn     net.Conn
	replies  *json.Decoder
}

func dial(t lab.T, db *lab.Database) *client {
	conn, err := net.Dial("unix", strings.TrimPrefix(db.Servers[0].Socket, "unix:"))
	if err != nil {
		t.Fatalf("connect to %s: %v", db.Name, err)
	}
	t.Cleanup(func() { conn.Close() })
	return &client{t: t, database: db.Name, conn: conn, replies: json.NewDecoder(conn)}
}

func (c *client) must(err error) {
	if err != nil {
		c.t.Fatalf("%s: %v", c.database, err)
	}
}

// send sends a request, and returns the time at which it did.
func (c *client) send(id, method string, params ...any) time.Time {
	text, err := json.Marshal(map[string]any{"id": id, "method": method, "params": append([]any{}, params...)})
	c.must(err)
	c.must(c.conn.SetDeadline(time.Now().Add(serverTimeout)))
	sent := time.Now()
	_, err = c.conn.Write(text)
	c.must(err)
	return sent
}

// transact runs one transaction and waits for the reply. It returns the time at which it
// sent the request.
func (c *client) transact(ops ...operation) time.Time {
	params := []any{c.database}
	for _, op := range ops {
		params = append(params, op)
	}
	sent := c.send("transaction", "transact", params...)
	var reply struct {
		Error  any
		Result []struct{ Error, Details string }
	}
	c.must(c.replies.Decode(&reply))
	if reply.Error != nil {
		c.must(fmt.Errorf("%v", reply.Error))
	}
	for _, r := range reply.Result {
		if r.Error != "" {
			c.must(fmt.Errorf("%s: %s", r.Error, r.Details))
		}
	}
	return sent
}

// download monitors some columns, discards the rows, and ends the connection.
func (c *client) download(columns map[string]string) (took time.Duration, size int) {
	defer c.conn.Close()
	requests := map[string]any{}
	for table, list := range columns {
		requests[table] = []any{map[string]any{"columns": strings.Fields(list)}}
	}
	start := c.send("rows", "monitor_cond", c.database, "rows", requests)
	size, err := c.replay(nil)
	c.must(err)
	return time.Since(start), size
}

// replay sends some requests, and discards all that the server sends until it has
// answered them. It returns errors and does not end the run, so any goroutine may call it.
func (c *client) replay(requests []byte) (size int, err error) {
	// An echo follows the requests. Its reply marks the end, so nothing needs to be parsed.
	const last, overlap = "end of the rows", 100
	if err := c.conn.SetDeadline(time.Now().Add(serverTimeout)); err != nil {
		return 0, err
	}
	// The server reads no request while its reply is unread, so write beside the reading.
	// If the write fails, the read fails too.
	go fmt.Fprintf(c.conn, `%s{"id":%q,"method":"echo","params":[]}`, requests, last) //nolint:errcheck
	buf := make([]byte, 1<<18)
	for kept := 0; ; {
		n, err := c.conn.Read(buf[kept:])
		size += n
		tail := buf[max(0, kept+n-overlap) : kept+n]
		if err != nil || bytes.Contains(tail, []byte(last)) {
			return size, err
		}
		kept = copy(buf, tail)
	}
}
