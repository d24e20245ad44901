//go:build lab

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// uuidOf returns a UUID that repeats one digit.
func uuidOf(digit string) string {
	return strings.ReplaceAll("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", "x", digit)
}

func withoutDashes(id string) string { return strings.ReplaceAll(id, "-", "") }

// unusual spells an ID as neither Neutron nor the configuration does.
func unusual(id string) string { return strings.ToUpper(withoutDashes(id)) }

// setNeutronKey sets one of Neutron's external_ids on a port, and waits for its binding.
func (s *site) setNeutronKey(port, key, value string) {
	s.NBCtl("--wait=sb", "set", "Logical_Switch_Port", port, fmt.Sprintf(`external_ids:"neutron:%s"=%q`, key, value))
}

// routerPortOn returns the port by which a router is attached to a tenant network.
func (s *site) routerPortOn(n *lab.Network) string {
	return strings.TrimSpace(s.NBCtl("--bare", "--columns=name", "find", "Logical_Switch_Port", "type=router",
		`external_ids:"neutron:network_name"=`+n.Switch))
}

func TestAnIDCountsInAnySpelling(t *testing.T) {
	network, port, project, scope := uuidOf("a"), uuidOf("b"), uuidOf("c"), uuidOf("d")
	onBothDrivers(t, lab.CloudSpec{Daemons: lab.NorthdOnly}, func(s *site, driver string) {
		const subnet = "198.51.100.0/24"
		tenant := s.TenantNetwork(lab.NetworkSpec{Name: unusual(network), Subnets: []string{subnet}})
		s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes, NoSNAT: true}, tenant)
		s.setNeutronKey(s.routerPortOn(tenant), "subnet_pool_addr_scope4", unusual(scope))
		inside := tenant.VM("inside", s.node)
		vm := s.public.VM(unusual(port), s.node)
		s.setNeutronKey(vm.Name, "project_id", unusual(project))
		spec := func(config string) lab.AgentSpec {
			return lab.AgentSpec{Driver: driver, Config: exposeTenants + config}
		}

		s.start(spec("address_scopes = urn:uuid:" + scope))
		s.waitRoutes(inside.IPv4, vm.IPv4)
		s.expectCommand(0, []string{"explain", "{" + port + "}"}, unusual(port), vm.IPv4.String()+" is announced here")

		s.reloadWith(spec("deny_networks = {" + network + "}"))
		s.waitRefused(refusals{subnet: "denied"})

		s.reloadWith(spec("deny_projects = " + project))
		denied := refusals{hostPrefix(vm.IPv4): "denied", hostPrefix(vm.IPv6): "denied"}
		s.waitRefused(denied)
		st := commandJSON[status.Status](s, "status")
		if got := st.Refused[0].Project; got != unusual(project) || len(st.Faults) > 0 {
			s.t.Errorf("the status has the project %q and the faults %v; want the row's spelling and none", got, st.Faults)
		}

		s.reloadWith(spec("address_scopes = blue"))
		s.agent.WaitLog("reload failed")
		s.agent.WaitLog("is not the ID of an address scope")
		s.waitRefused(denied)
		s.waitRoutes(inside.IPv4)
	})
}

func TestEntriesThatMatchNothingAreReported(t *testing.T) {
	network, project, scope, router, absent := uuidOf("a"), uuidOf("b"), uuidOf("c"), uuidOf("d"), uuidOf("e")
	cloud := lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2), Daemons: lab.NorthdOnly}
	onBothDrivers(t, cloud, func(s *site, driver string) {
		// All that has these IDs is on the other node, so the agent must ask for it.
		tenant := s.TenantNetwork(lab.NetworkSpec{Name: network, Subnets: []string{"3fff:1::/64"}})
		s.Router(lab.RouterSpec{Name: router, External: s.public, Gateways: s.Nodes[1:]}, tenant)
		s.setNeutronKey(s.routerPortOn(tenant), "subnet_pool_addr_scope6", scope)
		s.setNeutronKey(tenant.VM("elsewhere", s.Nodes[1]).Name, "project_id", strings.ToUpper(project))
		s.start(lab.AgentSpec{Driver: driver, Config: strings.Join([]string{
			"deny_physnets = publik",
			"address_scopes = " + scope + ", " + absent,
			"deny_projects = " + project + ", " + absent,
			"deny_networks = " + network + ", " + router,
			"[routes:some]",
			"networks = " + network + ", " + absent,
		}, "\n")})
		want := []string{
			"deny_physnets publik", "address_scopes " + absent, "deny_networks " + router,
			"deny_projects " + withoutDashes(absent), "[routes:some] networks " + absent,
		}

		s.waitStatus(fmt.Sprint("readiness, and the faults ", want), func(st status.Status) bool {
			return st.Ready && slices.Equal(faultObjects(st.Faults), want)
		})
		for _, entry := range want {
			s.agent.WaitLog(entry)
		}
		s.expectCommand(0, withConfig("check"), append(want, "WARN configuration", "did you mean public?")...)
		if got := faultObjects(commandJSON[status.Plan](s, withConfig("plan")...).Faults); !slices.Equal(got, want) {
			s.t.Errorf("the plan has the faults %q, want %q", got, want)
		}

		s.reloadWith(lab.AgentSpec{Driver: driver, Config: "deny_projects = " + scope})
		want = []string{"deny_projects " + withoutDashes(scope)}
		s.waitStatus("only the new entry's fault", func(st status.Status) bool { return slices.Equal(faultObjects(st.Faults), want) })
	})
}

func faultObjects(faults []state.Fault) (objects []string) {
	for _, f := range faults {
		objects = append(objects, f.Object)
	}
	return objects
}
