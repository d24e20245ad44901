//go:build lab

// Package neutron_test runs the agent under a real Neutron, and holds what it
// announces to where OVN answers.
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

func TestMain(m *testing.M) { lab.Main(m, lab.WithAgent()) }

func TestOperatorsChanges(t *testing.T) {
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			newScenario(t, false, driver, driver).run()
		})
	}
}

// scenario is the sample cloud with an agent on each node.
type scenario struct {
	*neutron.Sample
	t   *testing.T
	lab *lab.Lab
	// drivers and agents are by node.
	drivers []string
	agents  []*lab.Agent
}

func newScenario(t *testing.T, vlans bool, drivers ...string) *scenario {
	s := &scenario{t: t, lab: lab.New(t)}
	s.Sample = neutron.StartSample(t, s.lab, vlans)
	s.startAgents(drivers...)
	// Only the Northbound database shows why OVN ignores that floating IP.
	if drivers[0] == lab.DriverNB && s.IgnoresPinnedFIP() {
		s.expect("with a NAT row that OVN ignores", nowhere(s.PinnedFIP.Addr), at(s.A, s.Pinned.Gateway.Addrs...))
	}
	s.MendPinnedFIP()
	return s
}

func (s *scenario) startAgents(drivers ...string) {
	for _, agent := range s.agents {
		agent.Stop()
	}
	s.drivers, s.agents = drivers, nil
	for i, node := range s.Nodes {
		s.agents = append(s.agents, node.StartAgent(lab.AgentSpec{Driver: drivers[i], Config: "expose_tenant_networks = true"}))
	}
}

var at, nowhere = neutron.At, neutron.Nowhere

// expect judges every address of the cloud, and requires that the agents are
// ready and have nothing to complain of.
func (s *scenario) expect(what string, placements ...neutron.Placement) {
	s.t.Helper()
	neutron.Judge{Cloud: s.Cloud, Tenants: true}.Wait(what, placements...)
	for _, agent := range s.agents {
		agent.WaitReady()
	}
}

func (s *scenario) run() {
	s.start()
	s.explain()
	s.stopAndStart()
	s.disable()
	s.migrate()
	s.failOver()
	s.moveGateway()
	s.centralise()
	s.delete()
}

func (s *scenario) tenantAddrs() []netip.Addr {
	return slices.Concat(s.PrivateA.Addrs, s.PrivateB.Addrs, s.Member.Addrs, s.Trunks[0].Addrs, s.Subports[1].Addrs,
		s.OnLegacy.Addrs, s.PrivateVIP.Addrs, s.PrivateLB.Ports[0].Addrs)
}

func (s *scenario) start() {
	s.expect("at the start",
		at(s.A, slices.Concat(s.PublicA.Addrs, s.Paired.Addrs, s.Subports[0].Addrs, s.PublicVIP.Addrs, s.WithGateway(), s.tenantAddrs())...),
		at(s.A, s.VirtualFIP.Addr, s.Pinned.Gateway.Addrs[0], s.BehindPinned.Addrs[0]), at(s.PinnedFIPNode(), s.PinnedFIP.Addr),
		at(s.B, slices.Concat(s.PublicB.Addrs, s.Unsecured.Addrs, s.ByChassisName.Addrs, s.Trunks[1].Addrs, s.OnSegment.Addrs)...),
		at(s.B, s.ServerFIP.Addr, s.SubportFIP.Addr, s.LegacyFIP.Addr),
		nowhere(s.UnusedFIP.Addr))
}

// explain asks for resources by their IDs. One has a name that a terminal would obey.
func (s *scenario) explain() {
	s.Misname(s.PublicA.Port, "web\x1b[2J")
	want := map[string][]string{
		"status --all":                  {"port " + s.PublicA.ID + ` "web\x1b[2J"`, "router " + s.Router.ID + ` "router"`},
		"explain " + s.PublicA.ID:       {`"web\x1b[2J"`, s.PublicA.Addrs[0].String() + " is announced", s.PublicA.Addrs[1].String() + " is announced"},
		"explain " + s.Router.ID:        {s.Router.Gateway.Addrs[0].String() + " is announced"},
		"explain " + s.PublicLB.ID:      {s.PublicLB.Ports[0].Addrs[0].String() + " is announced"},
		"explain " + s.ForwardingFIP.ID: {s.ForwardingFIP.Addr.String() + " is announced"},
	}
	if s.drivers[0] == lab.DriverNB {
		want["explain "+s.VirtualFIP.ID] = []string{"floating-ip " + s.VirtualFIP.ID, s.VirtualFIP.Addr.String() + " is announced"}
	}
	for command, texts := range want {
		s.lab.Eventually(fmt.Sprintf("%s to print %q", command, texts), func() error {
			out, err := s.A.Try(append([]string{"ovn-bgp-agent"}, strings.Fields(command)...)...)
			if strings.Contains(out, "\x1b") || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(out, text) }) {
				return fmt.Errorf("it printed %q", out)
			}
			return err
		})
	}
}

func (s *scenario) stopAndStart() {
	servers := []*neutron.Server{s.PublicB, s.PrivateB, s.Trunks[0], s.Trunks[1], s.BehindPinned}
	for _, server := range servers {
		server.Stop()
	}
	s.expect("with servers stopped",
		nowhere(slices.Concat(s.PublicB.Addrs, s.PrivateB.Addrs, s.Subports[0].Addrs, s.Subports[1].Addrs)...),
		nowhere(s.ServerFIP.Addr, s.SubportFIP.Addr, s.PinnedFIP.Addr))
	for _, server := range servers {
		server.Start()
	}
	s.start()
}

func (s *scenario) disable() {
	// whileDisabled judges the cloud with the resources disabled, and again without.
	whileDisabled := func(what string, resources []neutron.Resource, routerPorts []neutron.Resource, silent ...neutron.Placement) {
		set := func(enabled bool) {
			for _, r := range slices.Concat(resources, routerPorts) {
				r.SetEnabled(enabled)
			}
			for _, port := range routerPorts {
				s.SyncRouterPort(port)
			}
		}
		set(false)
		s.expect("with "+what+" disabled", silent...)
		set(true)
		s.start()
	}
	whileDisabled("ports",
		[]neutron.Resource{s.PublicA.Resource, s.PrivateB.Resource, s.Subports[1].Resource, s.BehindPinned.Resource},
		[]neutron.Resource{s.LegacyInterface},
		nowhere(slices.Concat(s.PublicA.Addrs, s.PublicVIP.Addrs, s.PrivateB.Addrs, s.OnLegacy.Addrs)...),
		nowhere(s.ServerFIP.Addr, s.SubportFIP.Addr, s.PinnedFIP.Addr, s.LegacyFIP.Addr))

	routed := nowhere(slices.Concat(s.WithGateway(), s.tenantAddrs(), s.Pinned.Gateway.Addrs,
		[]netip.Addr{s.ServerFIP.Addr, s.VirtualFIP.Addr, s.PinnedFIP.Addr})...)
	whileDisabled("the routers", []neutron.Resource{s.Router.Resource, s.Pinned.Resource}, nil, routed)
	whileDisabled("the gateways", nil, []neutron.Resource{s.Router.Gateway.Resource, s.Pinned.Gateway.Resource}, routed)

	s.PrivateLB.SetEnabled(false)
	s.expect("with a listener disabled", nowhere(s.PrivateLB.Ports[0].Addrs[0], s.BalancerFIP.Addr))
	s.PrivateLB.SetEnabled(true)
}

func (s *scenario) migrate() {
	moving := append(slices.Clone(s.Unsecured.Addrs), s.LegacyFIP.Addr)
	s.Unsecured.BeginMigration(s.A)
	s.OnLegacy.BeginMigration(s.A)
	s.expect("while servers migrate", at(s.B, moving...))
	s.Unsecured.FinishMigration(s.A)
	s.OnLegacy.FinishMigration(s.A)
	s.expect("after the migration", at(s.A, moving...))
}

func (s *scenario) failOver() {
	moving := append(slices.Clone(s.PublicVIP.Addrs), s.VirtualFIP.Addr)
	s.PublicVIP.MoveTo(s.PublicB)
	s.PrivateVIP.MoveTo(s.PrivateB)
	s.expect("after keepalived has failed over", at(s.B, moving...))
	s.PublicVIP.MoveTo(s.PublicA)
	s.PrivateVIP.MoveTo(s.PrivateA)
	s.expect("after keepalived has failed back", at(s.A, moving...))
}

func (s *scenario) moveGateway() {
	s.HostGateways(s.B)
	s.ServerFIP.Update(neutron.Attrs{"port_id": s.PrivateA.ID})
	s.expect("after the gateway and a floating IP have moved",
		at(s.B, slices.Concat(s.WithGateway(), s.tenantAddrs())...), at(s.A, s.ServerFIP.Addr, s.LegacyFIP.Addr))
}

func (s *scenario) centralise() {
	fips := []netip.Addr{s.ServerFIP.Addr, s.VirtualFIP.Addr, s.LegacyFIP.Addr}
	s.PinnedFIP.Delete() // A restart of Neutron would undo MendPinnedFIP.
	s.setDistributed(false)
	s.expect("with centralised floating IPs", at(s.B, fips...), at(s.B, s.SubportFIP.Addr))
	s.OnLegacy.Stop()
	s.expect("with the server of a centralised floating IP stopped", nowhere(s.LegacyFIP.Addr))
	s.OnLegacy.Start()
	s.setDistributed(true)
	s.expect("with distributed floating IPs again", at(s.A, fips...), at(s.B, s.SubportFIP.Addr))
}

func (s *scenario) setDistributed(distributed bool) {
	s.SetDistributed(distributed)
	// Neutron rewrites only the floating IPs of ports that are up, and a virtual port need not be.
	s.VirtualFIP.Update(neutron.Attrs{"port_id": nil})
	s.VirtualFIP.Update(neutron.Attrs{"port_id": s.PrivateVIP.ID})
}

func (s *scenario) delete() {
	s.Forwarding.Delete()
	s.PublicLB.Delete()
	s.ServerFIP.Delete()
	s.VirtualFIP.Update(neutron.Attrs{"port_id": nil})
	s.PublicVIP.Delete()
	s.Unsecured.Delete()
	s.Pinned.Update(neutron.Attrs{"external_gateway_info": nil})
	s.expect("after deletions", nowhere(s.ForwardingFIP.Addr, s.VirtualFIP.Addr, s.BehindPinned.Addrs[0]), at(s.A, s.PublicA.Addrs...))
}
