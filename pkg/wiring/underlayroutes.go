package wiring

import (
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file adds the part of the Underlay wiring (underlay.go) that each address and subnet needs. A
// prefix is held back if its traffic cannot be forwarded yet, and is then not announced.

// underlayRoutes adds the rules, routes, neighbours and fast-path entries that bring each prefix's
// traffic to its provider network. It keeps no map of all addresses, since every pass would pay
// for building one.
type underlayRoutes struct {
	*Wired
	networks map[intent.NetworkID]underlayNetwork
	// subnetPaths holds the path to each tenant subnet, which the addresses in it share.
	subnetPaths map[netip.Prefix]prefixPath
	// gatewayMACs has a key for the router gateway of each tenant subnet. The value is the
	// gateway's MAC, or zero if the kernel has to resolve it.
	gatewayMACs map[netip.Addr]state.MAC
	// shadowed has a key for each tenant subnet that is a /32 or a /128. The value is true if that
	// IP is also an address of the Intent, which is then announced instead of the subnet.
	shadowed map[netip.Addr]bool
	proxies  seenSet[state.Proxy]
}

// prefixPath says how traffic gets to a prefix.
type prefixPath struct {
	// Path is zero if the prefix cannot be wired.
	state.Path
	vlan state.VLAN
	// needsRule is set unless the bridge has one ip rule for all its prefixes.
	needsRule bool
	// held says why the prefix must not be announced. It is empty if the prefix may be.
	held string
}

// canBeWired reports whether there is a route to the prefix. It may still be held back.
func (p *prefixPath) canBeWired() bool { return p.Route.Device != "" }

// wirePrefixes wires all of an Intent's addresses and subnets. The addresses go first, because
// the subnets need the MACs of the router gateways among them.
func (r *underlayRoutes) wirePrefixes(in intent.Intent) {
	for i := range in.Subnets {
		subnet := &in.Subnets[i]
		r.gatewayMACs[subnet.Gateway.Addr()] = state.MAC{}
		if subnet.Prefix.IsSingleIP() {
			r.shadowed[subnet.Prefix.Addr()] = false
		}
	}

	for i := range in.Addresses {
		address := &in.Addresses[i]
		if _, isAlsoSubnet := r.shadowed[address.IP]; isAlsoSubnet {
			r.shadowSubnet(address)
		}
		if !address.TenantSubnet.IsValid() {
			r.wireProviderAddress(address)
		}
	}

	for i := range in.Subnets {
		r.wireSubnet(&in.Subnets[i])
	}
}

// shadowSubnet has a subnet that consists of one IP give way to the address with that IP. If the
// address is on a provider network, it has a route of its own, and the subnet gets none.
func (r *underlayRoutes) shadowSubnet(address *intent.Address) {
	r.shadowed[address.IP] = true
	if !address.TenantSubnet.IsValid() {
		r.subnetPaths[state.HostPrefix(address.IP)] = r.pathToAddress(address)
	}
}

// isShadowed reports whether a subnet gives way to an address with the same prefix.
func (r *underlayRoutes) isShadowed(subnet netip.Prefix) bool {
	return subnet.IsSingleIP() && r.shadowed[subnet.Addr()]
}

// pathTo returns the path to a prefix through a provider network. via is the router gateway for
// a tenant subnet, and unset for an address on the network itself.
func (r *underlayRoutes) pathTo(prefix netip.Prefix, id intent.NetworkID, via netip.Addr) prefixPath {
	network, known := r.networks[id]
	switch {
	case !known:
		return prefixPath{held: fmt.Sprintf("provider network %s is not mapped here", id)}
	case network.unusable != "":
		return prefixPath{held: network.unusable}
	case network.noIPv6 && prefix.Addr().Is6():
		return prefixPath{held: fmt.Sprintf("IPv6 is disabled on %s", network.bridge)}
	case prefix.Bits() == 0:
		return prefixPath{held: "a default route would capture all the traffic of the host"}
	}

	route := state.Route{Table: network.table, To: prefix, Via: via, Device: network.device}
	return prefixPath{
		Path:      state.Path{Bridge: network.bridge, Route: route},
		vlan:      network.vlan,
		needsRule: network.scope == state.ScopeAddress,
		held:      network.notReady,
	}
}

// pathToAddress returns the path to an address. One behind a router has the path of its subnet,
// so that subnet must have been wired.
func (r *underlayRoutes) pathToAddress(address *intent.Address) prefixPath {
	if !address.TenantSubnet.IsValid() {
		return r.pathTo(state.HostPrefix(address.IP), address.Network, netip.Addr{})
	}
	if path, wired := r.subnetPaths[address.TenantSubnet]; wired {
		return path
	}
	return prefixPath{held: fmt.Sprintf("subnet %s is not exposed", address.TenantSubnet)}
}

// wireProviderAddress wires an address that is directly on a provider network.
func (r *underlayRoutes) wireProviderAddress(address *intent.Address) {
	if _, isGateway := r.gatewayMACs[address.IP]; isGateway {
		r.gatewayMACs[address.IP] = address.MAC
	}

	path := r.pathToAddress(address)
	// The ip rule also takes the packets of this node's other VMs, so OVN must be able to deliver
	// them. For a VM that is still migrating here, OVN cannot do so if the address is a floating
	// IP, which only the main chassis translates, or if the network has no patch port yet.
	arriving := address.Move == intent.Arriving
	undeliverable := arriving && (address.Kind == intent.KindFloatingIP || path.held != "")
	if undeliverable || !path.canBeWired() {
		return
	}
	r.addRoute(&path, address.MAC)

	device := path.Route.Device
	if !address.MAC.IsZero() {
		neighbour := state.Neighbour{Device: device, IP: address.IP, MAC: address.MAC}
		r.State.Neighbours = append(r.State.Neighbours, neighbour)
	}
	for _, ip := range address.Proxies {
		r.proxies.appendOnce(&r.State.Proxies, state.Proxy{Device: device, IP: ip})
	}
}

// wireSubnet routes a tenant subnet to its router's gateway, unless its prefix has a path already.
func (r *underlayRoutes) wireSubnet(subnet *intent.Subnet) {
	if _, taken := r.subnetPaths[subnet.Prefix]; taken {
		return
	}
	gateway := subnet.Gateway.Addr()
	path := r.pathTo(subnet.Prefix, subnet.Network, gateway)
	r.subnetPaths[subnet.Prefix] = path
	if path.canBeWired() {
		r.addRoute(&path, r.gatewayMACs[gateway])
	}
}

// addRoute adds a path's route, its ip rule and its fast-path entry. nextHop is zero if the
// kernel has to resolve the MAC.
func (r *underlayRoutes) addRoute(path *prefixPath, nextHop state.MAC) {
	route := path.Route
	r.State.Routes = append(r.State.Routes, route)
	if path.needsRule {
		r.State.Rules = append(r.State.Rules, state.Rule{To: route.To, Table: route.Table})
	}
	r.State.FastPath.Entries = append(r.State.FastPath.Entries, state.FastEntry{
		Prefix: route.To,
		Bridge: path.Bridge,
		VLAN:   path.vlan,
		Device: route.Device,
		Via:    route.Via,
		MAC:    nextHop,
	})
}
