package agent

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/drain"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
)

// place gives the view one address, and tells the loop nothing.
func (r *rig) place(a intent.Address) {
	a.IP = netip.MustParseAddr(vm)
	a.Network = "net"
	r.set(func() { r.view.Intent.Addresses = []intent.Address{a} })
}

func (r *rig) verdict(step drain.Step) status.DrainVerdict {
	r.t.Helper()
	verdict, err := r.AssessDrain(r.t.Context(), step, false)
	if err != nil {
		r.t.Fatal(err)
	}
	synctest.Wait()
	return verdict
}

func (r *rig) drain(opts status.DrainOptions) status.DrainVerdict {
	r.t.Helper()
	verdict, err := r.Drain(r.t.Context(), opts)
	if err != nil {
		r.t.Fatal(err)
	}
	synctest.Wait()
	return verdict
}

func (r *rig) isDrained() bool { return get(r, &r.drained) }

// safeSteps names the steps that are safe, in the order in which they are declared.
func (r *rig) safeSteps() string {
	var safe []string
	for step, name := range []string{"plain", "duty", "after"} {
		if r.verdict(drain.Step(step)).Safe {
			safe = append(safe, name)
		}
	}
	return strings.Join(safe, " ")
}

func TestWhatIsInTheWayOfADrain(t *testing.T) {
	const (
		none = ""
		duty = "duty"
		all  = "plain duty after"
	)
	for name, tt := range map[string]struct {
		address intent.Address
		want    string
	}{
		"a port":                        {intent.Address{Kind: intent.KindPort}, none},
		"a virtual port":                {intent.Address{Kind: intent.KindVirtualPort}, none},
		"a distributed floating IP":     {intent.Address{Kind: intent.KindFloatingIP}, none},
		"a centralised floating IP":     {intent.Address{Kind: intent.KindFloatingIP, Centralised: true}, duty},
		"a gateway":                     {intent.Address{Kind: intent.KindGateway}, duty},
		"a load balancer":               {intent.Address{Kind: intent.KindLoadBalancer}, duty},
		"a port forwarding":             {intent.Address{Kind: intent.KindPortForwarding}, duty},
		"a tenant's port":               {intent.Address{Kind: intent.KindTenantPort}, duty},
		"a VM that is still leaving":    {intent.Address{Kind: intent.KindPort, Move: intent.Leaving}, none},
		"a VM that has left":            {intent.Address{Kind: intent.KindPort, Move: intent.Left}, all},
		"a VM that runs at its source":  {intent.Address{Kind: intent.KindPort, Move: intent.Arriving}, all},
		"a VM that has arrived":         {intent.Address{Kind: intent.KindPort, Move: intent.Arrived}, none},
		"a floating IP that is claimed": {intent.Address{Kind: intent.KindFloatingIP, Move: intent.Claiming}, none},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.place(tt.address)
				if got := r.safeSteps(); got != tt.want {
					r.t.Errorf("the safe steps are %q, want %q", got, tt.want)
				}
			})
		})
	}
}

func TestRoutersOfWhichNothingIsExposed(t *testing.T) {
	withRig(t, func(r *rig) {
		for pinned, want := range map[bool]string{false: "plain duty", true: "plain"} {
			r.set(func() { r.view.Intent.Routers = []intent.Router{{GatewayPort: "gateway", Pinned: pinned}} })
			if got := r.safeSteps(); got != want {
				r.t.Errorf("pinned = %v: the safe steps are %q, want %q", pinned, got, want)
			}
		}
	})
}

func TestDrainJudgesWhatTheAgentKeepsExposed(t *testing.T) {
	for name, tt := range map[string]struct {
		address intent.Address
		hold    time.Duration
		want    status.Home
	}{
		"a port that has gone is only held":      {intent.Address{}, time.Minute, status.HomeElsewhere},
		"a migrated port is down for the moment": {intent.Address{Move: intent.Arrived, MayFlap: true}, 0, status.HomeVM},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.place(tt.address)
				err := r.reload(func(cfg *config.Config) { cfg.WithdrawHoldTime = tt.hold })
				if err != nil {
					r.t.Fatal(err)
				}
				synctest.Wait()
				r.set(func() { r.view.Intent.Addresses = nil })
				if got := r.verdict(drain.Withdraw); len(got.PrefixesAt(tt.want)) != 1 {
					r.t.Errorf("the verdict is %+v, want one prefix at %s", got, tt.want)
				}
			})
		})
	}
}

func TestDrainRefusesWhatItCannotSee(t *testing.T) {
	lost := status.Database{Name: "lost"}
	silent := status.Database{Name: "silent", Connected: true, SilentSince: time.Unix(1, 0)}
	for name, tt := range map[string]struct {
		blind func(*rig)
		want  string
	}{
		"an empty database":  {func(r *rig) { r.view.Incomplete = intent.ErrEmpty }, "holds no switch"},
		"a lost database":    {func(r *rig) { r.databases = []status.Database{lost} }, "lost is not connected"},
		"a silent database":  {func(r *rig) { r.databases = []status.Database{silent} }, "silent has not answered"},
		"lost bindings":      {func(r *rig) { r.bindings = &status.Bindings{Used: true, Database: lost} }, "lost is not connected"},
		"silent bindings":    {func(r *rig) { r.bindings = &status.Bindings{Used: true, Database: silent} }, "silent has not answered"},
		"an unreadable host": {func(r *rig) { r.failAt = "observe" }, "the host cannot be read"},
		"no view yet": {func(r *rig) {
			r.view.Loaded = false
			r.view.Incomplete = errors.New("not read yet")
		}, "not read yet"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.set(func() { tt.blind(r) })
				got := r.drain(status.DrainOptions{})
				if !got.Refused || r.isDrained() || !strings.Contains(strings.Join(got.Unknown, "\n"), tt.want) {
					r.t.Errorf("drained = %v with the verdict %+v", r.isDrained(), got)
				}
				got = r.drain(status.DrainOptions{Force: true})
				if got.Refused || got.Safe || !r.isDrained() {
					r.t.Errorf("forced: drained = %v with the verdict %+v", r.isDrained(), got)
				}
			})
		})
	}
}

func TestDrainNeedsNoBindingsThatTheDriverDoesWithout(t *testing.T) {
	withRig(t, func(r *rig) {
		r.set(func() { r.bindings = &status.Bindings{Reason: "the database cannot be reached"} })
		got := r.drain(status.DrainOptions{})
		if !got.Safe || !r.isDrained() {
			r.t.Errorf("drained = %v with the verdict %+v", r.isDrained(), got)
		}
	})
}

func TestDrainSeesAPortThatNoPassHasSeen(t *testing.T) {
	withRig(t, func(r *rig) {
		r.place(intent.Address{Kind: intent.KindPort})
		got := r.drain(status.DrainOptions{})
		if !got.Refused {
			r.t.Errorf("the verdict is %+v", got)
		}
		r.expectPreference("the refusal", "normal")
	})
}

func TestDrainTellsOfAPortThatCameDuringItsWait(t *testing.T) {
	withRig(t, func(r *rig) {
		r.place(intent.Address{Kind: intent.KindPort, Move: intent.Left})
		r.ovn.Send()
		synctest.Wait()
		time.AfterFunc(time.Second, func() {
			_ = r.betweenPasses(r.t.Context(), func() error { // The context outlasts the drain.
				r.place(intent.Address{Kind: intent.KindPort})
				return nil
			})
		})
		got := r.drain(status.DrainOptions{Wait: time.Minute})
		if got.Refused || got.Safe || !r.isDrained() {
			r.t.Errorf("drained = %v with the verdict %+v", r.isDrained(), got)
		}
	})
}
