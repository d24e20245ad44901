package sb

import (
	"net/netip"
	"testing"

	. "ovn-bgp-agent/pkg/ovn/drivertest" //nolint:staticcheck // The tables read better without the qualifier.
	"ovn-bgp-agent/pkg/ovn/intent"
)

func flowOfRouter(stage, match, actions string) *flowRow {
	return &flowRow{UUID: match + actions, Datapath: new("r"), Match: match, Actions: actions, ExternalIDs: map[string]string{stageKey: stage}}
}

func routeVia(port, match, nextHop string) *flowRow {
	return flowOfRouter("lr_in_ip_routing", match, "ip.ttl--; reg8[0..15] = 0; "+nextHop+`; eth.src = `+gatewayMAC+`; outport = "`+port+`"; next;`)
}

func defaultVia(port string) *flowRow {
	return routeVia(port, "reg7 == 0 && ip4.dst == 0.0.0.0/0", "reg0 = 192.0.2.1")
}

func translatedAt(port string) *flowRow {
	return flowOfRouter("lr_in_dnat", `ip && ip4.dst == 192.0.2.20 && inport == "`+port+`"`, "ct_dnat(198.18.0.5);")
}

var (
	subnetRoute = routeVia("lrp-gw", "ip4.dst == 192.0.2.0/24", "reg0 = ip4.dst")
	marked      = Edit(gatewayInside, key("is_ext_gw", "True"), func(r *bindingRow) { r.Options["chassis-redirect-port"] = "cr-lrp-gw" })
	routers     = &datapathGroupRow{UUID: "routers", Datapaths: []string{"r"}}
	// twins has a second gateway in the subnet of the first.
	twins = routed.With(marked, subnetRoute, patchPort("gw2", "ext", "lrp-gw2", "router"),
		Edit(gatewayOn("ext")[0].(*bindingRow), mac(gatewayMAC+" 192.0.2.6/24")))
)

const fixedFIPLine = fipLine + " " + gatewayMAC

var gatewayCases = []Case{
	{Name: "a port forwarding follows the default route", Rows: twins.With(routers, forwarding, defaultVia("lrp-gw")), Want: withGateway("192.0.2.60 port-forwarding flat " + gatewayMAC)},
	{
		Name: "also away from here", Rows: twins.With(routers, forwarding, defaultVia("lrp-gw2")),
		Want: withGateway(), Explain: why{"192.0.2.60": "OVN serves it at gateway lrp-gw2"},
	},
	{Name: "a floating IP is where OVN translates it", Rows: twins.With(centralFIP, defaultVia("lrp-gw"), translatedAt("lrp-gw")), Want: withGateway(fixedFIPLine)},
	{Name: "and not at the other gateway that lists it", Rows: twins.With(centralFIP, defaultVia("lrp-gw2"), translatedAt("lrp-gw2")), Want: withGateway()},
	{
		Name: "its replies must pass its gateway", Rows: twins.With(centralFIP, defaultVia("lrp-gw2"), translatedAt("lrp-gw")),
		Want: withGateway("fault gw: 192.0.2.20 is not exposed: OVN translates it at gateway lrp-gw, but sends the replies through lrp-gw2"),
	},
	{Name: "the other gateway's SNAT address is no floating IP", Rows: twins.With(nat("cr-lrp-gw", "192.0.2.6"), defaultVia("lrp-gw")), Want: withGateway()},
	{
		Name: "its gateway must be on its network", Rows: routed.With(gatewayOn("vlan")...).With(marked, nat("cr-lrp-gw", "198.51.100.20")),
		Want: withGateway("fault gw: 198.51.100.20 is not exposed: OVN translates it at gateway lrp-gw, which is on another network; correct its gateway_port"),
	},
}

func TestSeveralGateways(t *testing.T) {
	Run(t, New, gatewayCases)
	CheckConditions(t, New, gatewayCases)
	CheckUpdates(t, New, gatewayCases)
}

var flowCases = map[*flowRow]intent.RouterFlow{
	subnetRoute:       {Port: "lrp-gw", Kind: intent.FlowSubnetRoute},
	defaultVia("p"):   {Port: "p", Kind: intent.FlowDefaultRoute, IP: netip.IPv4Unspecified()},
	translatedAt("p"): {Port: "p", Kind: intent.FlowTranslation, IP: netip.MustParseAddr("192.0.2.20")},

	routeVia("p", "reg7 == 0 && ip6.dst == ::/0", "xxreg0 = 2001:db8::1"):      {Port: "p", Kind: intent.FlowDefaultRoute, IP: netip.IPv6Unspecified()},
	routeVia("p", "reg7 == 0 && ip4.dst == 198.18.0.0/15", "xxreg0 = fe80::1"): {Port: "p", Kind: intent.FlowOtherRoute, IP: netip.IPv4Unspecified()},

	flowOfRouter("lr_in_ip_routing_ecmp", "reg8[0..15] == 1 && reg8[16..31] == 2", `xxreg0 = 2001:db8::1; outport = "p"; next;`): {
		Port: "p", Kind: intent.FlowOtherRoute, IP: netip.IPv6Unspecified(),
	},
	flowOfRouter("lr_in_ip_routing", "1", "drop;"):                                       {},
	flowOfRouter("lr_in_dnat", "ct.new && ip4 && ip4.dst == 192.0.2.60 && udp", "next;"): {},
	flowOfRouter("lr_out_snat", translatedAt("p").Match, "ct_snat;"):                     {},
}

func TestRouterFlows(t *testing.T) {
	for row, want := range flowCases {
		if got, valid := parseRouterFlow(row); valid != (want.Port != "") || valid && got != want {
			t.Errorf("%+v gives %+v, %t, want %+v", row, got, valid, want)
		}
	}
}

func FuzzRouterFlow(f *testing.F) {
	for row := range flowCases {
		f.Add(row.ExternalIDs[stageKey], row.Match, row.Actions)
	}
	f.Fuzz(func(t *testing.T, stage, match, actions string) {
		flow, valid := parseRouterFlow(flowOfRouter(stage, match, actions))
		if valid && (flow.Port == "" || flow.IP.IsValid() == (flow.Kind == intent.FlowSubnetRoute)) {
			t.Errorf("%q and %q give %+v", match, actions, flow)
		}
	})
}
