package replay

import (
	"fmt"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// A setting is how the nodes are set up during a step.
type setting struct {
	name string
	// overLeaf has the tunnels take the uplinks, and not a network of their own.
	// The router's gateway then has a gateway_mtu too.
	overLeaf bool
	ipv6     bool
	// firewall is a usual stateful one, for which the fast path stands down.
	firewall bool
}

var (
	ownNetwork  = setting{name: "tunnel network"}
	ipv4Tunnels = setting{name: "IPv4 tunnels", overLeaf: true}
	ipv6Tunnels = setting{name: "IPv6 tunnels", overLeaf: true, ipv6: true, firewall: true}

	settings = []setting{ownNetwork, ipv4Tunnels, ipv6Tunnels}
)

const hostFirewall = "table inet host { chain forward { type filter hook forward priority 0; " +
	"ct state invalid drop; ct state established,related accept; }; }"

func (set setting) tunnelIP(n *node) string {
	switch {
	case !set.overLeaf:
		return n.TunnelIP()
	case set.ipv6:
		return n.loopback6
	}
	return n.loopback4
}

func (s *site) enter(set setting) {
	if set == s.current {
		return
	}
	s.onEachNode(func(n *node) {
		n.VSCtl("set", "Open_vSwitch", ".", fmt.Sprintf("external_ids:ovn-encap-ip=%q", set.tunnelIP(n)))
		if set.firewall {
			n.Run("nft", hostFirewall)
		} else if s.current.firewall {
			n.Run("nft", "delete table inet host")
		}
	})
	s.current = set
	for _, n := range s.nodes {
		s.Until("the tunnel of "+n.Name, func() bool {
			options := n.VSCtl("--bare", "--columns=options", "find", "Interface", "type=geneve")
			return strings.Contains(options, "remote_ip="+set.tunnelIP(s.other(n)))
		})
	}
	if set.overLeaf {
		s.setGatewayMTU(gatewayMTU)
	} else {
		s.NBCtl("--wait=hv", "remove", "Logical_Router_Port", s.router.GatewayPort, "options", "gateway_mtu")
	}
	s.revalidate()
	for _, n := range s.nodes {
		s.Until("the fast path of "+n.Name+" to follow the firewall", func() bool {
			return (s.status(n).Dataplane.Mode == state.ModeEBPF) != set.firewall
		})
	}
}

func (s *site) setGatewayMTU(mtu int) {
	s.NBCtl("--wait=hv", "set", "Logical_Router_Port", s.router.GatewayPort, fmt.Sprint("options:gateway_mtu=", mtu))
}
