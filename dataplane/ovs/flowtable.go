package ovs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// flowTable holds the flows of a bridge whose match has the form of a state.Flow. It includes
// such flows with another cookie, because adding a flow with the same match would replace them.
type flowTable map[match]flowEntry

// parseTable reads the output of "ovs-ofctl dump-flows".
func parseTable(bridge state.Device, dump string) flowTable {
	t := flowTable{}
	for line := range strings.Lines(dump) {
		entry, ok := parseEntry(bridge, line)
		if ok {
			t[matchOf(entry.flow)] = entry
		}
	}
	return t
}

// isMACRewrite reports whether a flow rewrites the destination MAC of all IP packets from a patch port.
func isMACRewrite(f state.Flow) bool {
	return f.Kind == state.FlowToHost || f.Kind == state.FlowToRouter
}

func leadsToVRF(f state.Flow) bool { return f.Kind == state.FlowToVRF }

// hasOwn reports whether one of the agent's flows passes a test.
func (t flowTable) hasOwn(test func(state.Flow) bool) bool {
	for _, entry := range t {
		if entry.ours && test(entry.flow) {
			return true
		}
	}
	return false
}

// flowEdit adds, changes or removes one flow.
type flowEdit struct {
	op   state.Op
	flow state.Flow
}

func (e flowEdit) change() state.Change { return state.Change{Op: e.op, Object: e.flow.String()} }

// command returns the edit as a line for "ovs-ofctl add-flows". Adding a flow replaces the
// flow with the same match.
func (e flowEdit) command() string {
	cookie := shapes[e.flow.Kind].cookie
	if e.op == state.Remove {
		return fmt.Sprintf("delete_strict table=0,cookie=%d/-1,%s\n", cookie, matchOf(e.flow))
	}
	return fmt.Sprintf("add cookie=%d,%s,actions=%s\n", cookie, matchOf(e.flow), actionsOf(e.flow))
}

// diff returns the edits that make the table equal to want. Additions come before removals,
// for a bridge that cannot take them as one bundle. The error names the wanted flows that are left out.
func (t flowTable) diff(want []state.Flow, prune bool) ([]flowEdit, error) {
	var edits []flowEdit
	var refused []error
	wantedActions := make(map[match]string, len(want))
	for _, f := range want {
		err := validateFlow(f)
		if err != nil {
			refused = append(refused, err)
			continue
		}

		m := matchOf(f)
		actions := actionsOf(f)
		earlier, repeated := wantedActions[m]
		if repeated {
			if earlier != actions {
				refused = append(refused, fmt.Errorf("two flows are wanted with the match %s", m))
			}
			continue
		}
		wantedActions[m] = actions

		have, exists := t[m]
		switch {
		case !exists:
			edits = append(edits, flowEdit{state.Add, f})
		case have.actions == actions: // The flow does its job, whatever its cookie.
		case have.ours:
			edits = append(edits, flowEdit{state.Update, f})
		default:
			refused = append(refused, fmt.Errorf("a flow with another cookie has the match %s", m))
		}
	}

	for _, m := range slices.Sorted(maps.Keys(t)) {
		_, wanted := wantedActions[m]
		if prune && !wanted && t[m].ours {
			edits = append(edits, flowEdit{state.Remove, t[m].flow})
		}
	}
	return edits, errors.Join(refused...)
}

// apply records edits that have been written to the bridge.
func (t flowTable) apply(edits []flowEdit) {
	for _, e := range edits {
		m := matchOf(e.flow)
		if e.op == state.Remove {
			delete(t, m)
			continue
		}
		// Parsing the command clears the fields that this kind of flow ignores. The entry then
		// equals what the next dump will give, which therefore does not look like drift.
		line := strings.TrimPrefix(e.command(), "add")
		t[m], _ = parseEntry(e.flow.Bridge, line)
	}
}
