//go:build lab

package evpn

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const vrfMethod = "exposing_method = vrf\nexpose_tenant_networks = true\nevpn_local_ip = " + endpoint + "\n"

// site is a provider network with a VM, and a tenant VM behind a router.
type site struct {
	network    *lab.Network
	router     *lab.Router
	vm, tenant *lab.VM
}

// addSite gives every site the same addresses.
func (f *fabric) addSite(name string, vlan int, v *vpn) site {
	s := site{network: f.ProviderNetwork(lab.NetworkSpec{Name: name, Subnets: providerSubnets, VLAN: vlan})}
	f.annotate("Logical_Switch", s.network.Switch, "type", "l3", "vni", v.vni.String())
	s.vm = s.network.VM(name+"-vm", f.node)
	// It has to learn its IPv6 router from an advertisement.
	s.vm.Run("ip", "-6", "route", "del", "default")
	gateways := s.network.Gateways()
	f.NBCtl("--id=@v4", "create", "DHCP_Options", "cidr="+providerSubnets[0], fmt.Sprint("options:router=", gateways[0]),
		"--", "--id=@v6", "create", "DHCP_Options", fmt.Sprintf("cidr=%q", providerSubnets[1]),
		fmt.Sprintf("options:router=%q", gateways[1]), `options:dns_server="{2001:db8::53, 2001:db8::54}"`,
		"--", "set", "Logical_Switch_Port", s.vm.Name, "dhcpv4_options=@v4", "dhcpv6_options=@v6")
	inside := f.TenantNetwork(lab.NetworkSpec{Name: name + "-inside", Subnets: tenantSubnets})
	s.router = f.Router(lab.RouterSpec{Name: name + "-router", External: s.network, Gateways: f.Nodes, NoSNAT: true}, inside)
	s.tenant = inside.VM(name+"-tenant", f.node)
	return s
}

func TestGuestTwoTenantsWithTheSameAddress(t *testing.T) {
	f := newFabric(t)
	var red, blue site
	lab.Parallel(func() { red = f.addSite("red", 0, f.red) }, func() { blue = f.addSite("blue", 123, f.blue) })
	f.start(lab.DriverNB, vrfMethod)
	f.exchange(f.red, red.vm)
	f.exchange(f.blue, blue.vm)

	// explain sums up the address in each VNI, and fails on a step of the other tenant.
	explain := func() string {
		var x status.Explanation
		if err := json.Unmarshal([]byte(f.agent.Ctl("explain", "--json", red.vm.IPv4.String())), &x); err != nil {
			t.Fatal(err)
		}
		var lines []string
		for _, in := range x.InEachVNI() {
			lines = append(lines, fmt.Sprintf("VNI %d announced %t;", in.VNI, in.Announced))
			for _, step := range in.Steps {
				if other := map[bool]string{true: "blue-vm", false: "red-vm"}[in.VNI == f.red.vni]; step.OK && strings.Contains(step.Object, other) {
					t.Errorf("VNI %d has the step %+v", in.VNI, step)
				}
			}
		}
		return strings.Join(lines, " ")
	}
	f.waitText("the explanation", explain, []string{"VNI 1001 announced true; VNI 1002 announced true;"})

	f.step("a port of one comes and goes", func() {
		red.vm.Unplug()
		f.waitWithdrawn(f.red, red.vm.Addrs()...)
		f.exchange(f.blue, blue.vm)
		red.vm.Plug()
		f.waitRoutes(f.red, red.vm.Addrs()...)
	})
	f.step("a route in the way of one holds back only that one", func() {
		f.node.Sh("ip route replace %v dev br-1001 table 1001 proto static", red.vm.IPv4)
		f.waitText("the stages", func() (text string) {
			for _, e := range f.status().Exposed {
				text += fmt.Sprintln(e.Prefix.Addr(), e.VNI, e.Stage)
			}
			return text
		}, []string{fmt.Sprintln(red.vm.IPv4, 1001, status.Held), fmt.Sprintln(red.vm.IPv4, 1002, status.Announced)})
		f.waitText("the explanation", explain, []string{"VNI 1001 announced false; VNI 1002 announced true;"})
		f.node.Sh("ip route del %v dev br-1001 table 1001 proto static", red.vm.IPv4)
		f.waitExchange(f.red, red.vm)
	})
}
