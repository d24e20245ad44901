// Package status owns the values with which an agent describes itself, and the client that
// asks a running agent for them. Their JSON names are public, and must not change.
package status

import (
	"net/netip"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// Status is the state of an agent at one moment.
type Status struct {
	// Ready is set when, as far as the agent can tell, packets arrive and changes are followed.
	Ready bool `json:"ready"`
	// Converged is set when all that the databases ask for has been wired and
	// handed to the speaker.
	Converged bool `json:"converged"`
	// Current is set if the last pass had a complete view of the databases, and the agent follows them all,
	// at most MaxLag behind.
	Current bool `json:"current"`
	// Drained is set while an operator keeps the node out of service.
	Drained bool `json:"drained"`
	// Draining is set in the first part of a drain, while the routes are still announced but
	// with a low preference.
	Draining bool `json:"draining,omitzero"`
	// GatewaysDrained is set while a drain keeps the chassis out of gateway duty.
	GatewaysDrained bool `json:"gateways_drained,omitzero"`
	// NotReady gives each reason why Ready is unset in one line, and Problems gives the same in parts.
	NotReady []string  `json:"not_ready,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
	// Warnings lists what the agent cannot check, and what may lose packets later. They never affect Ready.
	Warnings []Problem `json:"warnings,omitempty"`
	// FailedReload is set from a reload that has failed until one succeeds.
	FailedReload *FailedReload `json:"failed_reload,omitempty"`

	Version   string     `json:"version"`
	Driver    string     `json:"driver"`
	Method    string     `json:"method"`
	Chassis   string     `json:"chassis"`
	Hostname  string     `json:"hostname"`
	Databases []Database `json:"databases"`
	// Bindings is nil unless the driver is the Northbound one.
	Bindings  *Bindings `json:"bindings,omitempty"`
	Speaker   Speaker   `json:"speaker"`
	Dataplane Dataplane `json:"dataplane"`
	Exposed   []Exposed `json:"exposed"`
	// Routers lists the gateways that are active on this chassis, exposed or not.
	Routers []Router `json:"routers,omitempty"`
	// Refused lists the prefixes that admission has refused. They never affect Ready.
	Refused []Refused `json:"refused,omitempty"`
	// UnservedNetworks lists the networks that the node does not wire, although their physical
	// network is mapped to a bridge.
	UnservedNetworks []UnservedNetwork `json:"unserved_networks,omitempty"`
	// Faults lists the objects that are failing and the rows that are unusable.
	Faults []state.Fault `json:"faults,omitempty"`

	// Passes counts the comparisons of the host with the databases, and Writes
	// the changes that they made to the kernel, OVS and FRR.
	Passes uint64 `json:"passes"`
	Writes uint64 `json:"writes"`
	// NetlinkOverruns counts the times that the kernel dropped netlink notifications, so that
	// the agent had to read its state again.
	NetlinkOverruns uint64 `json:"netlink_overruns"`
	// DroppedLogLines counts the lines that were lost because the log's destination was too slow.
	DroppedLogLines uint64 `json:"dropped_log_lines"`
	// HelperRestarts counts the root helpers that were replaced, and HelperFailure
	// says why the last one was.
	HelperRestarts uint64 `json:"helper_restarts"`
	HelperFailure  string `json:"helper_failure,omitempty"`
}

// FailedReload describes a reload that was refused. The agent still runs with its earlier settings.
type FailedReload struct {
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
}

// Resource is the object of Neutron's or Octavia's API that an OVN row stands for.
type Resource struct {
	// Kind is "port", "floating-ip", "router" or "load-balancer".
	Kind string `json:"kind,omitempty"`
	ID   string `json:"id"`
	// Name is a tenant's free text.
	Name string `json:"name,omitempty"`
}

// Router is a router's gateway that is active on this chassis.
type Router struct {
	Neutron Resource `json:"neutron,omitzero"`
	// Port is the gateway's name in OVN.
	Port string `json:"port"`
	// Pinned is set if Neutron has tied the router to this chassis, and will not move it.
	Pinned bool `json:"pinned,omitzero"`
}

// Speaker is the state of the BGP speaker, which is FRR or the embedded one.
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
	// BFD is "down", "init" or "up". It is empty unless the embedded speaker runs BFD with the peer.
	BFD string `json:"bfd,omitempty"`
	// Sent counts the agent's prefixes that the peer was sent.
	Sent int `json:"sent"`
	// Learned counts the routes that the embedded speaker has taken from the peer.
	Learned int `json:"learned,omitzero"`
	// Malformed counts the peer's UPDATE messages whose routes the embedded speaker has treated as withdrawn.
	Malformed uint64 `json:"malformed_updates,omitzero"`
	Problem   string `json:"problem,omitempty"`
}

// Dataplane says how packets are forwarded.
type Dataplane struct {
	// Configured is the mode that the configuration asks for.
	Configured state.Mode `json:"configured"`
	// Wanted is set unless the settings or the driver rule the fast path out.
	Wanted bool `json:"fast_path_wanted"`
	// Mode is the mode in effect, "ebpf" or "ovs". FastPathStatus.Reason says why.
	Mode      state.Mode      `json:"mode"`
	RuleScope state.RuleScope `json:"rule_scope"`
	// Advice recommends a change of settings.
	Advice string `json:"advice,omitempty"`
	state.FastPathStatus
	// FlowCache is nil if the settings turn it off.
	FlowCache *state.FlowCacheStatus `json:"flow_cache,omitempty"`
}

// Stage is how far an exposed prefix has come on its way to the peers.
type Stage string

// The stages of an exposed prefix.
const (
	// Held means that the prefix is held back, because its path is not wired.
	Held Stage = "held"
	// Drained means that the prefix is wired, but not announced because the node is drained.
	Drained Stage = "drained"
	// Announced means that the prefix has been handed to the speaker, which reports no problem.
	Announced Stage = "announced"
	// NotAdvertised means that the speaker has the prefix, but has sent it to no peer.
	NotAdvertised Stage = "not-advertised"
)

// Exposed is a prefix that this node should announce.
type Exposed struct {
	Prefix netip.Prefix `json:"prefix"`
	// VNI is set in the EVPN modes, where several VNIs may hold the same prefix.
	VNI  state.VNI `json:"vni,omitzero"`
	Kind string    `json:"kind"`
	// Device is where the prefix's traffic is sent, if that traffic passes through this node.
	Device state.Device `json:"device,omitzero"`
	// Table and Row name the database row that asks for the prefix.
	Table string `json:"table"`
	Row   string `json:"row"`
	// Neutron is set if the row names its Neutron resource.
	Neutron Resource `json:"neutron,omitzero"`
	Stage   Stage    `json:"stage"`
	// Reason says why the prefix is held back or not advertised.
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
	// "not-allowed" or "limit". Detail gives the reason in a sentence.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

// NotInProviderVLANs is the Reason of an UnservedNetwork whose VLAN the option provider_vlans
// does not list, so that it may be a tenant's network.
const NotInProviderVLANs = "not-in-provider-vlans"

// UnservedNetwork is a network with a localnet port for which the agent wires nothing.
type UnservedNetwork struct {
	// ID is the network's ID in Neutron.
	ID      string        `json:"id"`
	Physnet state.Physnet `json:"physnet"`
	VLAN    state.VLAN    `json:"vlan,omitzero"`
	// Reason is "not-in-provider-vlans", "denied", "not-allowed" or "provider-subnet".
	// Detail gives the reason in a sentence.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}
