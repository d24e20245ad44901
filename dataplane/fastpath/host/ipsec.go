package host

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// Policy is an IPsec policy that transforms or blocks packets as they are forwarded.
type Policy struct {
	// Direction is "fwd" or "out".
	Direction string
	// From and To are invalid for a direction's default policy.
	From, To netip.Prefix
}

// String describes the policy as the subject of a sentence.
func (p Policy) String() string {
	if !p.From.IsValid() {
		return fmt.Sprintf("the blocking default IPsec policy (dir %s)", p.Direction)
	}
	return fmt.Sprintf("the IPsec policy from %s to %s (dir %s)", p.From, p.To, p.Direction)
}

// From include/uapi/linux/xfrm.h.
const (
	xfrmGetPolicy    = 0x15
	xfrmGetDefault   = 0x28
	xfrmAttrTemplate = 5
	xfrmBlock        = 1
	xfrmGroupExpire  = 2
	xfrmGroupPolicy  = 4
)

// The offsets of the fields of struct xfrm_userpolicy_info, and its size.
const (
	policyDst       = 0
	policySrc       = 16
	policyFamily    = 40
	policyDstLen    = 42
	policySrcLen    = 43
	policyDirection = 160
	policyAction    = 161
	policySize      = 168
)

// forwardingDirections names the two directions that a forwarded packet meets, by the kernel's numbers.
var forwardingDirections = map[uint8]string{1: "out", 2: "fwd"}

// PolicyGroups are the groups of NETLINK_XFRM that tell of expired and changed policies.
var PolicyGroups = []int{xfrmGroupExpire, xfrmGroupPolicy}

// Policies lists the policies that can act on a forwarded packet. A kernel without IPsec has none.
func Policies() ([]Policy, error) {
	var policies []Policy
	err := nlsock.Dump(unix.NETLINK_XFRM, xfrmGetPolicy, nil, func(data nlsock.Bytes) {
		policy, acts := parsePolicy(data)
		if acts {
			policies = append(policies, policy)
		}
	})
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list the IPsec policies: %w", err)
	}

	defaults, err := blockingDefaults()
	if err != nil {
		return nil, fmt.Errorf("read the default IPsec policies: %w", err)
	}
	return append(policies, defaults...), nil
}

// parsePolicy also reports whether the policy blocks or transforms forwarded packets.
func parsePolicy(data nlsock.Bytes) (policy Policy, acts bool) {
	direction, meetsForwarding := forwardingDirections[data.Uint8At(policyDirection)]
	blocks := data.Uint8At(policyAction) == xfrmBlock
	transforms := data.From(policySize).Attr(xfrmAttrTemplate) != nil

	family := uint8(data.Uint16At(policyFamily))
	policy = Policy{
		Direction: direction,
		From:      nlsock.ParsePrefix(family, data.From(policySrc), data.Uint8At(policySrcLen)),
		To:        nlsock.ParsePrefix(family, data.From(policyDst), data.Uint8At(policyDstLen)),
	}
	return policy, meetsForwarding && (blocks || transforms)
}

// blockingDefaults returns a Policy for each direction that blocks what no policy matches.
func blockingDefaults() ([]Policy, error) {
	// struct xfrm_userpolicy_default has a byte for each direction, and one of padding.
	const forwardOffset, outOffset, size = 1, 2, 4
	var policies []Policy
	err := nlsock.Get(unix.NETLINK_XFRM, xfrmGetDefault, make([]byte, size), func(data nlsock.Bytes) {
		if data.Uint8At(forwardOffset) == xfrmBlock {
			policies = append(policies, Policy{Direction: "fwd"})
		}
		if data.Uint8At(outOffset) == xfrmBlock {
			policies = append(policies, Policy{Direction: "out"})
		}
	})
	if errors.Is(err, unix.EINVAL) {
		return nil, nil // Linux before 5.16 has no default policies.
	}
	return policies, err
}
