//go:build lab && full

package neutron_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

// twoGateways is a router with a gateway on each of two nodes.
type twoGateways struct {
	*neutron.Cloud
	lab                    *lab.Lab
	public, second, inside *neutron.Network
	router                 *neutron.Router
	// gateways is by node.
	gateways []*neutron.Port
	agents   []*lab.Agent
}

func newTwoGateways(t *testing.T, central, sameNetwork bool) *twoGateways {
	s := &twoGateways{lab: lab.New(t)}
	node := lab.NodeSpec{Mappings: "public:br-ex,second:br-second"}
	s.Cloud = neutron.Start(t, s.lab, lab.CloudSpec{Nodes: []lab.NodeSpec{node, node}, CentralFIPs: central})
	s.OfferGateways(s.Nodes[1])
	s.public = s.ProviderNetwork("public", neutron.Segment{Physnet: "public", Subnets: []string{"192.0.2.0/24", "2001:db8:100::/64"}})
	s.second = s.public
	if !sameNetwork {
		s.second = s.ProviderNetwork("second", neutron.Segment{Physnet: "second", Subnets: []string{"198.51.100.0/24"}})
	}
	s.inside = s.TenantNetwork("inside", "198.19.0.0/24", "3fff:1::/64")
	s.router = s.DefaultRouter("router", s.inside, s.public, s.second)

	s.gateways = s.router.Gateways()
	slices.SortFunc(s.gateways, func(a, b *neutron.Port) int { return a.Addrs[0].Compare(b.Addrs[0]) })
	return s
}

// forEachDriver runs work with each underlay driver on both nodes.
func (s *twoGateways) forEachDriver(work func(driver string)) {
	// This comes last, since Neutron may schedule the gateways anew at any change to the router.
	for i, gateway := range s.gateways {
		s.NBCtl("lrp-set-gateway-chassis", "lrp-"+gateway.ID, s.Nodes[i].SystemID, "100")
	}
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		s.agents = nil
		for _, node := range s.Nodes {
			s.agents = append(s.agents, node.StartAgent(lab.AgentSpec{Driver: driver}))
		}
		work(driver)
		for _, agent := range s.agents {
			agent.WaitReady()
			agent.Stop()
		}
	}
}

func (s *twoGateways) expect(what string, placements ...neutron.Placement) {
	for i, gateway := range s.gateways {
		placements = append(placements, at(s.Nodes[i], gateway.Addrs...))
	}
	neutron.Judge{Cloud: s.Cloud}.Wait(what, placements...)
}

func (s *twoGateways) expectExplanation(node int, addr netip.Addr, want string) {
	s.lab.Eventually(fmt.Sprintf("explain %v to say %q", addr, want), func() error {
		if out, _ := s.Nodes[node].Try("ovn-bgp-agent", "explain", addr.String()); !strings.Contains(out, want) {
			return fmt.Errorf("it printed %s", out)
		}
		return nil
	})
}

// setInRows sets a column in the Northbound rows of a table that meet a condition.
func (s *twoGateways) setInRows(table, condition, setting string) {
	for id := range strings.FieldsSeq(s.NBCtl("--bare", "--columns=_uuid", "find", table, condition)) {
		s.NBCtl("--wait=sb", "set", table, id, setting)
	}
}

func (s *twoGateways) setGatewayPort(fip *neutron.FloatingIP, value string) {
	s.setInRows("NAT", "external_ip="+fip.Addr.String(), "gateway_port="+value)
}

// uuidOf returns the UUID of the Logical_Router_Port of a node's gateway.
func (s *twoGateways) uuidOf(node int) string {
	return s.NBCtl("get", "Logical_Router_Port", "lrp-"+s.gateways[node].ID, "_uuid")
}

func TestTwoGatewaysInOneSubnet(t *testing.T) {
	s := newTwoGateways(t, true, true)
	member := s.inside.Server("member", s.Nodes[1])
	forwarding := s.public.FloatingIP(nil)
	forwarding.Forward(member.Port)
	balanced := []netip.Addr{forwarding.Addr}
	for _, port := range s.public.LoadBalancer(member.Port, s.public.Subnets...).Ports {
		balanced = append(balanced, port.Addrs...)
	}
	balanced = append(balanced, s.public.FloatingIP(s.inside.LoadBalancer(member.Port, s.inside.Subnets[0]).Ports[0]).Addr)

	var named []*neutron.FloatingIP
	for i := range s.Nodes {
		named = append(named, s.public.FloatingIP(s.inside.Server(fmt.Sprint("named", i), s.Nodes[0]).Port))
		s.setGatewayPort(named[i], s.uuidOf(i))
	}
	// Where this one answers is ovn-northd's choice, which only the Judge's packets can tell.
	s.setGatewayPort(s.public.FloatingIP(s.inside.Server("unnamed", s.Nodes[0]).Port), "[]")

	s.forEachDriver(func(driver string) {
		s.setInRows("Logical_Router_Static_Route", `nexthop!=""`, "output_port=[]")
		s.expect("with " + driver + " and the default routes that ovn-northd has placed")
		for i, node := range s.Nodes {
			other := 1 - i
			s.setInRows("Logical_Router_Static_Route", `nexthop!=""`, "output_port=lrp-"+s.gateways[i].ID)
			s.expect("with "+driver+" and the default routes at "+node.Name,
				at(node, balanced...), at(node, named[i].Addr), nowhere(named[other].Addr))
			s.expectExplanation(other, forwarding.Addr, "OVN serves it at gateway lrp-"+s.gateways[i].ID)
			s.expectExplanation(other, named[other].Addr, "sends the replies through lrp-"+s.gateways[i].ID)
		}
	})
}

func TestTwoGatewaysOnTwoNetworks(t *testing.T) {
	for _, central := range []bool{true, false} {
		t.Run(fmt.Sprint("central=", central), func(t *testing.T) {
			s := newTwoGateways(t, central, false)
			s.router.Update(neutron.Attrs{"routes": []neutron.Attrs{{"destination": lab.ClientIPv4 + "/32", "nexthop": s.second.Subnets[0].Gateway}}})
			fip := s.second.FloatingIP(s.inside.Server("floating", s.Nodes[0]).Port)
			forwarding := s.second.FloatingIP(nil)
			forwarding.Forward(s.inside.Server("forwarded", s.Nodes[0]).Port)
			translator := 0
			if central {
				translator = 1
			}

			s.forEachDriver(func(driver string) {
				// Neutron 26 names the router's first gateway in every row.
				s.setGatewayPort(fip, s.uuidOf(0))
				s.expect("with "+driver+" and gateway_port on another network", nowhere(fip.Addr), at(s.Nodes[1], forwarding.Addr))
				s.expectExplanation(0, fip.Addr, "which is on another network")
				for _, value := range []string{"[]", s.uuidOf(1)} {
					s.setGatewayPort(fip, value)
					s.expect("with "+driver+" and gateway_port="+value, at(s.Nodes[translator], fip.Addr))
				}
			})
		})
	}
}
