package host

import (
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// Rule is an IPv4 or IPv6 policy rule.
type Rule struct {
	Priority uint32
	// To is masked, and is the family's /0 for a rule without a destination.
	To netip.Prefix
	// Table is the table that the rule looks up. It is zero if the rule has another action.
	Table state.Table
	// SkipsDefault stands for "suppress_prefixlength 0": the table's default route is ignored.
	SkipsDefault bool
	// Inert is set if the rule cannot match a packet that is forwarded outside a VRF.
	Inert bool
	// HasOtherOptions is set if the rule has any selector or option besides those above.
	HasOtherOptions bool
}

// String describes the rule as the subject of a sentence.
func (r Rule) String() string {
	text := fmt.Sprintf("the IPv%d policy rule with priority %d", Family(r.To), r.Priority)
	if r.To.Bits() > 0 {
		text += " to " + r.To.String()
	}
	if r.Table != 0 {
		text += fmt.Sprintf(" that looks up table %d", r.Table)
	}
	return text
}

// Family returns the IP version of a prefix: 4 or 6.
func Family(p netip.Prefix) int {
	if p.Addr().Is4() {
		return 4
	}
	return 6
}

// Rules lists the policy rules.
func Rules() (map[Rule]struct{}, error) {
	rules := map[Rule]struct{}{}
	request := make([]byte, unix.SizeofRtMsg)
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETRULE, request, func(data nlsock.Bytes) {
		rule, ok := ParseRule(data)
		if ok {
			rules[rule] = struct{}{}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list the policy rules: %w", err)
	}
	return rules, nil
}

// ParseRule decodes the data of an RTM_NEWRULE or RTM_DELRULE message. It returns false
// for a rule of multicast routing.
func ParseRule(data nlsock.Bytes) (Rule, bool) {
	inverted := data.Uint32At(nlsock.RtmFlags)&unix.FIB_RULE_INVERT != 0
	looksUpTable := data.Uint8At(nlsock.RtmType) == unix.FR_ACT_TO_TBL
	rule := Rule{HasOtherOptions: inverted || data.Uint8At(nlsock.RtmTOS) != 0}
	var destination nlsock.Bytes

	for kind, value := range data.From(unix.SizeofRtMsg).Attrs() {
		switch kind {
		case unix.FRA_PRIORITY:
			rule.Priority = value.Uint32()
		case unix.FRA_DST:
			destination = value
		case unix.FRA_TABLE:
			if looksUpTable {
				rule.Table = state.Table(value.Uint32())
			}
		case unix.FRA_SUPPRESS_PREFIXLEN:
			length := int32(value.Uint32()) // It is -1 in a rule without the option.
			rule.SkipsDefault = length == 0
			rule.HasOtherOptions = rule.HasOtherOptions || length > 0
		case unix.FRA_L3MDEV, unix.FRA_IIFNAME:
			// "l3mdev" matches only inside a VRF, and "iif lo" only what the host itself sends.
			excludesForwarding := kind == unix.FRA_L3MDEV || value.String() == "lo"
			if excludesForwarding && !inverted {
				rule.Inert = true
			}
			rule.HasOtherOptions = true
		case unix.FRA_PROTOCOL, unix.FRA_PAD:
			// These have no bearing on which packets match.
		default:
			rule.HasOtherOptions = true
		}
	}

	rule.To = nlsock.ParsePrefix(data.Uint8At(nlsock.RtmFamily), destination, data.Uint8At(nlsock.RtmDstLen))
	return rule, rule.To.IsValid()
}
