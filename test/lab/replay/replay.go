// Package replay is the differential test of the flow cache. It plays a seeded script
// of traffic and changes on two chassis twice, first without the cache and then with it.
// Both times the same frames must arrive, and conntrack must forget at the same time.
//
// It needs the kernel's OVS datapath, so it runs in the guest.
package replay

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"ovn-bgp-agent/test/lab"
)

// Spec chooses the script.
type Spec struct {
	Seed uint64
	// Parts is a regular expression for the names of the steps to play. An example of a
	// name is "IPv6 tunnels/change/a rule of a security group is revoked/1".
	Parts string
	// Rounds is the length of the random traffic. A round has a frame or two of each connection.
	Rounds int
	// Passes is how often each change is made.
	Passes int
}

// A step is a part of the script. It opens its own connections, so it can be played alone.
type step struct {
	name    string
	setting setting
	play    func(*take)
}

// Run builds the site, plays the script, and reports every difference.
func Run(t lab.T, spec Spec) {
	t.Helper()
	t.Logf("seed %d", spec.Seed)
	steps := script(t, spec)
	start := time.Now()
	s := newSite(t)
	t.Logf("built the site in %.0f s", time.Since(start).Seconds())

	references := make([]*take, len(steps))
	for i, st := range steps {
		references[i] = s.play(st, i+1, spec.Seed, nil)
	}
	start = time.Now()
	s.startCache()
	t.Logf("started the cache in %.0f s", time.Since(start).Seconds())
	for i, st := range steps {
		s.play(st, i+1, spec.Seed, references[i])
	}
}

func script(t lab.T, spec Spec) (steps []step) {
	t.Helper()
	parts, err := regexp.Compile(spec.Parts)
	if err != nil {
		t.Fatalf("choose the parts: %v", err)
	}
	changeSteps := shuffleChanges(spec)
	for _, set := range settings {
		steps = append(steps,
			step{set.name + "/hits", set, (*take).proveHits},
			step{set.name + "/traffic", set, func(k *take) { k.sendRandomTraffic(spec.Rounds) }},
			step{set.name + "/transfers", set, (*take).transfer},
		)
		// The tunnels' own switch splits GSO frames, and where GRO joins them again is a matter of chance.
		if set.overLeaf {
			steps = append(steps, step{set.name + "/offloads", set, (*take).proveOffloads})
			steps = append(steps, step{set.name + "/endings", set, (*take).endConnections})
		}
		for _, st := range changeSteps {
			if st.setting == set {
				steps = append(steps, st)
			}
		}
	}
	steps = slices.DeleteFunc(steps, func(st step) bool { return !parts.MatchString(st.name) })
	if len(steps) == 0 {
		t.Fatalf("no step's name matches %q", spec.Parts)
	}
	return steps
}

// shuffleChanges has each change once in each pass. It takes turns between two settings, if it can.
func shuffleChanges(spec Spec) (steps []step) {
	random := rand.New(rand.NewPCG(spec.Seed, 0))
	firstSetting := random.Perm(len(changes))
	for pass := range spec.Passes {
		for _, i := range random.Perm(len(changes)) {
			c, set := changes[i], ipv6Tunnels
			if (firstSetting[i]+pass)%2 == 0 && !c.stopsFastPath {
				set = ipv4Tunnels
			}
			name := fmt.Sprintf("%s/change/%s/%d", set.name, c.name, pass+1)
			steps = append(steps, step{name, set, func(k *take) { k.undergo(c) }})
		}
	}
	return steps
}

// A take is one playing of a step.
type take struct {
	*site
	step
	index  uint16
	random *rand.Rand
	// reference is the take without the cache. It is nil in that take itself.
	reference *take

	// phase says what is going on, for the description of a frame.
	phase    string
	nextPort uint16
	// sent has the frames that are compared. Each carries its place here, as a label.
	sent []*probe
	// entries is what conntrack held after the connections had ended.
	entries  map[entryKey][]entry
	problems []string
}

func (s *site) play(st step, index int, seed uint64, reference *take) *take {
	s.t.Helper()
	name := fnv.New64a()
	name.Write([]byte(st.name))
	k := &take{site: s, step: st, index: uint16(index), random: rand.New(rand.NewPCG(seed, name.Sum64())), reference: reference}
	k.nextPort = firstClientPort + uint16(k.random.IntN(clientPorts))
	start := time.Now()
	s.enter(st.setting)
	k.awaitPaths()
	s.flushConntrack(s.nodes...)
	before := s.hits()
	st.play(k)
	k.collectStragglers()
	if k.cached() {
		k.compareFrames()
		s.t.Logf("%s: %d frames, %v hits, %.1f s", st.name, len(k.sent), s.hits().minus(before), time.Since(start).Seconds())
	} else {
		s.t.Logf("%s, without the cache: %d frames, %.1f s", st.name, len(k.sent), time.Since(start).Seconds())
	}
	k.report()
	return k
}

func (k *take) cached() bool { return k.reference != nil }
