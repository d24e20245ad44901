package nb

import (
	"net/netip"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// exposeLoadBalancers exposes the load balancers and port forwardings of a router. It returns every address
// in their vips columns, which includes the floating IPs of the load balancers.
func (d *decider) exposeLoadBalancers(r *localRouter) (servedVIPs []netip.Prefix) {
	for _, lb := range d.loadBalancersByRouter.All(routerID(r.Name)) {
		if !d.out.CheckRow(&lb.Row) {
			continue
		}
		servedVIPs = append(servedVIPs, lb.ServedVIPs...)
		if lb.PortForwarding {
			d.out.ExposePortForwarding(&lb.LoadBalancer, d.localGatewaysOf(r), d.ambiguityOf(r.router))
		} else {
			d.exposeOctaviaVIPs(r, lb)
		}
	}
	return servedVIPs
}

// exposeOctaviaVIPs exposes the VIPs of one of Octavia's load balancers. Only the port that reserves the
// VIP tells which network they are on.
func (d *decider) exposeOctaviaVIPs(r *localRouter, lb *loadBalancer) {
	vipPort := d.portsByName.First(lb.vipPort)
	if vipPort == nil {
		// A load balancer that serves nothing would not be exposed anyway.
		if len(lb.ServedVIPs) > 0 {
			d.out.AddFault(lb.Origin(`neutron:vip_port_id: there is no port "` + lb.vipPort + `"`))
		}
		return
	}

	network := d.providers[vipPort.switchName]
	for _, vip := range lb.vips {
		ip := vip.Addr()
		switch {
		case !driver.HasAddress(lb.ServedVIPs, ip):
			d.out.SkipAddress(ip, lb.Origin("no listener with a member serves it, or the load balancer is disabled"))
		case network != "":
			d.exposeProviderVIP(r, lb, ip, vipPort, network)
		default:
			d.exposeTenantVIP(lb, ip, vipPort)
		}
	}
}

// exposeProviderVIP exposes a VIP on a provider network, if the router has a port there to answer for it.
func (d *decider) exposeProviderVIP(
	r *localRouter, lb *loadBalancer, ip netip.Addr, vipPort *port, network intent.NetworkID,
) {
	gateway, attached := driver.RouterPortOn(network, r.gateways, d.interfacesOf(r.router))
	if !attached {
		d.out.SkipAddress(ip, lb.Origin("its router has no port on the VIP's network"))
		return
	}
	d.out.ExposeProviderVIP(&lb.LoadBalancer, ip, &vipPort.Port, gateway, d.localGatewaysOf(r))
}

// exposeTenantVIP exposes a VIP on a tenant network, under the same conditions as a VM's address there.
func (d *decider) exposeTenantVIP(lb *loadBalancer, ip netip.Addr, vipPort *port) {
	switch {
	case d.policy.Tenants == intent.TenantsNone:
		why := d.out.WhyTenantSkipped(intent.NetworkOfSwitch(vipPort.switchName), d.policy)
		d.out.SkipAddress(ip, lb.Origin(why))
	case d.policy.AdvertiseSubnets:
		d.out.SkipAddress(ip, lb.Origin("tenant networks are announced by subnet"))
	default:
		d.out.ExposeTenantAddress(vipPort.switchName, intent.Address{
			IP:     ip,
			Kind:   intent.KindLoadBalancer,
			Origin: lb.OriginInProject(vipPort.Project, ""),
		})
	}
}
