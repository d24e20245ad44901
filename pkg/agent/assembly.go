package agent

import (
	"cmp"
	"fmt"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/nb"
	"ovn-bgp-agent/pkg/internal/ovsdb"
	"ovn-bgp-agent/pkg/internal/sb"
	"ovn-bgp-agent/pkg/internal/speaker"
	"ovn-bgp-agent/pkg/internal/vswitch"
	"ovn-bgp-agent/pkg/internal/wiring"
)

// This file turns the configuration into the agent's parts and their settings.

func newDriver(cfg config.Config) driver.Driver {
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

// newWiring clears the VRF's table, if that is asked for, only while first is set.
func newWiring(cfg config.Config, first bool) wiring.Wiring {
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
	}
	if usesLocalOVN(cfg) {
		return localOVNWiring(cfg, announcer)
	}
	return wiring.Underlay{Announcer: announcer, Scope: cfg.Dataplane.RuleScope, Subnets: cfg.Tenants.AdvertiseSubnets}
}

func policy(t config.Tenants) intent.Policy {
	p := intent.Policy{AdvertiseSubnets: t.AdvertiseSubnets, RequireNoSNAT: t.RequireNoSNAT, AddressScopes: t.AddressScopes}
	switch {
	case t.ExposeAll:
		p.Tenants = intent.TenantsAll
	case t.ExposeGUA:
		p.Tenants = intent.TenantsGUA
	}
	return p
}

func hostSettings(cfg config.Config) state.Settings {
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

func (a *Agent) speakerOptions(cfg config.Config) speaker.Options {
	return speaker.Options{
		AS:          cfg.BGP.AS,
		RouterID:    cfg.BGP.RouterID,
		Peers:       cfg.BGP.Peers,
		RestartTime: cfg.BGP.GracefulRestartTime,
		Log:         a.log.With("module", "speaker"),
		Changed:     a.poke,
	}
}

// localOptions lends the local database, which has no TLS options, those of OVN.
func localOptions(cfg config.Config) endpoint {
	db, _ := ovnDatabase(cfg)
	return endpoint{remote: string(cfg.OVSDB), tls: tlsOptions(cfg, db)}
}

func ovnDatabase(cfg config.Config) (db config.Database, northbound bool) {
	if cfg.Driver == config.DriverNB {
		return cfg.OVN.NB, true
	}
	return cfg.OVN.SB, false
}

// ovnOptions falls back to the remote that the local database names.
func ovnOptions(cfg config.Config, local vswitch.Snapshot) (endpoint, error) {
	db, northbound := ovnDatabase(cfg)
	option, key, fallback := "ovn_sb_connection", "ovn-remote", local.SBRemote
	if northbound {
		option, key, fallback = "ovn_nb_connection", "ovn-nb-remote", local.NBRemote
	}
	remote := cmp.Or(string(db.Remote), fallback)
	if remote == "" {
		return endpoint{}, fmt.Errorf("neither [ovn] %s nor the local database's external_ids:%s says where OVN is", option, key)
	}
	return endpoint{remote: remote, tls: tlsOptions(cfg, db), timeout: cfg.OVN.Timeout}, nil
}

func tlsOptions(cfg config.Config, db config.Database) ovsdb.TLS {
	return ovsdb.TLS{PrivateKey: db.PrivateKey, Certificate: db.Certificate, CACert: db.CACert, VerifyHostname: cfg.OVN.VerifyHostname}
}
