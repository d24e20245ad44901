package config

import (
	"log/syslog"
	"net/netip"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config/oslo"
)

// draft is a Config in the making.
type draft struct {
	Config
	logFile, logDir string
}

// option is one key of the files.
type option struct {
	key      key
	fallback string
	set      func(*draft, string) error
	// inert is set if the value goes nowhere.
	inert bool
	// alias is another name for the option, in [DEFAULT].
	alias string
	// flagWins lets the option's flag beat even the files that follow it.
	flagWins bool
	// needed is nil if every configuration uses the option. A bad value in an
	// unused one only warns, because the Python agent runs with such a file.
	needed func(*draft) bool
}

// field declares an option that is stored.
func field[T any](k key, fallback string, parse func(string) (T, error), at func(*draft) *T) option {
	return option{key: k, fallback: fallback, set: func(d *draft, text string) (err error) {
		*at(d), err = parse(text)
		return err
	}}
}

// checked declares an option whose value is only checked.
func checked[T any](k key, fallback string, parse func(string) (T, error)) option {
	opt := field(k, fallback, parse, func(*draft) *T { return new(T) })
	opt.inert = true
	return opt
}

func (o option) when(needed func(*draft) bool) option { o.needed = needed; return o }
func (o option) or(alias string) option               { o.alias = alias; return o }
func (o option) withWinningFlag() option              { o.flagWins = true; return o }

func usesNB(d *draft) bool       { return d.Driver == DriverNB }
func usesSB(d *draft) bool       { return d.Driver != DriverNB }
func usesFRR(d *draft) bool      { return d.BGP.Speaker == SpeakerFRR }
func usesSyslog(d *draft) bool   { return d.Logging.Syslog || d.Logging.Journal }
func usesEVPN(d *draft) bool     { return d.UsesEVPN() }
func usesLocalOVN(d *draft) bool { return d.Method == MethodOVN }

// ovnField declares an option of [ovn] that older files have in [DEFAULT].
func ovnField[T any](name, fallback string, parse func(string) (T, error), at func(*draft) *T) option {
	return field(key{"ovn", name}, fallback, parse, at).or(name)
}

func localOVN(name string) key { return key{"local_ovn_cluster", name} }

const (
	defaultPrivateKey  = "/etc/pki/tls/private/ovn_bgp_agent.key"
	defaultCertificate = "/etc/pki/tls/certs/ovn_bgp_agent.crt"
	defaultCACert      = "/etc/ipa/ca.crt"

	// maxRestartTime is what the 12 bits of the BGP capability can hold.
	maxRestartTime = 4095
	secondsPerDay  = 24 * 60 * 60
)

var options = append([]option{
	field(global("driver"), string(DriverSB), choice(DriverSB, DriverNB, DriverStretchedL2, DriverEVPN),
		func(d *draft) *Driver { return &d.Driver }),
	field(global("exposing_method"), string(MethodUnderlay), choice(MethodUnderlay, MethodVRF, MethodOVN, methodL2VNI, methodDynamic),
		func(d *draft) *Method { return &d.Method }),
	field(global("reconcile_interval"), "300", parseInterval,
		func(d *draft) *time.Duration { return &d.ReconcileInterval }),
	field(global("frr_reconcile_interval"), "15", parseInterval,
		func(d *draft) *time.Duration { return &d.FRRReconcileInterval }),
	field(global("withdraw_hold_time"), "0", seconds(0, secondsPerDay),
		func(d *draft) *time.Duration { return &d.WithdrawHoldTime }),
	field(global("status_socket"), DefaultStatusSocket, parseSocketPath,
		func(d *draft) *string { return &d.StatusSocket }),
	field(global("metrics_address"), "", optional(parseListenAddress),
		func(d *draft) *netip.AddrPort { return &d.MetricsAddress }),
	field(key{"agent", "root_helper"}, "sudo", parseCommand,
		func(d *draft) *[]string { return &d.RootHelper }),

	field(global("expose_tenant_networks"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Tenants.ExposeAll }),
	field(global("expose_ipv6_gua_tenant_networks"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Tenants.ExposeGUA }),
	field(global("advertisement_method_tenant_networks"), "host", parseAdvertiseSubnets,
		func(d *draft) *bool { return &d.Tenants.AdvertiseSubnets }),
	field(global("require_snat_disabled_for_tenant_networks"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Tenants.RequireNoSNAT }),
	field(global("address_scopes"), "", listOf(parseScopeID),
		func(d *draft) *[]string { return &d.Tenants.AddressScopes }),

	field(global("ovsdb_connection"), "unix:/usr/local/var/run/openvswitch/db.sock", parseRemote,
		func(d *draft) *Remote { return &d.OVSDB }),
	field(global("ovsdb_connection_timeout"), "180", parseInterval,
		func(d *draft) *time.Duration { return &d.OVN.Timeout }),
	ovnField("ovn_nb_connection", "", optional(parseRemote),
		func(d *draft) *Remote { return &d.OVN.NB.Remote }).when(usesNB),
	ovnField("ovn_nb_private_key", defaultPrivateKey, parseLine,
		func(d *draft) *string { return &d.OVN.NB.PrivateKey }).when(usesNB),
	ovnField("ovn_nb_certificate", defaultCertificate, parseLine,
		func(d *draft) *string { return &d.OVN.NB.Certificate }).when(usesNB),
	ovnField("ovn_nb_ca_cert", defaultCACert, parseLine,
		func(d *draft) *string { return &d.OVN.NB.CACert }).when(usesNB),
	ovnField("ovn_sb_connection", "", optional(parseRemote),
		func(d *draft) *Remote { return &d.OVN.SB.Remote }).when(usesSB),
	ovnField("ovn_sb_private_key", defaultPrivateKey, parseLine,
		func(d *draft) *string { return &d.OVN.SB.PrivateKey }).when(usesSB),
	ovnField("ovn_sb_certificate", defaultCertificate, parseLine,
		func(d *draft) *string { return &d.OVN.SB.Certificate }).when(usesSB),
	ovnField("ovn_sb_ca_cert", defaultCACert, parseLine,
		func(d *draft) *string { return &d.OVN.SB.CACert }).when(usesSB),
	ovnField("ovn_verify_hostname", "false", oslo.Bool,
		func(d *draft) *bool { return &d.OVN.VerifyHostname }),

	field(global("bgp_speaker"), string(SpeakerFRR), choice(SpeakerFRR, SpeakerGoBGP),
		func(d *draft) *Speaker { return &d.BGP.Speaker }),
	checked(global("bgp_driver"), "frr", parseBGPDriver),
	field(global("bgp_AS"), "64999", parseAS,
		func(d *draft) *uint32 { return &d.BGP.AS }),
	field(global("bgp_router_id"), "", optional(parseRouterID),
		func(d *draft) *netip.Addr { return &d.BGP.RouterID }),
	field(global("bgp_nic"), "bgp-nic", state.ParseDevice,
		func(d *draft) *state.Device { return &d.BGP.NIC }).when(usesFRR),
	field(global("bgp_vrf"), "bgp-vrf", state.ParseDevice,
		func(d *draft) *state.Device { return &d.BGP.VRF }).when(usesFRR),
	field(global("bgp_vrf_table_id"), "10", parseTable,
		func(d *draft) *state.Table { return &d.BGP.VRFTable }).when(usesFRR),
	field(global("clear_vrf_routes_on_startup"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.BGP.ClearVRFRoutes }).when(usesFRR),
	field(global("bgp_graceful_restart_time"), "120", seconds(0, maxRestartTime),
		func(d *draft) *time.Duration { return &d.BGP.GracefulRestartTime }),
	field(global("announce_backup_paths"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.BGP.BackupPaths }),
	field(global("bgp_listen_port"), "", optional(parsePort),
		func(d *draft) *uint16 { return &d.BGP.ListenPort }),
	field(global("bgp_host_devices"), "", listOf(state.ParseDevice),
		func(d *draft) *[]state.Device { return &d.BGP.HostDevices }),
	field(global("bgp_route_source"), "auto", parseRouteSource,
		func(d *draft) *RouteSource { return &d.BGP.RouteSource }),

	field(global("dataplane"), string(state.ModeAuto), choice(state.ModeAuto, state.ModeEBPF, state.ModeOVS),
		func(d *draft) *state.Mode { return &d.Dataplane.Mode }).withWinningFlag(),
	field(global("rule_scope"), string(state.ScopeAddress), choice(state.ScopeAddress, state.ScopeBridge),
		func(d *draft) *state.RuleScope { return &d.Dataplane.RuleScope }),
	field(global("fastpath_uplinks"), "", listOf(state.ParseDevice),
		func(d *draft) *[]state.Device { return &d.Dataplane.Uplinks }),
	field(global("fastpath_flow_cache"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Dataplane.FlowCache }),
	field(global("fastpath_bypass_firewall"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Dataplane.BypassFirewall }),
	field(global("fastpath_lease"), "3", seconds(1, secondsPerDay),
		func(d *draft) *time.Duration { return &d.Dataplane.Lease }),

	field(global("debug"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Logging.Debug }),
	field(global("log_file"), "", parseLine,
		func(d *draft) *string { return &d.logFile }).or("logfile"),
	field(global("log_dir"), "", parseLine,
		func(d *draft) *string { return &d.logDir }).or("logdir"),
	field(global("watch_log_file"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Logging.WatchFile }),
	field(global("use_stderr"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Logging.Stderr }),
	field(global("use_json"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Logging.JSON }),
	field(global("use_journal"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Logging.Journal }),
	field(global("use_syslog"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Logging.Syslog }),
	field(global("syslog_log_facility"), "LOG_USER", parseFacility,
		func(d *draft) *syslog.Priority { return &d.Logging.Facility }).when(usesSyslog),

	field(global("delete_vrf_on_disconnect"), "true", oslo.Bool,
		func(d *draft) *bool { return &d.EVPN.DeleteVRF }).when(usesEVPN),
	field(global("evpn_local_ip"), "", optional(parseAddr),
		func(d *draft) *netip.Addr { return &d.EVPN.LocalIP }).when(usesEVPN),
	field(global("evpn_nic"), "", optional(state.ParseDevice),
		func(d *draft) *state.Device { return &d.EVPN.NIC }).when(usesEVPN),
	field(global("evpn_udp_dstport"), "4789", parsePort,
		func(d *draft) *uint16 { return &d.EVPN.Port }).when(usesEVPN),

	field(localOVN("ovn_nb_connection"), "unix:/var/run/ovn/ovnnb_db.sock", parseRemote,
		func(d *draft) *Remote { return &d.LocalOVN.NB }).when(usesLocalOVN),
	field(localOVN("external_nics"), "", listOf(state.ParseDevice),
		func(d *draft) *[]state.Device { return &d.LocalOVN.NICs }).when(usesLocalOVN),
	field(localOVN("peer_ips"), "", listOf(parseAddr),
		func(d *draft) *[]netip.Addr { return &d.LocalOVN.Peers }).when(usesLocalOVN),
	field(localOVN("provider_networks_pool_prefixes"), "192.168.0.0/16", listOf(parsePrefix),
		func(d *draft) *[]netip.Prefix { return &d.LocalOVN.Pools }).when(usesLocalOVN),
	field(localOVN("bgp_chassis_id"), "bgp", parseLine,
		func(d *draft) *string { return &d.LocalOVN.ChassisID }).when(usesLocalOVN),
}, append(admissionOptions(), networkOptions()...)...)

var optionByKey = func() map[key]option {
	m := make(map[key]option, len(options))
	for _, opt := range options {
		m[opt.key] = opt
	}
	return m
}()
