package nb

import (
	"slices"
	"strings"

	. "ovn-bgp-agent/pkg/ovn/drivertest" //nolint:staticcheck // The tables read better without the qualifier.
	"ovn-bgp-agent/pkg/ovn/intent"
)

type why = map[string]string

var bothVM = []string{vmLine4, vmLine6}

var portCases = []Case{
	{
		Name: "a VLAN outside provider_vlans is not exposed", Rows: cloud.With(vm("vm", "vlan", "198.51.100.7/24")), PrivateVLANs: true,
		Policy:  intent.Policy{Operator: intent.OperatorNetworks{VLANs: intent.VLANRanges{{Physnet: "storage", First: 101, Last: 199}, {Physnet: "public", First: 100, Last: 100}}}},
		Explain: why{"198.51.100.7": "VLAN 100 of storage is not in provider_vlans"},
	},
	{
		Name: "a VLAN in allow_networks is", Rows: cloud.With(vm("vm", "vlan", "198.51.100.7/24")), PrivateVLANs: true,
		Policy: intent.Policy{Operator: intent.OperatorNetworks{Networks: []intent.NeutronNetwork{"vlan"}}}, Want: []string{"198.51.100.7 port tagged " + vmMAC},
	},
	{Name: "a provider port has neighbours and a proxy", Rows: cloud.With(providerVM), Want: bothVM, Explain: why{"192.0.2.10": "exposed as port"}},
	{Name: "a port takes its own network", Rows: cloud.With(vm("vm", "vlan", "198.51.100.7/24")), Want: []string{"198.51.100.7 port tagged " + vmMAC}},
	{Name: "an unmapped network is not exposed", Rows: cloud.With(vm("vm", "far", "203.0.113.7/24")), Explain: why{"203.0.113.7": "not a provider network"}},
	{Name: "a port whose switch is gone is not exposed", Rows: cloud.Without("ext").With(providerVM)},
	{Name: "a port that is down is not exposed", Rows: cloud.With(Edit(providerVM, down)), Explain: why{"192.0.2.10": "not exposed: the port is down"}},
	{Name: "an empty up column means down", Rows: cloud.With(Edit(providerVM, func(r *portRow) { r.Up = nil }))},
	{Name: "requested-chassis beats a lagging host_id", Rows: cloud.With(Edit(providerVM, requested(there))), Explain: why{"192.0.2.10": "on host " + there}},
	{Name: "requested-chassis alone places a port", Rows: cloud.With(Edit(providerVM, key("host_id", there))), Want: bothVM},
	{Name: "host_id places a port without requested-chassis", Rows: cloud.With(Edit(providerVM, requested(""))), Want: bothVM},
	{Name: "a short host name is another host", Rows: cloud.With(Edit(providerVM, requested("a")))},
	{Name: "the source of a migration exposes", Rows: cloud.With(Edit(providerVM, requested(here+","+there))), Want: bothVM},
	{
		Name: "the target of a migration exposes nothing", Explain: why{"192.0.2.10": "served on host " + there, "192.0.2.20": "is migrating"},
		Rows: elsewhere.With(Edit(providerVM, requested(there+","+here)), Edit(tenantVM, requested(there+","+here)), distributedFIP),
	},
	{Name: "requested-chassis may be the chassis's name", Rows: cloud.With(Edit(providerVM, requested("id-a"), key("host_id", ""))), Want: bothVM},
	{Name: "a disabled port is not exposed", Rows: cloud.With(Edit(providerVM, disabled)), Explain: why{"192.0.2.10": "the port is disabled"}},
	{Name: "an empty enabled column means enabled", Rows: cloud.With(Edit(providerVM, func(r *portRow) { r.Enabled = nil })), Want: bothVM},
	{Name: "a subport is where its parent is", Rows: cloud.With(tenantVM, Edit(providerVM, subportOf("tenant-vm"))), Want: bothVM},
	{
		Name: "a subport's own host does not count", Explain: why{"192.0.2.10": "its trunk's port tenant-vm is on host " + there},
		Rows: cloud.With(remoteTenantVM, Edit(providerVM, subportOf("tenant-vm"), key("host_id", here))),
	},
	{Name: "a subport outlives its parent's being disabled", Rows: cloud.With(Edit(tenantVM, disabled), Edit(providerVM, subportOf("tenant-vm"))), Want: bothVM},
	{
		Name: "a subport stays with a migrating parent", Want: bothVM,
		Rows: cloud.With(Edit(tenantVM, down, requested(here+","+there)), Edit(providerVM, subportOf("tenant-vm"), down)),
	},
	{
		Name: "a migrating port keeps its addresses and floating IP while down",
		Rows: elsewhere.With(Edit(providerVM, down, requested(here+","+there)), Edit(tenantVM, down, requested(here+","+there)), distributedFIP),
		Want: []string{vmLine4, vmLine6, fipLine},
	},
	{Name: "host_id places a virtual port", Rows: cloud.With(vip), Want: []string{vipLine}},
	{Name: "parent_hostname places a virtual port", Rows: cloud.With(Edit(vip, key("host_id", ""), key("parent_hostname", here))), Want: []string{vipLine}},
	{Name: "parent_hostname beats host_id", Rows: cloud.With(Edit(vip, key("parent_hostname", there)))},
	{Name: "a virtual port ignores requested-chassis", Rows: cloud.With(Edit(vip, requested(there))), Want: []string{vipLine}},
	{Name: "a virtual port without a host is unbound", Rows: cloud.With(Edit(vip, requested(here), key("host_id", ""))), Explain: why{"192.0.2.30": "on no host"}},
	{Name: "a disabled virtual port still leads to its master", Rows: cloud.With(Edit(vip, disabled)), Want: []string{vipLine}},
	{Name: "a virtual port needs a parent here", Rows: cloud.With(Edit(vip, parents("vm")), Edit(providerVM, requested(there))), Explain: why{"192.0.2.30": "none of its parents"}},
	{Name: "a virtual port goes with its disabled master", Rows: cloud.With(Edit(vip, parents("vm,tenant-vm")), Edit(providerVM, disabled), remoteTenantVM)},
	{
		Name: "a virtual port's second address must be an address pair", Want: append([]string{vipLine}, bothVM...),
		Rows: cloud.With(dualVIP, Edit(providerVM, pairs("192.0.2.30"))), Explain: why{"2001:db8:100::30": "no allowed address pair"},
	},
	{
		Name: "an address pair may be a prefix", Rows: cloud.With(dualVIP, Edit(providerVM, pairs("192.0.2.30 2001:db8:100::/120"))),
		Want: append([]string{vipLine, "2001:db8:100::30 virtual-port flat proxy [2001:db8:100::]"}, bothVM...),
	},
	{Name: "a virtual port that is down is not exposed", Rows: cloud.With(Edit(vip, down))},
	{
		Name: "unknown addresses come from the CIDRs, without a neighbour", Rows: cloud.With(Edit(providerVM, addresses("unknown"))),
		Want: []string{"192.0.2.10 port flat", "2001:db8:100::10 port flat proxy [2001:db8:100::]"},
	},
	{Name: "unknown beside an entry is a normal port", Rows: cloud.With(Edit(providerVM, addresses("unknown", vmMAC+" 192.0.2.10"))), Want: []string{vmLine4}},
	{Name: "a bare MAC does not hide the addresses", Rows: cloud.With(Edit(providerVM, addresses("02:00:00:00:00:01", vmMAC+" 192.0.2.10"))), Want: []string{vmLine4}},
	{Name: "a link-local address is left out", Rows: cloud.With(Edit(providerVM, addresses(vmMAC+" fe80::1 192.0.2.10"))), Want: []string{vmLine4}},
	{Name: "a localport is not exposed", Rows: cloud.With(Edit(providerVM, ofType("localport"))), Explain: why{"192.0.2.10": "only the addresses of VM ports"}},
	{Name: "an external port is not exposed", Rows: cloud.With(Edit(providerVM, ofType("external")))},
	{Name: "a vtep port is not exposed", Rows: cloud.With(Edit(providerVM, ofType("vtep")))},
	{Name: "a network of several segments uses the mapped one", Rows: cloud.With(on("ext", "a-segment"), localnet("a-segment", "elsewhere", 7), providerVM), Want: bothVM},
	{
		Name: "two ports with one address give it once", Rows: cloud.With(providerVM, vm("vm2", "ext", "192.0.2.10/24")),
		Want: bothVM, Explain: why{"192.0.2.10": "vm2 also wanted"},
	},
}

var (
	remoteTenantVM = Edit(tenantVM, requested(there), key("host_id", there))
	dualVIP        = Edit(vip, parents("vm"), addresses(vmMAC+" 192.0.2.30 2001:db8:100::30"), key("cidrs", "192.0.2.30/24 2001:db8:100::30/64"))
	pinned         = Edit(routerR, func(r *routerRow) { r.Options["chassis"] = "id-a" })
	unscheduled    = Edit(gateway, func(r *routerPortRow) { r.GatewayChassis = nil })
	pinnedCloud    = routed.With(pinned, Edit(unscheduled, func(r *routerPortRow) { r.Status = nil }), remoteTenantVM)
	disabledRouter = Edit(routerR, func(r *routerRow) { r.Enabled = new(false) })
)

func withoutGatewayPort(r *natRow) { r.GatewayPort = nil }

var bindingCases = []Case{
	{Name: "a port that is not bound is not exposed", Rows: cloud.With(providerVM), Bound: bound(), Explain: why{"192.0.2.10": "OVN has not bound it here"}},
	{Name: "the binding beats the host and a lagging up", Rows: cloud.With(Edit(providerVM, requested(there), down)), Bound: bound("vm"), Want: bothVM},
	{Name: "a bound port must be up", Rows: cloud.With(providerVM), Bound: &intent.Bindings{Ports: []intent.Binding{{Port: "vm"}}}},
	{
		Name: "a subport arrives with its parent, ahead of a floating IP", Want: []string{vmLine4 + " arrived", vmLine6 + " arrived", fipLine + " arriving"},
		Rows:  elsewhere.With(tenantVM, Edit(providerVM, subportOf("tenant-vm")), distributedFIP),
		Bound: &intent.Bindings{Ports: []intent.Binding{{Port: "tenant-vm", Move: intent.Arrived}, {Port: "vm", Move: intent.Arriving}}},
	},
	{Name: "a bound port must be enabled", Rows: cloud.With(Edit(providerVM, disabled)), Bound: bound("vm")},
	{Name: "a binding without its row is nothing", Rows: cloud, Bound: bound("vm", "cr-lrp-gw")},
	{
		Name: "a virtual port's floating IP follows the binding, not a stale host_id", Bound: bound("tenant-vm"), Want: []string{fipLine},
		Rows: elsewhere.With(Edit(tenantVM, ofType("virtual"), key("host_id", there)), distributedFIP),
	},
	{Name: "a stale host_id exposes nothing", Rows: elsewhere.With(Edit(tenantVM, ofType("virtual")), distributedFIP), Bound: bound()},
	{
		Name: "a virtual port goes with the master that OVN names", Bound: bound("vip at vm"),
		Rows: cloud.With(Edit(vip, parents("vm,tenant-vm")), Edit(providerVM, disabled), tenantVM),
	},
	{Name: "a gateway needs no status", Rows: routed.With(Edit(gateway, func(r *routerPortRow) { r.Status = nil })), Bound: bound("cr-lrp-gw"), Want: withGateway()},
	{Name: "a gateway's status does not count", Rows: routed, Bound: bound()},
	{Name: "a pinned router waits for its binding", Rows: pinnedCloud, Bound: bound()},
	{Name: "a pinned router is bound by its ports", Rows: pinnedCloud, Bound: bound("gw", "if", "lrp-gw"), Want: withGateway()},
}

var floatingIPCases = []Case{
	{Name: "a distributed one follows its port", Rows: elsewhere.With(tenantVM, distributedFIP), Want: []string{fipLine}},
	{
		Name: "a distributed one is not at the gateway", Rows: routed.With(remoteTenantVM, distributedFIP),
		Want: withGateway(), Explain: why{"192.0.2.20": "follows port tenant-vm: the port is on host " + there},
	},
	{Name: "a distributed one needs its port up", Rows: elsewhere.With(Edit(tenantVM, down), distributedFIP), Explain: why{"192.0.2.20": "its port is down"}},
	{Name: "a distributed one needs its NAT row", Rows: elsewhere.With(Edit(tenantVM, key("port_fip", "192.0.2.20")))},
	{Name: "a virtual port has one too", Rows: elsewhere.With(Edit(tenantVM, ofType("virtual")), distributedFIP), Want: []string{fipLine}},
	{Name: "a port with unknown addresses has one too", Rows: elsewhere.With(Edit(tenantVM, addresses("unknown")), distributedFIP), Want: []string{fipLine}},
	{
		Name: "a provider port keeps its own addresses",
		Rows: elsewhere.With(Edit(providerVM, key("port_fip", "192.0.2.20")), Edit(distributedFIP, func(r *natRow) { r.LogicalPort = new("vm") })),
		Want: []string{vmLine4, vmLine6, fipLine},
	},
	{
		Name: "a port may have several",
		Rows: elsewhere.With(tenantVM, distributedFIP, Edit(distributedFIP, func(r *natRow) { r.UUID, r.ExternalIP = "fip2", "192.0.2.21" })),
		Want: []string{fipLine, "192.0.2.21 floating-ip flat " + fipMAC},
	},
	{
		Name:    "its network must be mapped",
		Rows:    elsewhere.With(tenantVM, Edit(distributedFIP, func(r *natRow) { r.ExternalIDs["neutron:fip_network_id"] = "far" })),
		Explain: why{"192.0.2.20": "neutron-far is not a provider network"},
	},
	{Name: "a centralised one stays while its port's binding moves", Rows: routed.With(Edit(remoteTenantVM, down), centralFIP), Want: withGateway(natLine)},
	{Name: "a centralised one goes when its VM has stopped", Rows: routed.With(Edit(remoteTenantVM, stopped), centralFIP), Want: withGateway(), Explain: why{"192.0.2.20": "its port is down"}},
	{Name: "a centralised one goes with its disabled port", Rows: routed.With(Edit(remoteTenantVM, disabled), centralFIP), Want: withGateway()},
	{Name: "a centralised one reaches an SR-IOV port", Rows: routed.With(Edit(tenantVM, ofType("external"), stopped), centralFIP), Want: withGateway(natLine)},
	{Name: "a centralised one reaches an unbound port on a VLAN", Rows: routed.With(Edit(remoteTenantVM, stopped, key("network_name", "neutron-vlan")), centralFIP), Want: withGateway(natLine)},
	{Name: "a centralised one reaches whoever answers for an unplaced port", Rows: routed.With(Edit(tenantVM, stopped, requested(""), addresses("unknown")), centralFIP), Want: withGateway(natLine)},
	{Name: "a centralised one needs the interface", Rows: routed.With(remoteTenantVM, centralFIP, Edit(tenantLink, disabled)), Want: withGateway()},
	{Name: "a distributed one needs the interface", Rows: elsewhere.With(tenantVM, distributedFIP, Edit(tenantLink, disabled)), Explain: why{"192.0.2.20": "interface on its port's network is disabled"}},
	{Name: "a distributed one needs its port enabled", Rows: elsewhere.With(Edit(tenantVM, disabled), distributedFIP)},
	{Name: "a distributed one needs its router enabled", Rows: elsewhere.With(tenantVM, distributedFIP, disabledRouter), Explain: why{"192.0.2.20": "the router is disabled"}},
	{Name: "a distributed one needs the gateway enabled", Rows: elsewhere.With(tenantVM, distributedFIP, Edit(gatewayOut, disabled))},
	{Name: "a distributed one needs the gateway scheduled", Rows: routed.With(tenantVM, distributedFIP, unscheduled), Explain: why{"192.0.2.20": "scheduled on no chassis"}},
	{Name: "a subport's is with its parent", Rows: elsewhere.With(providerVM, Edit(tenantVM, subportOf("vm")), distributedFIP), Want: []string{vmLine4, vmLine6, fipLine}},
	{Name: "a pinned router's is centralised, MAC or not", Rows: pinnedCloud.With(tenantVM, Edit(distributedFIP, withoutGatewayPort)), Want: withGateway(natLine)},
	{
		Name: "a pinned router's is not with its port", Explain: why{"192.0.2.20": "pinned to chassis id-b"},
		Rows: pinnedCloud.With(tenantVM, Edit(distributedFIP, withoutGatewayPort), Edit(pinned, func(r *routerRow) { r.Options["chassis"] = "id-b" })),
	},
	{
		Name: "a pinned router's must have no gateway_port", Rows: pinnedCloud.With(distributedFIP),
		Want: withGateway("fault fip: gateway_port: OVN ignores a NAT row that has one on a pinned router; clear it, or upgrade Neutron"),
	},
	{Name: "a centralised one is not with its port", Rows: elsewhere.With(tenantVM, centralFIP), Explain: why{"192.0.2.20": "no external_mac"}},
	{Name: "a centralised one leaves with the gateway", Rows: elsewhere.With(remoteTenantVM, centralFIP), Explain: why{"192.0.2.20": "on chassis id-b"}},
	{
		Name: "without gateway_port it takes the router's gateway",
		Rows: routed.With(remoteTenantVM, Edit(centralFIP, withoutGatewayPort)), Want: withGateway(natLine),
	},
	{
		Name: "gateway_port may name a port that is gone",
		Rows: routed.With(remoteTenantVM, Edit(centralFIP, func(r *natRow) { r.GatewayPort = new("lrp-gw2") })), Want: withGateway(),
	},
	{Name: "without a port it is centralised", Rows: routed.With(Edit(distributedFIP, func(r *natRow) { r.LogicalPort = nil })), Want: withGateway(natLine)},
}

var (
	secondGateway = Edit(gateway, func(r *routerPortRow) {
		r.UUID, r.Name, r.Networks = "lrp-gw2", "lrp-gw2", []string{"198.51.100.5/24"}
		r.ExternalIDs["neutron:network_name"] = "neutron-vlan"
	})
	secondLine  = "198.51.100.5 gateway tagged " + gatewayMAC
	tenantCloud = routed.With(remoteTenantVM)
	allTenant   = withGateway(subnet4, subnet6, tenant4, tenant6)
	noSNAT      = intent.Policy{Tenants: intent.TenantsAll, RequireNoSNAT: true}
	scoped      = intent.Policy{Tenants: intent.TenantsAll, AddressScopes: []string{"x", "blue"}}
)

func routerName(name string) *routerPortRow {
	return Edit(gateway, func(r *routerPortRow) { r.ExternalIDs["neutron:router_name"] = name })
}

var routerCases = []Case{
	{Name: "tenant exposure off gives the gateway and no tenant address", Rows: routed.With(tenantVM), Want: withGateway(), Explain: why{"3fff:1::5": "tenant networks are not exposed"}},
	{Name: "a gateway elsewhere gives nothing", Rows: elsewhere.With(tenantVM), Policy: hosts, Explain: why{"192.0.2.5": "on chassis id-b"}},
	{Name: "a gateway without status gives nothing", Rows: tenantCloud.With(Edit(gateway, func(r *routerPortRow) { r.Status = nil })), Policy: hosts},
	{Name: "a gateway that has lost its chassis gives nothing", Rows: tenantCloud.With(unscheduled), Policy: hosts},
	{Name: "an HA chassis group schedules it too", Rows: routed.With(Edit(unscheduled, func(r *routerPortRow) { r.HAChassisGroup = new("group") })), Want: withGateway()},
	{Name: "a disabled router gives nothing", Rows: tenantCloud.With(disabledRouter, centralFIP), Policy: hosts, Explain: why{"192.0.2.5": "the router is disabled"}},
	{Name: "a disabled gateway port gives nothing", Rows: tenantCloud.With(Edit(gatewayOut, disabled), centralFIP), Policy: hosts},
	{Name: "a disabled router port gives nothing", Rows: tenantCloud.With(Edit(gateway, func(r *routerPortRow) { r.Enabled = new(false) })), Policy: hosts},
	{Name: "a disabled interface hides its subnets", Rows: tenantCloud.With(Edit(tenantLink, disabled)), Policy: hosts, Want: withGateway(), Explain: why{"198.18.0.5": "interface is disabled"}},
	{Name: "a pinned router is on its chassis", Rows: pinnedCloud, Policy: hosts, Want: allTenant},
	{Name: "a router is not pinned by a host name", Rows: pinnedCloud.With(Edit(pinned, func(r *routerRow) { r.Options["chassis"] = here })), Policy: hosts},
	{Name: "an interface of DVR counts", Rows: tenantCloud.With(Edit(tenantLink, key("device_owner", "network:router_interface_distributed"))), Policy: hosts, Want: allTenant},
	{Name: "an interface of L3 HA counts", Rows: tenantCloud.With(Edit(tenantLink, key("device_owner", "network:ha_router_replicated_interface"))), Policy: hosts, Want: allTenant},
	{Name: "a disabled tenant port is not announced", Rows: routed.With(Edit(remoteTenantVM, disabled)), Policy: hosts, Want: withGateway(subnet4, subnet6)},
	{
		Name: "a provider network behind the router is left to its ports' nodes", Policy: hosts, Want: withGateway(),
		Rows: routed.With(Edit(tenantLink, key("network_name", "neutron-vlan")), Edit(remoteTenantVM, key("network_name", "neutron-vlan"))),
	},
	{Name: "a gateway without addresses gives nothing", Rows: tenantCloud.With(Edit(gateway, func(r *routerPortRow) { r.Networks = nil })), Policy: hosts},
	{Name: "a gateway whose switch is gone gives nothing", Rows: tenantCloud.Without("ext"), Policy: hosts},
	{Name: "hosts on any chassis are announced", Rows: tenantCloud, Policy: hosts, Want: allTenant, Explain: why{"198.18.0.5": "exposed as tenant-port"}},
	{Name: "the router's name may have the prefix", Rows: tenantCloud.With(routerName("neutron-r")), Policy: hosts, Want: allTenant},
	{Name: "the router's name may be missing", Rows: tenantCloud.With(routerName("")), Policy: hosts, Want: allTenant},
	{Name: "subnets are announced in place of hosts", Rows: tenantCloud, Policy: subnets, Want: withGateway(subnet4+" announced", subnet6+" announced")},
	{Name: "a tenant port must be up", Rows: routed.With(Edit(remoteTenantVM, down)), Policy: hosts, Want: withGateway(subnet4, subnet6)},
	{Name: "a tenant virtual port is announced", Rows: routed.With(Edit(remoteTenantVM, ofType("virtual"))), Policy: hosts, Want: allTenant},
	{Name: "a tenant port may have unknown addresses", Rows: routed.With(Edit(remoteTenantVM, addresses("unknown"))), Policy: hosts, Want: allTenant},
	{Name: "the interface must be up", Rows: tenantCloud.With(Edit(tenantLink, down)), Policy: hosts, Want: withGateway(), Explain: why{"198.18.0.5": "interface is down"}},
	{Name: "only router interfaces count", Rows: tenantCloud.With(Edit(tenantLink, key("device_owner", "network:router_gateway"))), Policy: hosts, Want: withGateway()},
	{
		Name: "a host outside the routed subnets is not announced", Rows: tenantCloud.With(Edit(tenantLink, key("cidrs", "198.18.0.1/24"))),
		Policy: hosts, Want: withGateway(subnet4, tenant4), Explain: why{"3fff:1::5": "in no exposed subnet"},
	},
	{
		Name: "a subnet needs a gateway address of its family", Rows: tenantCloud.With(Edit(gateway, func(r *routerPortRow) { r.Networks = []string{"192.0.2.5/24"} })),
		Policy: hosts, Want: []string{gateway4, subnet4, tenant4}, Explain: why{"3fff:1::5": "no address of this family"},
	},
	{
		Name: "a gateway on a project's own VLAN is not exposed", Rows: tenantCloud.With(secondGateway), Policy: hosts, PrivateVLANs: true,
		Want: allTenant, Explain: why{"198.51.100.5": "VLAN 100 of storage is not in provider_vlans"},
	},
	{
		Name: "a project's own VLAN behind the router is a tenant network", Policy: subnets, PrivateVLANs: true,
		Rows: routed.With(Edit(tenantLink, key("network_name", "neutron-vlan"))), Want: withGateway(subnet4+" announced", subnet6+" announced"),
	},
	{Name: "the first of two gateways carries the subnets", Rows: tenantCloud.With(secondGateway), Policy: hosts, Want: append(slices.Clone(allTenant), secondLine)},
	{
		Name:   "only global addresses pass GUA-only",
		Rows:   tenantCloud.With(Edit(tenantLink, key("cidrs", "198.18.0.1/24 3fff:1::1/64 fd00::1/64 2001:db8:1::1/64"))),
		Policy: intent.Policy{Tenants: intent.TenantsGUA}, Want: withGateway(subnet6, tenant6),
	},
	{Name: "SNAT is ignored unless asked", Rows: tenantCloud.With(snat("198.18.0.0/24")), Policy: hosts, Want: allTenant},
	{Name: "SNAT hides its subnet", Rows: tenantCloud.With(snat("198.18.0.0/24")), Policy: noSNAT, Want: withGateway(subnet6, tenant6), Explain: why{"198.18.0.5": "SNAT"}},
	{Name: "SNAT of all IPv4 leaves IPv6", Rows: tenantCloud.With(snat("0.0.0.0/0")), Policy: noSNAT, Want: withGateway(subnet6, tenant6)},
	{Name: "SNAT of the interface address hides its subnet", Rows: tenantCloud.With(snat("198.18.0.1")), Policy: noSNAT, Want: withGateway(subnet6, tenant6)},
	{Name: "SNAT of another subnet hides nothing", Rows: tenantCloud.With(snat("198.18.1.0/24")), Policy: noSNAT, Want: allTenant},
	{
		Name: "scopes are of the interface, by family", Rows: tenantCloud.With(Edit(tenantLink, key("subnet_pool_addr_scope4", "blue"), key("subnet_pool_addr_scope6", "red"))),
		Policy: scoped, Want: withGateway(subnet4, tenant4), Explain: why{"3fff:1::5": "scope red is not in address_scopes"},
	},
	{
		Name: "no scope fails the filter, which spares provider addresses", Rows: routed.With(providerVM, tenantVM, distributedFIP),
		Policy: scoped, Want: withGateway(vmLine4, vmLine6, fipLine),
	},
	{
		Name: "the same prefix on a second network is reported, and its hosts stay hidden",
		Rows: tenantCloud.With(inside("if2"), vm("vm2", "net2", "198.18.0.6/24"), Edit(tenantLink, key("network_name", "neutron-net2"), key("cidrs", "198.18.0.1/24"),
			func(r *portRow) { r.UUID, r.Name = "if2", "if2" })),
		Policy: hosts, Want: append(slices.Clone(allTenant), "fault if2: 198.18.0.0/24 is already exposed for another network, through if"),
	},
}

var (
	providerLB    = routed.With(Edit(vipPort, key("network_name", "neutron-ext")), Edit(octavia, lbKey("neutron:vip", "192.0.2.50"), serving("192.0.2.50:80")))
	providerLBVIP = "192.0.2.50 load-balancer flat"
	lbWithFIP     = Edit(octavia, lbKey("neutron:vip_fip", "192.0.2.20"), serving("192.0.2.20:80"))
	lbFIP         = Edit(distributedFIP, func(r *natRow) { r.LogicalPort = new("lb-port") })
)

var balancerCases = []Case{
	{Name: "a provider VIP is at the gateway", Rows: providerLB, Want: withGateway(providerLBVIP)},
	{Name: "a provider VIP leaves with the gateway", Rows: providerLB.With(remoteGateway), Explain: why{"192.0.2.50": "gateway of router r"}},
	{
		Name: "lr_ref may list routers, and there may be more VIPs",
		Rows: providerLB.With(Edit(octavia, lbKey("lr_ref", "neutron-q,neutron-r"), lbKey("neutron:vip", "192.0.2.50"), lbKey("neutron:additional_vips", "2001:db8:100::50,192.0.2.51,192.0.2.52"),
			serving("192.0.2.50:80", "192.0.2.51:80", "[2001:db8:100::50]:80"))),
		Explain: why{"192.0.2.52": "no listener"},
		Want:    withGateway(providerLBVIP, "192.0.2.51 load-balancer flat", "2001:db8:100::50 load-balancer flat"),
	},
	{
		Name: "a provider VIP needs its router on that network", Rows: providerLB.With(Edit(vipPort, key("network_name", "neutron-vlan"))),
		Want: withGateway(), Explain: why{"192.0.2.50": "no port on the VIP's network"},
	},
	{Name: "a floating IP of a VIP that nothing serves", Rows: routed.With(vipPort, octavia, Edit(lbFIP, func(r *natRow) { r.ExternalMAC = nil })), Want: withGateway()},
	{Name: "outside the gateway's subnets, nothing answers ARP", Rows: routed.With(forwarding("tcp", "203.0.113.60:22")), Want: withGateway("203.0.113.60 port-forwarding flat " + gatewayMAC)},
	{Name: "a tenant VIP is announced as a host", Rows: routed.With(vipPort, octavia), Policy: hosts, Want: withGateway(subnet4, subnet6, "198.18.0.50 load-balancer flat behind 198.18.0.0/24")},
	{Name: "a tenant VIP needs tenant exposure", Rows: routed.With(vipPort, octavia), Want: withGateway()},
	{Name: "a tenant VIP passes the filters", Rows: routed.With(vipPort, octavia), Policy: intent.Policy{Tenants: intent.TenantsGUA}, Want: withGateway(subnet6)},
	{Name: "a tenant VIP is covered by its announced subnet", Rows: routed.With(vipPort, octavia), Policy: subnets, Want: withGateway(subnet4+" announced", subnet6+" announced")},
	{Name: "a floating IP with a MAC is at the gateway", Rows: routed.With(vipPort, lbWithFIP, lbFIP), Want: withGateway(natLine)},
	{Name: "a floating IP without a MAC is at the gateway", Rows: routed.With(vipPort, lbWithFIP, Edit(lbFIP, func(r *natRow) { r.ExternalMAC = nil })), Want: withGateway(natLine)},
	{Name: "empty vips withdraw the VIP and its floating IP", Rows: routed.With(vipPort, lbFIP, Edit(lbWithFIP, func(r *loadBalancerRow) { r.VIPs = nil })), Policy: hosts, Want: withGateway(subnet4, subnet6)},
	{
		Name: "a missing VIP port withdraws the VIP and its floating IP", Rows: routed.With(lbWithFIP, lbFIP), Policy: hosts,
		Want: withGateway(subnet4, subnet6, "fault fip: logical_port: there is no port lb-port", `fault lb: neutron:vip_port_id: there is no port "lb-port"`), Explain: why{"198.18.0.50": "there is no port"},
	},
	{
		Name: "port forwardings share an address", Rows: routed.With(forwarding("tcp", "192.0.2.60:22", "192.0.2.60:80"), forwarding("udp", "192.0.2.60:53")),
		Want: withGateway("192.0.2.60 port-forwarding flat"),
	},
	{Name: "the last port forwarding keeps the address", Rows: routed.With(forwarding("tcp"), forwarding("udp", "192.0.2.60:53")), Want: withGateway("192.0.2.60 port-forwarding flat")},
	{Name: "a port forwarding may be IPv6", Rows: routed.With(forwarding("tcp", "[2001:db8:100::60]:22")), Want: withGateway("2001:db8:100::60 port-forwarding flat")},
	{Name: "a port forwarding takes the gateway on its subnet", Rows: routed.With(secondGateway, forwarding("tcp", "198.51.100.60:22")), Want: withGateway(secondLine, "198.51.100.60 port-forwarding tagged")},
	{
		Name: "a port forwarding may be from a project's own external network", PrivateVLANs: true,
		Rows: routed.With(secondGateway, forwarding("tcp", "192.0.2.60:22")),
		Want: withGateway("fault pf-floatingip-x-tcp: 192.0.2.60 is not exposed: no row names its network, " +
			"and its router also has a gateway on a network that is not known to be the operator's"),
	},
	{Name: "a port forwarding leaves with the gateway", Rows: elsewhere.With(forwarding("tcp", "192.0.2.60:22"))},
}

func beside(bad *portRow, fault string) Case {
	return Case{Name: fault, Rows: cloud.With(vip, bad), Want: []string{vipLine, "fault vm: " + fault}}
}

var faultCases = []Case{
	beside(Edit(providerVM, addresses()), "addresses: the column is empty"),
	beside(Edit(providerVM, addresses("zz 192.0.2.10")), `addresses: "zz" is not an Ethernet address`),
	beside(Edit(providerVM, addresses(vmMAC+" 192.0.2.300")), `addresses: "192.0.2.300" is not an IP address`),
	beside(Edit(providerVM, addresses(vmMAC+" 224.0.0.1")), `addresses: "224.0.0.1" is not the unicast address of a host`),
	beside(Edit(providerVM, key("cidrs", "192.0.2.10/33")), `neutron:cidrs: "192.0.2.10/33" is not an IP address`),
	{Name: "a bad row of another chassis is not reported", Rows: cloud.With(vip, Edit(providerVM, requested(there), addresses("zz"))), Want: []string{vipLine}, Explain: why{"192.0.2.10": "not an Ethernet address"}},
	{Name: "a localnet port with a reserved tag", Rows: cloud.With(vip, localnet("tagged", "storage", 4095)), Want: []string{vipLine, "fault tagged: tag: 4095 is not a VLAN that a device can have"}},
	{
		Name: "a floating IP without its network", Rows: routed.With(tenantVM, Edit(centralFIP, func(r *natRow) { r.ExternalIDs = nil })),
		Want: withGateway("fault fip: neutron:fip_network_id: the key is missing"),
	},
	{Name: "a floating IP without its port", Rows: routed.With(centralFIP), Want: withGateway("fault fip: logical_port: there is no port tenant-vm")},
	{
		Name: "a gateway with a bad MAC", Rows: routed.With(vip, Edit(gateway, func(r *routerPortRow) { r.MAC = "zz" })),
		Want: []string{vipLine, `fault lrp-gw: mac: "zz" is not an Ethernet address`},
	},
	{
		Name: "an interface that would be a default route", Rows: routed.With(Edit(tenantLink, key("cidrs", "198.18.0.1/0"))), Policy: subnets,
		Want: withGateway(`fault if: neutron:cidrs: "198.18.0.1/0" is not the unicast address of a host`),
	},
	{Name: "a port forwarding with a bad key", Rows: routed.With(forwarding("tcp", "x:22")), Want: withGateway(`fault pf-floatingip-x-tcp: vips: "x:22" is not an IP address`)},
}

var megabyte = strings.Repeat("x", 1<<20)

var absurdCases = []Case{
	beside(Edit(providerVM, addresses(vmMAC+strings.Repeat(" 192.0.2.10", 2000))), "addresses: more items than the limit of 1024"),
	beside(Edit(providerVM, addresses(vmMAC+strings.Repeat(" 192.0.2.10", 10_000))), "addresses: 110017 bytes are more than the limit of 65536"),
	beside(Edit(providerVM, addresses(slices.Repeat([]string{vmMAC}, 10_000)...)), "addresses: more items than the limit of 1024"),
	beside(Edit(providerVM, key("cidrs", megabyte)), "neutron:cidrs: 1048576 bytes are more than the limit of 65536"),
	beside(Edit(providerVM, requested(megabyte)), "requested-chassis: 1048576 bytes are more than the limit of 65536"),
	beside(Edit(providerVM, func(r *portRow) { r.Name = megabyte }), "name: 1048576 bytes are more than the limit of 255"),
	{Name: "a huge value that is only shown does no harm", Rows: cloud.With(Edit(providerVM, key("port_name", megabyte))), Want: bothVM},
}
