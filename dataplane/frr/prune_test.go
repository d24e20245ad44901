//go:build lab

package frr

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

func wantOfVNIs(vnis ...state.VNI) Want {
	want := &state.State{}
	want.Claims.EVPN = true
	for _, vni := range vnis {
		want.FRR.VNIs = append(want.FRR.VNIs, state.L3VNI{VNI: vni, AS: 64999})
	}
	return Want{Config: want.FRR, EVPN: EVPNOf(want, vnis)}
}

// In each case VNI 1001 has left, and a check of that begins as the VNI returns.
func TestLinesStayWhileTheirDevicesMayReturn(t *testing.T) {
	h := newFRRHost(t)
	keeper := New(slog.New(slog.DiscardHandler), func() {})
	sync := func(want Want) string {
		h.do(func(ctx context.Context) error {
			_, _, err := keeper.sync(ctx, want)
			return err
		})
		return h.frr.Vtysh("show running-config")
	}
	expect := func(when, running string, lines ...string) {
		for _, line := range lines {
			if !strings.Contains(running, line) {
				t.Errorf("%s, FRR lacks %q:\n%s", when, line, running)
			}
		}
	}
	before := wantOfVNIs(1001)
	after := wantOfVNIs(1002)
	keeper.Set(before)
	sync(before)

	keeper.Set(after)
	keeper.PausePruning()
	expect("while a pass creates devices", sync(after), "vni 1001", "interface br-1001", "vni 1002")

	keeper.Set(wantOfVNIs(1001, 1002))
	expect("after that pass", sync(after), "vni 1001", "interface br-1001")

	keeper.Set(after)
	if running := sync(after); strings.Contains(running, "1001") {
		t.Errorf("FRR still has VNI 1001 after it has left for good:\n%s", running)
	}
}
