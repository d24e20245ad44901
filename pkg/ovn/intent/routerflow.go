package intent

import "net/netip"

// RouterFlow is what one logical flow says about a port of a router.
//
// If two gateways of a router are in one subnet, ovn-northd picks one for each route and each NAT row, by the
// order of a hash table. Only its logical flows in the Southbound database show the result.
type RouterFlow struct {
	// Port is the name of the Logical_Router_Port.
	Port string
	Kind FlowKind
	// IP is the floating IP of FlowTranslation. For a static route it is the unspecified address of the
	// route's family, and for FlowSubnetRoute it is unset.
	IP netip.Addr
}

// FlowKind says what a RouterFlow does.
type FlowKind uint8

const (
	// FlowSubnetRoute leads to one of the port's own subnets. Every working port has such a flow.
	FlowSubnetRoute FlowKind = iota + 1
	// FlowDefaultRoute is a default route that leaves by the port.
	FlowDefaultRoute
	// FlowOtherRoute is any other static route that leaves by the port, or one path of an ECMP route.
	FlowOtherRoute
	// FlowTranslation translates a floating IP in the packets that arrive at the port.
	FlowTranslation
	// FlowsOutOfDate is no flow, and has no port. It says that the others may have changed since they were read.
	FlowsOutOfDate
)

// RouteFlow returns the flow of a static route through a port, for the family of an address.
func RouteFlow(port string, kind FlowKind, ip netip.Addr) RouterFlow {
	if ip.Is4() {
		return RouterFlow{Port: port, Kind: kind, IP: netip.IPv4Unspecified()}
	}
	return RouterFlow{Port: port, Kind: kind, IP: netip.IPv6Unspecified()}
}
