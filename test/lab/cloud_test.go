//go:build lab

package lab_test

import (
	"net/netip"
	"slices"
	"testing"

	"ovn-bgp-agent/test/lab"
)

var (
	public  = lab.PublicNetwork
	private = lab.NetworkSpec{Name: "private", Subnets: []string{"198.51.100.0/24", "2001:db8:200::/64"}}
)

func TestCloudCarriesTraffic(t *testing.T) {
	l := lab.New(t)
	c := l.Cloud(lab.CloudSpec{Nodes: []lab.NodeSpec{{}, {}}})
	one, two := c.Nodes[0], c.Nodes[1]
	external, tenant := c.ProviderNetwork(public), c.TenantNetwork(private)
	router := c.Router(lab.RouterSpec{Name: "router", External: external, Gateways: c.Nodes}, tenant)
	a, b := tenant.VM("a", one), tenant.VM("b", two)

	for _, addr := range b.Addrs() {
		a.WaitPing(addr)
		a.Ping(addr, 5)
		a.Transfer(addr, 1<<20)
	}

	neighbour := external.VM("neighbour", one)
	neighbour.WaitPing(router.FloatingIP(a).Addr)
	vip := router.LoadBalancer("lb", external, b).VIP
	l.Eventually("the load balancer", func() error { return neighbour.TryTransfer(vip, 1<<10) })
	router.SetGateways(two, one)

	a.Stream(b.IPv4).ExpectNoLoss()
	stream := a.Stream(b.IPv6)
	b.Unplug()
	if _, lost := stream.Stop(); len(lost) == 0 {
		t.Error("a stream to an unplugged VM reports no loss")
	}
	b.Plug()
	b.Migrate(one)
	a.WaitPing(b.Addrs()...)
}

func TestLeafSeesAnnouncementsAndWithdrawals(t *testing.T) {
	c := lab.New(t).Cloud(lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: []lab.NodeSpec{{FRR: true, LearnDefaults: true}}})
	node := c.Nodes[0]
	withdrawn, lost := netip.MustParsePrefix("192.0.2.7/32"), netip.MustParsePrefix("2001:db8::7/128")
	node.AddAddress("lo", withdrawn.String(), lost.String())
	c.Leaf.WaitPrefix(withdrawn, node)
	c.Leaf.WaitPrefix(lost, node)
	c.Client.WaitPing(withdrawn.Addr(), lost.Addr())

	watcher := c.Leaf.Watch()
	watcher.ExpectNone()
	node.Sh("ip address del %v dev lo", withdrawn)
	c.Leaf.WaitPrefix(withdrawn)
	c.Leaf.FRR.BGPd.WaitLog("-- withdrawn")
	node.FRR.Stop()
	c.Leaf.WaitPrefix(lost)
	if got, want := watcher.Withdrawn(), []netip.Prefix{withdrawn, lost}; !slices.Equal(got, want) {
		t.Errorf("withdrawn = %v, want %v", got, want)
	}
	node.FRR.Start()
	c.Leaf.WaitPrefix(lost, node)
}

// The original agent is an independent judge of whether the rows look like Neutron's.
func TestOriginalAgentUnderstandsTheRows(t *testing.T) {
	for driver, daemons := range map[string]lab.Daemons{lab.DriverNB: lab.NoDaemons, lab.DriverSB: lab.NorthdOnly} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			c := lab.New(t).Cloud(lab.CloudSpec{Daemons: daemons, Nodes: []lab.NodeSpec{{FRR: true}}})
			node := c.Nodes[0]
			// No IPv6 here: on a stand-in bgp-nic the gateway's address is the
			// node's own, and the kernel refuses an IPv6 route through that.
			tenant := c.TenantNetwork(lab.NetworkSpec{Name: "private", Subnets: []string{"198.51.100.0/24"}})
			external := c.ProviderNetwork(public)
			router := c.Router(lab.RouterSpec{Name: "router", External: external, Gateways: c.Nodes}, tenant)
			direct, member := external.VM("direct", node), tenant.VM("member", node)
			fip, lb := router.FloatingIP(member), router.LoadBalancer("lb", external, member)
			c.Sync()

			node.StartOriginal(lab.AgentSpec{Driver: driver, Config: "expose_tenant_networks = true"})
			for _, addr := range []netip.Addr{direct.IPv4, direct.IPv6, router.Gateway.IPv4, fip.Addr, lb.VIP, member.IPv4} {
				c.Leaf.WaitRoute(addr, node)
			}
			direct.Unplug()
			c.Leaf.WaitWithdrawn(direct.IPv4)
		})
	}
}
