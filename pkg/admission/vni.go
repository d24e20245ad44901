package admission

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// ownAddressInVNI refuses a single address in a VNI that the node has too. The kernel
// looks at its table of local addresses before a VRF's, so no packet would reach the VM.
// A subnet around such an address is admitted, because the rest of it works.
func (j *judge) ownAddressInVNI(c *claim) verdict {
	if c.VNI == 0 || !c.Prefix.IsSingleIP() {
		return verdict{}
	}
	i, found := slices.BinarySearchFunc(j.node.links, c.Prefix.Addr(), func(own state.Address, ip netip.Addr) int {
		return own.Prefix.Addr().Compare(ip)
	})
	if !found {
		return verdict{}
	}
	const detail = "it is also the node's own address on %s, which the kernel prefers to any route in a VRF"
	return verdict{intent.OwnPath, fmt.Sprintf(detail, j.node.links[i].Device)}
}
