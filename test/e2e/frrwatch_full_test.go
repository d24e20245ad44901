//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func TestReadinessFollowsFRR(t *testing.T) {
	t.Parallel()
	s := newFRRSite(t)
	s.start(lab.AgentSpec{})
	frr := s.node.FRR
	configure := func(lines ...string) func() {
		return func() { frr.Vtysh(append([]string{"configure"}, lines...)...) }
	}
	atLeaf := func(line string) func() {
		return func() { s.Leaf.FRR.Vtysh("configure", fmt.Sprint("router bgp ", lab.LeafAS), line) }
	}
	frr.Vtysh("configure", "bgp route-map delay-timer 2", "route-map export permit 10")
	s.inInstance("address-family ipv4 unicast", fmt.Sprintf("neighbor %v route-map export out", s.node.LeafIPv4))

	for _, tt := range []struct {
		reason        string
		cause, repair func()
	}{
		{"bgpd does not answer", frr.BGPd.Pause, frr.BGPd.Resume},
		{"zebra does not answer", frr.Zebra.Pause, frr.Zebra.Resume},
		{"zebra does not answer", frr.Zebra.Kill, frr.Start},
		{
			"no established session",
			atLeaf(fmt.Sprintf("neighbor %v shutdown", s.node.IPv6)), atLeaf(fmt.Sprintf("no neighbor %v shutdown", s.node.IPv6)),
		},
		{
			"check the export filter",
			configure("ipv6 prefix-list only-host-prefixes seq 1 deny any"), configure("no ipv6 prefix-list only-host-prefixes seq 1 deny any"),
		},
		// A route map takes effect only some time after its lines have changed.
		{"check the export filter", configure("route-map export deny 5"), configure("no route-map export deny 5")},
	} {
		tt.cause()
		s.waitNotReady(tt.reason)
		st := s.waitStatus("the status", func(status.Status) bool { return true })
		if !slices.ContainsFunc(st.Exposed, func(e status.Exposed) bool { return e.Stage == status.NotAdvertised }) {
			t.Errorf("although %q, the status has %+v", tt.reason, st.Exposed)
		}
		tt.repair()
		s.agent.WaitReady()
		s.waitRoutes(s.vm.Addrs()...)
	}
}

func TestLearnedRoutesReturnAfterARestartOfZebra(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: []lab.NodeSpec{{FRR: true, LearnDefaults: true}}})
	s.node.FRR.Vtysh("configure", "route-map mine permit 1")
	s.inInstance("address-family ipv6 unicast", "table-map mine")
	s.start(lab.AgentSpec{})
	hasDefaults := func() bool {
		return strings.Count(s.node.Sh("for f in -4 -6; do ip $f route show default; done"), "proto bgp") == 2
	}
	s.Until("the default routes", hasDefaults)

	s.expectLinesBack("a restart of zebra", func() {
		s.node.FRR.Zebra.Kill()
		s.node.Sh("for f in -4 -6; do ip $f route del default; done") // A new zebra would, a moment later.
		s.node.FRR.Zebra.Start()
		s.Until("the default routes to return", hasDefaults)
	})
}

func TestWatchingFRRAddsLittleToItsLog(t *testing.T) {
	t.Parallel()
	s := newFRRSite(t)
	s.node.FRR.Vtysh("configure", "log commands")
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)

	const peerPoll = "show bgp neighbors json"
	s.Eventually("three polls of the peers with no other line between them", func() error {
		lines := strings.Split(strings.TrimSpace(s.node.FRR.BGPd.Log()), "\n")
		last := strings.Join(lines[max(0, len(lines)-3):], "\n")
		if strings.Count(last, peerPoll) < 3 {
			return fmt.Errorf("bgpd has logged:\n%s", last)
		}
		return nil
	})
}

func TestVMsThatComeAndGoKeepTheNodeReady(t *testing.T) {
	t.Parallel()
	s := newFRRSite(t)
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	s.agent.WaitReady()
	spare := s.public.VM("spare", s.node)
	// The filter stands for an FRR that is slow to pass the address on.
	s.node.FRR.Vtysh("configure", fmt.Sprintf("ip prefix-list only-host-prefixes seq 1 deny %v/32", spare.IPv4.Next()))
	slow := s.public.VM("slow", s.node)
	if slow.IPv4 != spare.IPv4.Next() {
		t.Fatalf("the filter does not cover %v", slow.IPv4)
	}
	for range 3 {
		for _, change := range []func(){slow.Unplug, spare.Unplug, slow.Plug, spare.Plug} {
			change()
			for range 5 {
				time.Sleep(50 * time.Millisecond)
				if st := s.waitStatus("the status", func(status.Status) bool { return true }); !st.Ready {
					t.Fatalf("the node is not ready: %q", st.NotReady)
				}
			}
		}
	}
	s.waitNotReady(slow.IPv4.String(), "check the export filter")
}

func TestPrefixInsideAnAggregateIsAdvertised(t *testing.T) {
	t.Parallel()
	s := newFRRSite(t)
	s.start(lab.AgentSpec{})
	s.expectAggregatesCount("summary-only")
	s.node.FRR.Vtysh("configure", "route-map everything permit 1")
	s.expectAggregatesCount("suppress-map everything")
}

// expectAggregatesCount has FRR aggregate the provider subnets for a while.
func (s *site) expectAggregatesCount(option string) {
	s.t.Helper()
	instance := fmt.Sprint("router bgp ", lab.NodeAS)
	for i, subnet := range lab.PublicNetwork.Subnets {
		aggregate, addr := netip.MustParsePrefix(subnet).Masked(), s.vm.Addrs()[i]
		family := fmt.Sprintf("address-family %s unicast", []string{"ipv4", "ipv6"}[i])
		line := fmt.Sprintf("aggregate-address %v %s", aggregate, option)
		permit := fmt.Sprintf("%s prefix-list only-host-prefixes seq 1 permit %v", []string{"ip", "ipv6"}[i], aggregate)

		// The lab's export filter passes only host routes, so at first the aggregate reaches no peer.
		s.node.FRR.Vtysh("configure", instance, family, line)
		s.waitWithdrawn(addr)
		s.waitNotReady(addr.String(), "check the export filter")

		s.node.FRR.Vtysh("configure", permit)
		s.Leaf.WaitPrefix(aggregate, s.node)
		s.agent.WaitReady()
		s.expectExplanation(addr, 0)
		s.waitWithdrawn(addr)

		s.node.FRR.Vtysh("configure", "no "+permit, instance, family, "no "+line)
		s.waitRoutes(addr)
	}
}

// Only in a real VRF do the routes at the leaf depend on the agent's lines.
func TestGuestRoutesOutlastReloadsAndRestartsOfFRR(t *testing.T) {
	s := newFRRSite(t)
	frr := s.node.FRR
	frr.AddToFile("%s\nrouter bgp %d\n no bgp graceful-shutdown\nexit", lab.GracefulRestart, lab.NodeAS)
	// bgpd holds its sessions back until this timer has run, which would give the agent 5 s.
	frr.AddToFile("bgp route-map delay-timer 1")
	frr.Stop()
	frr.Start()
	s.start(lab.AgentSpec{Config: tagProviders})
	waitFresh := func() {
		s.Eventually("the leaf to hold no stale route", func() error {
			for prefix, paths := range s.Leaf.Routes() {
				if paths[0].Stale {
					return fmt.Errorf("%v is stale", prefix)
				}
			}
			return nil
		})
		s.Leaf.WaitAttributes("default", s.node, "64999:7", s.vm.Addrs()...)
	}
	waitFresh()

	s.expectLinesBack("a reload", s.reloadFRR)
	waitFresh()

	for _, daemons := range [][]*lab.Process{{frr.BGPd}, frr.Daemons()} {
		watcher := s.Leaf.Watch()
		s.expectLinesBack(fmt.Sprint("a restart of ", daemons), func() { frr.RestartGracefully(daemons...) })
		waitFresh()
		expectKept(t, watcher, s.vm.Addrs())
	}

	// bgpd does not ask a new zebra for the routes of a VRF by itself.
	watcher := s.Leaf.Watch()
	frr.RestartGracefully(frr.Zebra)
	later := s.public.VM("later", s.node)
	s.waitRoutes(later.Addrs()...)
	expectKept(t, watcher, s.vm.Addrs())
	frr.Zebra.Kill()
	later.Unplug()
	s.waitStatus("the VM to leave", func(st status.Status) bool { return len(st.Exposed) == len(s.vm.Addrs()) })
	frr.Start()
	s.waitWithdrawn(later.Addrs()...)
	waitFresh()

	s.expectAggregatesCount("summary-only")
}
