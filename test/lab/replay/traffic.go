package replay

import (
	"slices"
	"time"

	"ovn-bgp-agent/test/lab"
)

// sendRandomTraffic mixes honest frames with odd ones. An odd frame comes in each round of a
// spell, so that the cache has the chance to learn it.
func (k *take) sendRandomTraffic(rounds int) {
	const spell = 3
	conns := k.connect(k.paths)
	k.phase = "random traffic"
	odd, oddDirection := make([]int, len(conns)), make([]direction, len(conns))
	for round := range rounds {
		var honest, others []*probe
		for i, c := range conns {
			if round%spell == 0 {
				odd[i], oddDirection[i] = k.random.IntN(len(oddShapes)+2), direction(k.random.IntN(2))
			}
			for _, d := range []direction{request, reply} {
				honest = append(honest, k.probe(c, d, k.honestShape()))
			}
			if odd[i] < len(oddShapes) {
				others = append(others, k.probe(c, oddDirection[i], repeated(oddShapes[odd[i]])))
			} else {
				others = append(others, k.impostor(c, oddDirection[i]))
			}
		}
		k.round(honest)
		k.round(others)
	}
	k.exchange(conns, segment(lab.ACK|lab.FIN), request, reply)
	k.exchange(conns, segment(lab.ACK), request)
}

func (k *take) honestShape() shape {
	if k.random.IntN(3) == 0 {
		return sized(100 + k.random.IntN(gatewayMTU-100+1))
	}
	return usualShapes[k.random.IntN(len(usualShapes))]
}

// impostor is a connection's own frame, which another VM sends.
func (k *take) impostor(c *connection, d direction) *probe {
	p := k.probe(c, d, shape{name: "sent by another VM", repeatsData: true})
	if p.from == k.central {
		p.from = k.plain
	} else {
		p.from = k.central
	}
	return p
}

// proveHits shows that each usual frame of each path hits on each node that it crosses.
// Without that, equal frames would prove nothing.
func (k *take) proveHits() {
	conns := k.connect(k.paths)
	k.phase = "proof of hits"
	for _, sh := range usualShapes {
		k.heat(conns, sh)
	}
	for _, n := range k.nodes {
		for _, uplink := range n.uplinks {
			if k.setting.overLeaf && !slices.ContainsFunc(k.sent, func(p *probe) bool { return p.wasSeenAt(uplink) }) {
				k.problem("ECMP is not tested, since nothing reached %s", uplink.name)
			}
		}
	}
}

// heat returns once the cache carries the connections both ways, and reports those that it does not.
func (k *take) heat(conns []*connection, sh shape) {
	probes := slices.Concat(k.probes(conns, request, repeated(sh)), k.probes(conns, reply, repeated(sh)))
	for _, p := range probes {
		p.repeated = true
	}
	k.round(probes)
	if !k.cached() {
		// The first frames may wait for ovs-vswitchd. These take the datapath's flows, as a hit would have.
		k.round(probes)
		return
	}
	// A frame that the slow path drops cannot hit.
	probes = slices.DeleteFunc(probes, func(p *probe) bool { return !p.delivered })
	// A busy machine may keep the guard from its work for a while.
	attempts := 12
	if k.t.Failed() || len(k.problems) > 0 {
		attempts = 3
	}
	for attempt := range attempts {
		if got, want := k.countHits(probes); got.covers(want) {
			return
		}
		time.Sleep(time.Duration(attempt*attempt) * 10 * time.Millisecond)
	}
	k.blame(probes)
}

// blame finds the frames that do not hit, by halving.
func (k *take) blame(probes []*probe) {
	var got, want count
	// An entry may just have expired.
	for range 3 {
		if got, want = k.countHits(probes); got.covers(want) {
			return
		}
	}
	switch {
	case len(probes) == 1:
		for _, n := range k.nodes {
			if got[n.index] < want[n.index] {
				before := k.cache(n)
				k.round(probes)
				k.problem("no hit on %s for %v: %s", n.Name, probes[0], countersSince(before, k.cache(n)))
			}
		}
	case got == count{}:
		k.problem("no hit at all for %d frames, from %v to %v", len(probes), probes[0], probes[len(probes)-1])
	default:
		k.blame(probes[:len(probes)/2])
		k.blame(probes[len(probes)/2:])
	}
}

// countHits sends the frames, and returns how often they hit and how often they could have.
func (k *take) countHits(probes []*probe) (got, possible count) {
	before := k.hits()
	k.round(probes)
	for _, p := range probes {
		for _, n := range p.conn.nodes {
			possible[n.index]++
		}
	}
	return k.hits().minus(before), possible
}
