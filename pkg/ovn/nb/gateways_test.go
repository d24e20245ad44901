package nb

import (
	"net/netip"
	"testing"

	. "ovn-bgp-agent/pkg/ovn/drivertest" //nolint:staticcheck // The tables read better without the qualifier.
	"ovn-bgp-agent/pkg/ovn/intent"
)

var (
	// twin is a second gateway in the subnets of the first, on the other chassis.
	twin = Edit(remoteGateway, func(r *routerPortRow) {
		r.UUID, r.Name, r.Networks = "lrp-gw2", "lrp-gw2", []string{"192.0.2.6/24", "2001:db8:100::6/64"}
	})
	twins = routed.With(twin, remoteTenantVM)
	// apart has its second gateway on another network and the other chassis.
	apart = routed.With(Edit(secondGateway, func(r *routerPortRow) { r.Status["hosting-chassis"] = "id-b" }), remoteTenantVM)

	onSecondNetwork = func(r *natRow) { r.ExternalIP, r.ExternalIDs["neutron:fip_network_id"] = "198.51.100.20", "vlan" }
	forwardings     = forwarding("tcp", "192.0.2.60:22", "[2001:db8:100::60]:22")
)

// flows returns the flows of a router whose default routes leave by two ports, and that translates 192.0.2.20 at a third.
func flows(default4, default6, translator string) map[intent.RouterFlow]bool {
	return map[intent.RouterFlow]bool{
		{Port: "lrp-gw", Kind: intent.FlowSubnetRoute}:                                          true,
		{Port: default4, Kind: intent.FlowDefaultRoute, IP: netip.IPv4Unspecified()}:            true,
		{Port: default6, Kind: intent.FlowDefaultRoute, IP: netip.IPv6Unspecified()}:            true,
		{Port: translator, Kind: intent.FlowTranslation, IP: netip.MustParseAddr("192.0.2.20")}: true,
	}
}

const (
	notRead = " is not exposed: its router has several gateways, and the logical flows that say which one serves it " +
		"have not been read from the Southbound database"
	repliesMiss  = "fault fip: 192.0.2.20 is not exposed: OVN translates it at gateway lrp-gw, but sends the replies through lrp-gw2"
	otherNetwork = "fault fip: 198.51.100.20 is not exposed: OVN translates it at gateway lrp-gw, which is on another network; " +
		"correct its gateway_port"
)

var gatewayCases = []Case{
	{
		Name: "a port forwarding follows the default route of its family", Rows: twins.With(forwardings), RouterFlows: flows("lrp-gw", "lrp-gw2", ""),
		Want: withGateway("192.0.2.60 port-forwarding flat " + gatewayMAC), Explain: why{"2001:db8:100::60": "OVN serves it at gateway lrp-gw2"},
	},
	{
		Name: "without the flows it is a fault", Rows: twins.With(forwarding("tcp", "192.0.2.60:22")),
		Want: withGateway("fault pf-floatingip-x-tcp: 192.0.2.60" + notRead),
	},
	{Name: "it stays on its own network", Rows: apart.With(forwarding("tcp", "198.51.100.60:22")), RouterFlows: flows("lrp-gw", "", ""), Want: withGateway()},
	{Name: "one gateway on its network needs no flows", Rows: apart.With(forwarding("tcp", "192.0.2.60:22")), Want: withGateway("192.0.2.60 port-forwarding flat")},
	{
		Name: "outside all subnets it follows the default route", Rows: apart.With(forwarding("tcp", "203.0.113.60:22")), RouterFlows: flows("lrp-gw", "", ""),
		Want: withGateway("203.0.113.60 port-forwarding flat " + gatewayMAC),
	},
	{Name: "also away from here", Rows: apart.With(forwarding("tcp", "203.0.113.60:22")), RouterFlows: flows("lrp-gw2", "", ""), Want: withGateway()},
	{Name: "a provider VIP follows the default route", Rows: providerLB.With(twin), RouterFlows: flows("lrp-gw2", "", ""), Want: withGateway()},
	{Name: "a load balancer's floating IP too, whatever its gateway_port", Rows: twins.With(vipPort, lbWithFIP, lbFIP), RouterFlows: flows("lrp-gw2", "", "lrp-gw"), Want: withGateway()},
	{Name: "a floating IP without gateway_port is where OVN translates it", Rows: twins.With(Edit(centralFIP, withoutGatewayPort)), RouterFlows: flows("lrp-gw", "", "lrp-gw"), Want: withGateway(natLine)},
	{
		Name: "and not at the other gateway", Rows: twins.With(Edit(centralFIP, withoutGatewayPort)), RouterFlows: flows("lrp-gw2", "", "lrp-gw2"),
		Want: withGateway(), Explain: why{"192.0.2.20": "OVN serves it at gateway lrp-gw2"},
	},
	{Name: "with gateway_port it needs no flows", Rows: twins.With(centralFIP), Want: withGateway(natLine)},
	{Name: "its replies must pass its gateway", Rows: twins.With(centralFIP), RouterFlows: flows("lrp-gw2", "", "lrp-gw"), Want: withGateway(repliesMiss)},
	{Name: "those of a distributed one too", Rows: twins.With(tenantVM, distributedFIP), RouterFlows: flows("lrp-gw2", "", "lrp-gw"), Want: withGateway(repliesMiss)},
	{Name: "its gateway_port must be on its network", Rows: apart.With(Edit(centralFIP, onSecondNetwork)), Want: withGateway(otherNetwork)},
	{Name: "that of a distributed one too", Rows: apart.With(tenantVM, Edit(distributedFIP, onSecondNetwork)), Want: withGateway(otherNetwork)},
	{
		Name: "without gateway_port it must be in a gateway's subnet", Rows: apart.With(Edit(centralFIP, withoutGatewayPort, func(r *natRow) { r.ExternalIP = "203.0.113.20" })),
		Want: withGateway("fault fip: 203.0.113.20 is not exposed: OVN ignores it: it has no gateway_port, and is in the subnet of none of its router's gateways"),
	},
}

func TestSeveralGateways(t *testing.T) {
	Run(t, New, gatewayCases)
	CheckConditions(t, New, gatewayCases)
	CheckUpdates(t, New, gatewayCases)
}
