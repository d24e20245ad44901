package kernel

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

const bridgeTable state.Table = 200

// expose adds the objects of an address. A MAC of zero gives no neighbour.
func expose(e *state.State, ip netip.Addr, mac byte) {
	to := state.HostPrefix(ip)
	e.Routes = append(e.Routes, state.Route{Table: bridgeTable, To: to, Device: "br-ex"})
	e.Rules = append(e.Rules, state.Rule{To: to, Table: bridgeTable})
	e.Announcements = append(e.Announcements, state.Announcement{Prefix: to, By: state.ByAddress, Device: "bgp-nic"})
	if mac != 0 {
		e.Neighbours = append(e.Neighbours, state.Neighbour{Device: "br-ex", IP: ip, MAC: state.MAC{0: 2, 5: mac}})
	}
}

func stateOf(a, b state.State) *state.State {
	return &state.State{
		Claims:  state.Claims{Underlay: true, HostAddresses: true, BGPNIC: "bgp-nic", Table: 10},
		Bridges: []state.Bridge{{Name: "br-ex", Table: bridgeTable}},
		Routes:  slices.Concat(a.Routes, b.Routes), Neighbours: slices.Concat(a.Neighbours, b.Neighbours),
		Rules: slices.Concat(a.Rules, b.Rules), Announcements: slices.Concat(a.Announcements, b.Announcements),
	}
}

// converged is a kernel that holds a State.
func converged(want *state.State) *snapshot {
	have := newSnapshot()
	have.links["br-ex"] = link{Link: state.Link{Name: "br-ex"}, up: true}
	have.tables = tableNames{{table: bridgeTable, name: "br-ex", marked: true}}
	for _, r := range want.Routes {
		have.routes.put(keyOf(r), asWritten(r))
	}
	for _, n := range want.Neighbours {
		have.neighbours.put(neighbourKey{n.Device, n.IP}, n.MAC)
	}
	for _, r := range want.Rules {
		have.rules.put(r, have.rules.get(r)+1)
	}
	for _, a := range want.Announcements {
		have.addresses.put(a.Address(), struct{}{})
	}
	return have
}

func describe(p Plan) (lines []string) {
	for phase, steps := range [][]Step{p.Withdraw, p.Links, p.Wire, p.Announce, p.Unwire, p.Release} {
		for _, s := range steps {
			lines = append(lines, fmt.Sprint(phase, " ", s.Op, " ", s.Object, " ", s.Refused))
		}
	}
	return lines
}

// Each object is planned on its own: what stays must not change the writes for what
// comes and goes. An operator's objects stand in the way of some.
func TestSteadyAddressesDoNotChangeThePlan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 500 {
		var steady, old, next state.State
		var operatorsRoutes []route
		for _, text := range []string{"192.0.2.10", "192.0.2.11", "192.0.2.12", "2001:db8::a", "2001:db8::b"} {
			ip, mac := netip.MustParseAddr(text), byte(random.IntN(3))
			switch random.IntN(4) {
			case 0:
				expose(&steady, ip, mac)
			case 1:
				expose(&old, ip, mac)
			case 2:
				expose(&next, ip, mac)
				if r := asWritten(state.Route{Table: bridgeTable, To: state.HostPrefix(ip), Device: "eth0"}); random.IntN(3) == 0 {
					r.protocol, r.plain = unix.RTPROT_STATIC, false
					operatorsRoutes = append(operatorsRoutes, r)
				}
			case 3:
				expose(&old, ip, mac)
				expose(&next, ip, byte(random.IntN(3)))
			}
		}
		shadowed := set[state.Rule]{}
		for _, r := range old.Rules {
			shadowed[r] = random.IntN(3) == 0
		}
		planBeside := func(steady state.State) []string {
			before := stateOf(steady, old)
			have := converged(before)
			have.shadowed = shadowed
			for _, r := range operatorsRoutes {
				have.routes.put(r.key(), r)
			}
			if idle, _ := makePlan(have, before, wantedEarlier{}); len(describe(idle)) > 0 {
				t.Fatalf("round %d does not start converged: %q", round, describe(idle))
			}
			plan, _ := makePlan(have, stateOf(steady, next), wantedEarlier{})
			return describe(plan)
		}
		if diff := cmp.Diff(planBeside(state.State{}), planBeside(steady)); diff != "" {
			t.Fatalf("round %d (-alone +beside others):\n%s", round, diff)
		}
	}
}

func TestPlanRemovesASubnetsRuleThatHasHostBits(t *testing.T) {
	nothing := stateOf(state.State{}, state.State{})
	have, inherited := converged(nothing), state.Rule{To: netip.MustParsePrefix("198.18.0.1/24"), Table: bridgeTable}
	have.rules.put(inherited, 1)
	if plan, _ := makePlan(have, nothing, wantedEarlier{}); len(plan.Unwire) != 1 || plan.Unwire[0].Object != inherited {
		t.Errorf("steps = %v, want the removal of %v", plan.Unwire, inherited)
	}
}

func TestPlanRemovesOnlyWhatIsOurs(t *testing.T) {
	to := netip.MustParsePrefix("192.0.2.10/32")
	theirs := state.State{
		Routes:        []state.Route{{Table: 77, To: to, Device: "eth0"}},
		Neighbours:    []state.Neighbour{{Device: "eth0", IP: to.Addr(), MAC: state.MAC{0xfa, 0x16, 0x3e, 0, 0, 1}}},
		Rules:         []state.Rule{{To: to, Table: 77}},
		Announcements: []state.Announcement{{Prefix: to, By: state.ByAddress, Device: "eth0"}},
	}
	plan, _ := makePlan(converged(stateOf(theirs, state.State{})), stateOf(state.State{}, state.State{}), wantedEarlier{})
	if steps := describe(plan); len(steps) > 0 {
		t.Errorf("steps = %q, want none", steps)
	}
}
