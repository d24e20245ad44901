//go:build lab && full

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

var soakTime = flag.Duration("soak", 10*time.Second, "how long TestSoak goes on")

// soakNodes are the nodes of the soak. The first two agents run from start to
// end, so that a leak shows. The last is the one that gets killed.
var soakNodes = []struct {
	node  lab.NodeSpec
	agent lab.AgentSpec
}{
	{lab.NodeSpec{}, lab.AgentSpec{Driver: lab.DriverSB, Config: "expose_tenant_networks = true\n"}},
	// Without a real VRF an announced gateway is the node's own address, and the
	// kernel refuses an IPv6 route through it. So this node has no tenants.
	{lab.NodeSpec{FRR: true}, lab.AgentSpec{Driver: lab.DriverNB}},
	{lab.NodeSpec{}, lab.AgentSpec{Driver: lab.DriverNB, Config: "expose_tenant_networks = true\nrule_scope = address\n"}},
}

func soakCloud(l *lab.Lab, spec lab.CloudSpec) *lab.Cloud {
	for _, n := range soakNodes {
		spec.Nodes = append(spec.Nodes, n.node)
	}
	return l.Cloud(spec)
}

// startSoakAgents starts them without timers: no periodic check may cover up
// for a change that an agent has missed.
func startSoakAgents(c *lab.Cloud, nb, sb string) []*lab.Agent {
	agents := make([]*lab.Agent, len(c.Nodes))
	var starts []func()
	for i, n := range c.Nodes {
		spec := soakNodes[i].agent
		spec.Config += lab.NoTimers + "metrics_address = " + monitoringAddress + "\n"
		spec.Config += fmt.Sprintf("[ovn]\novn_nb_connection = %s\novn_sb_connection = %s\n", nb, sb)
		starts = append(starts, func() { agents[i] = n.StartAgent(spec) })
	}
	lab.Parallel(starts...)
	return agents
}

// soak is a cloud under random churn and faults.
type soak struct {
	*lab.Lab
	*lab.Cloud
	t         *testing.T
	random    *rand.Rand
	agents    []*lab.Agent
	operators []operatorObjects
	// slow has the way by which the agents reach each database. It has no delay at first.
	slow map[*lab.Database]*lab.SlowDatabase
	soakWorkload
	// history names the steps since the last comparison.
	history []string
}

// TestSoak is the body of "make soak".
func TestSoak(t *testing.T) {
	s := &soak{Lab: lab.New(t), t: t, random: seededRandom(t)}
	s.Cloud = soakCloud(s.Lab, lab.CloudSpec{Members: 3})
	s.slow = map[*lab.Database]*lab.SlowDatabase{}
	for _, db := range s.databases() {
		db.SetElectionTimer(4 * time.Second)
		s.slow[db] = db.Slow(0)
	}
	s.populate()
	for _, n := range s.Nodes {
		s.operators = append(s.operators, addOperator(n))
	}
	s.agents = startSoakAgents(s.Cloud, s.slow[s.NB].Remote(), s.slow[s.SB].Remote())
	for _, vm := range s.anchors {
		s.Leaf.WaitRoute(vm.IPv4, vm.Node)
		s.Leaf.WaitRoute(vm.IPv6, vm.Node)
	}
	watcher := s.Leaf.Watch()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last steps: %s", strings.Join(s.history, "; "))
		}
	})

	// Rounds are counted in steps, so that a seed gives the same ones on any
	// machine. There are at least two, since the first only sets the levels.
	var first []soakLevels
	end := time.Now().Add(*soakTime)
	for round := 1; !t.Failed() && (round <= 2 || time.Now().Before(end)); round++ {
		s.history = nil
		s.stepUnderTraffic(10 * min(round, 4))
		for range 10 << min(round-1, 5) {
			if round > 2 && time.Now().After(end) {
				break
			}
			s.step(s.churn, s.churn, s.churn, s.drift, s.drift, s.outage, s.fault)
		}
		t.Run(fmt.Sprint("cold start ", round), s.compareWithColdStart)

		// The first two rounds take a node of each driver.
		node := (round + 1) % len(s.Nodes)
		s.replaceDatabases(node, round%2 == 0)
		s.churnWhileSlow(node, 4*min(max(round-1, 1), 15))
		expectNoRace(t, s.agents)
		for _, operator := range s.operators {
			operator.expectIntact(t)
		}
		for _, vm := range s.anchors {
			expectKept(t, watcher, vm.Addrs())
		}
		levels := s.waitLevel(first)
		if first == nil {
			first = levels
		}
		t.Logf("round %d, %d steps: %+v", round, len(s.history), levels)
	}
}

func (s *soak) databases() []*lab.Database { return []*lab.Database{s.NB, s.SB} }

// stepUnderTraffic takes only steps that must cost the anchors no packet.
func (s *soak) stepUnderTraffic(count int) {
	var streams []*lab.Stream
	for _, vm := range s.anchors {
		s.Client.WaitPing(vm.Addrs()...)
		streams = append(streams, s.Client.Stream(vm.IPv4), s.Client.Stream(vm.IPv6))
	}
	for range count {
		s.step(s.churn, s.churn, s.fault)
	}
	for _, stream := range streams {
		stream.ExpectNoLoss()
	}
}

// compareWithColdStart builds a twin of each node, under a leaf of their own,
// and starts new agents there on the databases of the soak.
func (s *soak) compareWithColdStart(t *testing.T) {
	s.Sync()
	l := lab.New(t)
	twins := soakCloud(l, lab.CloudSpec{Daemons: lab.NoDaemons})
	for _, n := range twins.Nodes {
		n.AddPatchPorts("br-ex", "provnet-"+s.public.Name)
		addOperator(n)
	}
	cold := startSoakAgents(twins, s.NB.Remote(), s.SB.Remote())
	l.Eventually("the soaked agents to equal new ones", func() error {
		want, err := soakResultOf(twins, cold)
		if err != nil {
			return err
		}
		got, err := soakResultOf(s.Cloud, s.agents)
		if diff := cmp.Diff(want, got); err == nil && diff != "" {
			return fmt.Errorf("they differ (-cold +soaked):\n%s", diff)
		}
		return err
	})
	expectNoRace(t, cold)
}

// expectNoRace means something if the agent was built with the race detector.
func expectNoRace(t *testing.T, agents []*lab.Agent) {
	t.Helper()
	for _, agent := range agents {
		if _, race, found := strings.Cut(agent.Log(), "WARNING: DATA RACE"); found {
			t.Errorf("%v has a data race:%.8000s", agent, race)
		}
	}
}

// soakResultOf lists what each agent says, what is on its node, and what the leaf holds.
func soakResultOf(c *lab.Cloud, agents []*lab.Agent) (result []string, _ error) {
	for i, n := range c.Nodes {
		var st status.Status
		if err := agents[i].TryStatus(&st); err != nil {
			return nil, err
		}
		if !st.Ready || slices.ContainsFunc(st.Faults, isTrouble) {
			return nil, fmt.Errorf("%v is not ready because of %q, or has the faults %v", agents[i], st.NotReady, st.Faults)
		}
		result = append(result, fmt.Sprintf("%s: dataplane %s", n.Name, st.Dataplane.Mode))
		for _, e := range st.Exposed {
			result = append(result, fmt.Sprintf("%s: exposed %+v", n.Name, e))
		}
		for _, line := range hostState(n) {
			result = append(result, n.Name+": "+line)
		}
	}
	for prefix, paths := range c.Leaf.Routes() {
		for _, p := range paths {
			result = append(result, fmt.Sprintf("leaf: %v %+v", prefix, p))
		}
	}
	slices.Sort(result)
	return result, nil
}

// soakLevels is what an agent holds when it is at rest.
type soakLevels struct {
	footprint
	Goroutines int
}

// waitLevel waits until the long-lived agents hold no more than at first.
func (s *soak) waitLevel(first []soakLevels) []soakLevels {
	// The slack is for requests and tools that are under way, and for a heap
	// that has yet to grow to the collector's target.
	const slack, slackMiB = 3, 24
	levels := make([]soakLevels, len(s.agents)-1)
	for i := range levels {
		s.Eventually(fmt.Sprintf("%v to be level", s.agents[i]), func() error {
			metrics := (&site{Lab: s.Lab, t: s.t, node: s.Nodes[i]}).expectPage("/metrics", http.StatusOK, "\ngo_goroutines ")
			now := soakLevels{footprintOf(s.agents[i]), int(numberAfter(metrics, "go_goroutines"))}
			levels[i] = now
			if first == nil {
				return nil
			}
			if was := first[i]; now.Goroutines > was.Goroutines+slack || now.Descriptors > was.Descriptors+slack ||
				now.Processes > was.Processes || now.ResidentMiB > was.ResidentMiB*3/2+slackMiB {
				return fmt.Errorf("it holds %+v, and at first %+v", now, was)
			}
			return nil
		})
	}
	return levels
}
