package wiring

import (
	"fmt"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// underlayNetwork says how the kernel reaches a provider network.
type underlayNetwork struct {
	// providerDevice is the bridge's own device for a flat network, and else a VLAN device on it.
	providerDevice
	bridge state.Device
	// table is the routing table of the bridge.
	table state.Table
	// scope is that of the bridge's ip rules. It is never auto.
	scope state.RuleScope
	// unusable says why nothing can be routed to the network, if that is so.
	unusable string
	// notReady says why what is routed to the network must not be announced yet, if that is so.
	notReady string
}

// underlayBridges adds the part of the Underlay wiring that does not depend on any one address:
// the bridges' routing tables, VLAN devices, sysctls and flows.
type underlayBridges struct {
	*Wired
	scope    state.RuleScope
	networks map[intent.NetworkID]underlayNetwork
	// vlanParents maps the name of each VLAN device so far to its bridge.
	vlanParents map[state.Device]state.Device
}

// wireBridges wires each bridge that has one of the networks, and returns how the kernel reaches
// each network.
func (u Underlay) wireBridges(
	w *Wired, networks []intent.Network, local vswitch.Snapshot, observed state.Observed,
) map[intent.NetworkID]underlayNetwork {
	b := underlayBridges{
		Wired:       w,
		scope:       u.Scope,
		networks:    map[intent.NetworkID]underlayNetwork{},
		vlanParents: map[state.Device]state.Device{},
	}
	for mapping, onBridge := range servedBridges(local, networks) {
		bridge, exists := existingBridge(mapping.Bridge, local, observed)
		if exists {
			b.wireBridge(mapping, bridge, onBridge, observed)
			continue
		}

		// The agent creates no device of that name, which would keep OVS from making the bridge.
		w.addMissingBridgeFault(mapping)
		for _, network := range onBridge {
			b.networks[network.ID] = underlayNetwork{unusable: noSuchBridge(mapping.Bridge)}
		}
	}
	return b.networks
}

// wireBridge wires one provider bridge, and the networks on it.
func (b *underlayBridges) wireBridge(
	mapping intent.Mapping, bridge vswitch.Bridge, networks []intent.Network, observed state.Observed,
) {
	name := mapping.Bridge
	device := observed.Devices[name]
	table := observed.Tables[name]
	flat := underlayNetwork{
		providerDevice: providerDevice{device: name, noIPv6: device.NoIPv6},
		bridge:         name,
		table:          table,
		scope:          b.scope,
	}

	if b.scope == state.ScopeAuto {
		flat.scope = state.ScopeBridge
		// One rule for the whole table would let the foreign route draw traffic.
		if device.SharesTable {
			flat.scope = state.ScopeAddress
			b.SharingBridges = append(b.SharingBridges, state.Bridge{Name: name, Table: table})
		}
	}

	b.State.Bridges = append(b.State.Bridges, state.Bridge{Name: name, Table: table})
	b.wireBridgeDevice(flat.providerDevice, mapping, networks)
	b.addRoutedBridgeGates(bridge, networks)

	if table != 0 {
		b.fillTable(flat)
	} else {
		flat.unusable = fmt.Sprintf("bridge %s has no routing table", name)
		b.addFault(bridgeObject(name), "no routing table from 1 to 252 is free; remove unused lines from rt_tables")
	}

	fastPath := state.FastBridge{Name: name, Table: table, OnlyPatchPorts: hasOnlyPatchPorts(bridge)}
	for _, network := range networks {
		reached := flat
		if !hasPatchPort(bridge, network) {
			reached.notReady = noPatchPortYet(network.ID, name)
		}
		if !isFlat(network) {
			reached = b.wireVLAN(reached, network, mapping, &fastPath)
		}
		b.networks[network.ID] = reached
	}
	if table != 0 {
		b.State.FastPath.Bridges = append(b.State.FastPath.Bridges, fastPath)
	}

	patchPorts := servedPatchPorts(bridge, networks, observed.Inherited)
	b.State.Flows = append(b.State.Flows, macRewriteFlows(name, patchPorts, device.MAC)...)
	b.answerAs(device, bridge, networks, patchPorts)
}

// fillTable adds the default routes of a bridge's table. With the scope bridge, it also adds the
// one ip rule for each family that leads to the table.
func (b *underlayBridges) fillTable(flat underlayNetwork) {
	for _, family := range ipFamilies(flat.noIPv6) {
		route := state.Route{Table: flat.table, To: family.Default(), Device: flat.bridge}
		b.State.Routes = append(b.State.Routes, route)
		if flat.scope == state.ScopeBridge {
			b.State.Rules = append(b.State.Rules, state.Rule{To: family.Default(), Table: flat.table})
		}
	}
}

// wireVLAN adds the VLAN device of a network, and notes it for the fast path. It takes how the
// kernel reaches the bridge, and returns how the kernel reaches the network.
func (b *underlayBridges) wireVLAN(
	reached underlayNetwork, network intent.Network, mapping intent.Mapping, fastPath *state.FastBridge,
) underlayNetwork {
	name := network.Device()
	reached.device = name
	reached.vlan = network.VLAN

	if parent, exists := b.vlanParents[name]; exists {
		// The name of a VLAN device has room for only ten characters of its bridge's name.
		if parent != mapping.Bridge {
			const sameName = "VLAN %d of %s and of %s would both be %s; " +
				"give the bridges names that differ in the first ten characters"
			reached.unusable = fmt.Sprintf(sameName, network.VLAN, parent, mapping.Bridge, name)
			b.addFault("provider network "+string(network.ID), "%s", reached.unusable)
		}
		return reached
	}
	b.vlanParents[name] = mapping.Bridge

	b.State.Links = append(b.State.Links, state.Link{
		Name:   name,
		Kind:   state.KindVLAN,
		Parent: mapping.Bridge,
		VLAN:   network.VLAN,
		QinQ:   network.QinQ,
	})
	b.addARPAndNDPAddresses(reached.providerDevice, mapping.Position)
	b.enableProxyARPAndNDP(reached.providerDevice)
	fastPath.VLANs = append(fastPath.VLANs, state.FastVLAN{Tag: network.VLAN, Device: name})
	return reached
}
