package intent

import "ovn-bgp-agent/dataplane/state"

// Reason is the rule under which admission refuses a prefix or a network.
type Reason string

// The reasons appear in the status and as the label of a metric, so their values must not change.
const (
	// OwnPath refuses an address or a subnet that the node itself depends on.
	OwnPath Reason = "own-path"
	// Reserved refuses a prefix in a range that no fabric routes.
	Reserved Reason = "reserved"
	// TooShort refuses a subnet with an implausibly short prefix length.
	TooShort Reason = "too-short"
	// ProviderOverlap refuses what overlaps a subnet of another provider network.
	ProviderOverlap Reason = "provider-subnet"
	// Denied refuses what is on one of the operator's deny lists.
	Denied Reason = "denied"
	// NotAllowed refuses what is missing from one of the operator's allow lists.
	NotAllowed Reason = "not-allowed"
	// OverLimit refuses a prefix that would exceed a configured number of prefixes.
	OverLimit Reason = "limit"
)

// Reasons lists every Reason.
func Reasons() []Reason {
	return []Reason{OwnPath, Reserved, TooShort, ProviderOverlap, Denied, NotAllowed, OverLimit}
}

// Refusal is an address or a subnet that a row asks for, and that admission has refused.
type Refusal struct {
	state.VPNPrefix
	Kind   Kind
	Origin Origin
	Reason Reason
	// Detail explains the refusal to the operator, in a sentence.
	Detail string
}

// Unserved is a network that is mapped on this chassis, but that admission has refused. The node does not wire it.
type Unserved struct {
	Network
	// Reason is Denied, NotAllowed or ProviderOverlap.
	Reason Reason
	// Detail explains the refusal to the operator, in a sentence.
	Detail string
}
