package wiring

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file wires the inner and the outer bridges of LocalOVN.

// wireBridges wires the bridges that are mapped for the second chassis. The one that is also mapped
// for the cloud's chassis is the inner bridge, and the others are outer bridges.
func (b *localOVNBuilder) wireBridges(networks []intent.Network, local vswitch.Snapshot, observed state.Observed) {
	mappings, skipped := local.MappingsOf(b.Chassis)
	for _, fault := range skipped {
		b.addMinorFault(b.mappingsKey(), "%s", fault.Origin.Why)
	}

	for _, mapping := range mappings {
		bridge, exists := local.Bridge(mapping.Bridge)
		isSameBridge := func(other intent.Mapping) bool { return other.Bridge == mapping.Bridge }
		isOuter := !slices.ContainsFunc(local.Chassis.Mappings, isSameBridge)

		var err error
		switch {
		case !exists:
			err = fmt.Errorf("%s maps it to %s, but Open vSwitch has not created it", b.mappingsKey(), mapping.Physnet)
		case slices.Contains(b.State.Bridges, state.Bridge{Name: mapping.Bridge}):
			err = fmt.Errorf("%s maps it twice", b.mappingsKey())
		case isOuter:
			err = b.wireOuter(mapping, bridge, observed.Devices[mapping.Bridge])
		case b.hasInner():
			err = fmt.Errorf("the router has one inner bridge, which is %s", b.inner.Name)
		default:
			b.wireInner(mapping, bridge, networks)
		}
		if err != nil {
			b.addFault(bridgeObject(mapping.Bridge), "%v", err)
		}
	}
}

// routerPatchPort returns the patch port from a bridge to the node-local OVN, or zero if there is
// none yet. In that OVN, the localnet port of a physical network is called PHYSNET-localnet.
func routerPatchPort(bridge vswitch.Bridge, physnet intent.Physnet) state.OFPort {
	return patchPortOf(bridge, intent.NetworkID(physnet+"-localnet"))
}

// wireInner sends the packets of the inner bridge's flat networks through the barrier, and then to
// the node-local router.
func (b *localOVNBuilder) wireInner(mapping intent.Mapping, bridge vswitch.Bridge, networks []intent.Network) {
	b.inner = bridge
	b.State.LocalOVN.Inner = mapping.Physnet
	b.State.Bridges = append(b.State.Bridges, state.Bridge{Name: mapping.Bridge})

	toRouter := routerPatchPort(bridge, mapping.Physnet)
	b.innerReady = toRouter != 0
	b.addEntrance(state.Entrance{Bridge: mapping.Bridge, Port: toRouter})

	flatNetworks := filter(networks, func(network intent.Network) bool {
		return network.Bridge == mapping.Bridge && isFlat(network)
	})
	patchPorts := servedPatchPorts(bridge, flatNetworks, state.Inherited{})
	for _, flow := range macRewriteFlows(mapping.Bridge, patchPorts, RouterMAC) {
		flow.Kind = state.FlowToRouter
		b.State.Flows = append(b.State.Flows, flow)
	}
	for _, network := range flatNetworks {
		b.addPatchPortGates(bridge, network, state.Gate{})
	}

	// The router answers ARP for the whole pools, even to a VM that asks for its own address or for
	// that of a VM beside it. The responder puts both right.
	router := state.ObservedDevice{MAC: RouterMAC, NoIPv6: true}
	b.answerAs(router, bridge, flatNetworks, patchPorts)
	b.responderOn(bridge).ProxyPort = toRouter
}

// wireOuter gives the node-local router a port on an outer bridge, and adds the flows from the
// bridge's NICs to that port. device is the bridge's own device, whose MAC and address the port shares.
func (b *localOVNBuilder) wireOuter(mapping intent.Mapping, bridge vswitch.Bridge, device state.ObservedDevice) error {
	uplink, err := b.newUplink(mapping.Physnet, device)
	if err != nil {
		return err
	}
	b.State.LocalOVN.Uplinks = append(b.State.LocalOVN.Uplinks, uplink)
	b.State.Bridges = append(b.State.Bridges, state.Bridge{Name: mapping.Bridge})

	nics := filter(bridge.Ports, func(port vswitch.Port) bool {
		return port.OFPort != 0 && slices.Contains(b.NICs, state.Device(port.Name))
	})
	if len(nics) == 0 {
		return errors.New("it is an outer bridge, but has no working port from external_nics")
	}
	toRouter := routerPatchPort(bridge, mapping.Physnet)
	if toRouter == 0 {
		b.unpatched = append(b.unpatched, mapping.Bridge)
		return nil
	}
	b.outerReady = true

	// The router sends from the host's MAC. A static entry keeps OVS from learning that MAC on the
	// router's patch port, which would cut the host off.
	b.State.OVS.StaticMACs = append(b.State.OVS.StaticMACs, state.StaticMAC{Bridge: mapping.Bridge, MAC: uplink.MAC})
	for _, nic := range nics {
		nicToRouter := state.Flow{
			Bridge: mapping.Bridge,
			Family: state.IPv4,
			InPort: state.OFPort(nic.OFPort),
			Output: toRouter,
		}
		b.addUplinkFlows(nicToRouter, uplink)
	}
	return nil
}

// newUplink returns the router's port for an outer bridge. The port gets the peers in its subnet
// that no earlier port has.
func (b *localOVNBuilder) newUplink(physnet intent.Physnet, device state.ObservedDevice) (state.RouterUplink, error) {
	if physnet == InnerName {
		const sameName = "an outer network cannot be named %s, as the router's inner port is"
		return state.RouterUplink{}, fmt.Errorf(sameName, InnerName)
	}
	address := b.uplinkAddress(device)
	if !address.IsValid() {
		return state.RouterUplink{}, errors.New("it is an outer bridge, but has no IPv4 address")
	}
	if i := slices.IndexFunc(b.Pools, address.Overlaps); i >= 0 {
		const inPool = "its subnet %s overlaps the pool %s, so OVN would take the host's own traffic"
		return state.RouterUplink{}, fmt.Errorf(inPool, address.Masked(), b.Pools[i])
	}

	uplink := state.RouterUplink{Network: physnet, MAC: device.MAC, Address: address}
	for _, peer := range b.Peers {
		taken := b.hasUplinkTo(peer) || slices.Contains(uplink.Peers, peer)
		if address.Contains(peer) && !taken {
			uplink.Peers = append(uplink.Peers, peer)
		}
	}
	return uplink, nil
}

// uplinkAddress picks the address of an outer bridge that the router shares: one whose subnet has a
// peer, or else the first IPv4 address that is not a /32. The result is unset if there is neither.
func (b *localOVNBuilder) uplinkAddress(device state.ObservedDevice) netip.Prefix {
	var first netip.Prefix
	for _, address := range device.Addresses {
		if slices.ContainsFunc(b.Peers, address.Contains) {
			return address
		}
		if address.Addr().Is4() && !address.IsSingleIP() {
			first = cmp.Or(first, address)
		}
	}
	return first
}

// hasUplinkTo reports whether one of the router's ports so far has a peer as its next hop.
func (b *localOVNBuilder) hasUplinkTo(peer netip.Addr) bool {
	return slices.ContainsFunc(b.State.LocalOVN.Uplinks, func(uplink state.RouterUplink) bool {
		return slices.Contains(uplink.Peers, peer)
	})
}

// addUplinkFlows sends the router its share of what a NIC receives: a copy of each ARP reply, the
// peers' BFD packets, and the packets for the pools. The static MAC entry would otherwise give all of
// those to the host. nicToRouter has the fields that these flows have in common.
func (b *localOVNBuilder) addUplinkFlows(nicToRouter state.Flow, uplink state.RouterUplink) {
	arp := nicToRouter
	arp.Kind = state.FlowARP
	b.State.Flows = append(b.State.Flows, arp)

	for _, peer := range uplink.Peers {
		bfd := nicToRouter
		bfd.Kind = state.FlowBFD
		bfd.Prefix = state.HostPrefix(peer)
		b.State.Flows = append(b.State.Flows, bfd)
	}
	for _, pool := range b.Pools {
		toPool := nicToRouter
		toPool.Kind = state.FlowPool
		toPool.Prefix = pool.Masked()
		toPool.SetDst = uplink.MAC
		b.State.Flows = append(b.State.Flows, toPool)
	}
}
