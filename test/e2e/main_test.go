//go:build lab

// Package e2e runs the agent against real OVN, OVS and FRR, and judges it by
// packets, by what the BGP peer holds, and by what is on the node.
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

func TestMain(m *testing.M) { lab.Main(m, lab.WithAgent()) }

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
	s.public = s.ProviderNetwork(lab.PublicNetwork)
	s.vm = s.public.VM("vm", s.node)
	return s
}

// start starts the agent without its timers.
func (s *site) start(spec lab.AgentSpec) {
	s.t.Helper()
	spec.Config = lab.NoTimers + spec.Config
	s.agent = s.node.StartAgent(spec)
}

// waitStatus waits until the agent's status satisfies cond, and returns it.
func (s *site) waitStatus(what string, cond func(status.Status) bool) (got status.Status) {
	s.t.Helper()
	s.Eventually(what, func() error {
		got = status.Status{}
		if err := s.agent.TryStatus(&got); err != nil {
			return err
		}
		if !cond(got) {
			return fmt.Errorf("the status is %+v", got)
		}
		return nil
	})
	return got
}

// waitNotReady waits until one of the reasons holds all of the words.
func (s *site) waitNotReady(words ...string) {
	s.t.Helper()
	s.waitStatus(fmt.Sprintf("not ready because of %q", words), func(st status.Status) bool {
		return slices.ContainsFunc(st.NotReady, func(reason string) bool { return containsAll(reason, words) })
	})
}

func (s *site) waitFault(words ...string) {
	s.t.Helper()
	s.waitStatus(fmt.Sprintf("a fault with %q", words), func(st status.Status) bool {
		return slices.ContainsFunc(st.Faults, func(f state.Fault) bool { return containsAll(f.Object+": "+f.Cause, words) })
	})
}

func (s *site) waitMode(mode state.Mode) status.Status {
	s.t.Helper()
	return s.waitStatus("dataplane mode "+string(mode), func(st status.Status) bool { return st.Ready && st.Dataplane.Mode == mode })
}

func containsAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(text, w) })
}

// waitRoutes waits until the leaf routes the addresses to the site's node.
func (s *site) waitRoutes(addrs ...netip.Addr) {
	s.t.Helper()
	for _, addr := range addrs {
		s.Leaf.WaitRoute(addr, s.node)
	}
}

func (s *site) waitWithdrawn(addrs ...netip.Addr) {
	s.t.Helper()
	for _, addr := range addrs {
		s.Leaf.WaitWithdrawn(addr)
	}
}

// undisturbed fails the test if action loses a packet to or from the addresses,
// or withdraws any route.
func (s *site) undisturbed(addrs []netip.Addr, action func()) {
	s.t.Helper()
	s.waitRoutes(addrs...)
	s.Client.WaitPing(addrs...)
	watcher := s.Leaf.Watch()
	var streams []*lab.Stream
	for _, addr := range addrs {
		streams = append(streams, s.Client.Stream(addr))
	}
	action()
	for _, stream := range streams {
		stream.ExpectNoLoss()
	}
	watcher.ExpectNone()
}
