package standalone

import (
	"context"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// networkMTUs returns the MTU of each network whose traffic passes through the node, with the devices that it
// passes. It adds a warning to list if the MTUs cannot be read.
func (c Command) networkMTUs(
	ctx context.Context, list *checklist, view databases.View, wired *wiring.Wired,
) (known []state.NetworkMTU) {
	networks := carriedNetworks(c.Config, view, wired)
	if len(networks) == 0 {
		return nil
	}
	mtus, err := databases.ReadMTUs(ctx, c.Config, view.Local, networks)
	if err != nil {
		list.addWarning("MTU", "the MTUs of the networks are not known: "+err.Error(),
			"let [ovn] ovn_nb_connection name the Northbound database, or compare the MTUs by hand")
	}

	for _, network := range networks {
		mtu := state.NetworkMTU{MTU: mtus[network.Neutron]}
		if mtu.MTU == 0 {
			continue
		}
		// In the other modes, packets leave the bridge by a patch port or by a device that the agent sizes.
		if wired.State.Claims.Underlay {
			mtu.Devices = []state.Device{network.Bridge, network.Device()}
		}
		known = append(known, mtu)
	}
	return known
}

// carriedNetworks returns the provider networks whose traffic passes through the node, or may do so.
func carriedNetworks(cfg config.Config, view databases.View, wired *wiring.Wired) []intent.Network {
	switch {
	case !view.Loaded || cfg.Driver == config.DriverStretchedL2:
		return nil
	case cfg.Driver != config.DriverEVPN:
		return wired.Served
	}

	// That driver takes every network for a provider network, but uses only those of its routers' gateways.
	used := map[intent.NetworkID]bool{}
	for _, subnet := range view.Intent.Subnets {
		used[subnet.Network] = true
	}
	return slices.DeleteFunc(slices.Clone(wired.Served), func(n intent.Network) bool { return !used[n.ID] })
}
