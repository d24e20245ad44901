//go:build lab && full

package e2e

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// The Northbound driver reads the flows of a router with two gateways on a connection of its own. A tenant can
// make such a router, so trouble with that connection may cost only the router's addresses, and must show.
func TestTroubleWithARoutersFlows(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
	private := s.TenantNetwork(lab.NetworkSpec{Name: "private", Subnets: []string{"198.19.0.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "router", External: s.public, Gateways: []*lab.Node{s.node}}, private)
	vip := router.LoadBalancer("balancer", s.public, private.VM("member", s.node)).VIP
	s.NBCtl("lrp-add", router.Name, "lrp-twin", "fa:16:3e:00:01:00", "192.0.2.200/24")
	s.NBCtl("lrp-set-gateway-chassis", "lrp-twin", "elsewhere", "--", "set", "Logical_Router_Port", "lrp-twin",
		`external_ids:"neutron:is_ext_gw"=True`, `external_ids:"neutron:network_name"=`+s.public.Switch)
	s.NBCtl("lr-route-del", router.Name, "0.0.0.0/0")
	s.NBCtl("lr-route-add", router.Name, "0.0.0.0/0", "192.0.2.1", router.GatewayPort)
	s.Sync()

	expect := func(fault string, announced ...netip.Addr) {
		t.Helper()
		s.waitStatus("a ready node with the fault "+fault, func(st status.Status) bool {
			hasFault := slices.ContainsFunc(st.Faults, func(f state.Fault) bool { return strings.Contains(f.Cause, fault) })
			return st.Ready && hasFault == (fault != "")
		})
		s.waitRoutes(append(announced, s.vm.IPv4, router.Gateway.IPv4)...)
	}
	const unread, old = "have not been read", "cannot be read at present"

	s.start(lab.AgentSpec{Config: "[ovn]\novn_sb_connection = unix:/nowhere.sock\n"})
	expect(unread)
	s.waitWithdrawn(vip)
	s.agent.Stop()

	// The bindings connect while the Northbound database is held back. The flows then find another way behind the link.
	link := filepath.Join(s.Dir(), "sb.sock")
	point := func(remote string) { s.Local().Run("ln", "-sf", strings.TrimPrefix(remote, "unix:"), link) }
	startWithFlowsVia := func(way *lab.SlowDatabase) {
		point(s.SB.Servers[0].Socket)
		s.NB.Servers[0].Pause()
		s.start(lab.AgentSpec{Config: "[ovn]\novn_sb_connection = unix:" + link + "\n", NoWait: true})
		s.waitStatus("the bindings", func(st status.Status) bool { return st.Bindings != nil && st.Bindings.Used })
		point(way.Remote())
		s.NB.Servers[0].Resume()
	}

	startWithFlowsVia(s.SB.Slow(time.Hour))
	expect(unread)
	s.agent.Stop()

	way := s.SB.Slow(0)
	startWithFlowsVia(way)
	expect("", vip)
	watcher := s.Leaf.Watch()
	way.SetDelay(time.Hour)
	expect(old, vip)
	way.SetDelay(0)
	way.Disconnect()
	expect("", vip)
	watcher.ExpectNone()
}
