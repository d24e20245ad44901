package ovs

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/state"
)

// macEdit is one change to a bridge's static forwarding entries.
type macEdit struct {
	op     state.Op
	static state.StaticMAC
}

func (e macEdit) change() state.Change { return state.Change{Op: e.op, Object: e.static.String()} }

func (e macEdit) write(ctx context.Context) error {
	bridge, mac := string(e.static.Bridge), e.static.MAC.String()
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

// TryAppctl asks ovs-vswitchd something harmless.
func TryAppctl(ctx context.Context) error {
	_, err := appctl(ctx, "version")
	return err
}

// parseStaticMACs reads the output of "ovs-appctl fdb/show".
func parseStaticMACs(bridge state.Device, listing string) []state.StaticMAC {
	var macs []state.StaticMAC
	for line := range strings.Lines(listing) {
		if f := strings.Fields(line); len(f) == 4 && f[0] == "LOCAL" && f[1] == "0" && f[3] == "static" {
			if mac, err := state.ParseMAC(f[2]); err == nil {
				macs = append(macs, state.StaticMAC{Bridge: bridge, MAC: mac})
			}
		}
	}
	return macs
}

// diffStaticMACs reads the bridge's entries only if any can matter. An entry carries
// no mark: it is ours if one of our pool flows writes its MAC. So it must be
// removed before that flow.
func (t table) diffStaticMACs(ctx context.Context, want Want) ([]macEdit, error) {
	var surplus []state.StaticMAC
	for _, e := range t {
		static := state.StaticMAC{Bridge: want.Bridge, MAC: e.flow.SetDst}
		if want.Prune && e.ours && e.flow.Kind == state.FlowPool && !slices.Contains(want.StaticMACs, static) {
			surplus = append(surplus, static)
		}
	}
	if len(want.StaticMACs)+len(surplus) == 0 {
		return nil, nil
	}
	listing, err := appctl(ctx, "fdb/show", string(want.Bridge))
	if err != nil {
		return nil, err
	}
	have := parseStaticMACs(want.Bridge, listing)
	var edits []macEdit
	for _, static := range want.StaticMACs {
		if !slices.Contains(have, static) {
			edits = append(edits, macEdit{state.Add, static})
		}
	}
	for _, static := range have {
		if slices.Contains(surplus, static) {
			edits = append(edits, macEdit{state.Remove, static})
		}
	}
	return edits, nil
}
