//go:build lab && full

package neutron_test

import (
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

// The steps are those of docs/maintenance.md.
func TestPatchAndRebootAGatewayNode(t *testing.T) {
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 3, lab.AgentSpec{Driver: driver, Config: tenants})
			patient := s.Nodes[0]
			agent, vm := s.agents[patient], s.private.Server("vm", s.Nodes[2])
			routed := slices.Concat(vm.Addrs, s.router.Gateway.Addrs)
			judge := neutron.Judge{Cloud: s.Cloud, Tenants: true}
			judge.Wait("at the start", at(patient, routed...))
			expect := func(succeeds bool, command string, texts ...string) {
				t.Helper()
				out, err := patient.Try("sh", "-c", "ovn-bgp-agent "+command+" 2>&1")
				if (err == nil) != succeeds || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(out, text) }) {
					t.Fatalf("%s ended with %v, and printed:\n%s\nwant %q in that", command, err, out, texts)
				}
			}
			lossless := func(steps func()) {
				t.Helper()
				streams := []*lab.Stream{s.Client.Stream(vm.Addrs[0]), s.Client.Stream(vm.Addrs[1])}
				steps()
				for _, stream := range streams {
					stream.ExpectNoLoss()
				}
			}

			lossless(func() { // The router has nowhere to go yet.
				expect(false, "drain --gateways --timeout=5s", "The node is in service", s.router.ID, "is another chassis on gateway duty?")
				expect(true, "undrain")
			})

			const options = "external_ids:ovn-cms-options"
			patient.VSCtl("set", "Open_vSwitch", ".", options+`="enable-chassis-as-gw,enable-chassis-as-extport-host"`)
			s.OfferGateways(s.Nodes[1])
			s.OfferGateways(s.Nodes[2])
			s.waitGatewaysHearEachOther()
			judge.Wait("with three gateway nodes", at(patient, routed...))
			expect(true, "drain --gateways", "Waiting for Neutron to move 1 gateway", "The node is drained", "No address or router is left")
			other := s.router.WaitCandidates(2)
			judge.Wait("after the drain", at(other, routed...))

			lossless(func() {
				agent.Stop()
				patient.Run("ovn-appctl", "-t", "ovn-controller", "exit")
				patient.Controller.Wait()
				patient.VSwitchd.Stop()
				patient.OVSDB.Stop()
				patient.Sh("rm -r /run/ovn-bgp-agent; ip link property del dev lo altname ovn-bgp-agent-drained")
				patient.OVSDB.Start()
				patient.VSwitchd.Start()
				patient.Controller.Start()
				agent.Start()
				s.SBCtl("wait-until", "Chassis", patient.SystemID, "other_config:ovn-cms-options=enable-chassis-as-extport-host")
				expect(true, "status", "out of gateway duty")

				expect(true, "undrain", "The node is in service")
				if s.waitGatewaysHearEachOther(); s.router.WaitCandidates(3) != other {
					t.Error("the router has moved back")
				}
			})
			if got := patient.VSCtl("get", "Open_vSwitch", ".", "external_ids"); !strings.Contains(got, "enable-chassis-as-gw,enable-chassis-as-extport-host") || strings.Contains(got, "drained") {
				t.Errorf("the switch is left with %s", got)
			}
		})
	}
}

// waitGatewaysHearEachOther waits for OVN's own BFD, without which it may move a router.
func (s *site) waitGatewaysHearEachOther() {
	s.router.WaitCandidates(len(s.Nodes))
	for _, node := range s.Nodes {
		s.lab.Until("the tunnels of "+node.Name+" to be up", func() bool {
			return len(strings.Fields(node.VSCtl("--bare", "--columns=name", "find", "Interface", "bfd_status:state=up"))) == len(s.Nodes)-1
		})
	}
}
