package sb

import (
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// The rows of the tests have the columns and keys that ovn-northd makes of
// Neutron's, as far as the drivers read them. Names serve as UUIDs.

const (
	vmMAC      = "fa:16:3e:00:00:01"
	gatewayMAC = "fa:16:3e:00:00:02"
)

var (
	hosts = intent.Policy{Tenants: intent.TenantsAll}

	// cloud has a flat provider network, a VLAN one and one that is not mapped here.
	cloud = drivertest.Rows{
		&datapathRow{UUID: "ext"},
		&chassisRow{UUID: "here", Name: "id-a", Hostname: "a.example.org"},
		&chassisRow{UUID: "there", Name: "id-b", Hostname: "b.example.org"},
		localnet("flat", "ext", "public", nil), localnet("tagged", "vlan", "storage", new(100)), localnet("unmapped", "far", "elsewhere", nil),
	}

	providerVM     = vm("vm", "ext", "192.0.2.10/24 2001:db8:100::10/64")
	tenantVM       = vm("tenant-vm", "net", "198.18.0.5/24 3fff:1::5/64")
	remoteTenantVM = drivertest.Edit(tenantVM, on("there"))

	gateway = &bindingRow{
		UUID: "cr-lrp-gw", LogicalPort: "cr-lrp-gw", Type: "chassisredirect", Datapath: "r", Chassis: new("here"),
		MAC: []string{gatewayMAC + " 192.0.2.5/24 2001:db8:100::5/64"}, ExternalIDs: map[string]string{"neutron:is_ext_gw": "True"},
	}
	routerR       = &datapathRow{UUID: "r", ExternalIDs: map[string]string{"name": "neutron-router", "name2": "edge", "logical-router": "row"}}
	remoteGateway = drivertest.Edit(gateway, on("there"))
	gatewayInside = patchPort("lrp-gw", "r", "gw", gateway.MAC[0])
	gatewayOut    = patchPort("gw", "ext", "lrp-gw", "router")
	linkInside    = patchPort("lrp-if", "r", "if", vmMAC+" 198.18.0.1/24 3fff:1::1/64")
	linkOut       = patchPort("if", "net", "lrp-if", "router")

	// routed adds a router whose gateway is here, and elsewhere one whose is not.
	routed    = cloud.With(routerR, gateway, gatewayInside, gatewayOut, linkInside, linkOut)
	elsewhere = routed.With(remoteGateway)
)

// What the rows above give.
const (
	vmLine4  = "192.0.2.10 port flat"
	vmLine6  = "2001:db8:100::10 port flat proxy [2001:db8:100::]"
	fipLine  = "192.0.2.20 floating-ip flat"
	gateway4 = "192.0.2.5 gateway flat " + gatewayMAC
	gateway6 = "2001:db8:100::5 gateway flat " + gatewayMAC + " proxy [2001:db8:100::]"
	subnet4  = "198.18.0.0/24 via 192.0.2.5/24 flat"
	subnet6  = "3fff:1::/64 via 2001:db8:100::5/64 flat"
	tenant4  = "198.18.0.5 tenant-port flat behind 198.18.0.0/24"
	tenant6  = "3fff:1::5 tenant-port flat behind 3fff:1::/64"
)

func withGateway(lines ...string) []string { return append(lines, gateway4, gateway6) }

func localnet(name, datapath, physnet string, tag *int) *bindingRow {
	return &bindingRow{
		UUID: name, LogicalPort: name, Type: "localnet", Datapath: datapath, Tag: tag,
		MAC: []string{"unknown"}, Options: map[string]string{"network_name": physnet},
	}
}

// vm is up on this chassis.
func vm(name, datapath, cidrs string) *bindingRow {
	entry := vmMAC
	for cidr := range strings.FieldsSeq(cidrs) {
		ip, _, _ := strings.Cut(cidr, "/")
		entry += " " + ip
	}
	return &bindingRow{
		UUID: name, LogicalPort: name, Datapath: datapath, Chassis: new("here"), Up: new(true),
		MAC: []string{entry}, PortSecurity: []string{entry}, Options: map[string]string{"requested-chassis": "a.example.org"},
		ExternalIDs: map[string]string{"neutron:cidrs": cidrs, "neutron:host_id": "a.example.org", "neutron:port_name": "my " + name},
	}
}

func vipPort(datapath, cidrs string) *bindingRow {
	return drivertest.Edit(vm("lb-port", datapath, cidrs), stopped, requested(""), mac(), key("port_name", "ovn-lb-vip-lb"))
}

func patchPort(name, datapath, peer, entry string) *bindingRow {
	return &bindingRow{
		UUID: name, LogicalPort: name, Type: "patch", Datapath: datapath, MAC: []string{entry},
		Options: map[string]string{"peer": peer}, ExternalIDs: map[string]string{},
	}
}

// nat gives the gateway's switch port entries, from pairs of a port and its addresses.
func nat(pairs ...string) *bindingRow {
	return drivertest.Edit(gatewayOut, func(r *bindingRow) {
		for i := 0; i < len(pairs); i += 2 {
			r.NATAddresses = append(r.NATAddresses, gatewayMAC+" "+pairs[i+1]+` is_chassis_resident("`+pairs[i]+`")`)
		}
	})
}

func down(r *bindingRow)    { r.Up = new(false) }
func unbound(r *bindingRow) { r.Chassis = nil }

// stopped is what OVN and Neutron make of a port that stays unplugged.
func stopped(r *bindingRow) {
	r.Up, r.Chassis = new(false), nil
	delete(r.ExternalIDs, "neutron:host_id")
}

func requested(hosts string) func(*bindingRow) {
	return func(r *bindingRow) { r.Options["requested-chassis"] = hosts }
}

// disabled is the flow that ovn-northd gives such a port.
func disabled(port string) *flowRow {
	return &flowRow{UUID: "drop-" + port, Match: `inport == "` + port + `"`, Actions: failPortSecurity}
}

// pin turns a side of a router's link into that of a router on this chassis.
func pin(r *bindingRow) { r.Type, r.Chassis = "l3gateway", new("here") }

func octavia(vips ...string) *loadBalancerRow {
	r := &loadBalancerRow{UUID: "lb", Name: "lb", RouterGroup: new("routers"), VIPs: map[string]string{}}
	for _, vip := range vips {
		r.VIPs[vip] = "198.18.0.5:80"
	}
	return r
}

func on(chassis string) func(*bindingRow)     { return func(r *bindingRow) { r.Chassis = &chassis } }
func mac(entries ...string) func(*bindingRow) { return func(r *bindingRow) { r.MAC = entries } }
func ofType(name string) func(*bindingRow)    { return func(r *bindingRow) { r.Type = name } }

func key(name, value string) func(*bindingRow) {
	return func(r *bindingRow) { r.ExternalIDs["neutron:"+name] = value }
}

func scopes(v4, v6 string) func(*bindingRow) {
	return func(r *bindingRow) {
		key("subnet_pool_addr_scope4", v4)(r)
		key("subnet_pool_addr_scope6", v6)(r)
	}
}

// migrating gives a port a second chassis. Neutron asks for the one with the UUID
// requested, and the VM has resumed on the one with the name activated, if any.
func migrating(from, to, requested, activated string) func(*bindingRow) {
	return func(r *bindingRow) {
		r.Chassis, r.Additional, r.Requested = &from, []string{to}, &requested
		r.Options = map[string]string{driver.ActivatedOption: activated}
	}
}
