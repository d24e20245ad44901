package config

import (
	"log/syslog"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/config/oslo"
)

// This file declares the options. Each entry gives the option's key, its default, the parser of its
// value, and the field in which the value is stored.

const (
	defaultPrivateKey  = "/etc/pki/tls/private/ovn_bgp_agent.key"
	defaultCertificate = "/etc/pki/tls/certs/ovn_bgp_agent.crt"
	defaultCACert      = "/etc/ipa/ca.crt"

	// maxRestartTime is the most seconds that the 12 bits in BGP's graceful restart capability can hold.
	maxRestartTime = 4095
	secondsPerDay  = 24 * 60 * 60
)

// options holds all the options of the fixed sections. Their errors are reported in this order.
var options = slices.Concat(
	generalOptions,
	tenantOptions,
	databaseOptions,
	bgpOptions,
	dataplaneOptions,
	loggingOptions,
	evpnOptions,
	localOVNOptions,
	listOptions("allow", func(d *draft) *Lists { return &d.Admission.Allow }),
	listOptions("deny", func(d *draft) *Lists { return &d.Admission.Deny }),
	limitOptions,
	networkOptions,
)

// optionByKey finds an option by its key, but not by its alias.
var optionByKey = indexOptions()

func indexOptions() map[key]option {
	index := make(map[key]option, len(options))
	for _, opt := range options {
		index[opt.key] = opt
	}
	return index
}

var generalOptions = []option{
	field(global("driver"), string(DriverSB), choice(DriverSB, DriverNB, DriverStretchedL2, DriverEVPN),
		func(d *draft) *Driver { return &d.Driver }),
	field(global("exposing_method"), string(MethodUnderlay),
		choice(MethodUnderlay, MethodVRF, MethodOVN, methodL2VNI, methodDynamic),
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
}

var tenantOptions = []option{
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
}

var databaseOptions = []option{
	field(global("ovsdb_connection"), "unix:/usr/local/var/run/openvswitch/db.sock", parseRemote,
		func(d *draft) *Remote { return &d.OVSDB }),
	field(global("ovsdb_connection_timeout"), "180", parseInterval,
		func(d *draft) *time.Duration { return &d.OVN.Timeout }),
	ovnField("ovn_nb_connection", "", optional(parseRemote),
		func(d *draft) *Remote { return &d.OVN.NB.Remote }).usedIf(usesNB),
	ovnField("ovn_nb_private_key", defaultPrivateKey, parseLine,
		func(d *draft) *string { return &d.OVN.NB.PrivateKey }).usedIf(usesNB),
	ovnField("ovn_nb_certificate", defaultCertificate, parseLine,
		func(d *draft) *string { return &d.OVN.NB.Certificate }).usedIf(usesNB),
	ovnField("ovn_nb_ca_cert", defaultCACert, parseLine,
		func(d *draft) *string { return &d.OVN.NB.CACert }).usedIf(usesNB),
	ovnField("ovn_sb_connection", "", optional(parseRemote),
		func(d *draft) *Remote { return &d.OVN.SB.Remote }).usedIf(usesSB),
	ovnField("ovn_sb_private_key", defaultPrivateKey, parseLine,
		func(d *draft) *string { return &d.OVN.SB.PrivateKey }).usedIf(usesSB),
	ovnField("ovn_sb_certificate", defaultCertificate, parseLine,
		func(d *draft) *string { return &d.OVN.SB.Certificate }).usedIf(usesSB),
	ovnField("ovn_sb_ca_cert", defaultCACert, parseLine,
		func(d *draft) *string { return &d.OVN.SB.CACert }).usedIf(usesSB),
	ovnField("ovn_verify_hostname", "false", oslo.Bool,
		func(d *draft) *bool { return &d.OVN.VerifyHostname }),
}

var bgpOptions = []option{
	field(global("bgp_speaker"), string(SpeakerFRR), choice(SpeakerFRR, SpeakerGoBGP),
		func(d *draft) *Speaker { return &d.BGP.Speaker }),
	checkOnly(global("bgp_driver"), "frr", parseBGPDriver),
	field(global("bgp_AS"), "64999", parseAS,
		func(d *draft) *uint32 { return &d.BGP.AS }),
	field(global("bgp_router_id"), "", optional(parseRouterID),
		func(d *draft) *netip.Addr { return &d.BGP.RouterID }),
	field(global("bgp_nic"), "bgp-nic", state.ParseDevice,
		func(d *draft) *state.Device { return &d.BGP.NIC }).usedIf(usesFRR),
	field(global("bgp_vrf"), "bgp-vrf", state.ParseDevice,
		func(d *draft) *state.Device { return &d.BGP.VRF }).usedIf(usesFRR),
	field(global("bgp_vrf_table_id"), "10", parseTable,
		func(d *draft) *state.Table { return &d.BGP.VRFTable }).usedIf(usesFRR),
	field(global("clear_vrf_routes_on_startup"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.BGP.ClearVRFRoutes }).usedIf(usesFRR),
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
}

var dataplaneOptions = []option{
	field(global("dataplane"), string(state.ModeAuto), choice(state.ModeAuto, state.ModeEBPF, state.ModeOVS),
		func(d *draft) *state.Mode { return &d.Dataplane.Mode }).withWinningFlag(),
	field(global("rule_scope"), string(state.ScopeAuto), choice(state.ScopeAuto, state.ScopeAddress, state.ScopeBridge),
		func(d *draft) *state.RuleScope { return &d.Dataplane.RuleScope }),
	field(global("fastpath_uplinks"), "", listOf(state.ParseDevice),
		func(d *draft) *[]state.Device { return &d.Dataplane.Uplinks }),
	field(global("fastpath_flow_cache"), "auto", parseFlowCacheMode,
		func(d *draft) *state.FlowCacheMode { return &d.Dataplane.FlowCache.Mode }),
	field(global("fastpath_flow_cache_flows"), strconv.Itoa(flowcache.DefaultFlows), parseFlows,
		func(d *draft) *int { return &d.Dataplane.FlowCache.Flows }),
	field(global("fastpath_bypass_firewall"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Dataplane.BypassFirewall }),
	field(global("fastpath_lease"), "3", seconds(1, secondsPerDay),
		func(d *draft) *time.Duration { return &d.Dataplane.Lease }),
}

var loggingOptions = []option{
	field(global("debug"), "false", oslo.Bool,
		func(d *draft) *bool { return &d.Logging.Debug }),
	field(global("log_file"), "", parseLine,
		func(d *draft) *string { return &d.logFile }).withAlias("logfile"),
	field(global("log_dir"), "", parseLine,
		func(d *draft) *string { return &d.logDir }).withAlias("logdir"),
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
		func(d *draft) *syslog.Priority { return &d.Logging.Facility }).usedIf(usesSyslog),
}

var evpnOptions = []option{
	field(global("delete_vrf_on_disconnect"), "true", oslo.Bool,
		func(d *draft) *bool { return &d.EVPN.DeleteVRF }).usedIf(usesEVPN),
	field(global("evpn_local_ip"), "", optional(parseAddr),
		func(d *draft) *netip.Addr { return &d.EVPN.LocalIP }).usedIf(usesEVPN),
	field(global("evpn_nic"), "", optional(state.ParseDevice),
		func(d *draft) *state.Device { return &d.EVPN.NIC }).usedIf(usesEVPN),
	field(global("evpn_udp_dstport"), "4789", parsePort,
		func(d *draft) *uint16 { return &d.EVPN.Port }).usedIf(usesEVPN),
}

var localOVNOptions = []option{
	field(localOVN("ovn_nb_connection"), "unix:/var/run/ovn/ovnnb_db.sock", parseRemote,
		func(d *draft) *Remote { return &d.LocalOVN.NB }).usedIf(usesLocalOVN),
	field(localOVN("external_nics"), "", listOf(state.ParseDevice),
		func(d *draft) *[]state.Device { return &d.LocalOVN.NICs }).usedIf(usesLocalOVN),
	field(localOVN("peer_ips"), "", listOf(parseAddr),
		func(d *draft) *[]netip.Addr { return &d.LocalOVN.Peers }).usedIf(usesLocalOVN),
	field(localOVN("provider_networks_pool_prefixes"), "192.168.0.0/16", listOf(parsePrefix),
		func(d *draft) *[]netip.Prefix { return &d.LocalOVN.Pools }).usedIf(usesLocalOVN),
	field(localOVN("bgp_chassis_id"), "bgp", parseLine,
		func(d *draft) *string { return &d.LocalOVN.ChassisID }).usedIf(usesLocalOVN),
}

// listOptions declares the four lists whose names start with a verb, which is "allow" or "deny".
func listOptions(verb string, lists func(*draft) *Lists) []option {
	return []option{
		field(global(verb+"_prefixes"), "", listOf(parsePrefixRange),
			func(d *draft) *[]PrefixRange { return &lists(d).Prefixes }),
		field(global(verb+"_networks"), "", listOf(parseNetworkID),
			func(d *draft) *[]string { return &lists(d).Networks }),
		field(global(verb+"_projects"), "", listOf(parseProjectID),
			func(d *draft) *[]string { return &lists(d).Projects }),
		field(global(verb+"_physnets"), "", listOf(parsePhysnet),
			func(d *draft) *[]state.Physnet { return &lists(d).Physnets }),
	}
}

var limitOptions = []option{
	field(global("max_prefixes"), "0", parseLimit,
		func(d *draft) *int { return &d.Admission.MaxPrefixes }),
	field(global("max_prefixes_per_project"), "0", parseLimit,
		func(d *draft) *int { return &d.Admission.MaxPerProject }),
}

var networkOptions = []option{
	field(global("provider_vlans"), "", parseProviderVLANs,
		func(d *draft) *ProviderVLANs { return &d.ProviderVLANs }),
	field(global("vm_deny_prefixes"), "", listOf(parseDestination),
		func(d *draft) *[]netip.Prefix { return &d.VMAccess.Deny }),
	field(global("vm_allow_prefixes"), "", listOf(parseDestination),
		func(d *draft) *[]netip.Prefix { return &d.VMAccess.Allow }),
}
