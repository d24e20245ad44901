package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
)

// The schemas that the lab's OVS and OVN ship.
const (
	SchemaNB  = "/usr/share/ovn/ovn-nb.ovsschema"
	SchemaSB  = "/usr/share/ovn/ovn-sb.ovsschema"
	SchemaOVS = "/usr/share/openvswitch/vswitch.ovsschema"
)

// Transport is how clients reach a database.
type Transport string

// The transports of OVSDB. TCP and SSL listen on the host's 127.0.0.1.
const (
	Unix Transport = "unix"
	TCP  Transport = "tcp"
	SSL  Transport = "ssl"
)

// DatabaseSpec describes a database.
type DatabaseSpec struct {
	Schema    string    // The path of a schema file.
	Transport Transport // Unix if empty.
	Members   int       // The size of a cluster. Zero is a standalone server.
}

// A Database is one ovsdb-server, or a cluster of them.
type Database struct {
	Name    string // As in the schema, such as OVN_Northbound.
	Servers []*DatabaseServer
	// TLS is what a client of an SSL database needs. As in many deployments,
	// the servers' certificates do not name their address.
	TLS Credentials

	host *Host
}

// A DatabaseServer keeps its data and its address across restarts.
type DatabaseServer struct {
	*Process
	Remote  string // Where clients connect, such as tcp:127.0.0.1:20001.
	Socket  string // A unix remote that is there whatever the transport.
	Control string // The target for ovs-appctl -t.
	File    string
}

// Database starts an empty database that the test's goroutines can dial.
func (l *Lab) Database(spec DatabaseSpec) *Database {
	l.t.Helper()
	return l.local.Database(spec)
}

// Database starts an empty database on the host.
func (h *Host) Database(spec DatabaseSpec) *Database {
	h.t.Helper()
	return h.database(spec)
}

func (h *Host) database(spec DatabaseSpec, args ...string) *Database {
	h.t.Helper()
	db := &Database{Name: h.schemaName(spec.Schema), host: h}
	if spec.Transport == SSL {
		ca := h.lab.NewCA()
		db.TLS = ca.Issue("client")
		server := ca.Issue("ovsdb-server")
		args = append(args, "--private-key="+server.Key, "--certificate="+server.Cert, "--ca-cert="+server.CA)
	}
	var firstRaft string
	for i := range max(spec.Members, 1) {
		base := h.lab.path(db.Name)
		s := &DatabaseServer{Socket: "unix:" + base + ".sock", Control: base + ".ctl", File: base + ".db"}
		switch raft := "unix:" + base + ".raft"; {
		case spec.Members == 0:
			h.Run("ovsdb-tool", "create", s.File, spec.Schema)
		case i == 0:
			firstRaft = raft
			h.Run("ovsdb-tool", "create-cluster", s.File, spec.Schema, raft)
		default:
			h.Run("ovsdb-tool", "join-cluster", s.File, db.Name, raft, firstRaft)
		}
		s.start(h, cmp.Or(spec.Transport, Unix), args)
		db.Servers = append(db.Servers, s)
	}
	if spec.Members > 0 {
		for _, s := range db.Servers {
			h.Run("ovsdb-client", "wait", s.Socket, db.Name, "connected")
		}
	}
	return db
}

// Relay starts a relay of the database, which listens on TCP.
func (db *Database) Relay() *Database {
	h := db.host
	h.t.Helper()
	base := h.lab.path(db.Name + "-relay")
	s := &DatabaseServer{Socket: "unix:" + base + ".sock", Control: base + ".ctl", File: "relay:" + db.Name + ":" + db.sockets()}
	s.start(h, TCP, nil)
	h.Run("ovsdb-client", "wait", s.Socket, db.Name, "connected")
	return &Database{Name: db.Name, Servers: []*DatabaseServer{s}, host: h}
}

func (s *DatabaseServer) start(h *Host, transport Transport, args []string) {
	h.t.Helper()
	argv := append([]string{"ovsdb-server", s.File, "--unixctl=" + s.Control, "--remote=p" + s.Socket, "-vsyslog:off"}, args...)
	s.Remote = s.Socket
	listeners := map[string]string{strings.TrimPrefix(s.Socket, "unix:"): "unix", s.Control: "unix"}
	if transport != Unix {
		port := freePort()
		s.Remote = fmt.Sprintf("%s:127.0.0.1:%d", transport, port)
		argv = append(argv, fmt.Sprintf("--remote=p%s:%d:127.0.0.1", transport, port))
		listeners[fmt.Sprintf("127.0.0.1:%d", port)] = "tcp"
	}
	s.Process = h.newProcess("ovsdb-server", argv)
	s.quiet = true
	s.ready = func() {
		for address, network := range listeners {
			s.await(address, func() error {
				return h.try(func() error {
					conn, err := net.Dial(network, address)
					if err != nil {
						return err
					}
					return conn.Close()
				})
			})
		}
	}
	s.Start()
}

// freePort returns a port below the ephemeral range that no lab of this
// process has used lately.
func freePort() int { return 10000 + next()%20000 }

func (h *Host) schemaName(path string) string {
	h.t.Helper()
	data, err := os.ReadFile(path)
	h.must(err)
	var schema struct{ Name string }
	if err := json.Unmarshal(data, &schema); err != nil {
		h.t.Fatalf("parse %s: %v", path, err)
	}
	return schema.Name
}

// Remote is the database's address as a client's configuration gives it: for
// a cluster, a list with commas.
func (db *Database) Remote() string {
	var remotes []string
	for _, s := range db.Servers {
		remotes = append(remotes, s.Remote)
	}
	return strings.Join(remotes, ",")
}

// sockets is the remote by which the lab itself reaches the running servers.
func (db *Database) sockets() string {
	var remotes []string
	for _, s := range db.Servers {
		if s.Running() {
			remotes = append(remotes, s.Socket)
		}
	}
	return strings.Join(remotes, ",")
}

// Ctl runs the tool that goes with the schema: ovn-nbctl, ovn-sbctl or ovs-vsctl.
func (db *Database) Ctl(args ...string) string {
	db.host.t.Helper()
	tool, ok := map[string][]string{
		"OVN_Northbound": {"ovn-nbctl"},
		"OVN_Southbound": {"ovn-sbctl"},
		"Open_vSwitch":   {"ovs-vsctl", "--no-wait"},
	}[db.Name]
	if !ok {
		db.host.t.Fatalf("no ctl tool knows the schema %s; use Transact", db.Name)
	}
	return db.host.Run(append(append(tool, "--db="+db.sockets()), args...)...)
}

// Transact runs OVSDB operations, each a JSON object, as one transaction that
// must succeed. It returns the results as JSON.
func (db *Database) Transact(operations ...string) string {
	db.host.t.Helper()
	request := fmt.Sprintf("[%q,%s]", db.Name, strings.Join(operations, ","))
	out := db.host.Run("ovsdb-client", "transact", db.sockets(), request)
	var results []struct{ Error, Details string }
	db.host.must(json.Unmarshal([]byte(out), &results))
	for i, r := range results {
		if r.Error != "" {
			db.host.t.Fatalf("%s: operation %d: %s: %s", db.Name, i+1, r.Error, r.Details)
		}
	}
	return out
}

// Leader waits until a running member leads the cluster, and returns it.
func (db *Database) Leader() (leader *DatabaseServer) {
	db.host.t.Helper()
	db.host.lab.Until("a leader of "+db.Name, func() bool {
		for _, s := range db.Servers {
			status, err := db.host.Try("ovs-appctl", "--timeout=2", "-t", s.Control, "cluster/status", db.Name)
			if err == nil && strings.Contains(status, "Role: leader") {
				leader = s
				return true
			}
		}
		return false
	})
	return leader
}

// Stop stops every server.
func (db *Database) Stop() {
	db.host.t.Helper()
	for _, s := range db.Servers {
		s.Stop()
	}
}

// Start starts every server that is not running.
func (db *Database) Start() {
	db.host.t.Helper()
	for _, s := range db.Servers {
		if !s.Running() {
			s.Start()
		}
	}
}
