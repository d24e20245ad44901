//go:build lab

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const exposeTenants = "expose_tenant_networks = true\n"

// onBothDrivers runs a test at a site of its own for each underlay driver.
func onBothDrivers(t *testing.T, spec lab.CloudSpec, test func(s *site, driver string)) {
	t.Parallel()
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, spec), driver)
		})
	}
}

// refusals maps a prefix to the reason.
type refusals map[string]string

// waitRefused waits until the agent is ready and refuses exactly these prefixes,
// and the leaf holds none of them.
func (s *site) waitRefused(want refusals) {
	s.t.Helper()
	s.waitStatus(fmt.Sprint("readiness, and the refusals ", want), func(st status.Status) bool {
		got := refusals{}
		for _, r := range st.Refused {
			got[r.Prefix.String()] = r.Reason
		}
		return st.Ready && maps.Equal(got, want)
	})
	for prefix := range want {
		s.Leaf.WaitPrefix(netip.MustParsePrefix(prefix))
	}
}

// addSubnets attaches a new tenant network to a router.
func (s *site) addSubnets(router *lab.Router, name string, subnets ...string) *lab.Network {
	s.t.Helper()
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: name, Subnets: subnets})
	router.Attach(tenant)
	return tenant
}

func (s *site) addRouter() *lab.Router {
	return s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes, NoSNAT: true})
}

func hostPrefix(ip netip.Addr) string { return state.HostPrefix(ip).String() }

func TestTenantsTakeNobodysTraffic(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{}, func(s *site, driver string) {
		router := s.addRouter()
		honest := s.addSubnets(router, "honest", "198.19.1.0/24", "3fff:1::/64").VM("honest", s.node)
		peer := s.public.VM("peer", s.node)
		peer.Unplug()
		s.NBCtl("lsp-set-addresses", peer.Name, fmt.Sprint(peer.HardwareAddr, " ", s.node.LeafIPv4, " ", s.node.LeafIPv6))
		s.start(lab.AgentSpec{Driver: driver, Config: exposeTenants + "metrics_address = " + monitoringAddress + "\n"})
		uplink4, uplink6 := netip.PrefixFrom(s.node.IPv4, 24).Masked().String(), netip.PrefixFrom(s.node.IPv6, 64).Masked().String()
		want := refusals{
			uplink4: "own-path", uplink6: "own-path", hostPrefix(s.node.LeafIPv4): "own-path", hostPrefix(s.node.LeafIPv6): "own-path",
			"240.0.0.0/24": "reserved", "3fff:800::/24": "too-short", "192.0.2.0/25": "provider-subnet", "2001:db8:100::/56": "provider-subnet",
		}

		s.undisturbed(append(s.vm.Addrs(), honest.Addrs()...), func() {
			s.addSubnets(router, "uplink", uplink4, uplink6).VM("on-uplink", s.node)
			reserved := s.addSubnets(router, "odd", "240.0.0.0/24", "3fff:800::/24").VM("odd", s.node)
			peer.Plug()
			other := s.Router(lab.RouterSpec{Name: "other", External: s.public, Gateways: s.Nodes, NoSNAT: true})
			s.addSubnets(other, "provider", "192.0.2.0/25", "2001:db8:100::/56")
			s.waitRefused(want)
			s.waitWithdrawn(reserved.Addrs()...)
			s.expectExplanation(reserved.IPv4, 1, "NOT announced", "240.0.0.0/4")
		})
		s.expectExplanation(s.node.LeafIPv4, 1, "NOT announced", "the node's BGP peer")
		s.expectCommand(0, []string{"status"}, "State ready", uplink4, "the node's own address")
		s.expectPage("/metrics", http.StatusOK, `ovn_bgp_agent_refused_prefixes{reason="own-path"} 4`, `{reason="reserved"} 1`)

		// The host changes, and no row does.
		s.node.AddAddress("lo", "198.19.1.200/32", "3fff:1::200/128")
		taken := maps.Clone(want)
		taken["198.19.1.0/24"], taken["3fff:1::/64"] = "own-path", "own-path"
		s.waitRefused(taken)
		s.waitWithdrawn(honest.Addrs()...)
		s.node.Sh("ip address flush dev lo scope global")
		s.waitRefused(want)
		s.waitRoutes(honest.Addrs()...)
		s.Client.WaitPing(honest.Addrs()...)
	})
}

func TestTheOperatorChoosesWhatIsExposed(t *testing.T) {
	const secondID = "11111111-2222-4333-8444-555555555555"
	steady, busy := strings.Repeat("a", 32), strings.Repeat("b", 32)
	cloud := lab.CloudSpec{Nodes: []lab.NodeSpec{{Mappings: "public:br-ex,second:br-second"}}}
	onBothDrivers(t, cloud, func(s *site, driver string) {
		second := s.ProviderNetwork(lab.NetworkSpec{Name: secondID, Physnet: "second", Subnets: []string{"198.51.100.0/24"}})
		vm := second.VM("second", s.node)
		own := func(project string, vms ...*lab.VM) {
			for _, vm := range vms {
				s.NBCtl("--wait=sb", "set", "Logical_Switch_Port", vm.Name, `external_ids:"neutron:project_id"=`+project)
			}
		}
		own(steady, s.vm)
		own(busy, vm)
		spec := func(config string) lab.AgentSpec { return lab.AgentSpec{Driver: driver, Config: config + "\n"} }
		reload := func(config string) {
			s.reloadWith(spec(config))
		}
		s.start(spec(""))
		s.waitRoutes(vm.IPv4)

		s.node.WriteAgentConfig(spec("deny_projects = " + busy))
		s.expectCommand(0, withConfig("plan"), "remove route "+hostPrefix(vm.IPv4), "deny_projects has its project")
		s.node.WriteAgentConfig(spec(exposeTenants))
		s.expectCommand(0, withConfig("check"), "WARN tenants", "a subnet of its choice")

		s.waitRoutes(s.vm.Addrs()...)
		s.Client.WaitPing(s.vm.Addrs()...)
		routes, stream := s.Leaf.Watch(), s.Client.Stream(s.vm.IPv4)
		for config, reason := range map[string]string{
			"deny_prefixes = 198.51.100.0/24+":               "denied",
			"deny_networks = " + secondID:                    "denied",
			"deny_projects = " + busy:                        "denied",
			"deny_physnets = second":                         "denied",
			"allow_prefixes = 192.0.2.0/24+, 2001:db8::/32+": "not-allowed",
			"allow_projects = " + steady:                     "not-allowed",
			"allow_physnets = public":                        "not-allowed",
		} {
			reload(config)
			s.waitRefused(refusals{hostPrefix(vm.IPv4): reason})
			reload("")
			s.waitRoutes(vm.IPv4)
		}

		// The newcomer has the lower address, so it would win if nobody stayed.
		later := second.VM("later", s.node)
		own(busy, later)
		vm.Unplug()
		s.waitWithdrawn(vm.IPv4)
		for _, limit := range []string{"max_prefixes = 3", "max_prefixes_per_project = 1"} {
			before := s.waitStatus("an answer", func(status.Status) bool { return true })
			reload(limit)
			s.waitStatus("a pass", func(st status.Status) bool { return st.Passes > before.Passes })
			vm.Plug()
			s.waitRefused(refusals{hostPrefix(vm.IPv4): "limit"})
			s.agent.Restart()
			s.waitRefused(refusals{hostPrefix(vm.IPv4): "limit"})
			vm.Unplug()
			s.waitRefused(refusals{})
		}
		stream.ExpectNoLoss()
		expectKept(s.t, routes, append(s.vm.Addrs(), later.IPv4))

		vm.Plug()
		s.waitRefused(refusals{hostPrefix(vm.IPv4): "limit"})
		later.Unplug()
		s.waitRoutes(vm.IPv4)
	})
}

func TestNamesStayText(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{Daemons: lab.NorthdOnly}, func(s *site, driver string) {
		s.start(lab.AgentSpec{Driver: driver, Flags: []string{"--debug"}})
		s.waitRoutes(s.vm.Addrs()...)
		// Without ovn-northd, both databases can take the name for a port that is bound.
		s.Northd.Pause()
		const name = `"a\u001b]0;title\u0007\u009b2J\nb"`
		s.NBCtl("set", "Logical_Switch_Port", s.vm.Name, "name="+name)
		s.SBCtl("set", "Port_Binding", s.vm.Name, "logical_port="+name)
		s.agent.Restart()
		s.expectCommand(0, []string{"status"}, `a\x1b]0;title`)
		s.agent.WaitLog("]0;title")
		for _, text := range []string{
			s.agent.Ctl("status"), s.agent.Ctl("status", "--json"), s.agent.Ctl("explain", s.vm.IPv4.String()),
			s.agent.Ctl(withConfig("plan")...), s.agent.Log(),
		} {
			if strings.ContainsAny(text, "\x1b\a\u009b") || slices.ContainsFunc(strings.Split(text, "\n"), func(l string) bool { return strings.HasPrefix(l, "b ") }) {
				s.t.Errorf("a control character has got through: %q", text)
			}
		}
	})
}
