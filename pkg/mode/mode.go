// Package mode turns the configuration into the agent's parts and their settings.
package mode

import (
	"log/slog"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/wiring"
)

// Driver returns a new driver, with nothing loaded.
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

// Wiring clears the VRF's table, if that is asked for, only while first is set.
func Wiring(cfg config.Config, first bool) wiring.Wiring {
	announcer := wiring.Announcer{
		Embedded:   cfg.BGP.Speaker == config.SpeakerGoBGP,
		NIC:        cfg.BGP.NIC,
		VRF:        cfg.BGP.VRF,
		Table:      cfg.BGP.VRFTable,
		AS:         cfg.BGP.AS,
		RouterID:   cfg.BGP.RouterID,
		ClearTable: cfg.BGP.ClearVRFRoutes && first,
	}
	tunnels := wiring.Tunnels{LocalIP: cfg.EVPN.LocalIP, NIC: cfg.EVPN.NIC, Port: cfg.EVPN.Port, RouterID: cfg.BGP.RouterID}
	switch {
	case cfg.Driver == config.DriverEVPN:
		return wiring.EVPNRouters{Tunnels: tunnels}
	case cfg.Method == config.MethodVRF:
		return wiring.EVPNNetworks{Tunnels: tunnels, AS: cfg.BGP.AS, KeepVRFs: !cfg.EVPN.DeleteVRF}
	case cfg.Driver == config.DriverStretchedL2:
		return wiring.AnnounceOnly{Announcer: announcer, Connected: cfg.Tenants.AdvertiseSubnets}
	case UsesLocalOVN(cfg):
		c := cfg.LocalOVN
		return wiring.LocalOVN{Announcer: announcer, Chassis: c.ChassisID, NICs: c.NICs, Peers: c.Peers, Pools: c.Pools}
	}
	return wiring.Underlay{Announcer: announcer, Scope: cfg.Dataplane.RuleScope, Subnets: cfg.Tenants.AdvertiseSubnets}
}

// UsesLocalOVN reports whether a second OVN on the node does the routing.
func UsesLocalOVN(cfg config.Config) bool {
	return cfg.Driver == config.DriverNB && cfg.Method == config.MethodOVN
}

// Policy returns what a driver needs of the configuration.
func Policy(cfg config.Config) intent.Policy {
	t := cfg.Tenants
	p := intent.Policy{
		AdvertiseSubnets: t.AdvertiseSubnets, RequireNoSNAT: t.RequireNoSNAT, AddressScopes: t.AddressScopes,
		Operator: intent.OperatorNetworks{VLANs: cfg.ProviderVLANs.Ranges},
	}
	for _, id := range cfg.Admission.Allow.Networks {
		p.Operator.Networks = append(p.Operator.Networks, intent.NeutronNetwork(id))
	}
	switch {
	case t.ExposeAll:
		p.Tenants = intent.TenantsAll
	case t.ExposeGUA:
		p.Tenants = intent.TenantsGUA
	}
	return p
}

// HostSettings returns what the dataplane needs of it.
func HostSettings(cfg config.Config) state.Settings {
	s := state.Settings{
		Mode:           cfg.Dataplane.Mode,
		Uplinks:        cfg.Dataplane.Uplinks,
		BypassFirewall: cfg.Dataplane.BypassFirewall,
		Lease:          cfg.Dataplane.Lease,
		FRRInterval:    cfg.FRRReconcileInterval,
	}
	if !cfg.HasFastPath() {
		s.Mode = state.ModeOVS
	}
	return s
}

// UsesFlowCache reports whether the cache is asked for, and the mode routes through the kernel.
func UsesFlowCache(cfg config.Config) bool {
	return cfg.Dataplane.FlowCache && cfg.Dataplane.Mode != state.ModeOVS && (cfg.HasFastPath() || cfg.UsesEVPN())
}

// Speaker returns the configured one. It calls changed when it has news.
func Speaker(cfg config.Config, log *slog.Logger, changed func()) (speaker.Speaker, error) {
	if cfg.BGP.Speaker != config.SpeakerGoBGP {
		return speaker.FRR{}, nil
	}
	opts := SpeakerOptions(cfg)
	opts.Log, opts.Changed = log.With("module", "speaker"), changed
	return speaker.New(opts)
}

// SpeakerOptions returns those that a reload can change.
func SpeakerOptions(cfg config.Config) speaker.Options {
	b := cfg.BGP
	return speaker.Options{
		AS: b.AS, RouterID: b.RouterID, Peers: b.Peers, RestartTime: b.GracefulRestartTime,
		ListenPort: b.ListenPort, HostDevices: b.HostDevices, RouteSource: b.RouteSource,
	}
}

// TLS returns the settings for a connection with a database's files.
func TLS(cfg config.Config, db config.Database) ovsdb.TLS {
	return ovsdb.TLS{PrivateKey: db.PrivateKey, Certificate: db.Certificate, CACert: db.CACert, VerifyHostname: cfg.OVN.VerifyHostname}
}

// LocalDatabase lends that of Open vSwitch, which has no TLS options, those of OVN.
func LocalDatabase(cfg config.Config) ovsdb.Options {
	db := cfg.OVN.SB
	if cfg.Driver == config.DriverNB {
		db = cfg.OVN.NB
	}
	return ovsdb.Options{Remote: string(cfg.OVSDB), TLS: TLS(cfg, db), Timeout: cfg.OVN.Timeout}
}
