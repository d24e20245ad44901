//go:build lab

package frr

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/test/lab"
)

// frrHost is a host that runs FRR with operatorConfig and a route map of the operator's.
type frrHost struct {
	*lab.Host
	t   *testing.T
	frr *lab.FRR
}

func newFRRHost(t *testing.T) frrHost {
	host := lab.New(t).Host("node")
	return frrHost{host, t, host.StartFRR(operatorConfig + "route-map ovn-bgp-agent-mine permit 1\nexit\n")}
}

// do runs work in the host's namespaces.
func (h frrHost) do(work func(context.Context) error) {
	h.t.Helper()
	var err error
	h.Do(func() { err = work(h.t.Context()) })
	if err != nil {
		h.t.Fatal(err)
	}
}

// check runs one check of the Keeper, which must find nothing wrong.
func (h frrHost) check(k *Keeper, want Want) {
	h.t.Helper()
	k.Set(want)
	h.do(func(ctx context.Context) error {
		if !k.check(ctx, want) {
			return fmt.Errorf("the check failed: %+v", k.Status())
		}
		return nil
	})
}

// expectRunning ignores the order of lines, which depends on the daemons that have each.
func (h frrHost) expectRunning(want string) {
	h.t.Helper()
	got := h.frr.Vtysh("show running-config")
	if !maps.Equal(parseConfig(got), parseConfig(want)) {
		h.t.Errorf("FRR runs\n%s\nwant\n%s", got, want)
	}
}

func newKeeper() *Keeper { return New(slog.New(slog.DiscardHandler), func() {}) }

func leakWith(classes ...state.Class) Want {
	return Want{Interval: time.Hour, Config: state.FRR{
		AS:              64999,
		RouterID:        netip.MustParseAddr("192.0.2.1"),
		Leak:            state.Leak{VRF: "bgp-vrf", RedistributeConnected: true},
		Classes:         classes,
		NeedsAttributes: len(classes) > 0,
	}}
}

var tagged = state.Class{ID: 5, Attributes: state.Attributes{MED: 50, Communities: []uint32{7}}}

// mgmtd reports success for a batch that it has discarded because another session ended meanwhile.
func TestRemovalThatMgmtdLosesIsRepeated(t *testing.T) {
	h := newFRRHost(t)
	if h.frr.Mgmtd == nil {
		return // Before FRR 9 no daemon loses a batch.
	}
	before := h.frr.Vtysh("show running-config")
	h.frr.Vtysh("configure", "route-map ovn-bgp-agent deny 65535")

	mgmtd := h.dialMgmtd()
	defer mgmtd.Close()
	mgmtd.run("configure terminal file-lock", "XFRR_start_configuration", "no route-map ovn-bgp-agent")
	h.frr.Vtysh("show version")
	mgmtd.run("XFRR_end_configuration", "end")
	h.do(func(ctx context.Context) error {
		return configure(ctx, onlyBGPd, []line{{node: "no route-map ovn-bgp-agent"}})
	})

	h.do(func(ctx context.Context) error {
		_, err := Cleanup(ctx, leakWith().Config, EVPN{})
		return err
	})
	h.expectRunning(before)
}

func TestStaleCopiesOfRouteMapsAreRemoved(t *testing.T) {
	h := newFRRHost(t)
	before := h.frr.Vtysh("show running-config")
	// leave stages what a lost removal leaves behind: lines that every daemon but bgpd has.
	leave := func(lines ...line) {
		h.do(func(ctx context.Context) error { return configure(ctx, daemonsBesideBGPd, lines) })
	}
	lastEntry := line{node: "route-map ovn-bgp-agent deny 65535", command: "description routes without a class"}
	oldClass := line{node: "route-map ovn-bgp-agent permit 9", command: "set metric 9"}
	drainMark := line{node: "route-map ovn-bgp-agent-drains-bgp-vrf permit 1", command: "description marks a drain"}

	k := newKeeper()
	h.check(k, leakWith())
	plain := h.frr.Vtysh("show running-config")
	h.check(k, leakWith(tagged))
	withClass := h.frr.Vtysh("show running-config")

	t.Log("The first check of a Keeper looks for stale copies.")
	leave(oldClass, drainMark, line{node: "route-map ovn-bgp-agent permit 5", command: "match tag 3"})
	k = newKeeper()
	h.check(k, leakWith(tagged))
	h.expectRunning(withClass)

	t.Log("A check that follows no write does not.")
	leave(drainMark)
	h.check(k, leakWith(tagged))
	if !strings.Contains(h.frr.Vtysh("show running-config"), drainMark.node) {
		t.Error("a check in the steady state has read more than bgpd")
	}

	t.Log("A check that writes does.")
	h.check(k, leakWith())
	h.expectRunning(plain)

	t.Log("So does a cleanup.")
	leave(lastEntry, drainMark)
	h.do(func(ctx context.Context) error {
		_, err := Cleanup(ctx, leakWith().Config, EVPN{})
		return err
	})
	h.expectRunning(before)
}

// The copy that another daemon has kept must not hide that a restarted bgpd lacks the route map.
func TestRouteMapIsRestoredInARestartedBGPd(t *testing.T) {
	h := newFRRHost(t)
	want := &state.State{FRR: state.FRR{Classes: []state.Class{tagged}}}
	want.Claims.EVPN = true
	restore := func(ctx context.Context) error {
		_, _, syncErr := EVPNOf(want, nil).sync(ctx, vty.Ask)
		running, err := readConfig(ctx, vty.Ask, onlyBGPd)
		if lacking := running.missing(entryOf(tagged)); len(lacking) > 0 {
			return fmt.Errorf("bgpd lacks %q", lacking)
		}
		return errors.Join(syncErr, err)
	}
	h.do(restore)
	h.frr.BGPd.Kill()
	h.frr.Start()
	h.do(restore)
}
