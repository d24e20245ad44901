package ovs

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

func barrierWant(closed ...string) Want {
	want := Want{Bridge: "br", Prune: true, Barrier: state.Barrier{Gates: []state.Gate{{Bridge: "br"}}}}
	for _, p := range closed {
		want.Barrier.Closed = append(want.Barrier.Closed, netip.MustParsePrefix(p))
	}
	return want
}

func TestAChangeOfTheBarrierWritesOnlyItsPrefixes(t *testing.T) {
	var have bridgeFlows
	have.barrier = have.diff(barrierWant("192.0.2.1/32", "2001:db8::/64"), nil).barrier
	if d := have.diff(barrierWant("2001:db8::/64", "192.0.2.1/32"), nil); len(d.commands)+len(d.changes) > 0 {
		t.Errorf("the same barrier needs %q", d.commands)
	}
	d := have.diff(barrierWant("192.0.2.2/32", "2001:db8::/64"), nil)
	got := regexp.MustCompile(`(?m) cookie.*$`).ReplaceAllString(strings.Join(d.commands, ""), "")
	if got != "add\nadd\ndelete\ndelete\n" || fmt.Sprint(d.changes) != "[{update barrier on br}]" {
		t.Errorf("another address needs %q, listed as %v", d.commands, d.changes)
	}
}

func TestAGuessedGateIsWrittenOnlyWhereNoneIsLeft(t *testing.T) {
	guess := barrierWant()
	guess.PatchPortsUnknown, guess.Prune, guess.Barrier.Gates[0].InPort = true, false, 7
	var have bridgeFlows
	if d := have.diff(guess, nil); !d.barrier.hasGates() {
		t.Error("a bare bridge got no gate")
	}
	toVRF := state.Flow{Kind: state.FlowToVRF, Family: state.IPv4, InPort: 7}
	upgraded := bridgeFlows{table: flowTable{matchOf(toVRF): {flow: toVRF, ours: true}}}
	if d := upgraded.diff(guess, nil); d.barrier.hasGates() {
		t.Error("a bridge that leads into a VRF got a guessed gate")
	}
	have.barrier = have.diff(barrierWant(), nil).barrier
	if d := have.diff(guess, nil); len(d.commands) > 0 {
		t.Errorf("a bridge with gates got %q", d.commands)
	}
}

func TestEveryVersionOfOpenFlowGivesTheSameActions(t *testing.T) {
	const flow = " cookie=0x3e5f00000000001, table=240, priority=1,ip,nw_src=192.0.2.1 actions=%s,resubmit(,247)\n cookie=0x3e7, actions=NORMAL\n"
	want := installedBarrier{0x3e5f00000000001: set(regSource, 1) + "," + resubmit(tableDrop)}
	for _, action := range []string{"set_field:0x1->reg14", "load:0x1->NXM_NX_REG14[]"} {
		if got := parseBarrier(fmt.Sprintf(flow, action)); !maps.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", action, got, want)
		}
	}
}

const meterDump = `OFPST_METER_CONFIG reply (OF1.5) (xid=0x2): flags=[more]
meter=1045430279 kbps burst bands=
type=drop rate=60000 burst_size=6000
OFPST_METER_CONFIG reply (OF1.5) (xid=0x2):
meter=7 pktps bands=
type=drop rate=1
`

func TestOnlyOurMetersAreRead(t *testing.T) {
	ours := meter{state.RateLimit{Rate: 60000, Burst: 6000}, firstMeter + 7}
	if got := parseMeters(meterDump); !maps.Equal(got, map[uint32]string{ours.id: ours.settings()}) {
		t.Errorf("got %v", got)
	}
}

// Whatever a switch prints, only flows and meters with our marks are ever removed.
func FuzzOnlyWhatIsMarkedIsRemoved(f *testing.F) {
	f.Add(meterDump)
	f.Add(" cookie=0x3e5f00000000001, table=240 actions=drop\n cookie=0x3e7, actions=drop\n")
	removal := regexp.MustCompile(`^delete cookie=0x3e5[0-9a-f]{12}/-1\n$`)
	f.Fuzz(func(t *testing.T, dump string) {
		commands, _ := parseBarrier(dump).diff(nil, true)
		for _, c := range commands {
			if !removal.MatchString(c) {
				t.Errorf("the command is %q", c)
			}
		}
		for id := range parseMeters(dump) {
			if id/meterCount != firstMeter/meterCount {
				t.Errorf("meter %d is taken for ours", id)
			}
		}
	})
}
