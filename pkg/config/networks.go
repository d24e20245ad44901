package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config/oslo"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file holds the options that say which VLANs are the operator's, and what VMs may reach.

// ProviderVLANs names the VLANs whose networks are the operator's.
type ProviderVLANs struct {
	// Stated is unset if the option is missing. Ranges is then empty, as it is for "none".
	Stated bool
	Ranges intent.VLANRanges
}

// VMAccess changes what is closed to the packets that come from OVN.
type VMAccess struct {
	// Deny closes more than the node's infrastructure, and Allow opens exceptions.
	Deny, Allow []netip.Prefix
}

func networkOptions() []option {
	return []option{
		field(global("provider_vlans"), "", parseProviderVLANs, func(d *draft) *ProviderVLANs { return &d.ProviderVLANs }),
		field(global("vm_deny_prefixes"), "", listOf(parseDestinations), func(d *draft) *[]netip.Prefix { return &d.VMAccess.Deny }),
		field(global("vm_allow_prefixes"), "", listOf(parseDestinations), func(d *draft) *[]netip.Prefix { return &d.VMAccess.Allow }),
	}
}

func parseProviderVLANs(s string) (ProviderVLANs, error) {
	items := oslo.List(s)
	if slices.ContainsFunc(items, func(item string) bool { return strings.EqualFold(item, "none") }) {
		if len(items) > 1 {
			return ProviderVLANs{}, errors.New("none must stand alone")
		}
		return ProviderVLANs{Stated: true}, nil
	}
	ranges, err := listOf(parseVLANRange)(s)
	return ProviderVLANs{Stated: len(ranges) > 0, Ranges: ranges}, err
}

// parseVLANRange reads PHYSNET:FIRST:LAST, or a bare PHYSNET for all tags, as Neutron does.
func parseVLANRange(s string) (intent.VLANRange, error) {
	parts := strings.Split(s, ":")
	physnet, err := parseWord[state.Physnet](strings.TrimSpace(parts[0]))
	if err != nil {
		return intent.VLANRange{}, err
	}
	if len(parts) < 3 && strings.Trim(string(physnet), "0123456789-") == "" {
		return intent.VLANRange{}, fmt.Errorf("%.80q lacks the physical network; write PHYSNET:FIRST:LAST", s)
	}
	if len(parts) == 1 {
		return intent.VLANRange{Physnet: physnet, First: 1, Last: intent.MaxVLAN}, nil
	}
	if len(parts) != 3 {
		return intent.VLANRange{}, fmt.Errorf("%.80q is neither PHYSNET nor PHYSNET:FIRST:LAST; write a single VLAN as %s:100:100", s, physnet)
	}
	first, firstErr := parseVLAN(parts[1])
	last, lastErr := parseVLAN(parts[2])
	switch {
	case firstErr != nil:
		return intent.VLANRange{}, firstErr
	case lastErr != nil:
		return intent.VLANRange{}, lastErr
	case first > last:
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

// parseDestinations reads an address or a prefix. A prefix always stands for all
// that is within it, so the "+" of the other lists is accepted and changes nothing.
func parseDestinations(s string) (netip.Prefix, error) {
	ip, err := netip.ParseAddr(s)
	if err == nil && ip.Zone() == "" {
		return state.HostPrefix(ip.Unmap()), nil
	}
	r, err := parsePrefixRange(s)
	return r.Prefix, err
}
