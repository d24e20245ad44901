//go:build lab && full

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// followedDatabase is the OVN database that a driver reads.
type followedDatabase struct {
	*lab.Database
	driver, option, schema string
}

// forEachDriver runs a test at a site of its own for each of the two databases.
// One has the fast path and the other has not, so that neither hides the other.
func forEachDriver(t *testing.T, spec lab.CloudSpec, test func(*faultSite, followedDatabase, state.Mode)) {
	t.Parallel()
	t.Run("northbound", func(t *testing.T) {
		t.Parallel()
		s := newFaultSite(t, spec)
		test(s, followedDatabase{s.NB, lab.DriverNB, "ovn_nb_connection", lab.SchemaNB}, state.ModeEBPF)
	})
	t.Run("southbound", func(t *testing.T) {
		t.Parallel()
		s := newFaultSite(t, spec)
		test(s, followedDatabase{s.SB, lab.DriverSB, "ovn_sb_connection", lab.SchemaSB}, state.ModeOVS)
	})
}

func (db followedDatabase) agentSpec(remote string) lab.AgentSpec {
	return lab.AgentSpec{Driver: db.driver, Config: fmt.Sprintf("ovsdb_connection_timeout = 5\n[ovn]\n%s = %s\n", db.option, remote)}
}

// waitDatabase waits until the agent is connected to db in a way that suits cond.
func (s *faultSite) waitDatabase(db followedDatabase, what string, cond func(status.Database) bool) (got status.Database) {
	s.t.Helper()
	s.waitStatus(what, func(st status.Status) bool {
		return slices.ContainsFunc(st.Databases, func(d status.Database) bool {
			got = d
			return d.Name == db.Name && d.Connected && cond(d)
		})
	})
	return got
}

func TestOutagesOfTheDatabase(t *testing.T) {
	forEachDriver(t, lab.CloudSpec{}, func(s *faultSite, db followedDatabase, mode state.Mode) {
		// The agent has a socket of its own, which a restarted server lacks at
		// first. So the cloud can change before the agent is back.
		server, socket := db.Servers[0], "unix:"+filepath.Join(s.Dir(), "agent.sock")
		admit := func() { s.node.Run("ovs-appctl", "-t", server.Control, "ovsdb-server/add-remote", "p"+socket) }
		comeBackChanged := func() {
			server.Start()
			s.toggleSpare()
			admit()
		}
		admit()
		spec := db.agentSpec(socket)
		s.begin(mode, spec)

		s.endures("killed", func() {
			server.Kill()
			s.waitNotReady(db.Name, "not connected")
			comeBackChanged()
		})
		s.endures("down at the start", func() {
			server.Stop()
			s.restartUnready(spec)
			s.waitNotReady(db.Name, "not been read")
			comeBackChanged()
		})
		s.restartUnready(lab.AgentSpec{Driver: db.driver})
		s.waitCalm()
		s.endures("frozen, for less than the agent's patience", func() {
			server.Pause()
			s.waitDatabase(db, "a silent server", func(d status.Database) bool { return !d.SilentSince.IsZero() })
			s.expectCommand(1, []string{"status"}, "NOT READY", "has not answered")
			server.Resume()
			s.waitDatabase(db, "an answer", func(d status.Database) bool { return d.SilentSince.IsZero() })
		})
		s.restartUnready(spec)
		s.waitCalm()
		s.endures("frozen", func() {
			server.Pause()
			s.waitNotReady(db.Name, "not connected")
			server.Resume()
			s.toggleSpare()
		})
		s.endures("compacted", func() {
			s.node.Run("ovs-appctl", "-t", server.Control, "ovsdb-server/compact")
			s.toggleSpare()
		})
		s.endures("back, but empty", func() {
			// OVN's own daemons would take the cloud apart.
			s.Northd.Pause()
			s.node.Controller.Pause()
			server.Stop()
			s.node.Sh("mv %[1]s %[1]s.kept; ovsdb-tool create %[1]s %[2]s", server.File, db.schema)
			server.Start()
			admit()
			s.waitNotReady(db.Name, "holds no switch")
			s.restartUnready(spec)
			s.waitNotReady(db.Name, "holds no switch")
			s.waitHost("all is held", s.healthy[s.spareUp])
			server.Stop()
			s.node.Sh("mv %[1]s.kept %[1]s", server.File)
			server.Start()
			admit()
			s.Northd.Resume()
			s.node.Controller.Resume()
		})
		s.endures("upgraded", func() {
			const version = "99.0.0"
			s.node.Run("ovsdb-client", "convert", server.Socket, s.newerSchema(db.schema, version))
			s.waitDatabase(db, "the new schema", func(d status.Database) bool { return d.Schema == version })
			s.toggleSpare()
		})

		// A relay beyond the leaf gives the agent a network to be cut off by.
		s.Client.Start("ovsdb-server", "--unixctl=none", "-vsyslog:off", "--remote=ptcp:6641:"+lab.ClientIPv4,
			"relay:"+db.Name+":"+server.Socket)
		s.restartUnready(db.agentSpec("tcp:" + lab.ClientIPv4 + ":6641"))
		s.waitCalm()
		s.endures("cut off", func() {
			s.Client.Sh("ip route add blackhole %s", s.node.IPv4)
			s.toggleSpare()
			s.waitNotReady(db.Name, "not connected")
			if db.driver == lab.DriverNB {
				s.waitHost("the bindings, which still arrive, are followed", s.healthy[s.spareUp])
			} else {
				s.waitHost("all is held", s.healthy[!s.spareUp])
			}
			s.Client.Sh("ip route del blackhole %s", s.node.IPv4)
		})
	})
}

// newerSchema writes a schema that has another column in every table.
func (s *faultSite) newerSchema(path, version string) string {
	s.t.Helper()
	var schema map[string]any
	if err := json.Unmarshal([]byte(s.node.ReadFile(path)), &schema); err != nil {
		s.t.Fatal(err)
	}
	delete(schema, "cksum")
	schema["version"] = version
	for _, table := range schema["tables"].(map[string]any) {
		table.(map[string]any)["columns"].(map[string]any)["novelty"] = map[string]string{"type": "string"}
	}
	text, err := json.Marshal(schema)
	newer := filepath.Join(s.Dir(), "newer.ovsschema")
	if err == nil {
		err = os.WriteFile(newer, text, 0o644)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return newer
}

func TestFollowsThroughRelays(t *testing.T) {
	forEachDriver(t, lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2)}, func(s *faultSite, db followedDatabase, mode state.Mode) {
		relays := []*lab.DatabaseServer{db.Relay().Servers[0], db.Relay().Servers[0]}
		s.begin(mode, db.agentSpec(relays[0].Socket+","+relays[1].Socket))
		first := s.waitDatabase(db, "a relay", func(d status.Database) bool { return d.Rows > 0 })

		elsewhere := s.public.VM("elsewhere", s.Nodes[1])
		s.expectExplanation(elsewhere.IPv4, 1, "NOT announced", "node2")
		s.endures("the relay in use is killed", func() {
			relays[slices.IndexFunc(relays, func(r *lab.DatabaseServer) bool { return r.Socket == first.Remote })].Kill()
			s.toggleSpare()
			s.waitDatabase(db, "the other relay", func(d status.Database) bool { return d.Remote != first.Remote })
		})
	})
}

func TestOutagesInADatabaseCluster(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{Members: 3})
	db := followedDatabase{s.SB, lab.DriverSB, "ovn_sb_connection", lab.SchemaSB}
	s.begin(state.ModeEBPF, db.agentSpec(db.Remote()))
	member := func(except *lab.DatabaseServer) *lab.DatabaseServer {
		got := s.waitDatabase(db, "a member", func(d status.Database) bool { return except == nil || d.Remote != except.Remote })
		return db.Servers[slices.IndexFunc(db.Servers, func(m *lab.DatabaseServer) bool { return m.Remote == got.Remote })]
	}
	rejoin := func() {
		db.Start()
		for _, m := range db.Servers {
			s.node.Run("ovsdb-client", "wait", m.Socket, db.Name, "connected")
		}
	}

	s.endures("the leader hands over", func() {
		leader := db.Leader()
		s.node.Run("ovs-appctl", "-t", leader.Control, "cluster/failure-test", "transfer-leadership")
		s.Until("another leader", func() bool { return db.Leader() != leader })
		s.toggleSpare()
	})
	s.endures("the leader is killed", func() {
		db.Leader().Kill()
		db.Leader()
		s.toggleSpare()
		s.waitCalm()
		rejoin()
	})
	s.endures("the member in use is frozen", func() {
		frozen := member(nil)
		frozen.Pause()
		member(frozen)
		frozen.Resume()
		rejoin()
		s.toggleSpare()
	})
	s.restartUnready(lab.AgentSpec{Driver: db.driver, Config: "[ovn]\novn_sb_connection = " + db.Remote() + "\n"})
	s.waitCalm()
	s.endures("it is frozen for less than the agent's patience, and the others go on", func() {
		frozen := member(nil)
		if db.Leader() == frozen {
			s.node.Run("ovs-appctl", "-t", frozen.Control, "cluster/failure-test", "transfer-leadership")
			s.Until("another leader", func() bool { return db.Leader() != frozen })
		}
		leader := db.Leader()
		frozen.Pause()
		s.node.Run("ovn-sbctl", "--db="+leader.Socket, "set", "SB_Global", ".", "external_ids:moved=on")
		member(frozen)
		s.agent.WaitLog("has gone on without it")
		frozen.Resume()
		rejoin()
	})
	s.endures("the member in use is left alone", func() {
		alone := member(nil)
		for _, m := range db.Servers {
			if m != alone {
				m.Kill()
			}
		}
		s.waitStatus("a complaint about the member", func(st status.Status) bool {
			return strings.Contains(strings.Join(st.NotReady, "\n"), "cut off")
		})
		rejoin()
		s.toggleSpare()
	})
}
