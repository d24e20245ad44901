package config

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file checks that the mode, which is the driver and the exposing method, goes with the other options.

// methodsByDriver lists the exposing methods that each driver works with. The EVPN driver has no entry,
// because it ignores the option.
var methodsByDriver = map[Driver][]Method{
	DriverNB:          {MethodUnderlay, MethodVRF, MethodOVN},
	DriverSB:          {MethodUnderlay},
	DriverStretchedL2: {MethodUnderlay},
}

// checkMode refuses a mode that cannot work, and the options that the mode cannot honour.
func (l *loader) checkMode(c *Config) {
	if l.refused[global("driver")] {
		return
	}
	l.checkMethod(c)
	if l.refused[global("exposing_method")] {
		return
	}

	mode := describeMode(c)
	if c.Dataplane.Mode == state.ModeEBPF && !c.HasFastPath() {
		l.refuse(global("dataplane"), "%s has no fast path; use auto or ovs", mode)
	}
	if c.BGP.Speaker == SpeakerGoBGP && c.UsesEVPN() {
		l.refuse(global("bgp_speaker"), "the embedded speaker has no EVPN, which %s needs; use frr", mode)
	}
	if c.Driver == DriverNB && c.Method == MethodOVN {
		l.checkLocalOVN(c.LocalOVN, mode)
	}
}

// describeMode names the option that decides the mode, for a message. Only the Northbound driver has a
// choice of methods.
func describeMode(c *Config) string {
	if c.Driver == DriverNB {
		return "exposing_method " + string(c.Method)
	}
	return "driver " + string(c.Driver)
}

// checkMethod refuses an exposing method that the driver lacks. The agent would start, and expose nothing.
func (l *loader) checkMethod(c *Config) {
	methods, restricted := methodsByDriver[c.Driver]
	if !restricted || slices.Contains(methods, c.Method) {
		return
	}

	k := global("exposing_method")
	if c.Method == methodL2VNI || c.Method == methodDynamic {
		l.refuse(k, "no driver implements %s; use %s", c.Method, MethodUnderlay)
		return
	}
	driverPlace := l.where(global("driver"))
	l.refuse(k, "%s does not work with driver %s (%s), which takes %s", c.Method, c.Driver, driverPlace, oneOf(methods))
}

// checkLocalOVN checks the options of [local_ovn_cluster] that exposing_method ovn needs.
func (l *loader) checkLocalOVN(c LocalOVN, mode string) {
	reportMissing := func(k key) {
		if !l.refused[k] {
			l.fail(l.where(global("exposing_method")), "%s needs %s", mode, k)
		}
	}
	if len(c.NICs) == 0 {
		reportMissing(localOVN("external_nics"))
	}
	if len(c.Peers) == 0 {
		reportMissing(localOVN("peer_ips"))
	}

	const onlyIPv4 = "%s is IPv6, and %s carries only IPv4"
	if i := slices.IndexFunc(c.Peers, netip.Addr.Is6); i >= 0 {
		l.refuse(localOVN("peer_ips"), onlyIPv4, c.Peers[i], mode)
	}
	isIPv6 := func(pool netip.Prefix) bool { return pool.Addr().Is6() }
	if i := slices.IndexFunc(c.Pools, isIPv6); i >= 0 {
		l.refuse(localOVN("provider_networks_pool_prefixes"), onlyIPv4, c.Pools[i], mode)
	}
}

// checkSNATFilter reports require_snat_disabled_for_tenant_networks with a driver that cannot honour it.
// Only the Northbound database has the SNAT rules.
func (l *loader) checkSNATFilter(c *Config) {
	if !c.Tenants.RequireNoSNAT || c.Driver == DriverNB || l.refused[global("driver")] {
		return
	}

	k := global("require_snat_disabled_for_tenant_networks")
	if c.Driver == DriverStretchedL2 {
		const unsafe = "%s cannot see SNAT, and would announce the subnets that this option hides; " +
			"filter them with address_scopes"
		l.refuse(k, unsafe, c.Driver)
		return
	}
	l.warn(l.where(k), "%s has no effect with driver %s", k, c.Driver)
}
