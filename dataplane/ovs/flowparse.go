package ovs

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file reads a state.Flow back from the output of ovs-ofctl.

// flowEntry is a flow on a bridge whose match has the form of a state.Flow.
type flowEntry struct {
	flow state.Flow
	// actions has the spelling of actionsOf for each action that the agent uses.
	actions string
	// ours is set if the flow has the agent's cookie. Its actions may still be wrong.
	ours bool
}

// parseEntry reads a line of "ovs-ofctl --no-names --no-stats dump-flows". It reports false
// unless the match is exactly that of some kind of state.Flow.
func parseEntry(bridge state.Device, line string) (flowEntry, bool) {
	matchText, actionText, found := strings.Cut(line, "actions=")
	if !found {
		return flowEntry{}, false
	}
	parsed, listedMatch, cookie := parseMatch(matchText)
	parsed.Bridge = bridge
	actions := parseActions(actionText, &parsed)

	// The flow is of the kind for which the agent would write the listed match.
	for kind, s := range shapes {
		f := parsed
		f.Kind = kind
		if s.prefixSide != "" && !f.Prefix.IsValid() {
			f.Prefix = f.Family.Default()
		}
		if matchOf(f) == listedMatch && hasValidMatch(f) {
			return flowEntry{flow: f, actions: actions, ours: cookie == s.cookie}, true
		}
	}
	return flowEntry{}, false
}

// hasValidMatch is validateFlow without the output port. A flow of the agent's must still be
// found after someone has changed its actions.
func hasValidMatch(f state.Flow) bool {
	f.Output = f.InPort
	return validateFlow(f) == nil
}

// parseMatch reads what comes before "actions=". A field that it does not understand goes into
// m but not into f. Then matchOf(f) differs from m, and the flow is not taken for the agent's.
func parseMatch(text string) (f state.Flow, m match, cookie uint64) {
	f.Family = state.IPv4
	isSeparator := func(r rune) bool { return r == ',' || r == ' ' }

	var fields []string
	for _, field := range strings.FieldsFunc(text, isSeparator) {
		key, value, _ := strings.Cut(field, "=")
		switch key {
		case "cookie":
			cookie, _ = strconv.ParseUint(value, 0, 64)
			continue
		case "reset_counts", "send_flow_rem", "check_overlap", "no_packet_counts", "no_byte_counts":
			continue // These are flags of the flow, and no part of its match.
		case "ipv6":
			f.Family = state.IPv6
		case "in_port":
			f.InPort = parsePort(value)
		case "dl_src":
			f.SrcMAC, _ = state.ParseMAC(value)
		case "nw_src", "nw_dst", "ipv6_src", "ipv6_dst":
			f.Prefix = parsePrefix(value)
			field = key + "=" + f.Prefix.String()
		}
		fields = append(fields, field)
	}
	return f, newMatch(fields), cookie
}

// stripVLANSpellings are the ways in which the versions of OpenFlow print the removal of a tag.
var stripVLANSpellings = []string{stripVLAN, "strip_vlan", "pop_vlan", "load:0->NXM_OF_VLAN_TCI[]"}

// parseActions fills in the fields of f that come from its actions. It returns the actions in
// the spelling of actionsOf, whichever version of OpenFlow has printed them.
func parseActions(text string, f *state.Flow) string {
	actions := strings.Split(strings.TrimSpace(text), ",")
	for i, action := range actions {
		setField, setsDst := strings.CutSuffix(action, "->eth_dst")
		if setsDst {
			action = "mod_dl_dst:" + strings.TrimPrefix(setField, "set_field:")
		}

		name, value, _ := strings.Cut(action, ":")
		switch {
		case name == "mod_dl_dst":
			f.SetDst, _ = state.ParseMAC(value)
		case name == "output":
			f.Output = parsePort(value)
		case slices.Contains(stripVLANSpellings, action):
			f.StripVLAN = true
			action = stripVLAN
		}
		actions[i] = action
	}
	return strings.Join(actions, ",")
}

// parsePrefix returns an invalid prefix for text that is none. OVS prints a host prefix without its length.
func parsePrefix(text string) netip.Prefix {
	ip, err := netip.ParseAddr(text)
	if err == nil {
		return state.HostPrefix(ip)
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix
}

// parsePort returns zero for anything but a number, such as LOCAL.
func parsePort(text string) state.OFPort {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return state.OFPort(n)
}
