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
	// Table is zero unless the rule's action is to look one up.
	Table state.Table
	// SkipsDefault stands for "suppress_prefixlength 0".
	SkipsDefault bool
	// Inert is set if the rule cannot match a packet forwarded outside a VRF.
	Inert bool
	// Other is set if the rule has any selector or option besides those above.
	Other bool
}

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

// Family returns 4 or 6.
func Family(p netip.Prefix) int {
	if p.Addr().Is4() {
		return 4
	}
	return 6
}

// Rules lists the policy rules.
func Rules() (map[Rule]struct{}, error) {
	rules := map[Rule]struct{}{}
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETRULE, make([]byte, unix.SizeofRtMsg), func(m nlsock.Bytes) {
		if rule, ok := ParseRule(m); ok {
			rules[rule] = struct{}{}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list the policy rules: %w", err)
	}
	return rules, nil
}

// The fields of struct rtmsg, which struct fib_rule_hdr follows.
const (
	rtFamily, rtDstLen, rtSrcLen, rtTOS, rtTable, rtProtocol, rtType, rtFlags = 0, 1, 2, 3, 4, 5, 7, 8
)

// ParseRule reads a rule message. It refuses the multicast families.
func ParseRule(m nlsock.Bytes) (rule Rule, ok bool) {
	inverted := m.Uint32At(rtFlags)&unix.FIB_RULE_INVERT != 0
	rule.Other = inverted || m.Uint8At(rtTOS) != 0
	var to nlsock.Bytes
	for kind, value := range m.From(unix.SizeofRtMsg).Attrs() {
		switch kind {
		case unix.FRA_PRIORITY:
			rule.Priority = value.Uint32()
		case unix.FRA_DST:
			to = value
		case unix.FRA_TABLE:
			if m.Uint8At(rtType) == unix.FR_ACT_TO_TBL {
				rule.Table = state.Table(value.Uint32())
			}
		case unix.FRA_SUPPRESS_PREFIXLEN:
			rule.SkipsDefault = value.Uint32() == 0
			rule.Other = rule.Other || int32(value.Uint32()) > 0
		case unix.FRA_L3MDEV, unix.FRA_IIFNAME:
			// "iif lo" selects what the host itself sends.
			rule.Inert = rule.Inert || !inverted && (kind == unix.FRA_L3MDEV || value.String() == "lo")
			rule.Other = true
		case unix.FRA_PROTOCOL, unix.FRA_PAD:
		default:
			rule.Other = true
		}
	}
	rule.To, ok = prefix(m.Uint8At(rtFamily), to, m.Uint8At(rtDstLen))
	return rule, ok
}

// prefix reads an address, which the kernel leaves out of a /0, and masks it.
func prefix(family uint8, addr []byte, bits uint8) (netip.Prefix, bool) {
	var all [16]byte
	copy(all[:], addr)
	switch family {
	case unix.AF_INET:
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(all[:4])), int(bits)).Masked(), true
	case unix.AF_INET6:
		return netip.PrefixFrom(netip.AddrFrom16(all), int(bits)).Masked(), true
	}
	return netip.Prefix{}, false
}
