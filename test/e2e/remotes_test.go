//go:build lab && full

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// copyToNode serves a copy of one of the cloud's databases on the node's loopback.
func (s *site) copyToNode(from *lab.Database, spec lab.DatabaseSpec) *lab.Database {
	s.t.Helper()
	db := s.node.Database(spec)
	s.node.Sh(`
		ovsdb-client backup %[2]s %[1]s > /run/backup
		ovsdb-client --force restore %[3]s %[1]s < /run/backup`, from.Name, from.Servers[0].Socket, db.Servers[0].Socket)
	return db
}

// waitConnected waits until the agent is ready and reads db, and returns the
// status of that connection.
func (s *site) waitConnected(db *lab.Database) status.Database {
	s.t.Helper()
	isDB := func(d status.Database) bool {
		return d.Name == db.Name && d.Connected && slices.ContainsFunc(db.Servers, func(m *lab.DatabaseServer) bool { return strings.Contains(d.Remote, m.Remote) })
	}
	st := s.waitStatus("a connection to "+db.Remote(), func(st status.Status) bool { return st.Ready && slices.ContainsFunc(st.Databases, isDB) })
	return st.Databases[slices.IndexFunc(st.Databases, isDB)]
}

func tlsOptions(db string, c lab.Credentials) string {
	return fmt.Sprintf("ovn_%[1]s_private_key = %[2]s\novn_%[1]s_certificate = %[3]s\novn_%[1]s_ca_cert = %[4]s\n", db, c.Key, c.Cert, c.CA)
}

func TestEveryKindOfRemote(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
	for _, tc := range []struct {
		driver, db, schema, key string
		from                    *lab.Database
		// A port is withdrawn while this column of its row is false.
		table, column string
	}{
		{lab.DriverNB, "nb", lab.SchemaNB, "ovn-nb-remote", s.NB, "Logical_Switch_Port", "enabled"},
		{lab.DriverSB, "sb", lab.SchemaSB, "ovn-remote", s.SB, "Port_Binding", "up"},
	} {
		follows := func(db *lab.Database) {
			t.Helper()
			s.waitConnected(db)
			db.Ctl("set", tc.table, "vm", tc.column+"=false")
			s.waitWithdrawn(s.vm.IPv4)
			db.Ctl("set", tc.table, "vm", tc.column+"=true")
			s.waitRoutes(s.vm.IPv4)
		}
		restart := func(config string) {
			s.agent.Stop()
			s.start(lab.AgentSpec{Driver: tc.driver, Config: "[ovn]\n" + config, NoWait: true})
		}

		// The option beats external_ids, and the local database may be on TCP too.
		plain := s.copyToNode(tc.from, lab.DatabaseSpec{Schema: tc.schema, Transport: lab.TCP})
		s.start(lab.AgentSpec{
			Driver: tc.driver,
			Config: fmt.Sprintf("ovsdb_connection = tcp:127.0.0.1:6640\n[ovn]\novn_%s_connection = %s\n", tc.db, plain.Remote()),
		})
		follows(plain)

		// A change of external_ids is followed, here to a cluster with TLS.
		cluster := s.copyToNode(tc.from, lab.DatabaseSpec{Schema: tc.schema, Transport: lab.SSL, Members: 3})
		restart(tlsOptions(tc.db, cluster.TLS))
		s.waitConnected(tc.from)
		s.node.VSCtl("set", "Open_vSwitch", ".", fmt.Sprintf("external_ids:%s=%q", tc.key, cluster.Remote()))
		follows(cluster)
		for _, member := range cluster.Servers {
			member.Stop()
			cluster.Leader()
			follows(cluster)
			member.Start()
			s.node.Run("ovsdb-client", "wait", member.Socket, cluster.Name, "connected")
		}

		restart(tlsOptions(tc.db, cluster.TLS) + "ovn_verify_hostname = true\n")
		s.waitNotReady(cluster.Name, "certificate", "127.0.0.1")
		distrustful := cluster.TLS
		distrustful.CA = s.NewCA().Issue("other").CA
		restart(tlsOptions(tc.db, distrustful))
		s.waitNotReady(cluster.Name, "unknown authority")
		s.agent.Stop()
		cluster.Stop()
	}
}

func TestOldSchemaIsShownAndAnUpgradeTakesEffect(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: []*lab.Node{s.node}})
	var schema struct {
		Name    string                    `json:"name"`
		Version string                    `json:"version"`
		Tables  map[string]map[string]any `json:"tables"`
	}
	if err := json.Unmarshal([]byte(s.node.ReadFile(lab.SchemaNB)), &schema); err != nil {
		t.Fatal(err)
	}
	schema.Version = "6.1.0" // As in OVN 22.03, which lacks these columns.
	delete(schema.Tables["Logical_Router_Port"]["columns"].(map[string]any), "status")
	delete(schema.Tables["NAT"]["columns"].(map[string]any), "gateway_port")
	text, err := json.Marshal(schema)
	if err != nil {
		t.Fatal(err)
	}
	old := filepath.Join(s.Dir(), "old.ovsschema")
	s.node.WriteFile(old, string(text))
	s.node.Run("ovsdb-client", "convert", s.NB.Remote(), old)

	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	if got := s.waitConnected(s.NB); got.Schema != schema.Version || len(got.Disabled) != 1 {
		t.Errorf("the connection is %+v, want the old schema with one feature disabled", got)
	}
	if text := s.agent.Ctl("status"); !containsAll(text, []string{"router gateways"}) {
		t.Errorf("the status does not name what is disabled:\n%s", text)
	}

	watcher := s.Leaf.Watch()
	s.node.Run("ovsdb-client", "convert", s.NB.Remote(), lab.SchemaNB)
	router.SetGateways(s.node)
	s.waitRoutes(router.Gateway.Addrs()...)
	if got := s.waitConnected(s.NB); len(got.Disabled) > 0 {
		t.Errorf("after the upgrade, still disabled: %q", got.Disabled)
	}
	watcher.ExpectNone()
}
