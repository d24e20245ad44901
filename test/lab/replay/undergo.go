package replay

import (
	"slices"
	"time"
)

// A layer is what a change acts on.
type layer int

const (
	ofOVN layer = iota
	ofConntrack
	ofHost
	ofNeighbours
)

// A change is something that happens while connections are in the cache.
type change struct {
	name  string
	layer layer
	// paths is a regular expression for the names of the paths that it concerns.
	paths string
	// onCompute keeps the seed from choosing the node.
	onCompute bool
	// stopsFastPath needs the setting in which the fast path is down already. It would
	// notice the change late, with the cache or without.
	stopsFastPath bool
	// watches is set for a change that alters no frame, but must see each request.
	watches bool
	tos     uint8
	// before and after frame the change. Any function but apply may be nil.
	before, apply, undo, after func(scene)
}

// A scene is what a change acts on.
type scene struct {
	*take
	node  *node
	conns []*connection
}

// neighbourDelay is how late a change of a neighbour may act. All others act at once.
const neighbourDelay = 10 * time.Millisecond

// undergo makes a change under traffic, and undoes it. The frames that follow each are compared.
func (k *take) undergo(c change) {
	sc := scene{take: k, node: k.nodes[k.random.IntN(len(k.nodes))]}
	if c.onCompute {
		sc.node = k.compute
	}
	paths := slices.DeleteFunc(k.pathsLike(c.paths), func(p *path) bool { return c.layer != ofOVN && !slices.Contains(p.nodes, sc.node) })
	sc.perform(c.layer, c.before)
	sc.conns = k.newConnections(paths)
	for _, conn := range sc.conns {
		conn.tos = c.tos
	}
	k.open(sc.conns)
	k.phase = "before the change on " + sc.node.Name
	k.heat(sc.conns, sized(gatewayMTU))
	before := sc.sample(c.layer)

	k.phase = "after the change on " + sc.node.Name
	sc.performUnderTraffic(c.layer, c.apply)
	after := sc.sample(c.layer)
	if c.watches {
		sc.expectNoHits()
	} else if !k.cached() && slices.EqualFunc(before, after, sameFate) {
		k.problem("the change on %s has no effect, so it tests nothing", sc.node.Name)
	}

	if c.undo != nil {
		k.phase = "after the change on " + sc.node.Name + " was undone"
		sc.perform(c.layer, c.undo)
		k.awaitPaths()
		sc.sample(c.layer)
	}
	sc.perform(c.layer, c.after)
}

// perform returns when the action must have taken effect.
func (sc scene) perform(l layer, action func(scene)) {
	if action == nil {
		return
	}
	action(sc)
	switch l {
	case ofOVN:
		sc.revalidate()
	case ofNeighbours:
		time.Sleep(neighbourDelay)
	}
}

// performUnderTraffic sends nothing beside a change of conntrack, since the first
// frame after it decides what the new entry is.
func (sc scene) performUnderTraffic(l layer, action func(scene)) {
	if l == ofConntrack {
		sc.perform(l, action)
		return
	}
	sc.keepSending(sc.conns, func() { sc.perform(l, action) })
}

// sample sends enough frames of each connection for the cache to learn it anew.
func (sc scene) sample(l layer) []*probe {
	// A request goes first, since it is what makes OVN block a connection, or unblock it.
	// But it would also replace a conntrack entry before a reply has missed that.
	directions := []direction{request, reply}
	if l == ofConntrack {
		directions = []direction{reply, request}
	}
	return slices.Concat(
		sc.exchange(sc.conns, sized(gatewayMTU), directions...),
		sc.exchange(sc.conns, small, slices.Repeat(directions, 2)...),
	)
}

// sameFate reports whether two frames reached the same ends with the same addresses and TOS.
func sameFate(a, b *probe) bool {
	return slices.EqualFunc(a.distinctSightings(), b.distinctSightings(), func(x, y sighting) bool {
		f, _ := parse([]byte(x.bytes))
		g, _ := parse([]byte(y.bytes))
		return x.at == y.at && f.source.Addr() == g.source.Addr() && f.destined == g.destined && x.bytes[:f.ip+2] == y.bytes[:g.ip+2]
	})
}

func (sc scene) expectNoHits() {
	before := sc.hits()
	sc.exchange(sc.conns, small, request, request, request)
	if hits := sc.hits().minus(before)[sc.node.index]; hits > 0 {
		sc.problem("%d requests hit on %s, though each must take the slow path", hits, sc.node.Name)
	}
}
