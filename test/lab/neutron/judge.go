package neutron

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/test/lab"
)

// Placement says at which node some addresses must be served. A nil node is none.
type Placement map[netip.Addr]*lab.Node

// At returns the placement of addresses at one node.
func At(node *lab.Node, addrs ...netip.Addr) Placement {
	p := Placement{}
	for _, addr := range addrs {
		p[addr] = node
	}
	return p
}

// Nowhere returns the placement of addresses that no node serves.
func Nowhere(addrs ...netip.Addr) Placement { return At(nil, addrs...) }

// A Judge holds the leaf's routes to what OVN does. It knows nothing of the
// agent's rules: it takes the addresses from Neutron's API, and finds who serves
// them by packets.
type Judge struct {
	Cloud *Cloud
	// Tenants says that the agents expose tenant networks.
	Tenants bool
}

// Wait waits until, for each address, the leaf holds a route from exactly the
// node where it answers, and that route carries a ping; and the leaf holds no
// other route. The placements must hold too, which proves that a change is over
// and that silence is not a fault of the probes.
func (j Judge) Wait(what string, placements ...Placement) {
	c := j.Cloud
	c.t.Helper()
	targets, want := c.targets(j.Tenants), Placement{}
	for _, p := range placements {
		maps.Copy(want, p)
	}
	c.lab.Eventually("the right routes "+what, func() error {
		routes := c.Leaf.Routes()
		answered := c.probe(targets)
		var wrong []error
		for _, t := range targets {
			var serving, announcing []string
			for _, node := range c.Nodes {
				if answered(node.Name, t.addr) {
					serving = append(serving, node.Name)
				}
			}
			host := netip.PrefixFrom(t.addr, t.addr.BitLen())
			for _, path := range routes[host] {
				announcing = append(announcing, path.Node)
			}
			delete(routes, host)
			// A gateway may hand a floating IP's packets on to its twin, which translates them.
			if t.macs != nil && len(announcing) == 1 && slices.Contains(serving, announcing[0]) {
				serving = announcing
			}
			node, placed := want[t.addr]
			switch {
			case placed && node == nil && serving != nil, placed && node != nil && !slices.Equal(serving, []string{node.Name}):
				wrong = append(wrong, fmt.Errorf("%v (%s) answers at %v, which is not where the test put it", t.addr, t.name, serving))
			case !slices.Equal(serving, announcing):
				wrong = append(wrong, fmt.Errorf("%v (%s) answers at %v, but is announced by %v", t.addr, t.name, serving, announcing))
			case announcing != nil && !answered(throughLeaf, t.addr):
				wrong = append(wrong, fmt.Errorf("%v (%s) is announced by %v, but does not answer that way", t.addr, t.name, announcing))
			}
		}
		for prefix, paths := range routes {
			wrong = append(wrong, fmt.Errorf("%v is announced by %v, but is no address to announce", prefix, paths))
		}
		return errors.Join(wrong...)
	})
}
