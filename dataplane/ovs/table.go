package ovs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// table holds the flows of a bridge that have a match like ours.
type table map[match]entry

func parseTable(bridge state.Device, dump string) table {
	t := table{}
	for line := range strings.Lines(dump) {
		if e, ok := parseEntry(bridge, line); ok {
			t[matchOf(e.flow)] = e
		}
	}
	return t
}

// isRewrite reports whether a flow takes all of a patch port's IP packets.
func isRewrite(f state.Flow) bool { return f.Kind == state.FlowToHost || f.Kind == state.FlowToRouter }

func leadsToVRF(f state.Flow) bool { return f.Kind == state.FlowToVRF }

// has reports whether one of the agent's flows is of a kind.
func (t table) has(kind func(state.Flow) bool) bool {
	for _, e := range t {
		if e.ours && kind(e.flow) {
			return true
		}
	}
	return false
}

// edit is one change to a bridge's flows.
type edit struct {
	op   state.Op
	flow state.Flow
}

// command returns the edit as a line for "ovs-ofctl add-flows".
func (e edit) command() string {
	cookie := shapes[e.flow.Kind].cookie
	if e.op == state.Remove {
		return fmt.Sprintf("delete_strict table=0,cookie=%d/-1,%s\n", cookie, matchOf(e.flow))
	}
	return fmt.Sprintf("add cookie=%d,%s,actions=%s\n", cookie, matchOf(e.flow), actionsOf(e.flow))
}

// diff lists additions before removals, for a bridge that cannot take them as
// one bundle. The error names the wanted flows that it had to leave out.
func (t table) diff(want []state.Flow, prune bool) ([]edit, error) {
	var edits []edit
	var refused []error
	wanted := make(map[match]string, len(want))
	for _, f := range want {
		if err := check(f); err != nil {
			refused = append(refused, err)
			continue
		}
		m, actions := matchOf(f), actionsOf(f)
		if first, repeated := wanted[m]; repeated {
			if first != actions {
				refused = append(refused, fmt.Errorf("two flows are wanted with the match %s", m))
			}
			continue
		}
		wanted[m] = actions
		switch got, exists := t[m]; {
		case !exists:
			edits = append(edits, edit{state.Add, f})
		case got.actions == actions:
		case got.ours:
			edits = append(edits, edit{state.Update, f})
		default:
			refused = append(refused, fmt.Errorf("a flow with another cookie has the match %s", m))
		}
	}
	for _, m := range slices.Sorted(maps.Keys(t)) {
		if _, stays := wanted[m]; prune && !stays && t[m].ours {
			edits = append(edits, edit{state.Remove, t[m].flow})
		}
	}
	return edits, errors.Join(refused...)
}

func (t table) apply(edits []edit) {
	for _, e := range edits {
		if e.op == state.Remove {
			delete(t, matchOf(e.flow))
		} else {
			// As the next dump will give it, without the fields that do not count.
			t[matchOf(e.flow)], _ = parseEntry(e.flow.Bridge, strings.TrimPrefix(e.command(), "add"))
		}
	}
}

func changes(edits []edit) []state.Change {
	var out []state.Change
	for _, e := range edits {
		out = append(out, state.Change{Op: e.op, Object: e.flow.String()})
	}
	return out
}
