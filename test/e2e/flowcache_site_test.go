//go:build lab && full

// The tests in flowcache_*_test.go send packets along the whole path, through OVN
// and the kernel's OVS datapath, so they run in the guest.

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const cacheOn, cacheOff = "fastpath_flow_cache = true\n", "fastpath_flow_cache = false\n"

// cacheSite is a site with what the tests of the flow cache have in common.
type cacheSite struct{ *site }

func newCacheSite(t *testing.T, spec lab.CloudSpec) *cacheSite {
	t.Helper()
	return &cacheSite{newSite(t, spec)}
}

// step ends the test if an earlier one has failed, since each builds on the last.
func (s *cacheSite) step(name string, run func()) {
	s.t.Helper()
	s.t.Log(name)
	if run(); s.t.Failed() {
		s.t.FailNow()
	}
}

// reloadCache returns once the cache runs, or is gone, as the configuration says.
func (s *cacheSite) reloadCache(config string) {
	s.t.Helper()
	s.reload(config)
	s.Eventually("the reload", func() error {
		c := s.cache()
		if off := strings.Contains(config, cacheOff); off != (c == nil) || (!off && !c.Active) {
			return fmt.Errorf("the cache's status is %+v", c)
		}
		return nil
	})
}

func (s *cacheSite) status() (st status.Status) {
	s.t.Helper()
	s.agent.Status(&st)
	return st
}

// cache ends the test if the programs cannot run, since no wait would help.
func (s *cacheSite) cache() *state.FlowCacheStatus {
	s.t.Helper()
	c := s.status().Dataplane.FlowCache
	if c != nil && (strings.Contains(c.Reason, "load") || strings.Contains(c.Reason, "probe")) {
		s.t.Fatalf("the cache is down: %s", c.Reason)
	}
	return c
}

// tryOften is Eventually for a check that sends many packets, once the cache runs.
func (s *cacheSite) tryOften(what string, check func() error) {
	s.t.Helper()
	const attempts = 20
	s.Until("the cache to be attached", func() bool {
		c := s.cache()
		return c != nil && c.Active && !strings.Contains(fmt.Sprint(c), "not attached yet")
	})
	var err error
	for range attempts {
		if err = check(); err == nil {
			return
		}
	}
	s.t.Fatalf("%d attempts brought no %s: %v", attempts, what, err)
}

func (s *cacheSite) hits() uint64 { return s.cache().Packets["hit"] }

// waitDevice waits until a device is left out for a reason with these words or, if
// there are none, until it is cached.
func (s *cacheSite) waitDevice(name, words string) {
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

// waitPath is waitDevice for a kind of path.
func (s *cacheSite) waitPath(kind state.PathKind, words string) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("the cache's verdict %q on the path %s", words, kind), func() error {
		c := s.cache()
		if c == nil || !slices.ContainsFunc(c.Paths, func(p state.CachedPath) bool {
			return p.Kind == kind && strings.Contains(p.LeftOut, words) && (words == "") == (p.LeftOut == "")
		}) {
			return fmt.Errorf("its status is %+v", c)
		}
		return nil
	})
}

// expectCached sends TCP to each address and back, until the cache has carried some of it.
func (s *cacheSite) expectCached(vm *lab.VM, addrs ...netip.Addr) {
	s.t.Helper()
	s.Client.WaitPing(addrs...)
	for _, addr := range addrs {
		before := s.hits()
		s.tryOften("hits for "+addr.String(), func() error {
			s.Client.Transfer(addr, 4<<20)
			if c := s.cache(); c.Packets["hit"] < before+10 {
				return fmt.Errorf("the cache's status is %+v", c)
			}
			return nil
		})
	}
	s.waitDevice(vm.Tap, "")
}

// expectOutput runs a subcommand, whose output must hold all the words.
func (s *cacheSite) expectOutput(args []string, words ...string) {
	s.t.Helper()
	out := s.agent.Ctl(args...)
	for _, w := range words {
		if !strings.Contains(out, w) {
			s.t.Errorf("%q does not say %q:\n%s", args, w, out)
		}
	}
}

// dropInvalid is the rule of a usual host firewall. It also stands the fast path down.
func (s *cacheSite) dropInvalid() {
	s.t.Helper()
	s.node.Sh(`nft 'table inet host { chain forward { type filter hook forward priority 0; ct state invalid drop; }; }'`)
	s.Until("the fast path stands down", func() bool { return s.status().Dataplane.Mode != state.ModeEBPF })
}
