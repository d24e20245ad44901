// Package firewall finds the netfilter rules that could act on a forwarded
// packet, in nftables and in iptables-legacy.
//
// A rule is harmless when all it can do is count, accept, exempt from
// connection tracking, or jump to a chain of such rules. Anything that this
// package does not know is taken to act.
package firewall

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// Finding is a chain that acts on forwarded packets.
type Finding struct {
	// What names the chain and the cause, as the subject of a sentence.
	What string
	// Devices, unless nil, are the only ones whose incoming packets it sees.
	Devices []string
}

// Verdicts and attributes that x/sys does not name.
const (
	verdictAccept   = 1
	hookInetIngress = 5
	attrHookDevices = 4
	attrDeviceName  = 1
	attrRuleHandle  = 3
	objectCounter   = 1
	tableDormant    = 1
	nfgenmsgSize    = 4
)

var familyNames = map[uint8]string{
	unix.NFPROTO_INET: "inet", unix.NFPROTO_IPV4: "ip", unix.NFPROTO_IPV6: "ip6", unix.NFPROTO_NETDEV: "netdev",
}

type table struct {
	family uint8
	name   string
}

type baseChain struct {
	table
	name    string
	drops   bool
	devices []string
}

// Nftables inspects the nftables rule set, which includes that of iptables-nft.
func Nftables() ([]Finding, error) {
	chains, err := forwardingChains()
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("list the nftables chains: %w", err)
	}
	var findings []Finding
	for _, chain := range chains {
		cause := "the drop policy of chain " + chain.name
		if !chain.drops {
			if cause, err = chain.firstActingRule(chain.name, map[string]bool{}); err != nil {
				return nil, fmt.Errorf("list the rules of nftables chain %s: %w", chain.name, err)
			}
		}
		if cause != "" {
			what := fmt.Sprintf("%s in nftables table %s %s", cause, familyNames[chain.family], chain.table.name)
			findings = append(findings, Finding{what, chain.devices})
		}
	}
	return findings, nil
}

// absent reports whether an error says that the kernel has no nftables.
func absent(err error) bool {
	return errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP)
}

// Matters reports whether an nftables event can change the findings. Those of
// sets and stateful objects cannot, and may be frequent.
func Matters(event nlsock.Message) bool {
	return event.Type&0xff <= unix.NFT_MSG_DELRULE
}

func dump(kind uint16, request []byte, each func(family uint8, attrs nlsock.Bytes)) error {
	return nlsock.Dump(unix.NETLINK_NETFILTER, unix.NFNL_SUBSYS_NFTABLES<<8|kind, request, func(m nlsock.Bytes) {
		each(m.Uint8At(0), m.From(nfgenmsgSize))
	})
}

// forwardingChains lists the base chains that a redirected packet would skip.
func forwardingChains() ([]baseChain, error) {
	dormant := map[table]bool{}
	err := dump(unix.NFT_MSG_GETTABLE, make([]byte, nfgenmsgSize), func(family uint8, attrs nlsock.Bytes) {
		t := table{family, attrs.Attr(unix.NFTA_TABLE_NAME).String()}
		dormant[t] = attrs.Attr(unix.NFTA_TABLE_FLAGS).BigUint32()&tableDormant != 0
	})
	if err != nil || len(dormant) == 0 {
		return nil, err
	}
	var chains []baseChain
	err = dump(unix.NFT_MSG_GETCHAIN, make([]byte, nfgenmsgSize), func(family uint8, attrs nlsock.Bytes) {
		t, hook := table{family, attrs.Attr(unix.NFTA_CHAIN_TABLE).String()}, attrs.Attr(unix.NFTA_CHAIN_HOOK)
		if hook == nil || dormant[t] || !skipped(family, hook.Attr(unix.NFTA_HOOK_HOOKNUM).BigUint32()) {
			return
		}
		chains = append(chains, baseChain{
			table:   t,
			name:    attrs.Attr(unix.NFTA_CHAIN_NAME).String(),
			drops:   attrs.Attr(unix.NFTA_CHAIN_POLICY).BigUint32() != verdictAccept,
			devices: hookDevices(hook),
		})
	})
	return chains, err
}

// skipped reports whether a redirect skips a hook. Those of the bridge family,
// and netdev's egress, run on either path.
func skipped(family uint8, hook uint32) bool {
	switch family {
	case unix.NFPROTO_INET, unix.NFPROTO_IPV4, unix.NFPROTO_IPV6:
		return hook == hookInetIngress || slices.Contains(forwardingHooks[:], int(hook))
	case unix.NFPROTO_NETDEV:
		return hook == unix.NF_NETDEV_INGRESS
	}
	return false
}

var forwardingHooks = [...]int{unix.NF_INET_PRE_ROUTING, unix.NF_INET_FORWARD, unix.NF_INET_POST_ROUTING}

func hookDevices(hook nlsock.Bytes) (devices []string) {
	for kind, name := range hook.Attr(attrHookDevices).Attrs() {
		if kind != attrDeviceName {
			return nil // A wildcard.
		}
		devices = append(devices, name.String())
	}
	if name := hook.Attr(unix.NFTA_HOOK_DEV); devices == nil && name != nil {
		return []string{name.String()}
	}
	return devices
}

// firstActingRule reads a chain and those it jumps to, and no others: a rule
// set may be huge where it does not concern us.
func (t table) firstActingRule(chain string, seen map[string]bool) (cause string, err error) {
	if seen[chain] {
		return "", nil
	}
	seen[chain] = true
	request := []byte{t.family, 0, 0, 0}
	request = nlsock.AppendAttr(request, unix.NFTA_RULE_TABLE, []byte(t.name+"\x00"))
	request = nlsock.AppendAttr(request, unix.NFTA_RULE_CHAIN, []byte(chain+"\x00"))
	var jumps []string
	err = dump(unix.NFT_MSG_GETRULE, request, func(_ uint8, rule nlsock.Bytes) {
		for _, expr := range rule.Attr(unix.NFTA_RULE_EXPRESSIONS).Attrs() {
			action, jump := judge(expr.Attr(unix.NFTA_EXPR_NAME).String(), expr.Attr(unix.NFTA_EXPR_DATA))
			if action != "" && cause == "" {
				handle := rule.Attr(attrRuleHandle).From(4).BigUint32()
				cause = fmt.Sprintf("the rule with handle %d (%s) of chain %s", handle, action, chain)
			}
			if jump != "" {
				jumps = append(jumps, jump)
			}
		}
	})
	for _, next := range jumps {
		if cause != "" || err != nil {
			break
		}
		cause, err = t.firstActingRule(next, seen)
	}
	return cause, err
}

// loaders are the expressions that only read when they have this attribute,
// a destination register, and otherwise write to the packet or its state.
var loaders = map[string]uint16{
	"payload": unix.NFTA_PAYLOAD_DREG, "meta": unix.NFTA_META_DREG, "ct": unix.NFTA_CT_DREG, "exthdr": unix.NFTA_EXTHDR_DREG,
}

// judge names what an expression does if that is not harmless, or else the
// chain that it jumps to, if any.
func judge(name string, data nlsock.Bytes) (action, jump string) {
	switch name {
	case "cmp", "range", "bitwise", "byteorder", "fib", "rt", "counter", "notrack":
	case "payload", "meta", "ct", "exthdr":
		if data.Attr(loaders[name]) == nil {
			return name + " set", ""
		}
	case "lookup":
		if to := data.Attr(unix.NFTA_LOOKUP_DREG); to != nil && to.BigUint32() == unix.NFT_REG_VERDICT {
			return "vmap", ""
		}
	case "objref":
		if data.Attr(unix.NFTA_OBJREF_IMM_TYPE).BigUint32() != objectCounter {
			return "stateful object", ""
		}
	case "match":
		return matchAction(data.Attr(unix.NFTA_MATCH_NAME).String()), ""
	case "target":
		return targetAction(data.Attr(unix.NFTA_TARGET_NAME).String(), data.Attr(unix.NFTA_TARGET_INFO)), ""
	case "immediate":
		if verdict := data.Attr(unix.NFTA_IMMEDIATE_DATA).Attr(unix.NFTA_DATA_VERDICT); verdict != nil {
			return judgeVerdict(verdict)
		}
	default:
		return name, ""
	}
	return "", ""
}

func judgeVerdict(verdict nlsock.Bytes) (action, jump string) {
	switch int32(verdict.Attr(unix.NFTA_VERDICT_CODE).BigUint32()) {
	case verdictAccept, unix.NFT_CONTINUE, unix.NFT_BREAK, unix.NFT_RETURN:
		return "", ""
	case unix.NFT_JUMP, unix.NFT_GOTO:
		return "", verdict.Attr(unix.NFTA_VERDICT_CHAIN).String()
	}
	return "drop", ""
}
