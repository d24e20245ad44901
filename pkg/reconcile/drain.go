package reconcile

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

// This file tells a drain why each prefix is exposed on this node: because its VM runs here,
// because its router's gateway is here, or although another node serves it too.

// ExposedPrefix is an exposed prefix, together with what ties it to this node.
type ExposedPrefix struct {
	wiring.Exposed
	Home status.Home
}

// addressKey identifies an address of an Intent. The prefix alone is not enough: two rows
// may have the same address, and admission may have let either of them through.
type addressKey struct {
	prefix state.VPNPrefix
	origin intent.Origin
}

// ExposedPrefixes returns the prefixes that a pass over a View would expose, each with what ties it
// to this node. It writes nothing.
func (r *Reconciler) ExposedPrefixes(cfg config.Config, view databases.View) ([]ExposedPrefix, error) {
	wired, err := r.Desired(cfg, view)
	if err != nil {
		return nil, err
	}

	addresses := map[addressKey]intent.Address{}
	for _, address := range slices.Concat(view.Intent.Duplicates.Addresses, view.Intent.Addresses) {
		addresses[addressKey{address.VPNPrefix(), address.Origin}] = address
	}

	// Every node of the stretched driver announces the same subnets.
	announcedByAllNodes := cfg.Driver == config.DriverStretchedL2

	prefixes := make([]ExposedPrefix, 0, len(wired.Exposed))
	for _, exposed := range wired.Exposed {
		address := addresses[addressKey{exposed.VPNPrefix(), *exposed.Origin}]
		home := homeOf(exposed.Kind, address)
		if announcedByAllNodes || r.holdDown.holds(&exposed) {
			home = status.HomeElsewhere
		}
		prefixes = append(prefixes, ExposedPrefix{Exposed: exposed, Home: home})
	}
	return prefixes, nil
}

// homeOf says what ties a prefix to this node. The address is zero for a subnet, and for a
// port that has just migrated here and that OVN shows as down for a moment. An unclear case
// counts as a VM, which is the safe answer because a VM blocks every kind of drain.
func homeOf(kind intent.Kind, address intent.Address) status.Home {
	// A floating IP that is being claimed is a backup path too, but its VM runs here.
	if address.IsBackup() && address.Move != intent.Claiming {
		return status.HomeElsewhere
	}

	switch kind {
	case intent.KindGateway, intent.KindLoadBalancer, intent.KindPortForwarding,
		intent.KindTenantPort, intent.KindTenantSubnet:
		return status.HomeRouter
	case intent.KindFloatingIP:
		if address.Centralised {
			return status.HomeRouter
		}
	}
	return status.HomeVM
}
