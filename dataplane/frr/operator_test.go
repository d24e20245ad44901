//go:build lab

package frr

import (
	"context"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/test/lab"
)

// The Keeper checks without a pause here, so it would put a VNI back between any two steps of the script.
func TestVNIsAreRestoredOnlyAfterAReload(t *testing.T) {
	h := newFRRHost(t)
	k := newKeeper()
	defer k.closeSessions()
	h.check(k, wantOfVNIs(1001, 1002))

	ctx, reloaded := context.WithCancel(t.Context())
	lab.Parallel(func() {
		defer reloaded()
		if log, err := h.frr.Reload(); err != nil || !strings.Contains(log, "no vni 1002") {
			t.Errorf("frr-reload.py ended with %v, and logged:\n%s", err, log)
		}
	}, func() {
		h.Do(func() {
			for task.Sleep(ctx, 10*time.Millisecond) {
				k.checkInTurn(t.Context())
			}
			k.checkInTurn(t.Context())
		})
	})
	if writes := k.Status().Writes; writes != 2 {
		t.Errorf("%d checks have written, want one before the reload and one after it", writes)
	}
	if running := h.frr.Vtysh("show running-config"); !strings.Contains(running, "vrf vrf-1001") || !strings.Contains(running, "vni 1002") {
		t.Errorf("FRR runs:\n%s", running)
	}
}

// In a container, the agent sees no process of FRR's.
func TestARemovalStandsForAReloadThatCannotBeSeen(t *testing.T) {
	h := newFRRHost(t)
	k := newKeeper()
	defer k.closeSessions()
	k.watcher.processes = fstest.MapFS{}
	reloading := func() (is bool) {
		k.watcher.nextConfigRead = time.Time{}
		h.Do(func() { is = k.watcher.reloading(t.Context()) })
		return is
	}

	h.check(k, wantOfVNIs(1001))
	h.frr.Vtysh("configure", "route-map another permit 1")
	if reloading() {
		t.Error("a new line counts as a reload")
	}
	h.frr.Vtysh("configure", "vrf vrf-1001", "no vni 1001")
	if !reloading() {
		t.Error("a removal does not count as a reload")
	}
	lab.New(t).Until("the reload to count as ended", func() bool { return !reloading() })
}

// The end of a batch of the agent's would have bgpd open its sessions with half of the operator's filters.
func TestALoadCountsUntilItEndsOrIsAbandoned(t *testing.T) {
	h := newFRRHost(t)
	k := newKeeper()
	defer k.closeSessions()
	loading := func() (is bool) {
		h.Do(func() { is = k.watcher.loading(t.Context()) })
		return is
	}
	send := func(command string) {
		h.do(func(ctx context.Context) error {
			session, err := vty.Dial(ctx, vty.BGPd)
			if err == nil {
				defer session.Close()
				operatorSession{session, t}.run("configure terminal", command)
			}
			return err
		})
	}

	send("XFRR_start_configuration")
	if !loading() {
		t.Error("a load that has begun does not count")
	}
	send("XFRR_end_configuration")
	if loading() {
		t.Error("a load that has ended counts")
	}
	send("XFRR_start_configuration")
	lab.New(t).Until("a silent load to count no longer", func() bool { return !loading() })
}
