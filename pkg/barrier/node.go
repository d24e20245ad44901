package barrier

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Node is all that Decide needs to know of the host, the cloud and the configuration.
type Node struct {
	Underlay state.Underlay
	// Peers, Databases and Tunnels are what the node's daemons connect to: the configured BGP
	// peers, the OVSDB servers and the tunnel endpoints of the other chassis.
	Peers, Databases, Tunnels []netip.Addr
	// Networks are the provider networks that the node serves.
	Networks []intent.Network
	// ProviderSubnets are the subnets of the cloud's provider networks, as far as they are known.
	ProviderSubnets []intent.ProviderSubnet
	Access          config.VMAccess
}

// hostRules closes the node's own addresses, and the single hosts that it connects to.
func (n Node) hostRules() []Rule {
	rules := []Rule{
		{Prefix: state.ARPRange, Why: "the node's addresses on provider networks"},
		{Prefix: state.NDPRange, Why: "the node's addresses on provider networks"},
	}
	for _, address := range slices.Concat(n.Underlay.Addresses, n.Underlay.VRFAddresses) {
		host := state.HostPrefix(address.Prefix.Addr())
		rules = append(rules, Rule{Prefix: host, Why: "the node's address on " + string(address.Device)})
	}
	for _, route := range n.Underlay.LocalRoutes {
		rules = append(rules, Rule{Prefix: route.Prefix, Why: "a local route of the node on " + string(route.Device)})
	}

	rules = appendRemoteRules(rules, slices.Concat(n.Underlay.Peers, n.Peers), "a BGP peer")
	rules = appendRemoteRules(rules, n.Databases, "a database server")
	rules = appendRemoteRules(rules, n.Tunnels, "a tunnel endpoint")
	return rules
}

// appendRemoteRules closes each of the addresses once, in order. It skips loopback and link-local
// addresses, to which the node does not route a VM's packets.
func appendRemoteRules(rules []Rule, ips []netip.Addr, why string) []Rule {
	sorted := slices.SortedFunc(slices.Values(ips), netip.Addr.Compare)
	for _, ip := range slices.Compact(sorted) {
		if !ip.IsLoopback() && !ip.IsLinkLocalUnicast() {
			rules = append(rules, Rule{Prefix: state.HostPrefix(ip), Why: why})
		}
	}
	return rules
}

// connectedSubnetRules closes the subnets on the node's links, other than on provider networks.
func (n Node) connectedSubnetRules() []Rule {
	var rules []Rule
	seen := map[netip.Prefix]bool{}
	closeSubnetOf := func(address state.Address) {
		subnet := address.Prefix.Masked()
		coversEverything := subnet.Bits() <= 0
		if coversEverything || seen[subnet] || n.isOnProviderNetwork(address) {
			return
		}
		seen[subnet] = true
		rules = append(rules, Rule{Prefix: subnet, Why: "the subnet on " + string(address.Device)})
	}

	for _, address := range slices.Concat(n.Underlay.Addresses, n.Underlay.VRFAddresses) {
		if !address.Prefix.IsSingleIP() {
			closeSubnetOf(address)
		}
	}
	for _, route := range n.Underlay.ConnectedRoutes {
		closeSubnetOf(route)
	}
	return rules
}

// providerAddressRules opens the node's addresses on provider networks, which the operator has
// put there for VMs to reach.
func (n Node) providerAddressRules() []Rule {
	var rules []Rule
	for _, address := range n.Underlay.Addresses {
		if n.isOnProviderNetwork(address) {
			host := state.HostPrefix(address.Prefix.Addr())
			rules = append(rules, Rule{Prefix: host, Open: true, Why: "the node's address on a provider network"})
		}
	}
	return rules
}

// isOnProviderNetwork reports whether an address of the node is on a network that the node
// serves. That holds on the network's own bridge or VLAN device. It also holds on a device that
// is named after the VLAN, like bond0.100, if the address is in one of the network's subnets.
func (n Node) isOnProviderNetwork(address state.Address) bool {
	return slices.ContainsFunc(n.Networks, func(network intent.Network) bool {
		if address.Device == network.Device() {
			return true
		}
		inSubnet := slices.ContainsFunc(network.Subnets, address.Prefix.Overlaps)
		return inSubnet && network.MatchesDeviceName(address.Device)
	})
}

// networkScope says whether the provider networks that belong to an EVPN count.
type networkScope int

const (
	outsideVNIs networkScope = iota
	alsoInVNIs
)

// providerSubnetRules opens the subnets of the provider networks that the node serves.
func (n Node) providerSubnetRules(scope networkScope) []Rule {
	var rules []Rule
	served := map[intent.NeutronNetwork]bool{}
	for _, network := range n.Networks {
		if network.EVPN == nil || scope == alsoInVNIs {
			served[network.Neutron] = true
			rules = append(rules, openRules(network.Subnets, "")...)
		}
	}
	for _, subnet := range n.ProviderSubnets {
		if served[subnet.Network] {
			rules = append(rules, Rule{Prefix: subnet.Prefix, Open: true})
		}
	}
	return rules
}
