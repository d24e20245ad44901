package sb

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// loadBalancersOf returns the load balancers and port forwardings of a router. Before OVN 24.03 a row lists only
// its switches, so those of the switches behind the router count too.
func (d *decider) loadBalancersOf(r *localRouter) []*loadBalancer {
	loadBalancers := slices.Clone(d.loadBalancersByDatapath.All(r.datapath))
	for _, iface := range d.interfacesOf(r.datapath) {
		for _, lb := range d.loadBalancersByDatapath.All(iface.SwitchKey) {
			if !slices.Contains(loadBalancers, lb) {
				loadBalancers = append(loadBalancers, lb)
			}
		}
	}
	return loadBalancers
}

// exposeLoadBalancers exposes the load balancers and port forwardings of a router. It returns every address in
// their vips columns, which includes the floating IPs of the load balancers.
func (d *decider) exposeLoadBalancers(r *localRouter) (servedVIPs []netip.Prefix) {
	for _, lb := range d.loadBalancersOf(r) {
		if !d.out.CheckRow(&lb.Row) {
			continue
		}
		servedVIPs = append(servedVIPs, lb.ServedVIPs...)

		if lb.PortForwarding {
			d.out.ExposePortForwarding(&lb.LoadBalancer, d.localGatewaysOf(r), d.ambiguityOf(r.datapath))
			continue
		}
		for _, vip := range lb.ServedVIPs {
			d.exposeOctaviaVIP(r, lb, vip.Addr())
		}
	}
	return servedVIPs
}

// exposeOctaviaVIP exposes one VIP of one of Octavia's load balancers. The Southbound row names neither the VIP's
// network nor its port. So a VIP counts as a provider address only if a port on a provider network reserves it.
func (d *decider) exposeOctaviaVIP(r *localRouter, lb *loadBalancer, ip netip.Addr) {
	vipPort, gateway := d.providerVIPPort(r, ip)
	if vipPort == nil {
		d.exposeTenantVIP(r, lb, ip)
		return
	}
	if fault := d.ambiguityOf(r.datapath).Fault(ip, vipPort.CIDRs); fault != "" {
		d.out.AddFault(lb.Origin(fault))
		return
	}
	d.out.ExposeProviderVIP(&lb.LoadBalancer, ip, &vipPort.Port, gateway, d.localGatewaysOf(r))
}

// providerVIPPort returns the port that reserves a VIP on one of a router's provider networks, and the router's
// own port on that network. The name and the owner of the reserving port do not matter. It is nil if there is none.
func (d *decider) providerVIPPort(r *localRouter, ip netip.Addr) (*binding, driver.Gateway) {
	for _, port := range d.reservationsByAddress.All(ip.String()) {
		network, onProvider := d.providers[port.datapath]
		if !onProvider || d.inTenantSubnet(r, ip) {
			continue
		}
		gateway, attached := driver.RouterPortOn(network, r.gateways, d.interfacesOf(r.datapath))
		if attached {
			return port, gateway
		}
	}
	return nil, driver.Gateway{}
}

// inTenantSubnet reports whether an address lies in one of a router's tenant subnets. A tenant can choose any
// address there, and its VIP must not attract the traffic for the same address on a provider network.
func (d *decider) inTenantSubnet(r *localRouter, ip netip.Addr) bool {
	for _, iface := range d.interfacesOf(r.datapath) {
		if iface.Provider == "" && driver.InSubnets(iface.CIDRs, ip) {
			return true
		}
	}
	return false
}

// exposeTenantVIP exposes a VIP in a subnet behind the router, under the same conditions as a VM's address there.
func (d *decider) exposeTenantVIP(r *localRouter, lb *loadBalancer, ip netip.Addr) {
	interfaces := d.interfacesOf(r.datapath)
	i := slices.IndexFunc(interfaces, func(iface driver.Interface) bool { return driver.InSubnets(iface.CIDRs, ip) })
	if i < 0 {
		d.out.SkipAddress(ip, lb.Origin("no unbound port reserves it on a provider network of its router"))
		return
	}

	iface := &interfaces[i]
	if d.policy.Tenants == intent.TenantsNone {
		d.out.SkipAddress(ip, lb.Origin(d.out.WhyTenantSkipped(iface.Neutron, d.policy)))
		return
	}
	d.out.ExposeTenantAddress(iface.SwitchKey, intent.Address{
		IP:     ip,
		Kind:   intent.KindLoadBalancer,
		Origin: lb.OriginInProject(iface.PortProject, ""),
	})
}
