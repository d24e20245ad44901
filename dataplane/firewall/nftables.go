package firewall

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// Values of nftables that package unix does not name.
const (
	verdictAccept   = 1 // NF_ACCEPT
	hookInetIngress = 5 // NF_INET_INGRESS
	attrHookDevices = 4 // NFTA_HOOK_DEVS
	attrDeviceName  = 1 // NFTA_DEVICE_NAME
	objectCounter   = 1 // NFT_OBJECT_COUNTER
)

// familyNames holds the names that nft gives to the families.
var familyNames = map[uint8]string{
	unix.NFPROTO_INET:   "inet",
	unix.NFPROTO_IPV4:   "ip",
	unix.NFPROTO_IPV6:   "ip6",
	unix.NFPROTO_NETDEV: "netdev",
}

// Nftables inspects the nftables rule set, which includes the rules of iptables-nft.
// A kernel without nftables has no findings.
func Nftables() ([]Finding, error) {
	return ruleSet{dump: dumpFromKernel}.findings()
}

// Matters reports whether an nftables event can change the findings. The events of tables,
// chains and rules can. Those of sets and stateful objects cannot, and may be frequent.
func Matters(event nlsock.Message) bool {
	const commandMask = 0xff // The type's upper byte names the netfilter subsystem.
	return event.Type&commandMask <= unix.NFT_MSG_DELRULE
}

// ruleSet reads an nftables rule set.
type ruleSet struct {
	// dump answers a request of one of the commands unix.NFT_MSG_GET*.
	dump func(command uint16, request []byte, each func(nlsock.Bytes)) error
}

func dumpFromKernel(command uint16, request []byte, each func(nlsock.Bytes)) error {
	return nlsock.Dump(unix.NETLINK_NETFILTER, unix.NFNL_SUBSYS_NFTABLES<<8|command, request, each)
}

type table struct {
	family uint8
	name   string
}

// baseChain is a chain that is attached to a hook.
type baseChain struct {
	table         table
	name          string
	hook          uint32
	hasDropPolicy bool
	devices       []string
}

func (r ruleSet) findings() ([]Finding, error) {
	chains, err := r.skippedChains()
	if meansNoNftables(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list the nftables chains: %w", err)
	}

	var findings []Finding
	for _, chain := range chains {
		cause, err := r.whatActs(chain)
		if err != nil {
			return nil, fmt.Errorf("list the rules of nftables chain %s: %w", chain.name, err)
		}
		if cause != "" {
			what := fmt.Sprintf("%s in nftables table %s %s", cause, familyNames[chain.table.family], chain.table.name)
			findings = append(findings, Finding{What: what, Devices: chain.devices})
		}
	}
	return findings, nil
}

func meansNoNftables(err error) bool {
	return errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP)
}

// skippedChains lists the base chains that a redirected packet would skip.
func (r ruleSet) skippedChains() ([]baseChain, error) {
	// isDormant has every table. The chains of a dormant one are not attached to their hooks.
	isDormant := map[table]bool{}
	err := r.dump(unix.NFT_MSG_GETTABLE, newRequest(unix.NFPROTO_UNSPEC), func(data nlsock.Bytes) {
		attrs := data.From(nfgenmsgSize)
		t := table{family: data.Uint8At(0), name: attrs.Attr(unix.NFTA_TABLE_NAME).String()}
		isDormant[t] = attrs.Attr(unix.NFTA_TABLE_FLAGS).BigUint32()&unix.NFT_TABLE_F_DORMANT != 0
	})
	if err != nil || len(isDormant) == 0 {
		return nil, err
	}

	var chains []baseChain
	err = r.dump(unix.NFT_MSG_GETCHAIN, newRequest(unix.NFPROTO_UNSPEC), func(data nlsock.Bytes) {
		attrs := data.From(nfgenmsgSize)
		t := table{family: data.Uint8At(0), name: attrs.Attr(unix.NFTA_CHAIN_TABLE).String()}
		hook := attrs.Attr(unix.NFTA_CHAIN_HOOK)
		hookNumber := hook.Attr(unix.NFTA_HOOK_HOOKNUM).BigUint32()
		if hook == nil || isDormant[t] || !redirectSkips(t.family, hookNumber) {
			return
		}
		chains = append(chains, baseChain{
			table:         t,
			name:          attrs.Attr(unix.NFTA_CHAIN_NAME).String(),
			hook:          hookNumber,
			hasDropPolicy: attrs.Attr(unix.NFTA_CHAIN_POLICY).BigUint32() != verdictAccept,
			devices:       hookDevices(hook),
		})
	})
	return chains, err
}

// redirectSkips reports whether a redirected packet skips a hook. The hooks of the bridge
// family, and netdev's egress, run on the fast path as they do on the classic path.
func redirectSkips(family uint8, hook uint32) bool {
	switch family {
	case unix.NFPROTO_INET, unix.NFPROTO_IPV4, unix.NFPROTO_IPV6:
		return hook == hookInetIngress || slices.Contains(forwardingHooks, hook)
	case unix.NFPROTO_NETDEV:
		return hook == unix.NF_NETDEV_INGRESS
	}
	return false
}

// hookDevices returns the devices of an ingress hook. It returns nil, which stands for
// every device, if the hook names none or has a wildcard.
func hookDevices(hook nlsock.Bytes) []string {
	var devices []string
	for kind, name := range hook.Attr(attrHookDevices).Attrs() {
		if kind != attrDeviceName {
			return nil
		}
		devices = append(devices, name.String())
	}
	// Older kernels give a hook's only device in an attribute of its own.
	only := hook.Attr(unix.NFTA_HOOK_DEV)
	if devices == nil && only != nil {
		return []string{only.String()}
	}
	return devices
}

// whatActs names the policy or the rule by which a base chain acts. It is empty for a harmless chain.
func (r ruleSet) whatActs(chain baseChain) (string, error) {
	if chain.hasDropPolicy {
		return "the drop policy of chain " + chain.name, nil
	}
	return r.firstActingRule(chain.table, chain.name, map[string]bool{})
}

// firstActingRule names the first rule that acts in a chain, or else in the chains that it
// jumps to. It reads no other chain, because a rule set may be huge where it does not concern us.
func (r ruleSet) firstActingRule(t table, chain string, visited map[string]bool) (string, error) {
	if visited[chain] {
		return "", nil
	}
	visited[chain] = true

	var cause string
	var jumps []string
	err := r.dump(unix.NFT_MSG_GETRULE, rulesRequest(t, chain), func(data nlsock.Bytes) {
		rule := data.From(nfgenmsgSize)
		for _, expression := range rule.Attr(unix.NFTA_RULE_EXPRESSIONS).Attrs() {
			e := effectOfExpression(expression)
			if e.action != "" && cause == "" {
				cause = fmt.Sprintf("the rule with handle %d (%s) of chain %s", handleOf(rule), e.action, chain)
			}
			if e.jump != "" {
				jumps = append(jumps, e.jump)
			}
		}
	})
	if cause != "" || err != nil {
		return cause, err
	}

	for _, next := range jumps {
		cause, err := r.firstActingRule(t, next, visited)
		if cause != "" || err != nil {
			return cause, err
		}
	}
	return "", nil
}

// rulesRequest asks for the rules of one chain.
func rulesRequest(t table, chain string) []byte {
	request := newRequest(t.family)
	request = nlsock.AppendAttr(request, unix.NFTA_RULE_TABLE, []byte(t.name+"\x00"))
	return nlsock.AppendAttr(request, unix.NFTA_RULE_CHAIN, []byte(chain+"\x00"))
}

// handleOf returns the lower half of a rule's 64-bit handle, which "nft -a" shows.
func handleOf(rule nlsock.Bytes) uint32 {
	return rule.Attr(unix.NFTA_RULE_HANDLE).From(4).BigUint32()
}
