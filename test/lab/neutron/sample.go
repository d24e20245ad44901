package neutron

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/test/lab"
)

// A Sample is a cloud of two nodes with every kind of object that has an address.
type Sample struct {
	*Cloud
	// A has the gateways at first. Its host name is short, and B's is a full one.
	A, B *lab.Node

	// Public is the external network of Router, and Private and Legacy are behind
	// it. Legacy's interface has the owner that ML2/OVS gives it with DVR.
	Public, Private, Legacy *Network
	Router                  *Router
	LegacyInterface         Resource
	// Routed has a segment for each node, so Neutron pins its router to a chassis.
	Routed *Network
	Pinned *Router

	// These servers are on Public. The first two share PublicVIP. Unsecured has no
	// port security, ByChassisName names its node by system-id, and Paired has an
	// address pair with a MAC of its own.
	PublicA, PublicB, Unsecured, ByChassisName, Paired *Server
	// These are on Private. The first two share PrivateVIP, and Member serves the
	// load balancers and the port forwarding.
	PrivateA, PrivateB, Member *Server
	// The first trunk's subport is on Public, and the second's on Private.
	Trunks, Subports [2]*Server
	// These are on Legacy, behind Pinned, and on B's segment of Routed.
	OnLegacy, BehindPinned, OnSegment *Server

	PublicVIP, PrivateVIP *VirtualIP
	PublicLB, PrivateLB   *LoadBalancer
	Forwarding            Resource

	// Each floating IP is named after what it leads to.
	ServerFIP, VirtualFIP, SubportFIP, LegacyFIP, PinnedFIP, BalancerFIP, ForwardingFIP, UnusedFIP *FloatingIP
}

// StartSample builds the sample. With vlans, its provider networks are tagged,
// which needs the guest.
func StartSample(t lab.T, l *lab.Lab, vlans bool) *Sample {
	t.Helper()
	s := &Sample{Cloud: Start(t, l, lab.CloudSpec{Nodes: []lab.NodeSpec{
		{Name: "node1", Mappings: "public:br-ex,inner:br-inner,rack1:br-rack"},
		{Name: "node2.example.net", SystemID: "node2", Mappings: "public:br-ex,inner:br-inner,rack2:br-rack"},
	}})}
	s.A, s.B = s.Nodes[0], s.Nodes[1]
	// The provider takes seconds to start.
	lab.Parallel(s.octavia, func() { s.addNetworks(vlans) })
	s.addServers()
	s.addServices()
	return s
}

func (s *Sample) addNetworks(vlans bool) {
	segment := func(physnet string, tag int, subnets ...string) Segment {
		if !vlans {
			tag = 0
		}
		return Segment{Physnet: physnet, VLAN: tag, Subnets: subnets}
	}
	s.Public = s.ProviderNetwork("public", segment("public", 100, "192.0.2.0/24", "2001:db8:100::/64"))
	s.Private = s.TenantNetwork("private", "198.19.0.0/24", "3fff:1::/64")
	s.Legacy = s.TenantNetwork("legacy", "198.19.1.0/24")
	// Neutron keeps an interface on a physical network with the gateway, and OVN
	// then lists its address among the NAT addresses.
	inner := s.ProviderNetwork("inner", segment("inner", 200, "198.19.2.0/24"))
	s.Router = s.Cloud.Router("router", s.Public, s.Private, inner)
	s.LegacyInterface = s.Router.Attach(s.Legacy)[0]
	s.LegacyInterface.Update(Attrs{"device_owner": "network:router_interface_distributed"})
	s.SyncRouterPort(s.LegacyInterface)

	s.Routed = s.ProviderNetwork("routed", segment("rack1", 301, "198.51.100.0/24"), segment("rack2", 302, "198.19.100.0/24"))
	behind := s.TenantNetwork("behind-pinned", "198.19.3.0/24")
	s.Pinned = s.Cloud.Router("pinned", s.Routed, behind)
	s.BehindPinned = behind.Server("behind-pinned", s.B)
}

func (s *Sample) addServers() {
	s.PublicA, s.PublicB = s.Public.Server("public-a", s.A), s.Public.Server("public-b", s.B)
	s.Unsecured = s.Public.Server("unsecured", s.B, Attrs{"port_security_enabled": false})
	s.ByChassisName = s.Public.Server("by-chassis-name", s.B, Attrs{"binding:host_id": s.B.SystemID})
	s.Paired = s.Public.Server("paired", s.A, Attrs{
		"allowed_address_pairs": []Attrs{{"ip_address": "192.0.2.150", "mac_address": "00:00:5e:00:01:01"}},
	})
	s.PrivateA, s.PrivateB = s.Private.Server("private-a", s.A), s.Private.Server("private-b", s.B)
	s.Member = s.Private.Server("member", s.B)
	s.Trunks[0], s.Subports[0] = s.Private.Trunk("trunk-a", s.A, s.Public)
	s.Trunks[1], s.Subports[1] = s.Public.Trunk("trunk-b", s.B, s.Private)
	s.OnLegacy = s.Legacy.Server("on-legacy", s.B)
	s.OnSegment = s.Routed.Server("on-segment", s.B)
}

func (s *Sample) addServices() {
	s.PublicVIP = s.Public.VirtualIP("public-vip", []*Server{s.PublicA, s.PublicB}, s.Public.virtualAddresses())
	// Octavia's amphorae hold their VIP with a port that is disabled.
	s.PrivateVIP = s.Private.VirtualIP("private-vip", []*Server{s.PrivateA, s.PrivateB},
		Attrs{"admin_state_up": false, "fixed_ips": []Attrs{{"subnet_id": s.Private.Subnets[0].ID}}})
	s.PublicVIP.MoveTo(s.PublicA)
	s.PrivateVIP.MoveTo(s.PrivateA)

	s.PublicLB = s.Public.LoadBalancer(s.Member.Port, s.Public.Subnets...)
	// Newer releases of the provider give the port an owner, and Neutron then gives
	// it a MAC. A user may also bring a port of any name.
	s.PublicLB.Ports[0].Update(Attrs{"device_owner": "ovn-lb:vip", "name": "brought-by-the-user"})
	s.PrivateLB = s.Private.LoadBalancer(s.Member.Port, s.Private.Subnets[0])

	s.ServerFIP, s.VirtualFIP = s.Public.FloatingIP(s.PrivateB.Port), s.Public.FloatingIP(s.PrivateVIP.Port)
	s.SubportFIP, s.LegacyFIP = s.Public.FloatingIP(s.Subports[1].Port), s.Public.FloatingIP(s.OnLegacy.Port)
	s.BalancerFIP, s.PinnedFIP = s.Public.FloatingIP(s.PrivateLB.Ports[0]), s.Routed.FloatingIP(s.BehindPinned.Port, Attrs{"subnet_id": s.Routed.Subnets[0].ID})
	s.ForwardingFIP, s.UnusedFIP = s.Public.FloatingIP(nil), s.Public.FloatingIP(nil)
	s.Forwarding = s.ForwardingFIP.Forward(s.Member.Port)
}

// PinnedFIPNode is where that address is served. Neutron 21 pins no router, and
// distributes it like any other.
func (s *Sample) PinnedFIPNode() *lab.Node {
	if isNeutron21() {
		return s.BehindPinned.Node
	}
	return s.A
}

// IgnoresPinnedFIP reports whether Neutron has written the row that [Sample.MendPinnedFIP] mends.
func (s *Sample) IgnoresPinnedFIP() bool {
	s.t.Helper()
	return s.NBCtl("--bare", "--columns=gateway_port", "find", "NAT", "external_ip="+s.PinnedFIP.Addr.String()) != ""
}

// MendPinnedFIP does what Neutron 27 does. Neutron 26 gives the NAT row of a
// pinned router a gateway_port, and OVN then ignores that row.
func (s *Sample) MendPinnedFIP() {
	s.t.Helper()
	s.NBCtl("clear", "NAT", s.NBCtl("--bare", "--columns=_uuid", "find", "NAT", "external_ip="+s.PinnedFIP.Addr.String()), "gateway_port")
}

// WithGateway lists the addresses of Public that are served with Router's
// gateway, whatever the mode of floating IPs.
func (s *Sample) WithGateway() []netip.Addr {
	var vips []netip.Addr
	for _, port := range s.PublicLB.Ports {
		vips = append(vips, port.Addrs...)
	}
	return slices.Concat(s.Router.Gateway.Addrs, vips,
		[]netip.Addr{s.BalancerFIP.Addr, s.ForwardingFIP.Addr})
}
