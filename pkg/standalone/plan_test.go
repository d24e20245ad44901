package standalone

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
)

func (f *fixture) plan(t *testing.T) status.Plan {
	t.Helper()
	plan, err := f.command().plan(t.Context(), &f.host, f.sources)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestPlan(t *testing.T) {
	f := newFixture()
	in := &f.sources.view.Intent
	for _, ip := range []string{"192.0.2.11", "192.0.2.12"} {
		in.Addresses = append(in.Addresses, intent.Address{IP: netip.MustParseAddr(ip), Kind: intent.KindPort, Network: "net"})
	}
	in.Faults = []intent.Fault{{Origin: intent.Origin{Table: "NAT", Row: "bad", Why: "no address"}}}
	f.host.observed.Underlay.Peers = []netip.Addr{netip.MustParseAddr("192.0.2.12")}
	f.host.result = state.Result{
		Changes: []state.Change{{Op: state.Add, Object: "rule"}},
		Faults:  []state.Fault{{Object: "route", Cause: "in the way"}},
		Held:    map[state.VPNPrefix]string{{Prefix: netip.MustParsePrefix("192.0.2.11/32")}: "no route"},
	}
	f.host.findings = append(f.host.findings, state.Finding{Detail: "on eth1"})

	plan := f.plan(t)
	var prefixes []string
	for _, e := range plan.Exposed {
		prefixes = append(prefixes, fmt.Sprint(e.Prefix, " ", e.Stage))
	}
	for _, r := range plan.Refused {
		prefixes = append(prefixes, fmt.Sprint(r.Prefix, " ", r.Reason))
	}
	expectEqual(t, "prefixes", []string{"192.0.2.10/32 announced", "192.0.2.11/32 held", "192.0.2.12/32 own-path"}, prefixes)
	expectEqual(t, "changes", f.host.result.Changes, plan.Changes)
	expectEqual(t, "fast path", "it would be used; on eth1", plan.FastPath)
	expectEqual(t, "faults", []state.Fault{
		{Object: "route", Cause: "in the way"},
		{Object: "NAT bad", Cause: "no address", Minor: true},
	}, plan.Faults)
	expectEqual(t, "calls to the host", []string{"observe", "plan peering", "plan", "check"}, f.host.calls)
}

func TestPlanKeepsTheRoutesOfAnEmbeddedSpeaker(t *testing.T) {
	for speaker, keeps := range map[config.Speaker]bool{config.SpeakerFRR: false, config.SpeakerGoBGP: true} {
		f := newFixture()
		f.config.BGP.Speaker = speaker
		plan := f.plan(t)
		expectEqual(t, "with "+string(speaker)+", the learned routes stay", keeps, f.host.peering.KeepRoutes)
		expectEqual(t, "changes, which JSON must show as a list", []state.Change{}, plan.Changes)
	}
}

func TestPlanStopsBeforeItWithdrawsAVLAN(t *testing.T) {
	f := newFixture()
	f.host.observed.Inherited.Segments = []state.Segment{{Bridge: "br-ex", VLAN: 100}}
	plan := f.plan(t)
	if len(plan.Faults) != 1 || plan.Faults[0].Minor || !strings.Contains(plan.Faults[0].Cause, "provider_vlans = public:100") {
		t.Errorf("faults = %+v, want a major one with the line to add", plan.Faults)
	}
	expectEqual(t, "calls to the host", []string{"observe"}, f.host.calls)
}

func TestPlanFailsIfTheHostDoes(t *testing.T) {
	for _, call := range []string{"observe", "plan", "check"} {
		f := newFixture()
		f.host.failAt = call
		if _, err := f.command().plan(t.Context(), &f.host, f.sources); !errors.Is(err, errBroken) {
			t.Errorf("if %s fails: %v", call, err)
		}
	}
}

func TestWaitingForTheDatabases(t *testing.T) {
	for name, tt := range map[string]struct {
		loadsAfter time.Duration
		connectErr string
		want       string
	}{
		"a slow download":     {30 * time.Second, "", "<nil>"},
		"a brief failure":     {time.Second, "refused", "<nil>"},
		"a lasting failure":   {30 * time.Second, "refused", "cannot read OVN_Northbound at unix:nb.sock: refused"},
		"an endless download": {time.Hour, "", intent.ErrNotLoaded.Error() + ": context deadline exceeded"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture()
			f.sources.loadedAt = time.Now().Add(tt.loadsAfter)
			f.sources.databases[1].Connected = false
			f.sources.databases[1].Error = tt.connectErr
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()

			_, err := f.command().plan(ctx, &f.host, f.sources)
			expectEqual(t, name, tt.want, fmt.Sprint(err))
		})
	}
}
