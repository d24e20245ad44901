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

// This file holds what the wirings share about provider bridges, their ports and their devices.

// servedBridges yields each bridge that has one of the networks: its first entry in
// ovn-bridge-mappings, and the networks on it. The agent leaves any other bridge alone.
func servedBridges(local vswitch.Snapshot, networks []intent.Network) iter.Seq2[intent.Mapping, []intent.Network] {
	return func(yield func(intent.Mapping, []intent.Network) bool) {
		for _, mapping := range firstMappingPerBridge(local.Chassis.Mappings) {
			onBridge := filter(networks, func(network intent.Network) bool { return network.Bridge == mapping.Bridge })
			if len(onBridge) == 0 {
				continue
			}
			if !yield(mapping, onBridge) {
				return
			}
		}
	}
}

// firstMappingPerBridge drops the further mappings of a bridge that serves several physical networks.
func firstMappingPerBridge(mappings []intent.Mapping) []intent.Mapping {
	seen := map[state.Device]bool{}
	return filter(mappings, func(mapping intent.Mapping) bool {
		first := !seen[mapping.Bridge]
		seen[mapping.Bridge] = true
		return first
	})
}

// filter returns a new slice with the items that pass.
func filter[T any](items []T, passes func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !passes(item) })
}

// existingBridge returns a bridge if it is in the database of OVS and has its device in the kernel.
func existingBridge(name state.Device, local vswitch.Snapshot, observed state.Observed) (vswitch.Bridge, bool) {
	bridge, inOVS := local.Bridge(name)
	_, inKernel := observed.Devices[name]
	return bridge, inOVS && inKernel
}

// bridgeObject names a bridge in a fault.
func bridgeObject(name state.Device) string { return "bridge " + string(name) }

func (w *Wired) addMissingBridgeFault(mapping intent.Mapping) {
	w.addFault(bridgeObject(mapping.Bridge), "it is mapped to %s, but Open vSwitch has not created it", mapping.Physnet)
}

// noSuchBridge and noPatchPortYet are reasons to hold a prefix back.

func noSuchBridge(name state.Device) string { return fmt.Sprintf("bridge %s does not exist", name) }

func noPatchPortYet(network intent.NetworkID, bridge state.Device) string {
	return fmt.Sprintf("ovn-controller has not made the patch port of %s on %s yet", network, bridge)
}

// findNetwork returns the network that has an ID.
func findNetwork(networks []intent.Network, id intent.NetworkID) (intent.Network, bool) {
	for i := range networks {
		if networks[i].ID == id {
			return networks[i], true
		}
	}
	return intent.Network{}, false
}

// isInherited reports whether a network is known only from what an earlier agent has left in the
// kernel. Such networks stand in for the real ones until OVN has been read.
func isInherited(network intent.Network) bool { return network.ID == "" }

func isFlat(network intent.Network) bool { return network.VLAN == 0 }

// isPatchPortOf reports whether a port is the working patch port between a provider network's
// bridge and OVN. ovn-controller calls it patch-LOCALNET-to-BRIDGE, where LOCALNET is the network's
// localnet port. BRIDGE is the integration bridge, which may have any name.
func isPatchPortOf(port vswitch.Port, network intent.NetworkID) bool {
	return port.OFPort != 0 && strings.HasPrefix(port.Name, "patch-"+string(network)+"-to-")
}

// patchPortOf returns a network's patch port, or zero if there is none yet.
func patchPortOf(bridge vswitch.Bridge, network intent.NetworkID) state.OFPort {
	for _, port := range bridge.Ports {
		if isPatchPortOf(port, network) {
			return state.OFPort(port.OFPort)
		}
	}
	return 0
}

// hasPatchPort reports whether ovn-controller has connected a network to its bridge.
func hasPatchPort(bridge vswitch.Bridge, network intent.Network) bool {
	return patchPortOf(bridge, network.ID) != 0
}

// isDevicePort reports whether a port attaches a device, such as a NIC or a veth. That is any
// port but the bridge's own port and the patch ports.
func isDevicePort(bridge vswitch.Bridge, port vswitch.Port) bool {
	return port.Type != "patch" && port.Name != bridge.Name
}

// isOperatorPort reports whether a port attaches a device that the agent has not added.
func isOperatorPort(bridge vswitch.Bridge, port vswitch.Port) bool {
	return isDevicePort(bridge, port) && !port.Ours
}

// hasOperatorPort reports whether the operator has attached a device, such as a NIC, to a bridge.
func hasOperatorPort(bridge vswitch.Bridge) bool {
	return slices.ContainsFunc(bridge.Ports, func(port vswitch.Port) bool { return isOperatorPort(bridge, port) })
}

// hasOnlyPatchPorts reports whether a bridge connects nothing but OVN and the host.
func hasOnlyPatchPorts(bridge vswitch.Bridge) bool {
	return !slices.ContainsFunc(bridge.Ports, func(port vswitch.Port) bool { return isDevicePort(bridge, port) })
}

// providerDevice is a kernel device on a provider network: a bridge's own device, or a VLAN device.
type providerDevice struct {
	device state.Device
	// vlan is zero for a bridge's own device.
	vlan state.VLAN
	// noIPv6 is set if IPv6 is disabled on the bridge.
	noIPv6 bool
}

// ipFamilies returns the IP versions that a device can carry.
func ipFamilies(noIPv6 bool) []state.Family {
	if noIPv6 {
		return []state.Family{state.IPv4}
	}
	return []state.Family{state.IPv4, state.IPv6}
}

// wireBridgeDevice prepares a bridge's own device. That device is on the bridge's flat networks,
// so the host answers for their gateway if there are any.
func (w *Wired) wireBridgeDevice(own providerDevice, mapping intent.Mapping, networks []intent.Network) {
	w.addARPAndNDPAddresses(own, mapping.Position)
	if slices.ContainsFunc(networks, isFlat) {
		w.enableProxyARPAndNDP(own)
	}
}

// addARPAndNDPAddresses gives a device the addresses without which the kernel answers neither ARP
// nor NDP there. The IPv6 address also tells a later agent that the device is wired. position is
// that of the bridge in ovn-bridge-mappings.
func (w *Wired) addARPAndNDPAddresses(on providerDevice, position int) {
	v4, v6 := state.ARPAndNDPAddresses(position, on.vlan)
	w.State.Addresses = append(w.State.Addresses, state.Address{Device: on.device, Prefix: state.HostPrefix(v4)})
	if !on.noIPv6 {
		w.State.Addresses = append(w.State.Addresses, state.Address{Device: on.device, Prefix: state.HostPrefix(v6)})
	}
}

// enableProxyARPAndNDP lets the kernel answer for the addresses that it has a route or a proxy entry for.
// The responder answers for those too, but a rollback removes it, and the Python agent has only these.
func (w *Wired) enableProxyARPAndNDP(on providerDevice) {
	w.State.Sysctls = append(w.State.Sysctls, state.Sysctl{Device: on.device, Name: state.ProxyARP})
	if !on.noIPv6 {
		w.State.Sysctls = append(w.State.Sysctls, state.Sysctl{Device: on.device, Name: state.ProxyNDP})
	}
}

// servedPatchPorts returns the patch ports of some networks of a bridge.
//
// Until OVN has been read, there is no telling which network a patch port belongs to. All patch
// ports with Neutron's naming then count, but only on a bridge that is in use and has no other
// ports. On such a bridge, no network has an L2 link of its own that the agent's flows could cut.
func servedPatchPorts(bridge vswitch.Bridge, networks []intent.Network, inherited state.Inherited) []state.OFPort {
	inUse := slices.ContainsFunc(inherited.Segments, func(segment state.Segment) bool {
		return string(segment.Bridge) == bridge.Name && segment.InUse
	})
	guessPorts := inUse && hasOnlyPatchPorts(bridge) && slices.ContainsFunc(networks, isInherited)

	var ports []state.OFPort
	for _, port := range bridge.Ports {
		guessed := guessPorts && port.OFPort != 0 && strings.HasPrefix(port.Name, "patch-provnet-")
		ownsPort := func(network intent.Network) bool { return isPatchPortOf(port, network.ID) }
		if guessed || slices.ContainsFunc(networks, ownsPort) {
			ports = append(ports, state.OFPort(port.OFPort))
		}
	}
	return ports
}

// macRewriteFlows returns the flows that give the IP packets from some patch ports a new destination MAC,
// so that the owner of that MAC routes them.
func macRewriteFlows(bridge state.Device, patchPorts []state.OFPort, mac state.MAC) []state.Flow {
	var flows []state.Flow
	for _, port := range patchPorts {
		for _, family := range []state.Family{state.IPv4, state.IPv6} {
			flows = append(flows, state.Flow{Bridge: bridge, Family: family, InPort: port, SetDst: mac})
		}
	}
	return flows
}
