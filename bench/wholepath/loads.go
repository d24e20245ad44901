package wholepath

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/loader/flowcache"
)

const (
	// fewFlows is the number of connections in a set.
	fewFlows = 8
	// burst is the number of frames that each established connection sends in each direction.
	burst = 64
	// manyAddresses is the number of addresses on a crowded node.
	manyAddresses = 1000
)

// A load is a kind of traffic.
type load struct {
	name string
	// arms names those that are measured with the load.
	arms []string
	run  func(*site, []*trial)
}

var (
	withOVS = []string{insideOVS, classic, fast, byDefault}
	allArms = append([]string{floor}, withOVS...)
)

// loads lists the loads in the order in which they run. The last one changes the agent's settings.
var loads = []load{
	{"established", allArms, onEach((*trial).established)},
	{"connections", allArms, onEach((*trial).wholeConnections)},
	{"missing", []string{fast, byDefault}, (*site).alwaysMissing},
	{"tcp", withOVS, onEach((*trial).tcp)},
	{"guard", []string{fast, byDefault}, (*site).guard},
	{"addresses", []string{byDefault}, (*site).crowded},
	{"flows", []string{insideOVS, byDefault}, (*site).manyFlows},
}

// onEach returns a load that runs on each path in turn.
func onEach(measure func(*trial) error) func(*site, []*trial) {
	return func(_ *site, trials []*trial) {
		for _, t := range trials {
			t.run(measure)
		}
	}
}

func (t *trial) established() error {
	for _, f := range t.route.families() {
		if err := t.establishedFlows([]quantity{established4, established6}[f], f); err != nil {
			return err
		}
	}
	return nil
}

// establishedFlows measures a burst in each direction of a few TCP connections.
func (t *trial) establishedFlows(q quantity, f family) error {
	both, err := t.repeat(func() ([]sample, error) {
		g := t.newGroup(f, fewFlows)
		if err := t.play(g.Open(3)); err != nil {
			return nil, err
		}
		forth, forthErr := t.measure(t.bursts(g, client))
		back, backErr := t.measure(t.bursts(g, server))
		return []sample{mean(forth, back), forth, back}, errors.Join(forthErr, backErr)
	})
	if err != nil {
		return err
	}
	t.note(q, both[0], both[1:]...)
	return t.checkWay(both[0])
}

// bursts returns the frames with which one direction of established connections is measured.
func (t *trial) bursts(g *traffic.Group, from traffic.Side) (sc traffic.Script) {
	count := 1
	if t.plan.Virtio {
		count = 8 // The clock of the whole guest is costly to read.
	}
	for range count {
		sc = append(sc, g.Data(from, traffic.ACK, burst))
	}
	return sc
}

// checkWay fails unless established flows took the way that the arm stands for. A few look-ups
// may be those of other frames.
func (t *trial) checkWay(s sample) error {
	switch throughOVS := t.arm.name != floor && t.arm.name != byDefault; {
	case throughOVS && s.Lookups < 1:
		return fmt.Errorf("some frames went past OVS, which made %.2f look-ups for each", s.Lookups)
	case !throughOVS && s.Lookups > 0.05:
		return fmt.Errorf("frames went through OVS, which made %.2f look-ups for each", s.Lookups)
	}
	return nil
}

// crowded measures established flows on a node with many addresses.
func (s *site) crowded(trials []*trial) {
	s.expose(manyAddresses)
	defer s.expose(usualAddresses)
	onEach(func(t *trial) error { return t.establishedFlows(crowded, ipv4) })(s, trials)
}

// warmUpConnections has OVS set up the datapath flows for all parts of a connection.
func (t *trial) warmUpConnections() error {
	// A load balancer has flows for each of 16 hash values, and these connections meet them all.
	for _, count := range []int{fewFlows, 128} {
		if err := retry(func() error { return t.play(t.newGroup(ipv4, count).Whole(10)) }); err != nil {
			return err
		}
	}
	return nil
}

// wholeConnections measures connections from the handshake to the close.
func (t *trial) wholeConnections() error {
	if err := t.warmUpConnections(); err != nil {
		return err
	}
	costs, err := t.repeat(func() ([]sample, error) {
		short, shortErr := t.measure(t.newGroup(ipv4, fewFlows).Whole(10))
		long, longErr := t.measure(t.newGroup(ipv4, fewFlows).Whole(56))
		return []sample{short.times(10), long.times(56)}, errors.Join(shortErr, longErr)
	})
	if err != nil {
		return err
	}
	t.note(connection10, costs[0])
	t.note(connection56, costs[1])
	return nil
}

// outliveEntries waits until the flow cache's entries have expired, if the arm has any.
func (s *site) outliveEntries() {
	if s.arm.name == byDefault {
		time.Sleep(flowcache.Lifetime + 200*time.Millisecond)
	}
}

// alwaysMissing measures established connections that have been silent for longer than an entry
// lives. Each sends a frame in each direction, which misses, and then another, which is learned.
func (s *site) alwaysMissing(trials []*trial) {
	groups := map[*trial][]*traffic.Group{}
	for _, t := range trials {
		t.run(func(t *trial) error {
			// A measurement is so short that one interrupt spoils it, and it cannot be repeated. So it gets more sets.
			for range 2*s.plan.Sets + 3 {
				var g *traffic.Group
				err := retry(func() error {
					g = t.newGroup(ipv4, fewFlows)
					return t.play(g.Open(2))
				})
				if err != nil {
					return err
				}
				groups[t] = append(groups[t], g)
			}
			return nil
		})
	}
	s.outliveEntries()
	for _, t := range trials {
		t.run(func(t *trial) error { return t.afterSilence(groups[t]) })
	}
}

func (t *trial) afterSilence(groups []*traffic.Group) error {
	var firsts, seconds []sample
	var failure error
	for _, g := range groups {
		first, second, err := t.twoExchanges(g)
		if err != nil {
			failure = err
			continue
		}
		firsts = append(firsts, first)
		seconds = append(seconds, second)
	}
	if len(firsts) <= len(groups)/2 {
		return fmt.Errorf("only %d of %d sets could be measured: %w", len(firsts), len(groups), failure)
	}
	t.note(missing, median(firsts))
	t.note(learning, median(seconds))
	return nil
}

// twoExchanges measures a frame in each direction of connections that the cache does not hold, and then another.
func (t *trial) twoExchanges(g *traffic.Group) (first, second sample, err error) {
	// The cache leaves a segment with URG alone. Such segments fill OVS's mask cache, so
	// that a slow look-up there does not hide what the miss adds.
	const urgent = traffic.ACK | traffic.URG
	if err := t.play(g.Exchanges(urgent, 2)); err != nil {
		return first, second, err
	}
	slow, slowErr := t.measure(g.Exchanges(urgent, 1))
	first, firstErr := t.measure(g.Exchanges(traffic.ACK, 1))
	second, secondErr := t.measure(g.Exchanges(traffic.ACK, 1))
	err = errors.Join(slowErr, firstErr, secondErr)
	if err == nil && first.Lookups != slow.Lookups {
		err = fmt.Errorf("OVS made %.2f look-ups for a frame, and %.2f for one with URG", first.Lookups, slow.Lookups)
	}
	return first, second, err
}

// manyFlows measures many UDP flows on the first path. Each direction of a connection is one flow.
func (s *site) manyFlows(trials []*trial) {
	if s.arm.name == byDefault {
		s.configure(fmt.Sprint("fastpath_flow_cache_flows = ", s.plan.TableFlows))
		s.Until("the table to have its new size", func() bool {
			st, err := s.agentStatus()
			return err == nil && st.Dataplane.FlowCache.Active && st.Dataplane.FlowCache.Flows == s.plan.TableFlows
		})
		s.results.Maps[sized] = s.mapBytes()
	}
	trials[0].run((*trial).concurrentFlows)
}

func (t *trial) concurrentFlows() error {
	const groupSize, sampleEvery = 250, 10
	// The ports of UDP are apart from those that the trial has used for TCP.
	var all, sampled traffic.Script
	for i := range concurrentFlows / 2 / groupSize {
		g := t.route.group(ipv4, firstClientPort+i*groupSize, groupSize)
		exchange := traffic.Script{g.Datagrams(client), g.Datagrams(server)}
		all = append(all, exchange...)
		if i%sampleEvery == 0 {
			sampled = append(sampled, exchange...)
		}
	}
	if err := retry(func() error { return t.play(all[:2]) }); err != nil {
		return err
	}
	// The first round makes the conntrack entries, and the second finds them established.
	if err := t.play(slices.Concat(all, sampled)); err != nil {
		return err
	}
	if t.arm.name != byDefault {
		return t.measureAs(amongMany, sampled)
	}

	// The cache learns a flow at the second of two frames that are close in time. A counted CPU is so slow that
	// a whole round would part them too far, and that the first entries live little longer than the rest need.
	t.outliveEntries()
	early, late := all[:len(all)/2], all[len(all)/2:]
	if err := t.play(early); err != nil {
		return err
	}
	firstLearned := time.Now()
	if err := t.play(slices.Concat(early, late, late)); err != nil {
		return err
	}
	if err := t.measureAs(amongMany, sampled); err != nil {
		return err
	}
	if age := time.Since(firstLearned); age > flowcache.Lifetime {
		return fmt.Errorf("the first entries had expired, after %v", age.Round(time.Millisecond))
	}
	t.outliveEntries()
	return errors.Join(t.measureAs(missingAmongMany, sampled), t.measureAs(learningAmongMany, sampled))
}

func (t *trial) measureAs(q quantity, sc traffic.Script) error {
	s, err := t.measure(sc)
	if err == nil {
		t.note(q, s)
	}
	return err
}
