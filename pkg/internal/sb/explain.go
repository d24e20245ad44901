package sb

import (
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/intent"
)

func (v *view) Holders(ip netip.Addr) []intent.Origin {
	var holders []intent.Origin
	for b := range v.bindings.Scan() {
		if resident, ok := b.residentOf(ip); ok {
			holders = append(holders, b.Holder("it follows port "+resident+": "+v.whereabouts(v.byName.First(resident))))
		} else if driver.Holds(b.cidrs, ip) || driver.Holds(b.addresses(), ip) {
			holders = append(holders, b.Holder(v.whereabouts(b)))
		}
	}
	return holders
}

// residentOf finds the port that a NAT address follows.
func (b *binding) residentOf(ip netip.Addr) (string, bool) {
	nat := b.nat()
	if len(nat) == 0 {
		return "", false
	}
	for _, resident := range slices.Sorted(maps.Keys(nat)) {
		if driver.Holds(nat[resident].ips, ip) {
			return resident, true
		}
	}
	return "", false
}

func (v *view) whereabouts(b *binding) string {
	if b == nil {
		return "the port does not exist"
	}
	switch b.kind {
	case kindVIP:
		if b.balancer != "" {
			return "it follows the gateway of the router of load balancer " + b.balancer
		}
	case kindOther, kindLocalnet, kindPatch, kindInterface:
		return "only the addresses of VM ports, virtual ports and gateways are exposed as ports"
	case kindVM, kindVirtual, kindGateway:
	}
	c := v.chassis.Get(b.chassis)
	if c == nil {
		return "the port is bound to no chassis"
	}
	return "the port is bound to chassis " + c.Name + " on host " + c.hostname
}
