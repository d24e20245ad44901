package sb

import (
	"strings"

	. "ovn-bgp-agent/pkg/ovn/drivertest" //nolint:staticcheck // The tables read better without the qualifier.
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

type why = map[string]string

var bothVM = []string{vmLine4, vmLine6}

// vip has a second address, which is no address pair of its master.
var (
	vip = Edit(vm("vip", "ext", "192.0.2.30/24 2001:db8:100::30/64"), ofType("virtual"), func(r *bindingRow) {
		r.VirtualParent, r.Options = new("vm"), map[string]string{"virtual-ip": "192.0.2.30", "virtual-parents": "other,vm"}
	})
	master = Edit(providerVM, func(r *bindingRow) { r.PortSecurity[0] += " 192.0.2.30" })
)

const vipLine = "192.0.2.30 virtual-port flat"

var portCases = []Case{
	{
		Name: "a VLAN outside provider_vlans is not exposed", Rows: cloud.With(vm("vm", "vlan", "198.51.100.7/24")), PrivateVLANs: true,
		Explain: why{"198.51.100.7": "VLAN 100 of storage is not in provider_vlans"},
	},
	{Name: "a provider port has a proxy but no neighbour", Rows: cloud.With(providerVM), Want: bothVM, Explain: why{"192.0.2.10": "exposed as port"}},
	{Name: "a port takes its own network", Rows: cloud.With(vm("vm", "vlan", "198.51.100.7/24")), Want: []string{"198.51.100.7 port tagged"}},
	{Name: "an unmapped network is not exposed", Rows: cloud.With(vm("vm", "far", "203.0.113.7/24")), Explain: why{"203.0.113.7": "not a provider network"}},
	{Name: "a network of several segments uses the mapped one", Rows: cloud.With(localnet("a-segment", "ext", "elsewhere", nil), providerVM), Want: bothVM},
	{Name: "a bound port that is down is not exposed", Rows: cloud.With(Edit(providerVM, down)), Explain: why{"192.0.2.10": "the port is down"}},
	{Name: "a disabled port is not exposed", Rows: cloud.With(providerVM, disabled("vm")), Explain: why{"192.0.2.10": "the port is disabled"}},
	{Name: "a flow that drops only some packets disables nothing", Rows: cloud.With(providerVM, &flowRow{UUID: "f", Match: `inport == "vm" && nd_ra`, Actions: failPortSecurity}), Want: bothVM},
	{Name: "the source of a migration keeps the port while it is down", Rows: cloud.With(Edit(providerVM, down, requested("a.example.org,b.example.org"))), Want: bothVM},
	{
		Name: "the source while the VM runs there", Want: []string{vmLine4 + " leaving", vmLine6 + " leaving", fipLine + " leaving"},
		Rows: elsewhere.With(Edit(providerVM, migrating("here", "there", "here", "id-a")), Edit(tenantVM, migrating("here", "there", "here", "id-a")), vmFIP),
	},
	{
		Name: "the source once the VM has resumed", Want: []string{vmLine4 + " left", vmLine6 + " left", fipLine + " leaving"},
		Rows: elsewhere.With(Edit(providerVM, migrating("here", "there", "here", "id-b")), Edit(tenantVM, migrating("here", "there", "here", "id-b")), vmFIP),
	},
	{
		Name: "the source once Neutron has let it go", Want: []string{vmLine4 + " left", vmLine6 + " left", fipLine + " leaving"},
		Rows: elsewhere.With(Edit(providerVM, migrating("here", "there", "there", "")), Edit(tenantVM, migrating("here", "there", "there", "")), vmFIP),
	},
	{
		Name: "the destination before the VM has resumed", Want: []string{vmLine4 + " arriving", vmLine6 + " arriving", fipLine + " arriving"},
		Rows: elsewhere.With(Edit(providerVM, migrating("there", "here", "there", "")), Edit(tenantVM, migrating("there", "here", "there", "")), vmFIP),
	},
	{
		Name: "the destination once the VM has resumed", Want: []string{vmLine4 + " arrived", vmLine6 + " arrived", fipLine + " arriving"},
		Rows: elsewhere.With(Edit(providerVM, migrating("there", "here", "there", "id-a")), Edit(tenantVM, migrating("there", "here", "there", "id-a")), vmFIP),
	},
	{
		Name: "the destination once Neutron asks for it alone", Want: []string{vmLine4 + " claiming", vmLine6 + " claiming", fipLine + " claiming"},
		Rows: elsewhere.With(Edit(providerVM, migrating("there", "here", "here", "")), Edit(tenantVM, migrating("there", "here", "here", "")), vmFIP),
	},
	{Name: "a disabled virtual port still leads to its master", Rows: cloud.With(vip, master, disabled("vip")), Want: []string{vipLine, vmLine4, vmLine6}},
	{Name: "a virtual port goes with its disabled master", Rows: cloud.With(vip, master, disabled("vm")), Explain: why{"192.0.2.30": "disabled"}},
	{Name: "a port elsewhere is not exposed", Rows: cloud.With(Edit(providerVM, on("there"))), Explain: why{"192.0.2.10": "chassis id-b on host b.example.org"}},
	{Name: "an unbound port is not exposed", Rows: cloud.With(Edit(providerVM, unbound)), Explain: why{"192.0.2.10": "bound to no chassis"}},
	{Name: "an unregistered chassis holds nothing", Rows: cloud.Without("here").With(providerVM)},
	{
		Name: "a chassis that registers again is followed",
		Rows: cloud.Without("here").With(&chassisRow{UUID: "again", Name: "id-a"}, Edit(providerVM, on("again"))), Want: bothVM,
	},
	{
		Name: "a virtual port needs only its binding", Rows: cloud.With(Edit(providerVM, ofType("virtual"), down)),
		Want: []string{"192.0.2.10 virtual-port flat", "2001:db8:100::10 virtual-port flat proxy [2001:db8:100::]"},
	},
	{Name: "a virtual port elsewhere is not exposed", Rows: cloud.With(Edit(providerVM, ofType("virtual"), on("there")))},
	{Name: "unknown addresses come from the CIDRs", Rows: cloud.With(Edit(providerVM, mac("unknown"))), Want: bothVM},
	{Name: "a bare MAC does not hide the addresses", Rows: cloud.With(Edit(providerVM, mac("02:00:00:00:00:01", vmMAC+" 192.0.2.10"))), Want: []string{vmLine4}},
	{Name: "an external port is not exposed", Rows: cloud.With(Edit(providerVM, ofType("external")))},
}

var (
	vmFIP      = nat("tenant-vm", "192.0.2.20")
	centralFIP = nat("cr-lrp-gw", "192.0.2.20")
	fipOwner   = Edit(remoteTenantVM, key("port_fip", "192.0.2.20"))
	pinned     = cloud.With(routerR, Edit(gatewayInside, pin, key("is_ext_gw", "True")), Edit(linkInside, pin, key("is_ext_gw", "False")), Edit(linkOut, pin),
		Edit(gatewayOut, pin, func(r *bindingRow) { r.NATAddresses = []string{gatewayMAC + " 192.0.2.20", gatewayMAC + " 192.0.2.5"} }))
)

// gatewayOn is a second gateway of the router, which is active nowhere.
func gatewayOn(datapath string) []ovsdb.Model {
	inside := Edit(patchPort("lrp-gw2", "r", "gw2", gatewayMAC+" 198.51.100.5/24"), key("is_ext_gw", "True"))
	inside.Options["chassis-redirect-port"] = "cr-lrp-gw2"
	return []ovsdb.Model{inside, patchPort("gw2", datapath, "lrp-gw2", "router")}
}

const (
	mayBeAProjects = " is not exposed: no row names its network, and its router also has a gateway on a network that is not known to be the operator's"
	mayBeUnmapped  = " is not exposed: no row names its network, and it may be that of the router's gateway on a network that is not mapped here"
)

var floatingIPCases = []Case{
	{
		Name: "it may be from a project's own external VLAN", PrivateVLANs: true,
		Rows: elsewhere.With(gatewayOn("vlan")...).With(tenantVM, vmFIP), Want: []string{"fault gw: 192.0.2.20" + mayBeAProjects},
	},
	{
		Name: "or from a project's own external tunnel network",
		Rows: routed.With(gatewayOn("own")...).With(centralFIP), Want: withGateway("fault gw: 192.0.2.20" + mayBeAProjects),
	},
	{
		Name: "beside an unmapped network of the operator's, it must be in the gateway's subnet",
		Rows: routed.With(gatewayOn("far")...).With(nat("cr-lrp-gw", "192.0.2.20 203.0.113.20")), Want: withGateway(fipLine, "fault gw: 203.0.113.20"+mayBeUnmapped),
	},
	{Name: "a second provider network is not ambiguous", Rows: routed.With(gatewayOn("vlan")...).With(centralFIP), Want: withGateway(fipLine)},
	{Name: "a distributed one follows its port", Rows: elsewhere.With(tenantVM, vmFIP), Want: []string{fipLine}},
	{Name: "a distributed one is not at the gateway", Rows: routed.With(remoteTenantVM, vmFIP), Want: withGateway(), Explain: why{"192.0.2.20": "follows port tenant-vm: the port is bound to chassis id-b"}},
	{Name: "it goes when the binding is cleared first", Rows: elsewhere.With(Edit(tenantVM, unbound), vmFIP)},
	{Name: "it goes when the port is deleted first", Rows: elsewhere.With(vmFIP), Explain: why{"192.0.2.20": "does not exist"}},
	{Name: "it needs its port up", Rows: elsewhere.With(Edit(tenantVM, down), vmFIP), Explain: why{"192.0.2.20": "which is down"}},
	{Name: "a virtual port has one too", Rows: elsewhere.With(Edit(tenantVM, ofType("virtual")), vmFIP), Want: []string{fipLine}},
	{Name: "a port with unknown addresses has one too", Rows: elsewhere.With(Edit(tenantVM, mac("unknown")), vmFIP), Want: []string{fipLine}},
	{Name: "a port may have several", Rows: elsewhere.With(tenantVM, nat("tenant-vm", "192.0.2.20", "tenant-vm", "192.0.2.21")), Want: []string{fipLine, "192.0.2.21 floating-ip flat"}},
	{Name: "a port's name must match in full", Rows: elsewhere.With(tenantVM, nat("tenant-vm2", "192.0.2.20"))},
	{Name: "its network must be mapped", Rows: elsewhere.With(tenantVM, Edit(vmFIP, func(r *bindingRow) { r.Datapath = "far" }))},
	{
		Name: "a gateway brings all the centralised ones", Rows: routed.With(nat("cr-lrp-gw", "192.0.2.20 192.0.2.21", "cr-lrp-gw", "192.0.2.5")),
		Want: withGateway(fipLine, "192.0.2.21 floating-ip flat"),
	},
	{Name: "a distributed one needs its port enabled", Rows: elsewhere.With(tenantVM, vmFIP, disabled("tenant-vm"))},
	{Name: "a distributed one needs the gateway enabled", Rows: elsewhere.With(tenantVM, vmFIP, disabled("gw")), Explain: why{"192.0.2.20": "gateway port is disabled"}},
	{Name: "a distributed one needs the interface", Rows: elsewhere.With(tenantVM, vmFIP, disabled("if"))},
	{Name: "a centralised one stays while its port's binding moves", Rows: routed.With(centralFIP, Edit(fipOwner, unbound, down)), Want: withGateway(fipLine)},
	{Name: "a centralised one goes when its VM has stopped", Rows: routed.With(centralFIP, Edit(fipOwner, stopped)), Want: withGateway(), Explain: why{"192.0.2.20": "tenant-vm is down"}},
	{Name: "a centralised one goes with its disabled port", Rows: routed.With(centralFIP, fipOwner, disabled("tenant-vm")), Want: withGateway()},
	{Name: "a centralised one needs the interface", Rows: routed.With(centralFIP, fipOwner, disabled("if")), Want: withGateway()},
	{Name: "a pinned router's follow its gateway", Rows: pinned.With(fipOwner), Want: withGateway(fipLine)},
	{Name: "a pinned router's leave with it", Rows: pinned.With(tenantVM, Edit(gatewayInside, pin, on("there"), key("is_ext_gw", "True")))},
	{
		Name: "an interface that resides with the gateway is no floating IP", Want: withGateway(),
		Rows: routed.With(Edit(linkOut, func(r *bindingRow) {
			r.Datapath, r.NATAddresses = "vlan", []string{vmMAC + ` 198.18.0.1 is_chassis_resident("cr-lrp-gw")`}
		})),
	},
	{Name: "a gateway takes them all away", Rows: elsewhere.With(tenantVM, nat("cr-lrp-gw", "192.0.2.20 192.0.2.21"))},
}

var (
	tenantCloud = routed.With(remoteTenantVM)
	allTenant   = withGateway(subnet4, subnet6, tenant4, tenant6)
	onlySubnets = withGateway(subnet4, subnet6)
	scoped      = intent.Policy{Tenants: intent.TenantsAll, AddressScopes: []string{"blue", "green"}}
	ipv4Gateway = Edit(gateway, mac(gatewayMAC+" 192.0.2.5/24"))
)

var routerCases = []Case{
	{Name: "tenant exposure off gives only the gateway", Rows: routed.With(tenantVM), Want: withGateway()},
	{Name: "a gateway elsewhere gives nothing", Rows: elsewhere.With(tenantVM), Policy: hosts},
	{Name: "a gateway whose localnet port is gone gives nothing", Rows: tenantCloud.Without("flat"), Policy: hosts, Explain: why{"192.0.2.5": "not a provider network"}},
	{Name: "every subnet of an interface and its hosts are exposed", Rows: tenantCloud, Policy: hosts, Want: allTenant},
	{
		Name: "hosts are announced beside their subnets", Rows: tenantCloud, Policy: intent.Policy{Tenants: intent.TenantsAll, AdvertiseSubnets: true},
		Want: withGateway(subnet4+" announced", subnet6+" announced", tenant4, tenant6),
	},
	{Name: "a tenant VM must be bound", Rows: routed.With(Edit(tenantVM, unbound)), Policy: hosts, Want: onlySubnets},
	{Name: "a tenant VM must be up", Rows: routed.With(Edit(remoteTenantVM, down)), Policy: hosts, Want: onlySubnets},
	{Name: "a tenant VM must be enabled", Rows: tenantCloud.With(disabled("tenant-vm")), Policy: hosts, Want: onlySubnets},
	{Name: "a tenant virtual port must be bound", Rows: routed.With(Edit(tenantVM, ofType("virtual"), unbound, down)), Policy: hosts, Want: onlySubnets},
	{Name: "a disabled gateway port gives nothing", Rows: tenantCloud.With(disabled("gw"), centralFIP), Policy: hosts},
	{Name: "a disabled interface hides its subnets", Rows: tenantCloud.With(disabled("if")), Policy: hosts, Want: withGateway()},
	{Name: "a pinned router has tenant subnets too", Rows: pinned.With(remoteTenantVM), Policy: hosts, Want: append([]string{fipLine}, allTenant...)},
	{
		Name: "a provider network behind the router is left to its ports' nodes", Policy: hosts, Want: withGateway(),
		Rows: routed.With(Edit(linkOut, func(r *bindingRow) { r.Datapath = "vlan" }), Edit(remoteTenantVM, func(r *bindingRow) { r.Datapath = "vlan" })),
	},
	{Name: "a tenant port may have unknown addresses", Rows: routed.With(Edit(remoteTenantVM, mac("unknown"))), Policy: hosts, Want: allTenant},
	{Name: "a metadata port is not announced", Rows: routed.With(Edit(tenantVM, ofType("localport"), unbound)), Policy: hosts, Want: onlySubnets},
	{Name: "a host outside the routed subnets is not announced", Rows: routed.With(vm("tenant-vm", "net", "198.18.1.5/24")), Policy: hosts, Want: onlySubnets},
	{Name: "an interface with a chassis is no tenant link", Rows: tenantCloud.With(Edit(linkInside, on("there"))), Policy: hosts, Want: withGateway()},
	{
		Name: "an interface with a redirect port is no tenant link", Policy: hosts, Want: withGateway(),
		Rows: tenantCloud.With(Edit(linkInside, func(r *bindingRow) { r.Options["chassis-redirect-port"] = "cr-lrp-if" })),
	},
	{Name: "a subnet needs a gateway address of its family", Rows: tenantCloud.With(ipv4Gateway), Policy: hosts, Want: []string{gateway4, subnet4, tenant4}},
	{Name: "only global addresses pass GUA-only", Rows: tenantCloud, Policy: intent.Policy{Tenants: intent.TenantsGUA}, Want: withGateway(subnet6, tenant6)},
	{
		Name: "scopes are of the peer port, not of the VM", Rows: routed.With(Edit(linkOut, scopes("blue", "")), Edit(remoteTenantVM, scopes("", "blue"))),
		Policy: scoped, Want: withGateway(subnet4, tenant4), Explain: why{"3fff:1::5": "no address scope"},
	},
}

var (
	providerVIP = routed.With(vipPort("ext", "192.0.2.50/24"),
		&datapathGroupRow{UUID: "routers", Datapaths: []string{"q", "r"}}, &datapathGroupRow{UUID: "switches", Datapaths: []string{"ext", "net"}},
		&datapathGroupRow{UUID: "others", Datapaths: []string{"ext", "q"}})
	withVIP     = withGateway("192.0.2.50 load-balancer flat")
	byRouter    = octavia("192.0.2.50:80")
	served      = byRouter.VIPs
	tenantVIP   = providerVIP.With(vipPort("net", "198.18.0.50/24"), octavia("198.18.0.50:80"))
	floatingVIP = Edit(vipPort("net", "198.18.0.50/24"), key("port_fip", "192.0.2.20"))
	forwarding  = Edit(octavia("192.0.2.60:22"), func(r *loadBalancerRow) { r.Name = "pf-floatingip-11111111-2222-3333-4444-555555555555-tcp" })
)

var balancerCases = []Case{
	{Name: "a provider VIP follows its router group", Rows: providerVIP.With(byRouter), Want: withVIP},
	{Name: "the router group beats the switches", Rows: providerVIP.With(&loadBalancerRow{UUID: "lb", Name: "lb", VIPs: served, RouterGroup: new("others"), SwitchGroup: new("switches")}), Want: withGateway()},
	{Name: "switches come from ls_datapath_group", Rows: providerVIP.With(&loadBalancerRow{UUID: "lb", Name: "lb", VIPs: served, SwitchGroup: new("switches")}), Want: withVIP},
	{Name: "switches come from datapath_group", Rows: providerVIP.With(&loadBalancerRow{UUID: "lb", Name: "lb", VIPs: served, Group: new("switches")}), Want: withVIP},
	{Name: "switches come from datapaths", Rows: providerVIP.With(&loadBalancerRow{UUID: "lb", Name: "lb", VIPs: served, Datapaths: []string{"net", "ext"}}), Want: withVIP},
	{Name: "the provider switch ties it to no router", Rows: providerVIP.With(&loadBalancerRow{UUID: "lb", Name: "lb", VIPs: served, SwitchGroup: new("others")}), Want: withGateway()},
	{Name: "a provider VIP needs its load balancer", Rows: providerVIP, Want: withGateway(), Explain: why{"192.0.2.50": "bound to no chassis"}},
	{Name: "a provider VIP needs its port", Rows: providerVIP.Without("lb-port").With(byRouter), Want: withGateway()},
	{Name: "a provider VIP leaves with the gateway", Rows: providerVIP.With(byRouter, remoteGateway)},
	{
		Name: "the VIP's port may have any name, and a MAC", Want: withVIP,
		Rows: providerVIP.With(byRouter, Edit(vipPort("ext", "192.0.2.50/24"), key("port_name", "mine"), key("device_owner", "ovn-lb:vip"), mac(vmMAC+" 192.0.2.50"))),
	},
	{Name: "a VIP does not take the address of a stopped VM", Rows: providerVIP.With(byRouter, Edit(vm("lb-port", "ext", "192.0.2.50/24"), stopped)), Want: withGateway()},
	{Name: "a VIP on a tenant's own network is no provider address", Rows: providerVIP.With(byRouter, vipPort("isolated", "192.0.2.50/24")), Want: withGateway()},
	{Name: "a VIP without a listener is not exposed", Rows: providerVIP.With(octavia()), Want: withGateway()},
	{Name: "a tenant VIP is announced", Rows: tenantVIP, Policy: hosts, Want: withGateway(subnet4, subnet6, "198.18.0.50 load-balancer flat behind 198.18.0.0/24")},
	{Name: "a tenant VIP needs tenant exposure", Rows: tenantVIP, Want: withGateway()},
	{Name: "a VIP's floating IP is at the gateway", Rows: tenantVIP.With(floatingVIP, centralFIP, octavia("198.18.0.50:80", "192.0.2.20:80")), Want: withGateway(fipLine)},
	{Name: "a floating IP of a VIP that nothing serves", Rows: tenantVIP.With(floatingVIP, centralFIP), Want: withGateway()},
	{Name: "a port forwarding is at the gateway", Rows: providerVIP.With(forwarding), Want: withGateway("192.0.2.60 port-forwarding flat")},
	{
		Name: "a port forwarding and a VIP may be from a project's own external network", PrivateVLANs: true,
		Rows: providerVIP.With(gatewayOn("vlan")...).With(byRouter, Edit(forwarding, func(r *loadBalancerRow) { r.UUID = "pf" })),
		Want: withGateway("fault lb: 192.0.2.50"+mayBeAProjects, "fault "+forwarding.Name+": 192.0.2.60"+mayBeAProjects),
	},
	{Name: "a port forwarding leaves with the gateway", Rows: providerVIP.With(forwarding, remoteGateway), Explain: why{"192.0.2.60": "follows the gateway"}},
}

var faultCases = []Case{
	{Name: "a port with a bad address", Rows: routed.With(Edit(providerVM, mac(vmMAC+" x"))), Want: withGateway(`fault vm: mac: "x" is not an IP address`)},
	{Name: "a bad row of another chassis is not reported", Rows: routed.With(Edit(providerVM, mac("x"), on("there"))), Want: withGateway()},
	{
		Name: "a bad NAT entry spares the others", Rows: routed.With(tenantVM, nat("tenant-vm", "192.0.2.20", "cr-lrp-gw", "x", "remote", "y")),
		Want: withGateway(fipLine, `fault gw: nat_addresses: "x" is not an IP address, in the entry for cr-lrp-gw`),
	},
	{Name: "a gateway without its switch port", Rows: routed.Without("gw").With(providerVM), Want: []string{vmLine4, vmLine6, "fault cr-lrp-gw: the gateway has no port on a switch"}},
	{Name: "an interface without its peer", Rows: tenantCloud.Without("if"), Policy: hosts, Want: withGateway("fault lrp-if: peer: there is no port if")},
}

var absurdCases = []Case{
	{Name: "a megabyte", Rows: routed.With(Edit(providerVM, mac(strings.Repeat("x", 1<<20)))), Want: withGateway("fault vm: mac: 1048576 bytes are more than the limit of 65536")},
	{
		Name: "10,000 NAT addresses", Rows: routed.With(nat("cr-lrp-gw", strings.Repeat("192.0.2.20 ", 10_000))),
		Want: withGateway("fault gw: nat_addresses: more items than the limit of 8192, in the entry for cr-lrp-gw"),
	},
}

const (
	stretched4 = "198.18.0.0/24 via 192.0.2.5/24 announced"
	stretched6 = "3fff:1::/64 via 2001:db8:100::5/64 announced"
)

func onVLAN(r *bindingRow) { r.Datapath = "vlan" }

var bothStretched = []string{stretched4, stretched6}

var stretchedCases = []Case{
	{Name: "subnets and nothing else are announced", Rows: routed.With(providerVM, tenantVM, vmFIP), Want: bothStretched, Explain: why{"198.18.0.5": "subnet 198.18.0.0/24 is exposed"}},
	{Name: "the gateway may be on the operator's VLAN", Rows: routed.With(Edit(gatewayOut, onVLAN)), Want: bothStretched},
	{Name: "but not on a project's", Rows: routed.With(Edit(gatewayOut, onVLAN)), PrivateVLANs: true, Explain: why{"198.18.0.5": "not in provider_vlans"}},
	{Name: "the gateway may be elsewhere", Rows: elsewhere, Want: bothStretched},
	{Name: "the router may be pinned", Rows: pinned, Want: bothStretched},
	{Name: "the gateway port must be enabled", Rows: routed.With(disabled("gw")), Explain: why{"198.18.0.5": "disabled"}},
	{Name: "the interface must be enabled", Rows: routed.With(disabled("if"))},
	{Name: "the gateway may be unbound", Rows: routed.With(Edit(gateway, unbound)), Want: bothStretched},
	{Name: "no mapping is needed", Rows: routed.Without("flat"), Want: bothStretched},
	{Name: "the tenant options are not read", Rows: routed, Policy: intent.Policy{Tenants: intent.TenantsGUA}, Want: bothStretched},
	{Name: "a router needs a gateway", Rows: routed.Without("cr-lrp-gw", "lrp-gw"), Explain: why{"198.18.0.5": "lrp-if not exposed"}},
	{Name: "a gateway needs addresses", Rows: routed.With(Edit(gateway, mac(gatewayMAC)))},
	{Name: "a subnet needs a gateway address of its family", Rows: routed.With(ipv4Gateway), Want: []string{stretched4}},
	{Name: "subnets follow the interface's addresses", Rows: routed.With(Edit(linkInside, mac(vmMAC+" 198.18.1.1/24"))), Want: []string{"198.18.1.0/24 via 192.0.2.5/24 announced"}},
	{Name: "an interface that shares the gateway's address is skipped", Rows: routed.With(Edit(linkInside, mac(vmMAC+" 192.0.2.5/24 198.18.0.1/24")))},
	{Name: "without scopes the switch ports are not needed", Rows: routed.Without("gw", "if"), Want: bothStretched},
	{
		Name: "scopes must be equal on both sides", Rows: routed.With(Edit(gatewayOut, scopes("blue", "blue")), Edit(linkOut, scopes("blue", "green"))),
		Policy: scoped, Want: []string{stretched4}, Explain: why{"3fff:1::5": "different address scopes"},
	},
	{Name: "scopes must be listed", Rows: routed.With(Edit(gatewayOut, scopes("red", "")), Edit(linkOut, scopes("red", ""))), Policy: scoped},
	{Name: "a missing switch port has no scope", Rows: routed.Without("gw").With(Edit(linkOut, scopes("blue", "blue"))), Policy: scoped},
	{
		Name: "the same prefix behind two routers is reported",
		Rows: routed.With(patchPort("lrp-if2", "r2", "if2", vmMAC+" 198.18.0.1/24"), Edit(gateway, mac(gatewayMAC+" 192.0.2.6/24"),
			func(r *bindingRow) { r.UUID, r.LogicalPort, r.Datapath = "cr-lrp-gw2", "cr-lrp-gw2", "r2" })),
		Want: []string{stretched4, stretched6, "fault lrp-if2: 198.18.0.0/24 is already exposed for another network, through lrp-if"},
	},
	{Name: "a bad interface is reported", Rows: routed.With(Edit(linkInside, mac(vmMAC+" x"))), Want: []string{`fault lrp-if: mac: "x" is not an IP address`}},
}
