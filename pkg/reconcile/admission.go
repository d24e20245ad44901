package reconcile

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/admission"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// This file gathers the inputs of admission, and records its result.

// admissionNode returns what admission must know of this node.
func (r *Reconciler) admissionNode(cfg config.Config, view databases.View, observed state.Observed) admission.Node {
	remotes := admission.Remotes{
		Peers:       configuredPeers(cfg),
		Databases:   view.Servers.Databases,
		NameServers: view.Servers.NameServers,
		Tunnels:     view.Local.Tunnels,
	}
	node := admission.NewNode(observed.Underlay, view.Local.Chassis.Mappings, remotes)

	// Only the limits on the number of prefixes depend on what is announced already.
	hasLimits := cfg.Admission.MaxPrefixes > 0 || cfg.Admission.MaxPerProject > 0
	if hasLimits {
		node.Announced = r.alreadyAnnounced(cfg, observed.Inherited)
	}
	return node
}

// configuredPeers returns the addresses of the peers that the agent's configuration names,
// sorted. FRR's own neighbours are not among them.
func configuredPeers(cfg config.Config) []netip.Addr {
	var peers []netip.Addr
	for _, peer := range cfg.BGP.Peers {
		if ip := peer.Address.Addr(); ip.IsValid() {
			peers = append(peers, ip.WithZone(""))
		}
	}
	if mode.UsesLocalOVN(cfg) {
		peers = append(peers, cfg.LocalOVN.Peers...)
	}
	slices.SortFunc(peers, netip.Addr.Compare)
	return peers
}

// alreadyAnnounced returns the prefixes that the last pass or an earlier agent has exposed.
func (r *Reconciler) alreadyAnnounced(cfg config.Config, inherited state.Inherited) prefixSet {
	byEarlierAgent := inherited.Announced
	if cfg.BGP.Speaker == config.SpeakerGoBGP {
		// An embedded speaker leaves no announcements in the kernel, so go by the wiring.
		byEarlierAgent = inherited.Routed
	}
	exposed := r.last.Wired.Exposed

	announced := make(prefixSet, len(exposed)+len(byEarlierAgent))
	for _, prefix := range byEarlierAgent {
		announced[prefix] = true
	}
	for i := range exposed {
		announced[exposed[i].VPNPrefix()] = true
	}
	return announced
}

// admit runs admission on an Intent. If the View is not loaded, the Intent is empty, and the
// result has the provider networks that an earlier agent has wired.
func (r *Reconciler) admit(
	cfg config.Config, view databases.View, in intent.Intent, node admission.Node, inherited state.Inherited,
) admission.Result {
	admitted := admission.Admit(in, node, cfg.Admission)
	if !view.Loaded {
		admitted.Intent.Networks = inheritedNetworks(cfg, view, inherited)
	}
	r.holdDown.forget(admitted.Refused)
	return admitted
}

// recordAdmission notes in wired what admission has decided, for the status and the log.
// private holds the VLAN networks that the driver does not take for the operator's.
func recordAdmission(wired *wiring.Wired, cfg config.Config, admitted admission.Result, private []intent.Network) {
	wired.Refused = admitted.Refused
	wired.Served = admitted.Intent.Networks
	wired.Unserved = admitted.Unserved
	wired.Faults = append(wired.Faults, networkFaults(cfg, private, admitted.Unserved)...)
}

// networkFaults reports the networks that are not served, although an operator may expect
// them to be. The faults are minor, because a project can create such a network.
func networkFaults(cfg config.Config, private []intent.Network, unserved []intent.Unserved) []state.Fault {
	var faults []state.Fault

	noVLANIsChosen := lacksProviderVLANs(cfg) && len(cfg.Admission.Allow.Networks) == 0
	if noVLANIsChosen && len(private) > 0 {
		faults = append(faults, state.Fault{
			Object: "provider_vlans",
			Cause: "it is not set, so no VLAN network is served; " +
				`name the operator's VLANs, or write "provider_vlans = none"`,
			Minor: true,
		})
	}

	for _, network := range unserved {
		if network.Reason == intent.ProviderOverlap {
			faults = append(faults, state.Fault{
				Object: "network " + string(network.Neutron),
				Cause:  "it is not served: " + network.Detail,
				Minor:  true,
			})
		}
	}
	return faults
}

// inheritedNetworks returns the provider networks that an earlier agent has wired. They
// stand in for OVN's networks until the database has been read, and have no IDs or names.
func inheritedNetworks(cfg config.Config, view databases.View, inherited state.Inherited) []intent.Network {
	var networks []intent.Network
	for _, mapping := range view.Local.Chassis.Mappings {
		if !allowsPhysnet(cfg, mapping.Physnet) {
			continue
		}

		// The node-local OVN leaves no trace in the kernel, and keeps forwarding while no
		// agent runs. So every mapped bridge is assumed to be wired.
		if mode.UsesLocalOVN(cfg) {
			networks = append(networks, intent.Network{Physnet: mapping.Physnet, Bridge: mapping.Bridge})
		}

		for _, segment := range inherited.Segments {
			if segment.Bridge == mapping.Bridge {
				networks = append(networks, intent.Network{
					Physnet: mapping.Physnet,
					Bridge:  mapping.Bridge,
					VLAN:    segment.VLAN,
					QinQ:    segment.QinQ,
				})
			}
		}
	}
	return networks
}

// allowsPhysnet reports whether the operator's allow and deny lists let a physical network through.
func allowsPhysnet(cfg config.Config, physnet intent.Physnet) bool {
	if slices.Contains(cfg.Admission.Deny.Physnets, physnet) {
		return false
	}
	allowed := cfg.Admission.Allow.Physnets
	return len(allowed) == 0 || slices.Contains(allowed, physnet)
}
