package state

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

// The routes that the embedded speaker learns go into the main table. The protocol number marks them
// as the agent's. The metric is high enough for a static route of either family to win.
const (
	LearnedProtocol = 179
	LearnedMetric   = 1790
)

// Peering is what the embedded speaker needs the dataplane to do on the host. The zero value removes
// every learned route.
type Peering struct {
	// Partial leaves the kernel's learned routes as they are, and ignores Routes.
	Partial bool           `json:"partial,omitzero"`
	Routes  []LearnedRoute `json:"routes,omitempty"`
	// Sources has at most one address of each family. It becomes the preferred source ("src") of the
	// routes, which the host uses for its own packets.
	Sources []netip.Addr `json:"sources,omitempty"`
	// Unnumbered lists the devices of unnumbered peers. On these the dataplane exchanges router
	// advertisements, by which the two sides find each other's link-local address.
	Unnumbered []Device `json:"unnumbered,omitempty"`
}

// LearnedRoute is a route that BGP peers have sent. If it has several hops, they share the traffic.
type LearnedRoute struct {
	To   netip.Prefix `json:"to"`
	Hops []Hop        `json:"hops"`
}

// Equal reports whether two routes have the same prefix, and the same hops in the same order.
func (r LearnedRoute) Equal(o LearnedRoute) bool {
	// A route that has not changed usually still has the same slice of hops, which need not be read.
	shared := len(r.Hops) > 0 && len(r.Hops) == len(o.Hops) && &r.Hops[0] == &o.Hops[0]
	return r.To == o.To && (shared || slices.Equal(r.Hops, o.Hops))
}

// Hop is a next hop. An IPv4 route may have an IPv6 next hop (RFC 8950).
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
