package state

import "net/netip"

// FastPath is what the eBPF programs need to know of this chassis. It mirrors the rules, routes and
// neighbours of the classic path.
type FastPath struct {
	Bridges []FastBridge `json:"bridges"`
	Entries []FastEntry  `json:"entries"`
}

// FastBridge is a provider bridge, to which the program for outbound packets is attached.
type FastBridge struct {
	Name  Device `json:"name"`
	Table Table  `json:"table"`
	// OnlyPatchPorts is set when nothing but OVN can send into the bridge. Only then may the program
	// forward a frame that is addressed to another MAC than the bridge's.
	OnlyPatchPorts bool       `json:"only_patch_ports"`
	VLANs          []FastVLAN `json:"vlans,omitempty"`
}

// FastVLAN is a VLAN device on a provider bridge.
type FastVLAN struct {
	Tag    VLAN   `json:"tag"`
	Device Device `json:"device"`
}

// FastEntry is an address or a subnet that the host routes to a provider network.
type FastEntry struct {
	Prefix netip.Prefix `json:"prefix"`
	Bridge Device       `json:"bridge"`
	VLAN   VLAN         `json:"vlan,omitzero"`
	// Device is the bridge, or its VLAN device.
	Device Device `json:"device"`
	// Via is the gateway of a subnet. It is unset for an address on the link.
	Via netip.Addr `json:"via,omitzero"`
	// MAC is that of the next hop's permanent neighbour entry. It is unset when the kernel resolves
	// the next hop.
	MAC MAC `json:"mac,omitzero"`
}

// FastMatch is what the programs' maps hold for an address.
type FastMatch struct {
	// FastEntry is the entry with the longest prefix that matches. Its Via is always unset, because
	// the maps do not hold it. Its devices are unset if the prefix is not exposed.
	FastEntry
	// PassReason says why the address's packets are left to the kernel: "host_address", "overlap" or
	// "unmanaged". It is empty if the fast path forwards them.
	PassReason string `json:"passed,omitempty"`
}

// FastPathStatus tells whether the fast path forwards, and what it has done.
type FastPathStatus struct {
	// Active is set while the programs forward packets.
	Active bool `json:"active"`
	// Loading is set until programs that are loaded in the background have had their first pass.
	Loading bool `json:"loading,omitzero"`
	// Reason tells an operator why the programs do or do not forward.
	Reason string `json:"reason"`
	// Blockers names each thing on the host that keeps the fast path from forwarding.
	Blockers []string `json:"blockers,omitempty"`
	// Hooks lists the devices that have a program attached, or should have.
	Hooks []Hook `json:"hooks,omitempty"`
	// Forwarded counts redirected packets by direction: "outbound", "inbound"
	// and "local".
	Forwarded map[string]uint64 `json:"forwarded,omitempty"`
	// Passed counts the packets left to the kernel, by reason.
	Passed map[string]uint64 `json:"passed,omitempty"`
}

// HookRole says what a device is for, which decides the program that is attached to it.
type HookRole string

// The roles of a device.
const (
	RoleBridge HookRole = "bridge"
	RoleUplink HookRole = "uplink"
	// RoleTap is a VM's device. Only the flow cache attaches programs to those.
	RoleTap HookRole = "tap"
)

// Hook says whether the fast path's program is attached to one device.
type Hook struct {
	Device   Device   `json:"device"`
	Role     HookRole `json:"role"`
	Attached bool     `json:"attached"`
	// Reason says why the program is not attached.
	Reason string `json:"reason,omitempty"`
}
