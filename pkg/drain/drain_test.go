package drain

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

func exposed(prefix string, vni state.VNI, home status.Home) reconcile.ExposedPrefix {
	origin := &intent.Origin{Row: "row of " + prefix, Neutron: intent.Resource{Kind: "port", ID: "id"}}
	e := wiring.Exposed{Prefix: netip.MustParsePrefix(prefix), VNI: vni, Kind: intent.KindPort, Origin: origin}
	return reconcile.ExposedPrefix{Exposed: e, Home: home}
}

func TestWhichStepsAreSafe(t *testing.T) {
	with := func(home status.Home) []reconcile.ExposedPrefix {
		return []reconcile.ExposedPrefix{exposed("192.0.2.1/32", 0, home)}
	}
	movable := []intent.Router{{GatewayPort: "lrp-a"}}
	pinned := []intent.Router{{GatewayPort: "lrp-a"}, {GatewayPort: "lrp-b", Pinned: true}}

	for name, tt := range map[string]struct {
		node Node
		safe []Step
	}{
		"an empty node":                 {Node{}, []Step{Withdraw, LeaveGatewayDuty, WithdrawAfterGateways}},
		"a prefix that others announce": {Node{Prefixes: with(status.HomeElsewhere)}, []Step{Withdraw, LeaveGatewayDuty, WithdrawAfterGateways}},
		"a VM":                          {Node{Prefixes: with(status.HomeVM)}, nil},
		"a stale view":                  {Node{Unknown: []string{"OVN is away"}}, nil},
		"an exposed router":             {Node{Prefixes: with(status.HomeRouter), Routers: movable}, []Step{LeaveGatewayDuty}},
		"a prefix behind its router":    {Node{Prefixes: with(status.HomeRouter)}, []Step{LeaveGatewayDuty}},
		"a router that is not exposed":  {Node{Routers: movable}, []Step{Withdraw, LeaveGatewayDuty}},
		"a pinned router":               {Node{Routers: pinned}, []Step{Withdraw}},
	} {
		t.Run(name, func(t *testing.T) {
			var safe []Step
			for _, step := range []Step{Withdraw, LeaveGatewayDuty, WithdrawAfterGateways} {
				verdict := tt.node.Assess(step, false)
				if verdict.Safe {
					safe = append(safe, step)
				}
				if verdict.Refused == verdict.Safe {
					t.Errorf("step %d: safe %v, and refused %v", step, verdict.Safe, verdict.Refused)
				}
				if forced := tt.node.Assess(step, true); forced.Refused || forced.Safe != verdict.Safe {
					t.Errorf("step %d with force: safe %v, and refused %v", step, forced.Safe, forced.Refused)
				}
			}
			if diff := cmp.Diff(tt.safe, safe); diff != "" {
				t.Errorf("safe steps (-want +got):\n%s", diff)
			}
		})
	}
}

func TestVerdictListsTheNodeInOrder(t *testing.T) {
	node := Node{
		Prefixes: []reconcile.ExposedPrefix{
			exposed("192.0.2.1/32", 7, status.HomeVM),
			exposed("192.0.2.10/32", 0, status.HomeRouter),
			exposed("192.0.2.9/32", 0, status.HomeElsewhere),
		},
		Routers: []intent.Router{{GatewayPort: "lrp-a", Pinned: true}},
		Unknown: []string{"OVN is away"},
	}
	listed := func(prefix string, vni state.VNI, home status.Home) status.DrainPrefix {
		return status.DrainPrefix{
			Prefix: netip.MustParsePrefix(prefix), VNI: vni, Home: home,
			Kind: "port", Row: "row of " + prefix, Neutron: status.Resource{Kind: "port", ID: "id"},
		}
	}
	want := status.DrainVerdict{
		Refused: true,
		Unknown: []string{"OVN is away"},
		Prefixes: []status.DrainPrefix{
			listed("192.0.2.9/32", 0, status.HomeElsewhere),
			listed("192.0.2.10/32", 0, status.HomeRouter),
			listed("192.0.2.1/32", 7, status.HomeVM),
		},
		Routers: []status.Router{{Port: "lrp-a", Pinned: true}},
	}
	if diff := cmp.Diff(want, node.Assess(Withdraw, false), cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Errorf("verdict (-want +got):\n%s", diff)
	}
}

func TestStepsOfADrain(t *testing.T) {
	for gateways, want := range map[bool][2]Step{
		false: {Withdraw, Withdraw},
		true:  {LeaveGatewayDuty, WithdrawAfterGateways},
	} {
		opts := status.DrainOptions{Gateways: gateways}
		if got := [2]Step{FirstStep(opts), LastStep(opts)}; got != want {
			t.Errorf("gateways %v: first and last step = %v, want %v", gateways, got, want)
		}
	}
}
