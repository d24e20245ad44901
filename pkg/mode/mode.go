// Package mode turns the configuration into the agent's parts and their settings. A mode is the
// combination of a driver and a wiring that the options driver and exposing_method choose.
package mode

import (
	"log/slog"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/wiring"
)

// Driver returns the configured driver, with no rows loaded yet.
func Driver(cfg config.Config) driver.Driver {
	switch cfg.Driver {
	case config.DriverEVPN:
		return sb.NewEVPN()
	case config.DriverNB:
		if cfg.Method == config.MethodVRF {
			return nb.NewEVPN()
		}
		return nb.New()
	case config.DriverStretchedL2:
		return sb.NewStretched()
	default:
		return sb.New()
	}
}

// Wiring returns the configured wiring. The caller sets first while the agent is starting up,
// which is the only time at which clear_vrf_routes_on_startup applies.
func Wiring(cfg config.Config, first bool) wiring.Wiring {
	announcer := wiring.Announcer{
		Embedded:       cfg.BGP.Speaker == config.SpeakerGoBGP,
		NIC:            cfg.BGP.NIC,
		VRF:            cfg.BGP.VRF,
		Table:          cfg.BGP.VRFTable,
		AS:             cfg.BGP.AS,
		RouterID:       cfg.BGP.RouterID,
		ClearVRFRoutes: cfg.BGP.ClearVRFRoutes && first,
	}
	tunnels := wiring.Tunnels{
		LocalIP:  cfg.EVPN.LocalIP,
		NIC:      cfg.EVPN.NIC,
		Port:     cfg.EVPN.Port,
		RouterID: cfg.BGP.RouterID,
	}

	switch {
	case cfg.Driver == config.DriverEVPN:
		return wiring.EVPNRouters{Tunnels: tunnels}
	case cfg.Method == config.MethodVRF:
		return wiring.EVPNNetworks{Tunnels: tunnels, AS: cfg.BGP.AS, KeepVRFs: !cfg.EVPN.DeleteVRF}
	case cfg.Driver == config.DriverStretchedL2:
		return wiring.AnnounceOnly{Announcer: announcer, RedistributeConnected: cfg.Tenants.AdvertiseSubnets}
	case UsesLocalOVN(cfg):
		return wiring.LocalOVN{
			Announcer: announcer,
			Chassis:   cfg.LocalOVN.ChassisID,
			NICs:      cfg.LocalOVN.NICs,
			Peers:     cfg.LocalOVN.Peers,
			Pools:     cfg.LocalOVN.Pools,
		}
	}
	return wiring.Underlay{
		Announcer:        announcer,
		Scope:            RuleScope(cfg),
		AdvertiseSubnets: cfg.Tenants.AdvertiseSubnets,
	}
}

// RuleScope returns the scope of the ip rules. Under dataplane = ovs, auto means the rules of the Python agent.
func RuleScope(cfg config.Config) state.RuleScope {
	if cfg.Dataplane.RuleScope == state.ScopeAuto && cfg.Dataplane.Mode == state.ModeOVS {
		return state.ScopeAddress
	}
	return cfg.Dataplane.RuleScope
}

// UsesLocalOVN reports whether a second OVN on the node does the routing, instead of the kernel.
func UsesLocalOVN(cfg config.Config) bool {
	return cfg.Driver == config.DriverNB && cfg.Method == config.MethodOVN
}

// Policy returns the options that decide what a driver exposes.
func Policy(cfg config.Config) intent.Policy {
	tenants := cfg.Tenants
	policy := intent.Policy{
		AdvertiseSubnets: tenants.AdvertiseSubnets,
		RequireNoSNAT:    tenants.RequireNoSNAT,
		AddressScopes:    tenants.AddressScopes,
		Operator:         intent.OperatorNetworks{VLANs: cfg.ProviderVLANs.Ranges},
	}
	for _, id := range cfg.Admission.Allow.Networks {
		policy.Operator.Networks = append(policy.Operator.Networks, intent.NeutronNetwork(id))
	}
	switch {
	case tenants.ExposeAll:
		policy.Tenants = intent.TenantsAll
	case tenants.ExposeGUA:
		policy.Tenants = intent.TenantsGUA
	}
	return policy
}

// HostSettings returns the settings of the dataplane. A mode without a fast path gets the
// classic path, whatever the option dataplane says.
func HostSettings(cfg config.Config) state.Settings {
	settings := state.Settings{
		Mode:           cfg.Dataplane.Mode,
		Uplinks:        cfg.Dataplane.Uplinks,
		BypassFirewall: cfg.Dataplane.BypassFirewall,
		Lease:          cfg.Dataplane.Lease,
		FRRInterval:    cfg.FRRReconcileInterval,
		SwitchDatabase: SwitchDatabase(cfg),
	}
	if !cfg.HasFastPath() {
		settings.Mode = state.ModeOVS
	}
	if cfg.BGP.Speaker == config.SpeakerGoBGP {
		for _, peer := range cfg.BGP.Peers {
			address := peer.Address.Addr().WithZone("")
			settings.Peers = append(settings.Peers, state.Peer{Address: address, Device: peer.Interface, VRF: peer.VRF})
		}
	}
	if UsesLocalOVN(cfg) {
		settings.RouterNICs = cfg.LocalOVN.NICs
	}
	return settings
}

// FlowCache returns what the configuration asks of the flow cache. The cache is off under
// dataplane = ovs, and in a mode that does not route through the kernel.
func FlowCache(cfg config.Config) state.FlowCacheWant {
	want := cfg.Dataplane.FlowCache
	turnedOff := want.Mode == state.FlowCacheOff || cfg.Dataplane.Mode == state.ModeOVS
	routesInKernel := cfg.HasFastPath() || cfg.UsesEVPN()
	if turnedOff || !routesInKernel {
		return state.FlowCacheWant{}
	}
	return want
}

// Speaker returns the configured BGP speaker. The embedded speaker calls changed when a session
// or its learned routes have changed.
func Speaker(cfg config.Config, log *slog.Logger, changed func()) (speaker.Speaker, error) {
	if cfg.BGP.Speaker != config.SpeakerGoBGP {
		return speaker.FRR{}, nil
	}
	opts := SpeakerOptions(cfg)
	opts.Log = log.With("module", "speaker")
	opts.Changed = changed
	return speaker.New(opts)
}

// SpeakerOptions returns those options of the embedded speaker that a reload can change.
func SpeakerOptions(cfg config.Config) speaker.Options {
	return speaker.Options{
		AS:          cfg.BGP.AS,
		RouterID:    cfg.BGP.RouterID,
		Peers:       cfg.BGP.Peers,
		RestartTime: cfg.BGP.GracefulRestartTime,
		ListenPort:  cfg.BGP.ListenPort,
		HostDevices: cfg.BGP.HostDevices,
		RouteSource: cfg.BGP.RouteSource,
	}
}
