package vswitch

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Snapshot is what the agent needs to know of the local database, at one moment.
type Snapshot struct {
	Chassis intent.Chassis
	// Skipped holds the entries of ovn-bridge-mappings that cannot be used.
	Skipped []intent.Fault
	// OtherMappings holds the unparsed value of each key ovn-bridge-mappings-CHASSIS, by chassis.
	// Further instances of ovn-controller on this switch use such keys, as the node-local OVN's does.
	OtherMappings map[string]string
	// Controllers holds the instances of ovn-controller by chassis. See ControllerOf.
	Controllers map[string]state.Controller
	// SBRemote is external_ids:ovn-remote.
	SBRemote string
	// NBRemote is external_ids:ovn-nb-remote.
	NBRemote string
	// GatewaysDrained is set while a drain keeps the chassis out of gateway duty.
	GatewaysDrained bool
	// Bridges holds the bridges that a mapping names, sorted by name. The others are left out,
	// so that a VM's new tap on br-int does not change the snapshot.
	Bridges []Bridge
	// Tunnels holds the remote addresses of all tunnels, sorted.
	Tunnels []netip.Addr
	// TunnelPorts holds the UDP ports that tunnels use instead of their protocol's default, sorted.
	TunnelPorts []uint16
}

// Bridge is an OVS bridge.
type Bridge struct {
	// Name is as the database has it, and need not be a valid state.Device.
	Name string
	// Ports is sorted by name. A bond appears as its members.
	Ports []Port
	// MTU is the bridge's mtu_request, or else the lowest MTU among the ports that are not the agent's.
	MTU int
}

// Port is an interface of a bridge.
type Port struct {
	Name string
	// Type is "patch", "internal" and so on, or empty for a system device.
	Type string
	// Tag is the VLAN of an access port, or zero.
	Tag state.VLAN
	// OFPort is zero while the interface has no OpenFlow port, or has failed.
	OFPort uint16
	// Ours is set for a port that this agent has added.
	Ours bool
	// MTURequest is the interface's mtu_request, or zero. The agent sets it on its own internal
	// ports, and it is here so that a change by someone else causes a pass.
	MTURequest int
}

// Bridge finds a bridge by name.
func (s Snapshot) Bridge(name state.Device) (Bridge, bool) {
	compareName := func(b Bridge, name string) int { return strings.Compare(b.Name, name) }
	i, found := slices.BinarySearchFunc(s.Bridges, string(name), compareName)
	if !found {
		return Bridge{}, false
	}
	return s.Bridges[i], true
}

// ControllerOf describes the ovn-controller of a chassis on this switch.
func (s Snapshot) ControllerOf(chassis string) state.Controller {
	return cmp.Or(s.Controllers[chassis], s.Controllers[""])
}

// MappingsOf parses the bridge mappings of another chassis on this switch.
func (s Snapshot) MappingsOf(chassis string) (mappings []intent.Mapping, skipped []intent.Fault) {
	mappings, skipped = parseMappings(s.OtherMappings[chassis])
	for i := range skipped {
		skipped[i].Origin.Row += "-" + chassis
	}
	return mappings, skipped
}
