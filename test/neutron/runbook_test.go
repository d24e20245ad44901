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
			patient, other, compute := s.Nodes[0], s.Nodes[1], s.Nodes[2]
			agent, vm := s.agents[patient], s.private.Server("vm", compute)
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
			s.OfferGateways(other)
			if s.router.WaitCandidates(2) != patient {
				t.Fatal("the router has moved by itself")
			}
			expect(true, "drain --gateways", "Waiting for Neutron to move 1 gateway", "The node is drained", "No address or router is left")
			judge.Wait("after the drain", at(other, routed...))

			lossless(func() {
				agent.Stop()
				patient.Run("ovn-appctl", "-t", "ovn-controller", "exit")
				patient.Controller.Wait()
				patient.VSwitchd.Stop()
				patient.OVSDB.Stop()
				patient.Sh("rm -r /run/ovn-bgp-agent")
				patient.OVSDB.Start()
				patient.VSwitchd.Start()
				patient.Controller.Start()
				agent.Start()
				s.SBCtl("wait-until", "Chassis", patient.SystemID, "other_config:ovn-cms-options=enable-chassis-as-extport-host")
				expect(true, "status", "out of gateway duty")

				expect(true, "undrain", "The node is in service")
				if s.router.WaitCandidates(2) != other {
					t.Error("the router has moved back")
				}
			})
			if got := patient.VSCtl("get", "Open_vSwitch", ".", "external_ids"); !strings.Contains(got, "enable-chassis-as-gw,enable-chassis-as-extport-host") || strings.Contains(got, "drained") {
				t.Errorf("the switch is left with %s", got)
			}
		})
	}
}
