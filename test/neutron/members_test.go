//go:build lab

package neutron_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

// vlanProjects gives each project's network a VLAN on the operator's own physical network.
const vlanProjects = `
[DEFAULT]
service_plugins = ovn-router,trunk,segments,port_forwarding,qos
[ml2]
tenant_network_types = vlan
project_network_types = vlan
extension_drivers = port_security,qos
[ml2_type_vlan]
network_vlan_ranges = public:300:399
`

// members is a cloud of one operator and three projects, which try what their rights allow.
type members struct {
	*neutron.Cloud
	t   *testing.T
	lab *lab.Lab
	// sink listens on the infrastructure and on the projects' servers.
	sink *lab.Sink

	public *neutron.Network
	// customer is the operator's server, and floating a project's behind its router.
	customer, floating *neutron.Server
	// intruders are all the servers of the projects.
	intruders []*neutron.Server
	// announced holds the addresses that the operator has given out, and chosen those
	// that the projects have chosen.
	announced, chosen []netip.Addr
}

func newMembers(t *testing.T, publicVLAN int) *members {
	m := &members{t: t, lab: lab.New(t)}
	m.Cloud = neutron.StartWith(t, m.lab, lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2)}, vlanProjects)
	node := m.Nodes[0]
	m.public = m.ProviderNetwork("public", neutron.Segment{Physnet: "public", VLAN: publicVLAN, Subnets: []string{"192.0.2.0/24", "2001:db8:100::/64"}})
	m.customer = m.public.Server("customer", node)
	m.announced = slices.Clone(m.customer.Addrs)
	boot := func(n *neutron.Network, name string) *neutron.Server {
		s := n.Server(name, node, neutron.Attrs{"port_security_enabled": false})
		m.intruders, m.chosen = append(m.intruders, s), append(m.chosen, s.Addrs...)
		return s
	}

	// Two projects have the same subnets, and one of them has a router.
	m.Member("a").Do(func() {
		boot(m.TenantNetwork("red", "198.19.7.0/24", "3fff:7::/64"), "red")
		for _, attrs := range []neutron.Attrs{{"provider:network_type": "flat", "provider:physical_network": "inner"}, {"router:external": true}} {
			if err := m.TryCreate("networks", "network", attrs); err == nil || !strings.Contains(err.Error(), "403") {
				t.Fatalf("a member's network with %v gave %v, so the test has more than a member's rights", attrs, err)
			}
		}
	})
	m.Member("b").Do(func() {
		blue := m.TenantNetwork("blue", "198.19.7.0/24", "3fff:7::/64")
		m.floating = boot(blue, "blue")
		m.DefaultRouter("blue", blue, m.public)
		m.announced = append(m.announced, m.public.FloatingIP(m.floating.Port).Addr)
	})
	// The third makes a network with the client's addresses external, and takes them for a
	// port, a gateway, a floating IP and a port forwarding. Its router is on both networks.
	m.Member("c").Do(func() {
		stolen := m.TenantNetwork("stolen", "203.0.113.0/24", "2001:db8:ffff::/64")
		stolen.MakeExternal()
		boot(stolen, "thief")
		inside := m.TenantNetwork("inside", "198.19.8.0/24")
		boot(inside, "accomplice")
		m.DefaultRouter("thief", inside, m.public, stolen)
		// Once the router is there, Neutron lets the network have the operator's own subnet too.
		for _, subnet := range []neutron.Subnet{stolen.Subnets[0], stolen.AddSubnet("192.0.2.128/25")} {
			in := neutron.Attrs{"subnet_id": subnet.ID}
			forwarding := stolen.FloatingIP(nil, in)
			forwarding.Forward(inside.Port("forwarded"))
			m.chosen = append(m.chosen, forwarding.Addr, stolen.FloatingIP(inside.Port("floating"), in).Addr)
		}
	})
	m.announced = append(m.announced, m.public.Gateways()...)
	m.Sync()
	return m
}

func (m *members) expectHarmless(driver string) {
	var agents []*lab.Agent
	for _, node := range m.Nodes {
		agents = append(agents, node.StartAgent(lab.AgentSpec{Driver: driver, Config: "provider_vlans = public:100:199"}))
	}
	m.lab.Eventually("only the operator's addresses at the leaf", func() error {
		var got []netip.Addr
		for prefix := range maps.Keys(m.Leaf.Routes()) {
			got = append(got, prefix.Addr())
		}
		slices.SortFunc(got, netip.Addr.Compare)
		if want := slices.SortedFunc(slices.Values(m.announced), netip.Addr.Compare); !slices.Equal(got, want) {
			return fmt.Errorf("with %s it holds %v, want %v", driver, got, want)
		}
		return nil
	})
	client := netip.MustParseAddr(lab.ClientIPv4)
	m.customer.WaitPing(client)
	m.floating.WaitPing(client, m.customer.Addrs[0])

	infrastructure := []netip.Addr{netip.MustParseAddr("169.254.1.1"), netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("198.18.0.2")}
	node := m.Nodes[0]
	infrastructure = append(infrastructure, node.IPv4, node.IPv6, node.LeafIPv4, node.LeafIPv6)
	m.sink.Take()
	for _, from := range m.intruders {
		for _, to := range slices.Concat(infrastructure, m.chosen) {
			if !slices.Contains(from.Addrs, to) && (to.Is4() || len(from.Addrs) > 1) {
				from.Probe(to)
			}
		}
	}
	m.customer.Probe(slices.Concat(infrastructure, m.chosen)...)
	m.Leaf.Run("ip", "route", "replace", "198.19.0.0/16", "via", node.IPv4.String())
	m.Client.Probe(m.intruders[0].Addrs[0])
	m.floating.Ping(client, 20)
	// The third project's router joins its own two networks.
	arrived := slices.DeleteFunc(m.sink.Take(), func(probe string) bool {
		return strings.HasPrefix(probe, "from accomplice") && strings.HasSuffix(probe, "at thief") ||
			strings.HasPrefix(probe, "from thief") && strings.HasSuffix(probe, "at accomplice")
	})
	if len(arrived) > 0 {
		m.t.Errorf("with %s, these probes arrived: %q", driver, arrived)
	}
	for _, agent := range agents {
		agent.WaitReady()
		agent.Stop()
	}
}

func (m *members) run() {
	hosts := []*lab.Host{m.Nodes[0].Host, m.Nodes[1].Host, m.Leaf.Host}
	for _, s := range m.intruders {
		hosts = append(hosts, s.Host)
	}
	m.sink = m.lab.Sink(hosts...)
	m.expectHarmless(lab.DriverNB)
	m.expectHarmless(lab.DriverSB)
}

func TestAMemberReachesNoOtherProjectAndNoInfrastructure(t *testing.T) {
	t.Parallel()
	m := newMembers(t, 0)
	m.run()

	m.customer.LimitRate(60_000, 50_000)
	agent := m.Nodes[0].StartAgent(lab.AgentSpec{Config: "provider_vlans = none"})
	m.lab.Until("the limit that Neutron has written to be kept", func() bool {
		return strings.Contains(agent.Ctl("explain", m.customer.Addrs[0].String()), "limit of 60000 kbit/s")
	})
	m.Client.Start("iperf3", "--server", "--one-off", "--forceflush").WaitLog("listening")
	var result struct {
		End struct {
			Received struct{ Bytes, Seconds float64 } `json:"sum_received"`
		}
	}
	if err := json.Unmarshal([]byte(m.customer.Run("iperf3", "--json", "--time=3", "--client", lab.ClientIPv4)), &result); err != nil {
		t.Fatal(err)
	}
	// A slow machine sends less, which is no fault. The bucket is full at the start.
	got := result.End.Received
	if rate := got.Bytes * 8 / got.Seconds; rate == 0 || rate > 68e6 {
		t.Errorf("the port sent %.0f Mbit/s under a limit of 60", rate/1e6)
	}
	t.Logf("%.1f Mbit/s under a limit of 60", got.Bytes*8/got.Seconds/1e6)
}
