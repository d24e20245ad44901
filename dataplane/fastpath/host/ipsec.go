package host

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// Policy is an IPsec policy that transforms or blocks packets as they are
// forwarded. A default policy has no prefixes.
type Policy struct {
	Direction string
	From, To  netip.Prefix
}

func (p Policy) String() string {
	if !p.From.IsValid() {
		return fmt.Sprintf("the blocking default IPsec policy (dir %s)", p.Direction)
	}
	return fmt.Sprintf("the IPsec policy from %s to %s (dir %s)", p.From, p.To, p.Direction)
}

// From include/uapi/linux/xfrm.h.
const (
	xfrmGetPolicy, xfrmGetDefault = 0x15, 0x28
	xfrmAttrTemplate              = 5
	xfrmBlock                     = 1

	// struct xfrm_userpolicy_info
	policyDst, policySrc, policyFamily, policyDstLen, policySrcLen = 0, 16, 40, 42, 43
	policyDirection, policyAction, policySize                      = 160, 161, 168
)

// PolicyGroups are the netlink groups that tell of changed and expired policies.
var PolicyGroups = []int{2, 4}

// Policies lists the policies in the two directions that a forwarded packet meets.
func Policies() ([]Policy, error) {
	var policies []Policy
	err := nlsock.Dump(unix.NETLINK_XFRM, xfrmGetPolicy, nil, func(m nlsock.Bytes) {
		direction := map[uint8]string{1: "out", 2: "fwd"}[m.Uint8At(policyDirection)]
		acts := m.Uint8At(policyAction) == xfrmBlock || m.From(policySize).Attr(xfrmAttrTemplate) != nil
		if direction == "" || !acts {
			return
		}
		family := uint8(m.Uint16At(policyFamily))
		from, _ := prefix(family, m.From(policySrc), m.Uint8At(policySrcLen))
		to, _ := prefix(family, m.From(policyDst), m.Uint8At(policyDstLen))
		policies = append(policies, Policy{direction, from, to})
	})
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("list the IPsec policies: %w", err)
	}

	err = nlsock.Get(unix.NETLINK_XFRM, xfrmGetDefault, make([]byte, 4), func(m nlsock.Bytes) {
		for i, direction := range []string{"fwd", "out"} {
			if m.Uint8At(1+i) == xfrmBlock {
				policies = append(policies, Policy{Direction: direction})
			}
		}
	})
	if err != nil && !errors.Is(err, unix.EINVAL) { // Linux has had defaults since 5.16.
		return nil, fmt.Errorf("read the default IPsec policies: %w", err)
	}
	return policies, nil
}
