package oneshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/pkg/ovsdb/remote"
)

const (
	serverSchema = `{"name":"_Server","version":"1.0.0","tables":{"Database":{"columns":{
		"name":{"type":"string"},"model":{"type":"string"},"connected":{"type":"boolean"},"leader":{"type":"boolean"},
		"cid":{"type":{"key":"uuid","min":0,"max":1}}}}}}`
	goodColumn = `{"type":"string"}`
	clusterID  = "0a000000-0000-0000-0000-00000000000b"
)

// fakeServer has the database "Test", whose table "T" has the column "c".
type fakeServer struct {
	column string
	status string
	// reply is the result of each transaction on Test.
	reply string
	// freezes makes the server stop reading after it has given libovsdb the schema of Test.
	freezes bool
}

func status(model string, connected, leader bool) string {
	const row = `{"name":"Test","model":%q,"connected":%t,"leader":%t,"cid":["uuid",%q]}`
	return fmt.Sprintf(row, model, connected, leader, clusterID)
}

func (f fakeServer) start(t *testing.T) remote.Server {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go f.serve(t.Context(), conn)
		}
	}()
	return remote.Server{Scheme: "unix", Address: path}
}

func (f fakeServer) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	requests := json.NewDecoder(conn)
	isLibovsdb := false
	for {
		var request struct {
			ID     json.RawMessage
			Method string
			Params []any
		}
		if requests.Decode(&request) != nil {
			return
		}
		result := f.reply
		switch {
		case request.Method == "list_dbs":
			isLibovsdb = true
			result = `["_Server","Test"]`
		case request.Method == "get_schema" && request.Params[0] == "_Server":
			result = serverSchema
		case request.Method == "get_schema":
			result = `{"name":"Test","version":"1.0.0","tables":{"T":{"columns":{"c":` + f.column + `}}}}`
		case request.Params[0] == "_Server":
			result = `[{"rows":[` + f.status + `]}]`
		}
		fmt.Fprintf(conn, `{"id":%s,"result":%s,"error":null}`, request.ID, result)
		if f.freezes && isLibovsdb && request.Method == "get_schema" && request.Params[0] == "Test" {
			<-ctx.Done()
			return
		}
	}
}

func dial(t *testing.T, cluster string, servers ...fakeServer) (*Conn, error) {
	list := remote.List{Cluster: cluster}
	for _, server := range servers {
		list.Members = append(list.Members, server.start(t))
	}
	conn, err := Dial(t.Context(), Target{Database: "Test", Servers: list, Timeout: time.Minute})
	if err == nil {
		t.Cleanup(conn.Close)
	}
	return conn, err
}

func TestAnUnfitServerIsPassedOver(t *testing.T) {
	leader := fakeServer{column: goodColumn, status: status("clustered", true, true)}
	for want, unfit := range map[string]fakeServer{
		"not the leader":                    {column: goodColumn, status: status("clustered", true, false)},
		"relay server is cut off":           {column: goodColumn, status: status("relay", false, false)},
		"has no database Test":              {column: goodColumn},
		"malformed schema: runtime error":   {column: `{}`, status: leader.status},
		"malformed schema: cannot parse":    {column: `7`, status: leader.status},
		"malformed schema: runtime error: ": {column: `null`, status: leader.status},
	} {
		if _, err := dial(t, "", unfit); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if conn, err := dial(t, clusterID, unfit, leader); err != nil || !conn.Has("T", "c") || conn.Has("T", "d") {
			t.Errorf("with a leader after a server that fails with %q: %v", want, err)
		}
	}
	other := strings.Replace(clusterID, "a", "c", 1)
	if _, err := dial(t, other, leader); err == nil || !strings.Contains(err.Error(), "belongs to cluster "+clusterID) {
		t.Errorf("with another cluster's ID, the error is %v", err)
	}
}

func TestARefusalNamesWhatFailed(t *testing.T) {
	for reply, want := range map[string]string{
		`[{"error":"not allowed","details":"read-only"}]`:         "insert in T: not allowed: read-only",
		`[{},{"error":"constraint violation","details":"twice"}]`: "commit: constraint violation: twice",
		`[]`: "the server answered 0 of 1 operations",
	} {
		conn, err := dial(t, "", fakeServer{column: goodColumn, status: status("standalone", true, true), reply: reply})
		if err != nil {
			t.Fatal(err)
		}
		_, err = conn.Transact(t.Context(), wire.Operation{Op: wire.OperationInsert, Table: "T"})
		if fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestALargeWriteToAFrozenServerEndsWithTheContext(t *testing.T) {
	conn, err := dial(t, "", fakeServer{column: goodColumn, status: status("standalone", true, true), freezes: true})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	overflowsTheSocket := wire.Row{"c": strings.Repeat("x", 4<<20)}
	_, err = conn.Transact(ctx, wire.Operation{Op: wire.OperationInsert, Table: "T", Row: overflowsTheSocket})
	conn.Close()
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
}
