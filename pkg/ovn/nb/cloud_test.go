package nb

import (
	"strings"

	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// The rows of the tests have the columns and keys that Neutron writes, as far as
// the driver reads them. Names serve as UUIDs.

const (
	here  = "a.example.org"
	there = "b.example.org"

	vmMAC      = "fa:16:3e:00:00:01"
	gatewayMAC = "fa:16:3e:00:00:02"
	fipMAC     = "fa:16:3e:00:00:03"
)

var (
	hosts   = intent.Policy{Tenants: intent.TenantsAll}
	subnets = intent.Policy{Tenants: intent.TenantsAll, AdvertiseSubnets: true}

	// cloud has a flat provider network, a VLAN one, one that is not mapped here,
	// and a tenant network.
	cloud = drivertest.Rows{
		network("ext"), on("ext", "flat"), localnet("flat", "public", 0),
		network("vlan"), on("vlan", "tagged"), localnet("tagged", "storage", 100),
		network("far"), on("far", "unmapped"), localnet("unmapped", "elsewhere", 0),
		network("net"),
	}

	providerVM = vm("vm", "ext", "192.0.2.10/24 2001:db8:100::10/64")
	tenantVM   = vm("tenant-vm", "net", "198.18.0.5/24 3fff:1::5/64")
	vip        = drivertest.Edit(vm("vip", "ext", "192.0.2.30/24"), func(r *portRow) {
		r.Type, r.Options = "virtual", map[string]string{"virtual-ip": "192.0.2.30"}
	})
	vipPort = drivertest.Edit(vm("lb-port", "net", "198.18.0.50/24"), down, requested(""), key("host_id", ""), addresses())

	gateway = &routerPortRow{
		UUID: "lrp-gw", Name: "lrp-gw", MAC: gatewayMAC, Networks: []string{"2001:db8:100::5/64", "192.0.2.5/24"},
		GatewayChassis: []string{"candidate"}, Status: map[string]string{"hosting-chassis": "id-a"},
		ExternalIDs: map[string]string{"neutron:network_name": "neutron-ext", "neutron:router_name": "r", "neutron:is_ext_gw": "True"},
	}
	gatewayOut = &portRow{UUID: "gw", Name: "gw", Type: "router", Up: new(true), Addresses: []string{"router"}, ExternalIDs: map[string]string{
		"neutron:cidrs": "192.0.2.5/24 2001:db8:100::5/64", "neutron:network_name": "neutron-ext",
		"neutron:device_owner": "network:router_gateway",
	}}
	remoteGateway = drivertest.Edit(gateway, func(r *routerPortRow) { r.Status["hosting-chassis"] = "id-b" })
	routerR       = &routerRow{
		UUID: "r", Name: "neutron-r", Ports: []string{"lrp-gw", "lrp-gw2", "lrp-if", "lrp-if2"}, NAT: []string{"fip", "fip2", "snat"},
		Enabled: new(true), Options: map[string]string{}, ExternalIDs: map[string]string{"neutron:router_name": "edge"},
	}
	tenantLink = &portRow{UUID: "if", Name: "if", Type: "router", Up: new(true), Addresses: []string{"router"}, ExternalIDs: map[string]string{
		"neutron:cidrs": "198.18.0.1/24 3fff:1::1/64", "neutron:network_name": "neutron-net",
		"neutron:device_owner": "network:router_interface",
	}}

	// routed adds a router whose gateway is here, and elsewhere one whose is not.
	routed    = cloud.With(routerR, gateway, gatewayOut, tenantLink, inside("if"))
	elsewhere = routed.With(remoteGateway)

	distributedFIP = &natRow{
		UUID: "fip", Type: "dnat_and_snat", ExternalIP: "192.0.2.20", LogicalIP: "198.18.0.5",
		LogicalPort: new("tenant-vm"), ExternalMAC: new(fipMAC), GatewayPort: new("lrp-gw"),
		ExternalIDs: map[string]string{"neutron:fip_network_id": "ext", "neutron:fip_id": "floating", "neutron:fip_port_id": "tenant-vm"},
	}
	centralFIP = drivertest.Edit(distributedFIP, func(r *natRow) { r.ExternalMAC = nil })

	octavia = &loadBalancerRow{
		UUID: "lb", Name: "lb", VIPs: map[string]string{"198.18.0.50:80": "198.18.0.5:80"},
		ExternalIDs: map[string]string{"lr_ref": "neutron-r", "neutron:vip": "198.18.0.50", "neutron:vip_port_id": "lb-port"},
	}
)

// What the rows above give.
const (
	vmLine4  = "192.0.2.10 port flat " + vmMAC
	vmLine6  = "2001:db8:100::10 port flat " + vmMAC + " proxy [2001:db8:100::]"
	vipLine  = "192.0.2.30 virtual-port flat"
	fipLine  = "192.0.2.20 floating-ip flat " + fipMAC
	natLine  = "192.0.2.20 floating-ip flat " + gatewayMAC
	gateway4 = "192.0.2.5 gateway flat " + gatewayMAC
	gateway6 = "2001:db8:100::5 gateway flat " + gatewayMAC + " proxy [2001:db8:100::]"
	subnet4  = "198.18.0.0/24 via 192.0.2.5/24 flat"
	subnet6  = "3fff:1::/64 via 2001:db8:100::5/64 flat"
	tenant4  = "198.18.0.5 tenant-port flat behind 198.18.0.0/24"
	tenant6  = "3fff:1::5 tenant-port flat behind 3fff:1::/64"
)

func withGateway(lines ...string) []string { return append(lines, gateway4, gateway6) }

func network(id string) *switchRow { return &switchRow{UUID: id, Name: "neutron-" + id} }

// on puts a localnet port on a switch.
func on(network, port string) *ovsdb.Referrer { return &ovsdb.Referrer{UUID: port, Owner: network} }

// inside is the router's side of an interface.
func inside(port string) *routerPortRow {
	return &routerPortRow{UUID: "lrp-" + port, Name: "lrp-" + port}
}

func localnet(name, physnet string, tag int) *portRow {
	r := &portRow{UUID: name, Name: name, Type: "localnet", Addresses: []string{"unknown"}, Options: map[string]string{"network_name": physnet}}
	if tag != 0 {
		r.Tag = &tag
	}
	return r
}

// vm is up on this chassis.
func vm(name, network, cidrs string) *portRow {
	entry := vmMAC
	for cidr := range strings.FieldsSeq(cidrs) {
		ip, _, _ := strings.Cut(cidr, "/")
		entry += " " + ip
	}
	return &portRow{
		UUID: name, Name: name, Up: new(true), Enabled: new(true), Addresses: []string{entry}, PortSecurity: []string{entry},
		Options:     map[string]string{"requested-chassis": here},
		ExternalIDs: map[string]string{"neutron:cidrs": cidrs, "neutron:network_name": "neutron-" + network, "neutron:host_id": here, "neutron:port_name": "my " + name},
	}
}

func snat(logicalIP string) *natRow {
	return &natRow{UUID: "snat", Type: "snat", ExternalIP: "192.0.2.5", LogicalIP: logicalIP}
}

func forwarding(protocol string, vips ...string) *loadBalancerRow {
	r := &loadBalancerRow{
		UUID: "pf-" + protocol, Name: "pf-floatingip-x-" + protocol, VIPs: map[string]string{},
		ExternalIDs: map[string]string{"neutron:router_name": "neutron-r"},
	}
	for _, vip := range vips {
		r.VIPs[vip] = "198.18.0.5:22"
	}
	return r
}

func down(r *portRow) { r.Up = new(false) }

func disabled(r *portRow) { r.Enabled = new(false) }

// stopped is what Neutron makes of a port that stays down.
func stopped(r *portRow) {
	down(r)
	delete(r.ExternalIDs, "neutron:host_id")
}

func subportOf(parent string) func(*portRow) {
	return func(r *portRow) {
		r.ParentName, r.Tag, r.Options = &parent, new(42), nil
		delete(r.ExternalIDs, "neutron:host_id")
	}
}

func parents(names string) func(*portRow) {
	return func(r *portRow) { r.Options["virtual-parents"] = names }
}

// pairs adds allowed address pairs with the port's own MAC.
func pairs(addresses string) func(*portRow) {
	return func(r *portRow) { r.PortSecurity[0] += " " + addresses }
}

// bound returns Southbound bindings for these ports, all up.
func bound(ports ...string) *intent.Bindings {
	b := &intent.Bindings{}
	for _, port := range ports {
		name, parent, _ := strings.Cut(port, " at ")
		b.Ports = append(b.Ports, intent.Binding{Port: name, Up: true, VirtualParent: parent})
	}
	return b
}

func requested(hosts string) func(*portRow) {
	return func(r *portRow) { r.Options["requested-chassis"] = hosts }
}

func key(name, value string) func(*portRow) {
	return func(r *portRow) { r.ExternalIDs["neutron:"+name] = value }
}

func addresses(entries ...string) func(*portRow) { return func(r *portRow) { r.Addresses = entries } }

func ofType(name string) func(*portRow) { return func(r *portRow) { r.Type = name } }

// serving gives each address a listener with a member.
func serving(hostPorts ...string) func(*loadBalancerRow) {
	return func(r *loadBalancerRow) {
		for _, key := range hostPorts {
			r.VIPs[key] = "198.18.0.5:80"
		}
	}
}

func lbKey(name, value string) func(*loadBalancerRow) {
	return func(r *loadBalancerRow) { r.ExternalIDs[name] = value }
}
