package state

import (
	"cmp"
	"fmt"
	"net/netip"
)

// The routes that the embedded speaker learns go into the main table. The protocol number marks them
// as the agent's. The metric is high enough for a static route of either family to win.
const (
	LearnedProtocol = 179
	LearnedMetric   = 1790
)

// Peering is what the speaker needs a pass to do on the host. The zero value removes every learned
// route.
type Peering struct {
	// KeepRoutes leaves the learned routes as they are. The embedded speaker writes them beside the passes.
	KeepRoutes bool `json:"keep_routes,omitzero"`
	// Unnumbered lists the devices of unnumbered peers. On these the dataplane exchanges router
	// advertisements, by which the two sides find each other's link-local address.
	Unnumbered []Device `json:"unnumbered,omitempty"`
}

// LearnedRoutes are routes that BGP peers have sent, and that differ only in their prefix.
type LearnedRoutes struct {
	To PrefixList `json:"to"`
	// Hops is sorted. If there are several, they share the traffic.
	Hops []Hop `json:"hops,omitempty"`
	// Source is the preferred source ("src"), which the host uses for its own packets. It may be unset.
	Source netip.Addr `json:"source,omitzero"`
}

// LearnedTable is what the main table holds at the metric of learned routes.
type LearnedTable struct {
	Routes []LearnedRoutes `json:"routes,omitempty"`
	// Taken has the prefixes to which someone else has a route with that metric. The kernel would take a
	// learned route for the same route as that one.
	Taken PrefixList `json:"taken,omitempty"`
	// Dead lists the hops that the kernel has stopped using, as after their device has lost its last IPv4
	// address. The routes with the same hops share that mark, which lasts until the last of them has changed.
	Dead []RefusedHop `json:"dead,omitempty"`
	// Drift is the value that Observed.LearnedDrift had before the table was read.
	Drift int64 `json:"drift"`
}

// LearnedWrite adds, updates or removes some learned routes. A removal needs only their prefixes.
type LearnedWrite struct {
	Op     Op            `json:"op"`
	Routes LearnedRoutes `json:"routes"`
}

// LearnedResult tells how some LearnedWrites went.
type LearnedResult struct {
	// Written counts the routes that have changed in the kernel.
	Written int `json:"written,omitzero"`
	// Refused lists the hops because of which the kernel has refused routes.
	Refused []RefusedHop `json:"refused,omitempty"`
	// Fault describes the first route that could not be written for another reason.
	Fault Fault `json:"fault,omitzero"`
}

// RefusedHop is a hop that the kernel does not take for the routes of a family.
type RefusedHop struct {
	Hop    Hop    `json:"hop"`
	Family Family `json:"family"`
	Cause  string `json:"cause"`
}

// DescribeLearned names a learned route in a Change or a Fault.
func DescribeLearned(to netip.Prefix) string { return "learned route " + to.String() }

// Hop is a next hop. An IPv4 route may have an IPv6 next hop (RFC 8950).
type Hop struct {
	Gateway netip.Addr `json:"gateway"`
	Device  Device     `json:"device,omitempty"`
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
