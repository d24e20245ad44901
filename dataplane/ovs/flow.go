package ovs

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// shape says how a kind of flow is written.
type shape struct {
	cookie   uint64
	priority int
	// protocol is empty for all of the flow's family.
	protocol []string
	// side is "src" or "dst" if the flow matches a prefix there.
	side string
	// The rest say which other fields and actions the flow has.
	srcMAC, setDst, output, normal bool
}

// The cookies and priorities are those of the Python agent, whose flows are
// thereby adopted.
var shapes = map[state.FlowKind]shape{
	state.FlowToHost:   {cookie: 999, priority: 900, setDst: true, normal: true},
	state.FlowToVRF:    {cookie: 998, priority: 1000, side: "src", srcMAC: true, setDst: true, output: true},
	state.FlowToRouter: {cookie: 999, priority: 1000, setDst: true, normal: true},
	state.FlowPool:     {cookie: 999, priority: 1000, side: "dst", setDst: true, output: true},
	state.FlowBFD:      {cookie: 999, priority: 1001, protocol: []string{"udp", "tp_dst=3784"}, side: "src", output: true},
	state.FlowARP:      {cookie: 999, priority: 1000, protocol: []string{"arp", "arp_op=2"}, output: true, normal: true},
}

// firstReservedPort is where the numbers of LOCAL, CONTROLLER and so on begin.
const firstReservedPort = 0xff00

// check refuses a flow that OVS would reject, or list in another form.
func check(f state.Flow) error {
	s, known := shapes[f.Kind]
	isPort := func(p state.OFPort) bool { return p > 0 && p < firstReservedPort }
	switch {
	case !known:
		return fmt.Errorf("%s is of the unknown kind %d", f, f.Kind)
	case f.Family != state.IPv4 && (f.Family != state.IPv6 || s.protocol != nil):
		return fmt.Errorf("%s cannot be for %s", f, f.Family)
	case !isPort(f.InPort) || s.output && !isPort(f.Output):
		return fmt.Errorf("%s lacks a usable port number", f)
	case s.side != "" && (!f.Prefix.IsValid() || f.Prefix != f.Prefix.Masked() || state.FamilyOf(f.Prefix.Addr()) != f.Family):
		return fmt.Errorf("%s needs an %s prefix without host bits", f, f.Family)
	case f.Kind == state.FlowPool && f.Prefix.Bits() == 0:
		return fmt.Errorf("%s would take the host's own traffic", f)
	}
	return nil
}

// match is what OVS tells two flows apart by, with its fields in sorted order.
type match string

func newMatch(fields []string) match {
	slices.Sort(fields)
	return match(strings.Join(fields, ","))
}

func matchOf(f state.Flow) match {
	s := shapes[f.Kind]
	protocol, address := "ip", "nw_"
	if f.Family == state.IPv6 {
		protocol, address = "ipv6", "ipv6_"
	}
	fields := append([]string{fmt.Sprint("priority=", s.priority), fmt.Sprint("in_port=", f.InPort)}, s.protocol...)
	if s.protocol == nil {
		fields = append(fields, protocol)
	}
	if s.srcMAC {
		fields = append(fields, "dl_src="+f.SrcMAC.String())
	}
	if s.side != "" && f.Prefix.Bits() > 0 {
		fields = append(fields, address+s.side+"="+f.Prefix.String())
	}
	return newMatch(fields)
}

// stripVLAN stands for strip_vlan, which OpenFlow 1.1 and later allow only in a
// flow that matches on a tag.
const stripVLAN = "set_field:0->vlan_tci"

func actionsOf(f state.Flow) string {
	s := shapes[f.Kind]
	var actions []string
	if s.setDst {
		actions = append(actions, "mod_dl_dst:"+f.SetDst.String())
	}
	if f.Kind == state.FlowToVRF && f.StripVLAN {
		actions = append(actions, stripVLAN)
	}
	if s.output {
		actions = append(actions, fmt.Sprint("output:", f.Output))
	}
	if s.normal {
		actions = append(actions, "NORMAL")
	}
	return strings.Join(actions, ",")
}

// entry is a flow on a bridge with a match like one of ours.
type entry struct {
	flow state.Flow
	// actions are as actionsOf would write them, as far as it can.
	actions string
	// ours is set when the flow has our cookie. Its actions may still be wrong.
	ours bool
}

// parseEntry reads a line of "ovs-ofctl --no-names --no-stats dump-flows". It
// skips every flow that matches on more, less or other than one of ours.
func parseEntry(bridge state.Device, line string) (entry, bool) {
	head, actions, found := strings.Cut(line, "actions=")
	if !found {
		return entry{}, false
	}
	f, m, cookie := parseMatch(head)
	f.Bridge = bridge
	actions = parseActions(actions, &f)
	for kind, s := range shapes {
		candidate := f
		if candidate.Kind = kind; s.side != "" && !f.Prefix.IsValid() {
			candidate.Prefix = f.Family.Default()
		}
		if matchOf(candidate) != m {
			continue
		}
		// A flow of ours whose output was changed must still be found.
		sound := candidate
		if sound.Output = f.InPort; check(sound) == nil {
			return entry{flow: candidate, actions: actions, ours: cookie == s.cookie}, true
		}
	}
	return entry{}, false
}

// parseMatch leaves what it cannot read in the match alone, which is then
// unlike that of the flow.
func parseMatch(text string) (f state.Flow, m match, cookie uint64) {
	f.Family = state.IPv4
	var fields []string
	for _, field := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "cookie":
			cookie, _ = strconv.ParseUint(value, 0, 64)
			continue
		case "reset_counts", "send_flow_rem", "check_overlap", "no_packet_counts", "no_byte_counts":
			continue
		case "ipv6":
			f.Family = state.IPv6
		case "in_port":
			f.InPort = parsePort(value)
		case "dl_src":
			f.SrcMAC, _ = state.ParseMAC(value)
		case "nw_src", "nw_dst", "ipv6_src", "ipv6_dst":
			if ip, err := netip.ParseAddr(value); err == nil {
				f.Prefix = state.HostPrefix(ip)
			} else {
				f.Prefix, _ = netip.ParsePrefix(value)
			}
			field = key + "=" + f.Prefix.String()
		}
		fields = append(fields, field)
	}
	return f, newMatch(fields), cookie
}

// parseActions undoes the differences in spelling between OpenFlow versions.
func parseActions(text string, f *state.Flow) string {
	actions := strings.Split(strings.TrimSpace(text), ",")
	for i, action := range actions {
		if mac, found := strings.CutSuffix(action, "->eth_dst"); found {
			action = "mod_dl_dst:" + strings.TrimPrefix(mac, "set_field:")
		}
		switch name, value, _ := strings.Cut(action, ":"); {
		case name == "mod_dl_dst":
			f.SetDst, _ = state.ParseMAC(value)
		case name == "output":
			f.Output = parsePort(value)
		case slices.Contains([]string{stripVLAN, "strip_vlan", "pop_vlan", "load:0->NXM_OF_VLAN_TCI[]"}, action):
			f.StripVLAN, action = true, stripVLAN
		}
		actions[i] = action
	}
	return strings.Join(actions, ",")
}

func parsePort(s string) state.OFPort {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil {
		return 0
	}
	return state.OFPort(n)
}
