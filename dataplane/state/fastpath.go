package state

import "net/netip"

// RulePriority is the priority of every policy rule of the agent.
const RulePriority = 32000

// Mode says who forwards between the provider bridges and the uplinks.
type Mode string

// The dataplane modes.
const (
	// ModeAuto uses the fast path wherever it loads and is safe.
	ModeAuto Mode = "auto"
	// ModeEBPF insists on the fast path.
	ModeEBPF Mode = "ebpf"
	// ModeOVS leaves forwarding to the OVS flows and the kernel.
	ModeOVS Mode = "ovs"
)

// RuleScope says how many policy rules steer traffic to a bridge's table.
type RuleScope string

// The rule scopes.
const (
	// ScopeAddress is one rule "to PREFIX lookup TABLE" for each prefix.
	ScopeAddress RuleScope = "address"
	// ScopeBridge is one rule "lookup TABLE suppress_prefixlength 0" for each
	// bridge and family.
	ScopeBridge RuleScope = "bridge"
)

// FastPath is what the eBPF programs should know of this chassis. It mirrors
// the rules, routes and neighbours of the classic path.
type FastPath struct {
	Scope   RuleScope    `json:"scope"`
	Bridges []FastBridge `json:"bridges"`
	Entries []FastEntry  `json:"entries"`
}

// FastBridge is a provider bridge that takes the outbound program.
type FastBridge struct {
	Name  Device `json:"name"`
	Table Table  `json:"table"`
	// OnlyPatchPorts is set when nothing but OVN can send into the bridge. Only
	// then may a frame with a foreign destination MAC be taken.
	OnlyPatchPorts bool       `json:"only_patch_ports"`
	VLANs          []FastVLAN `json:"vlans,omitempty"`
}

// FastVLAN is a VLAN device on a provider bridge.
type FastVLAN struct {
	Tag    VLAN   `json:"tag"`
	Device Device `json:"device"`
}

// FastEntry is an address or a subnet that is steered to a provider network.
type FastEntry struct {
	Prefix netip.Prefix `json:"prefix"`
	Bridge Device       `json:"bridge"`
	VLAN   VLAN         `json:"vlan,omitzero"`
	// Device is the bridge, or its VLAN device.
	Device Device `json:"device"`
	// Via is the gateway of a subnet. It is unset for an address on the link.
	Via netip.Addr `json:"via,omitzero"`
	// MAC is the next hop's permanent neighbour entry. It is unset when the
	// kernel resolves the next hop.
	MAC MAC `json:"mac,omitzero"`
}

// FastMatch is what the programs' maps hold for an address.
type FastMatch struct {
	// FastEntry has the longest prefix that matches. The maps do not hold Via,
	// and have no devices for a prefix that is not exposed.
	FastEntry
	// Passed is the reason under which the address's packets are left to the
	// kernel: "host_address", "overlap" or "unmanaged". It is empty if they are forwarded.
	Passed string `json:"passed,omitempty"`
}

// FastPathStatus tells whether the fast path forwards, and what it has done.
type FastPathStatus struct {
	// Active is set while the programs forward packets.
	Active bool `json:"active"`
	// Reason says why they do or do not, in a sentence for an operator.
	Reason string `json:"reason"`
	// Blockers names each thing on the host that keeps the fast path down.
	Blockers []string `json:"blockers,omitempty"`
	// Hooks lists the devices that carry a program, or should.
	Hooks []Hook `json:"hooks,omitempty"`
	// Forwarded counts redirected packets by direction: "outbound", "inbound"
	// and "local".
	Forwarded map[string]uint64 `json:"forwarded,omitempty"`
	// Passed counts the packets left to the kernel, by reason.
	Passed map[string]uint64 `json:"passed,omitempty"`
}

// HookRole says which program a device takes.
type HookRole string

// The roles of a hooked device.
const (
	RoleBridge HookRole = "bridge"
	RoleUplink HookRole = "uplink"
)

// Hook is the fast path on one device.
type Hook struct {
	Device   Device   `json:"device"`
	Role     HookRole `json:"role"`
	Attached bool     `json:"attached"`
	// Reason says why the program is not attached.
	Reason string `json:"reason,omitempty"`
}
