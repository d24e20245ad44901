//go:build lab && full

package e2e

import (
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// forEachSteadyChange runs a test for both underlay drivers, with new gateways and with new floating IPs.
func forEachSteadyChange(t *testing.T, test func(*testing.T, *laggingSite, func() netip.Addr)) {
	kinds := map[string]func(*laggingSite) netip.Addr{
		"gateways":     (*laggingSite).addRouter,
		"floating IPs": (*laggingSite).addFloatingIP,
	}
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		for kind, add := range kinds {
			t.Run(driver+"/"+kind, func(t *testing.T) {
				s := newLaggingSite(t, driver)
				test(t, s, func() netip.Addr { return add(s) })
			})
		}
	}
}

// The delays are logged, and not judged. They include those of OVN and BGP.
func TestSixtyChangesOverASlowLink(t *testing.T) {
	forEachSteadyChange(t, func(t *testing.T, s *laggingSite, add func() netip.Addr) {
		guest := s.tenant.VM("guest", s.node)
		fip := s.router.FloatingIP(guest)
		s.waitRoutes(fip.Addr)
		watcher := s.Leaf.Watch()
		changes := s.keepAdding(add)
		changes.waitArrivals(30)
		watcher.ExpectNone()

		timeToWithdraw := func(vm *lab.VM, addrs ...netip.Addr) time.Duration {
			vm.Unplug()
			left := time.Now()
			s.waitWithdrawn(addrs...)
			return time.Since(left)
		}
		t.Logf("a VM was withdrawn after %v, and a VM's floating IP after %v",
			timeToWithdraw(s.vm, s.vm.Addrs()...), timeToWithdraw(guest, fip.Addr))

		changes.waitArrivals(30)
		changes.finish()
		if got := watcher.Withdrawn(); len(got) != len(s.vm.Addrs())+1 {
			t.Errorf("the leaf saw withdrawals of %v, want only those of the two VMs", got)
		}
		delays := slices.Sorted(maps.Values(changes.delays))
		t.Logf("%d addresses: median %v, longest %v", len(delays), delays[len(delays)/2], delays[len(delays)-1])
	})
}

func TestAgentStartsAndReconnectsWhileChangesKeepComing(t *testing.T) {
	forEachSteadyChange(t, func(t *testing.T, s *laggingSite, add func() netip.Addr) {
		changes := s.keepAdding(add)
		changes.waitArrivals(3)
		watcher := s.Leaf.Watch()

		// Only an agent with a complete view removes what the previous one has left.
		s.agent.Stop()
		s.vm.Unplug()
		began := time.Now()
		s.agent.Start()
		t.Logf("ready after %v", time.Since(began))
		s.waitWithdrawn(s.vm.Addrs()...)
		changes.waitArrivals(3)

		// A standalone server keeps no history, so the agent has to download everything again.
		lost := time.Now()
		s.slowNB.Disconnect()
		s.slowSB.Disconnect()
		s.waitStatus("a new connection", func(st status.Status) bool { return st.Ready && st.Databases[1].Since.After(lost) })
		t.Logf("ready again after %v", time.Since(lost))
		changes.waitArrivals(10)

		changes.finish()
		if got := watcher.Withdrawn(); len(got) != len(s.vm.Addrs()) {
			t.Errorf("the leaf saw withdrawals of %v, want only those of the VM", got)
		}
	})
}

// The server is never silent for long, and nothing changes.
func TestVeryLateRepliesMakeTheNodeNotReady(t *testing.T) {
	t.Parallel()
	s := newLaggingSite(t, lab.DriverSB)
	s.slowSB.SetDelay(status.MaxLag + time.Second)
	isBehind := func(st status.Status) bool {
		since := st.Databases[1].BehindSince
		return !st.Ready && !since.IsZero() && time.Since(since) > status.MaxLag
	}
	s.waitStatus("the lag to show", isBehind)

	// A reply that arrives is just as late, so it must not make the node ready.
	for range 8 {
		time.Sleep(time.Second)
		var st status.Status
		if err := s.agent.TryStatus(&st); err != nil || !isBehind(st) {
			t.Fatalf("status = %+v, %v", st, err)
		}
	}

	s.slowSB.SetDelay(0)
	s.waitStatus("the lag to end", func(st status.Status) bool { return st.Ready && st.Databases[1].BehindSince.IsZero() })
}
