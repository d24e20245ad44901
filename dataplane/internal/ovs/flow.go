package ovs

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

const (
	cookie   = 999
	priority = 900
)

var protocols = map[state.Family]string{state.IPv4: "ip", state.IPv6: "ipv6"}

// match is what OVS tells two of our flows apart by.
type match struct {
	family state.Family
	inPort state.OFPort
}

func matchOf(f state.Flow) match { return match{f.Family, f.InPort} }

func (m match) String() string {
	return fmt.Sprintf("priority=%d,%s,in_port=%d", priority, protocols[m.family], m.inPort)
}

// table holds the flows of a bridge that have a match like ours.
type table map[match]entry

type entry struct {
	flow state.Flow
	// ours is set when the flow has our cookie. Its actions may still be wrong.
	ours bool
}

// parseTable reads the output of "ovs-ofctl --no-names --no-stats dump-flows".
func parseTable(bridge state.Device, dump string) table {
	t := table{}
	for line := range strings.Lines(dump) {
		if e, ok := parseEntry(line); ok {
			e.flow.Bridge = bridge
			t[matchOf(e.flow)] = e
		}
	}
	return t
}

// parseEntry skips every flow that matches on more, less or other than ours.
func parseEntry(line string) (e entry, ok bool) {
	fields, actions, _ := strings.Cut(line, "actions=")
	for _, field := range strings.FieldsFunc(fields, func(r rune) bool { return r == ',' || r == ' ' }) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "cookie":
			n, _ := strconv.ParseUint(value, 0, 64)
			e.ours = n == cookie
		case "priority":
			ok = value == strconv.Itoa(priority)
		case "in_port":
			n, err := strconv.ParseUint(value, 10, 16)
			if err != nil {
				return e, false
			}
			e.flow.InPort = state.OFPort(n)
		case "ip":
			e.flow.Family = state.IPv4
		case "ipv6":
			e.flow.Family = state.IPv6
		case "reset_counts", "send_flow_rem", "check_overlap", "no_packet_counts", "no_byte_counts":
		default:
			return e, false
		}
	}
	// The action is printed according to the OpenFlow version in use.
	if rewrite, normal := strings.CutSuffix(strings.TrimSpace(actions), ",NORMAL"); normal {
		if mac, found := strings.CutPrefix(rewrite, "mod_dl_dst:"); found {
			e.flow.SetDst, _ = state.ParseMAC(mac)
		} else if mac, found := strings.CutSuffix(rewrite, "->eth_dst"); found {
			e.flow.SetDst, _ = state.ParseMAC(strings.TrimPrefix(mac, "set_field:"))
		}
	}
	return e, ok && e.flow.Family != 0 && e.flow.InPort != 0
}

// edit is one change to a bridge's flows.
type edit struct {
	op   state.Op
	flow state.Flow
}

// command returns the edit as a line for "ovs-ofctl add-flows".
func (e edit) command() string {
	if e.op == state.Remove {
		return fmt.Sprintf("delete_strict table=0,cookie=%d/-1,%s\n", cookie, matchOf(e.flow))
	}
	return fmt.Sprintf("add cookie=%d,%s,actions=mod_dl_dst:%s,NORMAL\n", cookie, matchOf(e.flow), e.flow.SetDst)
}

// diff lists additions before removals, for a bridge that cannot take them as
// one bundle. A wanted flow is taken when adding it would overwrite another's.
func (t table) diff(want []state.Flow, prune bool) (edits []edit, taken []state.Flow) {
	surplus := maps.Clone(t)
	for _, f := range want {
		switch got, exists := t[matchOf(f)]; {
		case !exists:
			edits = append(edits, edit{state.Add, f})
		case got.flow == f:
		case got.ours:
			edits = append(edits, edit{state.Update, f})
		default:
			taken = append(taken, f)
		}
		delete(surplus, matchOf(f))
	}
	for _, m := range slices.SortedFunc(maps.Keys(surplus), func(a, b match) int { return strings.Compare(a.String(), b.String()) }) {
		if prune && surplus[m].ours {
			edits = append(edits, edit{state.Remove, surplus[m].flow})
		}
	}
	return edits, taken
}

func (t table) apply(edits []edit) {
	for _, e := range edits {
		if e.op == state.Remove {
			delete(t, matchOf(e.flow))
		} else {
			t[matchOf(e.flow)] = entry{e.flow, true}
		}
	}
}
