package config

import "slices"

// methodsOf lists the exposing methods that make sense with each driver. The
// EVPN driver has no entry because it ignores the option.
var methodsOf = map[Driver][]Method{
	DriverNB:          {MethodUnderlay, methodVRF, methodOVN},
	DriverSB:          {MethodUnderlay},
	DriverStretchedL2: {MethodUnderlay},
}

// unbuilt lists the valid choices that this agent cannot run.
var unbuilt = []struct {
	option key
	value  string
}{
	{global("driver"), string(driverEVPN)},
	{global("exposing_method"), string(methodVRF)},
	{global("exposing_method"), string(methodOVN)},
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
	chosen := map[key]string{driver: string(c.Driver), method: string(c.Method)}
	for _, u := range unbuilt {
		if chosen[u.option] == u.value {
			l.refuse(u.option, "%s is not supported by this version", u.value)
		}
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
	case c.Driver == DriverSB:
		l.warn(l.lookup(k).where, "%s has no effect with driver %s", k, c.Driver)
	}
}
