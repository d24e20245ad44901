//go:build lab && full

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestGuestTheCacheComesAndGoesWithoutLoss(t *testing.T) {
	s := newCacheSite(t, lab.CloudSpec{})
	s.SecurityGroup("guarded", []string{"icmp", "tcp.dst == 7 || udp.dst == 7"}, s.vm)
	const sysctls = "grep -r . /proc/sys/net/netfilter/nf_conntrack_tcp*"
	before := s.node.Sh(sysctls)
	s.start(lab.AgentSpec{Under: []string{"setpriv", "--bounding-set=-all,+net_admin,+bpf,+perfmon"}})

	s.step("it is on by default, with three capabilities, and sets no sysctl", func() {
		s.expectCached(s.vm, s.vm.Addrs()...)
		if after := s.node.Sh(sysctls); after != before {
			t.Errorf("conntrack's sysctls were:\n%s\nand are:\n%s", before, after)
		}
		s.expectOutput([]string{"check", "--config-file", lab.AgentConfig}, "flow cache", "it loads")
	})
	s.step("reloads, a new size, a restart and a crash lose nothing", func() {
		routes, streams := s.Leaf.Watch(), []*lab.Stream{s.Client.Stream(s.vm.IPv4), s.Client.Stream(s.vm.IPv6)}
		for _, change := range []func(){
			func() { s.reloadCache(cacheOff); s.reloadCache(cacheOn) },
			func() {
				s.reloadCache("fastpath_flow_cache_flows = 2048\n")
				s.Until("the new size", func() bool { return s.cache().Flows == 2048 })
			},
			s.agent.Restart,
			func() { s.agent.Kill(); s.agent.Start() },
		} {
			change()
			s.agent.WaitReady()
			s.Until("hits", func() bool { return s.cache() != nil && s.hits() > 10 })
		}
		for _, stream := range streams {
			stream.ExpectNoLoss()
		}
		routes.ExpectNone()
	})
	s.step("status and explain tell of it", func() {
		s.expectCached(s.vm, s.vm.Addrs()...)
		s.expectOutput([]string{"status"}, "Flow cache")
		s.expectOutput([]string{"explain", s.vm.IPv4.String()}, "tap "+s.vm.Tap)
	})
	s.step("so do the metrics, with the cache in the root helper", func() {
		s.agent.Stop()
		s.node.AdmitNobody(s.NB)
		s.node.AllowHelper()
		s.start(lab.AgentSpec{Config: "metrics_address = 127.0.0.1:9179\n", Under: lab.AsNobody()})
		s.expectCached(s.vm, s.vm.IPv4)
		page := s.node.Sh(`python3 -c 'import urllib.request as r; print(r.urlopen("http://127.0.0.1:9179/metrics").read().decode())'`)
		for _, sample := range []string{`active 1`, `path_cached{path="routed"} 1`, `devices{state="cached"} 2`, `packets_total{result="hit"} [1-9]`, `packets_total{result="miss"} [1-9]`} {
			if !regexp.MustCompile("(?m)^ovn_bgp_agent_flow_cache_" + sample).MatchString(page) {
				t.Errorf("the metrics lack %s:\n%s", sample, page)
			}
		}
	})
	s.step("a real tap comes, carries large segments, and goes", func() {
		vm := s.public.TapVM("on-tap", s.node)
		s.expectCached(vm, vm.Addrs()...)
		vm.Delete()
		s.Until("the tap is forgotten", func() bool {
			return !slices.ContainsFunc(s.cache().Devices, func(d state.CachedDevice) bool { return string(d.Device) == vm.Tap })
		})
	})
	s.step("a floating IP is explained by its VM's tap", func() {
		tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.18.64.0/24"}})
		router := s.Router(lab.RouterSpec{Name: "router", External: s.public, Gateways: s.Nodes}, tenant)
		vm := tenant.TapVM("floating", s.node)
		fip := router.FloatingIP(vm)
		s.expectCached(vm, fip.Addr)
		s.expectOutput([]string{"explain", fip.Addr.String()}, "tap "+vm.Tap)
	})
	s.step("it starts by itself on a new datapath", func() {
		s.node.Run("ovs-appctl", "exit", "--cleanup")
		s.node.VSwitchd.Wait()
		s.Until("the cache to wait", func() bool { return strings.Contains(s.cache().Reason, "no device ovs-system") })
		s.node.VSwitchd.Start()
		s.expectCached(s.vm, s.vm.IPv4)
	})
	s.step("--dataplane=ovs turns it off", func() {
		s.agent.RestartWith("--dataplane=ovs")
		s.Client.Transfer(s.vm.IPv4, 1<<20)
		if c, programs := s.cache(), s.node.Run("bpftool", "net"); c != nil || strings.Contains(programs, "ovn_bgp") {
			t.Errorf("the cache's status is %+v, and the node has:\n%s", c, programs)
		}
	})
}

// "make test-full" also runs this on Linux 6.1, which has no tcx.
func TestGuestTheAgentGoesOnWithoutTheCache(t *testing.T) {
	s := newCacheSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{Config: cacheOn})
	s.Client.WaitPing(s.vm.Addrs()...)
	if !strings.HasPrefix(s.node.Run("uname", "-r"), "6.1.") {
		s.expectCached(s.vm, s.vm.Addrs()...)
		return
	}
	s.Client.Transfer(s.vm.IPv4, 1<<20)
	if st := s.status(); !st.Ready || st.Dataplane.Mode != state.ModeEBPF || st.Dataplane.FlowCache.Active {
		t.Errorf("the status is %+v", st)
	}
	s.expectOutput([]string{"status"}, "lacks tcx")
}

func TestACacheThatCannotRunMattersOnlyIfItIsRequired(t *testing.T) {
	t.Parallel()
	s := newCacheSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{Flags: []string{"--dataplane=ebpf"}})
	if lab.KernelDatapath() {
		s.expectCached(s.vm, s.vm.IPv4)
		return
	}

	const reason = "there is no device ovs-system"
	s.Until("the reason", func() bool { return strings.Contains(s.cache().Reason, reason) })
	s.expectOutput([]string{"status"}, reason)
	s.expectCommand(0, withConfig("check"), reason, "0 failures")
	s.expectCommand(0, withConfig("plan"))
	warning := regexp.MustCompile(`WARN.*flow cache`)
	if st := s.status(); !st.Ready || warning.MatchString(s.agent.Log()) {
		t.Errorf("the status is %+v, and the log is:\n%s", st, s.agent.Log())
	}

	s.reload(cacheOn)
	s.Until("the agent to be not ready", func() bool { return strings.Contains(fmt.Sprint(s.status()), "the flow cache is down: "+reason) })
	s.Until("a warning", func() bool { return warning.MatchString(s.agent.Log()) })
}

func TestEveryCommandGivesBackTheSysctlsOfAnEarlierCache(t *testing.T) {
	t.Parallel()
	s := newCacheSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	const prefix = "/proc/sys/net/netfilter/nf_conntrack_tcp_"
	set := func() {
		s.node.Sh("echo 1 >%[1]sbe_liberal; echo 1 >%[1]signore_invalid_rst; cat %[1]stimeout_established >%[1]stimeout_unacknowledged", prefix)
	}
	givenBack := func() bool { return strings.TrimSpace(s.node.ReadFile(prefix+"be_liberal")) == "0" }

	set()
	s.start(lab.AgentSpec{Config: cacheOff})
	s.Until("the agent to give them back", givenBack)
	s.agent.Stop()

	for _, cleanup := range [][]string{{"cleanup", "--for-rollback"}, {"cleanup"}} {
		set()
		if s.expectCommand(0, withConfig("plan"), "be_liberal"); givenBack() {
			t.Error("plan has changed a sysctl")
		}
		if s.expectCommand(0, withConfig(cleanup...), "be_liberal"); !givenBack() {
			t.Errorf("%v has left the sysctls", cleanup)
		}
	}
}
