package reconcile

import (
	"errors"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file keeps a node from losing the VLANs that it serves, only because its
// configuration does not say which are the operator's.

// UnlistedVLANs is the error of a configuration without provider_vlans, on a node
// that serves these.
type UnlistedVLANs struct{ intent.VLANRanges }

// Line is what keeps them served.
func (u UnlistedVLANs) Line() string { return "provider_vlans = " + u.String() }

// Remedy tells the operator what to do.
func (u UnlistedVLANs) Remedy() string {
	return fmt.Sprintf(`add "%s" to [DEFAULT], less the VLANs of projects' own networks; write "provider_vlans = none" to serve none`, u.Line())
}

// UnlistedProblem is what an UnlistedVLANs means.
const UnlistedProblem = "provider_vlans is not set, and this node serves VLAN networks that it would withdraw"

func (u UnlistedVLANs) Error() string { return UnlistedProblem + "; " + u.Remedy() }

func unlisted(networks []intent.Network) error {
	var u UnlistedVLANs
	for _, n := range networks {
		u.VLANRanges = append(u.VLANRanges, intent.VLANRange{Physnet: n.Physnet, First: n.VLAN, Last: n.VLAN})
	}
	if len(u.VLANRanges) == 0 {
		return nil
	}
	return u
}

// needsVLANs is false where the option is there, or an annotation takes its place.
func needsVLANs(cfg config.Config) bool { return !cfg.ProviderVLANs.Stated && !cfg.UsesEVPN() }

// allowsPhysnet goes by the operator's lists.
func allowsPhysnet(cfg config.Config, physnet intent.Physnet) bool {
	allow, deny := cfg.Admission.Allow.Physnets, cfg.Admission.Deny.Physnets
	return (len(allow) == 0 || slices.Contains(allow, physnet)) && !slices.Contains(deny, physnet)
}

// errMappingsUnknown holds all writes back until the local switch has been read.
var errMappingsUnknown = errors.New("it is not known yet which physical networks the node's VLAN devices are on")

// checkInheritedVLANs returns an UnlistedVLANs if a configuration would withdraw the
// VLANs that an earlier agent has served.
func checkInheritedVLANs(cfg config.Config, v databases.View, inherited state.Inherited) error {
	if !needsVLANs(cfg) {
		return nil
	}
	if cfg.Driver == config.DriverStretchedL2 {
		return unlisted(stretchedEarlier(cfg, v, inherited))
	}
	hasVLANs := slices.ContainsFunc(inherited.Segments, func(s state.Segment) bool { return s.VLAN != 0 })
	if hasVLANs && v.Local.Chassis.ID == "" {
		return errMappingsUnknown
	}
	var lost []intent.Network
	for _, segment := range inherited.Segments {
		private := slices.IndexFunc(v.Intent.PrivateNetworks, func(n intent.Network) bool {
			return n.Bridge == segment.Bridge && n.VLAN == segment.VLAN
		})
		for _, m := range v.Local.Chassis.Mappings {
			if m.Bridge != segment.Bridge || segment.VLAN == 0 || !allowsPhysnet(cfg, m.Physnet) {
				continue
			}
			// With allow_networks, only the database can tell which of them stay.
			if len(cfg.Admission.Allow.Networks) == 0 || private >= 0 && segment.InUse {
				lost = append(lost, intent.Network{Physnet: m.Physnet, VLAN: segment.VLAN})
			}
		}
	}
	return unlisted(lost)
}

// stretchedEarlier goes by the routes that FRR was given for the gateways' subnets. An
// embedded speaker leaves no trace, so it may have announced through any network.
func stretchedEarlier(cfg config.Config, v databases.View, inherited state.Inherited) (served []intent.Network) {
	for _, n := range v.Intent.PrivateNetworks {
		announced := slices.ContainsFunc(inherited.Announced, func(p state.VPNPrefix) bool { return slices.Contains(n.Subnets, p.Prefix) })
		if announced || cfg.BGP.Speaker == config.SpeakerGoBGP {
			served = append(served, n)
		}
	}
	return served
}

// CheckReload returns an UnlistedVLANs if a new configuration would withdraw the VLANs
// of the last pass.
func (r *Reconciler) CheckReload(cfg config.Config) error {
	if !needsVLANs(cfg) {
		return nil
	}
	// An operator who takes a network out of an allow_networks that stays has chosen so.
	if !r.last.Config.ProviderVLANs.Stated && len(cfg.Admission.Allow.Networks) > 0 {
		return nil
	}
	operator := mode.Policy(cfg).Operator
	return unlisted(slices.DeleteFunc(slices.Clone(r.last.Wired.Served), func(n intent.Network) bool {
		return operator.Include(n.Neutron, n.Physnet, n.VLAN) || !allowsPhysnet(cfg, n.Physnet)
	}))
}

// inheritedNetworks stands in for the provider networks until OVN has been read. They
// have no names, and are only what an earlier agent has wired.
func inheritedNetworks(cfg config.Config, v databases.View, inherited state.Inherited) (networks []intent.Network) {
	for _, m := range v.Local.Chassis.Mappings {
		if !allowsPhysnet(cfg, m.Physnet) {
			continue
		}
		if mode.UsesLocalOVN(cfg) { // It leaves no trace in the kernel, and forwards without an agent.
			networks = append(networks, intent.Network{Physnet: m.Physnet, Bridge: m.Bridge})
		}
		for _, s := range inherited.Segments {
			if s.Bridge == m.Bridge {
				networks = append(networks, intent.Network{Physnet: m.Physnet, Bridge: m.Bridge, VLAN: s.VLAN, QinQ: s.QinQ})
			}
		}
	}
	return networks
}

// networkFaults reports the networks that an operator may expect to be served. They are
// minor, since a project can make such a network.
func networkFaults(cfg config.Config, private []intent.Network, unserved []intent.Unserved) (faults []state.Fault) {
	if needsVLANs(cfg) && len(private) > 0 && len(cfg.Admission.Allow.Networks) == 0 {
		faults = append(faults, state.Fault{
			Object: "provider_vlans", Minor: true,
			Cause: `it is not set, so no VLAN network is served; name the operator's VLANs, or write "provider_vlans = none"`,
		})
	}
	for _, n := range unserved {
		if n.Reason == intent.ProviderOverlap {
			faults = append(faults, state.Fault{Object: "network " + string(n.Neutron), Cause: "it is not served: " + n.Detail, Minor: true})
		}
	}
	return faults
}
