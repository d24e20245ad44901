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

// Homed is an exposed prefix with what ties it to this node.
type Homed struct {
	wiring.Exposed
	Home status.Home
}

// claim tells an address from a rival's, which may have taken its place.
type claim struct {
	prefix state.VPNPrefix
	origin intent.Origin
}

// Homes lists what a pass over a view would expose. It writes nothing.
func (r *Reconciler) Homes(cfg config.Config, v databases.View) ([]Homed, error) {
	wired, err := r.Desired(cfg, v)
	if err != nil {
		return nil, err
	}
	addresses := map[claim]intent.Address{}
	for _, a := range slices.Concat(v.Intent.Rivals.Addresses, v.Intent.Addresses) {
		addresses[claim{a.VPNPrefix(), a.Origin}] = a
	}
	homed := make([]Homed, 0, len(wired.Exposed))
	for _, e := range wired.Exposed {
		home := homeOf(e.Kind, addresses[claim{e.VPNPrefix(), *e.Origin}])
		// Every node of the stretched driver announces the same subnets.
		if cfg.Driver == config.DriverStretchedL2 || r.hasDeparted(&e) {
			home = status.HomeElsewhere
		}
		homed = append(homed, Homed{Exposed: e, Home: home})
	}
	return homed, nil
}

// homeOf takes a zero address for a subnet, and for a port that has just migrated
// here and that OVN shows as down for a moment. In doubt the home is a VM, since
// that is in the way of every drain.
func homeOf(kind intent.Kind, a intent.Address) status.Home {
	// A floating IP that is being claimed is a backup path too, but its VM runs here.
	if a.IsBackup() && a.Move != intent.Claiming {
		return status.HomeElsewhere
	}
	switch kind {
	case intent.KindGateway, intent.KindLoadBalancer, intent.KindPortForwarding, intent.KindTenantPort, intent.KindTenantSubnet:
		return status.HomeRouter
	case intent.KindFloatingIP:
		if a.Centralised {
			return status.HomeRouter
		}
	}
	return status.HomeVM
}

// hasDeparted reports whether only withdraw_hold_time keeps a prefix exposed.
func (r *Reconciler) hasDeparted(e *wiring.Exposed) bool {
	if e.Kind == intent.KindTenantSubnet {
		return !r.departed.subnets[e.VPNPrefix()].left.IsZero()
	}
	return !r.departed.addresses[e.VPNPrefix()].left.IsZero()
}
