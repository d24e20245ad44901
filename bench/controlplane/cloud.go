package controlplane

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// The shape of the cloud, whatever its size.
const (
	providerShare   = 5 // One port in five is on the provider network.
	portsPerNetwork = 100
	portsPerFIP     = 10
	// portsPerGateway is how many local ports the node has for each of its routers.
	portsPerGateway = 100
	failoverFIPs    = 500
	otherHosts      = 49

	// maxProviderVMs leaves room for the gateways. OVN takes 32,767 ports on a network.
	maxProviderVMs = 30_000

	minPorts = 1000
	// The address range for benchmarks has room for no more ports than these.
	maxPorts = 250_000
	maxLocal = 10_000
	// maxSmallRouters is the number of subnets from firstSmallSubnet to floatingSubnet.
	maxSmallRouters = 2560
	maxVLANs        = 4094
)

var (
	providerSubnet = netip.MustParsePrefix("198.19.0.0/16")
	// floatingSubnet is a second subnet of the provider network, for the floating IPs.
	floatingSubnet = netip.MustParsePrefix("198.18.128.0/17")
	// There are only tenantSubnets different tenant subnets. Beyond that, networks reuse
	// them, as real tenants do.
	firstTenantSubnet = netip.MustParsePrefix("198.18.32.0/25")
	// The node's other routers never get as far as this subnet, so the small routers' overlap none of theirs.
	firstSmallSubnet = netip.MustParsePrefix("198.18.88.0/30")
)

const tenantSubnets = 192

// Size is how many VM ports a cloud has, and how many are on the node.
type Size struct {
	Ports int `json:"ports"`
	Local int `json:"local"`
	// SmallRouters is the number of further gateways on the node, each with one tenant network of one VM.
	SmallRouters int `json:"small_routers,omitzero"`
	// VLANs is the number of further networks, on a physical network that the node does not map.
	VLANs int `json:"vlans,omitzero"`
}

func (s Size) check() error {
	switch {
	case s.Ports < minPorts || s.Ports > maxPorts:
		return fmt.Errorf("%d ports are not between %d and %d", s.Ports, minPorts, maxPorts)
	case s.Local < 1 || s.Local > min(s.Ports/providerShare/2, maxLocal):
		return fmt.Errorf("%d local ports are not between 1 and a tenth of the %d ports, or are over %d", s.Local, s.Ports, maxLocal)
	case s.SmallRouters < 0 || s.SmallRouters > maxSmallRouters:
		return fmt.Errorf("%d routers are not between 0 and %d", s.SmallRouters, maxSmallRouters)
	case s.VLANs < 0 || s.VLANs > maxVLANs:
		return fmt.Errorf("%d VLANs are not between 0 and %d", s.VLANs, maxVLANs)
	}
	return nil
}

func (s Size) tenth() Size {
	return Size{Ports: s.Ports / 10, Local: s.Local / 10, SmallRouters: s.SmallRouters / 10, VLANs: s.VLANs / 10}
}

// smaller keeps the local ports, and shrinks the cloud to a tenth, or to the smallest
// size that has room for them.
func (s Size) smaller() Size {
	s.Ports = max(s.Ports/10, s.Local*providerShare*2, minPorts)
	return s
}

// host is the number of a chassis.
type host int

const (
	// noHost is the host of a port that is not bound.
	noHost host = 0
	// thisNode is the measured node. Its names are those that the lab gives its first node.
	thisNode host = 1
)

func otherHost(n int) host { return thisNode + 1 + host(n%otherHosts) }

func (h host) name() string     { return fmt.Sprint("node", int(h)) }
func (h host) systemID() string { return fmt.Sprint("chassis-", int(h)) }

// A cloud is what Neutron knows. northbound and southbound turn it into rows.
// Floating IPs are centralised, so that they follow their gateway.
type cloud struct {
	// floating has no ports. It only allocates the floating IPs.
	provider, floating *network
	routers            []*router
	// vlans have only a localnet port. The first has the tag 1.
	vlans []*network
	// spare is a provider port that is not bound yet.
	spare *port
	// failover is a router of another node, with failoverFIPs floating IPs.
	failover *router

	serial int
}

type network struct {
	id     string
	subnet netip.Prefix
	vms    []*port
	// uplink is the router's interface on a tenant network.
	uplink *port
	last   netip.Addr
}

type port struct {
	id, mac string
	ip      netip.Addr
	network *network
	host    host
	fip     netip.Addr
}

type router struct {
	id       string
	gateway  *port
	networks []*network
}

func newCloud(size Size) *cloud {
	c := &cloud{}
	c.provider = c.newNetwork(providerSubnet)
	c.floating = c.newNetwork(floatingSubnet)
	for i := range min(size.Ports/providerShare, maxProviderVMs) {
		vm := c.newPort(c.provider, otherHost(i))
		if i < size.Local {
			vm.host = thisNode
		} else if c.spare == nil {
			vm.host = noHost
			c.spare = vm
		}
		c.provider.vms = append(c.provider.vms, vm)
	}

	// The first tenant networks are behind the failover router, and all their VMs have a
	// floating IP. Each later network has a router of its own.
	c.failover = c.newRouter(otherHost(0))
	for i, left := 0, size.Ports-len(c.provider.vms); left > 0; i, left = i+1, left-portsPerNetwork {
		r, perFIP := c.failover, 1
		if n := i - failoverFIPs/portsPerNetwork; n >= 0 {
			r, perFIP = c.newRouter(otherHost(n)), portsPerFIP
			if n < size.Local/portsPerGateway {
				r.gateway.host = thisNode
			}
		}
		r.networks = append(r.networks, c.newTenantNetwork(i, min(left, portsPerNetwork), perFIP))
	}

	c.addSmallRouters(size.SmallRouters)
	for range size.VLANs {
		c.vlans = append(c.vlans, &network{id: c.newID()})
	}
	return c
}

func (c *cloud) addSmallRouters(count int) {
	subnet := firstSmallSubnet
	for i := range count {
		n := c.newNetwork(subnet)
		n.uplink = c.newPort(n, noHost)
		n.vms = []*port{c.newPort(n, otherHost(i))}
		c.newRouter(thisNode).networks = []*network{n}
		subnet = netip.PrefixFrom(netipx.PrefixLastIP(subnet).Next(), subnet.Bits())
	}
}

func (c *cloud) newID() string {
	c.serial++
	return uuid("object", fmt.Sprint(c.serial))
}

func (c *cloud) newNetwork(subnet netip.Prefix) *network {
	return &network{id: c.newID(), subnet: subnet, last: subnet.Addr()}
}

func (c *cloud) newTenantNetwork(index, vms, perFIP int) *network {
	first := firstTenantSubnet.Addr().As4()
	index %= tenantSubnets
	first[2], first[3] = first[2]+byte(index/2), byte(index%2*128)
	n := c.newNetwork(netip.PrefixFrom(netip.AddrFrom4(first), firstTenantSubnet.Bits()))
	n.uplink = c.newPort(n, noHost)
	for i := range vms {
		vm := c.newPort(n, otherHost(c.serial))
		if i%perFIP == 0 {
			vm.fip = c.floating.allocate()
		}
		n.vms = append(n.vms, vm)
	}
	return n
}

func (c *cloud) newRouter(on host) *router {
	r := &router{id: c.newID(), gateway: c.newPort(c.provider, on)}
	c.routers = append(c.routers, r)
	return r
}

func (c *cloud) newPort(n *network, on host) *port {
	id := c.newID()
	mac := fmt.Sprintf("fa:16:3e:%02x:%02x:%02x", c.serial>>16, c.serial>>8&0xff, c.serial&0xff)
	return &port{id: id, mac: mac, ip: n.allocate(), network: n, host: on}
}

func (n *network) allocate() netip.Addr {
	n.last = n.last.Next()
	return n.last
}

func (n *network) name() string     { return "neutron-" + n.id }
func (n *network) localnet() string { return "provnet-" + n.id }
func (r *router) name() string      { return "neutron-" + r.id }
func (p *port) cidr() string        { return netip.PrefixFrom(p.ip, p.network.subnet.Bits()).String() }
func (p *port) address() string     { return p.mac + " " + p.ip.String() }

// exposed lists the addresses that the node announces between measurements.
func (c *cloud) exposed(tenants bool) []netip.Addr {
	var all []netip.Addr
	for _, vm := range c.provider.vms {
		if vm.host == thisNode {
			all = append(all, vm.ip)
		}
	}
	for _, r := range c.localRouters() {
		all = append(all, r.exposed(tenants)...)
	}
	return all
}

func (c *cloud) localRouters() []*router {
	return slices.DeleteFunc(slices.Clone(c.routers), func(r *router) bool { return r.gateway.host != thisNode })
}

// exposed lists what the chassis of the router's gateway announces.
func (r *router) exposed(tenants bool) []netip.Addr {
	all := []netip.Addr{r.gateway.ip}
	for _, n := range r.networks {
		for _, vm := range n.vms {
			if vm.fip.IsValid() {
				all = append(all, vm.fip)
			}
			if tenants {
				all = append(all, vm.ip)
			}
		}
	}
	return all
}

// elsewhere lists VMs that do not concern the node, whatever it exposes.
func (c *cloud) elsewhere() []*port {
	var vms []*port
	for _, vm := range c.provider.vms {
		if vm.host > thisNode {
			vms = append(vms, vm)
		}
	}
	return vms
}

// uuid returns a UUID that looks random, but is the same for the same object in every run.
func uuid(kind, id string) string {
	sum := sha256.Sum256([]byte(kind + " " + id))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// externalIDs are the keys that Neutron gives a port, and northd copies.
func (p *port) externalIDs(owner, device string) map[string]string {
	ids := map[string]string{
		"neutron:cidrs":                   p.cidr(),
		"neutron:device_id":               device,
		"neutron:device_owner":            owner,
		"neutron:mtu":                     "",
		"neutron:network_name":            p.network.name(),
		"neutron:port_capabilities":       "",
		"neutron:port_name":               "",
		"neutron:project_id":              uuid("project", p.network.id),
		"neutron:revision_number":         "4",
		"neutron:security_group_ids":      uuid("group", p.network.id),
		"neutron:subnet_pool_addr_scope4": "",
		"neutron:subnet_pool_addr_scope6": "",
		"neutron:vnic_type":               "normal",
	}
	if p.fip.IsValid() {
		ids["neutron:port_fip"] = p.fip.String()
	}
	return ids
}

func (p *port) vmExternalIDs(on host) map[string]string {
	ids := p.externalIDs("compute:nova", uuid("server", p.id))
	if on != noHost {
		ids["neutron:host_id"] = on.name()
	}
	return ids
}

func vmOptions(on host) map[string]string {
	if on == noHost {
		return nil
	}
	return map[string]string{"requested-chassis": on.name()}
}
