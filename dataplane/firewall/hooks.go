package firewall

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file lists the kernel functions on netfilter's hooks. They show what runs there beside the rules that
// this package reads, such as ebtables-legacy and BPF programs.

// From include/uapi/linux/netfilter/nfnetlink_hook.h.
const (
	commandGetHooks  = 12 << 8
	attrHookNumber   = 1
	attrHookPriority = 2
	attrHookFunction = 4
)

// eachHookFunction passes on the functions of one hook. It fails on a kernel without nfnetlink_hook.
func eachHookFunction(family uint8, hook uint32, each func(function string, priority int32)) error {
	request := nlsock.AppendAttr(newRequest(family), attrHookNumber, binary.BigEndian.AppendUint32(nil, hook))
	err := nlsock.Dump(unix.NETLINK_NETFILTER, commandGetHooks, request, func(data nlsock.Bytes) {
		attrs := data.From(nfgenmsgSize)
		each(attrs.Attr(attrHookFunction).String(), int32(attrs.Attr(attrHookPriority).BigUint32()))
	})
	if err != nil {
		return fmt.Errorf("list the netfilter hooks: %w", err)
	}
	return nil
}

// repeatableFunctions holds how the names start of the functions that are no obstacle in themselves.
var repeatableFunctions = []string{
	// These run the rules that this package reads.
	"nft_do_chain", "nft_nat_", "nf_route_table_", "ipt_do_table", "ip6t_do_table", "iptable_", "ip6table_",
	// These are connection tracking and NAT.
	"ipv4_conntrack_", "ipv6_conntrack_", "ipv6_defrag", "nf_confirm", "nf_ct_bridge_", "nf_nat_",
	// These are br_netfilter, which shows bridged packets to the hooks of IP.
	"br_nf_", "ip_sabotage_in",
	// These decide by a packet's addresses and security labels.
	"ipvlan_nf_input", "selinux_ip", "apparmor_ip", "smack_ip",
	// The flow cache's guard judges IPVS by its services, which every kernel can list.
	"ip_vs_",
}

// ownersOfFunctions says, by how a function's name starts, what an operator knows it as.
var ownersOfFunctions = map[string]string{
	"ebt_":            "ebtables-legacy",
	"nf_hook_run_bpf": "a BPF program",
}

// obstacleOfFunction names a function on a hook, unless the flow cache may skip it.
func obstacleOfFunction(function string) string {
	if slices.ContainsFunc(repeatableFunctions, func(start string) bool { return strings.HasPrefix(function, start) }) {
		return ""
	}
	for start, owner := range ownersOfFunctions {
		if strings.HasPrefix(function, start) {
			return owner + " on a netfilter hook"
		}
	}
	return fmt.Sprintf("the kernel function %q on a netfilter hook", function)
}

// inspectHooks notes the functions that are obstacles, if the kernel can list them.
func (i *inspection) inspectHooks() error {
	for _, family := range []uint8{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6, unix.NFPROTO_BRIDGE} {
		for hook := range uint32(unix.NF_INET_NUMHOOKS) {
			err := eachHookFunction(family, hook, func(function string, _ int32) {
				for _, way := range i.waysThrough(family, hook) {
					way.note(obstacleOfFunction(function))
				}
			})
			if meansNoSubsystem(err) {
				return nil
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
