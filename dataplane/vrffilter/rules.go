package vrffilter

import (
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// This file holds the table's chains and rules. No rule uses conntrack, because a single
// one would turn conntrack on for every packet that the host forwards.
//
// The rules refer to the sets of sets.go: the devices of the VNIs, and the addresses that the
// operator and the agent have put in their VRFs. expressions.go has the parts of the rules.

var table = &nftables.Table{Family: nftables.TableFamilyINet, Name: "ovn-bgp-agent"}

const (
	inputChain   = "input"
	fromVNIChain = "from-vni"
	toAgentChain = "to-agent"
	dropCounter  = "dropped"
)

// rule is a list of expressions. A part of a rule has the same type, so parts can be concatenated.
type rule = []expr.Any

type chain struct {
	*nftables.Chain
	rules []rule
}

// chains returns the whole rule set, with the base chain first.
func chains(ephemeral portRange) []chain {
	input := &nftables.Chain{
		Table:    table,
		Name:     inputChain,
		Type:     nftables.ChainTypeFilter,
		Hooknum:  nftables.ChainHookInput,
		Priority: nftables.ChainPriorityFilter,
		Policy:   new(nftables.ChainPolicyAccept),
	}
	return []chain{
		{input, []rule{slices.Concat(comesInBy(devices), jump(fromVNIChain))}},
		{&nftables.Chain{Table: table, Name: fromVNIChain}, fromVNIRules()},
		{&nftables.Chain{Table: table, Name: toAgentChain}, toAgentRules(ephemeral)},
	}
}

// fromVNIRules decide on every packet from a VNI that the kernel would deliver to the host.
// They accept neighbour discovery, DHCP and the operator's addresses, hand the agent's
// addresses to toAgentRules, and drop the rest.
func fromVNIRules() []rule {
	const dhcp4Port, dhcp6Port = 67, 547
	dhcp4Servers := netip.MustParseAddr("255.255.255.255")
	dhcp6Servers := netip.MustParseAddr("ff02::1:2")
	return []rule{
		slices.Concat(ipv6.matches(), isNeighbourDiscovery(), accept),
		slices.Concat(ipv4.isTo(dhcp4Servers), isUDPTo(portRange{dhcp4Port, dhcp4Port}), accept),
		slices.Concat(ipv6.isTo(dhcp6Servers), isUDPTo(portRange{dhcp6Port, dhcp6Port}), accept),
		slices.Concat(ipv4.isToOneOf(operator4), accept),
		slices.Concat(ipv6.isToOneOf(operator6), accept),
		slices.Concat(ipv4.isToOneOf(agent4), jump(toAgentChain)),
		slices.Concat(ipv6.isToOneOf(agent6), jump(toAgentChain)),
		slices.Concat(countAsDropped, drop),
	}
}

// toAgentRules accept ICMP, and the replies to what the host has sent into the VRF.
// Any other packet returns to the calling chain, which drops it.
func toAgentRules(ephemeral portRange) []rule {
	return []rule{
		slices.Concat(hasProtocol(unix.IPPROTO_ICMP), accept),
		slices.Concat(hasProtocol(unix.IPPROTO_ICMPV6), accept),
		slices.Concat(isTCPWithoutBareSYN(), accept),
		// IPv6 is reassembled only after this hook. The first fragment has the ports,
		// and the others are useless without it.
		slices.Concat(ipv6.matches(), isLaterFragment(), accept),
		// A UDP reply goes to a port in the ephemeral range. But tunnels and services may listen
		// on such a port too. They bind to all addresses, whereas a socket that has connected
		// to a VM is bound to one.
		slices.Concat(hasProtocol(unix.IPPROTO_UDP), isForWildcardSocket(), returnToCaller),
		slices.Concat(isUDPTo(ephemeral), accept),
	}
}

// portRange includes both of its ends.
type portRange struct{ low, high uint16 }

// readEphemeralPorts returns the ports that the kernel gives to clients of both families.
func readEphemeralPorts() (portRange, error) {
	const path = "/proc/sys/net/ipv4/ip_local_port_range"
	text, err := os.ReadFile(path)
	if err != nil {
		return portRange{}, err
	}
	var ports portRange
	_, err = fmt.Sscan(string(text), &ports.low, &ports.high)
	if err != nil {
		return portRange{}, fmt.Errorf("parse %s: %w", path, err)
	}
	return ports, nil
}
