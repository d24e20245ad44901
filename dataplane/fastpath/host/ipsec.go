package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// Policy is an IPsec policy that transforms or blocks packets.
type Policy struct {
	// Direction is "in", "fwd" or "out".
	Direction string
	// From and To are invalid for a direction's default policy.
	From, To netip.Prefix
	// protocol is zero if the policy is for all. A destination port matches if it has the bits of port that
	// portMask has set.
	protocol       uint8
	port, portMask uint16
}

// CoversUDP reports whether the policy can match a UDP packet to a port, given the right addresses.
func (p Policy) CoversUDP(port uint16) bool {
	matchesUDP := p.protocol == 0 || p.protocol == unix.IPPROTO_UDP
	return matchesUDP && (p.port^port)&p.portMask == 0
}

// MeetsForwarding reports whether the kernel consults the policy for forwarded packets.
func (p Policy) MeetsForwarding() bool { return p.Direction != "in" }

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
	policyPort      = 32
	policyPortMask  = 34
	policyFamily    = 40
	policyDstLen    = 42
	policySrcLen    = 43
	policyProtocol  = 44
	policyDirection = 160
	policyAction    = 161
	policySize      = 168
)

// directions names the directions by the kernel's numbers. Higher numbers are for the policies of sockets.
var directions = []string{"in", "out", "fwd"}

// PolicyGroups are the groups of NETLINK_XFRM that tell of expired and changed policies.
var PolicyGroups = []int{xfrmGroupExpire, xfrmGroupPolicy}

// Policies lists the policies that can act on a forwarded packet. A kernel without IPsec has none.
func Policies() ([]Policy, error) {
	all, err := AllPolicies()
	return slices.DeleteFunc(all, func(p Policy) bool { return !p.MeetsForwarding() }), err
}

// AllPolicies is [Policies] with those for the packets that the host receives.
func AllPolicies() ([]Policy, error) {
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

// parsePolicy also reports whether the policy blocks or transforms packets.
func parsePolicy(data nlsock.Bytes) (policy Policy, acts bool) {
	direction := int(data.Uint8At(policyDirection))
	if len(data) < policySize || direction >= len(directions) {
		return Policy{}, false
	}
	blocks := data.Uint8At(policyAction) == xfrmBlock
	transforms := data.From(policySize).Attr(xfrmAttrTemplate) != nil

	family := uint8(data.Uint16At(policyFamily))
	policy = Policy{
		Direction: directions[direction],
		From:      nlsock.ParsePrefix(family, data.From(policySrc), data.Uint8At(policySrcLen)),
		To:        nlsock.ParsePrefix(family, data.From(policyDst), data.Uint8At(policyDstLen)),
		protocol:  data.Uint8At(policyProtocol),
		port:      binary.BigEndian.Uint16(data[policyPort:]),
		portMask:  binary.BigEndian.Uint16(data[policyPortMask:]),
	}
	return policy, blocks || transforms
}

// blockingDefaults returns a Policy for each direction that blocks what no policy matches.
func blockingDefaults() ([]Policy, error) {
	// struct xfrm_userpolicy_default has a byte for each direction, and one of padding.
	const size = 4
	var policies []Policy
	err := nlsock.Get(unix.NETLINK_XFRM, xfrmGetDefault, make([]byte, size), func(data nlsock.Bytes) {
		for offset, direction := range []string{"in", "fwd", "out"} {
			if data.Uint8At(offset) == xfrmBlock {
				policies = append(policies, Policy{Direction: direction})
			}
		}
	})
	if errors.Is(err, unix.EINVAL) {
		return nil, nil // Linux before 5.16 has no default policies.
	}
	return policies, err
}
