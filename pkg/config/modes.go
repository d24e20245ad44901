package config

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// methodsOf lists the exposing methods that make sense with each driver. The
// EVPN driver has no entry because it ignores the option.
var methodsOf = map[Driver][]Method{
	DriverNB:          {MethodUnderlay, MethodVRF, MethodOVN},
	DriverSB:          {MethodUnderlay},
	DriverStretchedL2: {MethodUnderlay},
}

// checkMode refuses a driver and method that would start and then do nothing.
func (l *loader) checkMode(c *Config) {
	driver, method := global("driver"), global("exposing_method")
	if l.bad[driver] {
		return
	}
	if methods, ok := methodsOf[c.Driver]; ok && !slices.Contains(methods, c.Method) {
		if c.Method == methodL2VNI || c.Method == methodDynamic {
			l.refuse(method, "no driver implements %s; use %s", c.Method, MethodUnderlay)
		} else {
			l.refuse(method, "%s does not work with driver %s (%s), which takes %s",
				c.Method, c.Driver, l.lookup(driver).where, oneOf(methods))
		}
	}
	if !l.bad[method] {
		l.checkModeSettings(c)
	}
}

// checkModeSettings refuses what the chosen mode cannot honour.
func (l *loader) checkModeSettings(c *Config) {
	mode := "exposing_method " + string(c.Method)
	if c.Driver != DriverNB {
		mode = "driver " + string(c.Driver)
	}
	if c.Dataplane.Mode == state.ModeEBPF && !c.HasFastPath() {
		l.refuse(global("dataplane"), "%s has no fast path; use auto or ovs", mode)
	}
	if c.BGP.Speaker == SpeakerGoBGP && c.UsesEVPN() {
		l.refuse(global("bgp_speaker"), "the embedded speaker has no EVPN, which %s needs; use frr", mode)
	}
	if c.Driver != DriverNB || c.Method != MethodOVN {
		return
	}
	for _, required := range []struct {
		option key
		count  int
	}{
		{localOVN("external_nics"), len(c.LocalOVN.NICs)},
		{localOVN("peer_ips"), len(c.LocalOVN.Peers)},
	} {
		if required.count == 0 && !l.bad[required.option] {
			l.fail(l.lookup(global("exposing_method")).where, "%s needs %s", mode, required.option)
		}
	}
	const onlyIPv4 = "%s is IPv6, and %s carries only IPv4"
	if i := slices.IndexFunc(c.LocalOVN.Peers, netip.Addr.Is6); i >= 0 {
		l.refuse(localOVN("peer_ips"), onlyIPv4, c.LocalOVN.Peers[i], mode)
	}
	if i := slices.IndexFunc(c.LocalOVN.Pools, func(p netip.Prefix) bool { return p.Addr().Is6() }); i >= 0 {
		l.refuse(localOVN("provider_networks_pool_prefixes"), onlyIPv4, c.LocalOVN.Pools[i], mode)
	}
}

// checkSNATFilter deals with the drivers that cannot see SNAT rules, which only
// the northbound database has.
func (l *loader) checkSNATFilter(c *Config) {
	k := global("require_snat_disabled_for_tenant_networks")
	switch {
	case !c.Tenants.RequireNoSNAT || l.bad[global("driver")]:
	case c.Driver == DriverStretchedL2:
		l.refuse(k, "%s cannot see SNAT, and would announce the subnets that this option hides; filter them with address_scopes", c.Driver)
	case c.Driver != DriverNB:
		l.warn(l.lookup(k).where, "%s has no effect with driver %s", k, c.Driver)
	}
}
