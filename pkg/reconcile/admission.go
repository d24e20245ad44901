package reconcile

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/admission"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
)

func hasLimits(cfg config.Config) bool {
	return cfg.Admission.MaxPrefixes > 0 || cfg.Admission.MaxPerProject > 0
}

// configuredPeers lists, in order, those that the agent's own configuration names.
func configuredPeers(cfg config.Config) (peers []netip.Addr) {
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

// node gathers what admission must know of the host.
func (r *Reconciler) node(cfg config.Config, v databases.View, seen state.Observed) admission.Node {
	node := admission.NewNode(seen.Underlay, v.Local.Chassis.Mappings, admission.Remotes{
		Peers: configuredPeers(cfg), Databases: v.Servers.Databases, NameServers: v.Servers.NameServers, Tunnels: v.Local.Tunnels,
	})
	if !hasLimits(cfg) {
		return node
	}

	// Of a predecessor's embedded speaker, the only trace is what it had wired.
	inherited := seen.Inherited.Announced
	if cfg.BGP.Speaker == config.SpeakerGoBGP {
		inherited = seen.Inherited.Steered
	}
	node.Announced = make(map[state.VPNPrefix]bool, len(r.last.Wired.Exposed)+len(inherited))
	for _, p := range inherited {
		node.Announced[p] = true
	}
	for i := range r.last.Wired.Exposed {
		node.Announced[r.last.Wired.Exposed[i].VPNPrefix()] = true
	}
	return node
}
