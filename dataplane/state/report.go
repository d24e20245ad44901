package state

import (
	"maps"
	"net/netip"
	"time"
)

// Query asks what a wiring needs to know of the host.
type Query struct {
	// Bridges are the provider bridges that need a routing table.
	Bridges []Device `json:"bridges,omitempty"`
	// Devices are further devices to describe.
	Devices []Device `json:"devices,omitempty"`
	// Reserved is a table that no bridge may be given.
	Reserved Table `json:"reserved,omitzero"`
	// Learned asks for the learned routes that are in the kernel.
	Learned bool `json:"learned,omitzero"`
	// Announcer is bgp_nic, whose addresses are not the host's own.
	Announcer Device `json:"announcer,omitzero"`
	// Peers asks for FRR's neighbours, and Inherited for that field of the answer.
	Peers     bool `json:"peers,omitzero"`
	Inherited bool `json:"inherited,omitzero"`
	// SwitchChanged says that the bridges or ports of Open vSwitch have changed since the
	// last Query. The dataplane does not watch the switch's database itself.
	SwitchChanged bool `json:"switch_changed,omitzero"`
}

// Observed answers a Query.
type Observed struct {
	// Devices holds those that were asked for and exist.
	Devices map[Device]ObservedDevice `json:"devices"`
	// Tables holds each bridge's table: the one in service, or else a free
	// one. A bridge is missing when no number is free.
	Tables map[Device]Table `json:"tables"`
	// Drained is set while the node is marked as out of service.
	Drained bool           `json:"drained,omitzero"`
	Learned []LearnedRoute `json:"learned,omitempty"`
	// Routers has the link-local address last heard on each unnumbered device.
	Routers map[Device]netip.Addr `json:"routers,omitempty"`
	// Underlay is shared, and must not be modified.
	Underlay  Underlay  `json:"underlay,omitzero"`
	Inherited Inherited `json:"inherited,omitzero"`
}

// ObservedDevice describes an existing device.
type ObservedDevice struct {
	Kind LinkKind `json:"kind"`
	MAC  MAC      `json:"mac,omitzero"`
	// Addresses are in the kernel's order, without link-local IPv6 ones.
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	// Table is set for a VRF.
	Table Table `json:"table,omitzero"`
	// NoIPv6 is set when the kernel refuses IPv6 on the device.
	NoIPv6 bool `json:"no_ipv6,omitzero"`
}

// Op is a kind of write.
type Op string

// The kinds of write.
const (
	Add    Op = "add"
	Update Op = "update"
	Remove Op = "remove"
)

// Change is one write, made or planned.
type Change struct {
	Op     Op     `json:"op"`
	Object string `json:"object"`
}

// Fault is an object that is not as it should be, and why.
type Fault struct {
	Object string `json:"object"`
	Cause  string `json:"cause"`
	// Minor is set when traffic does not depend on the object.
	Minor bool `json:"minor,omitzero"`
	// Announcement is set when a prefix could not be announced or withdrawn.
	Announcement bool `json:"announcement,omitzero"`
}

// Result tells how a pass went.
type Result struct {
	Changes []Change `json:"changes,omitempty"`
	Faults  []Fault  `json:"faults,omitempty"`
	// Held maps each announcement that was not made to the reason.
	Held map[VPNPrefix]string `json:"held,omitempty"`
	// WithdrawalFailed is set if FRR may still announce a prefix that was to go.
	WithdrawalFailed bool `json:"withdrawal_failed,omitzero"`
}

// Add merges another part of the same pass into r.
func (r *Result) Add(part Result) {
	r.Changes = append(r.Changes, part.Changes...)
	r.Faults = append(r.Faults, part.Faults...)
	r.WithdrawalFailed = r.WithdrawalFailed || part.WithdrawalFailed
	if r.Held == nil {
		r.Held = part.Held
	} else {
		maps.Copy(r.Held, part.Held)
	}
}

// Settings tell a dataplane how to work, as opposed to what to write.
type Settings struct {
	Mode Mode `json:"mode"`
	// Uplinks is empty when the fast path should follow the main table.
	Uplinks        []Device      `json:"uplinks,omitempty"`
	BypassFirewall bool          `json:"bypass_firewall,omitzero"`
	Lease          time.Duration `json:"lease"`
	// FRRInterval is the time between two checks of FRR.
	FRRInterval time.Duration `json:"frr_interval"`
	// SwitchDatabase is where bridges and ports are read and written.
	SwitchDatabase SwitchDatabase `json:"switch_database,omitzero"`
}

// Health is the state of the parts that work between passes.
type Health struct {
	FastPath FastPathStatus `json:"fast_path"`
	FRR      FRRStatus      `json:"frr"`
	// FlowCache is nil unless the State asks for it.
	FlowCache *FlowCacheStatus `json:"flow_cache,omitempty"`
	// NetlinkOverruns counts the times that the kernel dropped notifications.
	NetlinkOverruns uint64 `json:"netlink_overruns"`
	// HelperRestarts counts the root helpers that were replaced, and HelperFailure
	// says why the last one was. A dataplane in the agent's own process has none.
	HelperRestarts uint64 `json:"helper_restarts,omitzero"`
	HelperFailure  string `json:"helper_failure,omitempty"`
}

// FRRStatus is what the last look at FRR found.
type FRRStatus struct {
	// Checked is unset until FRR has been asked.
	Checked bool `json:"checked"`
	// Error says why FRR does not hold the wanted configuration.
	Error string    `json:"error,omitempty"`
	Peers []FRRPeer `json:"peers,omitempty"`
	// Advertised holds the stage of each announcement that FRR was asked about.
	Advertised map[VPNPrefix]Advertised `json:"advertised,omitempty"`
	// Writes counts the checks that had lines to send.
	Writes uint64 `json:"writes"`
}

// FRRPeer is a neighbour of FRR's default instance.
type FRRPeer struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Sent counts the agent's announcements that the peer was sent.
	Sent int `json:"sent"`
}

// Advertised says how far an announcement has come in FRR.
type Advertised string

// The stages of an announcement in FRR.
const (
	NotInRIB Advertised = "not-in-rib"
	NoPeer   Advertised = "no-peer"
	Filtered Advertised = "filtered"
	Sent     Advertised = "sent"
)
