package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/localovn"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/speaker"
)

// fakeNode is both the host and the node-local OVN, and records the order of their writes.
type fakeNode struct {
	privsep.Host
	routerWriter

	// These are what the writes return.
	routerErr        error
	applyErr         error
	withdrawalFailed bool

	writes []string
}

func (*fakeNode) Observe(state.Query) (state.Observed, error)      { return state.Observed{}, nil }
func (*fakeNode) ApplyPeering(state.Peering) (state.Result, error) { return state.Result{}, nil }
func (*fakeNode) sessionFaults(state.LocalOVN) []state.Fault       { return nil }

func (n *fakeNode) Apply(_ context.Context, want *state.State) (state.Result, error) {
	write := "apply"
	if want.RouterUnconfirmed {
		write = "apply unconfirmed"
	}
	n.writes = append(n.writes, write)
	return state.Result{WithdrawalFailed: n.withdrawalFailed}, n.applyErr
}

func (n *fakeNode) sync(
	_ context.Context, _ config.Config, _ state.LocalOVN, scope localovn.Scope,
) ([]state.Change, error) {
	names := map[localovn.Scope]string{localovn.AddOnly: "add", localovn.Everything: "prune"}
	n.writes = append(n.writes, names[scope])
	return nil, n.routerErr
}

func TestTheLocalOVNIsExtendedBeforeApplyAndPrunedAfterIt(t *testing.T) {
	errBroken := errors.New("broken")
	for name, tt := range map[string]struct {
		node    fakeNode
		partial bool
		writes  []string
		// faults names the object of each fault.
		faults []string
	}{
		"all goes well": {
			writes: []string{"add", "apply", "prune"},
		},
		"a withdrawal fails": {
			node:   fakeNode{withdrawalFailed: true},
			writes: []string{"add", "apply"},
		},
		"the State is partial": {
			partial: true,
			writes:  []string{"add", "apply"},
		},
		"the host cannot be read": {
			node:   fakeNode{applyErr: errBroken},
			writes: []string{"add", "apply"},
			faults: []string{"kernel"},
		},
		"the write fails": {
			node:   fakeNode{routerErr: errBroken},
			writes: []string{"add", "apply unconfirmed"},
			faults: []string{RouterName},
		},
		"the database is not connected": {
			node:   fakeNode{routerErr: errRouterDisconnected},
			writes: []string{"add", "apply unconfirmed"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := config.Config{Driver: config.DriverNB}
			node := &tt.node
			r := New(cfg, node, speaker.FRR{}, slog.New(slog.DiscardHandler), func() {})
			r.router = node

			out := r.Pass(t.Context(), cfg, databases.View{Loaded: !tt.partial})

			if !slices.Equal(node.writes, tt.writes) {
				t.Errorf("the writes were %q, want %q", node.writes, tt.writes)
			}
			var faults []string
			for _, fault := range out.Faults {
				faults = append(faults, fault.Object)
			}
			if !slices.Equal(faults, tt.faults) {
				t.Errorf("the faults are %+v, want those of %q", out.Faults, tt.faults)
			}
			if wantRetry := len(tt.faults) > 0; out.Retry != wantRetry {
				t.Errorf("Retry = %v, want %v", out.Retry, wantRetry)
			}
		})
	}
}
