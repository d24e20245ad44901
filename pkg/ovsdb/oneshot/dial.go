// Package oneshot runs transactions on the node's own OVSDB databases, over short-lived
// connections of libovsdb. It owns how such a connection is made: which member of a cluster
// is used, with which TLS settings, and for how long the agent waits.
//
// Following a database as it changes is the job of package ovsdb.
package oneshot

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/rpc/jsonrpc"
	"time"

	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/pkg/ovsdb/remote"
)

const (
	// connectTimeout limits the TCP and TLS handshakes with one server.
	connectTimeout = 10 * time.Second
	// serverDatabase is the database in which ovsdb-server describes its other databases.
	serverDatabase = "_Server"
)

// TLS gives the settings for an ssl: server. remote.TLSFiles and remote.Credentials implement it.
type TLS interface {
	Config(remote.Server) (*tls.Config, error)
}

// Target says which database to connect to, and how.
type Target struct {
	// Database is the name in the schema, such as "Open_vSwitch".
	Database string
	Servers  remote.List
	TLS      TLS
	// Timeout limits the search for a server. Each member of Servers gets an equal share,
	// so that a member that hangs leaves time for the others.
	Timeout time.Duration
}

// Dial connects to the first server that takes writes: a standalone server, a relay, or the
// leader of a cluster. The caller closes the connection.
func Dial(ctx context.Context, target Target) (*Conn, error) {
	if len(target.Servers.Members) == 0 {
		return nil, fmt.Errorf("no server is given for %s", target.Database)
	}
	var failures []error
	for _, server := range target.Servers.Members {
		conn, err := target.dialServer(ctx, server)
		if err == nil {
			return conn, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", server, err))
	}
	return nil, errors.Join(failures...)
}

func (t Target) dialServer(ctx context.Context, server remote.Server) (*Conn, error) {
	share := t.Timeout / time.Duration(len(t.Servers.Members))
	ctx, cancel := context.WithTimeout(ctx, share)
	defer cancel()

	at := endpoint{Server: server}
	var err error
	if server.Scheme == "ssl" {
		at.tls, err = t.TLS.Config(server)
		if err != nil {
			return nil, err
		}
	}

	err = at.checkSchemas(ctx, serverDatabase, t.Database)
	if err != nil {
		return nil, err
	}
	err = at.checkLeader(ctx, t.Database, t.Servers.Cluster)
	if err != nil {
		return nil, err
	}
	return at.connect(ctx, t.Database)
}

// endpoint is a server with its TLS settings, which are nil unless its scheme is ssl.
type endpoint struct {
	remote.Server
	tls *tls.Config
}

// connect opens a connection of libovsdb. Its model has no tables, so any version of the
// schema is accepted, and the caller decides what to do without a table or a column.
func (e endpoint) connect(ctx context.Context, database string) (*Conn, error) {
	noTables, err := model.NewClientDBModel(database, nil)
	if err != nil {
		return nil, err
	}
	db, err := client.NewOVSDBClient(noTables, client.WithEndpoint(e.URL()), client.WithTLSConfig(e.tls))
	if err != nil {
		return nil, err
	}
	err = db.Connect(ctx)
	if err != nil {
		// libovsdb does not always wrap the error of a context that has ended.
		return nil, cmp.Or(ctx.Err(), err)
	}
	return &Conn{client: db, schema: db.Schema()}, nil
}

// checkSchemas fails unless the server has a well-formed schema for each database.
//
// libovsdb panics on a malformed schema, in a goroutine of its own where nothing can recover.
// So the schemas are decoded here first. This also keeps libovsdb away from a socket
// behind which there is no OVSDB server.
func (e endpoint) checkSchemas(ctx context.Context, databases ...string) error {
	socket, err := e.openSocket(ctx)
	if err != nil {
		return err
	}
	server := jsonrpc.NewClient(socket)
	defer server.Close()
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	defer stop()

	for _, database := range databases {
		var schema json.RawMessage
		err = server.Call("get_schema", database, &schema)
		if err != nil {
			return fmt.Errorf("read the schema of %s: %w", database, cmp.Or(ctx.Err(), err))
		}
		err = checkSchema(schema)
		if err != nil {
			return fmt.Errorf("malformed schema: %w", err)
		}
	}
	return nil
}

func (e endpoint) openSocket(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: connectTimeout}
	if e.tls == nil {
		return dialer.DialContext(ctx, e.Scheme, e.Address)
	}
	secure := tls.Dialer{NetDialer: dialer, Config: e.tls}
	return secure.DialContext(ctx, "tcp", e.Address)
}

func checkSchema(text []byte) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()

	var schema wire.DatabaseSchema
	err = json.Unmarshal(text, &schema)
	if err != nil {
		return err
	}
	for _, table := range schema.Tables {
		for _, column := range table.Columns {
			wire.NativeType(column) // It panics on a missing or unknown type, as Select would later.
		}
	}
	return nil
}

// databaseRow is what a server says of its copy of one database, in the table Database of _Server.
type databaseRow struct {
	Name string `ovsdb:"name"`
	// Model is "standalone", "clustered" or "relay".
	Model     string  `ovsdb:"model"`
	Connected bool    `ovsdb:"connected"`
	Leader    bool    `ovsdb:"leader"`
	ClusterID *string `ovsdb:"cid"`
}

// checkLeader fails unless the server's copy of a database is the latest and takes writes.
// libovsdb's option WithLeaderOnly would check neither the cluster ID nor a relay's connection.
func (e endpoint) checkLeader(ctx context.Context, database, cluster string) error {
	conn, err := e.connect(ctx, serverDatabase)
	if err != nil {
		return err
	}
	defer conn.Close()

	var rows []databaseRow
	err = conn.Read(ctx, Select("Database", &rows, Equal("name", database)))
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return fmt.Errorf("the server has no database %s", database)
	}

	row := rows[0]
	clusterID := *cmp.Or(row.ClusterID, new(""))
	switch {
	case !row.Connected:
		return fmt.Errorf("the %s server is cut off from the source of its data", row.Model)
	case row.Model != "clustered":
		return nil
	case cluster != "" && clusterID != cluster:
		return fmt.Errorf("the server belongs to cluster %s, not %s", clusterID, cluster)
	case !row.Leader:
		return errors.New("the server is not the leader")
	}
	return nil
}
