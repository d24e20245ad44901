//go:build lab

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// linkedSite has a second physical network, inner, whose bridges an L2 link joins.
type linkedSite struct {
	*site
	// near and far are on a flat network there, one on each node.
	near, far *lab.VM
	agents    []*lab.Agent
}

const innerID = "5d1c1f0e-0000-4000-8000-000000000001"

func newLinkedSite(t *testing.T) *linkedSite {
	mappings := lab.NodeSpec{Mappings: "public:br-ex,inner:br-provider"}
	s := &linkedSite{site: newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{mappings, mappings}})}
	lab.Link(s.Nodes[0].Host, "inner", s.Nodes[1].Host, "inner")
	for _, node := range s.Nodes {
		node.AddTap("br-provider", "inner")
	}
	inner := s.ProviderNetwork(lab.NetworkSpec{Name: innerID, Physnet: "inner", Subnets: []string{"198.19.7.0/24", "2001:db8:7::/64"}})
	s.near, s.far = inner.VM("near", s.Nodes[0]), inner.VM("far", s.Nodes[1])
	return s
}

func (s *linkedSite) restartAll(spec lab.AgentSpec) {
	for _, agent := range s.agents {
		agent.Stop()
	}
	s.agents = []*lab.Agent{s.Nodes[0].StartAgent(spec), s.Nodes[1].StartAgent(spec)}
	s.agent = s.agents[0]
}

// expectLeftAlone requires that nothing of the agent's is on a bridge.
func (s *site) expectLeftAlone(bridge string) {
	s.t.Helper()
	s.Eventually(bridge+" to be left alone", func() error {
		found := slices.DeleteFunc(hostState(s.node), func(line string) bool { return !strings.Contains(line, bridge) || line == "up "+bridge })
		if filters := s.node.Run("tc", "filter", "show", "dev", bridge, "ingress"); len(found) > 0 || filters != "" {
			return fmt.Errorf("it has %q and the filters %q", found, filters)
		}
		return nil
	})
}

func (s *site) waitUnserved(want map[string]string) {
	s.t.Helper()
	s.waitStatus(fmt.Sprint("readiness, and the unserved networks ", want), func(st status.Status) bool {
		got := map[string]string{}
		for _, n := range st.UnservedNetworks {
			got[n.ID] = n.Reason
		}
		return st.Ready && fmt.Sprint(got) == fmt.Sprint(want)
	})
}

func TestAnUnservedNetworkKeepsItsOwnLink(t *testing.T) {
	t.Parallel()
	for driver, configs := range map[string]map[string]string{
		lab.DriverNB: {"deny_physnets = inner": "denied", "allow_prefixes = 192.0.2.0/24+, 2001:db8:100::/64+": "not-allowed"},
		lab.DriverSB: {"allow_physnets = public": "not-allowed", "deny_networks = " + innerID: "denied"},
	} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := newLinkedSite(t)
			atLeaf := s.Leaf.Wire(s.node.LeafDevice)
			for config, reason := range configs {
				// The network is served at first, and so has something to lose.
				s.restartAll(lab.AgentSpec{Driver: driver})
				s.Client.WaitPing(s.near.Addrs()...)

				s.restartAll(lab.AgentSpec{Driver: driver, Config: config})
				s.waitUnserved(map[string]string{innerID: reason})
				s.expectLeftAlone("br-provider")
				s.waitWithdrawn(s.near.Addrs()...)
				s.Client.WaitPing(s.vm.Addrs()...)

				for _, vm := range []*lab.VM{s.near, s.far} {
					vm.Run("ip", "neighbour", "flush", "all")
				}
				s.near.WaitPing(s.far.Addrs()...)
				atLeaf.Take()
				s.near.Ping(s.far.IPv4, 3)
				s.near.Ping(s.far.IPv6, 3)
				for _, frame := range atLeaf.Take() {
					if slices.ContainsFunc(s.far.Addrs(), func(ip netip.Addr) bool { return strings.Contains(string(frame), string(ip.AsSlice())) }) {
						t.Errorf("with %s, a frame between the two VMs was at the leaf", config)
					}
				}
			}
		})
	}
}

func TestABridgeWithoutIPv6LosesItsWiringToo(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.node.Sysctl("net.ipv6.conf.br-ex.disable_ipv6", "1")
	s.start(lab.AgentSpec{Config: "deny_prefixes = ::/0+"})
	s.waitRoutes(s.vm.IPv4)
	s.agent.Stop()
	s.start(lab.AgentSpec{Config: "deny_physnets = public"})
	s.expectLeftAlone("br-ex")
}

func TestOfTwoOverlappingNetworksEveryNodeServesTheSameOne(t *testing.T) {
	mappings := lab.NodeSpec{Mappings: "public:br-ex,second:br-provider"}
	onBothDrivers(t, lab.CloudSpec{Nodes: []lab.NodeSpec{mappings, mappings}}, func(s *site, driver string) {
		// The second node has a VM of the losing network alone, with the address of the winner's VM.
		twin := s.ProviderNetwork(lab.NetworkSpec{Name: "copy", Physnet: "second", Subnets: lab.PublicNetwork.Subnets[:1]}).VM("twin", s.Nodes[1])
		sink := s.Sink(s.vm.Host, twin.Host)
		s.start(lab.AgentSpec{Driver: driver})
		s.waitUnserved(map[string]string{"copy": "provider-subnet"})
		first := s.node
		s.node = s.Nodes[1]
		s.start(lab.AgentSpec{Driver: driver})
		s.waitUnserved(map[string]string{"copy": "provider-subnet"})
		s.waitFault("network copy", "overlaps 192.0.2.0/24 of the provider network public")
		s.expectLeftAlone("br-provider")

		s.Leaf.WaitRoute(twin.IPv4, first)
		s.Client.WaitPing(s.vm.IPv4)
		s.Client.Probe(twin.IPv4)
		sink.ExpectOnly(lab.Arrival(s.Client, s.vm.IPv4, s.vm.Host))
	})
}

func TestARouterKeepsWorkingThroughItsServedGateway(t *testing.T) {
	spec := lab.CloudSpec{Nodes: []lab.NodeSpec{{Mappings: "public:br-ex,inner:br-provider"}}}
	onBothDrivers(t, spec, func(s *site, driver string) {
		tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24"}})
		s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes, NoSNAT: true}, tenant)
		server := tenant.VM("server", s.node)
		// By its name, this gateway comes first.
		s.ProviderNetwork(lab.NetworkSpec{Name: "inner", Physnet: "inner", Subnets: []string{"198.19.7.0/24"}})
		s.NBCtl("lrp-add", "neutron-r", "lrp-a", "fa:16:3e:ff:00:01", "198.19.7.5/24",
			"--", "set", "Logical_Router_Port", "lrp-a", `external_ids:"neutron:is_ext_gw"=True`, `external_ids:"neutron:network_name"=neutron-inner`,
			"--", "lrp-set-gateway-chassis", "lrp-a", s.node.SystemID,
			"--", "lsp-add", "neutron-inner", "a", "--", "lsp-set-type", "a", "router", "--", "lsp-set-addresses", "a", "router",
			"--", "lsp-set-options", "a", "router-port=lrp-a")
		s.start(lab.AgentSpec{Driver: driver, Config: exposeTenants + "deny_physnets = inner"})
		s.waitRefused(refusals{"198.19.7.5/32": "denied"})
		s.Client.WaitPing(server.IPv4)
		s.expectLeftAlone("br-provider")
	})
}

// A project's VLAN network needs no VLAN device to be left alone, so this runs on any kernel.
func TestAProjectsVLANNetworkIsNotServed(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{}, func(s *site, driver string) {
		private := func(name string, tag int, subnet string) *lab.VM {
			return s.ProviderNetwork(lab.NetworkSpec{Name: name, VLAN: tag, Subnets: []string{subnet}}).VM(name, s.node)
		}
		red, blue := private("red", 300, "198.19.7.0/24"), private("blue", 301, "198.19.7.0/24")
		// The third has chosen an address outside the cloud.
		thief := private("thief", 302, "203.0.113.0/24")
		s.Client.AddAddress("eth0", thief.IPv4.String()+"/24")
		sink := s.Sink(red.Host, blue.Host, thief.Host, s.Client, s.node.Host)

		s.start(lab.AgentSpec{Driver: driver, Config: "provider_vlans =\n"})
		s.waitUnserved(map[string]string{"red": status.NotInProviderVLANs, "blue": status.NotInProviderVLANs, "thief": status.NotInProviderVLANs})
		s.waitFault("provider_vlans", "not set")
		s.expectExplanation(thief.IPv4, 1, "VLAN 302 of public is not in provider_vlans")
		s.vm.WaitPing(thief.IPv4)
		if routes := s.Leaf.Routes(); len(routes) != len(s.vm.Addrs()) {
			s.t.Errorf("the leaf holds %v", routes)
		}
		if lines := slices.DeleteFunc(hostState(s.node), func(line string) bool { return !strings.HasPrefix(line, "flow ") }); len(lines) != 2 {
			s.t.Errorf("the flows are %q, want only the two of the flat network", lines)
		}

		// Even a VM that knows the node's MAC gets nothing routed.
		red.Run("ip", "neighbour", "replace", "198.19.7.1", "lladdr", s.node.MAC("br-ex").String(), "dev", "eth0")
		red.Probe(client4, s.node.IPv4, s.vm.IPv4)
		s.Client.Probe(red.IPv4)
		s.vm.Probe(red.IPv4, thief.IPv4)
		sink.ExpectOnly(lab.Arrival(s.vm.Host, thief.IPv4, s.Client))
	})
}

func TestStretchedSubnetsNeedAGatewayOnTheOperatorsVLAN(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})
	for i, tag := range []int{100, 300} {
		name := fmt.Sprint("vlan", tag)
		external := s.ProviderNetwork(lab.NetworkSpec{Name: name, VLAN: tag, Subnets: []string{fmt.Sprintf("198.19.%d.0/24", 10+i)}})
		s.addSubnets(s.Router(lab.RouterSpec{Name: name, External: external, Gateways: s.Nodes, NoSNAT: true}), "behind-"+name, fmt.Sprintf("198.19.%d.0/24", 20+i))
	}
	s.Sync()
	s.node.WriteAgentConfig(lab.AgentSpec{Driver: lab.DriverStretched, Config: "provider_vlans =\n"})
	s.expectCommand(1, withConfig(), "provider_vlans = public:100:100, public:300:300")

	s.start(lab.AgentSpec{Driver: lab.DriverStretched, Config: "provider_vlans = public:100:199\n"})
	st := s.waitStatus("readiness", func(st status.Status) bool { return st.Ready })
	if len(st.Exposed) != 1 || st.Exposed[0].Prefix.String() != "198.19.20.0/24" {
		t.Errorf("exposed: %+v", st.Exposed)
	}
	s.expectExplanation(addr("198.19.21.5"), 1, "VLAN 300 of public is not in provider_vlans")
}
