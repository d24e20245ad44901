package kernel

import (
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file reads and writes the policy rules. The agent's rules have one of three shapes:
//
//	to PREFIX lookup TABLE                                 for one address or subnet
//	not to 127.0.0.1 lookup TABLE suppress_prefixlength 0  for a whole bridge, or with ::1
//	lookup TABLE suppress_prefixlength 0                   the same, as earlier releases wrote it
//
// A bridge's rule names a destination only for the sake of the Python agent. That agent takes the rule for
// a leftover, and deletes it once it has added a rule for each address. If the rule had no destination, or
// one of all zeros, every sync of that agent would fail.

// oldBridgeRule is a bridge's rule without a destination. The agent only ever removes one.
type oldBridgeRule struct{ state.Rule }

func (r oldBridgeRule) String() string { return "old " + r.Rule.String() }

func (k *Kernel) readRules(s *snapshot) error {
	for family, af := range families {
		rules, err := nlsock.Consistent("rules", func() ([]netlink.Rule, error) { return k.netlink.RuleList(af) })
		if err != nil {
			return err
		}
		// foreignAhead holds the destination and table of each foreign rule, so far, that
		// the kernel would pick if asked to delete such a rule of ours.
		foreignAhead := set[state.Rule]{}
		for _, r := range rules {
			if r.Family == af { // A kernel without IPv6 answers with every family.
				s.addRule(family, r, foreignAhead)
			}
		}
	}
	return nil
}

// addRule takes the next rule of a dump.
func (s *snapshot) addRule(family state.Family, r netlink.Rule, foreignAhead set[state.Rule]) {
	got := state.Rule{To: family.Default(), Table: state.Table(r.Table)}
	if r.Dst != nil {
		got.To = prefixFrom(r.Dst)
	}
	isPlain := isPlainRule(r)
	skipsDefault := r.SuppressPrefixlen == 0

	switch {
	case isPlain && r.Dst != nil && !r.Invert && r.SuppressPrefixlen == unset:
		s.rules.put(got, s.rules.get(got)+1)
		if foreignAhead[got] {
			s.shadowed[got] = true
		}
	case isPlain && got.To == family.Loopback() && r.Invert && skipsDefault:
		got.To = family.Default()
		s.rules.put(got, s.rules.get(got)+1)
	case isPlain && r.Dst == nil && !r.Invert && skipsDefault:
		s.oldBridgeRules[got] = true
	default:
		s.foreignRules[got] = true
		if r.Priority == state.RulePriority && r.Dst != nil {
			foreignAhead[got] = true
		}
	}
}

// unset is the library's value for a number that a rule does not have.
const unset = -1

// isPlainRule reports whether a rule has the agent's priority, and nothing that all three shapes lack.
func isPlainRule(r netlink.Rule) bool {
	selectsByHeader := r.Src != nil || r.Tos != 0 || r.IPProto != 0 || r.Sport != nil || r.Dport != nil
	selectsByDevice := r.IifName != "" || r.OifName != ""
	selectsByMetadata := r.Mark != 0 || r.Mask != nil || r.TunID != 0 || r.UIDRange != nil
	hasSelectors := selectsByHeader || selectsByDevice || selectsByMetadata
	hasOptions := r.Goto > unset || r.Flow > unset || r.SuppressIfgroup > unset
	return r.Priority == state.RulePriority && r.Table > 0 && !hasSelectors && !hasOptions
}

// hasBridgeRule reports whether a bridge's rule exists in either of its shapes.
func (s *snapshot) hasBridgeRule(rule state.Rule) bool {
	return s.rules.has(rule) || s.oldBridgeRules[rule]
}

func ruleMessage(rule state.Rule) *netlink.Rule {
	family := state.FamilyOf(rule.To.Addr())
	msg := netlink.NewRule()
	msg.Family = families[family]
	msg.Priority = state.RulePriority
	msg.Table = int(rule.Table)
	msg.Dst = ipNet(rule.To)
	if rule.IsForBridge() {
		msg.Invert = true
		msg.Dst = ipNet(family.Loopback())
		msg.SuppressPrefixlen = 0
		// Without a protocol, the kernel would refuse the rule of an earlier release as a duplicate of this one.
		msg.Protocol = unix.RTPROT_BOOT
	}
	return msg
}

// writeRule adds or removes one copy of a rule.
func (k *Kernel) writeRule(op state.Op, rule state.Rule) error {
	msg := ruleMessage(rule)
	copies := k.have.rules.get(rule)

	if op != state.Remove {
		err := k.netlink.RuleAdd(msg)
		if err == nil {
			k.have.rules.put(rule, copies+1)
		}
		return err
	}

	msg.Protocol = unix.RTPROT_UNSPEC // In a deletion, this matches a rule of any protocol.
	err := ignoreGone(k.netlink.RuleDel(msg))
	if err != nil {
		return err
	}
	if copies > 1 {
		k.have.rules.put(rule, copies-1)
	} else {
		k.have.rules.remove(rule)
	}
	return nil
}

// removeOldBridgeRule leaves the snapshot stale. A request without a destination matches a bridge's rule of
// either shape, and the kernel deletes the first. Should that be the new one, the next pass adds it behind the
// old one, and tries again.
func (k *Kernel) removeOldBridgeRule(rule oldBridgeRule) error {
	msg := ruleMessage(rule.Rule)
	msg.Invert = false
	msg.Dst = nil
	msg.Protocol = unix.RTPROT_UNSPEC
	k.stale = true
	return ignoreGone(k.netlink.RuleDel(msg))
}
