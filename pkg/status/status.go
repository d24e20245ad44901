// Package status holds what a running agent says of itself, and the client that
// asks for it. The JSON names are stable.
package status

import (
	"net/netip"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// Status is the state of an agent at one moment.
type Status struct {
	// Ready is set when the agent is converged and connected, its speaker is
	// alive, and a peer has been sent everything that it announces.
	Ready bool `json:"ready"`
	// Converged is set when all that the databases ask for has been wired and
	// handed to the speaker.
	Converged bool `json:"converged"`
	// Current is set while the last pass had a complete view of the databases.
	Current bool `json:"current"`
	// Drained is set while an operator keeps the node out of service.
	Drained bool `json:"drained"`
	// Draining is set before that, while the routes have a low preference.
	Draining bool `json:"draining,omitzero"`
	// GatewaysDrained is set while a drain keeps the chassis out of gateway duty.
	GatewaysDrained bool `json:"gateways_drained,omitzero"`
	// NotReady gives each reason why Ready is unset.
	NotReady []string `json:"not_ready,omitempty"`

	Version   string     `json:"version"`
	Driver    string     `json:"driver"`
	Method    string     `json:"method"`
	Chassis   string     `json:"chassis"`
	Hostname  string     `json:"hostname"`
	Databases []Database `json:"databases"`
	// Bindings is set with the Northbound driver.
	Bindings  *Bindings `json:"bindings,omitempty"`
	Speaker   Speaker   `json:"speaker"`
	Dataplane Dataplane `json:"dataplane"`
	Exposed   []Exposed `json:"exposed"`
	// Routers lists the gateways that are active on this chassis, exposed or not.
	Routers []Router `json:"routers,omitempty"`
	// Refused lists what rows ask for and is not admitted. It never affects Ready.
	Refused []Refused `json:"refused,omitempty"`
	// UnservedNetworks lists those of mapped physical networks that the node leaves alone.
	UnservedNetworks []UnservedNetwork `json:"unserved_networks,omitempty"`
	// Faults lists the objects that are failing and the rows that are unusable.
	Faults []state.Fault `json:"faults,omitempty"`

	// Passes counts the comparisons of the host with the databases, and Writes
	// the changes that they made to the kernel, OVS and FRR.
	Passes uint64 `json:"passes"`
	Writes uint64 `json:"writes"`
	// NetlinkOverruns counts the times that the kernel dropped notifications,
	// and had to be read again.
	NetlinkOverruns uint64 `json:"netlink_overruns"`
	// DroppedLogLines counts the lines that the log's reader did not take in time.
	DroppedLogLines uint64 `json:"dropped_log_lines"`
	// HelperRestarts counts the root helpers that were replaced, and HelperFailure
	// says why the last one was.
	HelperRestarts uint64 `json:"helper_restarts"`
	HelperFailure  string `json:"helper_failure,omitempty"`
}

// Database is a connection to an OVSDB server.
type Database struct {
	Name      string    `json:"name"`
	Remote    string    `json:"remote"`
	Connected bool      `json:"connected"`
	Since     time.Time `json:"since,omitzero"`
	Error     string    `json:"error,omitempty"`
	Schema    string    `json:"schema,omitempty"`
	// Disabled names each feature that the schema is too old for.
	Disabled []string `json:"disabled,omitempty"`
	// SilentSince is set while a connected server leaves probes unanswered.
	SilentSince time.Time `json:"silent_since,omitzero"`
	// Rows is how many the agent follows there.
	Rows int `json:"rows,omitempty"`
}

// Bindings says whether the Northbound driver knows what the Southbound database
// has bound to this chassis. The agent can be ready without that.
type Bindings struct {
	// Used stays set while a lost connection's last view is kept.
	Used bool `json:"used"`
	// Reason says why the driver decides from the Northbound database alone.
	Reason   string   `json:"reason,omitempty"`
	Database Database `json:"database"`
}

// Resource is what a row stands for in Neutron's or Octavia's API.
type Resource struct {
	// Kind is "port", "floating-ip", "router" or "load-balancer".
	Kind string `json:"kind,omitempty"`
	ID   string `json:"id"`
	// Name is a tenant's free text.
	Name string `json:"name,omitempty"`
}

// Router is a gateway of a router.
type Router struct {
	Neutron Resource `json:"neutron,omitzero"`
	// Port is the gateway's name in OVN.
	Port string `json:"port"`
	// Pinned is set if Neutron has tied the router to this chassis, and will not move it.
	Pinned bool `json:"pinned,omitzero"`
}

// Speaker is the program that speaks BGP.
type Speaker struct {
	// Kind is "frr" or "gobgp".
	Kind  string `json:"kind"`
	Error string `json:"error,omitempty"`
	Peers []Peer `json:"peers,omitempty"`
}

// Established is the State of a Peer whose session is up.
const Established = "established"

// Peer is a BGP neighbour.
type Peer struct {
	Name string `json:"name"`
	// State is the BGP state in lower case, such as "established".
	State string `json:"state"`
	// BFD is "down", "init" or "up" for a peer of the embedded speaker that has it.
	BFD string `json:"bfd,omitempty"`
	// Sent counts the agent's prefixes that the peer was sent.
	Sent int `json:"sent"`
	// Learned counts the routes that the embedded speaker has taken from the peer.
	Learned int    `json:"learned,omitzero"`
	Problem string `json:"problem,omitempty"`
}

// Dataplane says how packets are forwarded.
type Dataplane struct {
	// Configured is the mode that was asked for.
	Configured state.Mode `json:"configured"`
	// Wanted is set unless the settings or the driver rule the fast path out.
	Wanted bool `json:"fast_path_wanted"`
	// Mode is the one in effect, "ebpf" or "ovs"; Reason says why.
	Mode      state.Mode      `json:"mode"`
	RuleScope state.RuleScope `json:"rule_scope"`
	// Advice recommends a change of settings.
	Advice string `json:"advice,omitempty"`
	state.FastPathStatus
	// FlowCache is nil unless the settings ask for it.
	FlowCache *state.FlowCacheStatus `json:"flow_cache,omitempty"`
}

// Stage is how far an exposed prefix has come.
type Stage string

// The stages of an exposed prefix.
const (
	// Held is not announced, because its path is not wired.
	Held Stage = "held"
	// Drained is wired, and not announced because the node is drained.
	Drained Stage = "drained"
	// Announced has been handed to the speaker.
	Announced Stage = "announced"
	// NotAdvertised has been handed to the speaker, which sent it to no peer.
	NotAdvertised Stage = "not-advertised"
)

// Exposed is a prefix that this node should announce.
type Exposed struct {
	Prefix netip.Prefix `json:"prefix"`
	// VNI is set in the EVPN modes, where several may hold the same prefix.
	VNI  state.VNI `json:"vni,omitzero"`
	Kind string    `json:"kind"`
	// Device is where its traffic is sent, if it passes through this node.
	Device state.Device `json:"device,omitzero"`
	// Table and Row name the database row that asks for it.
	Table string `json:"table"`
	Row   string `json:"row"`
	// Neutron is set if the row says what it stands for.
	Neutron Resource `json:"neutron,omitzero"`
	Stage   Stage    `json:"stage"`
	// Reason says why it is held or not advertised.
	Reason string `json:"reason,omitempty"`
}

// Refused is a prefix that a row asks for, and that the agent neither wires nor
// announces. The addresses in a refused subnet are not listed one by one.
type Refused struct {
	Prefix  netip.Prefix `json:"prefix"`
	VNI     state.VNI    `json:"vni,omitzero"`
	Kind    string       `json:"kind"`
	Table   string       `json:"table"`
	Row     string       `json:"row"`
	Neutron Resource     `json:"neutron,omitzero"`
	Project string       `json:"project,omitempty"`
	// Reason is "own-path", "reserved", "too-short", "provider-subnet", "denied",
	// "not-allowed" or "limit". Detail says it in a sentence.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

// NotInProviderVLANs is the Reason of a VLAN network that is not known to be the operator's.
const NotInProviderVLANs = "not-in-provider-vlans"

// UnservedNetwork is a network with a localnet port that gets nothing of the agent's.
type UnservedNetwork struct {
	// ID is Neutron's.
	ID      string        `json:"id"`
	Physnet state.Physnet `json:"physnet"`
	VLAN    state.VLAN    `json:"vlan,omitzero"`
	// Reason is "not-in-provider-vlans", "denied", "not-allowed" or "provider-subnet".
	// Detail says it in a sentence.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}
