package wiring

import (
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// steering builds the objects that bring traffic to a provider network. It keeps
// nothing for each address, since every pass would pay for that.
type steering struct {
	*Wired
	scope    state.RuleScope
	networks map[intent.NetworkID]provider
	subnets  map[netip.Prefix]steered
	// gateways has a key for the gateway of each subnet, with its permanent MAC if any.
	gateways map[netip.Addr]state.MAC
	proxies  distinct[state.Proxy]
}

// steered is the way to a prefix.
type steered struct {
	// path is zero if the prefix cannot be wired.
	path state.Path
	vlan state.VLAN
	// held says why the prefix must not be announced.
	held string
}

func (s *steering) way(id intent.NetworkID, to netip.Prefix, via netip.Addr) steered {
	switch network, known := s.networks[id]; {
	case !known:
		return steered{held: fmt.Sprintf("provider network %s is not mapped here", id)}
	case network.unusable != "":
		return steered{held: network.unusable}
	case network.noIPv6 && to.Addr().Is6():
		return steered{held: fmt.Sprintf("IPv6 is disabled on %s", network.bridge)}
	case to.Bits() == 0:
		return steered{held: "a default route would capture all the traffic of the host"}
	default:
		route := state.Route{Table: network.table, To: to, Via: via, Device: network.device}
		return steered{path: state.Path{Bridge: network.bridge, Route: route}, vlan: network.vlan, held: network.waiting}
	}
}

func (s *steering) wayOfAddress(a *intent.Address) steered {
	if !a.Behind.IsValid() {
		return s.way(a.Network, state.HostPrefix(a.IP), netip.Addr{})
	}
	if way, ok := s.subnets[a.Behind]; ok {
		return way
	}
	return steered{held: fmt.Sprintf("subnet %s is not exposed", a.Behind)}
}

// address wires one that is on a provider network.
func (s *steering) address(a *intent.Address) {
	if _, isGateway := s.gateways[a.IP]; isGateway {
		s.gateways[a.IP] = a.MAC
	}
	way := s.wayOfAddress(a)
	// A rule also takes the packets of this node's other VMs, so OVN must deliver them.
	if undeliverable := a.Move == intent.Arriving && (a.Kind == intent.KindFloatingIP || way.held != ""); undeliverable || !s.steer(way, a.MAC) {
		return
	}
	device := way.path.Route.Device
	if !a.MAC.IsZero() {
		s.State.Neighbours = append(s.State.Neighbours, state.Neighbour{Device: device, IP: a.IP, MAC: a.MAC})
	}
	for _, ip := range a.Proxies {
		s.proxies.add(&s.State.Proxies, state.Proxy{Device: device, IP: ip})
	}
}

func (s *steering) subnet(subnet *intent.Subnet) {
	if _, taken := s.subnets[subnet.Prefix]; !taken {
		gateway := subnet.Gateway.Addr()
		s.subnets[subnet.Prefix] = s.way(subnet.Network, subnet.Prefix, gateway)
		s.steer(s.subnets[subnet.Prefix], s.gateways[gateway])
	}
}

// steer adds the rule, the route and the fast-path entry of a way, if it has a path.
func (s *steering) steer(way steered, nextHop state.MAC) (added bool) {
	route := way.path.Route
	if route.Device == "" {
		return false
	}
	s.State.Routes = append(s.State.Routes, route)
	if s.scope == state.ScopeAddress {
		s.State.Rules = append(s.State.Rules, state.Rule{To: route.To, Table: route.Table})
	}
	s.State.FastPath.Entries = append(s.State.FastPath.Entries, state.FastEntry{
		Prefix: route.To, Bridge: way.path.Bridge, VLAN: way.vlan, Device: route.Device, Via: route.Via, MAC: nextHop,
	})
	return true
}
