package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config/oslo"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file holds the options that say which VLANs are the operator's, and what VMs may reach.

// ProviderVLANs is the option provider_vlans, which names the VLANs whose networks are the operator's.
// A network on any other VLAN counts as a tenant's.
type ProviderVLANs struct {
	// Stated is false if the option is missing or empty. That tells such a configuration from one that
	// says "none": Ranges is empty for both.
	Stated bool
	Ranges intent.VLANRanges
}

// VMAccess changes which addresses the barrier closes to the packets that come from OVN.
type VMAccess struct {
	// Deny is closed in addition to the node's infrastructure, and Allow opens exceptions.
	Deny, Allow []netip.Prefix
}

// parseProviderVLANs reads a list of VLAN ranges, or "none".
func parseProviderVLANs(s string) (ProviderVLANs, error) {
	items := oslo.List(s)
	isNone := func(item string) bool { return strings.EqualFold(item, "none") }
	if slices.ContainsFunc(items, isNone) {
		if len(items) > 1 {
			return ProviderVLANs{}, errors.New("none must stand alone")
		}
		return ProviderVLANs{Stated: true}, nil
	}

	parseRanges := listOf(parseVLANRange)
	ranges, err := parseRanges(s)
	return ProviderVLANs{Stated: len(ranges) > 0, Ranges: ranges}, err
}

// parseVLANRange reads PHYSNET:FIRST:LAST, or a bare PHYSNET for all of its VLANs. This is the notation
// of Neutron's network_vlan_ranges.
func parseVLANRange(s string) (intent.VLANRange, error) {
	parts := strings.Split(s, ":")
	physnet, err := parsePhysnet(strings.TrimSpace(parts[0]))
	if err != nil {
		return intent.VLANRange{}, err
	}

	// In "100", "100-199" or "100:199", the first part is hardly the name of a physical network.
	looksLikeVLANs := strings.Trim(string(physnet), "0123456789-") == ""
	switch {
	case len(parts) < 3 && looksLikeVLANs:
		return intent.VLANRange{}, fmt.Errorf("%.80q lacks the physical network; write PHYSNET:FIRST:LAST", s)
	case len(parts) == 1:
		return intent.VLANRange{Physnet: physnet, First: 1, Last: intent.MaxVLAN}, nil
	case len(parts) != 3:
		const invalid = "%.80q is neither PHYSNET nor PHYSNET:FIRST:LAST; write a single VLAN as %s:100:100"
		return intent.VLANRange{}, fmt.Errorf(invalid, s, physnet)
	}

	first, err := parseVLAN(parts[1])
	if err != nil {
		return intent.VLANRange{}, err
	}
	last, err := parseVLAN(parts[2])
	if err != nil {
		return intent.VLANRange{}, err
	}
	if first > last {
		return intent.VLANRange{}, fmt.Errorf("%.80q ends before it begins", s)
	}
	return intent.VLANRange{Physnet: physnet, First: first, Last: last}, nil
}

func parseVLAN(s string) (state.VLAN, error) {
	tag, err := strconv.ParseUint(strings.TrimSpace(s), 10, 16)
	if err != nil || tag < 1 || state.VLAN(tag) > intent.MaxVLAN {
		return 0, fmt.Errorf("%.40q is not a VLAN from 1 to %d", s, intent.MaxVLAN)
	}
	return state.VLAN(tag), nil
}

// parsePhysnet reads the name of a physical network. It refuses the characters that show a list in some
// other notation, such as Python's.
func parsePhysnet(s string) (state.Physnet, error) {
	if s == "" || strings.ContainsFunc(s, unicode.IsSpace) || strings.ContainsAny(s, `[]"';:`) {
		return "", fmt.Errorf("%.80q is not one name; separate them by commas, with no brackets or quotes", s)
	}
	return state.Physnet(s), nil
}

// parseDestination reads an entry of vm_deny_prefixes or vm_allow_prefixes: an address or a prefix. Here a
// prefix always stands for all that is within it, so the "+" of the other lists is accepted and changes
// nothing.
func parseDestination(s string) (netip.Prefix, error) {
	ip, err := netip.ParseAddr(s)
	if err == nil && ip.Zone() == "" {
		return state.HostPrefix(ip.Unmap()), nil
	}
	entry, err := parsePrefixRange(s)
	return entry.Prefix, err
}
