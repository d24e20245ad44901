package state

import (
	"net/netip"
	"time"

	"ovn-bgp-agent/pkg/ovsdb/remote"
)

// Settings say how a dataplane works, whereas a State says what it writes.
type Settings struct {
	Mode Mode `json:"mode"`
	// Uplinks are the devices on which the fast path takes packets from outside. If the list is empty,
	// the fast path finds them from the main routing table.
	Uplinks []Device `json:"uplinks,omitempty"`
	// BypassFirewall lets the fast path run although its packets skip the host's firewall.
	BypassFirewall bool `json:"bypass_firewall,omitzero"`
	// Lease is how long the fast path goes on forwarding after the agent has stopped.
	Lease time.Duration `json:"lease"`
	// FRRInterval is the time between two checks of FRR.
	FRRInterval time.Duration `json:"frr_interval"`
	// SwitchDatabase is where bridges and ports are read and written.
	SwitchDatabase SwitchDatabase `json:"switch_database,omitzero"`
	// Peers are those of the embedded speaker. They tell the uplinks from the host's other devices.
	Peers []Peer `json:"peers,omitempty"`
	// RouterNICs are the uplinks of the node-local OVN. The list is empty in any other mode.
	RouterNICs []Device `json:"router_nics,omitempty"`
}

// Peer says where a BGP peer is.
type Peer struct {
	// Address is unset for a peer that is discovered on its Device.
	Address netip.Addr `json:"address,omitzero"`
	// Device is set for a peer that is reached at a link-local address.
	Device Device `json:"device,omitzero"`
	// VRF is empty for the default VRF.
	VRF Device `json:"vrf,omitzero"`
}

// Mode says what forwards packets between the provider bridges and the uplinks.
type Mode string

// The dataplane modes.
const (
	// ModeAuto uses the fast path wherever it loads and is safe.
	ModeAuto Mode = "auto"
	// ModeEBPF insists on the fast path: it is an error if the programs do not load.
	ModeEBPF Mode = "ebpf"
	// ModeOVS uses only the classic path: the flows of OVS and the kernel's routing.
	ModeOVS Mode = "ovs"
)

// SwitchDatabase says where the database of the local Open vSwitch is: the option
// ovsdb_connection. The zero value stands for the database's usual unix socket.
type SwitchDatabase struct {
	Servers remote.List `json:"servers,omitzero"`
	// TLS is set only if a server is reached by ssl:.
	TLS remote.Credentials `json:"tls,omitzero"`
}
