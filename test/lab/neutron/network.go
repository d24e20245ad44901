package neutron

import (
	"net/netip"
	"slices"
)

// mtu is that of every network and server. A trunk's subport may not have a
// larger one than its parent.
const mtu = 1442

// A Segment is the part of a network that is on one physical network.
type Segment struct {
	Physnet string
	VLAN    int // Flat if zero.
	Subnets []string
}

func (s Segment) attrs(prefix string) Attrs {
	attrs := Attrs{prefix + "physical_network": s.Physnet, prefix + "network_type": "flat"}
	if s.VLAN != 0 {
		attrs[prefix+"network_type"], attrs[prefix+"segmentation_id"] = "vlan", s.VLAN
	}
	return attrs
}

// A Network is a tenant network, or a provider network of one or more segments.
type Network struct {
	Resource
	Subnets []Subnet
}

// A Subnet is one of a Network.
type Subnet struct {
	ID      string
	CIDR    netip.Prefix
	Gateway netip.Addr `json:"gateway_ip"`
}

func (c *Cloud) network(attrs Attrs) *Network {
	c.t.Helper()
	return &Network{Resource: c.resource("networks", "network", create[struct{ ID string }](c, "networks", "network", attrs).ID)}
}

// TenantNetwork creates a network of the type that Neutron gives to projects.
func (c *Cloud) TenantNetwork(name string, subnets ...string) *Network {
	c.t.Helper()
	n := c.network(Attrs{"name": name, "mtu": mtu})
	for _, cidr := range subnets {
		n.addSubnet(cidr, nil)
	}
	return n
}

// ProviderNetwork creates an external network. With several segments, it is
// what Neutron calls a routed provider network.
func (c *Cloud) ProviderNetwork(name string, segments ...Segment) *Network {
	c.t.Helper()
	n := c.network(segments[0].attrs("provider:").with(Attrs{"name": name, "mtu": mtu, "router:external": true}))
	for i, segment := range segments {
		var placed Attrs
		switch {
		case i > 0:
			placed = Attrs{"segment_id": create[struct{ ID string }](c, "segments", "segment", segment.attrs("").with(Attrs{"network_id": n.ID})).ID}
		case len(segments) > 1:
			placed = Attrs{"segment_id": list[struct{ ID string }](c, "segments?network_id="+n.ID, "segments")[0].ID}
		}
		for _, cidr := range segment.Subnets {
			// The one IPv6 address that the agent answers for is the subnet's own.
			if prefix := netip.MustParsePrefix(cidr); prefix.Addr().Is6() {
				n.addSubnet(cidr, Attrs{"gateway_ip": prefix.Addr()}.with(placed))
			} else {
				n.addSubnet(cidr, placed)
			}
		}
	}
	return n
}

// AddSubnet adds an IPv4 one without DHCP, so that no port tells of it.
func (n *Network) AddSubnet(cidr string) Subnet {
	c := n.cloud
	c.t.Helper()
	// Beside a router with several gateways, Neutron 26 makes the subnet and then fails.
	err := c.TryCreate("subnets", "subnet", Attrs{"network_id": n.ID, "cidr": cidr, "ip_version": 4, "enable_dhcp": false})
	made := list[Subnet](c, "subnets?network_id="+n.ID+"&cidr="+cidr, "subnets")
	if len(made) == 0 {
		c.t.Fatalf("neutron: there is no subnet %s: %v", cidr, err)
	}
	n.Subnets = append(n.Subnets, made[0])
	return made[0]
}

// addSubnet gives out only the first hundred addresses. The probes use later ones.
func (n *Network) addSubnet(cidr string, more Attrs) {
	n.cloud.t.Helper()
	prefix, version := netip.MustParsePrefix(cidr), 4
	if prefix.Addr().Is6() {
		version = 6
	}
	n.Subnets = append(n.Subnets, create[Subnet](n.cloud, "subnets", "subnet", Attrs{
		"network_id": n.ID, "cidr": prefix, "ip_version": version, "gateway_ip": nth(prefix, 1),
		"allocation_pools": []Attrs{{"start": nth(prefix, 10), "end": nth(prefix, 99)}},
	}.with(more)))
}

// Gateways returns the addresses of all routers' gateways on the network.
func (n *Network) Gateways() (addrs []netip.Addr) {
	for _, port := range list[portBody](n.cloud, "ports?device_owner=network:router_gateway&network_id="+n.ID, "ports") {
		addrs = append(addrs, port.addrs()...)
	}
	return addrs
}

func nth(subnet netip.Prefix, n int) netip.Addr {
	addr := subnet.Addr()
	for range n {
		addr = addr.Next()
	}
	return addr
}

func (n *Network) subnetOf(addr netip.Addr) Subnet {
	return n.Subnets[slices.IndexFunc(n.Subnets, func(s Subnet) bool { return s.CIDR.Contains(addr) })]
}

// portBody is a port as the API shows it.
type portBody struct {
	ID       string
	Name     string
	MAC      string `json:"mac_address"`
	Network  string `json:"network_id"`
	Owner    string `json:"device_owner"`
	Device   string `json:"device_id"`
	FixedIPs []struct {
		Addr   netip.Addr `json:"ip_address"`
		Subnet string     `json:"subnet_id"`
	} `json:"fixed_ips"`
}

func (p portBody) addrs() (addrs []netip.Addr) {
	for _, ip := range p.FixedIPs {
		addrs = append(addrs, ip.Addr)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs
}

// A Port holds addresses on a network.
type Port struct {
	Resource
	MAC     string
	Addrs   []netip.Addr // IPv4 first.
	Network *Network
}

// Port creates a port that nothing is plugged into.
func (n *Network) Port(name string, more ...Attrs) *Port {
	n.cloud.t.Helper()
	body := create[portBody](n.cloud, "ports", "port", Attrs{"name": name, "network_id": n.ID}.with(more...))
	return &Port{Resource: n.cloud.resource("ports", "port", body.ID), MAC: body.MAC, Addrs: body.addrs(), Network: n}
}
