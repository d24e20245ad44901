//go:build lab

package e2e

import (
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func (s *site) waitBindingsUsed(used bool) {
	s.t.Helper()
	s.waitStatus("readiness, with or without bindings", func(st status.Status) bool { return st.Ready && st.Bindings.Used == used })
}

// The VM's rows in the Northbound database name no host, so only its binding can
// place it.
func TestNorthboundDriverBelievesTheBindings(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.NBCtl("remove", "Logical_Switch_Port", s.vm.Name, "options", "requested-chassis",
		"--", "remove", "Logical_Switch_Port", s.vm.Name, "external_ids", `"neutron:host_id"`)
	s.start(lab.AgentSpec{})
	s.waitBindingsUsed(true)

	s.undisturbed(s.vm.Addrs(), func() {
		s.SB.Stop()
		s.waitNotReady("OVN_Southbound", "not connected")
		s.expectCommand(1, []string{"status"}, "keeping the last view")
		s.SB.Start()
		s.waitStatus("a new connection", func(st status.Status) bool { return st.Bindings.Database.Connected })
	})

	// A chassis that registers anew has another UUID, which the monitor must follow.
	s.node.Controller.Stop()
	s.SBCtl("--if-exists", "chassis-del", s.node.SystemID)
	s.waitStatus("the driver to do without", func(st status.Status) bool {
		return !st.Bindings.Used && st.Bindings.Reason == "the database does not know this chassis"
	})
	s.node.Controller.Start()
	s.waitBindingsUsed(true)
	s.waitRoutes(s.vm.Addrs()...)
	s.vm.Unplug()
	s.waitWithdrawn(s.vm.Addrs()...)
}

func TestNorthboundDriverDoesWithoutTheSouthboundDatabase(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{Config: "ovn_sb_connection = unix:/run/no-such.sock\n"})
	s.waitBindingsUsed(false)
	s.waitRoutes(s.vm.Addrs()...)
	s.Client.WaitPing(s.vm.Addrs()...)
	s.expectCommand(0, []string{"status"}, "State ready", "from the Northbound database alone: the database cannot be reached")
	s.expectCommand(0, withConfig("check"), "placed by the Northbound rows alone")
}
