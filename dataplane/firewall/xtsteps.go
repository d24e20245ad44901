package firewall

import (
	"encoding/binary"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file says what the rules of iptables do to a sample. The matches and targets are the same in
// iptables-legacy and iptables-nft. Their options are laid out in include/uapi/linux/netfilter/xt_*.h.

// legacySource is the chainSource of iptables-legacy.
type legacySource struct {
	legacyTable
	chains map[chainID][]rule
}

// hookedChains returns the table's built-in chains. It needs no entries for the table nat.
func (t legacyTable) hookedChains() []hookedChain {
	const rawPriority = -300 // Only the table raw comes before connection tracking.
	source := legacySource{legacyTable: t, chains: map[chainID][]rule{}}
	var chains []hookedChain
	for hook := range uint32(unix.NF_INET_NUMHOOKS) {
		start, policy, exists := t.builtIn(hook)
		if !exists {
			continue
		}
		base := baseChain{
			table:         table{family: t.family.addressFamily},
			hook:          hook,
			hasDropPolicy: t.entryAt(policy).verdict.kind == drops,
			hasRules:      start != policy,
			isNAT:         t.name == "nat",
		}
		if t.name == "raw" {
			base.priority = rawPriority
		}
		id := chainID{name: builtInChains[hook], offset: start}
		chains = append(chains, hookedChain{baseChain: base, source: source, id: id})
	}
	return chains
}

func (s legacySource) describe(chain chainID, r rule, part string) string {
	return fmt.Sprintf("rule %d (%s) of chain %s in %s", r.number, part, chain.name, s.legacyTable)
}

func (s legacySource) rules(chain chainID) []rule {
	rules, isRead := s.chains[chain]
	if isRead {
		return rules
	}
	for entry := range s.chainAt(chain.offset) {
		r := rule{number: uint32(len(rules) + 1), steps: []step{s.headerStep(entry)}}
		for _, match := range entry.matches {
			r.steps = append(r.steps, matchStep(match))
		}
		if entry.target.name == "" {
			r.steps = append(r.steps, verdictStep(entry.verdict))
		} else {
			r.steps = append(r.steps, targetStep(entry.target))
		}
		rules = append(rules, r)
	}
	s.chains[chain] = rules
	return rules
}

// headerStep tests what an entry holds itself: the options -s, -d, -i, -o, -p and -f.
func (s legacySource) headerStep(entry legacyEntry) step {
	const invertFragment, invertProtocol = 0x20, 0x40
	data := s.entries.From(entry.offset)
	protocol := data.Uint16At(s.family.protocolAt)
	inverted := data.Uint8At(s.family.flagsAt + 1)

	passes := always
	addressesAndDevices := data[:min(s.family.protocolAt, len(data))]
	isSet := func(b byte) bool { return b != 0 }
	if slices.ContainsFunc(addressesAndDevices, isSet) || inverted&^(invertFragment|invertProtocol) != 0 {
		passes = byFlow
	}
	if data.Uint8At(s.family.flagsAt)&s.family.fragmentFlag != 0 && inverted&invertFragment == 0 {
		passes = never
	}
	return func(p *trial) result {
		if protocol == 0 {
			return result{passes: passes}
		}
		hasProtocol := alwaysIf(protocol == uint16(p.traffic.protocol()))
		return result{passes: max(passes, hasProtocol.invertedIf(inverted&invertProtocol != 0))}
	}
}

func matchStep(match extension) step {
	switch match.name {
	case "comment":
		return constant(result{})
	case "addrtype", "rpfilter", "realm", "policy", "physdev", "devgroup", "pkttype", "mark", "mac", "eui64",
		"iprange", "ttl", "hl", "tos", "dscp", "ecn":
		return constant(result{passes: byFlow})
	case "ip", "ip6", "vlan", "mark_m": // These are of ebtables-nft.
		return constant(result{passes: byFlow})
	case "connmark", "connlabel", "helper":
		return constant(result{passes: byFlow, traits: readsState})
	case "frag", "rt", "srh", "hbh", "dst", "ah": // Even if inverted, these need their extension header.
		return constant(result{passes: never})
	}
	test := matchesByName[match.name]
	if test == nil {
		return constant(result{name: match.name, passes: byPacket})
	}
	return func(p *trial) result {
		r := test(p, match)
		r.name = match.name
		return r
	}
}

// matchesByName holds the matches that test what a sample may know.
var matchesByName = map[string]func(*trial, extension) result{
	"tcp":       (*trial).matchTCP,
	"udp":       (*trial).matchUDP,
	"multiport": (*trial).matchPorts,
	"conntrack": (*trial).matchConntrack,
}

// hasPortIn tests a port against the two ends of a range, which options start with.
func (p *trial) hasPortIn(portAt int, options nlsock.Bytes) chance {
	low := options.Uint16At(0)
	high := options.Uint16At(2)
	if low == 0 && high == 0xffff {
		return always
	}
	return p.transport.part(portAt, 2).satisfies(func(v []byte) bool {
		port := binary.BigEndian.Uint16(v)
		return low <= port && port <= high
	})
}

// hasPorts tests the two ranges with which the options of the matches tcp and udp start.
func (p *trial) hasPorts(options nlsock.Bytes, inverted uint8) chance {
	const invertSource, invertDestination = 1, 2
	return max(
		p.hasPortIn(sourcePortAt, options).invertedIf(inverted&invertSource != 0),
		p.hasPortIn(destinationPortAt, options.From(4)).invertedIf(inverted&invertDestination != 0),
	)
}

func (p *trial) matchUDP(match extension) result {
	const invertedAt = 8
	return result{passes: p.hasPorts(match.options, match.options.Uint8At(invertedAt))}
}

func (p *trial) matchTCP(match extension) result {
	const optionAt, maskAt, flagsAt, invertedAt = 8, 9, 10, 11
	const invertFlags = 4
	options := match.options
	inverted := options.Uint8At(invertedAt)
	flags := field{p.transport.part(tcpFlagsAt, 1)[0].masked(options.Uint8At(maskAt), 0)}
	hasFlags := flags.equals([]byte{options.Uint8At(flagsAt)}).invertedIf(inverted&invertFlags != 0)
	passes := max(p.hasPorts(options, inverted), hasFlags)
	if options.Uint8At(optionAt) != 0 {
		passes = max(passes, byPacket)
	}
	return result{passes: passes}
}

// matchPorts is the match multiport. Only a destination port can be known.
func (p *trial) matchPorts(match extension) result {
	const sideAt, countAt, portsAt, startsRangeAt, invertedAt = 0, 1, 2, 32, 47
	const destinationSide = 1
	options := match.options
	if match.revision != 1 || options.Uint8At(sideAt) != destinationSide {
		return result{passes: byFlow}
	}
	isListed := p.transport.part(destinationPortAt, 2).satisfies(func(v []byte) bool {
		port := binary.BigEndian.Uint16(v)
		for i := range int(options.Uint8At(countAt)) {
			listed := options.Uint16At(portsAt + 2*i)
			startsRange := options.Uint8At(startsRangeAt+i) != 0
			if port == listed || startsRange && listed < port && port < options.Uint16At(portsAt+2*i+2) {
				return true
			}
		}
		return false
	})
	return result{passes: isListed.invertedIf(options.Uint8At(invertedAt) != 0)}
}

// matchConntrack is also what iptables makes of the match state.
func (p *trial) matchConntrack(match extension) result {
	const testsAt, invertedAt, statesAt = 146, 148, 150
	const testState, testExpiry, isAlias = 1 << 0, 1 << 7, 1 << 13
	const translated, untracked = 1<<6 | 1<<7, 1 << 8
	tests := match.options.Uint16At(testsAt)
	states := match.options.Uint16At(statesAt)

	r := result{traits: readsState}
	switch {
	case match.revision < 2: // It has another layout.
		r.passes = byPacket
		return r
	case tests&testExpiry != 0:
		r.passes = byPacket
	case tests&^(testState|isAlias) != 0:
		r.passes = byFlow
	}
	if tests&testState == 0 {
		return r
	}

	own := uint16(p.state)
	if p.state == stateUntracked {
		own = untracked
	}
	hasState := alwaysIf(states&own != 0)
	if hasState == never && states&translated != 0 {
		hasState = byFlow
	}
	r.passes = max(r.passes, hasState.invertedIf(match.options.Uint16At(invertedAt)&testState != 0))
	return r
}

func targetStep(target extension) step {
	r := result{name: target.name}
	switch target.name {
	case "REJECT":
		r.verdicts = []verdict{{kind: drops}}
	case "MARK", "CLASSIFY", "DSCP", "TOS", "TTL", "HL":
		r.traits = rewrites
	case "CONNMARK":
		r.traits = rewrites | readsState
	case "CHECKSUM":
		// It only computes a checksum early that would be computed later. libvirt has it for DHCP.
	case "LOG", "NFLOG", "AUDIT", "TRACE":
		r.traits = needsEveryPacket
	case "NOTRACK", "CT":
		const helperAt, timeoutAt = 12, 28
		hasHelper := target.options.Uint8At(helperAt) != 0
		hasTimeout := target.revision > 0 && target.options.Uint8At(timeoutAt) != 0
		if actionOfTarget(target.name, target.options) == "" {
			r.traits = untracks
		} else if hasHelper || hasTimeout {
			r.traits = needsEveryPacket
		}
	default:
		r = unknown(target.name)
	}
	return constant(r)
}
