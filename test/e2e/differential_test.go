//go:build lab && full

package e2e

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/test/compare"
	"ovn-bgp-agent/test/lab"
)

const (
	tenantGUAs    = "expose_ipv6_gua_tenant_networks = true\n"
	blueScope     = "address_scopes = " + blueScopeID + "\n"
	tenantFilters = tenantHosts + blueScope + "require_snat_disabled_for_tenant_networks = true\n"
)

// A scenario is one configuration, run with both agents on the same databases.
type scenario struct {
	name, driver, config string
	// before changes the cloud before the original starts, and meanwhile while it runs.
	before, meanwhile func(*catalogue)
}

func TestSameHostStateAsTheOriginal(t *testing.T) {
	t.Parallel()
	for name, group := range map[string]struct {
		cloud     lab.CloudSpec
		scenarios []scenario
	}{
		"northbound": {scenarios: []scenario{
			{name: "nb", driver: lab.DriverNB, before: leaveAnAddress},
			{name: "nb-hosts", driver: lab.DriverNB, config: tenantHosts, before: addIPv6SubnetRoute},
			{name: "nb-gua", driver: lab.DriverNB, config: tenantGUAs, before: addIPv6SubnetRoute},
			{name: "nb-subnets", driver: lab.DriverNB, config: tenantSubnets, before: addIPv6SubnetRoute, meanwhile: removeObjects},
		}},
		"southbound": {scenarios: []scenario{
			{name: "sb", driver: lab.DriverSB, before: leaveAnAddress},
			{name: "sb-hosts", driver: lab.DriverSB, config: tenantHosts, before: addIPv6SubnetRoute},
			{name: "sb-gua", driver: lab.DriverSB, config: tenantGUAs, before: addIPv6SubnetRoute},
			{name: "sb-subnets", driver: lab.DriverSB, config: tenantSubnets, before: addIPv6SubnetRoute, meanwhile: removeObjects},
		}},
		"centralised": {cloud: lab.CloudSpec{CentralFIPs: true}, scenarios: []scenario{
			{name: "stretched", driver: lab.DriverStretched, before: leaveARoute},
			{name: "stretched-scopes", driver: lab.DriverStretched, config: blueScope},
			{name: "nb-central", driver: lab.DriverNB, config: tenantFilters},
			{name: "sb-central", driver: lab.DriverSB, config: tenantFilters},
			{name: "nb-malformed", driver: lab.DriverNB, before: breakARow},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCatalogue(t, group.cloud, true)
			c.unwire()
			bare := hostState(c.node)
			for _, sc := range group.scenarios {
				c.compare(sc, bare)
			}
		})
	}
}

// removeObjects deletes a VM, a floating IP, a load balancer, a router
// interface and one of two port forwardings, and moves a gateway away.
func removeObjects(c *catalogue) {
	c.vm.Delete()
	c.fip.Delete()
	c.balancer.Delete()
	c.NBCtl("lb-del", "pf-floatingip-x-tcp")
	c.NBCtl("lsp-del", "here-routed", "--", "lrp-del", "lrp-here-routed")
	c.bindPort("cr-lrp-prefixed-gw", c.other)
	c.Sync()
}

// breakARow takes the network from a floating IP that would be exposed.
func breakARow(c *catalogue) {
	c.NBCtl("remove", "NAT", c.natOf("192.0.2.20"), "external_ids", `"neutron:fip_network_id"`)
}

// pythonsRules makes the rules comparable. The Python agent ignores the option.
const pythonsRules = "rule_scope = address\n"

// compare runs each agent on a bare node, and ours also after the original.
func (c *catalogue) compare(sc scenario, bare []string) {
	t := c.t
	t.Helper()
	spec := lab.AgentSpec{Driver: sc.driver, Config: pythonsRules + sc.config, ForkHelpers: true}
	c.runOriginal(sc, spec)
	theirs := c.announcedState()

	watcher := c.Leaf.Watch()
	c.startConverged(spec)
	inherited := c.announcedState()
	withdrawn := watcher.Withdrawn()
	c.agent.Stop()

	c.unwire()
	c.waitHost("the node is bare", bare)
	c.startConverged(spec)
	ours := c.announcedState()
	c.agent.Stop()
	c.unwire()

	compare.ExpectDifferences(t, sc.name, theirs, ours)
	expectCommon(t, sc.name, theirs, ours)
	if diff := cmp.Diff(ours, withoutOldForms(inherited)); diff != "" {
		t.Errorf("%s: a node taken over differs from one started cold (-cold +taken over):\n%s", sc.name, diff)
	}
	if want := seenByFRR(announcedIn(minus(theirs, ours))); !slices.Equal(withdrawn, want) {
		t.Errorf("%s: taking over withdrew %v, want %v", sc.name, withdrawn, want)
	}
}

func (c *catalogue) runOriginal(sc scenario, spec lab.AgentSpec) {
	c.t.Helper()
	if sc.before != nil {
		sc.before(c)
	}
	c.marker.Unplug()
	o := compare.StartOriginal(c.t, c.node, spec)
	o.WaitSync()
	c.marker.Plug()
	if sc.driver != lab.DriverStretched {
		// It takes events in order, so this one comes after those of its start.
		c.waitRoutes(c.marker.IPv4)
	}
	if sc.meanwhile != nil {
		o.WaitIdle()
		c.marker.Unplug()
		c.waitWithdrawn(c.marker.IPv4)
		sc.meanwhile(c)
		c.marker.Plug()
		c.waitRoutes(c.marker.IPv4)
	}
	o.WaitIdle()
	o.Stop()
}

func leaveAnAddress(c *catalogue) { c.node.Sh("ip address add 192.0.2.99/32 dev bgp-nic") }

func leaveARoute(c *catalogue) {
	c.node.Sh("ip link set bgp-nic up; ip route add 198.19.99.0/24 dev bgp-nic table 10")
}

// addIPv6SubnetRoute adds the one route that the original cannot add without a
// VRF: it announces the gateway first, which makes that a local address.
func addIPv6SubnetRoute(c *catalogue) {
	c.node.Sh(`
		ip -6 route add default dev br-ex table br-ex
		ip -6 route add 3fff:1::/64 via %s dev br-ex table br-ex`, c.router.Gateway.IPv6)
}
