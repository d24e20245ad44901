package intent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// MaxVLAN is the highest tag that a network can have.
const MaxVLAN state.VLAN = 4094

// VLANRange is the tags from First to Last, inclusive, on one physical network.
type VLANRange struct {
	Physnet     Physnet
	First, Last state.VLAN
}

// String returns the range in the syntax of Neutron's network_vlan_ranges, where the name alone means all tags.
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

// String returns the set as a value for provider_vlans, with as few ranges as possible.
func (ranges VLANRanges) String() string {
	var texts []string
	for _, r := range ranges.merged() {
		texts = append(texts, r.String())
	}
	return strings.Join(texts, ", ")
}

// merged returns the ranges sorted, with those that overlap or touch joined into one.
func (ranges VLANRanges) merged() (merged VLANRanges) {
	sorted := slices.SortedFunc(slices.Values(ranges), func(a, b VLANRange) int {
		return cmp.Or(cmp.Compare(a.Physnet, b.Physnet), cmp.Compare(a.First, b.First))
	})
	for _, r := range sorted {
		if len(merged) > 0 {
			previous := &merged[len(merged)-1]
			if previous.Physnet == r.Physnet && r.First <= previous.Last+1 {
				previous.Last = max(previous.Last, r.Last)
				continue
			}
		}
		merged = append(merged, r)
	}
	return merged
}
