package databases

import (
	"testing"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/sb"
)

func startBindingsServer(t *testing.T) *fakeServer {
	t.Helper()
	return startServer(t, sb.NewBindings(nil), tables{
		"Chassis":      {"here": {"name": "node"}},
		"Port_Binding": {"vm": {"logical_port": "vm", "chassis": "here", "up": true}},
	})
}

func hasCurrentBindings(view View) bool {
	return view.Local.Chassis.Bound != nil && view.Local.Chassis.Bound.LostAt.IsZero()
}

func TestBindingsSayWhenTheyWereLost(t *testing.T) {
	server := startBindingsServer(t)
	n := openNorthboundNode(t, server.remote)
	n.await("the bindings", hasCurrentBindings)

	before := time.Now()
	server.stop()
	lost := n.await("their loss", func(view View) bool { return !hasCurrentBindings(view) }).Local.Chassis.Bound
	if lost == nil || lost.LostAt.Before(before) || len(lost.Ports) != 1 {
		t.Fatalf("the server stopped at %v, and the bindings are %+v", before, lost)
	}

	// Another server that is down does not make the rows any newer.
	n.cfg.OVN.SB.Remote = "unix:/run/no-such.sock"
	if got := n.Read(n.cfg).Local.Chassis.Bound; !got.LostAt.Equal(lost.LostAt) {
		t.Errorf("they were lost at %v, and now at %v", lost.LostAt, got.LostAt)
	}
	n.cfg.OVN.SB.Remote = config.Remote(startBindingsServer(t).remote)
	n.await("new bindings", hasCurrentBindings)
}
