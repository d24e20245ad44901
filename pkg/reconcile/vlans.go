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

// The agent serves a VLAN network only if the configuration says that the network is the
// operator's, usually in provider_vlans. A configuration that was written for the Python agent
// lacks that option, and would withdraw every VLAN network of the node. This file detects
// that case, so that the agent can refuse to start or to reload.

// UnlistedProblem describes an UnlistedVLANs error, without its remedy.
const UnlistedProblem = "provider_vlans is not set, and this node serves VLAN networks that it would withdraw"

// UnlistedVLANs is the error for a configuration without provider_vlans. It lists the VLANs
// that the node serves, and would withdraw.
type UnlistedVLANs struct{ intent.VLANRanges }

// Line returns the line of configuration that keeps the VLANs served.
func (u UnlistedVLANs) Line() string { return "provider_vlans = " + u.String() }

// Remedy tells the operator what to do.
func (u UnlistedVLANs) Remedy() string {
	return fmt.Sprintf(`add "%s" to [DEFAULT], less the VLANs of projects' own networks; `+
		`write "provider_vlans = none" to serve none`, u.Line())
}

func (u UnlistedVLANs) Error() string { return UnlistedProblem + "; " + u.Remedy() }

// errMappingsUnknown means that the check needs the local switch's bridge mappings, which
// have not been read yet. A pass writes nothing until they have.
var errMappingsUnknown = errors.New("it is not known yet which physical networks the node's VLAN devices are on")

// unlistedError returns an UnlistedVLANs for some networks, or nil if there are none.
func unlistedError(networks []intent.Network) error {
	if len(networks) == 0 {
		return nil
	}
	var unlisted UnlistedVLANs
	for _, network := range networks {
		vlan := intent.VLANRange{Physnet: network.Physnet, First: network.VLAN, Last: network.VLAN}
		unlisted.VLANRanges = append(unlisted.VLANRanges, vlan)
	}
	return unlisted
}

// lacksProviderVLANs reports whether provider_vlans is needed and not set. The EVPN modes do
// not need it, because there an annotation in OVN marks what is to be served.
func lacksProviderVLANs(cfg config.Config) bool {
	return !cfg.ProviderVLANs.Stated && !cfg.UsesEVPN()
}

// checkInheritedVLANs returns an UnlistedVLANs if a configuration would withdraw VLANs that
// an earlier agent has served. It returns errMappingsUnknown if it cannot tell yet.
func checkInheritedVLANs(cfg config.Config, view databases.View, inherited state.Inherited) error {
	if !lacksProviderVLANs(cfg) {
		return nil
	}
	if cfg.Driver == config.DriverStretchedL2 {
		return unlistedError(inheritedStretchedNetworks(cfg, view, inherited))
	}

	var lost []intent.Network
	for _, segment := range inherited.Segments {
		if segment.VLAN == 0 {
			continue
		}
		if view.Local.Chassis.ID == "" {
			return errMappingsUnknown
		}
		if !wouldWithdraw(cfg, view, segment) {
			continue
		}
		for _, mapping := range view.Local.Chassis.Mappings {
			if mapping.Bridge == segment.Bridge && allowsPhysnet(cfg, mapping.Physnet) {
				lost = append(lost, intent.Network{Physnet: mapping.Physnet, VLAN: segment.VLAN})
			}
		}
	}
	return unlistedError(lost)
}

// wouldWithdraw reports whether a configuration without provider_vlans would stop serving an
// inherited VLAN.
func wouldWithdraw(cfg config.Config, view databases.View, segment state.Segment) bool {
	if len(cfg.Admission.Allow.Networks) == 0 {
		return true
	}

	// allow_networks also marks networks as the operator's. It names them by their IDs, so
	// only OVN's database can tell which VLANs it leaves out.
	isThisVLAN := func(n intent.Network) bool { return n.Bridge == segment.Bridge && n.VLAN == segment.VLAN }
	return segment.InUse && slices.ContainsFunc(view.Intent.PrivateNetworks, isThisVLAN)
}

// inheritedStretchedNetworks returns the VLAN networks that the stretched driver would not
// serve, although an earlier agent may have. That driver wires no VLAN devices, so the
// evidence is the routes that FRR was given for a network's subnets. An embedded speaker
// leaves no evidence, and may have announced through any network.
func inheritedStretchedNetworks(cfg config.Config, view databases.View, inherited state.Inherited) []intent.Network {
	var served []intent.Network
	for _, network := range view.Intent.PrivateNetworks {
		isItsSubnet := func(p state.VPNPrefix) bool { return slices.Contains(network.Subnets, p.Prefix) }
		announced := slices.ContainsFunc(inherited.Announced, isItsSubnet)
		if announced || cfg.BGP.Speaker == config.SpeakerGoBGP {
			served = append(served, network)
		}
	}
	return served
}

// CheckReload returns an UnlistedVLANs if a new configuration would withdraw VLANs that the
// last pass has served, only because it lacks provider_vlans.
func (r *Reconciler) CheckReload(cfg config.Config) error {
	if !lacksProviderVLANs(cfg) {
		return nil
	}

	// This operator chooses networks with allow_networks alone, and did so before the reload.
	// A network that has been taken off that list is meant to be withdrawn.
	if !r.last.Config.ProviderVLANs.Stated && len(cfg.Admission.Allow.Networks) > 0 {
		return nil
	}

	operatorNetworks := mode.Policy(cfg).Operator
	var lost []intent.Network
	for _, network := range r.last.Wired.Served {
		staysServed := operatorNetworks.Include(network.Neutron, network.Physnet, network.VLAN)
		if !staysServed && allowsPhysnet(cfg, network.Physnet) {
			lost = append(lost, network)
		}
	}
	return unlistedError(lost)
}
