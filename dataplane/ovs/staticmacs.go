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

// This file keeps the static entries in a bridge's MAC learning table, through ovs-appctl.

// appctl runs a command of ovs-vswitchd. It finds the control socket itself if it can,
// because ovs-appctl rejects the pid file of a daemon that runs in another container.
func appctl(ctx context.Context, args ...string) (string, error) {
	target := "ovs-vswitchd"
	pid, err := os.ReadFile(filepath.Join(runDir, "ovs-vswitchd.pid"))
	if err == nil {
		socket := "ovs-vswitchd." + strings.TrimSpace(string(pid)) + ".ctl"
		target = filepath.Join(runDir, socket)
	}
	args = append([]string{"-t", target}, args...)
	return command.Run(ctx, timeout, "", "ovs-appctl", args...)
}

// TryAppctl checks that ovs-appctl is installed and reaches ovs-vswitchd. It changes nothing.
func TryAppctl(ctx context.Context) error {
	_, err := appctl(ctx, "version")
	return err
}

// macEdit adds or removes one static entry.
type macEdit struct {
	op     state.Op
	static state.StaticMAC
}

func (e macEdit) change() state.Change { return state.Change{Op: e.op, Object: e.static.String()} }

func (e macEdit) write(ctx context.Context) error {
	const vlan = "0"
	bridge := string(e.static.Bridge)
	localPort := bridge // A bridge's own port has the bridge's name.
	mac := e.static.MAC.String()

	args := []string{"fdb/add", bridge, localPort, vlan, mac}
	if e.op == state.Remove {
		args = []string{"fdb/del", bridge, vlan, mac}
	}
	_, err := appctl(ctx, args...)
	return err
}

// parseStaticMACs returns the untagged static entries of the bridge's own port, from the
// output of "ovs-appctl fdb/show". Its columns are the port, the VLAN, the MAC and the age.
func parseStaticMACs(bridge state.Device, listing string) []state.StaticMAC {
	var macs []state.StaticMAC
	for line := range strings.Lines(listing) {
		columns := strings.Fields(line)
		if len(columns) != 4 || columns[0] != "LOCAL" || columns[1] != "0" || columns[3] != "static" {
			continue
		}
		mac, err := state.ParseMAC(columns[2])
		if err == nil {
			macs = append(macs, state.StaticMAC{Bridge: bridge, MAC: mac})
		}
	}
	return macs
}

// unwantedStaticMACs returns the agent's static entries that are to be removed. An entry has
// no mark: it is the agent's if one of the agent's pool flows sets its MAC as the destination.
// So the entry must be removed before that flow.
func (t flowTable) unwantedStaticMACs(want Want) []state.StaticMAC {
	if !want.Prune {
		return nil
	}
	var unwanted []state.StaticMAC
	for _, entry := range t {
		static := state.StaticMAC{Bridge: want.Bridge, MAC: entry.flow.SetDst}
		isOwnPoolFlow := entry.ours && entry.flow.Kind == state.FlowPool
		if isOwnPoolFlow && !slices.Contains(want.StaticMACs, static) {
			unwanted = append(unwanted, static)
		}
	}
	return unwanted
}

// diffStaticMACs returns the edits that want calls for. It runs ovs-appctl only if an entry
// is wanted or may have to be removed.
func (t flowTable) diffStaticMACs(ctx context.Context, want Want) ([]macEdit, error) {
	unwanted := t.unwantedStaticMACs(want)
	if len(want.StaticMACs) == 0 && len(unwanted) == 0 {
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
		if slices.Contains(unwanted, static) {
			edits = append(edits, macEdit{state.Remove, static})
		}
	}
	return edits, nil
}

// syncStaticMACs writes the edits until one fails, and returns those that it has written.
func (t flowTable) syncStaticMACs(ctx context.Context, want Want) ([]state.Change, error) {
	edits, err := t.diffStaticMACs(ctx, want)
	if err != nil {
		return nil, err
	}
	var done []state.Change
	for _, e := range edits {
		err = e.write(ctx)
		if err != nil {
			return done, err
		}
		done = append(done, e.change())
	}
	return done, nil
}
