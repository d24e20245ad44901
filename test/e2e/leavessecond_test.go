//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/test/lab"
)

// secondLeaf is the routing daemon of the leaf beside FRR.
type secondLeaf interface {
	// start offers the usual routes. Each later start of the process is a graceful restart.
	start() *lab.Process
	offer(leafOffer)
	// holds fails unless a live session has sent a host route to addr with these communities, such as 64999:100.
	holds(addr netip.Addr, communities []string) error
	hasHoldTime(seconds int) bool
}

// leafOffer says which routes the second leaf announces.
type leafOffer int

const (
	// usualRoutes are the default routes and leafExtra.
	usualRoutes leafOffer = iota
	noRoutes
	// moreRoutes are the usual ones, leafMoreIPv4 and leafMoreIPv6.
	moreRoutes
	// loopedExtra are the usual ones, with the node's AS in the path of leafExtra.
	loopedExtra
)

const leafMoreIPv4, leafMoreIPv6 = "203.0.113.128/25", "2001:db8:e::/48"

type birdLeaf struct{ f *twoLeaves }

func (b birdLeaf) start() *lab.Process {
	b.f.writeBIRDConfig("all")
	// With -R, BIRD keeps the kernel's routes whenever it is started again.
	return b.f.birdHost.Start("bird", "-f", "-R", "-c", "/run/bird.conf", "-s", "/run/bird.ctl")
}

func (b birdLeaf) offer(what leafOffer) {
	f := b.f
	switch what {
	case usualRoutes:
		f.exportFromBIRD("all")
	case noRoutes:
		f.exportFromBIRD("none")
	case moreRoutes:
		usual := f.birdProtocols
		f.birdProtocols += fmt.Sprintf(`
protocol static more4 { ipv4; route %s unreachable; }
protocol static more6 { ipv6; route %s unreachable; }`, leafMoreIPv4, leafMoreIPv6)
		f.exportFromBIRD("all")
		f.birdProtocols = usual
	case loopedExtra:
		f.exportFromBIRD(fmt.Sprintf("filter { if net.len = 25 then bgp_path.prepend(%d); accept; }", f.nodeAS))
	}
}

func (b birdLeaf) holds(addr netip.Addr, communities []string) error {
	session, err := b.f.birdc("show protocols all node")
	if err != nil || !strings.Contains(session, "Established") || strings.Contains(session, "restart active") {
		return errors.Join(err, errors.New(session))
	}
	words := []string{"unicast"}
	for _, community := range communities {
		words = append(words, "("+strings.ReplaceAll(community, ":", ",")+")")
	}
	route, err := b.f.birdc(fmt.Sprintf("show route all %s/%d protocol node", addr, addr.BitLen()))
	if err != nil || !containsAll(strings.ReplaceAll(route, ", ", ","), words) {
		return errors.Join(err, errors.New(route))
	}
	return nil
}

func (b birdLeaf) hasHoldTime(seconds int) bool {
	session, _ := b.f.birdc("show protocols all node")
	return strings.Contains(session, fmt.Sprintf("/%d\n", seconds))
}

type goBGPLeaf struct {
	*lab.GoBGP
	f *twoLeaves
}

var goBGPRoutes = []string{"0.0.0.0/0", "::/0", leafExtra}

func (g *goBGPLeaf) start() *lab.Process {
	spec := lab.GoBGPSpec{
		RouterID: "198.19.1.2", Neighbour: g.f.birdNeighbour, Device: "node", NeighbourAS: g.f.nodeAS,
		Dials: !strings.Contains(g.f.birdLines, "passive"), Offers: goBGPRoutes,
	}
	if !g.f.unnumberedBIRD {
		spec.Password, spec.NextHopIPv6 = leafPassword, "2001:db8:f3::1"
	}
	g.GoBGP = g.f.birdHost.StartGoBGP(spec)
	return g.Process
}

func (g *goBGPLeaf) offer(what leafOffer) {
	for _, prefix := range append(slices.Clone(goBGPRoutes), leafMoreIPv4, leafMoreIPv6) {
		switch {
		case what == noRoutes, what != moreRoutes && !slices.Contains(goBGPRoutes, prefix):
			g.Withdraw(prefix)
		case what == loopedExtra && prefix == leafExtra:
			g.Announce(prefix, "aspath", fmt.Sprint(g.f.nodeAS))
		default:
			g.Announce(prefix)
		}
	}
}

func (g *goBGPLeaf) holds(addr netip.Addr, communities []string) error {
	paths := g.Paths(addr)
	if len(paths) != 1 || paths[0].Stale {
		return fmt.Errorf("GoBGP holds %+v for %s", paths, addr)
	}
	for _, community := range communities {
		if !slices.Contains(paths[0].Communities, community) {
			return fmt.Errorf("GoBGP has the communities %q for %s", paths[0].Communities, addr)
		}
	}
	return nil
}

func (g *goBGPLeaf) hasHoldTime(seconds int) bool { return g.HoldTime() == seconds }
