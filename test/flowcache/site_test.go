//go:build lab && full

// Package flowcache tests the flow cache on the whole path, through OVN and the
// kernel's OVS datapath.
package flowcache

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.WithAgent()) }

const (
	noTimers = "reconcile_interval = 999999\nfrr_reconcile_interval = 999999\n"
	cacheOn  = "fastpath_flow_cache = true\n"
)

// site is a cloud whose first node has a VM on a flat provider network.
type site struct {
	*lab.Lab
	*lab.Cloud
	t      *testing.T
	node   *lab.Node
	public *lab.Network
	vm     *lab.VM
	agent  *lab.Agent
}

func newSite(t *testing.T, spec lab.CloudSpec) *site {
	t.Helper()
	s := &site{Lab: lab.New(t), t: t}
	s.Cloud = s.Lab.Cloud(spec)
	s.node = s.Nodes[0]
	s.public = s.ProviderNetwork(lab.NetworkSpec{Name: "public", Subnets: []string{"192.0.2.0/24", "2001:db8:100::/64"}})
	s.vm = s.public.VM("vm", s.node)
	return s
}

// step ends the test if an earlier one has failed, since each builds on the last.
func (s *site) step(name string, run func()) {
	s.t.Helper()
	s.t.Log(name)
	if run(); s.t.Failed() {
		s.t.FailNow()
	}
}

func (s *site) start(config string) {
	s.t.Helper()
	s.agent = s.node.StartAgent(lab.AgentSpec{Config: noTimers + config})
}

// reload returns once the cache runs, or is gone, as the configuration says.
func (s *site) reload(config string) {
	s.t.Helper()
	s.node.WriteAgentConfig(lab.AgentSpec{Config: noTimers + config})
	s.agent.Signal(syscall.SIGHUP)
	s.Until("the reload", func() bool { return (s.cache() != nil) == strings.Contains(config, cacheOn) })
}

func (s *site) status() (st status.Status) {
	s.t.Helper()
	s.agent.Status(&st)
	return st
}

func (s *site) cache() *state.FlowCacheStatus { return s.status().Dataplane.FlowCache }

func (s *site) hits() uint64 { return s.cache().Packets["hit"] }

// waitDevice waits until a device is left out for a reason with these words or, if
// there are none, until it is cached.
func (s *site) waitDevice(name, words string) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("the cache's verdict %q on %s", words, name), func() error {
		c := s.cache()
		if c == nil || !c.Active || !slices.ContainsFunc(c.Devices, func(d state.CachedDevice) bool {
			return string(d.Device) == name && strings.Contains(d.LeftOut, words) && (words == "") == (d.LeftOut == "")
		}) {
			return fmt.Errorf("its status is %+v", c)
		}
		return nil
	})
}

// expectCached sends TCP to each address and back, until the cache has carried some of it.
func (s *site) expectCached(vm *lab.VM, addrs ...netip.Addr) {
	s.t.Helper()
	s.Client.WaitPing(addrs...)
	for _, addr := range addrs {
		before := s.hits()
		s.Eventually("hits for "+addr.String(), func() error {
			s.Client.Transfer(addr, 4<<20)
			if c := s.cache(); c.Packets["hit"] < before+10 {
				return fmt.Errorf("the cache's status is %+v", c)
			}
			return nil
		})
	}
	s.waitDevice(vm.Tap, "")
}

// expectCommand runs a subcommand, whose output must hold all the words.
func (s *site) expectCommand(args []string, words ...string) {
	s.t.Helper()
	out := s.agent.Ctl(args...)
	for _, w := range words {
		if !strings.Contains(out, w) {
			s.t.Errorf("%q does not say %q:\n%s", args, w, out)
		}
	}
}

// dropInvalid is the rule of a usual host firewall. It also stands the fast path down.
func (s *site) dropInvalid() {
	s.t.Helper()
	s.node.Sh(`nft 'table inet host { chain forward { type filter hook forward priority 0; ct state invalid drop; }; }'`)
	s.Until("the fast path stands down", func() bool { return s.status().Dataplane.Mode != state.ModeEBPF })
}
