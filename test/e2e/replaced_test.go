//go:build lab && full

package e2e

import (
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// The agent reads each database from one member of its cluster, and so cannot
// be saved by moving to another.
func TestServersReplaceTheirDatabases(t *testing.T) {
	forEachDriver(t, lab.CloudSpec{Members: 3}, func(s *faultSite, db followedDatabase, mode state.Mode) {
		s.begin(mode, lab.AgentSpec{
			Driver: db.driver,
			Config: "[ovn]\novn_nb_connection = " + s.NB.Servers[0].Remote + "\novn_sb_connection = " + s.SB.Servers[0].Remote + "\n",
		})
		read := []*lab.Database{s.SB}
		if db.driver == lab.DriverNB {
			read = append(read, s.NB)
		}

		// The bindings alone would follow the spare VM. Only the Northbound
		// driver's own rows tell it that a port is disabled.
		followsChanges := func() {
			s.toggleSpare()
			s.waitSpare()
			s.toggleSpare()
			s.waitSpare()
			s.NBCtl("lsp-set-enabled", s.spare.Name, "disabled")
			s.waitWithdrawn(s.spare.Addrs()...)
			s.expectExplanation(s.spare.IPv4, 1, "NOT announced", "disabled")
			s.NBCtl("lsp-set-enabled", s.spare.Name, "enabled")
		}
		for _, database := range read {
			s.endures(database.Name+" is converted", func() {
				database.Convert()
				followsChanges()
			})
			s.endures("a member of "+database.Name+" installs a snapshot", func() {
				database.InstallSnapshot(database.Servers[0], nil)
				followsChanges()
			})
		}
	})
}

func TestTheLocalDatabaseIsConverted(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	before := s.waitStatus("readiness", func(st status.Status) bool { return st.Ready }).Databases[0].Since

	watcher := s.Leaf.Watch()
	s.node.OVSDB.Convert()
	s.waitStatus("a new download", func(st status.Status) bool { return st.Ready && st.Databases[0].Since.After(before) })
	s.Client.WaitPing(s.vm.Addrs()...)
	watcher.ExpectNone()

	s.node.VSCtl("set", "Bridge", "br-ex", "other-config:hwaddr=02:00:00:00:00:77")
	s.Client.WaitPing(s.public.VM("new", s.node).Addrs()...)
}
