package state

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

// Learned routes are in the main table. The protocol number marks them as ours,
// and the metric lets a static route of either family win.
const (
	LearnedProtocol = 179
	LearnedMetric   = 1790
)

// Peering is what the embedded speaker needs of the host. The zero value removes
// every learned route.
type Peering struct {
	// Partial leaves the routes as they are.
	Partial bool           `json:"partial,omitzero"`
	Routes  []LearnedRoute `json:"routes,omitempty"`
	// Sources has at most one address of each family, which the host prefers for its own
	// packets on those routes.
	Sources []netip.Addr `json:"sources,omitempty"`
	// Unnumbered are the devices on which to exchange router advertisements.
	Unnumbered []Device `json:"unnumbered,omitempty"`
}

// LearnedRoute is a route from BGP peers. Several hops share the traffic.
type LearnedRoute struct {
	To   netip.Prefix `json:"to"`
	Hops []Hop        `json:"hops"`
}

// Equal compares the hops in their order.
func (r LearnedRoute) Equal(o LearnedRoute) bool {
	// Successive States share the hops of the routes that stay, which spares reading them.
	shared := len(r.Hops) > 0 && len(r.Hops) == len(o.Hops) && &r.Hops[0] == &o.Hops[0]
	return r.To == o.To && (shared || slices.Equal(r.Hops, o.Hops))
}

// Hop is a next hop. That of an IPv4 route may be an IPv6 address.
type Hop struct {
	Gateway netip.Addr `json:"gateway"`
	// Device may be empty unless Gateway is link-local.
	Device Device `json:"device,omitempty"`
}

// Compare orders hops by gateway and then by device.
func (h Hop) Compare(o Hop) int {
	return cmp.Or(h.Gateway.Compare(o.Gateway), cmp.Compare(h.Device, o.Device))
}

func (h Hop) String() string {
	if h.Device == "" {
		return h.Gateway.String()
	}
	return fmt.Sprintf("%s dev %s", h.Gateway, h.Device)
}
