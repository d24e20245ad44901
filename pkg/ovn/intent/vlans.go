package intent

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// MaxVLAN is the highest tag that a network can have.
const MaxVLAN state.VLAN = 4094

// VLANRange is the tags from First to Last of one physical network.
type VLANRange struct {
	Physnet     Physnet
	First, Last state.VLAN
}

// String uses the syntax of Neutron's network_vlan_ranges.
func (r VLANRange) String() string {
	if r.First == 1 && r.Last == MaxVLAN {
		return string(r.Physnet)
	}
	return fmt.Sprintf("%s:%d:%d", r.Physnet, r.First, r.Last)
}

// VLANRanges is a set of VLANs.
type VLANRanges []VLANRange

// Contains reports whether a VLAN is in the set.
func (ranges VLANRanges) Contains(physnet Physnet, tag state.VLAN) bool {
	return slices.ContainsFunc(ranges, func(r VLANRange) bool {
		return r.Physnet == physnet && r.First <= tag && tag <= r.Last
	})
}

// String sorts the ranges, and joins those that touch.
func (ranges VLANRanges) String() string {
	sorted := slices.SortedFunc(slices.Values(ranges), func(a, b VLANRange) int {
		return cmp.Or(cmp.Compare(a.Physnet, b.Physnet), cmp.Compare(a.First, b.First))
	})
	var joined VLANRanges
	for _, r := range sorted {
		last := len(joined) - 1
		if last >= 0 && joined[last].Physnet == r.Physnet && r.First <= joined[last].Last+1 {
			joined[last].Last = max(joined[last].Last, r.Last)
		} else {
			joined = append(joined, r)
		}
	}
	texts := make([]string, len(joined))
	for i, r := range joined {
		texts[i] = r.String()
	}
	return strings.Join(texts, ", ")
}

// OperatorNetworks says which of the networks with a localnet port are the operator's.
// Any project can get a VLAN network, and no row tells who has made one.
type OperatorNetworks struct {
	VLANs    VLANRanges
	Networks []NeutronNetwork
}

// Include is always true for a flat network, since Neutron gives a project none.
func (o OperatorNetworks) Include(id NeutronNetwork, physnet Physnet, tag state.VLAN) bool {
	return tag == 0 || o.VLANs.Contains(physnet, tag) || slices.Contains(o.Networks, id)
}

// WhyPrivate says why one of an Intent's PrivateNetworks is no provider network.
func (n *Network) WhyPrivate() string {
	return fmt.Sprintf("VLAN %d of %s is not in provider_vlans", n.VLAN, n.Physnet)
}

// Device is the host's device on a network that it routes.
func (n *Network) Device() state.Device {
	if n.VLAN == 0 {
		return n.Bridge
	}
	return state.VLANDevice(n.Bridge, n.VLAN)
}

// NamesDevice guesses whether one of the operator's devices is on a VLAN network: it is
// named after the tag, as bond0.100 and vlan100 are.
func (n *Network) NamesDevice(device state.Device) bool {
	tag := strconv.Itoa(int(n.VLAN))
	return strings.HasSuffix(string(device), "."+tag) || string(device) == "vlan"+tag
}
