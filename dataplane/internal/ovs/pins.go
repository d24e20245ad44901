package ovs

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/internal/command"
	"ovn-bgp-agent/dataplane/state"
)

// pinEdit is one change to a bridge's static forwarding entries.
type pinEdit struct {
	op  state.Op
	pin state.Pin
}

func (e pinEdit) change() state.Change { return state.Change{Op: e.op, Object: e.pin.String()} }

func (e pinEdit) write(ctx context.Context) error {
	bridge, mac := string(e.pin.Bridge), e.pin.MAC.String()
	args := []string{"fdb/add", bridge, bridge, "0", mac}
	if e.op == state.Remove {
		args = []string{"fdb/del", bridge, "0", mac}
	}
	_, err := appctl(ctx, args...)
	return err
}

// appctl finds the socket itself: ovs-appctl distrusts the pid file of a daemon
// in another container.
func appctl(ctx context.Context, args ...string) (string, error) {
	target := "ovs-vswitchd"
	if pid, err := os.ReadFile(filepath.Join(runDir, target+".pid")); err == nil {
		target = filepath.Join(runDir, target+"."+strings.TrimSpace(string(pid))+".ctl")
	}
	return command.Run(ctx, timeout, "", "ovs-appctl", append([]string{"-t", target}, args...)...)
}

// parsePins reads the output of "ovs-appctl fdb/show".
func parsePins(bridge state.Device, listing string) []state.Pin {
	var pins []state.Pin
	for line := range strings.Lines(listing) {
		if f := strings.Fields(line); len(f) == 4 && f[0] == "LOCAL" && f[1] == "0" && f[3] == "static" {
			if mac, err := state.ParseMAC(f[2]); err == nil {
				pins = append(pins, state.Pin{Bridge: bridge, MAC: mac})
			}
		}
	}
	return pins
}

// diffPins reads the bridge's entries only if any can matter. An entry carries
// no mark: it is ours if one of our pool flows writes its MAC. So it must be
// removed before that flow.
func (t table) diffPins(ctx context.Context, want Want) ([]pinEdit, error) {
	var surplus []state.Pin
	for _, e := range t {
		pin := state.Pin{Bridge: want.Bridge, MAC: e.flow.SetDst}
		if want.Prune && e.ours && e.flow.Kind == state.FlowPool && !slices.Contains(want.Pins, pin) {
			surplus = append(surplus, pin)
		}
	}
	if len(want.Pins)+len(surplus) == 0 {
		return nil, nil
	}
	listing, err := appctl(ctx, "fdb/show", string(want.Bridge))
	if err != nil {
		return nil, err
	}
	have := parsePins(want.Bridge, listing)
	var edits []pinEdit
	for _, pin := range want.Pins {
		if !slices.Contains(have, pin) {
			edits = append(edits, pinEdit{state.Add, pin})
		}
	}
	for _, pin := range have {
		if slices.Contains(surplus, pin) {
			edits = append(edits, pinEdit{state.Remove, pin})
		}
	}
	return edits, nil
}
