package intent

import "ovn-bgp-agent/dataplane/state"

// Reason is the rule under which a prefix is refused.
type Reason string

// The reasons. They are shown in the status and label a metric, and are stable.
const (
	// OwnPath is an address or a subnet that the node itself depends on.
	OwnPath Reason = "own-path"
	// Reserved is a range that no fabric routes.
	Reserved        Reason = "reserved"
	TooShort        Reason = "too-short"
	ProviderOverlap Reason = "provider-subnet"
	Denied          Reason = "denied"
	NotAllowed      Reason = "not-allowed"
	OverLimit       Reason = "limit"
)

// Reasons lists them all.
func Reasons() []Reason {
	return []Reason{OwnPath, Reserved, TooShort, ProviderOverlap, Denied, NotAllowed, OverLimit}
}

// Refusal is an address or a subnet that a row asks for, and that is not admitted.
type Refusal struct {
	state.VPNPrefix
	Kind   Kind
	Origin Origin
	Reason Reason
	// Detail says it in a sentence.
	Detail string
}

// Unserved is a network on a mapped physical network that this node leaves alone.
type Unserved struct {
	Network
	// Reason is Denied, NotAllowed or ProviderOverlap.
	Reason Reason
	// Detail says it in a sentence.
	Detail string
}
