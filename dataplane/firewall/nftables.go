package firewall

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// Values of nftables that package unix does not name.
const (
	verdictAccept   = 1 // NF_ACCEPT
	hookInetIngress = 5 // NF_INET_INGRESS
	attrHookDevices = 4 // NFTA_HOOK_DEVS
	attrDeviceName  = 1 // NFTA_DEVICE_NAME
	verdictDrop     = 0 // NF_DROP
	tableHasOwner   = 2 // NFT_TABLE_F_OWNER
	tablePersists   = 4 // NFT_TABLE_F_PERSIST
	objectCounter   = 1 // NFT_OBJECT_COUNTER
)

// familyNames holds the names that nft gives to the families.
var familyNames = map[uint8]string{
	unix.NFPROTO_INET:   "inet",
	unix.NFPROTO_IPV4:   "ip",
	unix.NFPROTO_IPV6:   "ip6",
	unix.NFPROTO_NETDEV: "netdev",
	unix.NFPROTO_BRIDGE: "bridge",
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

func (t table) String() string {
	return fmt.Sprintf("nftables table %s %s", familyNames[t.family], t.name)
}

// request asks for the object of the table that has a name, or for what that object holds.
func (t table) request(tableAttr, nameAttr uint16, name string) []byte {
	request := nlsock.AppendAttr(newRequest(t.family), tableAttr, []byte(t.name+"\x00"))
	return nlsock.AppendAttr(request, nameAttr, []byte(name+"\x00"))
}

// baseChain is a chain that is attached to a hook.
type baseChain struct {
	table         table
	name          string
	hook          uint32
	priority      int32
	hasDropPolicy bool
	hasRules      bool
	// isNAT is set for a chain that sees only the first packet of each connection.
	isNAT bool
	// goesWithOwner is set if the kernel deletes the table when the process that has made it ends.
	goesWithOwner bool
	// devices are those of an ingress or egress hook. A name that ends in "*" is a prefix.
	devices []string
}

func (r ruleSet) findings() ([]Finding, error) {
	chains, err := r.skippedChains()
	if meansNoSubsystem(err) {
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
			finding := Finding{What: fmt.Sprintf("%s in %s", cause, chain.table)}
			if !slices.ContainsFunc(chain.devices, isPrefix) {
				finding.Devices = chain.devices
			}
			findings = append(findings, finding)
		}
	}
	return findings, nil
}

// meansNoSubsystem reports whether a request has failed because the kernel lacks that part of netfilter.
func meansNoSubsystem(err error) bool {
	return errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP)
}

// skippedChains lists the base chains that a redirected packet would skip.
func (r ruleSet) skippedChains() ([]baseChain, error) {
	chains, err := r.baseChains()
	return slices.DeleteFunc(chains, func(c baseChain) bool { return !redirectSkips(c.table.family, c.hook) }), err
}

// baseChains lists the chains that are attached to a hook.
func (r ruleSet) baseChains() ([]baseChain, error) {
	tableFlags := map[table]uint32{}
	err := r.dump(unix.NFT_MSG_GETTABLE, newRequest(unix.NFPROTO_UNSPEC), func(data nlsock.Bytes) {
		attrs := data.From(nfgenmsgSize)
		t := table{family: data.Uint8At(0), name: attrs.Attr(unix.NFTA_TABLE_NAME).String()}
		tableFlags[t] = attrs.Attr(unix.NFTA_TABLE_FLAGS).BigUint32()
	})
	if err != nil || len(tableFlags) == 0 {
		return nil, err
	}

	var chains []baseChain
	err = r.dump(unix.NFT_MSG_GETCHAIN, newRequest(unix.NFPROTO_UNSPEC), func(data nlsock.Bytes) {
		attrs := data.From(nfgenmsgSize)
		t := table{family: data.Uint8At(0), name: attrs.Attr(unix.NFTA_CHAIN_TABLE).String()}
		hook := attrs.Attr(unix.NFTA_CHAIN_HOOK)
		// The chains of a dormant table are not attached to their hooks.
		if hook == nil || tableFlags[t]&unix.NFT_TABLE_F_DORMANT != 0 {
			return
		}
		chains = append(chains, baseChain{
			table:         t,
			name:          attrs.Attr(unix.NFTA_CHAIN_NAME).String(),
			hook:          hook.Attr(unix.NFTA_HOOK_HOOKNUM).BigUint32(),
			priority:      int32(hook.Attr(unix.NFTA_HOOK_PRIORITY).BigUint32()),
			hasRules:      attrs.Attr(unix.NFTA_CHAIN_USE).BigUint32() != 0,
			isNAT:         attrs.Attr(unix.NFTA_CHAIN_TYPE).String() == "nat",
			hasDropPolicy: attrs.Attr(unix.NFTA_CHAIN_POLICY).BigUint32() != verdictAccept,
			goesWithOwner: tableFlags[t]&(tableHasOwner|tablePersists) == tableHasOwner,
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

// hookDevices returns the devices of an ingress or egress hook.
func hookDevices(hook nlsock.Bytes) []string {
	var devices []string
	for kind, name := range hook.Attr(attrHookDevices).Attrs() {
		if kind == attrDeviceName {
			devices = append(devices, name.String())
		} else {
			devices = append(devices, name.String()+"*")
		}
	}
	// Older kernels give a hook's only device in an attribute of its own.
	only := hook.Attr(unix.NFTA_HOOK_DEV)
	if devices == nil && only != nil {
		return []string{only.String()}
	}
	return devices
}

func isPrefix(device string) bool { return strings.HasSuffix(device, "*") }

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
	var targets []string
	err := r.eachRule(t, chain, func(rule nlsock.Bytes) {
		for _, expression := range rule.Attr(unix.NFTA_RULE_EXPRESSIONS).Attrs() {
			e := effectOfExpression(expression)
			if e.action != "" && cause == "" {
				cause = nameRule(handleOf(rule), e.action, chain)
			}
			if e.jump != "" {
				targets = append(targets, e.jump)
			}
		}
	})
	if cause != "" || err != nil {
		return cause, err
	}

	for _, next := range targets {
		cause, err := r.firstActingRule(t, next, visited)
		if cause != "" || err != nil {
			return cause, err
		}
	}
	return "", nil
}

// eachRule passes on the attributes of each rule of one chain.
func (r ruleSet) eachRule(t table, chain string, each func(rule nlsock.Bytes)) error {
	request := t.request(unix.NFTA_RULE_TABLE, unix.NFTA_RULE_CHAIN, chain)
	return r.dump(unix.NFT_MSG_GETRULE, request, func(data nlsock.Bytes) { each(data.From(nfgenmsgSize)) })
}

// nameRule names a rule, and the part of it that matters, for the operator.
func nameRule(handle uint32, part, chain string) string {
	return fmt.Sprintf("the rule with handle %d (%s) of chain %s", handle, part, chain)
}

// handleOf returns the lower half of a rule's 64-bit handle, which "nft -a" shows.
func handleOf(rule nlsock.Bytes) uint32 {
	return rule.Attr(unix.NFTA_RULE_HANDLE).From(4).BigUint32()
}

// parseVerdict decodes the attributes of a rule's or a map element's verdict.
func parseVerdict(attrs nlsock.Bytes) verdict {
	to := chainID{name: attrs.Attr(unix.NFTA_VERDICT_CHAIN).String()}
	switch int32(attrs.Attr(unix.NFTA_VERDICT_CODE).BigUint32()) {
	case verdictAccept:
		return verdict{kind: accepts}
	case verdictDrop:
		return verdict{kind: drops}
	case unix.NFT_CONTINUE, unix.NFT_BREAK:
		return verdict{kind: continues}
	case unix.NFT_RETURN:
		return verdict{kind: returns}
	case unix.NFT_JUMP:
		return verdict{kind: jumps, to: to}
	case unix.NFT_GOTO:
		return verdict{kind: goes, to: to}
	}
	return verdict{kind: queues}
}

// isVerdictMap reports whether a lookup expression takes its verdict from the map.
func isVerdictMap(lookup nlsock.Bytes) bool {
	register := lookup.Attr(unix.NFTA_LOOKUP_DREG)
	return register != nil && register.BigUint32() == unix.NFT_REG_VERDICT
}
