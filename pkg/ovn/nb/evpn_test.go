package nb

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// annotated returns a provider network of type l3, given pairs of a key and its value.
func annotated(id string, pairs ...string) *switchRow {
	r := network(id)
	r.ExternalIDs = map[string]string{"neutron_bgpvpn:type": "l3"}
	for pair := range slices.Chunk(pairs, 2) {
		r.ExternalIDs["neutron_bgpvpn:"+pair[0]] = pair[1]
	}
	return r
}

func inVNI(vni int, lines ...string) (out []string) {
	for _, line := range lines {
		for _, network := range []string{" flat", " tagged"} {
			line = strings.Replace(line, network, fmt.Sprintf("%s vpn %d/0", network, vni), 1)
		}
		out = append(out, line)
	}
	return out
}

var (
	red, blue = annotated("ext", "vni", "100"), annotated("vlan", "vni", "200")
	taggedVM  = vm("twin", "vlan", "192.0.2.10/24")
	twinLine  = "192.0.2.10 port tagged " + vmMAC

	// twinRouter has the tenant prefix of routerR behind a gateway on the VLAN.
	twinRouter = drivertest.Rows{
		&routerRow{UUID: "twin-router", Name: "neutron-twin", Ports: []string{"lrp-twin", "lrp-if3"}}, inside("if3"),
		drivertest.Edit(gateway, func(r *routerPortRow) {
			r.UUID, r.Name, r.Networks = "lrp-twin", "lrp-twin", []string{"192.0.2.5/24"}
			r.ExternalIDs = map[string]string{"neutron:network_name": "neutron-vlan", "neutron:router_name": "twin"}
		}),
		drivertest.Edit(tenantLink, key("network_name", "neutron-net2"), func(r *portRow) { r.UUID, r.Name = "if3", "if3" }),
	}

	dhcp4  = &dhcpRow{UUID: "v4", CIDR: "192.0.2.0/24", Options: map[string]string{"router": "192.0.2.1", "dns_server": "{x}"}, ExternalIDs: map[string]string{"subnet_id": "four"}}
	dhcp6  = &dhcpRow{UUID: "v6", CIDR: "2001:db8:100::/64", Options: map[string]string{"dns_server": "{2001:db8::53, 2001:db8::54}", "dhcpv6_stateless": "true"}}
	leased = drivertest.Edit(vm("leased", "ext", "192.0.2.99/24"), requested(there), func(r *portRow) { r.DHCPv4, r.DHCPv6 = new("v4"), new("v6") })
)

var evpnCases = []drivertest.Case{
	{Name: "a network without a VNI is not exposed", Rows: cloud.With(providerVM)},
	{Name: "a port is in its network's VNI", Rows: cloud.With(red, providerVM), Want: inVNI(100, bothVM...), Explain: why{"192.0.2.10": "exposed as port in VNI 100"}},
	{Name: "two VNIs hold one address", Rows: cloud.With(red, blue, providerVM, taggedVM), Want: append(inVNI(100, bothVM...), inVNI(200, twinLine)...)},
	{Name: "a floating IP is in its network's VNI", Rows: elsewhere.With(red, tenantVM, distributedFIP), Want: inVNI(100, fipLine)},
	{
		Name: "hosts include the router's interface and load balancers", Policy: hosts, Rows: routed.With(red, tenantVM, octavia, vipPort),
		Want: inVNI(100, withGateway(subnet4, subnet6, tenant4, tenant6,
			"198.18.0.1 tenant-port flat behind 198.18.0.0/24", "3fff:1::1 tenant-port flat behind 3fff:1::/64",
			"198.18.0.50 load-balancer flat behind 198.18.0.0/24")...),
	},
	{
		Name: "two VNIs hold one tenant prefix, each only with a next hop", Policy: subnets, Rows: routed.With(red, blue).With(twinRouter...),
		Want: append(inVNI(100, withGateway(subnet4+" announced", subnet6+" announced")...),
			inVNI(200, "192.0.2.5 gateway tagged "+gatewayMAC, "198.18.0.0/24 via 192.0.2.5/24 tagged announced")...),
	},
	{
		Name: "a bad annotation costs only its network", Rows: cloud.With(annotated("ext", "vni", "abc"), blue, providerVM, taggedVM),
		Want: append(inVNI(200, twinLine), `fault neutron-ext: neutron_bgpvpn:vni: "abc" is not a number from 1 to 16777215`),
	},
	{
		Name: "type l2 is refused", Rows: cloud.With(annotated("ext", "vni", "100", "type", "l2"), providerVM),
		Want: []string{"fault neutron-ext: neutron_bgpvpn:type: l2 is not implemented; only l3 is"},
	},
	{
		Name: "conflicting targets are reported", Rows: cloud.With(red, annotated("vlan", "vni", "100", "rt", "1:1"), taggedVM),
		Want: append(inVNI(100, twinLine), "fault neutron-vlan: neutron-ext has another distinguisher or other route targets for VNI 100, and those are used"),
	},
	{
		Name: "two networks cannot share a tag", Rows: cloud.With(red, blue, localnet("tagged", "public", 0), taggedVM),
		Want: []string{"fault neutron-vlan: neutron-ext already has tag 0 on br-ex"},
	},
	{
		Name: "a bad DNS server costs only its DHCP options",
		Rows: cloud.With(red, providerVM, leased, dhcp4, drivertest.Edit(dhcp6, func(r *dhcpRow) { r.Options["dns_server"] = "{2001:db8::53\nexit}" })),
		Want: append(inVNI(100, bothVM...), `fault v6: options:dns_server: "2001:db8::53\nexit" is not an IP address`),
	},
	{Name: "DHCP options expose nothing", Rows: cloud.With(red, dhcp4, dhcp6, leased)},
}

func TestEVPN(t *testing.T) { drivertest.Run(t, NewEVPN, evpnCases) }

func TestTheRequestedRowsGiveTheWholeDatabasesIntentWithEVPN(t *testing.T) {
	drivertest.CheckConditions(t, NewEVPN, evpnCases, churns...)
}

func TestAnyUpdatesEndInTheColdStartIntentWithEVPN(t *testing.T) {
	drivertest.CheckUpdates(t, NewEVPN, evpnCases)
}

func TestEVPNNetworkHasTheDHCPOptionsThatAnyPortUses(t *testing.T) {
	d := drivertest.Load(NewEVPN(), cloud.With(red, dhcp4, dhcp6))
	second := drivertest.Edit(leased, func(r *portRow) { r.UUID, r.Name = "second", "second" })
	const both = "[{192.0.2.0/24 192.0.2.1 [] false} {2001:db8:100::/64 invalid IP [2001:db8::53 2001:db8::54] true}]"
	for i, step := range []struct {
		change ovsdb.Change
		wakes  bool
		want   string
	}{
		{ovsdb.Change{Row: leased}, true, both},
		{ovsdb.Change{Row: second}, false, both},
		{ovsdb.Change{Row: leased, Deleted: true}, false, both},
		{ovsdb.Change{Row: second, Deleted: true}, true, "[]"},
	} {
		woke := drivertest.Apply(d, step.change)
		in, err := d.Intent(drivertest.Here, intent.Policy{})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(in.Networks[0].EVPN.Subnets); got != step.want || woke != step.wakes {
			t.Errorf("step %d: subnets = %s, signalled = %v, want %s, %v", i+1, got, woke, step.want, step.wakes)
		}
	}
}

func TestOnlyASubnetsOwnDHCPOptionsCount(t *testing.T) {
	ofPort := &dhcpRow{
		UUID: "own", CIDR: "192.0.2.0/24", Options: map[string]string{"router": "192.0.2.77"},
		ExternalIDs: map[string]string{"subnet_id": "four", "port_id": "leased"},
	}
	chooser := drivertest.Edit(leased, func(r *portRow) { r.UUID, r.Name, r.DHCPv4, r.DHCPv6 = "chooser", "chooser", new("own"), nil })
	plain := drivertest.Edit(leased, func(r *portRow) { r.DHCPv6 = nil })
	for name, tt := range map[string]struct {
		rows drivertest.Rows
		want string
	}{
		"a port's row leads to its subnet's":    {drivertest.Rows{dhcp4, ofPort, chooser}, "[{192.0.2.0/24 192.0.2.1 [] false}]"},
		"the subnet's row counts once":          {drivertest.Rows{dhcp4, ofPort, chooser, plain}, "[{192.0.2.0/24 192.0.2.1 [] false}]"},
		"a port's row alone counts for nothing": {drivertest.Rows{ofPort, chooser}, "[]"},
		"a port's nonsense is no fault":         {drivertest.Rows{dhcp4, chooser, drivertest.Edit(ofPort, func(r *dhcpRow) { r.Options["router"] = "x" })}, "[{192.0.2.0/24 192.0.2.1 [] false}]"},
		"a router outside the CIDR is dropped":  {drivertest.Rows{plain, drivertest.Edit(dhcp4, func(r *dhcpRow) { r.Options["router"] = "198.18.1.1" })}, "[{192.0.2.0/24 invalid IP [] false}]"},
	} {
		in, err := drivertest.Load(NewEVPN(), cloud.With(red).With(tt.rows...)).Intent(drivertest.Here, intent.Policy{})
		if got := fmt.Sprint(in.Networks[0].EVPN.Subnets); err != nil || got != tt.want || len(in.Faults) > 0 {
			t.Errorf("%s: subnets = %s, %v, %v, want %s", name, got, in.Faults, err, tt.want)
		}
	}
}
