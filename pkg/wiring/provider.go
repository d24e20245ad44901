package wiring

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// provider is a provider network as this host reaches it.
type provider struct {
	bridge, device state.Device
	vlan           state.VLAN
	table          state.Table
	noIPv6         bool
	// unusable says why nothing can be steered to it.
	unusable string
	// waiting says why what is steered to it must not be announced yet.
	waiting string
}

// providers builds the wiring that does not depend on any one address.
type providers struct {
	*Wired
	scope    state.RuleScope
	networks map[intent.NetworkID]provider
	// vlans maps each VLAN device to the bridge that it was made for.
	vlans map[state.Device]state.Device
}

func wireProviders(w *Wired, networks []intent.Network, local vswitch.Snapshot, seen state.Observed, scope state.RuleScope) map[intent.NetworkID]provider {
	p := providers{Wired: w, scope: scope, networks: map[intent.NetworkID]provider{}, vlans: map[state.Device]state.Device{}}
	for m, on := range servedBridges(local, networks) {
		device, inKernel := seen.Devices[m.Bridge]
		bridge, inOVS := local.Bridge(m.Bridge)
		if inKernel && inOVS {
			p.bridge(m, bridge, device, seen.Tables[m.Bridge], on)
			w.State.Flows = append(w.State.Flows, macRewrites(bridge, on, seen.Inherited, device.MAC)...)
			continue
		}
		// Creating a device of that name would keep OVS from making the bridge.
		w.fault("bridge "+string(m.Bridge), "it is mapped to %s, but Open vSwitch has not created it", m.Physnet)
		for _, n := range on {
			p.networks[n.ID] = provider{unusable: fmt.Sprintf("bridge %s does not exist", m.Bridge)}
		}
	}
	return p.networks
}

// servedBridges yields the first mapping to each bridge that has one of the networks,
// and those that it has. Any other bridge is left alone.
func servedBridges(local vswitch.Snapshot, networks []intent.Network) iter.Seq2[intent.Mapping, []intent.Network] {
	return func(yield func(intent.Mapping, []intent.Network) bool) {
		for _, m := range distinctBridges(local.Chassis.Mappings) {
			on := slices.DeleteFunc(slices.Clone(networks), func(n intent.Network) bool { return n.Bridge != m.Bridge })
			if len(on) > 0 && !yield(m, on) {
				return
			}
		}
	}
}

// isInherited is true for a network that is only known from the kernel.
func isInherited(n intent.Network) bool { return n.ID == "" }

func isFlat(n intent.Network) bool { return n.VLAN == 0 }

func (p *providers) bridge(m intent.Mapping, bridge vswitch.Bridge, device state.ObservedDevice, table state.Table, networks []intent.Network) {
	s := &p.State
	flat := provider{bridge: m.Bridge, device: m.Bridge, table: table, noIPv6: device.NoIPv6}
	s.Bridges = append(s.Bridges, state.Bridge{Name: m.Bridge, Table: table})
	p.markAsWired(flat, m.Position)
	if slices.ContainsFunc(networks, isFlat) {
		p.answerForNeighbours(flat)
	}
	p.gateRoutedBridge(bridge, networks)
	if table == 0 {
		flat.unusable = fmt.Sprintf("bridge %s has no routing table", m.Bridge)
		p.fault("bridge "+string(m.Bridge), "no routing table from 1 to 252 is free; remove unused lines from rt_tables")
	} else {
		for _, f := range flat.families() {
			s.Routes = append(s.Routes, state.Route{Table: table, To: f.Default(), Device: m.Bridge})
			if p.scope == state.ScopeBridge {
				s.Rules = append(s.Rules, state.Rule{To: f.Default(), Table: table})
			}
		}
	}

	fast := state.FastBridge{Name: m.Bridge, Table: table, OnlyPatchPorts: hasOnlyPatchPorts(bridge)}
	for _, n := range networks {
		network := flat
		if !slices.ContainsFunc(bridge.Ports, func(port vswitch.Port) bool { return isPatchOf(port, n) }) {
			network.waiting = fmt.Sprintf("ovn-controller has not made the patch port of %s on %s yet", n.ID, m.Bridge)
		}
		if n.VLAN != 0 {
			network.vlan, network.device = n.VLAN, n.Device()
			switch owner := p.vlans[network.device]; owner {
			case "":
				p.vlans[network.device] = m.Bridge
				s.Links = append(s.Links, state.Link{Name: network.device, Kind: state.KindVLAN, Parent: m.Bridge, VLAN: n.VLAN, QinQ: n.QinQ})
				p.markAsWired(network, m.Position)
				p.answerForNeighbours(network)
				fast.VLANs = append(fast.VLANs, state.FastVLAN{Tag: n.VLAN, Device: network.device})
			case m.Bridge:
			default:
				network.unusable = fmt.Sprintf("VLAN %d of %s and of %s would both be %s; give the bridges names that differ in the first ten characters",
					n.VLAN, owner, m.Bridge, network.device)
				p.fault("provider network "+string(n.ID), "%s", network.unusable)
			}
		}
		p.networks[n.ID] = network
	}
	if table != 0 {
		s.FastPath.Bridges = append(s.FastPath.Bridges, fast)
	}
}

func (n provider) families() []state.Family {
	if n.noIPv6 {
		return []state.Family{state.IPv4}
	}
	return []state.Family{state.IPv4, state.IPv6}
}

// markAsWired gives a device its ARP and NDP addresses, by which a later agent knows it.
func (w *Wired) markAsWired(n provider, position int) {
	s := &w.State
	v4, v6 := state.ARPAndNDPAddresses(position, n.vlan)
	s.Addresses = append(s.Addresses, state.Address{Device: n.device, Prefix: state.HostPrefix(v4)})
	if !n.noIPv6 {
		s.Addresses = append(s.Addresses, state.Address{Device: n.device, Prefix: state.HostPrefix(v6)})
	}
}

// answerForNeighbours lets the host stand in for the provider network's gateway.
func (w *Wired) answerForNeighbours(n provider) {
	s := &w.State
	s.Sysctls = append(s.Sysctls, state.Sysctl{Device: n.device, Switch: state.ProxyARP})
	if !n.noIPv6 {
		s.Sysctls = append(s.Sysctls, state.Sysctl{Device: n.device, Switch: state.ProxyNDP})
	}
}

// isPatchOf leaves the integration bridge's name open, as OVN does.
func isPatchOf(port vswitch.Port, n intent.Network) bool {
	return port.OFPort != 0 && strings.HasPrefix(port.Name, "patch-"+string(n.ID)+"-to-")
}

// macRewrites leaves the patch ports of other networks alone.
//
// Until OVN has been read, the ports cannot be told apart. A bridge that is in use, and on
// which no network has a link of its own to lose, then takes all that have Neutron's name.
func macRewrites(bridge vswitch.Bridge, networks []intent.Network, inherited state.Inherited, mac state.MAC) []state.Flow {
	inUse := slices.ContainsFunc(inherited.Segments, func(s state.Segment) bool { return string(s.Bridge) == bridge.Name && s.InUse })
	takesAll := inUse && hasOnlyPatchPorts(bridge) && slices.ContainsFunc(networks, isInherited)
	var flows []state.Flow
	for _, port := range bridge.Ports {
		guessed := takesAll && port.OFPort != 0 && strings.HasPrefix(port.Name, "patch-provnet-")
		if guessed || slices.ContainsFunc(networks, func(n intent.Network) bool { return isPatchOf(port, n) }) {
			for _, f := range []state.Family{state.IPv4, state.IPv6} {
				flows = append(flows, state.Flow{Bridge: state.Device(bridge.Name), Family: f, InPort: state.OFPort(port.OFPort), SetDst: mac})
			}
		}
	}
	return flows
}

func hasOnlyPatchPorts(bridge vswitch.Bridge) bool {
	return !slices.ContainsFunc(bridge.Ports, func(p vswitch.Port) bool { return isForeign(bridge, p) })
}
