package nb

import (
	"net/netip"
	"strings"

	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/intent"
)

func (v *view) Holders(ip netip.Addr) []intent.Origin {
	var holders []intent.Origin
	for p := range v.ports.Scan() {
		if driver.Holds(p.cidrs, ip) || driver.Holds(driver.CIDRsOf(p.endpoints), ip) {
			holders = append(holders, p.Holder(p.whereabouts()))
		}
	}
	for p := range v.routerPorts.Scan() {
		if driver.Holds(p.cidrs, ip) {
			holders = append(holders, p.Holder(p.whereabouts()))
		}
	}
	for n := range v.nats.Scan() {
		if n.ip == ip {
			holders = append(holders, n.Holder(v.fipWhereabouts(n)))
		}
	}
	for lb := range v.balancers.Scan() {
		if driver.Holds(lb.vips, ip) || driver.Holds(lb.fips, ip) {
			why := "it is attached to no router"
			if len(lb.routers) > 0 {
				why = "it follows the gateway of router " + strings.Join(lb.routers, " and ")
			}
			holders = append(holders, lb.Holder(why))
		}
	}
	return holders
}

func (p *port) whereabouts() string {
	switch {
	case !p.workload():
		return "only the addresses of VM ports and virtual ports are exposed as ports"
	case len(p.hosts) == 0:
		return "the port is placed on no host"
	case !p.active():
		return "the port is down, on host " + p.hosts[0]
	}
	return "the port is on host " + strings.Join(p.hosts, " and ")
}

func (p *routerPort) whereabouts() string {
	if p.chassis == "" {
		return "the router port has no status:hosting-chassis"
	}
	return "the gateway is on chassis " + p.chassis
}

func (v *view) fipWhereabouts(n *nat) string {
	if n.distributed() {
		if p := v.portsByName.First(n.port); p != nil {
			return "it follows port " + n.port + ": " + p.whereabouts()
		}
		return "its port " + n.port + " does not exist"
	}
	for _, id := range v.portsOfRouter.Members(v.natsOfRouter.Owner(n.ID)) {
		if p := v.routerPorts.Get(id); p != nil && (n.gateway == id || n.gateway == "" && n.network == p.network) {
			return "it follows gateway " + p.Name + ": " + p.whereabouts()
		}
	}
	return "its router has no gateway on " + n.network
}
