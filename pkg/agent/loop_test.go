package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/vswitch"
)

const (
	vm          = "192.0.2.10"
	withVM      = "withdraw all but [192.0.2.10], apply 1, announce [192.0.2.10]"
	withNothing = "withdraw all but [], apply 0, announce []"
	// onlyWired is a pass in which the VM is wired, but not announced.
	onlyWired = "withdraw all but [], apply 1, announce []"
)

// afterAtMost lets time pass until the loop has done something, and returns how long that took.
func (r *rig) afterAtMost(limit time.Duration) time.Duration {
	start := time.Now()
	synctest.Wait()
	for len(get(r, &r.calls)) == 0 && time.Since(start) < limit {
		time.Sleep(10 * time.Millisecond)
		synctest.Wait()
	}
	return time.Since(start)
}

func (r *rig) reload(change func(*config.Config)) error {
	cfg := r.Last().Config
	change(&cfg)
	return (&Agent{loop: r.loop}).Reload(r.t.Context(), cfg)
}

func TestEveryCauseRunsTheSamePass(t *testing.T) {
	withRig(t, func(r *rig) {
		r.expose(vm)
		r.expect("a port", withVM)
		r.wakeUp.Send()
		r.expect("a change of a session", withVM)
		r.set(func() {
			r.view.Local.Bridges = append(slices.Clone(r.view.Local.Bridges), vswitch.Bridge{Name: "br-new"})
		})
		r.local.Send()
		r.expect("a change of the switch", withVM)
		time.Sleep(reconcileInterval)
		r.expect("the periodic check", "reread, "+withVM)
		r.expose()
		r.expect("the port's leaving", withNothing)
		if out := r.Last(); out.Passes != 6 {
			r.t.Errorf("%d passes, want 6", out.Passes)
		}
	})
}

func TestEachFailureIsReportedAndRetried(t *testing.T) {
	for failing, calls := range map[string]string{
		"observe":  "observe",
		"peering":  withVM,
		"apply":    "withdraw all but [192.0.2.10], apply 1",
		"announce": withVM,
	} {
		withRig(t, func(r *rig) {
			r.set(func() { r.failAt = failing })
			r.expose(vm)
			r.expect(failing+" failed", calls)
			if out := r.Last(); len(out.Faults) != 1 || out.Faults[0].Cause != "broken" {
				r.t.Errorf("%s: faults = %v", failing, out.Faults)
			}
			for want := minRetryDelay; want < 4*maxRetryDelay; want *= 2 {
				if took, want := r.afterAtMost(time.Minute), min(want, maxRetryDelay); took < want*7/10 || took > want*13/10 {
					r.t.Errorf("%s: a retry came after %v, want about %v", failing, took, want)
				}
				r.expect("a retry of "+failing, calls)
			}
			r.set(func() { r.failAt = "" })
			r.afterAtMost(time.Minute)
			r.expect("the end of the fault", withVM)
			time.Sleep(10 * maxRetryDelay)
			r.expect("a quiet time", "")
			if out := r.Last(); len(out.Faults) > 0 || len(out.Wired.Exposed) != 1 {
				r.t.Errorf("%s: at the end, faults = %v and exposed = %v", failing, out.Faults, out.Wired.Exposed)
			}
		})
	}
}

func TestWhatTheHostHoldsBackIsNotAnnounced(t *testing.T) {
	withRig(t, func(r *rig) {
		held := map[state.VPNPrefix]string{{Prefix: netip.MustParsePrefix(vm + "/32")}: "broken"}
		r.set(func() { r.held = held })
		r.expose(vm, "192.0.2.11")
		r.expect("two ports", "withdraw all but [192.0.2.10 192.0.2.11], apply 2, announce [192.0.2.11]")
	})
}

func TestTheSpeakerIsLeftAloneUntilTheDatabasesAreLoaded(t *testing.T) {
	withRig(t, func(r *rig) {
		r.set(func() { r.view.Loaded = false })
		r.ovn.Send()
		r.expect("a partial view", "apply 0")
	})
}

func TestAMinorFaultIsRetried(t *testing.T) {
	withRig(t, func(r *rig) {
		r.set(func() { r.fault = []state.Fault{{Object: "rt_tables", Minor: true}} })
		r.expose(vm)
		r.expect("a port", withVM)
		if faults := r.Last().Faults; len(faults) != 1 {
			r.t.Errorf("faults = %v, want one", faults)
		}
		r.set(func() { r.fault = nil })
		time.Sleep(2 * minRetryDelay)
		r.expect("the retry", withVM)
		if faults := r.Last().Faults; len(faults) > 0 {
			r.t.Errorf("faults = %v, want none", faults)
		}
	})
}

func TestABurstOfDriftIsOnePass(t *testing.T) {
	withRig(t, func(r *rig) {
		r.drifting.Send()
		time.Sleep(driftDelay / 2)
		r.expect("the first drift", "")
		time.Sleep(driftDelay)
		r.expect("the burst", withNothing)
	})
}

func TestAHeldAddressGoesByItself(t *testing.T) {
	withRig(t, func(r *rig) {
		if err := r.reload(func(cfg *config.Config) { cfg.WithdrawHoldTime = time.Minute }); err != nil {
			r.t.Fatal(err)
		}
		r.expect("the reload", "configure, reconfigure, "+withNothing)
		r.expose(vm)
		r.expect("a port", withVM)
		r.expose()
		r.expect("its leaving", withVM)
		time.Sleep(time.Minute)
		r.expect("the hold time", onlyWired)
		time.Sleep(time.Minute)
		r.expect("the time for packets on their way", withNothing)
	})
}

func TestDrainReturnsAfterThePassThatWithdraws(t *testing.T) {
	withRig(t, func(r *rig) {
		r.expose(vm)
		r.expect("a port", withVM)
		r.set(func() { r.pause = time.Second })
		_, err := r.Drain(r.t.Context(), status.DrainOptions{Force: true})
		if err != nil || !r.Last().Wired.State.Drained {
			r.t.Errorf("drained = %v, %v", r.Last().Wired.State.Drained, err)
		}
		time.Sleep(get(r, &r.pause))
		r.expect("the drain", onlyWired+", "+onlyWired)
	})
}

func TestAFailedReloadKeepsTheOldSettings(t *testing.T) {
	withRig(t, func(r *rig) {
		if err := r.reload(func(cfg *config.Config) { cfg.Driver = config.DriverEVPN }); err == nil || !strings.Contains(err.Error(), "needs a restart") {
			r.t.Errorf("a new driver: %v", err)
		}
		r.expect("a new driver", withNothing)
		r.set(func() { r.failAt = "reconfigure" })
		if err := r.reload(func(cfg *config.Config) { cfg.ReconcileInterval = time.Second }); !errors.Is(err, errBroken) {
			r.t.Errorf("a speaker that refuses: %v", err)
		}
		r.expect("the refusal", "configure, reconfigure, configure, reconfigure, "+withNothing)
		time.Sleep(time.Minute)
		r.expect("the refused interval", "")

		r.set(func() { r.failAt = "" })
		if err := r.reload(func(cfg *config.Config) { cfg.ReconcileInterval = time.Second }); err != nil {
			r.t.Fatal(err)
		}
		r.expect("the reload", "configure, reconfigure, "+withNothing)
		time.Sleep(time.Second)
		r.expect("the new interval", "reread, "+withNothing)
	})
}

func TestAHungPassIsNotAliveAndBlocksNoReader(t *testing.T) {
	withRig(t, func(r *rig) {
		before := r.Last()
		r.set(func() { r.pause = 2 * livenessTimeout })
		r.expose(vm)
		time.Sleep(livenessTimeout + time.Second)
		if r.alive() == nil || r.Last() != before {
			r.t.Errorf("during the pass: alive = %v", r.alive())
		}
		time.Sleep(livenessTimeout)
		if err := r.alive(); err != nil {
			r.t.Errorf("after the pass: %v", err)
		}
	})
}

func (r *rig) expectPreference(after, want string) {
	r.t.Helper()
	synctest.Wait()
	got := "withdrawn"
	if announced := get(r, &r.announced); len(announced) == 1 {
		got = map[bool]string{true: "normal", false: "lowered"}[announced[0].Attributes == nil]
	}
	if !slices.ContainsFunc(r.Last().Wired.State.Routes, func(route state.Route) bool { return route.To.IsSingleIP() }) {
		got += " and unwired"
	}
	if got != want {
		r.t.Errorf("after %s, the route is %s, want %s", after, got, want)
	}
}

func TestDrainLowersThePreferenceFirst(t *testing.T) {
	withRig(t, func(r *rig) {
		r.expose(vm)
		r.expectPreference("a port", "normal")
		impatient, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		forced := status.DrainOptions{Wait: time.Minute, Force: true}
		_, _ = r.Drain(impatient, forced) // Giving up does not end the drain.
		r.expectPreference("a second", "lowered")
		time.Sleep(time.Minute)
		r.expectPreference("the wait", "withdrawn")

		for range 2 {
			if err := r.Undrain(r.t.Context()); err != nil {
				r.t.Fatal(err)
			}
			r.expectPreference("the undrain", "normal")
			start := time.Now()
			_, err := r.Drain(r.t.Context(), forced)
			if err != nil || time.Since(start) != time.Minute || !r.Last().Wired.State.Drained {
				r.t.Errorf("a drain returned %v after %v", err, time.Since(start))
			}
		}
		start := time.Now()
		_, err := r.Drain(r.t.Context(), forced)
		if err != nil || time.Since(start) > 0 {
			r.t.Errorf("the drain of a drained node returned %v after %v", err, time.Since(start))
		}
	})
}

func TestEachStepOfAMigration(t *testing.T) {
	type step struct {
		move intent.Move
		want string
	}
	const gone, later = intent.Move(100), intent.Move(101)
	for name, tt := range map[string]struct {
		kind   intent.Kind
		backup bool
		steps  []step
	}{
		"the source":         {steps: []step{{intent.Leaving, "normal"}, {intent.Left, "lowered"}, {gone, "withdrawn and unwired"}}},
		"one that is undone": {steps: []step{{intent.Arriving, "withdrawn"}, {gone, "withdrawn and unwired"}}},
		"a backup path":      {backup: true, steps: []step{{intent.Arriving, "lowered"}, {intent.Arrived, "normal"}}},
		"the destination": {steps: []step{
			{intent.Arriving, "withdrawn"},
			{intent.Arrived, "normal"},
			{intent.Claiming, "normal"},
			{intent.Staying, "normal"},
			{gone, "normal"},
			{later, "withdrawn and unwired"},
		}},
		"and on again": {steps: []step{{intent.Claiming, "normal"}, {intent.Leaving, "normal"}, {gone, "withdrawn and unwired"}}},
		"a floating IP": {kind: intent.KindFloatingIP, backup: true, steps: []step{
			{intent.Arriving, "withdrawn and unwired"}, {intent.Claiming, "lowered"}, {gone, "lowered"}, {intent.Staying, "normal"}, {later, "normal"},
		}},
	} {
		withRig(t, func(r *rig) {
			if err := r.reload(func(cfg *config.Config) { cfg.BGP.BackupPaths = tt.backup }); err != nil {
				r.t.Fatal(err)
			}
			for i, s := range tt.steps {
				synctest.Wait()
				switch s.move {
				case later:
					time.Sleep(time.Minute)
				case gone:
					r.expose()
				default:
					r.place(intent.Address{Kind: tt.kind, Move: s.move, MayFlap: s.move >= intent.Arrived})
					r.ovn.Send()
				}
				r.expectPreference(fmt.Sprintf("step %d of %s", i+1, name), s.want)
			}
		})
	}
}
