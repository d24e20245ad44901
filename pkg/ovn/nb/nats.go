package nb

import (
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
)

// natTable holds the NAT rows, each with the routers that list it. So a gateway's
// chassis need not read its router's whole list, and is not concerned when a
// distributed floating IP of another chassis comes or goes.
type natTable struct {
	*driver.Table[*nat]
	ofRouter *driver.Links
	// routers is by NAT row, and may be ahead of that row's arrival.
	routers map[string][]string
	// byRouter holds all rows but the distributed floating IPs, which the other two do.
	byRouter, distributedByRouter, distributedByAddress *driver.Index[*nat]
}

func newNATTable(w *driver.Watch) *natTable {
	t := &natTable{Table: driver.NewTable[*nat](w), ofRouter: driver.NewLinks(w), routers: map[string][]string{}}
	t.ofRouter.Moved = t.move
	byRouter := func(distributed bool) *driver.Index[*nat] {
		return t.MultiIndex(func(n *nat) []string {
			if n.distributed() != distributed {
				return nil
			}
			return n.routers
		})
	}
	t.byRouter, t.distributedByRouter = byRouter(false), byRouter(true)
	t.distributedByAddress = t.Index(func(n *nat) string {
		if !n.distributed() {
			return ""
		}
		return n.ip.String()
	})
	return t
}

func (t *natTable) put(n *nat, deleted bool) {
	n.routers = t.routers[n.ID]
	t.Put(n, deleted)
}

func (t *natTable) move(router, id string, joined bool) {
	routers := slices.DeleteFunc(slices.Clone(t.routers[id]), func(other string) bool { return other == router })
	if joined {
		routers = append(routers, router)
	}
	if delete(t.routers, id); len(routers) > 0 {
		t.routers[strings.Clone(id)] = driver.Sorted(routers)
	}
	if n := t.Get(id); n != nil {
		t.put(new(*n), false)
	}
}

// atGateway returns the rows that a router translates at its gateway. That
// includes the floating IPs of its load balancers, whose VIP ports are bound nowhere.
func (t *natTable) atGateway(r *router, balanced []netip.Prefix) []*nat {
	rows := slices.Clone(t.byRouter.All(r.ID))
	if r.pinned != "" {
		return append(rows, t.distributedByRouter.All(r.ID)...)
	}
	for _, cidr := range balanced {
		for _, n := range t.distributedByAddress.All(cidr.Addr().String()) {
			if slices.Contains(n.routers, r.ID) && !slices.Contains(rows, n) {
				rows = append(rows, n)
			}
		}
	}
	return rows
}

// routerOfNAT is nil for a row that no router lists.
func (v *view) routerOfNAT(n *nat) *router {
	if len(n.routers) == 0 {
		return nil
	}
	return v.routers.Get(n.routers[0])
}
