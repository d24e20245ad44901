package sb

import (
	"slices"
	"testing"

	"ovn-bgp-agent/pkg/ovn/drivertest"
)

func annotated(port *bindingRow, vni, as string) *bindingRow {
	return drivertest.Edit(port, func(r *bindingRow) {
		r.ExternalIDs["neutron_bgpvpn:vni"], r.ExternalIDs["neutron_bgpvpn:as"] = vni, as
	})
}

// secondRouter has a gateway on the VLAN, and a VM in the given subnet.
func secondRouter(vni, as, subnet string) drivertest.Rows {
	return drivertest.Rows{
		&bindingRow{
			UUID: "cr-lrp-gw2", LogicalPort: "cr-lrp-gw2", Type: "chassisredirect", Datapath: "r2", Chassis: new("here"),
			MAC: []string{gatewayMAC + " 198.51.100.5/24"},
		},
		annotated(patchPort("gw2", "vlan", "lrp-gw2", "router"), vni, as),
		patchPort("lrp-if2", "r2", "if2", vmMAC+" "+subnet+".1/24"),
		annotated(patchPort("if2", "net2", "lrp-if2", "router"), vni, as),
		vm("vm2", "net2", subnet+".5/24"),
	}
}

var (
	inVPN = routed.With(annotated(gatewayOut, "100", "64999"), annotated(linkOut, "100", "64999"), remoteTenantVM)

	vpnGateway = []string{
		"192.0.2.5 gateway flat vpn 100/64999 " + gatewayMAC,
		"2001:db8:100::5 gateway flat vpn 100/64999 " + gatewayMAC + " proxy [2001:db8:100::]",
	}
	vpnSubnets = slices.Concat(vpnGateway, []string{subnet4 + " vpn 100/64999", subnet6 + " vpn 100/64999"})
	vpnTenants = slices.Concat(vpnSubnets, []string{
		"198.18.0.5 tenant-port flat vpn 100/64999 behind 198.18.0.0/24", "3fff:1::5 tenant-port flat vpn 100/64999 behind 3fff:1::/64",
	})
)

func secondLines(vpn, subnet string) []string {
	return slices.Concat(vpnTenants, []string{
		"198.51.100.5 gateway tagged vpn " + vpn + " " + gatewayMAC,
		subnet + ".0/24 via 198.51.100.5/24 tagged vpn " + vpn,
		subnet + ".5 tenant-port tagged vpn " + vpn + " behind " + subnet + ".0/24",
	})
}

var evpnCases = []drivertest.Case{
	{Name: "nothing is exposed without annotations", Rows: routed.With(providerVM, tenantVM), Explain: map[string]string{"192.0.2.5": "no usable VNI"}},
	{Name: "a bound tenant port is exposed in both families", Rows: inVPN.With(providerVM), Want: vpnTenants},
	{Name: "a gateway elsewhere exposes nothing", Rows: inVPN.With(remoteGateway)},
	{Name: "an unbound port is not exposed", Rows: inVPN.With(drivertest.Edit(tenantVM, unbound)), Want: vpnSubnets},
	{Name: "a disabled port is not exposed", Rows: inVPN.With(disabled("tenant-vm")), Want: vpnSubnets},
	{Name: "a disabled interface hides its subnets", Rows: inVPN.With(disabled("if")), Want: vpnGateway},
	{Name: "a disabled gateway port exposes nothing", Rows: inVPN.With(disabled("gw"))},
	{Name: "a bound virtual port is exposed", Rows: inVPN.With(drivertest.Edit(tenantVM, ofType("virtual"))), Want: vpnTenants},
	{Name: "an unbound virtual port is not", Rows: inVPN.With(drivertest.Edit(tenantVM, ofType("virtual"), unbound)), Want: vpnSubnets},
	{Name: "an address outside the subnets is not exposed", Rows: inVPN.With(vm("tenant-vm", "net", "198.18.9.5/24")), Want: vpnSubnets},
	{Name: "a subnet needs its own annotation", Rows: inVPN.With(linkOut), Want: vpnGateway},
	{
		Name: "a subnet needs its gateway's VNI", Rows: inVPN.With(annotated(linkOut, "200", "64999")), Want: vpnGateway,
		Explain: map[string]string{"198.18.0.5": "it has VNI 200"},
	},
	{Name: "two routers share a VNI across networks", Rows: inVPN.With(secondRouter("100", "64999", "198.18.1")...), Want: secondLines("100/64999", "198.18.1")},
	{Name: "two VNIs hold one tenant prefix", Rows: inVPN.With(secondRouter("200", "64998", "198.18.0")...), Want: secondLines("200/64998", "198.18.0")},
	{
		Name: "a VNI has one AS", Rows: inVPN.With(secondRouter("100", "64998", "198.18.1")...),
		Want: slices.Concat(vpnTenants, []string{"fault gw2: VNI 100 already has AS 64999, from gw"}),
	},
	{
		Name: "a bad annotation costs only its router", Rows: inVPN.With(secondRouter("254", "64999", "198.18.1")...),
		Want: slices.Concat(vpnTenants, []string{"fault gw2: neutron_bgpvpn:vni: 254 is the number of one of the kernel's own routing tables"}),
	},
}

func TestEVPN(t *testing.T) { drivertest.Run(t, NewEVPN, evpnCases) }

func TestTheRequestedRowsGiveTheWholeDatabasesIntentWithEVPN(t *testing.T) {
	drivertest.CheckConditions(t, NewEVPN, evpnCases, churns...)
}

func TestAnyUpdatesEndInTheColdStartIntentWithEVPN(t *testing.T) {
	drivertest.CheckUpdates(t, NewEVPN, evpnCases)
}
